//! How an inventory follows a cluster whose nodes come and go.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Each names a node, or a component of kube-system. Applying one twice changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InventoryChange {
    /// A new node is well, or one that was gone or being scaled down is well again.
    NodeJoined(String),
    /// The trouble that the node had before the round is over.
    NodeRecovered(String),
    /// An autoscaler has marked the node for removal.
    NodeScalingDown(String),
    NodeDeleted(String),
    /// The node went while we were not watching, so we do not know why.
    NodeVanished(String),
    /// The trouble that the component had before the round is over.
    ComponentRecovered(String),
    /// The component went while the upgrade was under way.
    ComponentDropped(String),
}

impl fmt::Display for InventoryChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeJoined(name) => write!(f, "node {name} has joined"),
            Self::NodeRecovered(name) => write!(f, "node {name} has recovered"),
            Self::NodeScalingDown(name) => write!(f, "an autoscaler is removing node {name}"),
            Self::NodeDeleted(name) => write!(f, "node {name} was deleted"),
            Self::NodeVanished(name) => write!(f, "node {name} went unobserved"),
            Self::ComponentRecovered(id) => write!(f, "{id} has recovered"),
            Self::ComponentDropped(id) => write!(f, "{id} went during the upgrade"),
        }
    }
}
