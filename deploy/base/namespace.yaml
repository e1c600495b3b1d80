apiVersion: v1
kind: Namespace
metadata:
  name: upheaval
  labels:
    # For the reboot pods. Whoever may create a pod here is root on every node.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
  annotations:
    # Keeps OpenShift's default node selector from barring the masters.
    openshift.io/node-selector: ""
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: upheaval
  namespace: upheaval
