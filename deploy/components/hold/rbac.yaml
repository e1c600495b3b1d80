apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: upheaval-hold}
rules:
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: upheaval-hold}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-hold}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
