//! A drill that was aborted did not happen as written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, CheckInputs};
use crate::journal::{CheckId, CheckResult, Verdict};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct NotAborted {}

impl Check for NotAborted {
    fn judge(&self, CheckInputs { run, .. }: CheckInputs) -> Vec<CheckResult> {
        Vec::from_iter(run.aborted.then(|| inconclusive("the drill was aborted")))
    }
}

pub fn inconclusive(why: &str) -> CheckResult {
    let name = "[upheaval] The drill is not aborted";
    CheckResult::new(CheckId::NotAborted, name, Verdict::Inconclusive, why)
}
