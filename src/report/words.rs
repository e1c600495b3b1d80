//! The phrases that several outputs share.

use std::time::Duration;

use crate::drill::{
    state::{
        Cause, Direction, Mark, Outcome, Progress, Reboot, RollbackCause, Round, Run, Trigger,
    },
    time::human,
};

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// To the millisecond.
pub fn seconds(span: Duration) -> f64 {
    span.as_millis() as f64 / 1000.0
}

/// The sentence that marks an output of a simulated run.
pub fn simulation(run: &Run) -> Option<String> {
    let scenario = run.header.simulated.as_ref()?;
    Some(format!("This run was simulated (scenario {scenario}): no real cluster took part."))
}

pub fn title(run: &Run) -> String {
    let mark = if run.header.simulated.is_some() { " (simulated)" } else { "" };
    format!("{}{mark}", run.header.name)
}

pub fn hop(round: &Round) -> String {
    format!("{} to {}", round.plan.from.label(), round.plan.to.label())
}

/// What the round upgrades.
pub fn component_noun(round: &Round) -> &'static str {
    if round.plan.revisions.is_empty() { "operator" } else { "workload" }
}

pub fn progress(progress: Progress) -> String {
    format!("{} of {} updated ({}%)", progress.updated, progress.total, progress.percent())
}

pub fn trigger(trigger: &Trigger) -> String {
    match trigger {
        Trigger::Percent(percent) => format!("at {percent}%"),
        Trigger::Component(name) => format!("once {name} is updated"),
    }
}

pub fn rollback_cause(cause: RollbackCause) -> &'static str {
    match cause {
        RollbackCause::Planned => "as planned",
        RollbackCause::Failure => "because a check failed",
        RollbackCause::Budget => "because a probe exceeded its budget",
        RollbackCause::Abort => "because the drill was aborted",
    }
}

/// The requested, actual and peak points of the round's rollback.
pub fn rollback(round: &Round) -> String {
    let planned = round.plan.rollback_at.as_ref().map(|at| format!("planned {}", trigger(at)));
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
        sent = format!("{sent} {}", rollback_cause(facts.cause));
    }
    let peak = round.peak().map(|peak| format!("peak {}%", peak.percent()));
    [planned, Some(sent), peak].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub const OUTCOMES: [Outcome; 3] = [Outcome::Confirmed, Outcome::NotFired, Outcome::NotRecovered];

pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Confirmed => "confirmed",
        Outcome::NotFired => "not-fired",
        Outcome::NotRecovered => "not-recovered",
    }
}

pub fn reboot_result(reboot: &Reboot) -> String {
    match (reboot.recovery(), &reboot.end) {
        (Some(recovery), _) => format!("confirmed, back in {}", human(recovery)),
        _ if reboot.is_confirmed() => "confirmed, and nobody saw how soon it was back".to_owned(),
        (None, Some(end)) => format!("{}: {}", outcome(end.value.outcome), end.value.detail),
        (None, None) => "outcome not known".to_owned(),
    }
}

pub fn cause(cause: &Cause) -> String {
    match cause {
        Cause::OurReboot(node) => format!("our reboot of {node}"),
        Cause::UpgradeReboot(node) => format!("the upgrade's reboot of {node}"),
        Cause::Updating(name) => format!("the update of {name}"),
        Cause::Observer => "the observer's own trouble".to_owned(),
        Cause::Unknown => "unknown".to_owned(),
    }
}

/// A sentence with the cluster's own words after it, if it had any.
pub fn quoting(sentence: impl Into<String>, words: &str) -> String {
    let sentence = sentence.into();
    if words.is_empty() { sentence } else { format!("{sentence}: {words}") }
}

pub fn capitalised(sentence: &str) -> String {
    // Only an article is safe to change: anything else may be a name.
    match sentence.strip_prefix("the ") {
        Some(rest) => format!("The {rest}"),
        None => sentence.to_owned(),
    }
}

pub fn request(mark: &Mark) -> String {
    let (from, to) = (mark.from.label(), mark.to.label());
    match (mark.direction, &mark.rollback) {
        (Direction::Upgrade, _) => format!("requested the upgrade from {from} to {to}"),
        (Direction::Withdrawal, _) => quoting(
            format!("withdrew the request for {to}"),
            mark.refusal.as_deref().unwrap_or_default(),
        ),
        (Direction::Rollback, None) => format!("requested the rollback to {from}"),
        (Direction::Rollback, Some(facts)) => {
            let point = facts.progress.map(|at| format!(", with {}", progress(at)));
            let cause = rollback_cause(facts.cause);
            format!("requested the rollback to {from} {cause}{}", point.unwrap_or_default())
        }
    }
}
