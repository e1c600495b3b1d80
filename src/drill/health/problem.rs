//! The ways in which a cluster can be unwell.

use std::fmt;

use jiff::Timestamp;

use crate::drill::{
    state::{EarlierProblem, Inventory},
    text::clip_to,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NodeProblem {
    #[error("is not Ready")]
    NotReady,
    #[error("is being updated by the machine-config operator")]
    Updating,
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
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PoolProblem {
    #[error("is degraded: {0}")]
    Degraded(String),
    #[error("is paused")]
    Paused,
    #[error("has lost all of its nodes")]
    Empty,
    #[error("{0}")]
    Updating(String),
}

/// What an inventory lists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    Voters,
    ApiServers,
    EtcdPods,
    ApiServerPods,
    EtcdStatus,
    EtcdBudget,
    Operator(String),
    Pool(String),
    Workload(String),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Voters => f.write_str("etcd's voters"),
            Self::ApiServers => f.write_str("the masters"),
            Self::EtcdPods => f.write_str("etcd's pods"),
            Self::ApiServerPods => f.write_str("the API servers' pods"),
            Self::EtcdStatus => f.write_str("etcd's status"),
            Self::EtcdBudget => f.write_str("etcd's disruption budget"),
            Self::Operator(name) => write!(f, "operator {name}"),
            Self::Pool(name) => write!(f, "pool {name}"),
            Self::Workload(id) => f.write_str(id),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the cluster's inventory has not been taken yet")]
    NoInventory,
    #[error("master {0} {1}")]
    Node(String, NodeProblem),
    /// There are fewer than there were. `nodes` had one and have none now.
    #[error("{count} of {part} missing ({})", .nodes.join(", "))]
    Missing { part: Part, count: usize, nodes: Vec<String> },
    #[error("{0} is gone")]
    Gone(Part),
    #[error("{0} was deleted and made anew")]
    Recreated(Part),
    #[error("etcd is not whole: {0}")]
    EtcdDegraded(String),
    #[error("etcd's operator is restarting its members: {0}")]
    EtcdUpdating(String),
    #[error("etcd's guard budget allows no disruption")]
    EtcdBudget,
    #[error("operator {name} is {state}: {words}")]
    Operator { name: String, state: &'static str, words: String, since: Option<Timestamp> },
    #[error("pool {0} {1}")]
    Pool(String, PoolProblem),
    #[error("{0}: {1}")]
    Workload(String, String),
}

impl Problem {
    /// The same for as long as the same thing is wrong with the same object. It is stored, so its
    /// spelling is fixed. What is lost has none, since an inventory cannot begin with that.
    pub fn key(&self) -> Option<String> {
        Some(match self {
            Self::Node(name, problem) => {
                let problem = match problem {
                    NodeProblem::NotReady => "not-ready",
                    NodeProblem::Updating => "updating",
                    NodeProblem::Cordoned => "cordoned",
                    NodeProblem::Deleting => "deleting",
                    NodeProblem::Silent => "silent",
                    NodeProblem::EtcdPodNotReady => "etcd",
                    NodeProblem::ApiServerPodNotReady => "api-server",
                };
                format!("node/{name}/{problem}")
            }
            Self::EtcdDegraded(_) => "etcd/degraded".to_owned(),
            Self::EtcdUpdating(_) => "etcd/updating".to_owned(),
            Self::EtcdBudget => "etcd/budget".to_owned(),
            Self::Operator { name, state, .. } => format!("operator/{name}/{state}"),
            Self::Pool(name, PoolProblem::Degraded(_)) => format!("pool/{name}/degraded"),
            Self::Pool(name, PoolProblem::Paused) => format!("pool/{name}/paused"),
            Self::Pool(name, PoolProblem::Updating(_)) => format!("pool/{name}/updating"),
            _ => return None,
        })
    }

    pub fn as_earlier(&self) -> EarlierProblem {
        let fingerprint = match self {
            // The words say which members are unwell.
            Self::EtcdDegraded(words) => clip_to(words, 200),
            Self::Operator { since: Some(since), .. } => since.to_string(),
            _ => String::new(),
        };
        EarlierProblem { fingerprint, message: clip_to(&self.to_string(), 200) }
    }

    pub fn was_there_before(&self, inventory: &Inventory) -> bool {
        let earlier = self.key().and_then(|key| inventory.earlier_problems.get(&key));
        earlier.is_some_and(|earlier| earlier.fingerprint == self.as_earlier().fingerprint)
    }

    pub fn is_a_loss(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::Gone(_) | Self::Recreated(_))
    }

    /// The operator that it is about, if any.
    pub fn operator(&self) -> Option<&str> {
        match self {
            Self::Operator { name, .. }
            | Self::Gone(Part::Operator(name))
            | Self::Recreated(Part::Operator(name)) => Some(name),
            _ => None,
        }
    }

    pub fn is_of_a_pool(&self) -> bool {
        matches!(self, Self::Pool(..) | Self::Gone(Part::Pool(_)) | Self::Recreated(Part::Pool(_)))
    }
}

/// Whether the object that had `uid` is gone, or another by now. An empty `uid` was never known.
pub fn loss(part: Part, uid: &str, now: Option<&str>) -> Option<Problem> {
    match now {
        None => Some(Problem::Gone(part)),
        Some(now) => (!uid.is_empty() && now != uid).then_some(Problem::Recreated(part)),
    }
}
