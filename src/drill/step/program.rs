//! What the end of a leg's program means for the round.

use std::time::Duration;

use super::give_up::NEAR_TROUBLE;
use super::{Step, StepInputs};
use crate::common::time::{after, format_duration};
use crate::drill::programs::{ProgramInputs, START_WITHIN, undone_check_id};
use crate::journal::ProgramOutcome::{Lost, Stopped};
use crate::journal::{CheckId, CheckResult, Direction, Event, RequestLeg, Verdict};

/// How long an upgrade that has lost its program may stand still before it is undone. It gets
/// longer while something is in mid-change, and never more than a quarter of `timeout`.
const STANDSTILL: Duration = Duration::from_secs(30);
const STANDSTILL_IN_MID_CHANGE: Duration = Duration::from_secs(5 * 60);

fn never_succeeded(program: &str) -> String {
    format!("{program} never succeeded, so roll back by hand")
}

fn undo_failure_event(message: String) -> Event {
    let test_name = "[upheaval] The rollback's program succeeds";
    Event::Checked(CheckResult::new(undone_check_id(), test_name, Verdict::Fail, message))
}

impl StepInputs<'_> {
    pub(super) fn program_name(&self, leg: &RequestLeg) -> Option<String> {
        Some(self.drill.upgrade_programs()?.display_name(leg.request.direction))
    }

    /// It fails the round even if the rollback fell due at the same moment.
    pub(super) fn record_program_failure(&self) -> Option<Step> {
        let leg = self.round.request_legs().next().filter(|leg| leg.accepted().is_some())?;
        let end = &leg.program.as_ref()?.end.as_ref()?.value;
        // The cluster is not to blame for that. But what is tracked cannot show what the program left undone.
        if end.was_killed && self.round.check(&CheckId::NotCutShort).is_none() {
            let message = format!("{} was killed: it {}", self.program_name(leg)?, end.detail);
            return Some(self.record_inconclusive(CheckId::NotCutShort, message));
        }
        let failure = &leg.program_failure.as_ref()?.value;
        let message =
            format!("{} failed: {} {failure}", self.describe_goal(leg), self.program_name(leg)?);
        (!self.round.failed(&CheckId::Completed)).then(|| self.fail(CheckId::Completed, message))
    }

    /// Gives up on an undo that fails in one way, again and again, with nothing to explain that.
    pub(super) fn record_final_undo_failure(&self) -> Option<Step> {
        let Self { drill, run, round, status, now, .. } = *self;
        let leg = round.last_request_leg().filter(|leg| leg.program_outcome().is_some())?;
        let error = leg.repeated_failure.as_ref()?;
        let is_owed = ProgramInputs { drill, run, round, status, now }.owes_undo(leg);
        if !is_owed || round.failed(&undone_check_id()) || !self.is_error_final(error) {
            return None;
        }
        let name = self.program_name(leg)?;
        let message = format!(
            "{name} {}. It failed in this way {} times while no fault was active, so {} cannot complete",
            error.message,
            error.count,
            self.describe_goal(leg)
        );
        let completed = self.check_result_event(CheckId::Completed, Verdict::Fail, message);
        Some(Step::Record(vec![completed, undo_failure_event(never_succeeded(&name))]))
    }

    /// If the upgrade's program was cut short, a standstill is our doing and not the cluster's.
    pub(super) fn await_orphaned_upgrade(&self, leg: &RequestLeg) -> Option<Step> {
        let name =
            self.program_name(leg).filter(|_| leg.request.direction == Direction::Upgrade)?;
        let run = self.run;
        let requested = leg.request.requested_at;
        let timeout = self.drill.upgrade.timeout;
        let (since, detail) = match &leg.program {
            None => (run.deadline_after(requested, START_WITHIN), "was never started"),
            Some(program) => {
                let end = program
                    .end
                    .as_ref()
                    .filter(|end| matches!(end.value.outcome, Stopped | Lost))?;
                (end.at, end.value.detail.as_str())
            }
        };
        let in_mid_change = self.status.components.iter().any(|component| component.updating);
        let patience =
            if in_mid_change { STANDSTILL_IN_MID_CHANGE } else { STANDSTILL }.min(timeout / 4);
        let moved = self.round.last_progress_time(since);
        let limit = run
            .deadline_after(moved.max(run.resumed), patience)
            .min(run.deadline_after(requested, timeout));
        Some(self.after_deadline(limit, CheckId::Completed, || {
            let stood = format_duration(run.elapsed(moved, self.now));
            let left = self
                .drill
                .missing_for_rollback()
                .map_or("", |_| ", and there is no `undo` to roll it back");
            let message =
                format!("{name} {detail}, and the upgrade went no further for {stood}{left}");
            self.record_inconclusive(CheckId::NotCutShort, message)
        }))
    }

    /// A round does not end while a program runs, or while the rollback's is still worth repeating.
    pub(super) fn await_and_judge_programs(&self) -> Option<Step> {
        let Self { drill, run, round, status, now, .. } = *self;
        let programs = ProgramInputs { drill, run, round, status, now };
        let leg = round.last_request_leg()?;
        let name = self.program_name(leg)?;
        let limit = programs.undo_deadline(leg);
        let message = match programs.owes_undo(leg) {
            _ if programs.unfinished_program().is_some() || programs.is_record_review_due() => {
                return Some(Step::Wait(None));
            }
            true if now < limit => return Some(Step::Wait(Some(limit))),
            true => never_succeeded(&name),
            false => {
                format!("{name} had to be repeated, as it {}", self.unexcused_undo_failure(leg)?)
            }
        };
        (!round.failed(&undone_check_id())).then(|| Step::Record(vec![undo_failure_event(message)]))
    }

    /// This is judged at the end, since an outage may be recorded after the failure that it caused.
    fn unexcused_undo_failure<'a>(&self, leg: &'a RequestLeg) -> Option<&'a str> {
        let must_work = self.drill.upgrade_programs()?.requires_first_undo_to_work();
        let failure = leg
            .program_failure
            .as_ref()
            .filter(|_| must_work && leg.request.direction == Direction::Rollback)?;
        let is_excused = self.troubles().any(|(from, to)| {
            from <= after(failure.at, NEAR_TROUBLE)
                && to.is_none_or(|to| failure.at <= after(to, NEAR_TROUBLE))
        });
        (!is_excused).then_some(&failure.value)
    }
}
