//! A schedule: the rollback point and the faults of one round, which a replay makes in place of drawing them.

use crate::config::RollbackAt;
use crate::faults;
use crate::journal::{FaultRecord, RollbackTrigger, Round, ScheduledFault};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    /// The index of its release in `upgrade.to`. Earlier hops are made plainly, and later ones not at all.
    pub hop: usize,
    /// `None` leaves the drill's own.
    pub rollback_at: Option<RollbackAt>,
    pub faults: Vec<ScheduledFault>,
}

impl Schedule {
    /// What really happened in this round.
    pub fn from_round(round: &Round) -> Self {
        let scheduled =
            |FaultRecord { name, requested, intent, .. }: &FaultRecord| ScheduledFault {
                name: name.clone(),
                mode: faults::kind_named(&intent.kind)
                    .filter(|kind| !kind.modes.is_empty())
                    .map(|_| intent.mode.clone()),
                node: intent.hit_node().map(str::to_owned),
                point: intent.point.unwrap_or_else(|| round.schedule_point_at(*requested)),
                seconds: intent.seconds,
            };
        let rollback_at = round.plan.rollback_at.clone().map(|trigger| match trigger {
            RollbackTrigger::Percent(percent) => RollbackAt::Percent(percent),
            RollbackTrigger::Component(name) => RollbackAt::Component(name),
        });
        let faults = round.faults_that_happened().map(scheduled).collect();
        Self { hop: round.plan.hop, rollback_at, faults }
    }
}
