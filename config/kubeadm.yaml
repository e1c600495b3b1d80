# Runs your own kubeadm playbook, and takes it back once two of three masters are upgraded.
#
# Run against: no kubeadm. An entry like the first in `track` has followed real API servers from
# 1.33 to 1.34 and back, moved by the lab's script.
# Going back: NOT SUPPORTED by kubeadm or Kubernetes, and etcd may not start at its old version.
# Try a patch release first, on a cluster that you can lose, and take a snapshot of etcd.
apiVersion: upheaval/v1
kind: Drill
name: kubeadm

upgrade:
  command:
    # One master at a time: `kubeadm upgrade apply --yes` on the first, `kubeadm upgrade node` on
    # the rest, and then that master's kubelet. Have it wait until all masters are healthy before
    # each, since one may be rebooting, and kubeadm refuses to start while a master is NotReady.
    run: [ansible-playbook, upgrade.yml, --extra-vars, version=1.34.3]
    # It must be safe to repeat, and must uncordon the masters. Stopping Ansible may leave kubeadm
    # running on a master, so have it wait for that first.
    undo: [ansible-playbook, restore.yml, --extra-vars, version=1.34.2]
    stopGrace: 2m
  # The rollback must restore the version of all of these. The versions of etcd, kube-proxy and
  # CoreDNS are not compared. kubeadm upgrades the last two only after the last master.
  track:
    - kind: Pod
      namespace: kube-system
      selector: component in (kube-apiserver,kube-controller-manager,kube-scheduler)
      updated: self.spec.containers[0].image.endsWith(":v1.34.3")
    # Remove this entry if your playbook leaves the kubelets alone.
    - kind: Node
      selector: node-role.kubernetes.io/control-plane
      updated: self.status.nodeInfo.kubeletVersion == "v1.34.3"
    # `kubeadm upgrade node` and `kubeadm join` take their version from here.
    - kind: ConfigMap
      namespace: kube-system
      name: kubeadm-config
      updated: 'self.data.ClusterConfiguration.contains("kubernetesVersion: v1.34.3")'
      healthy: has(self.data.ClusterConfiguration)
  timeout: 45m

rollback:
  at: 65% # 9 of 13: the ConfigMap, and three pods and a kubelet on each of two masters

reboots:
  delay: 0s..60s
  max: 1
