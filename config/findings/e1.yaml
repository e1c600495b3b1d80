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

duration: 45s # for a few crashes, in case one loses nothing
settle: 5s

faults:
  - kind: command
    name: slow-disk-and-crash
    target: master
    allowQuorumLoss: true
    inject: [./slow-disk.sh, start]
    proof: [./slow-disk.sh, is-slow]
    heal: [./slow-disk.sh, crash]
    duration: 1s
    delay: 0s
    cooldown: 0s
    recoveryTimeout: 1m
