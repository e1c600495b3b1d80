//! What `upgrade.track` matched when a round began.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::objects::{WorkloadChange, WorkloadId};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedBaseline {
    pub workloads: Vec<WorkloadBaseline>,
    /// One for each entry of `track`, in order.
    pub entries: Vec<EntryBaseline>,
    /// What the upgrade itself removes, as `KIND/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkloadBaseline {
    pub id: WorkloadId,
    pub change: WorkloadChange,
    /// Whether its pods count towards progress.
    pub counted: bool,
    pub replicas: u32,
    /// The revision hash that its pods had.
    pub revision: String,
    /// A hash of its pod template.
    pub template: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryBaseline {
    pub count: u32,
    /// The masters that hosted one of its objects.
    pub masters: BTreeSet<String>,
}
