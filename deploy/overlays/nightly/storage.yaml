# A folder for each night. A pod that resumes a drill mounts it while the lost node may still hold it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nightly
  namespace: upheaval
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
