# Lets the service account create the privileged reboot pods, in this namespace only.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-privileged
  namespace: upheaval
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:openshift:scc:privileged
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
---
# For the drill's own pods, whose fixed UID `restricted-v2` refuses. Under `privileged` each would get
# its own SELinux level, and the soak's two pods could lock each other out of their shared volume.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: upheaval-nonroot
  namespace: upheaval
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:openshift:scc:nonroot-v2
subjects:
  - {kind: ServiceAccount, name: upheaval, namespace: upheaval}
