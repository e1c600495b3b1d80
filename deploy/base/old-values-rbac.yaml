# The Secret that holds the values that `upgrade.patch` replaces. RBAC cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: upheaval-old-values, namespace: upheaval}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [upheaval-old-values]
    verbs: [list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: upheaval-old-values, namespace: upheaval}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval-old-values}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
