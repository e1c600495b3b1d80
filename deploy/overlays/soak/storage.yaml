# Both copies mount it, so that the history stays whole when the standby takes over.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: results
  namespace: upheaval
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
