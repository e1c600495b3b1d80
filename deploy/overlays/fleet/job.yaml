# The spec of every Job in clusters.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: each-cluster
spec:
  # Exit 3 is retried, because a pod that should resume may start while the API is away.
  backoffLimit: 6
  podFailurePolicy:
    rules:
      # A verdict, or a bad drill file, is final.
      - action: FailJob
        onExitCodes: {containerName: upheaval, operator: In, values: [1, 2, 4]}
      # Evicted, killed or rebooted: the next pod resumes, however often this happens.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      - action: Ignore
        onExitCodes: {containerName: upheaval, operator: In, values: [130, 137, 143, 255]}
  template:
    spec:
      # The pods get no credentials for the hub.
      automountServiceAccountToken: false
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: upheaval
          image: upheaval
          args:
            - run
            - /drill/drill.yaml
            - --yes
            - --kubeconfig=/kubeconfigs/$(CLUSTER)
            - --run-id=$(RUN_ID)
            - --out=/out/$(RUN_ID)/$(CLUSTER)
            - --log-format=json
          env:
            # A finished run is never started again. Change this to begin another.
            - {name: RUN_ID, value: fleet-1}
            - name: CLUSTER
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/job-name']
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: drill, mountPath: /drill, readOnly: true}
            - {name: kubeconfigs, mountPath: /kubeconfigs, readOnly: true}
            - {name: out, mountPath: /out}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: drill
          configMap: {name: drill}
        - name: kubeconfigs
          secret: {secretName: kubeconfigs}
        - name: out
          persistentVolumeClaim: {claimName: results}
        - name: tmp
          emptyDir: {}
