//! The three results that a history gives.

use jiff::Timestamp;

use super::{Anomaly, Guarantee, RegisterHistory};
use crate::checks::listed_result;
use crate::faults::describe_nearest_fault;
use crate::journal::{CheckResult, Round, Verdict};

impl Guarantee {
    pub const ALL: [Self; 3] = [Self::WritesSurvive, Self::ReadsAreFresh, Self::WatchesAreComplete];

    pub fn id(self) -> &'static str {
        self.into()
    }
}

impl Anomaly {
    pub fn failed_check_result(&self, round: &Round, now: Timestamp) -> CheckResult {
        let what = match self.broken {
            Guarantee::WritesSurvive => "an acknowledged write was lost",
            Guarantee::ReadsAreFresh => "a read was stale",
            Guarantee::WatchesAreComplete => "a watch skipped, repeated or reordered a change",
        };
        let fault = describe_nearest_fault(round, self.since, now);
        let message = format!("{what}: {}; {fault}", self.proof);
        // A read or a watch often shows a lost write before the next write proves the loss.
        let cause = Some(Guarantee::WritesSurvive).filter(|cause| *cause != self.broken);
        CheckResult {
            symptom_of: cause.map(|cause| cause.id().to_owned()),
            ..listed_result(self.broken.id(), Verdict::Fail, message)
        }
    }
}

/// What could be done at the end of the round.
#[derive(Default)]
pub struct HistoryCoverage {
    /// Why the history lacks some of the round's acknowledged writes.
    pub forgotten: Option<String>,
    /// Why a register could not be written at the end. Only that shows a loss for certain.
    pub unwritten: Option<String>,
    pub watch_caught_up: bool,
}

/// For a history with no anomaly left to report. A failure that was recorded earlier outranks these.
pub fn judge_history(history: &RegisterHistory, coverage: &HistoryCoverage) -> Vec<CheckResult> {
    let RegisterHistory { writes, unanswered_writes, reads, events, .. } = history;
    let unwritten = coverage.unwritten.as_ref().map(|why| format!("the last writes failed: {why}"));
    let doubt = unwritten.as_deref().or(coverage.forgotten.as_deref());
    let is_behind = !coverage.watch_caught_up || *events == 0;
    let behind = is_behind.then_some("the watch never delivered the last writes");
    let result = |promise: Guarantee, doubt: Option<&str>, passed: &str| match doubt {
        Some(doubt) => listed_result(promise.id(), Verdict::Inconclusive, doubt),
        None => listed_result(promise.id(), Verdict::Pass, passed),
    };
    let survived = format!(
        "none of {writes} acknowledged writes was lost; {unanswered_writes} more got no answer"
    );
    let in_order = format!("{events} changes came once and in order");
    vec![
        result(Guarantee::WritesSurvive, doubt, &survived),
        result(Guarantee::ReadsAreFresh, doubt, &format!("none of {reads} reads was stale")),
        result(Guarantee::WatchesAreComplete, doubt.or(behind), &in_order),
    ]
}
