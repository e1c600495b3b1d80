# Raises the version of a KubeadmControlPlane, and lowers it again once half of its machines are new.
# The drill's cluster is the management cluster, so add `reboots` only if that manages itself.
#
# Run against: no Cluster API. The fields are those of its v1beta2 API.
# Going back: NOT SUPPORTED by Kubernetes, and a webhook may refuse it. Try a patch release first.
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
    merge: {spec: {version: v1.34.3}}
  track:
    # A Machine is healthy by its Ready condition.
    - apiVersion: cluster.x-k8s.io/v1beta2
      kind: Machine
      namespace: default
      selector: cluster.x-k8s.io/cluster-name=staging,cluster.x-k8s.io/control-plane
      updated: self.spec.version == "v1.34.3"
  timeout: 90m

rollback:
  at: 50%
