# One Job for each cluster. Its name is the cluster's key in the Secret `kubeconfigs`, and names its output folder.
apiVersion: v1
kind: List
items:
  - {apiVersion: batch/v1, kind: Job, metadata: {name: east}}
  - {apiVersion: batch/v1, kind: Job, metadata: {name: west}}
