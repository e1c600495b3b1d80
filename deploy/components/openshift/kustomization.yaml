# For drills that upgrade OpenShift itself, and for any reboot on OpenShift.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - scc.yaml
