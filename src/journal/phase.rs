//! What a drill is doing, in the one word that the log, the page and the metrics show.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use super::{Direction, Leg, RequestState};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Phase {
    Idle,
    Requesting,
    Upgrading,
    Holding,
    RollingBack,
    /// In place of those three, in a drill of faults alone.
    InjectingFaults,
    Pools,
    #[serde(rename = "awaiting-reboot")]
    #[strum(to_string = "awaiting-reboot")]
    AwaitingFault,
    Settling,
    Concluding,
    Finished,
}

impl Leg {
    pub fn phase(&self, is_fault_in_flight: bool) -> Phase {
        match (self, self.settle_period()) {
            (_, Some(period)) if period.settled_at().is_some() => Phase::Concluding,
            (_, Some(_)) if is_fault_in_flight => Phase::AwaitingFault,
            (_, Some(_)) => Phase::Settling,
            (Self::Hold(_), None) => Phase::Holding,
            (Self::FaultsAlone(_), None) => Phase::InjectingFaults,
            (Self::Request(leg), None) => match leg.state {
                RequestState::UpdatingPools { .. } => Phase::Pools,
                _ if leg.request.direction == Direction::Rollback => Phase::RollingBack,
                RequestState::Sent { .. } => Phase::Requesting,
                _ => Phase::Upgrading,
            },
        }
    }
}
