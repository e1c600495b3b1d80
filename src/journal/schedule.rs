//! Faults as a schedule has them: tied to the upgrade's progress, and not to the clock.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{PlannedLeg, is_default};

/// A moment of a round that another run of the drill has too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePoint {
    /// A drill of faults alone counts as an upgrade that stays at 0%.
    pub during: PlannedLeg,
    /// The share that is updated: risen to in the upgrade, and fallen to in the rollback.
    pub at: u8,
    pub after_millis: u64,
    /// Whether the fault takes hold first, and the leg is requested under it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first: bool,
}

impl SchedulePoint {
    pub fn delay_after_percent(self) -> Duration {
        Duration::from_millis(self.after_millis)
    }
}

/// What is left out is chosen as the drill would choose it.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScheduledFault {
    pub name: String,
    pub mode: Option<String>,
    pub node: Option<String>,
    pub point: SchedulePoint,
    pub seconds: Option<u64>,
}

/// Each time that a leg got further than it had been, with the share that was then updated.
pub struct LegMilestones {
    pub leg: PlannedLeg,
    pub reached: Vec<(Timestamp, u8)>,
}

impl LegMilestones {
    /// When the leg first got as far as this share.
    pub fn time_percent_was_reached(&self, share: u8) -> Option<Timestamp> {
        let is_as_far = |reached: u8| match self.leg {
            PlannedLeg::Rollback => reached <= share,
            _ => reached >= share,
        };
        self.reached.iter().find(|(_, reached)| is_as_far(*reached)).map(|(at, _)| *at)
    }
}
