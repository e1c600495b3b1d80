# Grants nothing until it is bound in a namespace. There it reads everything, Secrets included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: upheaval-namespace-state}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
# One of these for each namespace that the checks name.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: upheaval-namespace-state, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-namespace-state}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
