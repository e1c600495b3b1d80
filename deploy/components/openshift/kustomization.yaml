# For every drill that runs in a pod on OpenShift.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - scc.yaml
