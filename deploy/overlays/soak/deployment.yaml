apiVersion: apps/v1
kind: Deployment
metadata:
  name: upheaval
  namespace: upheaval
spec:
  # One holds the lease, and the other waits as a standby.
  replicas: 2
  # Pods of two different runs would only refuse each other.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: upheaval, app.kubernetes.io/component: soak}
  template:
    metadata:
      labels: {app.kubernetes.io/name: upheaval, app.kubernetes.io/component: soak}
    spec:
      serviceAccountName: upheaval
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # Move on soon if this pod's node does not come back: a rollback may be due.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: upheaval, app.kubernetes.io/component: soak}
      containers:
        - name: upheaval
          image: upheaval
          args:
            - run
            - /drill/drill.yaml
            - --yes
            - --run-id=$(RUN_ID)
            - --out=/out/$(RUN_ID)
            - --listen=0.0.0.0:8080
            - --log-format=json
            - --stay
          env:
            # A finished run is never started again. Change this to begin another.
            - {name: RUN_ID, value: soak-1}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: drill, mountPath: /drill, readOnly: true}
            - {name: out, mountPath: /out}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: drill
          configMap: {name: drill}
        - name: out
          persistentVolumeClaim: {claimName: results}
        - name: tmp
          emptyDir: {}
