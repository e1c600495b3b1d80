# Kubernetes 1.32 refuses every update of a ResourceQuota that was made on 1.33 with the scope VolumeAttributesClass.
#
#   upheaval run config/findings/k7.yaml
apiVersion: upheaval/v1
kind: Drill
name: k7

lab:
  kubernetes: 1.32.3
  masters: 1
  workers: 1

upgrade:
  kubernetes:
    to: 1.33.4
  timeout: 3m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
  hold: 2s

checks:
  - {kind: canaries, manifests: [objects/quota.yaml]}
