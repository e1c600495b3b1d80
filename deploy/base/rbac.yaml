# The lease, the checkpoint, the reboot pods and the Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: upheaval
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: upheaval
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# The cluster's identity, the API probes, the nodes and the audit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upheaval
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [default, kube-system, upheaval]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: upheaval
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# The pods of etcd and the API servers for the guard, and all of kube-system for the verdict.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-controller-manager, kube-scheduler]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# The nodes' heartbeats, which stop long before a node shows NotReady.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
