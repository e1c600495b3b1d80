//! The annotation that records a request. It is stored, as the journal's entries are.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Check, Progress};
use crate::drill::objects::{DesiredUpdate, Release};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    Upgrade,
    Rollback,
    /// Takes back an upgrade that was never accepted.
    Withdrawal,
}

/// The annotation that travels in the same write as a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub format: u32,
    pub run: String,
    /// An entry has a `round` of its own, and holds a mark's fields beside it.
    #[serde(rename = "roundNumber")]
    pub round: u64,
    /// 1 for the upgrade, 2 for its reverse; 3 and 4 when the hop is then made in full.
    pub step: u32,
    pub direction: Direction,
    pub requested_at: Timestamp,
    /// The object, and the resource version of it, that the request was decided on.
    pub object_uid: String,
    pub based_on: String,
    /// The generation that it was decided on. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// The release that the round started from, in either direction.
    pub from: Release,
    pub to: Release,
    /// On a workload, its original images.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
    /// On a workload, the images that this request replaced.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replaced: BTreeMap<String, String>,
    /// On a workload, the field managers that each container's image is to be handed back to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owners: BTreeMap<String, Vec<String>>,
    /// What a withdrawal puts back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<DesiredUpdate>,
    /// Fingerprints of the complaints that were there before this request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<RollbackFacts>,
    /// Why the upgrade is withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollbackFacts {
    pub cause: RollbackCause,
    pub progress: Option<Progress>,
    /// The upgrade had completed in the very object that the request was written against.
    pub after_completion: bool,
    /// The checks that had failed. A rollback does not wait for them to be stored, and hides their cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Check>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RollbackCause {
    Planned,
    Failure,
    Budget,
    Abort,
}
