//! The distributions of Kubernetes: which nodes vote in etcd, and what else may take a node down.
//!
//! Every platform is asked about every cluster. It answers only for its own labels and objects.

pub mod etcd_leader;
pub mod identity;
pub mod kubeadm;
mod microk8s;
pub mod openshift;
mod platform;
mod rancher;

pub use self::platform::*;

use crate::cluster::objects::{Collection, Node};
use crate::cluster::snapshot::{Snapshot, Source};

pub static PLATFORMS: &[&dyn Platform] =
    &[&kubeadm::Kubeadm, &openshift::OpenShift, &rancher::Rancher, &microk8s::MicroK8s];

pub fn apis() -> impl Iterator<Item = &'static dyn PlatformApi> {
    PLATFORMS.iter().filter_map(|platform| platform.operator_api())
}

/// The platform API whose identifying object this cluster has, if any.
pub fn api_in(snapshot: &Snapshot) -> Option<&'static dyn PlatformApi> {
    apis().find(|api| snapshot.metadata(&api.details().identity).next().is_some())
}

/// The nodes to watch on a cluster with this platform API, or with none.
pub fn control_plane_node_sources(api: Option<&dyn PlatformApi>) -> Vec<Source> {
    let generic = PLATFORMS
        .iter()
        .filter(|platform| platform.operator_api().is_none())
        .flat_map(|platform| platform.role_labels());
    let roles = api.map_or_else(|| generic.collect(), |api| Vec::from_iter(api.role_labels()));
    roles.into_iter().map(|(label, _)| Source::nodes_with_role(label)).collect()
}

pub fn etcd_pod_collection(api: Option<&dyn PlatformApi>) -> Collection {
    api.map_or(&kubeadm::ETCD_PODS.collection, |api| &api.details().etcd_pods).clone()
}

/// See `Platform::etcdctl_invocation`.
pub fn etcdctl(pod: &serde_json::Value) -> Option<(String, Vec<String>)> {
    PLATFORMS.iter().find_map(|platform| platform.etcdctl_invocation(pod))
}

pub fn has_role(node: &Node, wanted: &[NodeRole]) -> bool {
    let mut roles = PLATFORMS.iter().flat_map(|platform| platform.role_labels());
    roles.any(|(label, role)| wanted.contains(role) && node.has_role(label))
}

/// Whether a label says that the node runs an API server.
pub fn is_master(node: &Node) -> bool {
    has_role(node, &[NodeRole::Master, NodeRole::VendorMaster])
}

/// Whether the node has the label `control-plane`, `master` or `arbiter`, and not only a vendor's.
pub fn has_upstream_role(node: &Node) -> bool {
    has_role(node, &[NodeRole::Master, NodeRole::Arbiter])
}

/// Who is updating this node, and so may drain or restart it at any moment.
pub fn node_update_tool(node: &Node) -> Option<&'static str> {
    apis().find(|api| api.is_updating_node(node)).map(|api| api.details().node_updater)
}

/// The name of the node's configuration, which changes whenever the platform updates the node.
pub fn node_config_name(node: &Node) -> &str {
    apis().find_map(|api| api.node_config_name(node)).unwrap_or_default()
}
