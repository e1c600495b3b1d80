//! The next thing to do in a round. It follows from the journal and the snapshot alone, so a resumed
//! run takes the same path as one that never stopped.

mod conclude;
mod converge;
mod request;
mod settle;

use std::time::Duration;

use jiff::Timestamp;

pub use self::request::{Blocked, Obstacle};
use super::{
    deadline::{self, Deadline},
    preflight,
    snapshot::Snapshot,
    state::{Check, CheckKind, Direction, Event, Leg, RollbackCause, Round, Run, Trigger, Verdict},
    target::{Reading, Standing, Target, Write},
};
use crate::config::{Drill, OnFailure};

/// No replica that is merely behind stays so for this long.
const LONGEST_STALENESS: Duration = Duration::from_secs(45);

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Record(Vec<Event>),
    /// Begins an upgrade: only with the lease in hand, and the intent on disk and in the checkpoint.
    Begin(Write),
    /// Takes an upgrade further: only with the lease in hand.
    Advance(Write),
    /// Leads back to where the cluster was, and waits for neither.
    Reverse(Write),
    /// Read every source anew.
    Verify,
    Audit,
    /// Until something changes, or at most until then.
    Wait(Option<Timestamp>),
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub drill: &'a Drill,
    pub target: &'a dyn Target,
    pub run: &'a Run,
    pub round: &'a Round,
    pub snapshot: &'a Snapshot,
    pub reading: &'a Reading,
    /// Why the last write did not go out, if it did not.
    pub blocked: Option<&'a Blocked>,
    pub now: Timestamp,
}

impl Situation<'_> {
    pub fn next_step(&self) -> Step {
        let (round, step) = (self.round, self.decide());
        let leads_back = match &step {
            Step::Record(events) => matches!(events[..], [Event::RollbackDue { .. }]),
            step => matches!(step, Step::Reverse(_)),
        };
        if round.plan.inventory.is_some() || leads_back || round.halted.is_some() {
            return step;
        }
        self.unless_passed(self.run.resumed, CheckKind::Completed, || {
            let inventory = preflight::late_inventory(self.drill, self.snapshot, round);
            Step::Record(vec![Event::InventoryTaken(Box::new(inventory))])
        })
    }

    fn decide(&self) -> Step {
        let round = self.round;
        if let Some(failure) = self.unrecorded_failure() {
            return failure;
        }
        let interference = match &self.reading.standing {
            Standing::Foreign(change) => Some(change),
            _ => self.reading.interference.as_ref(),
        };
        let news = round.halted.is_none() && !round.was_interfered_with();
        match (round.leg(), interference) {
            (Some(leg), _) if leg.mark.direction == Direction::Withdrawal => self.withdrawn(leg),
            (Some(leg), _) if news && self.reads_a_stale_copy(leg) => {
                self.await_a_current_copy(leg)
            }
            (_, Some(change)) if news => self.fail(CheckKind::TargetKept, change),
            (None, _) if round.halted.is_some() => self.conclude(),
            (None, _) if let Some(aborted) = round.aborted => self.await_a_stray_request(aborted),
            (None, _) => self.request_upgrade(1),
            (Some(leg), _) => self.follow(leg),
        }
    }

    /// For what the journal holds, and no check says yet.
    fn unrecorded_failure(&self) -> Option<Step> {
        let round = self.round;
        if let Some(evidence) = &self.run.went_backwards
            && !round.failed(&CheckKind::StateKept)
        {
            return Some(self.fail(CheckKind::StateKept, went_backwards(evidence)));
        }
        let reboot = round.lost_node()?;
        let (node, end) = (&reboot.intent.node, &reboot.end.as_ref()?.value);
        let (kind, what) = match end.observer {
            true => (CheckKind::Access, "could not be followed"),
            false => (CheckKind::NodesReturn, "did not come back"),
        };
        (!round.failed(&kind)).then(|| self.fail(kind, format!("{node} {what}: {}", end.detail)))
    }

    fn reads_a_stale_copy(&self, leg: &Leg) -> bool {
        self.target.marked(self.snapshot).into_iter().any(|object| leg.mark.is_newer_than(object))
    }

    fn await_a_current_copy(&self, leg: &Leg) -> Step {
        let limit = self.run.limit(leg.mark.requested_at.max(self.run.resumed), LONGEST_STALENESS);
        self.unless_passed(limit, CheckKind::Completed, || {
            let evidence = "the API serves a state older than our own request".to_owned();
            Step::Record(vec![Event::WentBackwards { evidence }])
        })
    }

    fn follow(&self, leg: &Leg) -> Step {
        let round = self.round;
        let foreign = matches!(self.reading.standing, Standing::Foreign(_));
        let halted = round.halted.is_some() || foreign;
        let writable = ![CheckKind::Accepted, CheckKind::Access].iter().any(|it| round.failed(it));
        if let Some(due) = &leg.rollback_due {
            return match foreign || halted && !writable {
                true => self.conclude(),
                false => self.request_rollback(leg, due.value),
            };
        }
        if let Some(milestone) = self.milestone(leg).filter(|_| !halted) {
            return milestone;
        }
        if let Some(cause) = self.rollback_cause(leg).filter(|_| !foreign) {
            return Step::Record(vec![Event::RollbackDue { cause }]);
        }
        if halted {
            // A stage that cannot come back is no reason to leave the earlier ones upgraded.
            return match self.reading.remainder.clone().filter(|_| writable) {
                Some(write) => self.send(Step::Reverse(write)),
                None => self.conclude(),
            };
        }
        match (self.converge(leg), self.reading.follow_up.clone()) {
            (Step::Wait(_), Some(write)) if leg.mark.direction == Direction::Upgrade => {
                self.send(Step::Advance(write))
            }
            (Step::Wait(_), Some(write)) => self.send(Step::Reverse(write)),
            (step, _) => step,
        }
    }

    fn rollback_cause(&self, leg: &Leg) -> Option<RollbackCause> {
        let (drill, round) = (self.drill, self.round);
        if leg.mark.direction != Direction::Upgrade {
            return None;
        }
        if self.run.aborted {
            return Some(RollbackCause::Abort);
        }
        // The planned point may never come now, and the drill was to end where it began.
        let owed = !round.is_last_leg(leg) || drill.upgrade.on_failure == OnFailure::Rollback;
        if round.was_interfered_with() {
            return owed.then_some(RollbackCause::Failure);
        }
        leg.accepted?;
        let failed = round.halted.is_some() || round.lost_node().is_some();
        let over_budget =
            drill.probes.iter().any(|probe| round.failed(&CheckKind::Budget(probe.name.clone())));
        if leg.mark.step == 1 && self.trigger_is_met() {
            Some(RollbackCause::Planned)
        } else if failed && drill.upgrade.on_failure == OnFailure::Rollback {
            Some(RollbackCause::Failure)
        } else if over_budget
            && drill.rollback.as_ref().is_some_and(|rollback| rollback.on_budget_breach)
        {
            Some(RollbackCause::Budget)
        } else {
            None
        }
    }

    fn trigger_is_met(&self) -> bool {
        let reading = self.reading;
        match &self.round.plan.rollback_at {
            None => false,
            Some(_) if matches!(reading.standing, Standing::Reached(_)) => true,
            Some(Trigger::Percent(100..)) => false,
            Some(Trigger::Percent(percent)) => reading
                .progress
                .is_some_and(|progress| progress.whole_percent() >= u64::from(*percent)),
            Some(Trigger::Component(name)) => {
                reading.progress.is_some()
                    && reading.components.iter().any(|it| it.name == *name && it.updated)
            }
        }
    }

    fn check(&self, kind: CheckKind, result: Verdict, message: impl AsRef<str>) -> Event {
        Event::Checked(Check::new(self.drill, kind, result, message))
    }

    fn fail(&self, kind: CheckKind, message: impl AsRef<str>) -> Step {
        Step::Record(vec![self.check(kind, Verdict::Fail, message)])
    }

    /// Waits for `limit`, reads the cluster once it has passed, and only then takes `passed`.
    fn unless_passed(
        &self,
        limit: Timestamp,
        kind: CheckKind,
        passed: impl FnOnce() -> Step,
    ) -> Step {
        match deadline::judge(limit, self.run, self.snapshot, self.now) {
            Deadline::Ahead(limit) => Step::Wait(Some(limit)),
            Deadline::Unverified => Step::Verify,
            Deadline::Passed => passed(),
            Deadline::Blind { ours: true, why } => self.fail(CheckKind::Access, why),
            Deadline::Blind { ours: false, why } => self.fail(kind, why),
        }
    }
}

pub fn went_backwards(evidence: &str) -> String {
    format!(
        "the cluster's state went backwards, as when etcd is restored from a snapshot: {evidence}"
    )
}
