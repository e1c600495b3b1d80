//! shrink.json: every try so far, from which an interrupted search goes on.

use serde::{Deserialize, Serialize};

use crate::journal::{Round, Verdict};

pub const RECORD_FILE: &str = "shrink.json";
pub const RECORD_FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ShrinkRecord {
    pub format: u32,
    /// The ID of the check that has to fail.
    pub check: String,
    /// A digest of the drill and the first schedule. Tries of anything else prove nothing.
    pub subject: String,
    /// How many faults the first schedule has.
    pub faults: usize,
    pub tries: Vec<Try>,
    /// The faults of a try that has no result yet.
    #[serde(default, rename = "underWay")]
    pub under_way: Option<Vec<usize>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Try {
    /// Indexes into the first schedule, in rising order.
    pub faults: Vec<usize>,
    pub result: TryResult,
    pub millis: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TryResult {
    Failed,
    Passed,
    FailedOtherwise,
    Inconclusive,
}

impl Try {
    /// `round` is the replay of the faults `tried`, or `None` if the run ended before it.
    pub fn from_round(round: Option<&Round>, check: &str, tried: &[usize], millis: u64) -> Self {
        let Some(round) = round else {
            return Self { faults: tried.to_vec(), result: TryResult::Inconclusive, millis };
        };
        let mut failed = round.checks.iter().filter(|judged| judged.result == Verdict::Fail);
        let failed_same_check = failed.any(|judged| judged.kind.id() == check);
        let result = match round.verdict() {
            _ if failed_same_check => TryResult::Failed,
            Verdict::Pass => TryResult::Passed,
            Verdict::Fail => TryResult::FailedOtherwise,
            Verdict::Inconclusive | Verdict::Interrupted => TryResult::Inconclusive,
        };
        // A fault that never happened was not needed for the failure.
        let scheduled = round.faults_that_happened().filter_map(|fault| fault.intent.scheduled);
        let happened = scheduled.filter_map(|index| tried.get(index).copied());
        let faults = if failed_same_check { happened.collect() } else { tried.to_vec() };
        Self { faults, result, millis }
    }
}
