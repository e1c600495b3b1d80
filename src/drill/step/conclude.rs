//! The end of a round. Every check is asked, and the round's verdict is the worst of all its results.

use super::inputs::{Step, StepInputs};
use crate::checks::{CheckInputs, Moment};
use crate::journal::Event;

impl StepInputs<'_> {
    pub(super) fn end_checks(&self) -> Option<Step> {
        let round = self.round;
        let is_due =
            round.check_baselines.is_some() && round.got_under_way() && !round.checks_ended;
        is_due.then_some(Step::Observe(Moment::After))
    }
    pub(super) fn conclude(&self) -> Step {
        let Self { drill, run, round, snapshot, fetched, now, .. } = *self;
        if round.fault_in_flight().is_some() {
            return Step::Wait(None);
        }
        if let Some(step) = self.finish_programs().or_else(|| self.end_checks()) {
            return step;
        }
        let inputs = CheckInputs {
            settings: drill,
            names: drill.check_names(),
            faults: &drill.faults,
            run,
            round,
            snapshot,
            fetched,
            now,
        };
        let mut sources = drill.checks.iter().filter_map(|check| check.source(inputs));
        if let Some(source) = sources.find(|source| !fetched.contains_key(source)) {
            return Step::Fetch(source);
        }
        let results = drill.checks.iter().flat_map(|check| check.judge(inputs));
        Step::Record(results.map(Event::Checked).chain([Event::RoundEnded]).collect())
    }
}
