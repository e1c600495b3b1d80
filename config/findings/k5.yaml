# Any write by Kubernetes 1.29 erases `appArmorProfile` from a Deployment that was made on 1.30. The second upgrade shows it.
#
#   upheaval run config/findings/k5.yaml
apiVersion: upheaval/v1
kind: Drill
name: k5

lab:
  kubernetes: 1.29.4
  masters: 1
  workers: 1

upgrade:
  kubernetes:
    to: 1.30.3
  timeout: 3m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
  hold: 2s
  then: upgrade

checks:
  - {kind: canaries, manifests: [objects/app-armor.yaml]}
