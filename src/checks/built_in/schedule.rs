//! Whether a replay placed every fault of its schedule.

use super::JudgeInputs;
use crate::common::time::{after, format_duration};
use crate::journal::{CheckId, CheckResult, FaultOutcome, Round, ScheduledFault, Verdict};

pub fn judge(JudgeInputs { round, .. }: JudgeInputs) -> Vec<CheckResult> {
    let Some(schedule) = round.plan.schedule.as_ref().filter(|_| round.got_under_way()) else {
        return Vec::new();
    };
    let mut missed = schedule.iter().enumerate().filter_map(|(index, entry)| {
        let why = match round.faults.iter().find(|record| record.intent.scheduled == Some(index)) {
            Some(record) => {
                let end = &record.end.as_ref()?.value;
                (end.outcome == FaultOutcome::NotFired).then(|| end.detail.clone())?
            }
            None => why_it_never_started(round, entry),
        };
        let node = entry.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let name = &entry.name;
        Some(format!("`faults[{index}]` of the schedule ({name}{node}) could not be placed: {why}"))
    });
    let (result, message) = match (missed.next(), missed.count()) {
        (None, _) => (Verdict::Pass, format!("all {} of its faults were placed", schedule.len())),
        (Some(first), 0) => (Verdict::Inconclusive, first),
        (Some(first), more) => (Verdict::Inconclusive, format!("{first}; nor could {more} more")),
    };
    let id = CheckId::Named("schedule-followed".to_owned());
    vec![CheckResult::new(id, "[upheaval] The schedule is followed", result, message)]
}

fn why_it_never_started(round: &Round, ScheduledFault { point, .. }: &ScheduledFault) -> String {
    let leg = if round.plan.faults_alone {
        "`duration`".to_owned()
    } else {
        format!("the {}", point.during)
    };
    let Some(milestones) = round.progress_milestones(point.during) else {
        return format!("{leg} never began");
    };
    let Some(reached) = milestones.time_percent_was_reached(point.at) else {
        let furthest = milestones.reached.last().map_or(0, |(_, share)| *share);
        return format!("{leg} got only to {furthest}%, and not to {}%", point.at);
    };
    let over =
        round.scheduled_leg(point.during).map(|(leg, next)| leg.completed_at().unwrap_or(next));
    let over = over.unwrap_or(jiff::Timestamp::MAX);
    let due = after(reached, point.delay_after_percent());
    if due >= over {
        let wait = format_duration(point.delay_after_percent());
        return format!("{leg} was over before its `after` of {wait} had passed");
    }
    match round.holds.iter().rfind(|hold| hold.from < over && hold.to.is_none_or(|to| to > due)) {
        Some(hold) => format!("it was held: {}", hold.message),
        None if round.is_cut_short() => "the round was cut short first".to_owned(),
        None => format!("{leg} ended while the previous fault was still running"),
    }
}
