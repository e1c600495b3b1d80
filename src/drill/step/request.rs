//! Asking for an upgrade, a rollback or a withdrawal, and when to stop trying.

use std::time::Duration;

use jiff::Timestamp;

use super::{Situation, Step};
use crate::drill::{
    deadline::{BLIND_GRACE, LASTING_DENIAL},
    state::{
        Check, CheckKind, Direction, FORMAT, Leg, Mark, RollbackCause, RollbackFacts, Verdict,
    },
    target::Standing,
    text::clip,
    time::stamp,
};

/// An API server gives up on a write after a minute.
const LONGEST_WRITE: Duration = Duration::from_secs(65);

/// Writes have been failing in the same way since then.
#[derive(Debug, Clone, PartialEq)]
pub struct Blocked {
    pub since: Timestamp,
    pub obstacle: Obstacle,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// The API server found the write invalid.
    Rejected,
    Denied,
    /// Anything that may pass by itself.
    Passing,
}

impl Situation<'_> {
    fn mark(&self, step: u32, direction: Direction) -> Mark {
        Mark {
            format: FORMAT,
            run: self.run.header.uid.clone(),
            round: self.round.plan.number,
            step,
            direction,
            requested_at: self.now,
            object_uid: String::new(),
            based_on: String::new(),
            generation: None,
            from: self.round.plan.from.clone(),
            to: self.reading.to.clone(),
            images: Default::default(),
            replaced: Default::default(),
            owners: Default::default(),
            earlier: None,
            stale: Vec::new(),
            rollback: None,
            refusal: None,
        }
    }

    fn request(&self, mark: Mark) -> Step {
        let as_step =
            if mark.direction == Direction::Upgrade { Step::Begin } else { Step::Reverse };
        match self.target.request(self.snapshot, self.round, mark) {
            Some(write) => self.send(as_step(write)),
            None if self.round.was_interfered_with() => self.conclude(),
            None => {
                self.fail(CheckKind::TargetKept, "what the request was to be written to is gone")
            }
        }
    }

    pub(super) fn request_upgrade(&self, step: u32) -> Step {
        self.request(self.mark(step, Direction::Upgrade))
    }

    /// A request that got no answer can still land, as long as nothing else changes its object. It
    /// would start an upgrade that nobody rolls back.
    pub(super) fn await_a_stray_request(&self, last_sent: Timestamp) -> Step {
        self.unless_passed(self.run.limit(last_sent, LONGEST_WRITE), CheckKind::Accepted, || {
            self.conclude()
        })
    }

    pub(super) fn request_rollback(&self, upgrade: &Leg, cause: RollbackCause) -> Step {
        let after_completion = matches!(self.reading.standing, Standing::Reached(_));
        let failed = self.round.checks.iter().filter(|check| check.result == Verdict::Fail);
        let failures =
            failed.map(|check| Check { message: clip(&check.message), ..check.clone() }).collect();
        let rollback = Some(RollbackFacts {
            cause,
            progress: self.reading.progress,
            after_completion,
            failures,
        });
        self.request(Mark { rollback, ..self.mark(upgrade.mark.step + 1, Direction::Rollback) })
    }

    /// Left in place, a refused request would be retried and could start an upgrade days later.
    pub(super) fn withdraw(&self, upgrade: &Leg, why: String) -> Step {
        self.request(Mark {
            refusal: Some(why),
            ..self.mark(upgrade.mark.step + 1, Direction::Withdrawal)
        })
    }

    pub(super) fn withdrawn(&self, leg: &Leg) -> Step {
        match self.round.halted {
            Some(_) => self.conclude(),
            None => {
                let why = leg.mark.refusal.as_deref().unwrap_or_default();
                self.fail(CheckKind::Accepted, format!("{why} (the request has been withdrawn)"))
            }
        }
    }

    /// The step, unless its kind of write has failed for too long. Only failed attempts count, so a
    /// rollback is still tried however late a run is resumed.
    pub(super) fn send(&self, step: Step) -> Step {
        let Some(Blocked { since, obstacle, message }) = self.blocked else { return step };
        let upgrade = &self.drill.upgrade;
        let reverse = matches!(step, Step::Reverse(_));
        let patience = match (obstacle, reverse) {
            (Obstacle::Rejected, false) => Duration::ZERO,
            (Obstacle::Denied, false) => LASTING_DENIAL,
            (Obstacle::Rejected | Obstacle::Denied, true) => upgrade.accept_timeout,
            (Obstacle::Passing, false) => upgrade.accept_timeout.saturating_add(BLIND_GRACE),
            (Obstacle::Passing, true) => upgrade.timeout.saturating_add(BLIND_GRACE),
        };
        if self.run.elapsed(*since, self.now) < patience {
            return step;
        }
        let kind =
            if *obstacle == Obstacle::Denied { CheckKind::Access } else { CheckKind::Accepted };
        let (from, to) = (&self.round.plan.from, self.reading.to.label());
        let original = if from.image.is_empty() { &from.version } else { &from.image };
        let what = match reverse {
            true => format!(
                "the cluster is still asked to run {to}: take it back to {original} by hand. Our request"
            ),
            false => format!("the request for {to}"),
        };
        self.fail(kind, format!("{what} has not gone through since {}: {message}", stamp(*since)))
    }
}
