//! The stay on the new version, before the rollback.

use super::{HoldAction, Step, StepInputs};
use crate::journal::{Event, RollbackCause, TimedLeg, TimedState};

impl StepInputs<'_> {
    pub(super) fn step_for_hold(&self, leg: &TimedLeg) -> Step {
        if let TimedState::Over(period) = &leg.state {
            return self.step_for_settle_period(period, "the hold");
        }
        let hold = self.drill.hold().cloned().unwrap_or_default();
        let actions = [
            hold.rewrite.then_some(HoldAction::Rewrite),
            hold.replace_pods.then_some(HoldAction::ReplacePods),
        ];
        let is_open = |action: &HoldAction| self.round.check(&action.check_id()).is_none();
        // Nobody uses the new version while no process runs the drill, so that time does not count.
        let left = hold.duration.saturating_sub(self.run.observed_time(leg.began, self.now));
        match actions.into_iter().flatten().find(is_open) {
            Some(_) if self.run.paused => Step::Wait(None),
            Some(action) => Step::UseNewVersion(action),
            None if left.is_zero() => {
                self.await_faults_of_hold(leg).unwrap_or(Step::Record(vec![Event::HoldEnded]))
            }
            None => Step::Wait(Some(self.run.deadline_after(self.now, left))),
        }
    }

    /// What the checks found cannot be seen again after the rollback, so it is stored first. If
    /// that fails, the rollback goes out all the same.
    pub(super) fn roll_back_after_hold(&self) -> Step {
        let due = Event::RollbackDue { cause: RollbackCause::Planned };
        if self.blocked.is_some() { Step::Record(vec![due]) } else { Step::BeginInJournal(due) }
    }
}
