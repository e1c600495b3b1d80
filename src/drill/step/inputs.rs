//! What a step is decided from, and what it can be.

use jiff::Timestamp;

use super::HoldAction;
use crate::cluster::effect::Write;
use crate::cluster::snapshot::Snapshot;
use crate::drill::Drill;
use crate::journal::deadline::DeadlineStatus;
use crate::journal::{CheckId, Event, RepeatedError, Round, Run, Verdict, deadline};
use crate::targets::TargetStatus;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Record(Vec<Event>),
    /// Begins an upgrade, or helps a rollback. It needs the lease, and the intent on disk and in the checkpoint.
    Begin(Write),
    /// Begins a leg that no write begins, such as a program's, and needs the same.
    BeginInJournal(Event),
    /// Asks the target's programs what the next upgrade will do.
    Render,
    /// Takes an upgrade further. It needs the lease.
    Advance(Write),
    /// Leads back to where the cluster was. It waits for neither the disk nor the checkpoint.
    Reverse(Write),
    /// Have the checks look before the first leg.
    BeginChecks,
    /// Have them look again, and give their results.
    EndChecks,
    /// It needs the lease, and is given up as soon as another step is due.
    UseNewVersion(HoldAction),
    /// Leave the cluster to `reset`.
    Reset,
    /// Read every source anew.
    Verify,
    /// Until something changes, or at most until then.
    Wait(Option<Timestamp>),
}

impl Step {
    pub fn records_rollback_due(&self) -> bool {
        matches!(self, Self::Record(events) if matches!(events[..], [Event::RollbackDue { .. }]))
    }
}

#[derive(Clone, Copy)]
pub struct StepInputs<'a> {
    pub drill: &'a Drill,
    pub run: &'a Run,
    pub round: &'a Round,
    pub snapshot: &'a Snapshot,
    pub status: &'a TargetStatus,
    /// Why the last write did not go out, if it did not.
    pub blocked: Option<&'a WriteFailureStreak>,
    pub now: Timestamp,
}

/// A series of failed writes: when it began, and why they fail.
#[derive(Debug, Clone, PartialEq)]
pub struct WriteFailureStreak {
    pub since: Timestamp,
    pub failure: WriteFailure,
    pub message: String,
    /// Of the objects that refuse our writes, the error of the one that has repeated it for the shortest time.
    pub repeated: Option<RepeatedError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteFailure {
    /// The API server found the write invalid.
    Rejected,
    Denied,
    Transient,
}

impl StepInputs<'_> {
    pub(super) fn check_result_event(
        &self,
        id: CheckId,
        result: Verdict,
        message: impl AsRef<str>,
    ) -> Event {
        let mut event = Event::Checked(self.drill.check_result(id, result, message));
        self.round.name_the_leg(&mut event);
        event
    }

    pub(super) fn fail(&self, id: CheckId, message: impl AsRef<str>) -> Step {
        Step::Record(vec![self.check_result_event(id, Verdict::Fail, message)])
    }

    pub(super) fn record_inconclusive(&self, id: CheckId, message: impl AsRef<str>) -> Step {
        Step::Record(vec![self.check_result_event(id, Verdict::Inconclusive, message)])
    }

    /// Waits for `limit`, reads the cluster once it has passed, and only then takes the step `passed`. If
    /// the cluster cannot be read, the check `id` fails.
    pub(super) fn after_deadline(
        &self,
        limit: Timestamp,
        id: CheckId,
        passed: impl FnOnce() -> Step,
    ) -> Step {
        match deadline::deadline_status(limit, self.run, self.snapshot, self.now) {
            DeadlineStatus::Ahead(limit) => Step::Wait(Some(limit)),
            DeadlineStatus::Unverified => Step::Verify,
            DeadlineStatus::Passed => passed(),
            DeadlineStatus::Unreadable { ours: true, why } => self.fail(CheckId::Access, why),
            DeadlineStatus::Unreadable { ours: false, why } => {
                self.fail(id, format!("{why}. {}", self.describe_last_events()))
            }
        }
    }
}

pub(super) fn describe_state_regression(evidence: &str) -> String {
    format!(
        "the cluster's state went backwards, as when etcd is restored from a snapshot: {evidence}"
    )
}
