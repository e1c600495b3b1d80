# The upgrade, its progress, and the quorum guard.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: upheaval-openshift
rules:
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, clusteroperators, infrastructures]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusterversions]
    resourceNames: [version]
    verbs: [patch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools]
    verbs: [list, watch]
  - apiGroups: [operator.openshift.io]
    resources: [etcds]
    verbs: [list, watch]
  # The rest is for publishOperator. RBAC cannot tie a create to a name.
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    verbs: [create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    resourceNames: [upheaval]
    verbs: [delete]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators/status]
    resourceNames: [upheaval]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: upheaval-openshift
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: upheaval-openshift}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# etcd's guard budget.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: openshift-etcd
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: openshift-etcd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# The API servers' pods and their guard budget.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: openshift-kube-apiserver
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: openshift-kube-apiserver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# Finds an image that every node already has, for the reboot pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: openshift-machine-config-operator
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: openshift-machine-config-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# The upgrade's Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: openshift-cluster-version
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: openshift-cluster-version
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# Lets the checks promql and alerts query the cluster's Thanos with the pod's own token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: upheaval
  namespace: openshift-monitoring
rules:
  - apiGroups: [monitoring.coreos.com]
    resources: [prometheuses/api]
    resourceNames: [k8s]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval
  namespace: openshift-monitoring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: upheaval}
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
