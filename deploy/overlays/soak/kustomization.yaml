# Round after round, with a standby, from inside the cluster that it drills.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - deployment.yaml
  - storage.yaml
components:
  - ../../components/openshift
  - ../../components/monitoring
configMapGenerator:
  - {name: drill, namespace: upheaval, files: [drill.yaml]}
images:
  - {name: upheaval, newName: registry.example/upheaval, newTag: 0.2.0}
