# etcd 3.3 does not start on data that 3.4 has had, so the rollback leaves the cluster with no API.
#
#   upheaval run config/findings/e2.yaml
apiVersion: upheaval/v1
kind: Drill
name: e2

lab:
  kubernetes: 1.29.4
  etcd: 3.3.15
  masters: 1
  workers: 0
  # The drill waits for the API for three times `timeout`, so the upgrade should not wait for an election.
  flags:
    kube-controller-manager: [--leader-elect=false]
    kube-scheduler: [--leader-elect=false]

upgrade:
  kubernetes: {to: 1.29.4, etcd: 3.4.16}
  timeout: 35s
  settle: 2s

rollback:
  at: 100%
