//! What is fixed at the start of a run, and at the start of each round.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Inventory, InventoryEntries, LingeringFault, PlannedLeg, ScheduledFault, TargetState,
    is_default,
};
use crate::cluster::objects::nullable;
use crate::common::redact::Redacted;

/// A version and its image. Either is empty while it is not known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    #[serde(deserialize_with = "nullable")]
    pub version: String,
    #[serde(deserialize_with = "nullable")]
    pub image: String,
}

impl Release {
    /// For a target that has no image.
    pub fn named(version: impl Into<String>) -> Self {
        Self { version: version.into(), image: String::new() }
    }

    pub fn digest(&self) -> Option<&str> {
        self.image.rsplit_once('@').map(|(_, digest)| digest)
    }

    /// Compares images by digest where there is one, since mirrors change the repository.
    pub fn same_as(&self, other: &Self) -> bool {
        if self.image.is_empty() || other.image.is_empty() {
            return !self.version.is_empty() && self.version == other.version;
        }
        self.digest().unwrap_or(&self.image) == other.digest().unwrap_or(&other.image)
    }

    pub fn label(&self) -> &str {
        if self.version.is_empty() { &self.image } else { &self.version }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunHeader {
    pub format: u32,
    pub tool_version: String,
    /// Unique to the run, and kept across resumes.
    pub uid: String,
    pub run_id: Option<String>,
    pub name: String,
    pub seed: u64,
    /// The scenario, if the cluster was simulated.
    pub simulated: Option<String>,
    /// What was real and what stood in, if the cluster was a lab.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lab: Option<Redacted>,
    pub cluster_id: String,
    pub server: String,
    pub settings: BTreeMap<String, String>,
    /// A keyed hash of each setting that shows as `[hidden]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setting_hashes: BTreeMap<String, String>,
    /// The command that repeats the run.
    pub command: String,
    pub probes: Vec<String>,
    /// The value of `--round`.
    pub only_round: Option<u64>,
    /// Whether it has the checks that need not be listed. A run that began in format 1 or 2 has not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_default_checks: bool,
}

impl RunHeader {
    /// A resume raises `format`, so that does not tell.
    pub fn began_before_format_3(&self) -> bool {
        !self.has_default_checks
    }

    /// Whether the cluster ended with the run's process, so that there is nothing to resume.
    pub fn had_a_cluster_of_its_own(&self) -> bool {
        self.simulated.is_some() || self.settings.contains_key("lab")
    }
}

/// The decisions for a round, and the cluster's state, as of just before its first request.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RoundPlan {
    pub number: u64,
    /// For workloads, `version` lists the images.
    pub from: Release,
    pub to: Release,
    pub rollback_at: Option<RollbackTrigger>,
    pub sweep: bool,
    /// In a replay, the only faults of the round.
    pub schedule: Option<Vec<ScheduledFault>>,
    /// The index of the round's release in `upgrade.to`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hop: usize,
    /// Whether nothing is upgraded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub faults_alone: bool,
    /// Whether the round stays on the new version before its rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds: bool,
    /// Whether the upgrade is made in full after its rollback: for `retries`, or because another hop follows.
    pub redo: bool,
    /// Whether the drill asks for that by `then: upgrade`. Only then do faults go on in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: bool,
    /// The noun for the target's components, such as `operator`, and their kind in the inventory.
    #[serde(default)]
    pub component_kind: String,
    /// Whether a rollback reverses an updating component at once, or lets it finish first.
    #[serde(default)]
    pub reverses_at_once: bool,
    /// How many components or pods there are to update.
    #[serde(default)]
    pub size: u32,
    /// What the target has to remember for this round.
    #[serde(flatten)]
    pub target_state: TargetState,
    /// What format 1 kept in place of an inventory: counts, and the names of the components.
    pub partial_inventory: Option<Inventory>,
    pub inventory: Option<Inventory>,
    /// Faults of earlier rounds that the guard must count, since a checkpoint may drop those rounds.
    #[serde(rename = "pastReboots", default, skip_serializing_if = "Vec::is_empty")]
    pub lingering_faults: Vec<LingeringFault>,
}

impl RoundPlan {
    /// The objects of this kind that the round began with. It is empty until there is an inventory.
    pub fn inventory_of_kind(&self, kind: &str) -> &InventoryEntries {
        static NONE: InventoryEntries = InventoryEntries::new();
        self.inventory.as_ref().map_or(&NONE, |inventory| inventory.of_kind(kind))
    }

    /// The legs that the round has if all goes as planned.
    pub fn planned_legs(&self) -> &'static [PlannedLeg] {
        use PlannedLeg::{FaultsAlone, Hold, Retry, Rollback, Upgrade};
        match self.rollback_at {
            _ if self.faults_alone => &[FaultsAlone],
            None => &[Upgrade],
            Some(_) if self.holds && self.redo => &[Upgrade, Hold, Rollback, Retry],
            Some(_) if self.holds => &[Upgrade, Hold, Rollback],
            Some(_) if self.redo => &[Upgrade, Rollback, Retry],
            Some(_) => &[Upgrade, Rollback],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RollbackTrigger {
    Percent(u8),
    Component(String),
}

/// The index, within a pass of `hops` rounds, of the round with this number.
pub fn hop_index(round: u64, hops: usize) -> usize {
    let hops = u64::try_from(hops).unwrap_or(u64::MAX).max(1);
    usize::try_from(round.saturating_sub(1) % hops).unwrap_or_default()
}
