//! The rollout of one workload to its new images, or back to its original ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ownership::find_foreign_change;
use super::settings::{Images, WorkloadUpgrade};
use super::state::{WorkloadRequest, WorkloadsPlan};
use crate::cluster::effect::Write;
use crate::cluster::objects::Pod;
use crate::cluster::snapshot::Snapshot;
use crate::health::workloads::{WORKLOAD, WorkloadWithPods};
use crate::journal::{
    ComponentStatus, Direction, OldAndNewPods, PendingReason, RequestAnnotation, Round, RoundPlan,
};
use crate::targets::obstacles::progress_deadline_error;
use crate::targets::rollout::{PodAge, Rollout, total_pods};

/// All that a drill needs to know of one workload.
#[derive(Default)]
pub struct RolloutSummary {
    /// How many pods its progress is a share of.
    pub total: u32,
    /// What someone else has done to the workload.
    pub interference: Option<String>,
    /// Our annotation on it, of whichever run.
    pub annotation: Option<RequestAnnotation>,
    /// `None` if the workload is gone, or is no longer ours to change.
    pub ours: Option<OwnRollout>,
}

/// How a workload that is still ours to change stands in the current leg.
pub struct OwnRollout {
    pub entry: WorkloadUpgrade,
    /// Whether it holds any request of this round, and whether it holds that of the current leg.
    pub has_request: bool,
    pub has_leg_request: bool,
    pub awaits_write: bool,
    pub is_done: bool,
    pub updated: u32,
    pub failure: Option<String>,
    pub outgoing_pods: Option<String>,
    pub rewritten_image_note: Option<String>,
    /// Tells the user the original images, if the drill stops with this workload upgraded.
    pub original_images_note: Option<String>,
    pub recreate_mix: Option<OldAndNewPods>,
    pub component: Arc<ComponentStatus>,
    pub delete_blocking_pod: Option<Box<Write>>,
}

/// One workload, with what the round has asked of it.
struct ImageRollout<'a> {
    entry: &'a WorkloadUpgrade,
    plan: &'a WorkloadsPlan,
    original: Images,
    /// The images that the workload's spec holds now.
    stored: Images,
    /// This round's latest request to the workload.
    request: Option<&'a WorkloadRequest>,
    /// Whether `request` asks for the new images, and whether it is the current leg's.
    upgrading: bool,
    is_of_leg: bool,
}

impl RolloutSummary {
    pub fn new(
        live: WorkloadWithPods,
        entry: &WorkloadUpgrade,
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Self {
        let WorkloadWithPods { id, controller, .. } = live;
        let annotation = RequestAnnotation::from_object(&controller.metadata);
        let request =
            annotation.as_ref().filter(|request| leg.is_some_and(|leg| leg.same_round(request)));
        let images = ImageRollout::new(live, entry, plan, request, leg);
        let change = find_foreign_change(controller, entry, images.sent_images(), request);
        let is_ours = controller.metadata.deletion_timestamp.is_none()
            && change.as_ref().is_none_or(|change| change.undone);
        // A rollback leaves out a workload that the upgrade never reached.
        let is_involved =
            request.is_some() || leg.is_none_or(|leg| leg.direction == Direction::Upgrade);
        let ours = is_ours.then(|| images.summarize(live, is_involved));
        let had = plan.inventory_of_kind(WORKLOAD).get(&id.to_string());
        let at_start = had.and_then(|had| had.size.try_into().ok()).unwrap_or(0);
        let updated = ours.as_ref().map_or(0, |own| own.updated);
        let total = total_pods(id.kind, updated, live.desired(), at_start);
        let loss = live.describe_loss(had);
        let paused = controller.spec.paused.then(|| format!("someone else paused {id}"));
        let interference = loss
            .map(|loss| format!("{id} {loss}"))
            .or(change.map(|change| change.message))
            .or(paused);
        Self { total, interference, annotation, ours }
    }
}

/// Whether this pod of the entry's workload has the new images.
pub fn is_new_pod(snapshot: &Snapshot, entry: &WorkloadUpgrade, round: &Round, pod: &Pod) -> bool {
    let Some(live) = WorkloadWithPods::find(snapshot, &entry.id) else { return false };
    let leg = round.last_request();
    let request = RequestAnnotation::from_object(&live.controller.metadata)
        .filter(|request| leg.is_some_and(|leg| leg.same_round(request)));
    let rollout = ImageRollout::new(live, entry, &round.plan, request.as_ref(), leg);
    request.is_some() && rollout.is_new_pod(pod, live.current_revision())
}

impl<'a> ImageRollout<'a> {
    /// `request` is this round's latest to the workload, and `leg` the round's current one.
    fn new(
        live: WorkloadWithPods,
        entry: &'a WorkloadUpgrade,
        plan: &'a RoundPlan,
        request: Option<&'a RequestAnnotation>,
        leg: Option<&RequestAnnotation>,
    ) -> Self {
        let plan = plan.target_state.get::<WorkloadsPlan>();
        Self {
            entry,
            plan,
            original: plan.original_images(live.id),
            stored: entry.current_images(live.controller),
            request: request.map(|request| request.target_state.get()),
            upgrading: request.is_some_and(|request| request.direction == Direction::Upgrade),
            is_of_leg: request.zip(leg).is_some_and(|(request, leg)| request.step == leg.step),
        }
    }

    /// `current_revision` is that of the stored template, if it is known.
    fn is_new_pod(&self, pod: &Pod, current_revision: Option<&str>) -> bool {
        let is_current = |pod: &Pod| current_revision == Some(&pod.summary.revision);
        let runs = |images: &Images| {
            images.iter().all(|(name, image)| pod.summary.images.get(name) == Some(image))
        };
        let pod_images = || self.plan.pod_images.get(&self.entry.id.to_string());
        let old_revision = || self.plan.revisions.get(&self.entry.id.to_string());
        match self.request {
            Some(_) if runs(&self.stored) => self.upgrading,
            Some(WorkloadRequest { replaced, .. }) if !replaced.is_empty() && runs(replaced) => {
                !self.upgrading
            }
            _ if runs(&self.entry.images) => true,
            // An admission webhook may have rewritten the pod's images, so go by its revision too.
            _ if runs(&self.original) || old_revision() == Some(&pod.summary.revision) => false,
            // Someone has restarted it, and the webhook has made the same of its images as before.
            _ if pod_images().is_some_and(runs) && !(self.upgrading && is_current(pod)) => false,
            _ => self.upgrading || self.stored == self.original,
        }
    }

    /// The images that our latest request asked for, or the original ones if there is none.
    fn sent_images(&self) -> &Images {
        if self.upgrading { &self.entry.images } else { &self.original }
    }

    fn describe_stored_images(&self) -> String {
        Vec::from_iter(self.stored.values().cloned()).join(", ")
    }

    /// A message, if an admission webhook has put back the images that our request was to replace.
    fn describe_admission_revert(&self) -> Option<String> {
        // After an upgrade that changed nothing, the rollback is expected to change nothing.
        let kept = self.is_of_leg
            && self.request?.replaced == self.stored
            && (self.upgrading || self.stored != self.original);
        let id = &self.entry.id;
        let stored = self.describe_stored_images();
        kept.then(|| format!("{id}: the API server kept {stored} in place of what we sent"))
    }

    /// A message, if the current leg's rollout has missed its deadline.
    fn describe_missed_deadline(&self, live: WorkloadWithPods) -> Option<String> {
        let request =
            self.request.filter(|_| self.is_of_leg && live.controller.status_is_current())?;
        let failure = progress_deadline_error(live)?;
        (!request.stale.contains(&failure.fingerprint)).then_some(failure.message)
    }

    fn summarize(&self, live: WorkloadWithPods, is_involved: bool) -> OwnRollout {
        let id = live.id;
        let none = BTreeSet::new();
        let terminating = self.plan.terminating_pods.get(&id.to_string()).unwrap_or(&none);
        let current_revision = live.current_revision();
        let rollout = Rollout::new(live, terminating, |pod| self.is_new_pod(pod, current_revision));
        let outgoing =
            rollout.count_running(if self.upgrading { PodAge::Old } else { PodAge::New });
        let outgoing = (outgoing > 0).then(|| format!("{outgoing} old pods still run"));
        let waiting_for = live.rollout_lag(true).map(|lag| lag.to_string()).or(outgoing.clone());
        let is_waiting = waiting_for.is_some();
        let awaits_write = is_involved && !self.is_of_leg;
        let missed_deadline = self.describe_missed_deadline(live);
        let mut component = ComponentStatus {
            version: Some(self.describe_stored_images()),
            updated: self.upgrading && !is_waiting,
            updating: self.is_of_leg && is_waiting,
            ..rollout.component(waiting_for)
        };
        if missed_deadline.is_some() {
            component.degraded = Some(true);
            component.pending = is_waiting.then_some(PendingReason::Degraded);
        }
        if awaits_write || outgoing.is_some() {
            component.pending =
                Some(PendingReason::Behind(self.entry.images.keys().cloned().collect()));
        }
        let mut pairs = self.sent_images().values().zip(self.stored.values());
        let rewritten = pairs.find(|(sent, stored)| sent != stored);
        let original =
            self.original.iter().map(|(container, image)| format!("{container}={image}"));
        let original = Vec::from_iter(original).join(" ");
        let rolls_back = self.is_of_leg && !self.upgrading;
        OwnRollout {
            entry: self.entry.clone(),
            has_request: self.request.is_some(),
            has_leg_request: self.is_of_leg,
            awaits_write,
            // A paused workload will get no further, and must not block the rest.
            is_done: !is_involved || self.is_of_leg && (live.controller.spec.paused || !is_waiting),
            updated: rollout.count_updated(live.desired()),
            failure: self.describe_admission_revert().or(missed_deadline),
            outgoing_pods: outgoing.map(|pods| format!("{id}: {pods}")),
            rewritten_image_note: rewritten
                .map(|(sent, stored)| format!("{id}: the API server stored {sent} as {stored}")),
            original_images_note: self
                .upgrading
                .then(|| format!("{id} stays upgraded, and had {original}")),
            recreate_mix: rollout.pod_mix_under_recreate(),
            component: component.into(),
            delete_blocking_pod: rollout.blocking_pod_delete().filter(|_| rolls_back).map(Box::new),
        }
    }
}
