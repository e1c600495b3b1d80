//! The interface of a target whose legs are carried out by programs, such as Helm.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::TargetStatus;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, ObjectReference, RenderedUpgrade};
use crate::cluster::snapshot::Source;
use crate::config::DrillSettings;
use crate::journal::{Direction, Event, ProgramOutcome, Round, RoundPlan};

pub trait UpgradePrograms: Sync {
    /// Each program that has to exist, with the key that calls for it.
    fn executables(&self) -> Vec<(&'static str, &str)>;

    /// `None` if there is no way back.
    fn leg_command_line(
        &self,
        direction: Direction,
        settings: &DrillSettings,
        plan: &RoundPlan,
    ) -> Option<Vec<String>>;

    /// What a later try of the undo needs as well, after the way in which the last one failed.
    fn undo_retry_flags(&self, _round: &Round) -> Vec<String> {
        Vec::new()
    }

    fn display_name(&self, direction: Direction) -> String;

    /// The time between SIGTERM and SIGKILL.
    fn stop_grace(&self) -> Duration;

    /// Whether a rollback that failed with no outage or fault to blame fails the round, even if
    /// a later attempt succeeds.
    fn requires_first_undo_to_work(&self) -> bool {
        false
    }

    /// How long one try of the undo may go with nothing moving, if the drill file says.
    fn undo_timeout(&self) -> Option<Duration> {
        None
    }

    fn cluster_records(&self) -> Option<&dyn ProgramRecords> {
        None
    }

    /// The next program to run before a round, given what the earlier ones printed. They only read.
    fn next_command(&self, _answers: &[String]) -> Option<Vec<String>> {
        None
    }

    /// Reading these teaches the redaction the secrets that the programs may quote.
    fn sources_for_redaction(&self) -> Vec<Source> {
        Vec::new()
    }

    /// Does the same for the files that the programs are given. `folder` is the drill file's.
    fn learn_secrets_from_files(&self, _folder: &Path) {}

    /// Works out what the upgrade will do, from what each query printed or why it failed.
    fn render(&self, _answers: Vec<Result<String, String>>) -> Result<RenderedUpgrade, String> {
        Ok(RenderedUpgrade::default())
    }
}

/// The records as they have just been read. They may hold secrets, so only names may be quoted.
#[derive(Default)]
pub struct RecordsAsRead {
    pub records: Vec<Value>,
    /// Those of `ProgramRecords::to_read` that exist.
    pub objects: Vec<(ObjectReference, Value)>,
}

/// What to write to the records, and what to say of that in the journal.
#[derive(Default)]
pub struct RecordWrites {
    /// The write that the `events` are about.
    pub write: Option<Write>,
    pub events: Vec<Event>,
    /// Deletions that only keep the records few. Nothing depends on them.
    pub pruning: Vec<Write>,
}

/// For programs that keep records of their own in the cluster, as Helm keeps a release's revisions.
pub trait ProgramRecords: Sync {
    fn record_collection(&self) -> Collection;

    /// The objects to read beside these records. A kind that has no namespaces ignores the one given.
    fn to_read(&self, records: &[Value], round: &Round) -> Result<Vec<ObjectReference>, String>;

    /// The help that an undo needs before it is repeated. Its events are stored before its write is sent.
    fn before_retry(&self, read: &RecordsAsRead, round: &Round) -> Result<RecordWrites, String>;

    /// What the round's last program has left. The events follow the write, and hold its result.
    fn review_leftovers(&self, read: &RecordsAsRead, round: &Round)
    -> Result<RecordWrites, String>;

    /// The result of a review that could not be carried out.
    fn review_failed(&self, why: &str) -> Event;

    fn is_reviewed(&self, round: &Round) -> bool;
}

/// Holds the tracker's `status` back until the leg's program has ended, and notes how it ended.
/// An upgrade's own failure is not shown here: `drill::step` takes that from the journal.
pub fn add_program_status(
    programs: &dyn UpgradePrograms,
    round: &Round,
    mut status: TargetStatus,
) -> TargetStatus {
    let Some(leg) = round.last_request_leg() else { return status };
    let direction = leg.request.direction;

    let name = programs.display_name(direction);
    let outcome = leg.program.as_ref().and_then(|program| program.outcome());
    let is_over = match outcome {
        Some(ProgramOutcome::Succeeded) => true,
        Some(ProgramOutcome::Stopped | ProgramOutcome::Lost) => direction == Direction::Upgrade,
        Some(ProgramOutcome::Failed) | None => false,
    };
    if !is_over {
        status.mark_incomplete(match &leg.program_failure {
            Some(failure) => format!("{name} {}", failure.value),
            None => format!("{name} has not ended"),
        });
    }
    for leg in round.request_legs() {
        let Some(program) = &leg.program else { continue };
        let name = programs.display_name(leg.request.direction);
        let is_remarkable = |ending| {
            ending == ProgramOutcome::Lost
                || ending == ProgramOutcome::Stopped && leg.reached().is_some()
        };
        let cut_short = program.end.as_ref().filter(|end| is_remarkable(end.value.outcome));
        status.notes.extend(cut_short.map(|end| format!("{name} {}", end.value.detail)));
        if let attempts @ 2.. = program.attempt {
            let failure =
                leg.program_failure.as_ref().map(|failure| format!(", and once {}", failure.value));
            status
                .notes
                .push(format!("{name} ran {attempts} times{}", failure.unwrap_or_default()));
        }
    }
    status
}
