# Resets masters from outside, with a program of your own, just while etcd or the API server is
# being updated. The same form serves clouds, Talos and Bottlerocket.
apiVersion: upheaval/v1
kind: Drill
name: bmc-reset

upgrade:
  to: 4.20.2
  onFailure: rollback

reboots:
  mode: force
  during: [etcd, kube-apiserver]
  delay: 10s..60s # counted from when one of them starts to update
  max: 2
  recoveryTimeout: 30m # bare metal boots slowly
  # Run on this machine, without a shell. Keep passwords in its environment.
  command: [my-bmc, reset, "{node}", "{mode}"]
