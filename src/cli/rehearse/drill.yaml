# Written by `upheaval rehearse`. To run it again: upheaval run PATH/drill.yaml
apiVersion: upheaval/v1
kind: Drill
name: rehearsal

lab:
  kubernetes: FROM_VERSION
  masters: 1
  load: [copy/]
  skipRefused: true
  bindUnschedulable: true
  flags:
    kube-controller-manager: [--kube-api-qps=200, --kube-api-burst=400]

upgrade:
  kubernetes:
    to: TO_VERSION
    emulate: false
  timeout: 10m
  settle: 10s
  settleTimeout: 2m

rollback:
  at: 100%
  hold: {duration: 5s, rewrite: true, replacePods: true}
  then: upgrade
