# An upgrade and its rollback, with a leader that hangs, a controller that dies and a member that is cut off.
apiVersion: upheaval/v1
kind: Drill
name: faults
upgrade:
  to: 4.20.2
  stallTimeout: 45m
rollback: {at: 50%}
faults:
  - {kind: freeze, process: etcd, target: etcd-leader, duration: 20s..40s, during: upgrade}
  - {kind: kill, process: kube-controller-manager, target: {lease: kube-system/kube-controller-manager}}
  - {kind: isolate, target: etcd-follower, duration: 60s, during: rollback}
