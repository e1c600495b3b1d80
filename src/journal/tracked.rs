//! What `upgrade.track` matched when a round began.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cluster::objects::{WorkloadChange, WorkloadId};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedBaseline {
    pub workloads: Vec<WorkloadBaseline>,
    /// One for each entry of `track`, in order.
    pub entries: Vec<EntryBaseline>,
    /// What the upgrade itself removes, as `KIND/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
}

impl TrackedBaseline {
    pub fn has_hashes(&self) -> bool {
        self.entries.iter().flat_map(|entry| &entry.versions).any(|versions| versions.key.is_some())
    }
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
    /// `None` for an entry without `updated`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<VersionsBaseline>,
}

/// What the objects of an entry have to come back to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionsBaseline {
    /// The values of each field. One that may be a secret is `#` and a keyed hash.
    pub fields: BTreeMap<String, BTreeMap<String, ValueHolders>>,
    /// A hash of the names of all the objects.
    pub names: String,
    /// Which key the hashes have, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// The objects that had one value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueHolders {
    pub count: u32,
    /// A hash of their names.
    pub names: String,
}
