# For faults that are aimed at etcd's leader or a follower, unless the drill has `etcd.leader`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
