# The rollback of Helm 4.0.0 makes a dropped object anew under another field manager, so a later upgrade conflicts.
# 4.2.0 is fine.
#
#   upheaval run config/findings/h6.yaml
apiVersion: upheaval/v1
kind: Drill
name: h6

lab:
  kubernetes: 1.34.3
  helm: 4.0.0
  masters: 1
  workers: 1
  setup:
    - [helm, install, shop, ./chart, --set, finding=h6]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: 100%
