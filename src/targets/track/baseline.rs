//! What `upgrade.track` matched when a round began.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cluster::objects::{WorkloadChange, WorkloadId};
use crate::journal::RoundPlan;

/// The tracker's part of a round's plan.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct TrackerPlan {
    pub tracked: Option<TrackedBaseline>,
}

/// `None` if the round's target tracks nothing.
pub fn baseline(plan: &RoundPlan) -> Option<&TrackedBaseline> {
    plan.target_state.get::<TrackerPlan>().tracked.as_ref()
}

pub fn is_tracked(plan: &RoundPlan) -> bool {
    baseline(plan).is_some()
}

pub(super) fn workload_baselines(plan: &RoundPlan) -> &[WorkloadBaseline] {
    baseline(plan).map_or(&[], |baseline| &baseline.workloads)
}

/// The workloads whose pods count towards progress.
pub fn progress_workloads(plan: &RoundPlan) -> impl Iterator<Item = &WorkloadId> {
    workload_baselines(plan).iter().filter(|workload| workload.counted).map(|workload| &workload.id)
}

/// The workloads that the upgrade changes, adds or drops.
pub fn changed_workloads(plan: &RoundPlan) -> impl Iterator<Item = &WorkloadId> {
    let workloads = workload_baselines(plan).iter();
    workloads
        .filter(|workload| workload.change != WorkloadChange::Unchanged)
        .map(|workload| &workload.id)
}

/// What the upgrade itself removes, as `KIND/NAME`.
pub fn removed_objects(plan: &RoundPlan) -> &[String] {
    baseline(plan).map_or(&[], |baseline| &baseline.removed)
}

/// Whether the plan holds a hash, which can be compared only with the run's key.
pub fn has_keyed_hashes(plan: &RoundPlan) -> bool {
    let entries = baseline(plan).into_iter().flat_map(|baseline| &baseline.entries);
    entries.flat_map(|entry| &entry.versions).any(|versions| versions.key.is_some())
}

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
    /// Whether its strategy was `Recreate`. Format 2 did not store that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recreates: Option<bool>,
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
