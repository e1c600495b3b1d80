//! How an inventory follows a cluster whose nodes come and go.

use serde::{Deserialize, Serialize};

/// Each names a node, or a component of kube-system. Applying one twice changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum InventoryUpdate {
    /// A new node is well, or one that was gone or being scaled down is well again.
    #[error("node {0} has joined")]
    NodeJoined(String),
    /// The trouble that the node had before the round is over.
    #[error("node {0} has recovered")]
    NodeRecovered(String),
    /// An autoscaler has marked the node for removal.
    #[error("an autoscaler is removing node {0}")]
    NodeScalingDown(String),
    #[error("node {0} was deleted")]
    NodeDeleted(String),
    /// The node went while we were not watching, so we do not know why.
    #[error("node {0} went unobserved")]
    NodeVanished(String),
    /// The trouble that the component had before the round is over.
    #[error("{0} has recovered")]
    ComponentRecovered(String),
    /// The component went while the upgrade was under way.
    #[error("{0} went during the upgrade")]
    ComponentDropped(String),
}
