# The namespace, the service account, and what every drill needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - old-values-rbac.yaml
  - hash-key-rbac.yaml
  - default-checks-rbac.yaml
