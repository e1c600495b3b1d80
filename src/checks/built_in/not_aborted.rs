//! A drill that was aborted did not happen as written.

use super::JudgeInputs;
use crate::journal::{CheckId, CheckResult, Verdict};

pub fn judge(JudgeInputs { run, .. }: JudgeInputs) -> Vec<CheckResult> {
    Vec::from_iter(run.aborted.then(|| aborted_result("the drill was aborted")))
}

pub fn aborted_result(why: &str) -> CheckResult {
    let name = "[upheaval] The drill is not aborted";
    CheckResult::new(CheckId::NotAborted, name, Verdict::Inconclusive, why)
}
