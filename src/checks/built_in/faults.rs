//! Whether each of the drill's faults was proven in mid-upgrade, and its nodes came back.

use super::JudgeInputs;
use crate::common::time::format_duration;
use crate::faults::ConfiguredFault;
use crate::journal::{CheckResult, FaultRecord, Round, Verdict};

pub fn judge(JudgeInputs { faults, round, .. }: JudgeInputs) -> Vec<CheckResult> {
    let faults = faults.iter().filter(|_| round.got_under_way());
    // In a replay, `schedule-followed` speaks for a fault that never started.
    let faults = faults.filter(|fault| {
        round.plan.schedule.is_none() || round.faults_named(&fault.name).next().is_some()
    });
    let results =
        faults.flat_map(|fault| [Some(judge_proven(fault, round)), judge_recovery(fault, round)]);
    results.flatten().collect()
}

fn judge_proven(fault: &ConfiguredFault, round: &Round) -> CheckResult {
    let name = fault.labels().noun;
    let proof = fault.kind.proof;
    let records = || round.faults_named(&fault.name);
    let total = records().count();
    let in_upgrade = records().filter(|record| record.is_confirmed() && record.in_upgrade).count();
    let message = match records().rfind(|record| record.is_confirmed()) {
        None => format!("no {name} was proven: {}", why_none_was_proven(fault, round)),
        Some(FaultRecord { intent, .. }) if in_upgrade == 0 => format!(
            "no {name} was proven in mid-upgrade: {} was not seen to go down before the last request reached its target",
            intent.victim_name()
        ),
        Some(_) if round.plan.faults_alone => {
            format!("{in_upgrade} of {total} were proven by {proof}")
        }
        Some(_) => {
            format!("{in_upgrade} of {total} were seen in mid-upgrade, and proven by {proof}")
        }
    };
    let result = if in_upgrade > 0 { Verdict::Pass } else { Verdict::Inconclusive };
    fault.labels().proven.into_check_result(result, message)
}

fn why_none_was_proven(fault: &ConfiguredFault, round: &Round) -> String {
    let last = round.faults_named(&fault.name).next_back();
    let last_end =
        last.and_then(|record| Some((record.intent.victim_name(), record.end.as_ref()?)));
    match (last_end, round.holds.last()) {
        (Some((place, end)), _) => format!("on {place}, {}", end.value.detail),
        (None, Some(hold)) => format!("the last hold was: {}", hold.message),
        _ if round.plan.faults_alone => "`duration` was over before it had its turn".to_owned(),
        _ if round.faults.iter().any(|record| record.name != fault.name) => {
            "it never had its turn beside the other faults".to_owned()
        }
        _ if fault.schedule.during.is_empty() => {
            "the target was reached before `delay` ran out".to_owned()
        }
        _ => "nothing in `during` was seen under way for as long as `delay`".to_owned(),
    }
}

/// A node that did not come back has failed this check already, when that was seen.
fn judge_recovery(fault: &ConfiguredFault, round: &Round) -> Option<CheckResult> {
    let records = || round.faults_named(&fault.name);
    let message = match records().filter_map(FaultRecord::recovery_time).max() {
        Some(slowest) => format!("the slowest took {}", format_duration(slowest)),
        None => "they came back, and nobody saw how soon".to_owned(),
    };
    let applies = records().any(FaultRecord::is_confirmed) && round.unrecovered_fault().is_none();
    applies.then(|| fault.labels().recovered.into_check_result(Verdict::Pass, message))
}
