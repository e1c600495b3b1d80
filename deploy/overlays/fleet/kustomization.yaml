# One drill on each of several clusters, from a hub that is not drilled.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: upheaval-fleet
resources:
  - storage.yaml
  - clusters.yaml
patches:
  - {path: job.yaml, target: {kind: Job}}
configMapGenerator:
  - {name: drill, files: [drill.yaml]}
images:
  - {name: upheaval, newName: registry.example/upheaval, newTag: 0.2.0}
