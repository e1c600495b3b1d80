//! What a hold may do to the cluster.

use crate::journal::{CheckId, CheckResult, Event, Verdict};

/// Each is done once it has a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldAction {
    Rewrite,
    ReplacePods,
}

impl HoldAction {
    pub fn check_id(self) -> CheckId {
        let id = match self {
            Self::Rewrite => "objects-are-rewritten",
            Self::ReplacePods => "pods-are-replaced",
        };
        CheckId::Named(id.to_owned())
    }

    pub fn result(self, verdict: Verdict, message: impl AsRef<str>) -> Event {
        let name = match self {
            Self::Rewrite => "[upheaval] The new version stores each object again",
            Self::ReplacePods => "[upheaval] The new version replaces the evicted pods",
        };
        Event::Checked(CheckResult::new(self.check_id(), name, verdict, message))
    }
}
