# A single member of etcd 3.4.16 acknowledges a write before it is in the WAL, and loses it when it is killed.
# 3.4.23 is fine. It needs strace, and the right to trace a process.
#
#   upheaval run config/findings/e1.yaml
apiVersion: upheaval/v1
kind: Drill
name: e1

lab:
  kubernetes: 1.34.3
  etcd: 3.4.16
  masters: 1
  workers: 0
  setup:
    - [./slow-wal.sh]

duration: 80s
settle: 5s

faults:
  - {kind: kill, process: etcd, target: master, allowQuorumLoss: true, delay: 3s..5s, cooldown: 0s}
