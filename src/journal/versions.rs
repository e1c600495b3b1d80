//! Which versions ran at three moments of a round.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By the name of an image or a component: how many copies ran each version.
pub type RunningVersions = BTreeMap<String, BTreeMap<String, u32>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VersionsMoment {
    Before,
    /// When the upgrade had got furthest.
    Peak,
    After,
}

#[derive(Debug, Clone)]
pub struct VersionsRecord {
    pub running: RunningVersions,
    /// How many phases the round had entered by then.
    pub phases: usize,
    pub is_after_rollback_request: bool,
}
