# Kubernetes 1.33 refuses every update of a Service that was made on 1.34 with `PreferSameZone`.
#
#   upheaval run config/findings/k3.yaml
apiVersion: upheaval/v1
kind: Drill
name: k3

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
  - {kind: canaries, manifests: [objects/same-zone.yaml]}
