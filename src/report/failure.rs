//! Where to start reading a failed round: its check, the moment, the nearest fault and the evidence.

use jiff::Timestamp;

use super::round_view::RoundView;
use super::wording::format_span;
use crate::checks::details_file;
use crate::faults::describe_nearest_fault;
use crate::journal::{CheckResult, Verdict, deciding_check};

pub struct Failure<'a> {
    pub check: &'a CheckResult,
    pub at: Timestamp,
    view: RoundView<'a>,
}

impl<'a> Failure<'a> {
    pub fn of_round(view: RoundView<'a>) -> Option<Self> {
        let check = deciding_check(&view.round.checks, Verdict::Fail)?;
        let at = view.round.check_times.get(&check.kind.id()).copied().unwrap_or(view.end);
        Some(Self { check, at, view })
    }

    /// Such as `at 09:14:02 UTC, 14m 2s into round 1, in the rollback`.
    pub fn moment(&self) -> String {
        let round = self.view.round;
        let clock = self.at.strftime("%H:%M:%S");
        let elapsed = format_span(round.started, self.at);
        let leg = round.legs.iter().rfind(|leg| leg.began() < self.at);
        let leg =
            leg.filter(|_| !round.plan.faults_alone).map(|leg| format!(", in the {}", leg.role()));
        format!(
            "at {clock} UTC, {elapsed} into round {}{}",
            round.plan.number,
            leg.unwrap_or_default()
        )
    }

    pub fn nearest_fault(&self) -> String {
        describe_nearest_fault(self.view.round, self.at, self.at)
    }

    /// The file in the output folder that says most about this check.
    pub fn evidence(&self) -> Option<&'a str> {
        let kept = self.view.round.evidence.iter().map(String::as_str);
        let summary = || kept.clone().find(|path| path.ends_with("/failure.txt"));
        // Each round writes the check's own file anew.
        let own = details_file(&self.check.kind).filter(|_| self.view.is_latest);
        own.or_else(summary)
    }

    /// All but the evidence.
    pub fn sentence(&self) -> String {
        format!("check {}, {}; {}", self.check.kind.id(), self.moment(), self.nearest_fault())
    }
}
