//! What a target has to say if programs carry out its legs, and what such targets share.

use std::time::Duration;

use super::status::{RequestStatus, TargetStatus};
use crate::config::DrillSettings;
use crate::objects::RenderedUpgrade;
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
        status.hold_back(match program.and_then(|it| it.last_failure.as_ref()) {
            Some(failure) => format!("{name} {failure}"),
            None => format!("{name} has not ended"),
        });
    }
    for leg in &round.legs {
        let (Some(program), name) = (&leg.program, programs.name(leg.request.direction)) else {
            continue;
        };
        let lost = program.end.as_ref().filter(|it| it.value.outcome == ProgramOutcome::Lost);
        status.notes.extend(lost.map(|end| format!("{name} {}", end.value.detail)));
        if let attempts @ 2.. = program.attempt {
            let failure = program.last_failure.as_ref().map(|it| format!(", and once {it}"));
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
