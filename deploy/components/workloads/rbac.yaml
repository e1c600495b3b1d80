# Grants nothing until it is bound in a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upheaval-workloads
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch, patch]
  # The controllers copy our annotation to these, and the clean-up takes it off again.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list, patch]
  # Deleting frees a StatefulSet whose broken pod blocks the rollback.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  # Only there do StatefulSets and DaemonSets say why they cannot make a pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
# One of these for each namespace that the drill names.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-workloads
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-workloads}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
