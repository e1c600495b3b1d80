//! The lists of objects that a drill reads.

use std::fmt;

use crate::{
    config::WorkloadId,
    drill::objects::{
        ARBITER_ROLE, CONTROL_PLANE_ROLE, ETCD_ROLE, MASTER_ROLE, MICROK8S_ROLE, RKE_ROLE,
    },
};

/// One list of objects that can be read and watched.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Version,
    Operators,
    Pools,
    Infrastructure,
    Etcd,
    EtcdBudget,
    EtcdPods,
    ApiServerPods,
    /// The nodes with this role label. A selector has no "or", so each role is a source.
    Role(&'static str),
    /// The nodes that `cluster.voters` matches.
    Voters(String),
    /// The nodes that `reboots.selector` matches.
    Selected(String),
    Node(String),
    /// The kubelet's lease of this node.
    Heartbeat(String),
    /// Our pods in this namespace.
    RebootPods(String),
    /// Pause and abort.
    Control,
    Checkpoint,
    Workload(WorkloadId),
    /// The pods that match this workload's selector.
    Pods(WorkloadId, String),
    /// The Events about pods that could not be made in this namespace.
    FailedCreates(String),
}

/// The roles that put a node in the control plane.
pub fn roles(openshift: bool) -> Vec<Source> {
    let particular: &[_] =
        if openshift { &[ARBITER_ROLE] } else { &[ETCD_ROLE, RKE_ROLE, MICROK8S_ROLE] };
    [CONTROL_PLANE_ROLE, MASTER_ROLE].iter().chain(particular).map(|it| Source::Role(it)).collect()
}

/// How a source's objects are kept, whole, beside the reports.
pub struct SavedAs {
    pub file: &'static str,
    pub api_version: &'static str,
    pub kind: &'static str,
}

impl Source {
    pub fn saved_as(&self) -> Option<SavedAs> {
        let (file, api_version, kind) = match self {
            Self::Version => ("clusterversion", "config.openshift.io/v1", "ClusterVersion"),
            Self::Operators => ("clusteroperators", "config.openshift.io/v1", "ClusterOperator"),
            Self::Pools => {
                ("machineconfigpools", "machineconfiguration.openshift.io/v1", "MachineConfigPool")
            }
            Self::Infrastructure => ("infrastructure", "config.openshift.io/v1", "Infrastructure"),
            Self::Etcd => ("etcd", "operator.openshift.io/v1", "Etcd"),
            Self::EtcdBudget => ("etcd", "policy/v1", "PodDisruptionBudget"),
            Self::Role(_) | Self::Voters(_) => ("nodes", "v1", "Node"),
            Self::Workload(id) => ("workloads", "apps/v1", id.kind.name()),
            _ => return None,
        };
        Some(SavedAs { file, api_version, kind })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version => f.write_str("the ClusterVersion"),
            Self::Operators => f.write_str("the ClusterOperators"),
            Self::Pools => f.write_str("the machine config pools"),
            Self::Infrastructure => f.write_str("the Infrastructure"),
            Self::Etcd => f.write_str("etcd's status"),
            Self::EtcdBudget => f.write_str("etcd's disruption budget"),
            Self::EtcdPods => f.write_str("etcd's pods"),
            Self::ApiServerPods => f.write_str("the API servers' pods"),
            Self::Role(_) | Self::Voters(_) | Self::Selected(_) => f.write_str("the nodes"),
            Self::Node(name) => write!(f, "node {name}"),
            Self::Heartbeat(node) => write!(f, "the lease of node {node}"),
            Self::RebootPods(_) => f.write_str("the reboot pods"),
            Self::Control => f.write_str("the pause and abort switches"),
            Self::Checkpoint => f.write_str("the drill's checkpoint"),
            Self::Workload(id) => id.fmt(f),
            Self::FailedCreates(namespace) => write!(f, "the Events in {namespace}"),
            Self::Pods(id, _) => write!(f, "the pods of {id}"),
        }
    }
}
