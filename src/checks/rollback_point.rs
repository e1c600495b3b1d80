//! Whether the rollback went out at the point that the round planned.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, CheckInputs};
use crate::state::{CheckId, CheckResult, RollbackCause, RollbackTrigger, Verdict};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct RollbackPoint {}

impl Check for RollbackPoint {
    fn judge(&self, CheckInputs { round, .. }: CheckInputs) -> Vec<CheckResult> {
        let Some(trigger) = round.plan.rollback_at.as_ref().filter(|_| round.was_accepted()) else {
            return Vec::new();
        };
        let point = match trigger {
            RollbackTrigger::Percent(percent) => format!("at {percent}%"),
            RollbackTrigger::Component(name) => format!("once {name} was updated"),
        };
        let missed =
            |why: &str| (Verdict::Inconclusive, format!("the rollback was due {point}, but {why}"));
        let mid_upgrade = *trigger != RollbackTrigger::Percent(100);
        let (result, message) = match round.rollback().map(|(_, it)| (it.cause, it)) {
            None => missed("it was never requested"),
            Some((RollbackCause::Failure, _)) => missed("a failure brought it on first"),
            Some((RollbackCause::Budget, _)) => missed("an exceeded budget brought it on first"),
            Some((RollbackCause::Interrupted, _)) => {
                missed("the upgrade's program was cut short first")
            }
            Some((RollbackCause::Abort, _)) => missed("an abort brought it on first"),
            Some((RollbackCause::Planned, it)) if it.after_completion && mid_upgrade => {
                missed("the upgrade had completed before it could be requested")
            }
            Some((RollbackCause::Planned, it)) => {
                let actual =
                    it.progress.map(|it| format!(" with {} of {} updated", it.updated, it.total));
                (Verdict::Pass, format!("due {point}, and requested{}", actual.unwrap_or_default()))
            }
        };
        let name = "[upheaval] Rollback is requested at the chosen point";
        vec![CheckResult::new(CheckId::RollbackPoint, name, result, message)]
    }
}
