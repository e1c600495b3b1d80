//! Whether each of the drill's faults was proven in mid-upgrade, and its nodes came back.

use super::JudgeInputs;
use crate::common::time::format_duration;
use crate::faults::ConfiguredFault;
use crate::journal::{CheckResult, FaultRecord, PlannedLeg, Round, Verdict};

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
    let counted = fault.counted(round).count();
    let message = match records().rfind(|record| record.is_confirmed()) {
        None => format!("no {name} was proven: {}", why_none_was_proven(fault, round)),
        Some(record) if counted == 0 => {
            format!("no {name} was proven in mid-upgrade: {}", why_it_missed(fault, record, round))
        }
        Some(_) if round.plan.faults_alone => {
            format!("{counted} of {total} were proven by {proof}")
        }
        Some(_) => {
            let mut legs = fault.counted(round).flat_map(|record| round.legs_hit_by(record));
            let is_mid_change = |leg| leg != PlannedLeg::Hold && fault.schedule.counts_in(leg);
            let when = if legs.any(is_mid_change) { "mid-upgrade" } else { "the hold" };
            format!("{counted} of {total} were seen in {when}, and proven by {proof}")
        }
    };
    let result = if counted > 0 { Verdict::Pass } else { Verdict::Inconclusive };
    fault.labels().proven.into_check_result(result, message)
}

fn why_it_missed(fault: &ConfiguredFault, record: &FaultRecord, round: &Round) -> String {
    let victim = record.intent.victim_name();
    let mut legs = round.legs.iter().filter(|leg| fault.schedule.counts_in(leg.role()));
    let began_later = legs.any(|leg| {
        let began = leg.as_request().and_then(|leg| leg.change_began);
        began.is_some_and(|began| record.requested < began)
    });
    let went_first = record.intent.point.is_some_and(|point| point.first);
    if began_later && went_first {
        format!(
            "the fault on {victim} was over before anything had changed, because the request waited for the API or a hook ran first. Start the fault later, such as `at: 10%`, or in a hold"
        )
    } else if began_later {
        format!(
            "the fault on {victim} was over before anything had changed, which happens while a hook runs. Start the fault with `at: 10%`, or in a hold"
        )
    } else {
        format!(
            "{victim} was not seen to go down before the rollout finished. Start the fault sooner with `at`, or in a hold"
        )
    }
}

fn why_none_was_proven(fault: &ConfiguredFault, round: &Round) -> String {
    let last = round.faults_named(&fault.name).next_back();
    let last_end =
        last.and_then(|record| Some((record.intent.victim_name(), record.end.as_ref()?)));
    match (last_end, round.holds.last()) {
        (Some((place, end)), _) => format!("on {place}, {}", end.value.detail),
        (None, Some(hold)) => format!("the fault was on hold: {}", hold.message),
        _ if round.plan.faults_alone => "`duration` ended before this fault could start".to_owned(),
        _ if round.faults.iter().any(|record| record.name != fault.name) => {
            "other faults were running whenever this one was due".to_owned()
        }
        _ if let Some((leg, share)) = fault.schedule.starting_point() => {
            format!("the {leg} was never seen under way at {share}%")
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
        None => "the nodes came back while upheaval was not watching".to_owned(),
    };
    let applies = records().any(FaultRecord::is_confirmed) && round.unrecovered_fault().is_none();
    applies.then(|| fault.labels().recovered.into_check_result(Verdict::Pass, message))
}
