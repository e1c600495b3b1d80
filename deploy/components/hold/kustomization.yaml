# For `rollback.hold` with `replacePods`. `rewrite` needs components/writable.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
