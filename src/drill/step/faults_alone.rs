//! The one leg of a drill that has `duration` in place of `upgrade`.

use super::{Step, StepInputs};
use crate::common::time::format_duration;
use crate::journal::{CheckId, Event, TimedLeg, TimedState, Verdict};

impl StepInputs<'_> {
    pub(super) fn step_for_faults_alone(&self, leg: &TimedLeg) -> Step {
        if self.round.halted.is_some() {
            return self.conclude_round();
        }
        if let TimedState::Over(period) = &leg.state {
            return self.step_for_settle_period(period, "the faults");
        }
        let duration = self.drill.duration.unwrap_or_default();
        // No fault starts while no process runs the drill, so that time does not count.
        let left = duration.saturating_sub(self.run.observed_time(leg.began, self.now));
        if left.is_zero() {
            let message = format!("faults could start for {}", format_duration(duration));
            let completed = self.check_result_event(CheckId::Completed, Verdict::Pass, message);
            Step::Record(vec![completed, Event::FaultsEnded])
        } else if self.round.faults_over {
            Step::Record(vec![Event::FaultsEnded])
        } else {
            Step::Wait(Some(self.run.deadline_after(self.now, left)))
        }
    }
}
