//! The phrases that several outputs share.

use crate::journal::PlannedLeg;
use std::time::Duration;

use jiff::Timestamp;

use crate::checks::CHECKS;
use crate::common::text::{join_first, sanitize};
use crate::common::time::{between, format_duration};
use crate::faults::{self, FaultLabels};
use crate::journal::{
    Direction, FaultRecord, OutageCause, Progress, RequestAnnotation, RollbackCause,
    RollbackTrigger, Round, Run, RunHeader, Verdict,
};
use crate::targets::track;

pub fn pluralize(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

pub fn join_or_none(parts: impl Iterator<Item = String>) -> String {
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

pub fn tally(counts: impl IntoIterator<Item = (impl std::fmt::Display, u64)>) -> String {
    let nonzero = counts.into_iter().filter(|(_, count)| *count > 0);
    join_or_none(nonzero.map(|(what, count)| format!("{count} {what}")))
}

pub fn format_span(from: Timestamp, to: Timestamp) -> String {
    format_duration(between(from, to))
}

/// Returns `label: a, b, c` with at most `shown` items, or `None` if there are no items.
pub fn labelled_list(
    label: &str,
    items: impl Iterator<Item = String>,
    shown: usize,
) -> Option<String> {
    let items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| format!("{label}: {}", join_first(&items, shown, ", ")))
}

/// The duration in seconds, to the millisecond.
pub fn seconds(span: Duration) -> f64 {
    span.as_millis() as f64 / 1000.0
}

pub const STAND_INS: &str = "no program is run and no expression is evaluated: simulated objects stand in for what is upgraded and tracked";

/// The sentences that mark an output of a run in a lab or a simulation.
pub fn stand_in_note(run: &Run) -> Option<String> {
    if let Some(lab) = &run.header.lab {
        return Some(format!("This run was in a lab: {}", sanitize(lab)));
    }
    let scenario = run.header.simulated.as_ref()?;
    let tracks = run.rounds.iter().any(|round| track::is_tracked(&round.plan));
    let asks_outside = run.header.settings.iter().any(|(key, kind)| {
        let is_kind_of_check = key.starts_with("checks[") && key.ends_with("].kind");
        is_kind_of_check
            && CHECKS.iter().any(|known| known.name == kind && known.asks_outside_the_cluster)
    });
    let sentences = [
        Some(format!("This run was simulated (scenario {scenario}): no real cluster took part.")),
        tracks.then(|| format!("{}.", upper_first(STAND_INS))),
        asks_outside.then(|| "The checks' programs and queries were not run.".to_owned()),
    ];
    Some(Vec::from_iter(sentences.into_iter().flatten()).join(" "))
}

pub fn missing_history_note(run: &Run) -> Option<String> {
    let missing = Some(run.unsummarized_round_count()).filter(|missing| *missing > 0)?;
    let first = run.round_summaries().first().map(|row| row.number);
    let first = first.or(run.rounds.last().map(|round| round.plan.number))?;
    Some(format!(
        "The history begins at round {first} and lacks {}, known only as totals: the run was resumed from its checkpoint, or from an earlier release.",
        pluralize(missing, "round")
    ))
}

pub fn stand_in_suffix(run: &Run) -> &'static str {
    match run.header {
        RunHeader { simulated: Some(_), .. } => " (simulated)",
        RunHeader { lab: Some(_), .. } => " (lab)",
        _ => "",
    }
}

pub fn title(run: &Run) -> String {
    format!("{}{}", run.header.name, stand_in_suffix(run))
}

pub fn describe_hop(round: &Round) -> String {
    if round.plan.faults_alone {
        return "faults alone".to_owned();
    }
    format!("{} to {}", round.plan.from.label(), round.plan.to.label())
}

/// The verdict's reason. That of an unfinished run also names a round that has failed.
pub fn describe_cause(run: &Run) -> String {
    match run.describe_first_failure().filter(|_| run.ended.is_none()) {
        Some(failure) => format!("{}; {failure}", run.verdict_reason()),
        None => run.verdict_reason(),
    }
}

pub fn describe_passed_count(round: &Round) -> String {
    let passed = round.checks.iter().filter(|check| check.result == Verdict::Pass).count();
    format!("{passed} of {} passed", round.checks.len())
}

/// What is being done, such as `freezing master-1 (etcd, for 30s)`.
pub fn describe_ongoing_fault(fault: &FaultRecord) -> String {
    let intent = &fault.intent;
    let kind = intent.kind.as_str();
    let details = [
        (fault.name != kind).then(|| fault.name.clone()),
        (!intent.mode.is_empty()).then(|| intent.mode.clone()),
        intent.seconds.map(|_| format!("for {}", format_duration(intent.duration()))),
        describe_leader(fault),
    ];
    let details = Vec::from_iter(details.into_iter().flatten()).join(", ");
    let details = if details.is_empty() { details } else { format!(" ({details})") };
    let verb = faults::kind_named(kind).map_or(kind, |known| known.ongoing);
    format!("{verb} {}{details}", intent.victim_name())
}

/// Without its node, such as `fault freeze (etcd)`.
pub fn fault_label(fault: &FaultRecord) -> String {
    let noun = FaultLabels::for_name(&fault.name).noun;
    match fault.intent.mode.as_str() {
        "" => noun,
        mode => format!("{noun} ({mode})"),
    }
}

pub fn upper_first(word: &str) -> String {
    word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
}

pub fn describe_progress(progress: Progress) -> String {
    format!("{} of {} updated ({}%)", progress.updated, progress.total, progress.percent())
}

pub fn describe_trigger(trigger: &RollbackTrigger) -> String {
    match trigger {
        RollbackTrigger::Percent(percent) => format!("at {percent}%"),
        RollbackTrigger::Component(name) => format!("once {name} is updated"),
    }
}

pub fn describe_rollback_cause(cause: RollbackCause) -> &'static str {
    match cause {
        RollbackCause::Planned => "as planned",
        RollbackCause::Failure => "because a check failed",
        RollbackCause::Budget => "because a probe exceeded its budget, or a listed check failed",
        RollbackCause::Interrupted => "because the upgrade's program was cut short",
        RollbackCause::Abort => "because the drill was aborted",
    }
}

/// The requested, actual and peak points of the round's rollback.
pub fn describe_rollback(round: &Round) -> String {
    let planned =
        round.plan.rollback_at.as_ref().map(|at| format!("planned {}", describe_trigger(at)));
    let Some((_, facts)) = round.rollback() else {
        return planned.map_or_else(|| "none".to_owned(), |plan| format!("{plan}, not requested"));
    };
    let mut sent = match facts.progress {
        Some(progress) => format!("requested at {}%", progress.percent()),
        None => "requested".to_owned(),
    };
    if facts.after_completion {
        sent += " after the upgrade had completed";
    }
    if facts.cause != RollbackCause::Planned {
        sent = format!("{sent} {}", describe_rollback_cause(facts.cause));
    }
    let peak = round.peak_progress().map(|peak| format!("peak {}%", peak.percent()));
    let leg = |role| round.legs.iter().find(|leg| leg.role() == role);
    let held = leg(PlannedLeg::Hold).and_then(|hold| {
        Some(format!("after a hold of {}", format_span(hold.began(), hold.completed_at()?)))
    });
    let retried = leg(PlannedLeg::Retry).map(|_| "then upgraded again".to_owned());
    [planned, Some(sent), held, peak, retried.filter(|_| round.plan.retries)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn fault_summary(fault: &FaultRecord) -> String {
    let end = fault.end.as_ref().map(|end| &end.value);
    // A new boot ID needs no more words.
    let proven = end.filter(|end| fault.is_confirmed() && end.boot_id_after.is_none());
    let proof = proven.map(|end| format!("; {}", end.detail));
    let leader_after = end.and_then(|end| end.leader.as_ref());
    let after = leader_after.map(|leader| format!(", and {leader} after")).unwrap_or_default();
    let leaders = describe_leader(fault).map(|before| format!("; {before} before{after}"));
    let held = fault.time_in_effect().map(|held| {
        let planned = format_duration(fault.intent.duration());
        format!("; seen to hold for {} of the planned {planned}", format_duration(held))
    });
    [Some(describe_fault_outcome(fault)), held, proof, leaders].into_iter().flatten().collect()
}

fn describe_leader(fault: &FaultRecord) -> Option<String> {
    let role = fault.intent.leader_role.as_deref().unwrap_or("the leader");
    Some(format!("{role} was {}", fault.intent.leader.as_ref()?))
}

fn describe_fault_outcome(fault: &FaultRecord) -> String {
    match (fault.recovery_time(), &fault.end) {
        (Some(recovery), _) => format!("confirmed, back in {}", format_duration(recovery)),
        _ if fault.is_confirmed() => {
            "confirmed; it came back while upheaval was not watching".to_owned()
        }
        (None, Some(end)) => format!("{}: {}", end.value.outcome, end.value.detail),
        (None, None) => "outcome not known".to_owned(),
    }
}

pub fn describe_outage_cause(cause: &OutageCause) -> String {
    match cause {
        OutageCause::OurFault { name, node } => {
            format!("our {}", FaultLabels::for_name(name).title(node))
        }
        OutageCause::NodeUpdate(node) => format!("the upgrade's reboot of {node}"),
        OutageCause::Updating(name) => format!("the update of {name}"),
        OutageCause::OurSide => "the observer's own trouble".to_owned(),
        OutageCause::Unknown => "unknown".to_owned(),
    }
}

/// Returns `sentence: words`, or only the sentence if `words` is empty.
pub fn with_detail(sentence: impl Into<String>, words: &str) -> String {
    let sentence = sentence.into();
    if words.is_empty() { sentence } else { format!("{sentence}: {words}") }
}

pub fn describe_request(request: &RequestAnnotation) -> String {
    let from = request.from.label();
    let to = request.to.label();
    let refusal = request.refusal.as_deref().unwrap_or_default();
    match (request.direction, &request.rollback) {
        (Direction::Upgrade, _) => format!("requested the upgrade from {from} to {to}"),
        (Direction::Withdrawal, _) => {
            with_detail(format!("withdrew the request for {to}"), refusal)
        }
        (Direction::Rollback, None) => format!("requested the rollback to {from}"),
        (Direction::Rollback, Some(facts)) => {
            let point = facts.progress.map(|at| format!(", with {}", describe_progress(at)));
            let cause = describe_rollback_cause(facts.cause);
            format!("requested the rollback to {from} {cause}{}", point.unwrap_or_default())
        }
    }
}
