//! Whether each of the drill's faults was proven in mid-upgrade, and its nodes came back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{Check, CheckInputs};
use crate::faults::{ConfiguredFault, FaultKind};
use crate::state::{CheckResult, FaultRecord, Round, Verdict};
use crate::time::format_duration;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct FaultsProven {}

impl Check for FaultsProven {
    fn judge(&self, CheckInputs { faults, round, .. }: CheckInputs) -> Vec<CheckResult> {
        let faults = faults.iter().filter(|_| round.was_accepted());
        let results = faults.flat_map(|it| [Some(proven(it, round)), recovered(it.kind, round)]);
        results.flatten().collect()
    }
}

fn proven(fault: &ConfiguredFault, round: &Round) -> CheckResult {
    let FaultKind { name, proof, proven_check, .. } = fault.kind;
    let records = || round.faults_of(name);
    let total = records().count();
    let in_upgrade = records().filter(|it| it.is_confirmed() && it.in_upgrade).count();
    let message = match records().rfind(|it| it.is_confirmed()) {
        None => format!("no {name} was proven: {}", why_none_was_proven(fault, round)),
        Some(FaultRecord { intent, .. }) if in_upgrade == 0 => format!(
            "no {name} was proven in mid-upgrade: {} was not seen to go down before the last request reached its target",
            intent.node
        ),
        Some(_) => {
            format!("{in_upgrade} of {total} were seen in mid-upgrade, and proven by {proof}")
        }
    };
    let result = if in_upgrade > 0 { Verdict::Pass } else { Verdict::Inconclusive };
    ConfiguredFault::check(*proven_check, result, message)
}

fn why_none_was_proven(fault: &ConfiguredFault, round: &Round) -> String {
    let last_end = round.faults_of(fault.kind.name).next_back().and_then(|it| it.end.as_ref());
    match (last_end, round.holds.last()) {
        (Some(end), _) => end.value.detail.clone(),
        (None, Some(hold)) => format!("the last hold was: {}", hold.message),
        _ if fault.schedule.during.is_empty() => {
            "the target was reached before `delay` ran out".to_owned()
        }
        _ => "nothing in `during` was seen updating for as long as `delay`".to_owned(),
    }
}

/// A node that did not come back has failed this check already, when that was seen.
fn recovered(kind: &FaultKind, round: &Round) -> Option<CheckResult> {
    let message = match round.faults_of(kind.name).filter_map(FaultRecord::recovery).max() {
        Some(slowest) => format!("the slowest took {}", format_duration(slowest)),
        None => "they came back, and nobody saw how soon".to_owned(),
    };
    let applies = round.faults_of(kind.name).any(FaultRecord::is_confirmed)
        && round.unrecovered_fault().is_none();
    applies.then(|| ConfiguredFault::check(kind.recovered_check, Verdict::Pass, message))
}
