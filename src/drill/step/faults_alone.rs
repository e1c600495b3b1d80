//! The one leg of a drill that has `duration` in place of `upgrade`.

use std::time::Duration;

use super::inputs::{Step, StepInputs};
use crate::common::time::format_duration;
use crate::journal::{CheckId, Event, UpgradeLeg, Verdict};

impl StepInputs<'_> {
    pub(super) fn follow_faults_alone(&self, leg: &UpgradeLeg, duration: Duration) -> Step {
        let (run, round) = (self.run, self.round);
        let Some(began) = leg.accepted else {
            return Step::Record(vec![Event::Accepted { to: round.plan.to.clone() }]);
        };
        if round.halted.is_some() {
            return self.conclude();
        }
        if leg.reached.is_some() {
            return self.converge(leg);
        }
        // No fault starts while no process runs the drill, so that time does not count.
        let left = duration.saturating_sub(run.observed(began, self.now));
        if left.is_zero() {
            let message = format!("faults could start for {}", format_duration(duration));
            Step::Record(vec![
                self.check(CheckId::Completed, Verdict::Pass, message),
                Event::Reached,
            ])
        } else if round.faults_over {
            Step::Record(vec![Event::Reached])
        } else {
            Step::Wait(Some(run.limit(self.now, left)))
        }
    }
}
