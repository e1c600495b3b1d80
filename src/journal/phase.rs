//! What a drill is doing, in the one word that the log, the page and the metrics show.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

use super::{Direction, Leg, RequestState, Round, SettlePeriod, TimedLeg, TimedState};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Phase {
    Idle,
    Requesting,
    Upgrading,
    RollingBack,
    /// In place of those two, in a drill of faults alone.
    InjectingFaults,
    Pools,
    #[serde(rename = "awaiting-reboot")]
    #[strum(to_string = "awaiting-reboot")]
    AwaitingFault,
    Settling,
    Concluding,
    Finished,
}

impl Round {
    pub fn phase(&self) -> Phase {
        let is_fault_in_flight = self.fault_in_flight().is_some();
        let settling = |period: &SettlePeriod| match period.settled() {
            Some(_) => Phase::Concluding,
            None if is_fault_in_flight => Phase::AwaitingFault,
            None => Phase::Settling,
        };
        match self.legs.last() {
            _ if self.ended.is_some() => Phase::Idle,
            _ if self.halted.is_some() && is_fault_in_flight => Phase::AwaitingFault,
            _ if self.halted.is_some() => Phase::Concluding,
            None => Phase::Requesting,
            Some(Leg::FaultsAlone(TimedLeg { state, .. })) => match state {
                TimedState::Running => Phase::InjectingFaults,
                TimedState::Over(period) => settling(period),
            },
            Some(Leg::Request(leg)) => match &leg.state {
                RequestState::RolledOut { settle, .. } => settling(settle),
                RequestState::UpdatingPools { .. } => Phase::Pools,
                _ if leg.request.direction == Direction::Rollback => Phase::RollingBack,
                RequestState::InProgress { .. } => Phase::Upgrading,
                RequestState::Sent { .. } => Phase::Requesting,
            },
        }
    }
}
