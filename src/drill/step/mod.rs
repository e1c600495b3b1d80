//! The next thing to do in a round. It follows from the journal and the snapshot alone, so a resumed
//! run takes the same path as one that never stopped.

mod conclude;
mod converge;
mod request;

use jiff::Timestamp;

pub use self::request::{Blocked, Obstacle};
use super::{
    deadline::{self, Deadline},
    snapshot::Snapshot,
    state::{Check, CheckKind, Direction, Event, Leg, RollbackCause, Round, Run, Trigger, Verdict},
    target::{Reading, Standing, Target, Write},
};
use crate::config::{Drill, OnFailure};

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
        let round = self.round;
        if let Some(reboot) = round.lost_node().filter(|_| !round.failed(&CheckKind::NodesReturn)) {
            let detail = reboot.end.as_ref().map_or("", |end| &end.value.detail);
            return self.fail(
                CheckKind::NodesReturn,
                format!("{} did not come back: {detail}", reboot.intent.node),
            );
        }
        if round.failed(&CheckKind::TargetKept) {
            return self.conclude();
        }
        match round.leg() {
            Some(leg) if leg.mark.direction == Direction::Withdrawal => self.withdrawn(leg),
            Some(leg) if self.reads_a_stale_copy(leg) && round.halted.is_none() => {
                let limit = super::time::after(leg.mark.requested_at, self.drill.upgrade.timeout);
                self.unless_passed(limit.max(self.run.resumed), CheckKind::Completed, || {
                    self.fail(
                        CheckKind::Completed,
                        "the API serves a state older than our own request",
                    )
                })
            }
            _ if let Standing::Foreign(change) = &self.reading.standing
                && round.halted.is_none() =>
            {
                self.fail(CheckKind::TargetKept, change)
            }
            None if round.halted.is_some() => self.conclude(),
            None if let Some(aborted) = round.aborted => self.await_a_stray_request(aborted),
            None => self.request_upgrade(1),
            Some(leg) => self.follow(leg),
        }
    }

    fn reads_a_stale_copy(&self, leg: &Leg) -> bool {
        let mut objects = self.target.marked(self.snapshot).into_iter();
        objects.any(|object| {
            object.uid == leg.mark.object_uid && object.no_newer_than(&leg.mark.based_on)
        })
    }

    fn follow(&self, leg: &Leg) -> Step {
        let halted = self.round.halted.is_some();
        if let Some(due) = &leg.rollback_due {
            return if halted { self.conclude() } else { self.request_rollback(leg, due.value) };
        }
        if let Some(milestone) = self.milestone(leg).filter(|_| !halted) {
            return milestone;
        }
        if let Some(cause) = self.rollback_cause(leg) {
            return Step::Record(vec![Event::RollbackDue { cause }]);
        }
        if halted {
            // A stage that cannot come back is no reason to leave the earlier ones upgraded.
            let writable =
                ![CheckKind::Accepted, CheckKind::Access].iter().any(|it| self.round.failed(it));
            return match self.reading.remainder.clone() {
                Some(write)
                    if writable && !matches!(self.reading.standing, Standing::Foreign(_)) =>
                {
                    self.send(Step::Reverse(write))
                }
                _ => self.conclude(),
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
        if leg.mark.direction != Direction::Upgrade
            || matches!(self.reading.standing, Standing::Foreign(_))
        {
            return None;
        }
        if self.run.aborted {
            return Some(RollbackCause::Abort);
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
            Deadline::Blind { denied: true, why } => self.fail(CheckKind::Access, why),
            Deadline::Blind { denied: false, why } => self.fail(kind, why),
        }
    }
}
