# No upgrade. If this fails too, the upgrade was not to blame.
apiVersion: upheaval/v1
kind: Drill
name: faults-alone
duration: 30m
settle: 2m
faults:
  - {kind: freeze, process: etcd, target: etcd-leader, duration: 20s..40s}
  - {kind: stop-kubelet, target: {selector: node-role.kubernetes.io/worker}, duration: 2m}
  - {kind: delete-pod, pods: {namespace: shop, selector: app=api}, max: 3}
  - kind: command
    name: pull-cable
    inject: [./switch, down, "{node}"]
    proof: [./switch, is-down, "{node}"]
    heal: [./switch, up, "{node}"]
    duration: 10s
