# What the checks of every drill read. `list` shows whole objects, so this reads every Secret.
# Without it they look only where the account may, and the verdict says so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: upheaval-default-checks}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: upheaval-default-checks}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-default-checks}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
