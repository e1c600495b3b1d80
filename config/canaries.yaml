# Uses Kubernetes on both sides of an upgrade, a rollback and a second upgrade, with the built-in canaries.
#
#   upheaval run config/canaries.yaml
apiVersion: upheaval/v1
kind: Drill
name: canaries

lab:
  kubernetes: 1.32.3
  masters: 1
  workers: 1

upgrade:
  kubernetes: {to: 1.33.4, emulate: false}
  timeout: 5m
  settle: 5s
  settleTimeout: 2m

rollback:
  at: 100%
  hold: {duration: 10s, rewrite: true, replacePods: true}
  then: upgrade

checks:
  - kind: canaries
