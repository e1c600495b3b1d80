//! Asking for an upgrade, a rollback or a withdrawal, and when to stop trying.

use std::time::Duration;

use jiff::Timestamp;

use super::{Step, StepInputs, WriteFailure, WriteFailureStreak};
use crate::checks::built_in::rollback_point;
use crate::cluster::MAX_WRITE_TIME;
use crate::cluster::effect::Write;
use crate::common::text::truncate;
use crate::common::time::format_time;
use crate::journal::deadline::{API_OUTAGE_GRACE, LASTING_DENIAL};
use crate::journal::{
    CheckId, CheckResult, Direction, Event, FORMAT, LegNumber, RequestAnnotation, RequestLeg,
    RollbackCause, RollbackDetails, Verdict,
};
use crate::targets::RequestStatus;

impl StepInputs<'_> {
    fn new_annotation(&self, step: LegNumber, direction: Direction) -> RequestAnnotation {
        RequestAnnotation {
            format: FORMAT,
            run: self.run.header.uid.clone(),
            round: self.round.plan.number,
            step,
            direction,
            requested_at: self.now,
            from: self.round.plan.from.clone(),
            to: self.status.to.clone(),
            target_state: self.status.next_request_state.clone(),
            ..RequestAnnotation::default()
        }
    }

    fn step_to_send_request(&self, request: RequestAnnotation) -> Step {
        let Some(target) = self.drill.target.as_ref().filter(|target| target.programs().is_none())
        else {
            return self.request_by_program(request);
        };
        let as_step =
            if request.direction == Direction::Upgrade { Step::Begin } else { Step::Reverse };
        if request.direction == Direction::Rollback
            && self.is_write_refused_for_good()
            && let Some(write) =
                target.start_rollback_out_of_turn(self.snapshot, self.round, &request)
            && !self.has_refused(&write)
        {
            return Step::Reverse(write);
        }
        match target.start_write(self.drill, self.snapshot, self.round, request) {
            Some(write) => self.step_or_write_timeout(as_step(write)),
            None if self.round.was_interfered_with() => self.conclude_round(),
            None => self.fail(CheckId::TargetKept, "the object to change no longer exists"),
        }
    }

    /// No object carries such a request, so it goes straight into the journal.
    fn request_by_program(&self, request: RequestAnnotation) -> Step {
        match request.direction {
            Direction::Upgrade => self
                .step_or_write_timeout(Step::BeginInJournal(Event::Requested(Box::new(request)))),
            _ if self.drill.missing_for_rollback().is_some() => self.conclude_round(),
            _ => Step::Record(vec![Event::Requested(Box::new(request))]),
        }
    }

    pub(super) fn request_upgrade(&self, step: LegNumber) -> Step {
        self.step_to_send_request(self.new_annotation(step, Direction::Upgrade))
    }

    /// A request that got no answer can still land, as long as nothing else changes its object. It
    /// would start an upgrade that nobody rolls back.
    pub(super) fn await_unanswered_request(&self, last_sent: Timestamp) -> Step {
        let limit = self.run.deadline_after(last_sent, MAX_WRITE_TIME);
        self.after_deadline(limit, CheckId::Accepted, || self.conclude_round())
    }

    pub(super) fn request_rollback(&self, upgrade: &RequestLeg, cause: RollbackCause) -> Step {
        let after_completion = matches!(self.status.request, RequestStatus::Reached(_));
        let failed = self.round.checks.iter().filter(|check| check.result == Verdict::Fail);
        let failures = failed
            .map(|check| CheckResult { message: truncate(&check.message), ..check.clone() })
            .collect();
        let progress = self.status.progress;
        let mut details = RollbackDetails { cause, progress, after_completion, failures };
        details
            .failures
            .extend(rollback_point::result_for_late_request(self.round, &details, self.now));
        let rollback = Some(details);
        let request = self.new_annotation(upgrade.request.step.next(), Direction::Rollback);
        self.step_to_send_request(RequestAnnotation { rollback, ..request })
    }

    /// Left in place, a refused request would be retried and could start an upgrade days later.
    pub(super) fn withdraw_refused_upgrade(&self, upgrade: &RequestLeg, why: String) -> Step {
        let request = self.new_annotation(upgrade.request.step.next(), Direction::Withdrawal);
        self.step_to_send_request(RequestAnnotation { refusal: Some(why), ..request })
    }

    pub(super) fn conclude_withdrawal(&self, leg: &RequestLeg) -> Step {
        if self.round.halted.is_some() {
            return self.conclude_round();
        }
        let why = leg.request.refusal.as_deref().unwrap_or_default();
        self.fail(CheckId::Accepted, format!("{why} (the request has been withdrawn)"))
    }

    fn is_write_refused_for_good(&self) -> bool {
        let refused = self.blocked.filter(|streak| streak.failure != WriteFailure::Transient);
        refused
            .and_then(|streak| streak.repeated.as_ref())
            .is_some_and(|error| self.is_error_final(error))
    }

    fn has_refused(&self, write: &Write) -> bool {
        self.snapshot.refused_writes.iter().any(|(source, _)| source == write.object().0)
    }

    /// The step, unless its kind of write has failed for too long. Only failed attempts count, so a
    /// rollback is still tried however late a run is resumed.
    pub(super) fn step_or_write_timeout(&self, step: Step) -> Step {
        let Some(WriteFailureStreak { since, failure, message, .. }) = self.blocked else {
            return step;
        };
        let upgrade = &self.drill.upgrade;
        let reverse = matches!(step, Step::Reverse(_));
        let retry_limit = match (failure, reverse) {
            (WriteFailure::Rejected, false) => Duration::ZERO,
            (WriteFailure::Denied, false) => LASTING_DENIAL,
            (WriteFailure::Rejected | WriteFailure::Denied, true) => upgrade.accept_timeout,
            (WriteFailure::Transient, false) => {
                upgrade.accept_timeout.saturating_add(API_OUTAGE_GRACE)
            }
            (WriteFailure::Transient, true) => upgrade.timeout.saturating_add(API_OUTAGE_GRACE),
        };
        let is_final = reverse && self.is_write_refused_for_good();
        if !is_final && self.run.elapsed(*since, self.now) < retry_limit {
            return step;
        }
        // An object that refuses its rollback must not keep the earlier stages from theirs.
        if let Some(write) = self
            .status
            .remaining_rollback
            .as_ref()
            .filter(|write| is_final && !self.has_refused(write))
        {
            return Step::Reverse(write.clone());
        }
        let kind =
            if *failure == WriteFailure::Denied { CheckId::Access } else { CheckId::Accepted };
        let from = &self.round.plan.from;
        let to = self.status.to.label();
        let original = if from.image.is_empty() { &from.version } else { &from.image };
        let since = format_time(*since);
        let message = if reverse {
            format!(
                "the rollback fails with {message}. It has not gone through since {since}, so the \
                 cluster is still asked to run {to}: roll it back to {original} by hand"
            )
        } else {
            format!("the request for {to} has not gone through since {since}: {message}")
        };
        self.fail(kind, message)
    }
}
