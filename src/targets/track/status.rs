//! How far all that is tracked has got with the round's current leg.

use serde::{Deserialize, Serialize};

use super::baseline::{EntryBaseline, baseline};
use super::judgement::Judgement;
use super::objects::EntryObjects;
use super::tracker::{Tracker, component_name};
use super::versions::Difference;
use super::workload::TrackedWorkload;
use crate::cluster::snapshot::Snapshot;
use crate::common::text::join_first;
use crate::journal::{ComponentStatus, Direction, PendingReason, Progress, Round, TargetState};
use crate::targets::status::{RequestStatus, TargetStatus};

/// The tracker's part of a request.
#[derive(Default, Serialize, Deserialize)]
struct EarlierFailures {
    /// Fingerprints of the failures that showed before the request, which is not blamed for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stale: Vec<String>,
}

fn sum(parts: impl Iterator<Item = Progress>) -> Option<Progress> {
    parts.reduce(|a, b| Progress {
        updated: a.updated.saturating_add(b.updated),
        total: a.total.saturating_add(b.total),
    })
}

impl Tracker {
    fn difference(&self, objects: EntryObjects, baseline: &EntryBaseline) -> Option<Difference> {
        let before = baseline.versions.as_ref()?;
        let key = before.key.as_deref().and_then(|id| self.key_with_id(id));
        objects.versions().compare(before, key.as_ref())
    }

    /// The target adds what it knows of its own request.
    pub fn status(&self, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let (Some(baseline), request) =
            (baseline(&round.plan), round.last_request_leg().map(|it| &it.request))
        else {
            return TargetStatus::default();
        };
        let direction = request.map(|it| it.direction);
        let all = baseline.workloads.iter().map(|it| TrackedWorkload::new(it, snapshot, round));
        // One that is lost or paused will get no further, and must not keep the others waiting.
        let workloads = Vec::from_iter(all.clone().filter(|it| it.interference().is_none()));
        let entries = self.entries(snapshot).zip(&baseline.entries);
        let entries = Vec::from_iter(entries.filter(|(it, _)| it.entry.judges_objects()));

        let mut of_entries = Vec::new();
        let mut unclear = None;
        for (objects, baseline) in &entries {
            let name = component_name(objects.entry);
            let mut component = ComponentStatus { name, ..objects.component(baseline, direction) };
            if direction == Some(Direction::Rollback) && component.pending.is_none() {
                match self.difference(*objects, baseline) {
                    Some(Difference::NotBack(change)) => {
                        component.pending = Some(PendingReason::Behind(vec![change]))
                    }
                    Some(Difference::Unclear(why)) => {
                        unclear = Some(format!("{}: {why}", objects.entry))
                    }
                    None => {}
                }
            }
            of_entries.push(component);
        }
        let first_object = |describe: fn(&Judgement) -> Option<String>| {
            let mut judged = entries
                .iter()
                .flat_map(|(objects, _)| objects.judged().map(|found| (objects.entry, found)));
            judged.find_map(|(entry, (object, judgement))| {
                let problem = describe(&judgement)?;
                Some(format!("{} {} {problem}", entry.reference().kind, object.metadata.name))
            })
        };
        let over_budget = first_object(Judgement::over_budget_problem);
        let unjudged = first_object(|judgement| {
            let key = judgement.questions.first()?.key.name();
            Some(format!(
                "is still being judged by `{key}`, which is too slow for it: simplify that"
            ))
        });
        let unsettled =
            of_entries.iter().filter(|it| it.pending.is_some()).map(ToString::to_string);
        let unsettled = Vec::from_iter(
            unsettled.chain(workloads.iter().filter_map(|it| it.unsettled_reason())),
        );
        let components =
            Vec::from_iter(workloads.iter().map(|it| it.component()).chain(of_entries));

        let mut failures = Vec::from_iter(workloads.iter().filter_map(|it| it.failure()));
        for (objects, _) in &entries {
            for (object, judgement) in objects.judged().filter(|(_, it)| it.failed) {
                // In a rollback, an object that has not been taken back yet shows the upgrade's failure.
                let counts =
                    direction == Some(Direction::Upgrade) || judgement.updated == Some(false);
                let message = format!(
                    "{} {} has `failed`{}",
                    objects.entry.reference().kind,
                    object.metadata.name,
                    objects.values(object, &[&objects.entry.failed])
                );
                failures.push((object.metadata.uid.clone(), counts.then_some(message)));
            }
        }
        let earlier = request.map(|request| request.target_state.get::<EarlierFailures>());
        let is_new =
            |fingerprint| earlier.is_some_and(|earlier| !earlier.stale.contains(fingerprint));
        let failure =
            failures.iter().find_map(|(id, message)| message.clone().filter(|_| is_new(id)));

        let interference = Vec::from_iter(all.clone().filter_map(TrackedWorkload::interference));
        let of_objects = entries.iter().filter_map(|(it, baseline)| it.progress(baseline));
        let dropped =
            all.clone().filter(|it| it.was_dropped()).map(|it| it.baseline.id.to_string());
        let pod_mix = |it: &TrackedWorkload| Some((it.baseline.id.to_string(), it.recreate_mix()?));
        TargetStatus {
            request: match failure {
                _ if request.is_none() => RequestStatus::Pending,
                Some(failure) => RequestStatus::Failed(failure),
                None if components.iter().any(|it| it.pending.is_some()) => RequestStatus::Working,
                None => RequestStatus::Reached(None),
            },
            interference: (!interference.is_empty()).then(|| join_first(&interference, 5, "; ")),
            to: round.plan.to.clone(),
            progress: sum(all.filter_map(TrackedWorkload::progress).chain(of_objects)),
            dropped: dropped.filter(|it| !round.dropped_components.contains_key(it)).collect(),
            unsettled_reason: match unsettled.is_empty() {
                true => over_budget.clone(),
                false => Some(join_first(&unsettled, 3, "; ")),
            },
            inconclusive_reason: over_budget.or(unclear),
            unjudged,
            pod_mixes: workloads.iter().filter_map(pod_mix).collect(),
            next_write: workloads.iter().find_map(|it| it.delete_blocking_pod()),
            next_request_state: TargetState::new(&EarlierFailures {
                stale: failures.into_iter().map(|(fingerprint, _)| fingerprint).take(100).collect(),
            }),
            needs_undo: !workloads.iter().all(|it| it.spec_is_original())
                || entries.iter().any(|(it, _)| it.count(|it| it.updated == Some(true)) > 0),
            components: components.into_iter().map(Into::into).collect(),
            ..TargetStatus::default()
        }
    }
}
