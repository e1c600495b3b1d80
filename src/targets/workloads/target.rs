//! Workloads as a `Target`.

use std::collections::BTreeSet;
use std::mem::take;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::obstacles::failed_create_events;
use super::rollout::Rollout;
use super::settings::{Images, WorkloadEntry, WorkloadUpgrade};
use super::{preflight, settings, stages};
use crate::config::{DrillSettings, Field, InvalidValue, KeyError, OnFailure, schema_of};
use crate::effect::Write;
use crate::health::workloads::{WORKLOAD, WorkloadWithPods};
use crate::objects::{Collection, Metadata, Permission, WorkloadId, WorkloadKind};
use crate::snapshot::{Snapshot, Source};
use crate::state::{Direction, Progress, Release, RequestAnnotation, Round, RoundPlan};
use crate::targets::status::{RequestStatus, TargetStatus};
use crate::targets::target::{CheckNames, PreflightFindings, Target, TargetKind, read_target};
use crate::text::join_first;

pub static KIND: TargetKind = TargetKind {
    key: "workloads",
    read: read_target::<WorkloadsTarget>,
    schema: schema_of::<WorkloadsTarget>,
    check_names: CheckNames {
        accepted: "[upheaval] Workloads accept their images",
        completed: "[upheaval] Workloads complete their rollout",
        timely: "[upheaval] Workloads roll out in the expected time",
        pools: "[upheaval] Node pools complete their update",
        settled: "[upheaval] Workloads stay available after their rollout",
    },
    upgrades_platform: false,
    event_subject: None,
    annotated_anywhere: &[
        Collection::DEPLOYMENTS,
        Collection::STATEFUL_SETS,
        Collection::DAEMON_SETS,
        Collection::REPLICA_SETS,
        Collection::REVISIONS,
    ],
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct WorkloadsTarget {
    /// Workloads to give new images, in place of `to`.
    #[serde(skip_serializing)]
    workloads: Vec<WorkloadEntry>,
    #[serde(skip_deserializing, rename(serialize = "workloads"))]
    #[serde(serialize_with = "settings::store")]
    #[schemars(skip)]
    pub upgrades: Vec<WorkloadUpgrade>,
}

fn label<'a>(images: impl Iterator<Item = &'a Images>) -> Release {
    let mut names: Vec<_> = images.flat_map(Images::values).cloned().collect();
    names.dedup();
    Release { version: join_first(&names, 3, ", "), image: String::new() }
}

/// Where a workload's controller copies its annotations.
pub fn annotation_copies(id: &WorkloadId) -> Collection {
    match id.kind {
        WorkloadKind::Deployment => Collection::REPLICA_SETS.within(&id.namespace),
        _ => Collection::REVISIONS.within(&id.namespace),
    }
}

pub fn permission_on_copies(id: &WorkloadId) -> Permission {
    let if_missing = (id.kind != WorkloadKind::Deployment)
        .then_some("our annotation will stay on a ControllerRevision");
    Permission { if_missing, ..Permission::to(&["list", "patch"], annotation_copies(id)) }
}

/// The workload, and its pods once its selector is `known`.
pub fn sources_of(id: &WorkloadId, known: &Snapshot) -> impl Iterator<Item = Source> + use<> {
    let live = WorkloadWithPods::find(known, id);
    let pods = live.map(|it| Source::workload_pods(id, &it.controller.spec.selector));
    // A Deployment reports failed pod creation in a condition. The others only post Events.
    let events = (id.kind != WorkloadKind::Deployment).then(|| failed_create_events(id));
    [Source::workload(id)].into_iter().chain(pods).chain(events)
}

impl WorkloadsTarget {
    fn ids(&self) -> impl Iterator<Item = &WorkloadId> {
        self.upgrades.iter().map(|it| &it.id)
    }

    fn desired_pods(&self, snapshot: &Snapshot) -> u32 {
        let live = self.ids().filter_map(|id| WorkloadWithPods::find(snapshot, id));
        live.map(WorkloadWithPods::desired).fold(0, u32::saturating_add)
    }

    /// The workloads that we may still change, and a message for each change by someone else.
    fn rollouts<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        plan: &'a RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> (Vec<Rollout<'a>>, Vec<String>) {
        let (mut rollouts, mut interference) = (Vec::new(), Vec::new());
        for entry in &self.upgrades {
            match Rollout::new(snapshot, entry, plan, leg) {
                None => interference.push(format!("{} was deleted", entry.id)),
                Some(it) if it.controller.metadata.deletion_timestamp.is_some() => {
                    interference.push(format!("{} was deleted, and awaits a finalizer", entry.id))
                }
                Some(rollout) => {
                    interference.extend(rollout.interference.clone());
                    rollouts.extend((!rollout.taken_over).then_some(rollout));
                }
            }
        }
        (rollouts, interference)
    }
}

fn request_status(rollouts: &[Rollout], round: &Round, change: Option<&str>) -> RequestStatus {
    let failure = |it: &Rollout| it.refused_by_admission().or_else(|| it.missed_deadline());
    if round.leg().is_none() {
        RequestStatus::Pending
    } else if rollouts.iter().all(|it| it.request.is_none()) {
        let why = "the record of this run's request is gone from the workloads, so the run is no longer in charge";
        RequestStatus::TakenOver(change.unwrap_or(why).to_owned())
    } else if let Some(failure) = rollouts.iter().find_map(failure) {
        RequestStatus::Failed(failure)
    } else if rollouts.iter().all(|it| !it.involved || it.requested && it.converged()) {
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
        Ok(())
    }

    fn component_named(&self, name: &str) -> Result<String, InvalidValue> {
        settings::workload_named(&self.upgrades, name)
    }

    fn describe(&self, _: &DrillSettings, _: &RoundPlan) -> String {
        let changes = self.upgrades.iter().map(|WorkloadUpgrade { id, images, stage }| {
            let images = Vec::from_iter(images.values().cloned()).join(" and ");
            format!("{id} to {images} (stage {stage})")
        });
        Vec::from_iter(changes).join("; ")
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        self.ids().flat_map(|id| sources_of(id, known)).collect()
    }

    fn permissions(&self) -> Vec<Permission> {
        let of_workload = |id: &WorkloadId| {
            // A broken pod can block the rollback of a StatefulSet.
            let mut pods =
                Permission::to(&["list", "watch"], Collection::PODS.within(&id.namespace));
            pods.verbs.extend((id.kind == WorkloadKind::StatefulSet).then_some("delete"));
            [Permission::to(&["patch"], id.collection()), pods, permission_on_copies(id)]
        };
        self.ids().flat_map(of_workload).collect()
    }

    fn annotated(&self) -> Vec<Collection> {
        let copies = BTreeSet::from_iter(self.ids().map(annotation_copies));
        self.ids().map(WorkloadId::collection).chain(copies).collect()
    }

    fn preflight(
        &self,
        _: &DrillSettings,
        snapshot: &Snapshot,
        _: usize,
        _: &[(String, &str)],
    ) -> PreflightFindings {
        let problems = self.upgrades.iter().flat_map(|entry| preflight::problems(snapshot, entry));
        PreflightFindings { problems: problems.collect(), notes: Vec::new() }
    }

    fn plan(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let mut plan = RoundPlan {
            to: label(self.upgrades.iter().map(|entry| &entry.images)),
            component_kind: WORKLOAD.to_owned(),
            reverses_at_once: true,
            size: self.desired_pods(snapshot),
            ..RoundPlan::default()
        };
        for entry in &self.upgrades {
            let Some(live) = WorkloadWithPods::find(snapshot, &entry.id) else { continue };
            plan.baseline.insert(entry.id.to_string(), entry.current_images(live.controller));
            if let Some(most) = live.running_pods().max_by_key(|group| group.count()) {
                plan.revisions.insert(entry.id.to_string(), most.pod.summary.revision.clone());
            }
        }
        plan.from = label(self.ids().filter_map(|id| plan.baseline.get(&id.to_string())));
        plan
    }

    fn request_objects<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Metadata> {
        self.ids().flat_map(|id| snapshot.metadata(&Source::workload(id)).next()).collect()
    }

    fn status(&self, settings: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let leg = round.leg().map(|leg| &leg.request);
        let (rollouts, mut interference) = self.rollouts(snapshot, &round.plan, leg);
        let is_last = round.leg().is_some_and(|leg| round.is_last_leg(leg));
        let stays_upgraded = is_last && settings.upgrade.on_failure != OnFailure::Rollback;
        if stays_upgraded && !interference.is_empty() {
            interference.extend(rollouts.iter().filter_map(Rollout::original_images_note));
        }
        let interference = (!interference.is_empty()).then(|| interference.join("; "));
        let updated =
            rollouts.iter().map(Rollout::updated_and_available).fold(0, u32::saturating_add);
        let outgoing = |it: &Rollout| Some(format!("{}: {}", it.entry.id, it.outgoing_pods()?));
        let pod_mix = |it: &Rollout| Some((it.entry.id.to_string(), it.recreate_mix()?));
        let total = self.desired_pods(snapshot);
        let rollback = leg.filter(|leg| leg.direction == Direction::Rollback);
        TargetStatus {
            request: request_status(&rollouts, round, interference.as_deref()),
            interference,
            unsettled_reason: rollouts.iter().find_map(outgoing),
            notes: rollouts.iter().filter_map(Rollout::rewritten).collect(),
            to: round.plan.to.clone(),
            progress: (total > 0).then_some(Progress { updated, total }),
            components: rollouts.iter().map(Rollout::component).collect(),
            pod_mixes: rollouts.iter().filter_map(pod_mix).collect(),
            next_write: leg.and_then(|leg| stages::next_write(settings, snapshot, &rollouts, leg)),
            remaining_rollback: rollback
                .and_then(|leg| stages::remaining_rollback(snapshot, &rollouts, leg)),
            ..TargetStatus::default()
        }
    }

    fn request(
        &self,
        settings: &DrillSettings,
        snapshot: &Snapshot,
        round: &Round,
        request: RequestAnnotation,
    ) -> Option<Write> {
        let (rollouts, _) = self.rollouts(snapshot, &round.plan, Some(&request));
        stages::next_write(settings, snapshot, &rollouts, &request)
    }
}
