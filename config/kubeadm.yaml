# Runs your own kubeadm playbook, and takes it back once two of three API servers are upgraded.
#
# Run against: no kubeadm. The same `track` has followed real API servers from 1.33 to 1.34 and
# back, moved by the lab's script.
# Going back: NOT SUPPORTED by kubeadm or Kubernetes, and etcd may not start at its old version.
# Try a patch release first, on a cluster that you can lose, and take a snapshot of etcd.
apiVersion: upheaval/v1
kind: Drill
name: kubeadm

upgrade:
  command:
    # One master at a time: `kubeadm upgrade apply` on the first, `kubeadm upgrade node` on the rest.
    # Have it wait until all masters are healthy before each, since one may be rebooting.
    run: [ansible-playbook, upgrade.yml, --extra-vars, version=1.34.3]
    undo: [ansible-playbook, restore.yml, --extra-vars, version=1.34.2] # must be safe to repeat
    stopGrace: 2m
  track:
    - kind: Pod
      namespace: kube-system
      selector: component=kube-apiserver
      updated: self.spec.containers[0].image.endsWith(":v1.34.3")
    # Without `updated`, these only have to be healthy.
    - {kind: Pod, namespace: kube-system, selector: "component in (kube-controller-manager,kube-scheduler)"}
  timeout: 45m

rollback:
  at: 60%

reboots:
  delay: 0s..60s
  max: 1
