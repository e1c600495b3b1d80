# The key of the hashes that a run stores. RBAC cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: upheaval-hash-key, namespace: upheaval}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [upheaval-hash-key], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: upheaval-hash-key, namespace: upheaval}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval-hash-key}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
