//! Summaries of Nodes and Leases. A cluster may have thousands, so only the judged fields are kept.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{LeaseSpec, Metadata, MetadataWithManagers, Node, typed_objects};

/// The cluster autoscaler and Karpenter put one of these on a node before they remove it.
const SCALE_DOWN_TAINTS: [&str; 3] =
    ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTrouble {
    pub not_ready: bool,
    pub cordoned: bool,
    pub deleting: bool,
}

impl NodeTrouble {
    pub fn is_healthy(self) -> bool {
        self == Self::default()
    }

    /// The trouble that is also in `other`.
    pub fn intersection(self, other: Self) -> Self {
        Self {
            not_ready: self.not_ready && other.not_ready,
            cordoned: self.cordoned && other.cordoned,
            deleting: self.deleting && other.deleting,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Node")]
pub struct NodeSummary {
    /// Only the name and the resource version.
    pub metadata: Metadata,
    pub trouble: NodeTrouble,
    /// Whether an autoscaler is removing the node because it is not needed.
    pub scaling_down: bool,
    /// When this process first saw the node, or saw its scale-down begin, by its own clock.
    pub first_seen: Timestamp,
}

impl NodeSummary {
    /// Copies the facts that only the `earlier` copy of this node knows.
    pub fn inherit_from(&mut self, earlier: &Self) {
        // An autoscaler also removes dead nodes, which does not count as a scale-down.
        let died_first = earlier.trouble.not_ready && !earlier.scaling_down;
        self.scaling_down &= !(died_first && self.trouble.not_ready);
        if earlier.scaling_down || !self.scaling_down {
            self.first_seen = earlier.first_seen;
        }
    }
}

impl From<Node> for NodeSummary {
    fn from(Node { metadata, spec, status }: Node) -> Self {
        let Metadata { name, resource_version, deletion_timestamp, .. } = metadata;
        Self {
            metadata: Metadata { name, resource_version, ..Metadata::default() },
            trouble: NodeTrouble {
                // The scheduler keeps pods off a node that has no network, as off one that is not Ready.
                not_ready: !status.conditions.is_true("Ready")
                    || status.conditions.is_true("NetworkUnavailable"),
                cordoned: spec.unschedulable,
                deleting: deletion_timestamp.is_some(),
            },
            scaling_down: spec.taints.iter().any(|taint| SCALE_DOWN_TAINTS.contains(&&*taint.key)),
            first_seen: Timestamp::UNIX_EPOCH,
        }
    }
}

/// When a node or a leader last renewed its lease.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "LeaseJson")]
pub struct LeaseRenewal {
    /// Only the name and the resource version.
    pub metadata: Metadata,
    pub renewed: Option<Timestamp>,
    pub duration_seconds: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LeaseJson {
    metadata: MetadataWithManagers,
    spec: LeaseSpec,
}

impl From<LeaseJson> for LeaseRenewal {
    fn from(LeaseJson { metadata, spec }: LeaseJson) -> Self {
        let Metadata { name, resource_version, .. } = metadata.meta;
        // The API server's clock sets this time. `renewTime` is by the holder's, which may be wrong.
        let written = metadata.managed_fields.iter().filter_map(|write| write.time).max();
        Self {
            metadata: Metadata { name, resource_version, ..Metadata::default() },
            renewed: spec.renew_time.map(|claimed| written.unwrap_or(claimed)),
            duration_seconds: spec.lease_duration_seconds.unwrap_or_default(),
        }
    }
}

typed_objects!(NodeSummary, LeaseRenewal);
