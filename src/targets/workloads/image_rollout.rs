//! The rollout of one workload to its new images, or back to its original ones.

use super::ownership::{self, ForeignChange};
use super::settings::{Images, WorkloadUpgrade};
use super::state::{WorkloadRequest, WorkloadsPlan};
use crate::cluster::effect::Write;
use crate::cluster::objects::Pod;
use crate::health::workloads::{WORKLOAD, WorkloadWithPods};
use crate::journal::{ComponentStatus, Direction, PendingReason, RequestAnnotation, RoundPlan};
use crate::targets::rollout::{PodAge, Rollout};

pub struct ImageRollout<'a> {
    pub entry: &'a WorkloadUpgrade,
    pub rollout: Rollout<'a>,
    pub original: Images,
    /// The images that the workload's spec holds now.
    pub stored: Images,
    /// Whether the current leg has to change this workload.
    pub involved: bool,
    /// Whether the current leg's request has been written to this workload.
    pub requested: bool,
    /// This round's latest request to the workload.
    pub request: Option<RequestAnnotation>,
    /// Whether `request` asks for the new images.
    upgrading: bool,
}

fn runs_images(pod: &Pod, images: &Images) -> bool {
    images.iter().all(|(name, image)| pod.summary.images.get(name) == Some(image))
}

fn replaced_images(request: &RequestAnnotation) -> &Images {
    &request.target_state.get::<WorkloadRequest>().replaced
}

impl<'a> ImageRollout<'a> {
    pub fn new(
        live: WorkloadWithPods<'a>,
        entry: &'a WorkloadUpgrade,
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Self {
        let id = entry.id.to_string();
        let planned = plan.target_state.get::<WorkloadsPlan>();
        let original = planned.original_images.get(&id).cloned().unwrap_or_default();
        let stored = entry.current_images(live.controller);
        let request = RequestAnnotation::on(&live.controller.metadata)
            .filter(|request| leg.is_some_and(|leg| leg.same_round(request)));
        let upgrading =
            request.as_ref().is_some_and(|request| request.direction == Direction::Upgrade);
        let replaced = request.as_ref().map(replaced_images).filter(|images| !images.is_empty());
        let is_new = |pod: &Pod| match replaced {
            _ if request.is_some() && runs_images(pod, &stored) => upgrading,
            Some(replaced) if runs_images(pod, replaced) => !upgrading,
            _ if runs_images(pod, &entry.images) => true,
            _ if runs_images(pod, &original) => false,
            // An admission webhook may have rewritten the pod's images, so go by its revision.
            _ if planned.revisions.get(&id) == Some(&pod.summary.revision) => false,
            _ => upgrading || stored == original,
        };
        Self {
            rollout: Rollout::new(live, is_new),
            involved: request.is_some()
                || leg.is_none_or(|leg| leg.direction == Direction::Upgrade),
            requested: request
                .as_ref()
                .zip(leg)
                .is_some_and(|(request, leg)| request.step == leg.step),
            entry,
            original,
            stored,
            request,
            upgrading,
        }
    }

    /// The images that our latest request asked for, or the original ones if there is none.
    fn sent_images(&self) -> &Images {
        if self.upgrading { &self.entry.images } else { &self.original }
    }

    pub fn foreign_change(&self) -> Option<ForeignChange> {
        let controller = self.rollout.live.controller;
        ownership::foreign_change(controller, self.entry, self.sent_images(), self.request.as_ref())
    }

    /// What someone else has done to the workload.
    pub fn interference(&self, plan: &RoundPlan) -> Option<String> {
        let WorkloadWithPods { id, controller, .. } = self.rollout.live;
        let had = plan
            .inventory
            .as_ref()
            .and_then(|inventory| inventory.of_kind(WORKLOAD).get(&id.to_string()));
        if controller.metadata.deletion_timestamp.is_some() {
            Some(format!("{id} was deleted, and awaits a finalizer"))
        } else if had.is_some_and(|had| !had.uid.is_empty() && had.uid != controller.metadata.uid) {
            Some(format!("{id} was deleted and made anew"))
        } else if let Some(change) = self.foreign_change() {
            Some(change.message)
        } else {
            controller.spec.paused.then(|| format!("someone else paused {id}"))
        }
    }

    /// A message, if pods that our latest request replaces still run.
    pub fn outgoing_pods(&self) -> Option<String> {
        let outgoing =
            self.rollout.count_running(if self.upgrading { PodAge::Old } else { PodAge::New });
        (outgoing > 0).then(|| format!("{outgoing} old pods still run"))
    }

    fn waiting_for(&self) -> Option<String> {
        let lag = self.rollout.live.rollout_lag(true);
        lag.map(|lag| lag.to_string()).or_else(|| self.outgoing_pods())
    }

    /// A paused workload counts as converged: it will get no further, and must not block the rest.
    pub fn has_converged(&self) -> bool {
        self.rollout.live.controller.spec.paused || self.waiting_for().is_none()
    }

    fn list_stored_images(&self) -> String {
        Vec::from_iter(self.stored.values().cloned()).join(", ")
    }

    /// A message, if an admission webhook has put back the images that our request was to replace.
    pub fn refused_by_admission(&self) -> Option<String> {
        // After an upgrade that changed nothing, the rollback is expected to change nothing.
        let kept = self.requested
            && *replaced_images(self.request.as_ref()?) == self.stored
            && (self.upgrading || self.stored != self.original);
        let images = self.list_stored_images();
        kept.then(|| {
            format!("{}: the API server kept {images} in place of what we sent", self.entry.id)
        })
    }

    /// A message, if an admission webhook has rewritten an image in our request.
    pub fn rewritten_image_note(&self) -> Option<String> {
        let mut pairs = self.sent_images().values().zip(self.stored.values());
        let (sent, stored) = pairs.find(|(sent, stored)| sent != stored)?;
        Some(format!("{}: the API server stored {sent} as {stored}", self.entry.id))
    }

    /// Tells the user the original images, if the drill stops with this workload upgraded.
    pub fn original_images_note(&self) -> Option<String> {
        let images = self.original.iter().map(|(container, image)| format!("{container}={image}"));
        let images = Vec::from_iter(images).join(" ");
        self.upgrading.then(|| format!("{} stays upgraded, and had {images}", self.entry.id))
    }

    /// A message, if the current leg's rollout has missed its deadline.
    pub fn missed_deadline(&self) -> Option<String> {
        let is_current = self.requested && self.rollout.live.controller.status_is_current();
        let failure = self.rollout.missed_deadline().filter(|_| is_current)?;
        let stale = &self.request.as_ref()?.target_state.get::<WorkloadRequest>().stale;
        (!stale.contains(&failure.fingerprint)).then_some(failure.message)
    }

    pub fn delete_blocking_pod(&self) -> Option<Write> {
        self.rollout.delete_blocking_pod().filter(|_| self.requested && !self.upgrading)
    }

    pub fn component(&self) -> ComponentStatus {
        let waiting_for = self.waiting_for();
        let mut component = ComponentStatus {
            version: Some(self.list_stored_images()),
            updated: self.upgrading && waiting_for.is_none(),
            updating: self.requested && waiting_for.is_some(),
            ..self.rollout.component(waiting_for)
        };
        if self.missed_deadline().is_some() {
            component.degraded = Some(true);
            component.pending = component.pending.and(Some(PendingReason::Degraded));
        }
        if self.involved && !self.requested || self.outgoing_pods().is_some() {
            component.pending =
                Some(PendingReason::Behind(self.entry.images.keys().cloned().collect()));
        }
        component
    }
}
