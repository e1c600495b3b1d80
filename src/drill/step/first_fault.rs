//! A leg that waits for a fault: to be requested under it, or to stay until it has happened.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::{Step, StepInputs};
use crate::faults::fault_for_record;
use crate::health::hold::Hold;
use crate::journal::{Event, FaultRecord, PlannedLeg, TimedLeg};

/// How long the guard may hold such a fault. That covers its wait for etcd after the fault before.
const PATIENCE: Duration = Duration::from_mins(3);

impl StepInputs<'_> {
    /// What has to happen before this leg is requested. `None` once it may be.
    pub(super) fn await_first_fault(&self, leg: PlannedLeg) -> Option<Step> {
        let round = self.round;
        let Some(waiting) = &round.fault_goes_first else {
            let is_wanted = self.drill.faults.iter().any(|fault| fault.goes_first_in(leg, round));
            let event = Event::FaultGoesFirst { leg };
            return (is_wanted && !round.faults_over).then(|| Step::Record(vec![event]));
        };
        match round.fault_that_goes_first() {
            _ if round.unrecovered_fault().is_some() => Some(self.conclude_round()),
            Some(fault) if fault.took_hold || fault.healed.is_some() || fault.end.is_some() => None,
            Some(_) => Some(Step::Wait(None)),
            // A pause never holds back a rollback.
            None if leg == PlannedLeg::Rollback => self.await_fault_start(waiting.at),
            None if self.run.paused && !round.faults_over => Some(Step::Wait(None)),
            None => {
                let pause = round.holds.iter().rfind(|hold| hold.reason == Hold::Paused.reason());
                let unpaused = pause.map_or(waiting.at, |pause| pause.to.unwrap_or(self.now));
                self.await_fault_start(waiting.at.max(unpaused))
            }
        }
    }

    /// Keeps a hold from ending under a fault of the upgrade, or before one that it owes a try.
    pub(super) fn await_faults_of_hold(&self, hold: &TimedLeg) -> Option<Step> {
        let round = self.round;
        let faults = &self.drill.faults;
        if let Some(record) = round.fault_in_flight() {
            let is_placed = round.plan.schedule.is_some()
                || fault_for_record(faults, record)
                    .is_some_and(|fault| fault.schedule.at.is_some());
            if is_placed || record.requested < hold.began {
                return Some(Step::Wait(None));
            }
        }
        let scheduled = round.next_scheduled_fault().map(|(_, entry)| entry.point);
        let delay = match scheduled.filter(|point| point.during == PlannedLeg::Hold) {
            Some(point) => point.delay_after_percent(),
            None if faults.iter().any(|fault| fault.is_awaited_by_hold(round)) => Duration::ZERO,
            None => return None,
        };
        // A fault that repeats must not begin the wait anew for ever.
        let mut names = BTreeSet::new();
        let ahead = round.faults.iter().filter(|record| {
            round.plan.schedule.is_some()
                || record.requested < hold.began
                || names.insert(&record.name)
        });
        let Some(free) = ahead.last().map_or(Some(hold.began), FaultRecord::ended_at) else {
            return Some(Step::Wait(None));
        };
        self.await_fault_start(free.max(self.run.deadline_after(hold.began, delay)))
    }

    /// `None` once a fault that has been due `since` then is given up on.
    fn await_fault_start(&self, since: Timestamp) -> Option<Step> {
        let Self { run, round, now, .. } = *self;
        if round.faults_over {
            return None;
        }
        let limit = run.deadline_after(since.max(run.resumed), PATIENCE);
        (now < limit).then_some(Step::Wait(Some(limit)))
    }
}
