# Runs etcdctl in etcd's pods. Whoever may do that can read every Secret.
# On OpenShift, write openshift-etcd for both namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval-etcd-leader
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-etcd-leader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval-etcd-leader}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
