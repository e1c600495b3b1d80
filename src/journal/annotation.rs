//! The record of a request, which is an annotation on a ClusterVersion or a workload. It is part of the
//! stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CheckResult, Direction, FORMAT, Progress, Release, TargetState};
use crate::cluster::objects::Metadata;

/// The place of a request within its round.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LegNumber(u32);

impl LegNumber {
    pub const UPGRADE: Self = Self(1);
    /// The rollback or the withdrawal of `UPGRADE`.
    pub const REVERSAL: Self = Self(2);
    /// The upgrade again, after its rollback.
    pub const RETRY: Self = Self(3);

    /// How many legs there have been, with this one.
    pub fn count(self) -> usize {
        self.0 as usize
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// The annotation that is set in the same API write as the request it records.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestAnnotation {
    pub format: u32,
    pub run: String,
    /// Renamed because a journal entry stores these fields beside a `round` of its own.
    #[serde(rename = "roundNumber")]
    pub round: u64,
    pub step: LegNumber,
    pub direction: Direction,
    pub requested_at: Timestamp,
    /// The object, and the resource version of it, that the request was decided on.
    pub object_uid: String,
    pub based_on: String,
    /// The generation that the request was decided on. Format 1 has none.
    pub generation: Option<i64>,
    /// The release that the round started from, in either direction.
    pub from: Release,
    pub to: Release,
    /// What the target has to remember of this request.
    #[serde(flatten)]
    pub target_state: TargetState,
    pub rollback: Option<RollbackDetails>,
    /// Why the upgrade is withdrawn.
    pub refusal: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollbackDetails {
    pub cause: RollbackCause,
    pub progress: Option<Progress>,
    /// Whether the object that the rollback was decided on showed the upgrade as completed.
    pub after_completion: bool,
    /// The checks that had failed. They are kept here because a rollback does not wait for a
    /// checkpoint, and removes the evidence that a successor would need to find them again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<CheckResult>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RollbackCause {
    Planned,
    Failure,
    Budget,
    Abort,
    /// The upgrade's program was cut short, and the upgrade went no further.
    Interrupted,
}

pub const REQUEST_ANNOTATION: &str = "upheaval.dev/request";

impl RequestAnnotation {
    pub fn from_object(object: &Metadata) -> Option<Self> {
        let request: Self = serde_json::from_str(object.annotation(REQUEST_ANNOTATION)?).ok()?;
        (request.format <= FORMAT).then_some(request)
    }

    /// Whether this copy of the object is from before the request.
    pub fn is_newer_than(&self, object: &Metadata) -> bool {
        let unchanged = || {
            self.generation.is_some_and(|based_on| object.generation <= based_on)
                && !Self::from_object(object)
                    .is_some_and(|stored| stored.same_round(self) && stored.step >= self.step)
        };
        object.uid == self.object_uid && (unchanged() || object.no_newer_than(&self.based_on))
    }

    /// Whether the object's generation is at most the one that this request gave it.
    pub fn is_last_change_to(&self, object: &Metadata) -> bool {
        self.generation.is_some_and(|based_on| object.generation <= based_on.saturating_add(1))
    }

    pub fn same_round(&self, other: &Self) -> bool {
        self.run == other.run && self.round == other.round
    }
}
