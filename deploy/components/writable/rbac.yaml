# The check only makes dry runs, but RBAC cannot tell those from real writes. This is as good as cluster-admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: upheaval-writable}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: upheaval-writable}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-writable}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
