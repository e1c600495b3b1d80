# Compares the clusters' results. Not part of the kustomization: see deploy/README.md.
apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: upheaval-fleet
spec:
  automountServiceAccountToken: false
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: upheaval
      image: registry.example/upheaval:0.2.0
      args:
        - report
        - --exit-code
        - /out/$(RUN_ID)/east
        - /out/$(RUN_ID)/west
      env:
        - {name: RUN_ID, value: fleet-1}
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {memory: 1Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: out, mountPath: /out, readOnly: true}
  volumes:
    - name: out
      persistentVolumeClaim: {claimName: results}
