//! What a target has to say if programs carry out its legs, and what such targets share.

use std::time::Duration;

use super::status::{RequestStatus, TargetStatus};
use crate::config::DrillSettings;
use crate::effect::Write;
use crate::objects::RenderedUpgrade;
use crate::snapshot::{Snapshot, Source};
use crate::state::{Direction, ProgramOutcome, Round, RoundPlan};

pub trait UpgradePrograms: Sync {
    /// Each program that has to exist, with the key that calls for it.
    fn executables(&self) -> Vec<(&'static str, &str)>;

    /// `None` if there is no way back.
    fn arguments(
        &self,
        direction: Direction,
        settings: &DrillSettings,
        plan: &RoundPlan,
    ) -> Option<Vec<String>>;

    /// What messages call the program.
    fn name(&self, direction: Direction) -> String;

    /// The time between SIGTERM and SIGKILL.
    fn stop_grace(&self) -> Duration;

    /// Whether a rollback that failed with no outage or fault to blame fails the round, even if
    /// a later attempt succeeds.
    fn undo_must_work_at_once(&self) -> bool {
        false
    }

    /// What to read before an undo is repeated, for `clear_failed_undo`.
    fn undo_records(&self) -> Option<Source> {
        None
    }

    /// A write that has to go before an undo is repeated.
    fn clear_failed_undo(&self, _fresh: &Snapshot, _plan: &RoundPlan) -> Option<Write> {
        None
    }

    /// Programs that only read. They run before each round, in order, until one fails.
    fn queries(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// Makes sense of what the `queries` printed, or of why one failed.
    fn render(&self, _answers: Vec<Result<String, String>>) -> Result<RenderedUpgrade, String> {
        Ok(RenderedUpgrade::default())
    }
}

/// Adds to the `status` of what is tracked that a leg is complete only once its program has ended.
/// An upgrade's own failure is not shown here: `drill::step` takes that from the journal.
pub fn program_status(
    programs: &dyn UpgradePrograms,
    round: &Round,
    mut status: TargetStatus,
) -> TargetStatus {
    let Some(leg) = round.leg() else { return status };
    let (direction, program) = (leg.request.direction, leg.program.as_ref());
    let (name, outcome) = (programs.name(direction), program.and_then(|it| it.outcome()));
    let is_over = match outcome {
        Some(ProgramOutcome::Succeeded) => true,
        Some(ProgramOutcome::Stopped | ProgramOutcome::Lost) => direction == Direction::Upgrade,
        Some(ProgramOutcome::Failed) | None => false,
    };
    if !is_over {
        status.hold_back(match &leg.program_failure {
            Some(failure) => format!("{name} {}", failure.value),
            None => format!("{name} has not ended"),
        });
    }
    for leg in &round.legs {
        let (Some(program), name) = (&leg.program, programs.name(leg.request.direction)) else {
            continue;
        };
        let is_remarkable = |it| {
            it == ProgramOutcome::Lost || it == ProgramOutcome::Stopped && leg.reached.is_some()
        };
        let cut_short = program.end.as_ref().filter(|it| is_remarkable(it.value.outcome));
        status.notes.extend(cut_short.map(|end| format!("{name} {}", end.value.detail)));
        if let attempts @ 2.. = program.attempt {
            let failure = leg.program_failure.as_ref().map(|it| format!(", and once {}", it.value));
            status
                .notes
                .push(format!("{name} ran {attempts} times{}", failure.unwrap_or_default()));
        }
    }
    status
}

impl TargetStatus {
    /// Keeps a leg from counting as complete, and one that was complete from counting as settled.
    pub(super) fn hold_back(&mut self, why: String) {
        if matches!(self.request, RequestStatus::Reached(_)) {
            self.request = RequestStatus::Working;
        }
        if self.note.is_empty() {
            self.note.clone_from(&why);
        }
        self.unsettled_reason.get_or_insert(why);
    }
}
