//! How the version operator has answered our request.

use std::time::Duration;

use crate::drill::{
    objects::{ClusterVersion, Condition, Release},
    state::{Direction, Mark, Round},
    target::Standing,
};

/// For a complaint that predates a request identical to the one it was about.
const SAME_REQUEST_PATIENCE: Duration = Duration::from_secs(20);
/// For one that predates a different request for the same release, which may need a download first.
const STALE_PATIENCE: Duration = Duration::from_secs(120);
/// A download can fail for a moment because a node rebooted.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(20);

pub fn complaints(version: &ClusterVersion) -> impl Iterator<Item = &Condition> {
    let conditions = &version.status.conditions;
    conditions.when("Invalid", true).into_iter().chain(conditions.when("ReleaseAccepted", false))
}

/// The release that the server stored for this request, if nothing has been written since. Admission may
/// have rewritten what we sent, though not into the release that we were leaving.
pub fn as_stored<'a>(version: &'a ClusterVersion, mark: &Mark) -> Option<&'a Release> {
    let untouched = version.metadata.generation <= mark.generation?.saturating_add(1)
        && Mark::on(&version.metadata)
            .is_some_and(|it| it.same_round(mark) && it.step == mark.step);
    let left = if mark.direction == Direction::Upgrade { &mark.from } else { &mark.to };
    let stored = &version.spec.desired_update.as_ref()?.release;
    (untouched && !stored.image.is_empty() && !stored.same_as(left)).then_some(stored)
}

/// Whether it holds our upgrade again, although this rollback had been stored.
pub fn lacks_our_rollback(version: &ClusterVersion, mark: &Mark) -> bool {
    mark.direction == Direction::Rollback
        && Mark::on(&version.metadata).is_some_and(|it| it.same_round(mark) && it.step < mark.step)
        && version.spec.desired_update.as_ref().is_some_and(|it| it.release.same_as(&mark.to))
}

/// The history keeps a change of target that was made and undone while nobody watched.
pub fn detour(version: &ClusterVersion, round: &Round) -> Option<String> {
    let began = round.plan.inventory.as_ref()?.history_started?;
    let since = || version.status.history.iter().filter(|it| it.started_time > Some(began));
    (since().count() > round.legs.len()).then(|| {
        let labels: Vec<_> = since().rev().map(|entry| entry.release.label()).collect();
        format!(
            "someone else changed the target meanwhile: the history has {}",
            labels.join(", then ")
        )
    })
}

/// `to` is the round's target, as far as it is resolved.
pub fn of(version: &ClusterVersion, round: &Round, to: &Release) -> Standing {
    let asked = version.spec.desired_update.as_ref();
    let described = || asked.map_or("nothing", |update| update.release.label());
    let Some(leg) = round.leg() else {
        return match asked == round.plan.earlier.as_ref() {
            true => Standing::Pending,
            false => Standing::Foreign(format!(
                "someone else asked for {} after the preflight",
                described()
            )),
        };
    };
    let goal = match leg.mark.direction {
        Direction::Upgrade => to,
        Direction::Rollback => as_stored(version, &leg.mark).unwrap_or(&leg.mark.from),
        Direction::Withdrawal => return Standing::Pending,
    };
    if !asked.is_some_and(|update| update.release.same_as(goal)) {
        let (theirs, ours) = (described(), goal.label());
        return Standing::Foreign(format!(
            "someone else changed the target from {ours} to {theirs}; it is left as it is"
        ));
    }
    if !Mark::on(&version.metadata)
        .is_some_and(|mark| mark.same_round(&leg.mark) && mark.step == leg.mark.step)
    {
        let why = "the record of this run's request is gone from the ClusterVersion, so the run is no longer in charge";
        return Standing::Foreign(why.to_owned());
    }
    let status = &version.status;
    match status
        .history
        .first()
        .filter(|entry| entry.release.same_as(goal) && status.desired.same_as(goal))
    {
        Some(entry) if entry.completed() => Standing::Reached(entry.completion_time),
        Some(_) => Standing::Working,
        None => complaints(version)
            .find_map(|it| refusal(it, version, &leg.mark, goal))
            .unwrap_or_default(),
    }
}

fn quotes(condition: &Condition, release: &Release) -> bool {
    let quoted =
        |text: &str| !text.is_empty() && condition.message.contains(&format!("\"{text}\""));
    quoted(&release.version) || quoted(&release.image)
}

fn refusal(
    condition: &Condition,
    version: &ClusterVersion,
    mark: &Mark,
    goal: &Release,
) -> Option<Standing> {
    let about_ours = quotes(condition, goal);
    let about_earlier =
        mark.earlier.as_ref().is_some_and(|earlier| quotes(condition, &earlier.release));
    let patience = if mark.stale.contains(&condition.fingerprint()) {
        let repeated = mark.earlier == version.spec.desired_update;
        about_ours.then_some(if repeated { SAME_REQUEST_PATIENCE } else { STALE_PATIENCE })?
    } else if about_earlier && !about_ours {
        return None;
    } else if condition.reason == "RetrievePayload" && !condition.message.contains("verif") {
        DOWNLOAD_PATIENCE
    } else {
        Duration::ZERO
    };
    Some(Standing::Refused { words: condition.words(), patience })
}
