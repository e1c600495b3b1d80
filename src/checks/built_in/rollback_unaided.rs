//! Whether the rollback got the cluster back with no help from us. Whoever helps records the failure first.

use super::JudgeInputs;
use crate::journal::{CheckId, CheckResult, Verdict};
use crate::targets::track;

pub fn judge(JudgeInputs { round, .. }: JudgeInputs) -> Vec<CheckResult> {
    let is_back = round.rollback().is_some_and(|(leg, _)| leg.reached().is_some());
    // Only a rollback that we track is ever helped. That of `workloads` is our own.
    let applies =
        is_back && track::is_tracked(&round.plan) && !round.failed(&CheckId::RollbackUnaided);
    let passed = CheckResult::rollback_unaided(Verdict::Pass, "the rollback completed by itself");
    Vec::from_iter(applies.then_some(passed))
}
