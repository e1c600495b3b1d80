# Raises the version of a KubeadmControlPlane, and lowers it again once half of its machines are new.
# The drill's cluster is the management cluster, so add `reboots` only if that manages itself.
# The checks also look only there. Add a `command` check for the data in the workload cluster.
#
# Run against: no Cluster API. The fields are those of its v1beta2 API, in 1.11 and later.
# Going back: NOT SUPPORTED by Kubernetes, though Cluster API accepts it. Try a patch release first.
# With a ClusterClass the version is the Cluster's `spec.topology.version`, which may not be lowered.
apiVersion: upheaval/v1
kind: Drill
name: cluster-api

upgrade:
  patch:
    object:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlane
      namespace: default
      name: staging-control-plane
    merge:
      spec:
        version: v1.34.3
        # Create this template first, with an image of the new version. Remove the line if your
        # provider picks the image by `version`.
        machineTemplate: {spec: {infrastructureRef: {name: staging-control-plane-v1-34-3}}}
  track:
    # A Machine is healthy by its Ready condition, which covers its etcd member and static pods.
    # Its `spec.version` is only what was asked for, so this reads what its node runs.
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Machine
      namespace: default
      selector: cluster.x-k8s.io/cluster-name=staging,cluster.x-k8s.io/control-plane
      updated: has(self.status.nodeInfo) && self.status.nodeInfo.kubeletVersion == "v1.34.3"
    # Each Machine can be Ready while the rollout is stuck with one too many.
    - apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlane
      namespace: default
      name: staging-control-plane
      healthy: >-
        self.status.replicas == self.spec.replicas &&
        self.status.upToDateReplicas == self.spec.replicas &&
        self.status.conditions.exists(c, c.type == "Available" && c.status == "True")
  timeout: 90m

rollback:
  at: 50%
