//! Verdicts, and the results of single checks.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use strum::{AsRefStr, Display};

use crate::common::text::truncate_to;

/// Ordered from best to worst, so `max` combines verdicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
    /// The verdict of a run or a round that has not ended. A check never has it.
    Interrupted,
}

/// Identifies a check. The names of the variants are stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, AsRefStr)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckId {
    Accepted,
    Completed,
    Timely,
    Pools,
    Settled,
    TargetKept,
    StateKept,
    Access,
    RollbackPoint,
    RollbackUnaided,
    Budget(String),
    Recreate(String),
    NotAborted,
    FitForRound,
    NotCutShort,
    /// One that the drill file lists.
    Listed(String),
    /// Any check that no code outside its own file needs to recognize.
    #[serde(untagged)]
    Named(String),
}

impl CheckId {
    /// As report.json gives it. It never changes.
    pub fn id(&self) -> String {
        match self {
            Self::Budget(subject) | Self::Recreate(subject) => {
                format!("{}/{subject}", self.as_ref())
            }
            Self::Listed(id) => id.clone(),
            // These are stored in camel case.
            Self::Named(name) => {
                let kebab =
                    |c: char| c.is_uppercase().then_some('-').into_iter().chain(c.to_lowercase());
                name.chars().flat_map(kebab).collect()
            }
            _ => self.as_ref().to_owned(),
        }
    }

    /// Whether a failure leaves the cluster in a state from which the drill cannot go forward.
    pub fn halts(&self) -> bool {
        use CheckId::*;
        matches!(self, Accepted | Completed | Pools | Settled | TargetKept | StateKept | Access)
    }
}

/// The first of a round's checks that has this result, or the one that explains it.
pub fn deciding_check(checks: &[CheckResult], result: Verdict) -> Option<&CheckResult> {
    let mut candidates = Vec::from_iter(checks.iter().filter(|check| check.result == result));
    // Our help is recorded at once. What made the rollback need it says more.
    candidates.sort_by_key(|check| check.kind == CheckId::RollbackUnaided);
    let mut candidates = candidates.into_iter();
    let first = candidates.next()?;
    candidates.find(|check| Some(check.kind.id()) == first.symptom_of).or(Some(first))
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub kind: CheckId,
    /// The name of its JUnit test case.
    pub name: String,
    pub result: Verdict,
    pub message: String,
    /// The message without its list of pending components, for outputs that list those themselves.
    pub headline: Option<String>,
    /// With a label, the summary shows the message even if the check passed.
    pub label: Option<String>,
    /// The ID of a check that says more than this one, if it fails too.
    #[serde(rename = "symptomOf")]
    pub symptom_of: Option<String>,
}

impl CheckResult {
    pub fn new(kind: CheckId, name: &str, result: Verdict, message: impl AsRef<str>) -> Self {
        let message = truncate_to(message.as_ref(), 4000);
        Self {
            kind,
            name: name.to_owned(),
            result,
            message,
            headline: None,
            label: None,
            symptom_of: None,
        }
    }

    pub fn rollback_unaided(result: Verdict, message: &str) -> Self {
        let name = "[upheaval] The rollback needs no help";
        Self::new(CheckId::RollbackUnaided, name, result, message)
    }

    /// The failure to store before a rollback gets this help, unless the round's `checks` have it.
    pub fn help_failure_if_unrecorded(help: &str, checks: &[Self]) -> Option<Self> {
        let failure = Self::rollback_unaided(Verdict::Fail, help);
        let has_it =
            |known: &Self| known.kind == failure.kind && known.message.contains(&failure.message);
        (!checks.iter().any(has_it)).then_some(failure)
    }

    /// Whether this result stops the leg. Some inconclusive results stop it too.
    pub fn halts_leg(&self) -> bool {
        match self.result {
            Verdict::Fail => self.kind.halts(),
            Verdict::Inconclusive => matches!(self.kind, CheckId::Settled | CheckId::NotCutShort),
            Verdict::Pass | Verdict::Interrupted => false,
        }
    }
}
