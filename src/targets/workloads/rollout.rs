//! The rollout of one workload to its new images, or back to its original ones.

use super::obstacles::{missed_deadline_condition, obstacles};
use super::ownership;
use super::settings::{Images, WorkloadUpgrade};
use super::state::{WorkloadRequest, WorkloadsPlan};
use crate::cluster::effect::Write;
use crate::cluster::objects::{Condition, Pod, WorkloadKind, WorkloadObject};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::{join_first, truncate};
use crate::health::workloads::{WORKLOAD, WorkloadWithPods};
use crate::journal::{
    ComponentStatus, Direction, OldAndNewPods, PendingReason, RequestAnnotation, RoundPlan,
};

/// What `kubectl rollout status` would be waiting for.
pub fn unfinished(live: WorkloadWithPods) -> Option<String> {
    let (kind, status, desired) = (live.id.kind, &live.controller.status, live.desired());
    let (updated, deployment) = (status.updated_replicas, kind == WorkloadKind::Deployment);
    let available = match kind {
        WorkloadKind::StatefulSet => status.ready_replicas,
        _ => status.available_replicas,
    };
    if !live.status_is_current() {
        Some("its controller has not seen the latest change".to_owned())
    } else if updated < desired {
        Some(format!("{updated} of {desired} pods are updated"))
    } else if deployment && status.replicas > updated {
        Some(format!("{} old pods remain", status.replicas - updated))
    } else if available < desired || deployment && available < updated {
        Some(format!("{available} of {desired} pods are available"))
    } else if status.current_revision != status.update_revision {
        Some(format!("revision {} is not current yet", status.update_revision))
    } else {
        None
    }
}

/// A group of similar pods, of which `pod` is one.
struct RolloutPodGroup<'a> {
    pod: &'a Pod,
    count: u32,
    /// Whether the pods run the new images.
    new: bool,
}

pub struct Rollout<'a> {
    pub entry: &'a WorkloadUpgrade,
    pub controller: &'a WorkloadObject,
    pub original: Images,
    /// The images that the workload's spec holds now.
    pub stored: Images,
    /// Whether the current leg has to change this workload.
    pub involved: bool,
    /// Whether the current leg's request has been written to this workload.
    pub requested: bool,
    /// What someone else has done to the workload.
    pub interference: Option<String>,
    /// Whether someone else has replaced our images, in which case we leave the workload alone.
    pub taken_over: bool,
    /// This round's latest request to the workload.
    pub request: Option<RequestAnnotation>,
    /// Whether `request` asks for the new images.
    upgrading: bool,
    pub live: WorkloadWithPods<'a>,
    groups: Vec<RolloutPodGroup<'a>>,
    /// Why pods cannot be made or cannot start.
    obstacles: Vec<String>,
}

impl<'a> Rollout<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        entry: &'a WorkloadUpgrade,
        plan: &RoundPlan,
        leg: Option<&RequestAnnotation>,
    ) -> Option<Self> {
        let live = WorkloadWithPods::find(snapshot, &entry.id)?;
        let (controller, id) = (live.controller, entry.id.to_string());
        let planned = plan.target_state.get::<WorkloadsPlan>();
        let original = planned.original_images.get(&id).cloned().unwrap_or_default();
        let request = RequestAnnotation::on(&controller.metadata)
            .filter(|request| leg.is_some_and(|leg| leg.same_round(request)));
        let runs = |pod: &Pod, images: &Images| {
            images.iter().all(|(name, it)| pod.summary.images.get(name) == Some(it))
        };
        let upgrading = request.as_ref().is_some_and(|it| it.direction == Direction::Upgrade);
        let stored = entry.current_images(controller);
        let replaced = request
            .as_ref()
            .map(|it| &it.target_state.get::<WorkloadRequest>().replaced)
            .filter(|it| !it.is_empty());
        let is_new = |pod: &Pod| match replaced {
            _ if request.is_some() && runs(pod, &stored) => upgrading,
            Some(replaced) if runs(pod, replaced) => !upgrading,
            _ if runs(pod, &entry.images) => true,
            _ if runs(pod, &original) => false,
            // An admission webhook may have rewritten the pod's images, so go by its revision.
            _ if planned.revisions.get(&id) == Some(&pod.summary.revision) => false,
            _ => upgrading || stored == original,
        };
        let groups = live
            .running_pods()
            .map(|it| RolloutPodGroup { pod: it.pod, count: it.count(), new: is_new(it.pod) })
            .collect();
        let sent = if upgrading { &entry.images } else { &original };
        let change = ownership::image_change(controller, entry, sent, request.as_ref());
        let had = plan.inventory.as_ref().and_then(|it| it.of_kind(WORKLOAD).get(&id));
        let recreated =
            had.is_some_and(|it| !it.uid.is_empty() && it.uid != controller.metadata.uid);
        Some(Self {
            taken_over: change.as_ref().is_some_and(|change| !change.undone),
            interference: (recreated.then(|| format!("{id} was deleted and made anew")))
                .or(change.map(|change| change.message))
                .or(controller.spec.paused.then(|| format!("someone else paused {id}"))),
            involved: request.is_some() || leg.is_none_or(|it| it.direction == Direction::Upgrade),
            requested: request.as_ref().zip(leg).is_some_and(|(it, leg)| it.step == leg.step),
            obstacles: obstacles(snapshot, live),
            entry,
            controller,
            original,
            stored,
            request,
            upgrading,
            live,
            groups,
        })
    }

    fn count(&self, wanted: impl Fn(&RolloutPodGroup) -> bool) -> u32 {
        self.groups.iter().filter(|it| wanted(it)).map(|it| it.count).fold(0, u32::saturating_add)
    }

    fn ready(&self, new: bool) -> u32 {
        self.count(|it| it.new == new && it.pod.summary.ready && !it.pod.summary.terminating)
    }

    pub fn outgoing_pods(&self) -> Option<String> {
        let outgoing = self.count(|group| group.new != self.upgrading);
        (outgoing > 0).then(|| format!("{outgoing} old pods still run"))
    }

    fn waiting_for(&self) -> Option<String> {
        unfinished(self.live).or_else(|| self.outgoing_pods())
    }

    /// A paused workload counts as converged: it will get no further, and must not block the rest.
    pub fn converged(&self) -> bool {
        self.controller.spec.paused || self.waiting_for().is_none()
    }

    pub fn updated_and_available(&self) -> u32 {
        let ready = self.ready(true).min(self.live.desired());
        // Only the controller knows which pods have been ready for `minReadySeconds`.
        let available = self.controller.status.available_replicas.saturating_sub(self.ready(false));
        if self.controller.spec.min_ready_seconds == 0 { ready } else { ready.min(available) }
    }

    fn stored_images(&self) -> String {
        Vec::from_iter(self.stored.values().cloned()).join(", ")
    }

    /// A message, if an admission webhook has put back the images that our request was to replace.
    pub fn refused_by_admission(&self) -> Option<String> {
        // After an upgrade that changed nothing, the rollback is expected to change nothing.
        let kept = self.requested
            && self.request.as_ref()?.target_state.get::<WorkloadRequest>().replaced == self.stored
            && (self.upgrading || self.stored != self.original);
        let (id, images) = (&self.entry.id, self.stored_images());
        kept.then(|| format!("{id}: the API server kept {images} in place of what we sent"))
    }

    /// A message, if an admission webhook has rewritten an image in our request.
    pub fn rewritten(&self) -> Option<String> {
        let sent = if self.upgrading { &self.entry.images } else { &self.original };
        let (sent, stored) = sent.values().zip(self.stored.values()).find(|(a, b)| a != b)?;
        Some(format!("{}: the API server stored {sent} as {stored}", self.entry.id))
    }

    /// Tells the user the original images, if the drill stops with this workload upgraded.
    pub fn original_images_note(&self) -> Option<String> {
        let images = self.original.iter().map(|(container, image)| format!("{container}={image}"));
        let images = Vec::from_iter(images).join(" ");
        self.upgrading.then(|| format!("{} stays upgraded, and had {images}", self.entry.id))
    }

    pub fn missed_deadline_condition(&self) -> Option<&Condition> {
        missed_deadline_condition(self.controller)
    }

    pub fn missed_deadline(&self) -> Option<String> {
        let current = self.requested && self.live.status_is_current();
        let stale =
            &self.request.as_ref().filter(|_| current)?.target_state.get::<WorkloadRequest>().stale;
        let condition =
            self.missed_deadline_condition().filter(|it| !stale.contains(&it.fingerprint()))?;
        let reasons = [condition.describe()].into_iter().chain(self.obstacles.clone());
        Some(format!("{}: {}", self.entry.id, reasons.collect::<Vec<_>>().join("; ")))
    }

    /// A StatefulSet waits forever for a broken pod, even one of the revision that it is leaving.
    pub fn delete_blocking_pod(&self) -> Option<Write> {
        let rolling_back = self.requested && !self.upgrading;
        // Deleted any sooner, the pod would be made again from the abandoned revision.
        let seen = self.live.status_is_current();
        if !(self.entry.id.kind == WorkloadKind::StatefulSet && rolling_back && seen) {
            return None;
        }
        let mut new_pods = self.groups.iter().filter(|it| it.new).map(|it| it.pod);
        let meta = &new_pods.find(|it| !it.summary.ready && !it.summary.terminating)?.metadata;
        Some(Write::Delete {
            source: Source::workload_pods(&self.entry.id, &self.controller.spec.selector),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        })
    }

    pub fn recreate_mix(&self) -> Option<OldAndNewPods> {
        (self.controller.spec.strategy.kind == "Recreate").then(|| OldAndNewPods {
            original: self.count(|group| !group.new) > 0,
            updated: self.count(|group| group.new) > 0,
            any_ready: self.ready(true).max(self.ready(false)) > 0,
        })
    }

    pub fn component(&self) -> ComponentStatus {
        let waiting = self.waiting_for();
        let obstacles = self.obstacles.clone();
        let degraded = !obstacles.is_empty() || self.missed_deadline().is_some();
        let pending = if self.involved && !self.requested || self.outgoing_pods().is_some() {
            Some(PendingReason::Behind(self.entry.images.keys().cloned().collect()))
        } else {
            let reason =
                if degraded { PendingReason::Degraded } else { PendingReason::Progressing };
            waiting.is_some().then_some(reason)
        };
        let reasons = Vec::from_iter(waiting.iter().cloned().chain(obstacles));
        ComponentStatus {
            name: self.entry.id.to_string(),
            counted: true,
            version: Some(self.stored_images()),
            updated: self.upgrading && waiting.is_none(),
            updating: self.requested && waiting.is_some(),
            available: Some(self.ready(true).max(self.ready(false)) > 0),
            degraded: Some(degraded),
            progressing: Some(waiting.is_some()),
            message: truncate(&join_first(&reasons, 4, "; ")),
            pending,
            since: None,
        }
    }
}
