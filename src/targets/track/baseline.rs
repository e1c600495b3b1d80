//! What `upgrade.track` matched when a round began.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cluster::objects::{FieldId, WorkloadChange, WorkloadId};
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

/// Whether `track` is all that shows the upgrade, since the target does not change the pods itself.
pub fn is_tracked(plan: &RoundPlan) -> bool {
    baseline(plan).is_some_and(|baseline| !baseline.beside_workloads)
}

pub fn workload_baselines(plan: &RoundPlan) -> &[WorkloadBaseline] {
    baseline(plan).map_or(&[], |baseline| &baseline.workloads)
}

/// The workloads whose pods count towards progress.
pub fn progress_workloads(plan: &RoundPlan) -> impl Iterator<Item = &WorkloadId> {
    workload_baselines(plan).iter().filter(|workload| workload.counted).map(|workload| &workload.id)
}

/// The workloads that the upgrade changes, adds, drops or scales to zero.
pub fn changed_workloads(plan: &RoundPlan) -> impl Iterator<Item = &WorkloadId> {
    let workloads = workload_baselines(plan).iter();
    workloads
        .filter(|workload| workload.change != WorkloadChange::Unchanged || workload.scales_to_zero)
        .map(|workload| &workload.id)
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
    #[serde(default, rename = "besideWorkloads", skip_serializing_if = "std::ops::Not::not")]
    pub beside_workloads: bool,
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
    /// Without this, any change of the template is the upgrade's.
    #[serde(default, rename = "templateParts", skip_serializing_if = "Option::is_none")]
    pub template_parts: Option<TemplateBaseline>,
    /// Whether the new chart gives it no replicas.
    #[serde(default, rename = "scalesToZero", skip_serializing_if = "std::ops::Not::not")]
    pub scales_to_zero: bool,
    /// Whether it has no pods, and the new chart asks for some by number. A DaemonSet, or a workload that
    /// is left to an autoscaler, may have none.
    #[serde(default, rename = "getsFirstPods", skip_serializing_if = "std::ops::Not::not")]
    pub gets_first_pods: bool,
    /// Its generation, if the new chart scales it or changes its template. Helm can end before our watch
    /// shows that.
    #[serde(default, rename = "generationBeforeChange", skip_serializing_if = "Option::is_none")]
    pub generation_before_change: Option<i64>,
    /// The UIDs of its pods that were terminating already.
    #[serde(default, rename = "terminatingPods", skip_serializing_if = "BTreeSet::is_empty")]
    pub terminating_pods: BTreeSet<String>,
}

/// Hashes of parts of a pod template.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateBaseline {
    /// The fields that are compared. If it is absent, all are that are no `RolloutTrigger`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_fields: Option<BTreeSet<FieldId>>,
    /// Of those fields.
    pub content: String,
    pub with_own_triggers: String,
    pub with_config_hashes: String,
    pub images: String,
    /// A webhook may give pods other images than their template has.
    pub pod_images: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryBaseline {
    pub count: u32,
    /// The masters that hosted one of its objects.
    pub masters: BTreeSet<String>,
    /// `None` for an entry without `updated`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<VersionsBaseline>,
    /// The UIDs of the objects that were being deleted, or had ended. They are not judged.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub leftovers: BTreeSet<String>,
    /// Whether an `observedGeneration` was behind already, so that `healthy` alone decides.
    #[serde(default, rename = "generationLags", skip_serializing_if = "std::ops::Not::not")]
    pub generation_lags: bool,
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
