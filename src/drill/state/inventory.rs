//! What a cluster had when a round began. It is stored in the journal and the checkpoint.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::drill::text::some_of;

/// Objects are kept as their names and UIDs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    /// The nodes of the control plane.
    pub nodes: BTreeMap<String, String>,
    pub voters: BTreeSet<String>,
    pub api_servers: BTreeSet<String>,
    /// The nodes that have such a pod.
    pub etcd_pods: BTreeSet<String>,
    pub api_server_pods: BTreeSet<String>,
    /// Whether OpenShift's two signals of etcd's health were there.
    pub etcd_status: bool,
    pub etcd_budget: bool,
    /// Whether the whole release is judged. Otherwise only the control plane's operators and pools are.
    pub whole_release: bool,
    /// When the newest entry of the ClusterVersion's history began.
    pub history_started: Option<Timestamp>,
    pub operators: BTreeMap<String, String>,
    /// The operators that an earlier release left behind, with their versions.
    pub leftover_operators: BTreeMap<String, String>,
    pub pools: BTreeMap<String, PoolEntry>,
    pub workloads: BTreeMap<String, WorkloadEntry>,
    /// What we had no right to read, and so do not judge.
    pub unread: BTreeSet<Signal>,
    /// What was already wrong, by the problem's key. An entry goes once its problem has been seen gone.
    pub earlier_problems: BTreeMap<String, EarlierProblem>,
}

impl Inventory {
    /// Why the verdict says less than it could about the control plane, if it does.
    pub fn not_judged(&self) -> Option<String> {
        let unread: Vec<_> = self.unread.iter().map(Signal::to_string).collect();
        let seen = !self.nodes.is_empty() || !self.etcd_pods.is_empty();
        let extent = if seen { " in full" } else { "" };
        let why = match unread.as_slice() {
            [] if seen => return None,
            [] => "the cluster shows no masters".to_owned(),
            unread => {
                format!("we may not read {} (the roles in deploy/ allow it)", unread.join(", "))
            }
        };
        Some(format!("the control plane is not judged{extent}, as {why}"))
    }

    /// What is shown beside the verdict, and not held against the drill.
    pub fn notes(&self) -> Vec<String> {
        let earlier: Vec<_> = self.earlier_problems.values().map(|it| it.message.clone()).collect();
        let earlier = (!earlier.is_empty()).then(|| {
            format!("before the drill, and not held against it: {}", some_of(&earlier, 5, "; "))
        });
        let leftovers = self.leftover_operators.iter().map(|(name, version)| {
            format!(
                "operator {name} is left over from {version}, and is neither counted nor judged"
            )
        });
        self.not_judged().into_iter().chain(earlier).chain(leftovers).collect()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolEntry {
    pub uid: String,
    pub paused: bool,
    pub machines: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkloadEntry {
    pub uid: String,
    pub replicas: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierProblem {
    /// Tells this occurrence from a later or a worse one.
    pub fingerprint: String,
    pub message: String,
}

/// Something that tells of the control plane's health, and takes one right to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signal {
    Nodes,
    NodeLeases,
    ControlPlanePods,
    Operators,
    Pools,
    EtcdStatus,
    EtcdBudget,
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nodes => "the nodes",
            Self::NodeLeases => "the leases in kube-node-lease",
            Self::ControlPlanePods => "the pods in kube-system",
            Self::Operators => "the ClusterOperators",
            Self::Pools => "the machine config pools",
            Self::EtcdStatus => "etcd's status",
            Self::EtcdBudget => "etcd's disruption budget",
        })
    }
}
