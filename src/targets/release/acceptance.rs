//! How the version operator has answered our request.

use std::time::Duration;

use super::state::{release_plan, release_request};
use crate::cluster::objects::Condition;
use crate::common::redact::Redacted;
use crate::journal::{Direction, Release, RequestAnnotation, Round};
use crate::platforms::openshift::{ClusterVersion, DesiredUpdate};
use crate::targets::RequestStatus;

/// How long to ignore a rejection that predates our request, if it rejected an identical request.
const SAME_REQUEST_GRACE: Duration = Duration::from_secs(20);
/// The same, if it rejected a different request for this release. Ours may need a download first.
const STALE_GRACE: Duration = Duration::from_secs(120);
/// A download can fail for a moment because a node is down.
const DOWNLOAD_GRACE: Duration = Duration::from_secs(20);

pub fn rejection_conditions(version: &ClusterVersion) -> impl Iterator<Item = &Condition> {
    let conditions = &version.status.conditions;
    conditions
        .with_status("Invalid", true)
        .into_iter()
        .chain(conditions.with_status("ReleaseAccepted", false))
}

/// Whether the ClusterVersion's annotation records this very request.
fn has_request(version: &ClusterVersion, request: &RequestAnnotation) -> bool {
    let recorded = RequestAnnotation::from_object(&version.metadata);
    recorded.is_some_and(|recorded| recorded.same_round(request) && recorded.step == request.step)
}

/// The release that the server stored for this request, if nothing has been written since. An
/// admission webhook may have rewritten what we sent, but the release we are leaving never counts.
pub fn stored_release<'a>(
    version: &'a ClusterVersion,
    request: &RequestAnnotation,
) -> Option<&'a Release> {
    let untouched = request.is_last_change_to(&version.metadata) && has_request(version, request);
    let left = if request.direction == Direction::Upgrade { &request.from } else { &request.to };
    let stored = version.requested_release()?;
    (untouched && !stored.image.is_empty() && !stored.same_as(left)).then_some(stored)
}

/// Whether the ClusterVersion asks for our upgrade again, although our rollback had been stored.
pub fn is_rollback_reverted(version: &ClusterVersion, request: &RequestAnnotation) -> bool {
    request.direction == Direction::Rollback
        && RequestAnnotation::from_object(&version.metadata)
            .is_some_and(|recorded| recorded.same_round(request) && recorded.step < request.step)
        && version.requested_release().is_some_and(|release| release.same_as(&request.to))
}

/// Finds in the history a change of target that was made and undone while we were not watching.
pub fn foreign_change_in_history(version: &ClusterVersion, round: &Round) -> Option<String> {
    let began = release_plan(round).last_upgrade_started?;
    let since = || version.status.history.iter().filter(|entry| entry.started_time > Some(began));
    // A process that took the round from the cluster's annotation knows only the last leg.
    let requests = round.last_request_leg().map_or(0, |leg| leg.request.step.count());
    (since().count() > requests).then(|| {
        let labels =
            Vec::from_iter(since().rev().map(|entry| entry.release.label())).join(", then ");
        format!("someone else changed the target meanwhile: the history has {labels}")
    })
}

/// `to` is the round's target, as far as it is resolved.
pub fn request_status(version: &ClusterVersion, round: &Round, to: &Release) -> RequestStatus {
    let asked = version.spec.desired_update.as_ref();
    let theirs = asked.map_or("nothing", |update| update.release.label());
    let Some(leg) = round.last_request_leg() else {
        let earlier = release_plan(round).earlier.as_ref();
        // Our clearing of the last round's request may land late.
        let is_at_rest = |update: Option<&DesiredUpdate>| {
            update.is_none_or(|update| update.release.same_as(&round.plan.from))
        };
        if asked == earlier || is_at_rest(asked) && is_at_rest(earlier) {
            return RequestStatus::Pending;
        }
        let why = format!("someone else asked for {theirs} after the preflight");
        return RequestStatus::TakenOver(why);
    };
    let goal = match leg.request.direction {
        Direction::Upgrade => to,
        Direction::Rollback => stored_release(version, &leg.request).unwrap_or(&leg.request.from),
        Direction::Withdrawal => return RequestStatus::Pending,
    };
    if !asked.is_some_and(|update| update.release.same_as(goal)) {
        let change = format!("someone else changed the target from {} to {theirs}", goal.label());
        return RequestStatus::TakenOver(format!("{change}; it is left as it is"));
    }
    if !has_request(version, &leg.request) {
        let why = "the record of this run's request is gone from the ClusterVersion, so the run is no longer in charge";
        return RequestStatus::TakenOver(why.to_owned());
    }
    let latest = version.status.history.first();
    match latest.filter(|entry| entry.release.same_as(goal) && version.status.desired.same_as(goal))
    {
        Some(entry) if entry.is_completed() => RequestStatus::Reached(entry.completion_time),
        Some(_) => RequestStatus::Working,
        None => rejection_conditions(version)
            .find_map(|rejection| judge_refusal(rejection, version, &leg.request, goal))
            .unwrap_or_default(),
    }
}

fn mentions_release(condition: &Condition, release: &Release) -> bool {
    let quoted = |text: &str| {
        !text.is_empty() && condition.message.contains(&*Redacted::new(format!("\"{text}\"")))
    };
    quoted(&release.version) || quoted(&release.image)
}

fn judge_refusal(
    condition: &Condition,
    version: &ClusterVersion,
    request: &RequestAnnotation,
    goal: &Release,
) -> Option<RequestStatus> {
    let about_ours = mentions_release(condition, goal);
    let earlier = &release_request(request).earlier;
    let about_earlier =
        earlier.as_ref().is_some_and(|earlier| mentions_release(condition, &earlier.release));
    let grace = if release_request(request).stale.contains(&condition.fingerprint()) {
        let repeated = *earlier == version.spec.desired_update;
        about_ours.then_some(if repeated { SAME_REQUEST_GRACE } else { STALE_GRACE })?
    } else if about_earlier && !about_ours {
        return None;
    } else if condition.reason == "RetrievePayload" && !condition.message.contains("verif") {
        DOWNLOAD_GRACE
    } else {
        Duration::ZERO
    };
    Some(RequestStatus::Refused { message: condition.describe(), grace })
}
