# Kubernetes 1.33 restarts every pod of a StatefulSet that was made or rolled out on 1.34.3, also with `emulate`.
#
#   upheaval run config/findings/k6.yaml
apiVersion: upheaval/v1
kind: Drill
name: k6

lab:
  kubernetes: 1.33.4
  masters: 1
  workers: 1

upgrade:
  kubernetes:
    to: 1.34.3
  timeout: 3m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
  hold: 2s

checks:
  - {kind: canaries, manifests: [objects/statefulset.yaml]}
