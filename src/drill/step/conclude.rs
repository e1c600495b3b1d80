//! The end of a round. Every check is asked, and the round's verdict is the worst of all its results.

use super::{Step, StepInputs};
use crate::checks::built_in::{JUDGES, JudgeInputs};
use crate::drill::observe::versions_event;
use crate::journal::{Event, VersionsMoment};

impl StepInputs<'_> {
    pub(super) fn end_checks_if_due(&self) -> Option<Step> {
        (self.round.got_under_way() && !self.round.checks_ended).then_some(Step::EndChecks)
    }

    pub(super) fn conclude_round(&self) -> Step {
        let Self { drill, run, round, now, .. } = *self;
        if round.fault_in_flight().is_some() {
            return Step::Wait(None);
        }
        if let Some(step) = self.await_and_judge_programs().or_else(|| self.end_checks_if_due()) {
            return step;
        }
        let end = JudgeInputs {
            settings: drill,
            names: drill.check_names(),
            faults: &drill.faults,
            run,
            round,
            now,
        };
        let results = JUDGES.iter().flat_map(|judge| judge(end));
        let last = [versions_event(VersionsMoment::After, self.snapshot), Event::RoundEnded];
        Step::Record(results.map(Event::Checked).chain(last).collect())
    }
}
