//! The entry, and the three results that a history gives.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::history::{Anomaly, History, Promise};
use crate::checks::listed::{ListedCheck, Observation};
use crate::checks::listed_result::listed_result;
use crate::faults;
use crate::journal::{
    CheckResult, READS_ARE_FRESH, Round, Verdict, WATCHES_ARE_COMPLETE, WRITES_SURVIVE,
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Consistency {}

impl Promise {
    pub const ALL: [Self; 3] = [Self::WritesSurvive, Self::ReadsAreFresh, Self::WatchesAreComplete];

    pub fn id(self) -> &'static str {
        match self {
            Self::WritesSurvive => WRITES_SURVIVE,
            Self::ReadsAreFresh => READS_ARE_FRESH,
            Self::WatchesAreComplete => WATCHES_ARE_COMPLETE,
        }
    }
}

impl ListedCheck for Consistency {
    fn ids(&self) -> Vec<String> {
        Promise::ALL.map(|it| it.id().to_owned()).into()
    }

    fn describe(&self) -> String {
        "consistency: 3 clients write, read and watch 2 ConfigMaps of ours, with up to 6 calls a second".to_owned()
    }

    fn observation(&self) -> Observation<'_> {
        Observation::Registers
    }
}

impl Anomaly {
    pub fn result(&self, round: &Round, now: Timestamp) -> CheckResult {
        let what = match self.broken {
            Promise::WritesSurvive => "an acknowledged write was lost",
            Promise::ReadsAreFresh => "a read was stale",
            Promise::WatchesAreComplete => "a watch skipped, repeated or reordered a change",
        };
        let mut faults = round.faults.iter().filter(|it| it.requested <= now && !it.never_acted());
        let fault = match faults.rfind(|it| it.end.as_ref().is_none_or(|end| end.at >= self.since))
        {
            Some(it) => format!("our {} was", faults::title(&it.name, &it.intent.place())),
            None => "no fault of ours was".to_owned(),
        };
        listed_result(
            self.broken.id(),
            Verdict::Fail,
            format!("{what}: {}; {fault} in flight", self.proof),
        )
    }
}

/// What could be done at the end of the round.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// Why the history lacks some of the round's acknowledged writes.
    pub forgotten: Option<String>,
    /// Why a register could not be written at the end. Only that shows a loss for certain.
    pub unwritten: Option<String>,
    pub watch_caught_up: bool,
}

/// For a history with no anomaly left to report. A failure that was recorded earlier outranks these.
pub fn results(history: &History, coverage: &Coverage) -> Vec<CheckResult> {
    let History { writes, unanswered_writes, reads, events, .. } = history;
    let unwritten = coverage.unwritten.as_ref().map(|why| format!("the last writes failed: {why}"));
    let doubt = unwritten.or(coverage.forgotten.clone());
    let result = |promise: Promise| {
        let (doubt, passed) = match promise {
            Promise::WritesSurvive => (
                doubt.clone(),
                format!(
                    "none of {writes} acknowledged writes was lost; {unanswered_writes} more got no answer"
                ),
            ),
            Promise::ReadsAreFresh => (doubt.clone(), format!("none of {reads} reads was stale")),
            Promise::WatchesAreComplete => {
                let is_behind = !coverage.watch_caught_up || *events == 0;
                let behind = is_behind.then(|| "the watch never gave the last writes".to_owned());
                (doubt.clone().or(behind), format!("{events} changes came once and in order"))
            }
        };
        let result = if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Pass };
        listed_result(promise.id(), result, doubt.unwrap_or(passed))
    };
    Promise::ALL.map(result).into()
}
