apiVersion: v1
kind: Namespace
metadata:
  name: upheaval-fleet
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
