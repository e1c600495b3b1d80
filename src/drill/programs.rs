//! When a leg's program starts, is stopped, and is repeated.
//!
//! An upgrade's program starts at most once. The rollback's starts only when that is gone, and is
//! repeated until it holds, or is given up.

use std::time::Duration;

use jiff::Timestamp;

use super::api_loss::api_lost_at;
use super::{Drill, stall};
use crate::common::time::after;
use crate::config::{API_PROBE_NEW, OnFailure};
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::journal::{
    CheckId, Direction, LegNumber, ProcessIdentity, ProgramOutcome, ProgramRun, RequestLeg, Round,
    Run, values_since,
};
use crate::targets::{RequestStatus, TargetStatus};

/// A later start would have less than its `timeout`, and the cluster would get the blame.
pub const START_WITHIN: Duration = Duration::from_secs(60);
/// The first and the longest wait before an undo that failed is repeated.
const AFTER_FAILURE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));
/// The same for an undo that succeeded, after which nothing moves.
const AFTER_STANDSTILL: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(600));
/// How long an undo is still tried after the API has come back.
const AFTER_OUTAGE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Attempt {
    pub leg: LegNumber,
    pub direction: Direction,
    pub number: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ProgramStep {
    /// Until something changes, or at most until then.
    Wait(Option<Timestamp>),
    /// Wait for a program that an earlier process started.
    Follow(Attempt, ProcessIdentity),
    /// First end whatever is left of these: the upgrade's program, and an undo that did not succeed.
    Start(Attempt, Vec<ProcessIdentity>),
    /// See what the round's last program has left in its records.
    Review,
}

#[derive(Clone, Copy)]
pub struct ProgramInputs<'a> {
    pub drill: &'a Drill,
    pub run: &'a Run,
    pub round: &'a Round,
    pub status: &'a TargetStatus,
    pub now: Timestamp,
}

/// The check of the rollback's program. Once it has failed, that program is not started again.
pub fn undone_check_id() -> CheckId {
    CheckId::Named("undone".to_owned())
}

fn backoff((first, longest): (Duration, Duration), attempt: u32) -> Duration {
    first.saturating_mul(1 << attempt.saturating_sub(1).min(16)).min(longest)
}

impl<'a> ProgramInputs<'a> {
    /// The program that has started and not ended. There is one at most.
    pub fn unfinished_program(self) -> Option<(Attempt, &'a ProcessIdentity)> {
        self.round.request_legs().find_map(|RequestLeg { request, program, .. }| {
            let program = program.as_ref().filter(|program| program.end.is_none())?;
            let attempt = Attempt {
                leg: request.step,
                direction: request.direction,
                number: program.attempt,
            };
            Some((attempt, &program.process))
        })
    }

    pub fn next_step(self) -> ProgramStep {
        if let Some((attempt, process)) = self.unfinished_program() {
            return ProgramStep::Follow(attempt, process.clone());
        }
        if self.is_record_review_due() {
            return ProgramStep::Review;
        }
        let Some(leg) = self.round.last_request_leg() else { return ProgramStep::Wait(None) };
        let number = leg.program.as_ref().map_or(1, |program| program.attempt.saturating_add(1));
        let attempt = Attempt { leg: leg.request.step, direction: leg.request.direction, number };
        let due = match attempt.direction {
            Direction::Upgrade => {
                let in_time =
                    self.now < self.run.deadline_after(leg.request.requested_at, START_WITHIN);
                (leg.program.is_none() && in_time).then_some(self.now)
            }
            _ => self.next_undo_time(leg),
        };
        match due.filter(|_| self.program_stop_time(attempt).is_none_or(|stop| self.now < stop)) {
            Some(due) if due <= self.now => {
                let upgrade =
                    self.round.request_legs().next().and_then(|first| first.program.as_ref());
                let failed = leg
                    .program
                    .iter()
                    .filter(|_| leg.program_outcome() != Some(ProgramOutcome::Succeeded));
                let left = upgrade.into_iter().chain(failed).map(|program| program.process.clone());
                ProgramStep::Start(attempt, left.collect())
            }
            // The review of an undo that never succeeds is due at its limit.
            Some(due) if self.owes_undo(leg) => {
                ProgramStep::Wait(Some(due.min(self.undo_deadline(leg))))
            }
            due => ProgramStep::Wait(due),
        }
    }

    /// When this program has to be stopped, if that is known yet.
    pub fn program_stop_time(self, attempt: Attempt) -> Option<Timestamp> {
        let leg = self.round.last_request_leg()?;
        if attempt.direction != Direction::Upgrade {
            return Some(self.undo_deadline(leg));
        }
        let is_over = leg.request.step != attempt.leg
            || leg.rollback_due.is_some()
            || self.round.halted.is_some();
        is_over.then_some(Timestamp::MIN)
    }

    /// Whether the round's programs have done all that they will, and their records await a look.
    pub fn is_record_review_due(self) -> bool {
        let round = self.round;
        let records = self.drill.upgrade_programs().and_then(|programs| programs.cluster_records());
        let (Some(records), Some(leg)) = (records, round.last_request_leg()) else { return false };
        let Some(outcome) = leg.program_outcome() else {
            return false;
        };
        let is_last = match (leg.request.direction, outcome) {
            (Direction::Upgrade, ProgramOutcome::Succeeded) => false,
            (Direction::Upgrade, _) => {
                let rolls_back = self.drill.on_failure() == OnFailure::Rollback
                    || leg.rollback_due.is_some()
                    || round.check(&CheckId::NotCutShort).is_some();
                round.halted.is_some() && !rolls_back
            }
            (_, ProgramOutcome::Succeeded) => true,
            _ => self.now >= self.undo_deadline(leg),
        };
        is_last && !records.is_reviewed(round) && !self.is_target_taken_over()
    }

    /// How long one try of the undo may go with nothing moving.
    pub fn undo_timeout(self) -> Duration {
        let given = self.drill.upgrade_programs().and_then(|programs| programs.undo_timeout());
        given.unwrap_or(self.drill.upgrade.timeout / 3)
    }

    /// When a try of the undo that we have watched `since` then counts as hung.
    pub fn undo_stall_deadline(self, attempt: Attempt, since: Timestamp) -> Option<Timestamp> {
        let moved = stall::last_movement_time(self.round, since);
        // The API's return may be the undo's work, and shows what has moved meanwhile.
        let api_is_back = self.round.last_outage(API_PROBE_NEW).and_then(|outage| outage.to);
        let moved = moved.max(api_is_back.unwrap_or(moved));
        (attempt.direction != Direction::Upgrade)
            .then(|| self.run.deadline_after(moved, self.undo_timeout()))
    }

    /// An undo gets the leg's `timeout` however late the run is resumed, and outlasts an API outage.
    pub fn undo_deadline(self, leg: &RequestLeg) -> Timestamp {
        let run = self.run;
        let upgrade = &self.drill.upgrade;
        let undone = undone_check_id();
        if let Some(given_up) =
            self.round.check_times.get(&undone.id()).filter(|_| self.round.failed(&undone))
        {
            return *given_up;
        }
        let limit = match leg.reached() {
            Some(reached) => run.deadline_after(reached.max(run.resumed), upgrade.settle_timeout),
            None => run.deadline_after(leg.request.requested_at.max(run.resumed), upgrade.timeout),
        };
        let outage = self.round.last_outage(API_PROBE_NEW);
        let api_is_back =
            outage.map_or(Timestamp::MIN, |outage| outage.to.unwrap_or(Timestamp::MAX));
        let limit = after(api_is_back, AFTER_OUTAGE).clamp(limit, after(limit, API_OUTAGE_GRACE));
        api_lost_at(self.drill, run, self.round).map_or(limit, |lost| lost.min(limit))
    }

    /// Whether the rollback's program has yet to succeed, where there is still something to undo.
    pub fn owes_undo(self, leg: &RequestLeg) -> bool {
        leg.request.direction == Direction::Rollback
            && leg.program_outcome() != Some(ProgramOutcome::Succeeded)
            && !self.is_target_taken_over()
    }

    fn is_target_taken_over(self) -> bool {
        matches!(self.status.request, RequestStatus::TakenOver(_))
    }

    fn next_undo_time(self, leg: &RequestLeg) -> Option<Timestamp> {
        if self.is_target_taken_over() || leg.settled_at().is_some() {
            return None;
        }
        let Some(ProgramRun { attempt, end: Some(end), .. }) = &leg.program else {
            return Some(self.now);
        };
        let soon = self.run.deadline_after(end.at, backoff(AFTER_FAILURE, *attempt));
        if end.value.outcome != ProgramOutcome::Succeeded {
            return Some(soon);
        }
        if !self.status.needs_undo || self.round.halted.is_some() {
            return None;
        }
        // A rise means that something is still upgrading, such as a program that we could not reach.
        let history = &self.round.progress;
        let lowest = values_since(history, end.at).map(|step| step.value.updated).min();
        if leg.reached().is_some_and(|reached| reached >= end.at)
            || history.last().map(|step| step.value.updated) > lowest
        {
            return Some(soon);
        }
        let moved = self.round.last_progress_time(end.at);
        Some(self.run.deadline_after(moved, backoff(AFTER_STANDSTILL, *attempt)))
    }
}
