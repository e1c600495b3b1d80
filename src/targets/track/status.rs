//! How far all that is tracked has got with the round's current leg.

use serde::{Deserialize, Serialize};

use super::judgement::Judgement;
use super::objects::MatchedObjects;
use super::versions::VersionDifference;
use super::workload::TrackedWorkload;
use super::{EntryBaseline, Tracker, baseline};
use crate::cluster::snapshot::Snapshot;
use crate::common::text::join_first;
use crate::journal::{ComponentStatus, Direction, PendingReason, Progress, Round, TargetState};
use crate::targets::obstacles::Failure;
use crate::targets::{RequestStatus, TargetStatus};

const MAX_STORED_FAILURES: usize = 100;

/// The tracker's part of a request.
#[derive(Default, Serialize, Deserialize)]
struct EarlierFailures {
    /// Fingerprints of the failures that showed before the request, which is not blamed for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stale: Vec<String>,
}

type EntryWithBaseline<'a> = (MatchedObjects<'a>, &'a EntryBaseline);

fn total_progress(parts: impl Iterator<Item = Progress>) -> Option<Progress> {
    parts.reduce(|sum, part| Progress {
        updated: sum.updated.saturating_add(part.updated),
        total: sum.total.saturating_add(part.total),
    })
}

/// Names the first object that `describe` has something to say about.
fn describe_first_problem(
    entries: &[EntryWithBaseline],
    describe: fn(&Judgement) -> Option<String>,
) -> Option<String> {
    entries.iter().find_map(|(objects, _)| {
        objects.with_judgements().find_map(|(object, judgement)| {
            let problem = describe(&judgement)?;
            Some(format!("{} {} {problem}", objects.entry.reference().kind, object.metadata.name))
        })
    })
}

/// The objects that have `failed`, each with whether that is a failure of the current leg.
fn failed_objects(objects: MatchedObjects, direction: Option<Direction>) -> Vec<(Failure, bool)> {
    let failed = objects.with_judgements().filter(|(_, judgement)| judgement.failed);
    let failures = failed.map(|(object, judgement)| {
        let kind = objects.entry.reference().kind;
        let values = objects.describe_values(object, &objects.entry.failed);
        let message = format!("{kind} {} has `failed`{values}", object.metadata.name);
        // In a rollback, an object that has not been taken back yet shows the upgrade's failure.
        let is_of_leg = direction == Some(Direction::Upgrade) || judgement.updated == Some(false);
        (Failure { fingerprint: object.metadata.uid.clone(), message }, is_of_leg)
    });
    failures.collect()
}

impl Tracker {
    /// Also returns why it is unclear whether the rollback has restored the entries' versions.
    fn entry_components(
        &self,
        entries: &[EntryWithBaseline],
        direction: Option<Direction>,
    ) -> (Vec<ComponentStatus>, Option<String>) {
        let mut components = Vec::new();
        let mut unclear = None;
        for (objects, baseline) in entries {
            let mut component = objects.component_status(baseline, direction);
            if direction == Some(Direction::Rollback)
                && component.pending.is_none()
                && let Some(before) = &baseline.versions
            {
                match objects.compare_versions(before, self.hash_key_for(before)) {
                    Some(VersionDifference::NotBack(change)) => {
                        component.pending = Some(PendingReason::Behind(vec![change]))
                    }
                    Some(VersionDifference::Unclear(why)) => {
                        unclear = Some(format!("{}: {why}", objects.entry))
                    }
                    None => {}
                }
            }
            components.push(component);
        }
        (components, unclear)
    }

    /// The target adds what it knows of its own request.
    pub fn status(&self, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let Some(baseline) = baseline(&round.plan) else { return TargetStatus::default() };
        let request = round.last_request();
        let direction = request.map(|request| request.direction);
        let track = |workload| TrackedWorkload::new(workload, snapshot, round);
        let all = Vec::from_iter(baseline.workloads.iter().map(track));
        // One that is lost or paused will get no further, and must not keep the others waiting.
        let workloads =
            Vec::from_iter(all.iter().filter(|workload| workload.interference().is_none()));
        let entries = self.entries(snapshot).zip(&baseline.entries);
        let entries = Vec::from_iter(entries.filter(|(objects, _)| objects.entry.judges_objects()));

        let (entry_components, unclear) = self.entry_components(&entries, direction);
        let pending = entry_components.iter().filter(|component| component.pending.is_some());
        let mut unsettled = Vec::from_iter(pending.map(ToString::to_string));
        unsettled.extend(workloads.iter().filter_map(|workload| workload.unsettled_reason()));
        let unsettled = (!unsettled.is_empty()).then(|| join_first(&unsettled, 3, "; "));
        let mut components = Vec::from_iter(workloads.iter().map(|workload| workload.component()));
        components.extend(entry_components);
        let is_pending = components.iter().any(|component| component.pending.is_some());

        let mut failures =
            Vec::from_iter(workloads.iter().filter_map(|workload| workload.deadline_failure()));
        failures
            .extend(entries.iter().flat_map(|(objects, _)| failed_objects(*objects, direction)));
        let request_status = request.map_or(RequestStatus::Pending, |request| {
            let stale = &request.target_state.get::<EarlierFailures>().stale;
            let mut of_leg = failures.iter().filter(|(_, is_of_leg)| *is_of_leg);
            match of_leg.find(|(failure, _)| !stale.contains(&failure.fingerprint)) {
                Some((failure, _)) => RequestStatus::Failed(failure.message.clone()),
                None if is_pending => RequestStatus::Working,
                None => RequestStatus::Reached(None),
            }
        });
        let fingerprints = failures.into_iter().map(|(failure, _)| failure.fingerprint);
        let stale = fingerprints.take(MAX_STORED_FAILURES).collect();

        let over_budget = describe_first_problem(&entries, Judgement::describe_over_budget);
        let interference = Vec::from_iter(all.iter().filter_map(TrackedWorkload::interference));
        let entry_progress =
            entries.iter().filter_map(|(objects, baseline)| objects.progress(baseline));
        let name = |workload: &TrackedWorkload| workload.baseline.id.to_string();
        let dropped = all.iter().filter(|workload| workload.was_dropped()).map(name);
        let pod_mix =
            |workload: &&TrackedWorkload| Some((name(workload), workload.recreate_pod_mix()?));
        let is_updated = |judgement: &Judgement| judgement.updated == Some(true);
        TargetStatus {
            request: request_status,
            interference: (!interference.is_empty()).then(|| join_first(&interference, 5, "; ")),
            to: round.plan.to.clone(),
            progress: total_progress(
                all.iter().filter_map(TrackedWorkload::progress).chain(entry_progress),
            ),
            dropped: dropped.filter(|name| !round.dropped_components.contains_key(name)).collect(),
            unsettled_reason: unsettled.or(over_budget.clone()),
            inconclusive_reason: over_budget.or(unclear),
            unjudged: describe_first_problem(&entries, Judgement::describe_slow_expression),
            pod_mixes: workloads.iter().filter_map(pod_mix).collect(),
            next_write: workloads.iter().find_map(|workload| workload.blocking_pod_deletion()),
            next_request_state: TargetState::new(&EarlierFailures { stale }),
            needs_undo: !workloads.iter().all(|workload| workload.has_original_spec())
                || entries.iter().any(|(objects, _)| objects.count_where(is_updated) > 0),
            components: components.into_iter().map(Into::into).collect(),
            ..TargetStatus::default()
        }
    }
}
