# One drill each night, from inside the cluster that it drills.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - cronjob.yaml
  - storage.yaml
components:
  - ../../components/openshift
configMapGenerator:
  - {name: drill, namespace: upheaval, files: [drill.yaml]}
images:
  - {name: upheaval, newName: registry.example/upheaval, newTag: 0.2.0}
