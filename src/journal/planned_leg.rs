//! The legs that a round can have.

use serde::{Deserialize, Serialize};

/// In the order in which a round has them. The names are stored.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum PlannedLeg {
    #[default]
    Upgrade,
    Hold,
    Rollback,
    /// The upgrade again, to its end, once the rollback has settled.
    Retry,
    FaultsAlone,
}

impl PlannedLeg {
    /// The share that is updated when it begins.
    pub fn first_percent(self) -> u8 {
        if matches!(self, Self::Hold | Self::Rollback) { 100 } else { 0 }
    }
}
