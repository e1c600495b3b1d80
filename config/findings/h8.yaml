# A StatefulSet gets a broken image. `helm rollback` succeeds, and the broken pod stays until someone deletes it.
#
#   upheaval run config/findings/h8.yaml
apiVersion: upheaval/v1
kind: Drill
name: h8

lab:
  kubernetes: 1.34.3
  helm: 4.2.0
  masters: 1
  workers: 1
  podStart: 6s
  programs:
    "example.com/db:2": ["false"]
  setup:
    - [helm, install, shop, ./chart, --set, finding=h8]

upgrade:
  helm: {release: shop, namespace: default, chart: ./chart, set: {upgraded: true}}
  timeout: 2m
  settle: 5s
  settleTimeout: 1m

rollback:
  at: {operator: web}
