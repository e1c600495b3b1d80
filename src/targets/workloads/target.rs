//! Workloads as a `Target`.

use std::collections::BTreeSet;
use std::mem::take;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::{Images, WorkloadEntry, WorkloadUpgrade};
use super::stages::Stages;
use super::state::WorkloadsPlan;
use super::summary::RolloutSummaries;
use super::{image_rollout, preflight, settings};
use crate::cluster::PreflightFindings;
use crate::cluster::effect::Write;
use crate::cluster::objects::{
    Collection, Metadata, NamespaceSet, Permission, Pod, WorkloadId, WorkloadKind, WorkloadObject,
};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::join_first;
use crate::config::{DrillSettings, Field, InvalidValue, KeyError, OnFailure};
use crate::health::workloads::{WORKLOAD, WorkloadWithPods};
use crate::journal::{Direction, Progress, Release, RequestAnnotation, Round, RoundPlan};
use crate::targets::rollout::rollout_sources;
use crate::targets::track::Tracker;
use crate::targets::{
    CheckTestNames, DryRun, PreflightInputs, RequestStatus, Target, TargetKind, TargetStatus,
    UpgradeScope, WrittenObject,
};

pub static KIND: TargetKind = TargetKind {
    check_names: CheckTestNames {
        accepted: "[upheaval] Workloads accept their images",
        completed: "[upheaval] Workloads complete their rollout",
        timely: "[upheaval] Workloads roll out in the expected time",
        pools: "[upheaval] Node pools complete their update",
        settled: "[upheaval] Workloads stay available after their rollout",
    },
    annotated_anywhere: &[
        Collection::DEPLOYMENTS,
        Collection::STATEFUL_SETS,
        Collection::DAEMON_SETS,
        Collection::REPLICA_SETS,
        Collection::REVISIONS,
    ],
    ..TargetKind::new::<WorkloadsTarget>("workloads")
};

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct WorkloadsTarget {
    /// Workloads to give new images, in place of `to`.
    #[serde(skip_serializing)]
    workloads: Vec<WorkloadEntry>,
    #[serde(skip_deserializing, rename(serialize = "workloads"))]
    #[serde(serialize_with = "settings::serialize_upgrades")]
    #[schemars(skip)]
    pub upgrades: Vec<WorkloadUpgrade>,
    /// What progress and health are read from.
    #[serde(default)]
    pub track: Tracker,
}

fn images_release<'a>(images: impl Iterator<Item = &'a Images>) -> Release {
    let mut names: Vec<_> = images.flat_map(Images::values).cloned().collect();
    names.dedup();
    Release::named(join_first(&names, 3, ", "))
}

/// Where a workload's controller copies its annotations.
pub fn revision_collection(id: &WorkloadId) -> Collection {
    match id.kind {
        WorkloadKind::Deployment => Collection::REPLICA_SETS.within(&id.namespace),
        _ => Collection::REVISIONS.within(&id.namespace),
    }
}

pub fn revision_permission(id: &WorkloadId) -> Permission {
    let if_missing = (id.kind != WorkloadKind::Deployment)
        .then_some("our annotation will stay on a ControllerRevision");
    Permission { if_missing, ..Permission::new(&["list", "patch"], revision_collection(id)) }
}

impl WorkloadsTarget {
    fn ids(&self) -> impl Iterator<Item = &WorkloadId> {
        self.upgrades.iter().map(|entry| &entry.id)
    }
}

/// A message, if a webhook puts back the images that the upgrade is to replace.
fn describe_kept_images(
    entry: &WorkloadUpgrade,
    before: &Images,
    stored: &Value,
) -> Option<String> {
    let stored: WorkloadObject = serde_json::from_str(&stored.to_string()).ok()?;
    let id = &entry.id;
    (entry.current_images(&stored) == *before).then(|| {
        format!("the API server would keep the old images of {id}: check the cluster's webhooks")
    })
}

fn request_status(summaries: &RolloutSummaries, change: Option<&str>) -> RequestStatus {
    if summaries.ours().all(|own| !own.has_request) {
        let why = "the record of this run's request is gone from the workloads, so the run is no longer in charge";
        RequestStatus::TakenOver(change.unwrap_or(why).to_owned())
    } else if let Some(failure) = summaries.ours().find_map(|own| own.failure.clone()) {
        RequestStatus::Failed(failure)
    } else if summaries.ours().all(|own| own.is_done) {
        RequestStatus::Reached(None)
    } else {
        RequestStatus::Working
    }
}

impl Target for WorkloadsTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        self.upgrades = settings::validate(take(&mut self.workloads), &upgrade.key("workloads"))?;
        self.track.beside = self.ids().cloned().collect();
        self.track.validate(upgrade)
    }

    fn resolve_component_name(&self, name: &str) -> Result<String, InvalidValue> {
        settings::resolve_workload_name(&self.upgrades, name)
    }

    fn describe(&self, _: &DrillSettings, _: &RoundPlan) -> String {
        let changes = self.upgrades.iter().map(|WorkloadUpgrade { id, images, stage }| {
            let images = Vec::from_iter(images.values().cloned()).join(" and ");
            format!("{id} to {images} (stage {stage})")
        });
        join_first(changes, 12, "; ")
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        self.ids()
            .flat_map(|id| rollout_sources(id, known))
            .chain(self.track.sources(known))
            .collect()
    }

    fn permissions(&self) -> Vec<Permission> {
        let for_workload = |id: &WorkloadId| {
            // A broken pod can block the rollback of a StatefulSet.
            let mut pods =
                Permission::new(&["list", "watch"], Collection::PODS.within(&id.namespace));
            pods.verbs.extend((id.kind == WorkloadKind::StatefulSet).then_some("delete"));
            [Permission::new(&["patch"], id.collection()), pods, revision_permission(id)]
        };
        self.ids().flat_map(for_workload).collect()
    }

    fn annotated_kinds(&self) -> Vec<Collection> {
        let copies = BTreeSet::from_iter(self.ids().map(revision_collection));
        self.ids().map(WorkloadId::collection).chain(copies).collect()
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        let problems =
            self.upgrades.iter().flat_map(|entry| preflight::blockers(inputs.snapshot, entry));
        let of_tracked = self.tracker().map(|track| track.preflight(inputs)).unwrap_or_default();
        PreflightFindings {
            problems: problems.chain(of_tracked.problems).collect(),
            notes: Vec::new(),
        }
    }

    fn plan_round(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let mut state = WorkloadsPlan::default();
        let tracked =
            self.tracker().map(|track| track.plan(snapshot, <_>::default(), <_>::default()));
        let RoundPlan { mut size, target_state, .. } = tracked.unwrap_or_default();
        for entry in &self.upgrades {
            let Some(live) = WorkloadWithPods::find(snapshot, &entry.id) else { continue };
            size = live.desired().saturating_add(size);
            let id = entry.id.to_string();
            state.record_pods(live, entry);
            state.baseline.insert(id, entry.current_images(live.controller));
        }
        RoundPlan {
            from: images_release(self.ids().filter_map(|id| state.baseline.get(&id.to_string()))),
            to: images_release(self.upgrades.iter().map(|entry| &entry.images)),
            component_kind: WORKLOAD.to_owned(),
            reverses_at_once: true,
            size,
            target_state: target_state.with(&state),
            ..RoundPlan::default()
        }
    }

    fn changed_objects<'a>(&self, snapshot: &'a Snapshot, _: &RoundPlan) -> Vec<WrittenObject<'a>> {
        let written = |entry: &WorkloadUpgrade| {
            WrittenObject::workload(snapshot, &entry.id, |name| entry.images.contains_key(name))
        };
        self.upgrades.iter().filter_map(written).collect()
    }

    fn annotated_objects<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Metadata> {
        snapshot.workloads().map(|(_, object)| &object.metadata).collect()
    }

    fn find_stored_request(
        &self,
        snapshot: &Snapshot,
        round: &Round,
        is_wanted: &dyn Fn(&RequestAnnotation) -> bool,
    ) -> Option<RequestAnnotation> {
        let leg = round.last_request();
        let summaries = RolloutSummaries::refresh(snapshot, &self.upgrades, &round.plan, leg);
        let requests = summaries.each.iter().filter_map(|summary| summary.annotation.as_ref());
        requests.filter(|request| is_wanted(request)).min_by_key(|request| request.step).cloned()
    }

    fn scope(&self, plan: &RoundPlan) -> UpgradeScope {
        let tracked = self.track.namespaces(plan, "");
        let own = self.ids().map(|id| &id.namespace);
        UpgradeScope::within(NamespaceSet::from_names(own.chain(tracked.names())))
    }

    fn is_new_pod(&self, snapshot: &Snapshot, round: &Round, pod: &Pod) -> bool {
        let id = pod.workload_id();
        let entry = self.upgrades.iter().find(|entry| Some(&entry.id) == id.as_ref());
        entry.is_some_and(|entry| image_rollout::is_new_pod(snapshot, entry, round, pod))
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.track).filter(|track| !track.is_empty())
    }

    fn status(&self, settings: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let leg = round.last_request();
        let summaries = RolloutSummaries::refresh(snapshot, &self.upgrades, &round.plan, leg);
        let ours = || summaries.ours();
        let all = || summaries.each.iter();
        let mut interference =
            Vec::from_iter(all().filter_map(|summary| summary.interference.clone()));
        let is_last = round.last_request_leg().is_some_and(|leg| round.is_last_leg(leg));
        if is_last && settings.on_failure() != OnFailure::Rollback && !interference.is_empty() {
            interference.extend(ours().filter_map(|own| own.original_images_note.clone()));
        }
        let interference = (!interference.is_empty()).then(|| interference.join("; "));
        let updated = ours().map(|own| own.updated).fold(0, u32::saturating_add);
        let total = all().map(|summary| summary.total).fold(0, u32::saturating_add);
        let mixes = ours().filter_map(|own| Some((own.component.name.clone(), own.recreate_mix?)));
        let stages =
            leg.map(|leg| Stages { snapshot, plan: &round.plan, summaries: &summaries, leg });
        let rollback = stages.filter(|stages| stages.leg.direction == Direction::Rollback);
        let request = leg.map(|_| request_status(&summaries, interference.as_deref()));
        let mut status = TargetStatus {
            is_changing: ours().any(|own| own.component.updating),
            request: request.unwrap_or(RequestStatus::Pending),
            interference,
            unsettled_reason: ours().find_map(|own| own.outgoing_pods.clone()),
            notes: ours().filter_map(|own| own.rewritten_image_note.clone()).collect(),
            to: round.plan.to.clone(),
            progress: (total > 0).then_some(Progress { updated, total }),
            components: ours().map(|own| own.component.clone()).collect(),
            pod_mixes: mixes.collect(),
            next_write: stages.and_then(|stages| stages.next_write(settings)),
            remaining_rollback: rollback.and_then(Stages::next_rollback_patch),
            ..TargetStatus::default()
        };
        self.track.add_to_status(&mut status, snapshot, round);
        status
    }

    fn start_rollback_out_of_turn(
        &self,
        snapshot: &Snapshot,
        round: &Round,
        request: &RequestAnnotation,
    ) -> Option<Write> {
        let summaries =
            RolloutSummaries::refresh(snapshot, &self.upgrades, &round.plan, Some(request));
        Stages { snapshot, plan: &round.plan, summaries: &summaries, leg: request }
            .next_rollback_patch()
    }

    fn dry_runs(
        &self,
        _: &DrillSettings,
        snapshot: &Snapshot,
        plan: &RoundPlan,
        requests: [RequestAnnotation; 2],
    ) -> Vec<DryRun> {
        let summaries = RolloutSummaries::refresh(snapshot, &self.upgrades, plan, None);
        let mut all = Vec::new();
        for leg in &requests {
            let stages = Stages { snapshot, plan, summaries: &summaries, leg };
            for entry in &self.upgrades {
                let Some(write) = stages.image_patch(entry) else { continue };
                let mut dry_run = DryRun::of_write(leg.direction, write);
                if leg.direction == Direction::Upgrade {
                    let before =
                        plan.target_state.get::<WorkloadsPlan>().original_images(&entry.id);
                    let entry = entry.clone();
                    dry_run.check_stored =
                        Some(Box::new(move |stored| describe_kept_images(&entry, &before, stored)));
                }
                all.push(dry_run);
            }
        }
        all
    }

    fn start_write(
        &self,
        settings: &DrillSettings,
        snapshot: &Snapshot,
        round: &Round,
        request: RequestAnnotation,
    ) -> Option<Write> {
        let summaries =
            RolloutSummaries::refresh(snapshot, &self.upgrades, &round.plan, Some(&request));

        Stages { snapshot, plan: &round.plan, summaries: &summaries, leg: &request }
            .next_write(settings)
    }
}
