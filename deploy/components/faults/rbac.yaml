# Ends a freeze, a kill, an isolate or a stop-kubelet early, and keeps its pod's proof.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval-faults
  namespace: upheaval
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-faults
  namespace: upheaval
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval-faults}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# For `target: {lease: kube-system/NAME}`. A Lease in another namespace needs the same there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval-faults
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-faults
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval-faults}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# Grants nothing until it is bound in a namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upheaval-delete-pod
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
---
# One of these for each namespace that a delete-pod names.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-delete-pod
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-delete-pod}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
