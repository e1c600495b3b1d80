//! How far all that is tracked has got with the round's current leg.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::judgement::Judgement;
use super::newcomers::ObjectInTransit;
use super::objects::MatchedObjects;
use super::versions::VersionDifference;
use super::workload::{TemplatesToLeave, TrackedWorkload};
use super::{EntryBaseline, TrackedBaseline, Tracker, baseline};
use crate::cluster::snapshot::Snapshot;
use crate::common::text::join_first;
use crate::journal::{ComponentStatus, Direction, PendingReason, Progress, Round, TargetState};
use crate::targets::obstacles::Failure;
use crate::targets::{RequestStatus, TargetStatus};

/// How many failures a request stores, and how many templates.
const MAX_STORED: usize = 100;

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

fn left_out_uids(entries: &[EntryWithBaseline], excused: &[ObjectInTransit]) -> BTreeSet<String> {
    let leftovers = entries.iter().flat_map(|(_, baseline)| &baseline.leftovers);
    leftovers.chain(excused.iter().map(|object| &object.uid)).cloned().collect()
}

fn without<'a>(
    entries: &[EntryWithBaseline<'a>],
    uids: &'a BTreeSet<String>,
) -> Vec<EntryWithBaseline<'a>> {
    entries.iter().map(|(objects, baseline)| (objects.without(uids), *baseline)).collect()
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

    fn judged_entries<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        baseline: &'a TrackedBaseline,
    ) -> Vec<EntryWithBaseline<'a>> {
        let entries = self.entries(snapshot).zip(&baseline.entries);
        let judged = entries.filter(|(objects, _)| objects.entry.judges_objects());
        let prepare = |(objects, baseline): EntryWithBaseline<'a>| {
            objects.entry.reports_generation.store(!baseline.generation_lags, Ordering::Relaxed);
            (objects.without(&baseline.leftovers), baseline)
        };
        judged.map(prepare).collect()
    }

    /// The objects that are starting or going, and that the leg does not wait for.
    fn excused_objects(
        &self,
        entries: &[EntryWithBaseline],
        round: &Round,
        workloads: &[ComponentStatus],
    ) -> Vec<ObjectInTransit> {
        let Some((leg, (first, _))) = round.last_request_leg().zip(entries.first()) else {
            return Vec::new();
        };
        let mut in_transit = Vec::from_iter(entries.iter().flat_map(|(objects, baseline)| {
            self.newcomers.objects_in_transit(*objects, baseline, round)
        }));
        if leg.reached().is_some() {
            return in_transit;
        }
        let is_done = |component: &ComponentStatus| component.pending.is_none();
        let are_others_done = || {
            let left_out = left_out_uids(entries, &in_transit);
            let direction = Some(leg.request.direction);
            self.entry_components(&without(entries, &left_out), direction).0.iter().all(is_done)
        };
        let is_otherwise_done = !in_transit.is_empty()
            && leg.program.as_ref().is_none_or(|program| program.end.is_some())
            && workloads.iter().all(is_done)
            && are_others_done();
        let since = self.newcomers.otherwise_done_since(is_otherwise_done, first.snapshot.now);
        in_transit.retain(|object| since.is_some_and(|since| object.since > since));
        in_transit
    }

    /// For a target that changes workloads itself: adds what is tracked beside them to its `own` status.
    pub fn add_to_status(&self, own: &mut TargetStatus, snapshot: &Snapshot, round: &Round) {
        if self.is_empty() {
            return;
        }
        let tracked = self.status(snapshot, round);
        match (&own.request, tracked.request) {
            (
                RequestStatus::Working | RequestStatus::Reached(_),
                theirs @ RequestStatus::Failed(_),
            )
            | (RequestStatus::Reached(_), theirs @ RequestStatus::Working) => own.request = theirs,
            _ => {}
        }
        own.progress = total_progress(own.progress.into_iter().chain(tracked.progress));
        own.is_changing |= tracked.is_changing;
        own.components.extend(tracked.components);
        own.interference = own.interference.take().or(tracked.interference);
        own.unsettled_reason = own.unsettled_reason.take().or(tracked.unsettled_reason);
        own.inconclusive_reason = tracked.inconclusive_reason;
        own.unjudged = tracked.unjudged;
        own.starting = tracked.starting;
        own.next_request_state = tracked.next_request_state;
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
        let mut components = Vec::from_iter(workloads.iter().map(|workload| workload.component()));
        let entries = self.judged_entries(snapshot, baseline);
        // It matters only until the change has begun, and takes a look at every object.
        let is_changing = round.last_request_leg().is_some_and(|leg| leg.change_began.is_none())
            && (components.iter().any(|component| component.updating)
                || entries.iter().any(|(objects, baseline)| objects.is_changing(baseline, round)));
        let in_transit = self.excused_objects(&entries, round, &components);
        let left_out = left_out_uids(&entries, &in_transit);
        let (entry_components, unclear) =
            self.entry_components(&without(&entries, &left_out), direction);
        let pending = entry_components.iter().filter(|component| component.pending.is_some());
        let mut unsettled = Vec::from_iter(pending.map(ToString::to_string));
        unsettled.extend(workloads.iter().filter_map(|workload| workload.unsettled_reason()));
        let unsettled = (!unsettled.is_empty()).then(|| join_first(&unsettled, 3, "; "));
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
        let stale = fingerprints.take(MAX_STORED).collect();

        let over_budget = describe_first_problem(&entries, Judgement::describe_over_budget);
        let interference = Vec::from_iter(all.iter().filter_map(TrackedWorkload::interference));
        let entry_progress =
            entries.iter().filter_map(|(objects, baseline)| objects.progress(baseline));
        let name = |workload: &TrackedWorkload| workload.baseline.id.to_string();
        let dropped = all.iter().filter(|workload| workload.was_dropped()).map(name);
        let pod_mix =
            |workload: &&TrackedWorkload| Some((name(workload), workload.recreate_pod_mix()?));
        let is_updated = |judgement: &Judgement| judgement.updated == Some(true);
        let to_leave = workloads.iter().filter_map(|workload| workload.template_to_leave());
        let to_leave = TemplatesToLeave { hashes: to_leave.take(MAX_STORED).collect() };
        TargetStatus {
            request: request_status,
            is_changing,
            starting: in_transit.into_iter().map(|object| (object.since, object.problem)).min(),
            switched_off: all
                .iter()
                .filter(|workload| workload.is_switched_off())
                .map(name)
                .collect(),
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
            next_request_state: TargetState::new(&EarlierFailures { stale }).with(&to_leave),
            needs_undo: !workloads.iter().all(|workload| workload.has_original_spec())
                || entries.iter().any(|(objects, _)| objects.count_where(is_updated) > 0),
            components: components.into_iter().map(Into::into).collect(),
            ..TargetStatus::default()
        }
    }
}
