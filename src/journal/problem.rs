//! The ways in which a cluster can be unhealthy.

use jiff::Timestamp;

use super::{Inventory, InventoryEntry, PreexistingProblem};
use crate::cluster::objects::Metadata;
use crate::common::text::truncate_to;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HealthProblem {
    #[error("the cluster's inventory has not been taken yet")]
    NoInventory,
    #[error("master {0} {1}")]
    Node(String, NodeProblem),
    /// `part` has fewer members than in the inventory. Each of `nodes` has lost its member.
    #[error("{count} of {part} missing ({})", .nodes.join(", "))]
    Missing { part: ControlPlanePart, count: usize, nodes: Vec<String> },
    #[error("node {0} {1}")]
    Worker(String, NodeProblem),
    /// Follows the first few of `Worker`, which may be thousands.
    #[error("more nodes are unwell")]
    MoreWorkers,
    #[error("{}", describe_lost_nodes(*.count, .names))]
    NodesLost { count: usize, names: String },
    /// Of a workload or a static pod.
    #[error("{id} in kube-system {what}")]
    System { id: String, what: String },
    #[error("{0}")]
    Etcd(EtcdProblem),
    #[error("{}", .0.message)]
    Object(ObjectProblem),
}

fn describe_lost_nodes(count: usize, names: &str) -> String {
    match count {
        1 => format!("node {names} is gone, and no new node has taken its place"),
        _ => format!("{count} nodes are gone ({names}), and no new nodes have taken their places"),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NodeProblem {
    #[error("is not Ready")]
    NotReady,
    #[error("is being updated by {0}")]
    Updating(&'static str),
    #[error("is cordoned")]
    Cordoned,
    #[error("is being deleted")]
    Deleting,
    #[error("has stopped renewing its lease")]
    Silent,
    #[error("has an etcd pod that is not ready")]
    EtcdPodNotReady,
    #[error("has an API server pod that is not ready")]
    ApiServerPodNotReady,
    #[error("has no API server pod")]
    NoApiServerPod,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ControlPlanePart {
    #[error("etcd's voters")]
    Voters,
    #[error("the masters")]
    ApiServers,
    #[error("etcd's pods")]
    EtcdPods,
    #[error("the API servers' pods")]
    ApiServerPods,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EtcdProblem {
    #[error("etcd is degraded: {0}")]
    Degraded(String),
    #[error("etcd's operator is restarting its members: {0}")]
    Updating(String),
    #[error("etcd's guard budget allows no disruption")]
    NoDisruptionAllowed,
    #[error("{0} is gone")]
    ReportGone(String),
}

/// A problem with one of the inventory's `objects`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObjectProblem {
    pub kind: &'static str,
    pub name: String,
    pub message: String,
    /// Whether the object is gone, or was created again.
    pub is_loss: bool,
    /// The last part of the problem's key. Without one, the problem never counts as preexisting.
    pub state: Option<&'static str>,
    /// When the problem began, according to the cluster.
    pub since: Option<Timestamp>,
    /// What the user should do, if a drill cannot start with this problem.
    pub remedy: Option<&'static str>,
}

impl ObjectProblem {
    /// The problem, if the object that the inventory `had` is gone or has another UID `now`.
    pub fn if_lost(
        kind: &'static str,
        name: &str,
        had: &InventoryEntry,
        now: Option<&Metadata>,
    ) -> Option<HealthProblem> {
        let what = match now {
            None => "is gone",
            Some(now) if !had.uid.is_empty() && now.uid != had.uid => "was deleted and made anew",
            Some(_) => return None,
        };
        let (name, message) = (name.to_owned(), format!("{kind} {name} {what}"));
        Some(HealthProblem::Object(Self { kind, name, message, is_loss: true, ..Self::default() }))
    }
}

impl HealthProblem {
    /// Identifies the object and what is wrong with it. Keys are stored, so their spelling is fixed.
    /// A lost object has no key, since a loss cannot be preexisting.
    pub fn stored_key(&self) -> Option<String> {
        Some(match self {
            Self::Node(name, problem) => {
                let problem = match problem {
                    NodeProblem::NotReady => "not-ready",
                    NodeProblem::Updating(_) => "updating",
                    NodeProblem::Cordoned => "cordoned",
                    NodeProblem::Deleting => "deleting",
                    NodeProblem::Silent => "silent",
                    NodeProblem::EtcdPodNotReady => "etcd",
                    NodeProblem::ApiServerPodNotReady => "api-server",
                    NodeProblem::NoApiServerPod => "no-api-server",
                };
                format!("node/{name}/{problem}")
            }
            Self::Etcd(EtcdProblem::Degraded(_)) => "etcd/degraded".to_owned(),
            Self::Etcd(EtcdProblem::Updating(_)) => "etcd/updating".to_owned(),
            Self::Etcd(EtcdProblem::NoDisruptionAllowed) => "etcd/budget".to_owned(),
            Self::Object(object) => format!("{}/{}/{}", object.kind, object.name, object.state?),
            _ => return None,
        })
    }

    pub fn as_preexisting(&self) -> PreexistingProblem {
        let fingerprint = match self {
            // The operator's message names the unhealthy members.
            Self::Etcd(EtcdProblem::Degraded(message)) => truncate_to(message, 200),
            Self::Object(ObjectProblem { since: Some(since), .. }) => since.to_string(),
            _ => String::new(),
        };
        PreexistingProblem { fingerprint, message: truncate_to(&self.to_string(), 200) }
    }

    pub fn is_preexisting(&self, inventory: &Inventory) -> bool {
        let earlier = self.stored_key().and_then(|key| inventory.earlier_problems.get(&key));
        earlier.is_some_and(|earlier| earlier.fingerprint == self.as_preexisting().fingerprint)
    }

    pub fn is_something_gone(&self) -> bool {
        matches!(
            self,
            Self::Missing { .. } | Self::NodesLost { .. } | Self::Etcd(EtcdProblem::ReportGone(_))
        ) || matches!(self, Self::Object(problem) if problem.is_loss)
    }

    pub fn name_if_kind(&self, kind: &str) -> Option<&str> {
        match self {
            Self::Object(problem) if problem.kind == kind => Some(&problem.name),
            _ => None,
        }
    }
}
