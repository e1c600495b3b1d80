//! One workload on its way to new images, or back.

use super::{Images, images_of, ownership};
use crate::{
    config::{Workload, WorkloadKind},
    drill::{
        health::workloads::LiveWorkload,
        objects::{Condition, Controller, FailedCreate, Pod, ordinal},
        snapshot::{Snapshot, Source},
        state::{Component, Direction, Lag, Mark, Plan, PodMix},
        target::Write,
        text::{clip, some_of},
    },
};

/// What `kubectl rollout status` would be waiting for.
pub fn unfinished(live: LiveWorkload) -> Option<String> {
    let (kind, status, desired) = (live.id.kind, &live.controller.status, live.desired());
    let available = if kind == WorkloadKind::StatefulSet {
        status.ready_replicas
    } else {
        status.available_replicas
    };
    if !live.status_is_current() {
        Some("its controller has not seen the latest change".to_owned())
    } else if status.updated_replicas < desired {
        Some(format!("{} of {desired} pods are updated", status.updated_replicas))
    } else if kind == WorkloadKind::Deployment && status.replicas > status.updated_replicas {
        Some(format!("{} old pods remain", status.replicas - status.updated_replicas))
    } else if available < desired
        || kind == WorkloadKind::Deployment && available < status.updated_replicas
    {
        Some(format!("{available} of {desired} pods are available"))
    } else if status.current_revision != status.update_revision {
        Some(format!("revision {} is not current yet", status.update_revision))
    } else {
        None
    }
}

/// The controller's last word on why it is short of pods, while it is.
fn failed_create<'a>(snapshot: &'a Snapshot, live: LiveWorkload) -> Option<&'a FailedCreate> {
    let LiveWorkload { id, controller, .. } = live;
    snapshot
        .all::<FailedCreate>(&Source::FailedCreates(id.namespace.clone()))
        .filter(|event| event.involved_object.uid == controller.metadata.uid)
        .max_by_key(|event| ordinal(&event.metadata.resource_version))
        .filter(|_| controller.status.replicas < live.desired())
}

struct Group<'a> {
    pod: &'a Pod,
    count: u32,
    /// Made from the new images.
    new: bool,
}

pub struct Rollout<'a> {
    pub entry: &'a Workload,
    pub controller: &'a Controller,
    pub original: Images,
    /// The leg has to change this workload.
    pub involved: bool,
    /// It has been changed for this leg.
    pub requested: bool,
    /// What someone else has done to it.
    pub interference: Option<String>,
    /// Its images are someone else's by now, so we leave it alone.
    pub taken_over: bool,
    live: LiveWorkload<'a>,
    /// This round's latest request to it.
    mark: Option<Mark>,
    groups: Vec<Group<'a>>,
    failed_create: Option<&'a FailedCreate>,
}

impl<'a> Rollout<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        entry: &'a Workload,
        plan: &Plan,
        leg: Option<&Mark>,
    ) -> Option<Self> {
        let live = LiveWorkload::find(snapshot, &entry.id)?;
        let (controller, id) = (live.controller, entry.id.to_string());
        let original = plan.baseline.get(&id).cloned().unwrap_or_default();
        let mark = Mark::on(&controller.metadata)
            .filter(|mark| leg.is_some_and(|leg| leg.same_round(mark)));
        let runs = |pod: &Pod, images: &Images| {
            images.iter().all(|(name, it)| pod.shape.images.get(name) == Some(it))
        };
        let upgraded = mark.as_ref().is_some_and(|mark| mark.direction == Direction::Upgrade);
        let (stored, replaced) =
            (images_of(controller, entry), mark.as_ref().map(|it| &it.replaced));
        let is_new = |pod: &Pod| match replaced.filter(|images| !images.is_empty()) {
            _ if mark.is_some() && runs(pod, &stored) => upgraded,
            Some(replaced) if runs(pod, replaced) => !upgraded,
            _ if runs(pod, &entry.images) => true,
            _ if runs(pod, &original) => false,
            // Admission may rewrite a pod's images too. Then its revision tells, unless that has changed.
            _ => {
                plan.revisions.get(&id) != Some(&pod.shape.revision)
                    && (upgraded || stored == original)
            }
        };
        let groups = live
            .running_pods()
            .map(|group| Group { pod: group.pod, count: group.count(), new: is_new(group.pod) })
            .collect();
        let sent = if upgraded { &entry.images } else { &original };
        let change = ownership::image_change(controller, entry, sent, mark.as_ref());
        let had = plan.inventory.as_ref().and_then(|inventory| inventory.workloads.get(&id));
        let recreated =
            had.is_some_and(|it| !it.uid.is_empty() && it.uid != controller.metadata.uid);
        let taken_over = change.as_ref().is_some_and(|change| !change.undone);
        let interference = (recreated.then(|| format!("{id} was deleted and made anew")))
            .or(change.map(|change| change.message))
            .or(controller.spec.paused.then(|| format!("someone else paused {id}")));
        Some(Self {
            interference,
            taken_over,
            live,
            involved: mark.is_some() || leg.is_none_or(|leg| leg.direction == Direction::Upgrade),
            requested: mark.as_ref().zip(leg).is_some_and(|(mark, leg)| mark.step == leg.step),
            entry,
            controller,
            original,
            mark,
            groups,
            failed_create: failed_create(snapshot, live),
        })
    }

    /// Whether it bears a request of this round.
    pub fn is_marked(&self) -> bool {
        self.mark.is_some()
    }

    fn heading_for_new(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.direction == Direction::Upgrade)
    }

    fn count(&self, wanted: impl Fn(&Group) -> bool) -> u32 {
        self.groups
            .iter()
            .filter(|group| wanted(group))
            .map(|group| group.count)
            .fold(0, u32::saturating_add)
    }

    fn ready(&self, new: bool) -> u32 {
        self.count(|group| {
            group.new == new && group.pod.shape.ready && !group.pod.shape.terminating
        })
    }

    pub fn outgoing_pods(&self) -> Option<String> {
        let outgoing = self.count(|group| group.new != self.heading_for_new());
        (outgoing > 0).then(|| format!("{outgoing} old pods still run"))
    }

    fn waiting_for(&self) -> Option<String> {
        unfinished(self.live).or_else(|| self.outgoing_pods())
    }

    /// One that is paused will get no further, and must not hold up the rest.
    pub fn converged(&self) -> bool {
        self.controller.spec.paused || self.waiting_for().is_none()
    }

    pub fn updated_and_available(&self) -> u32 {
        let ready = self.ready(true).min(self.live.desired());
        match self.controller.spec.min_ready_seconds {
            0 => ready,
            // Only the controller knows which pods have been ready for long enough.
            _ => ready
                .min(self.controller.status.available_replicas.saturating_sub(self.ready(false))),
        }
    }

    /// Admission has turned our request back into the images that it was to replace.
    pub fn refused_by_admission(&self) -> Option<String> {
        let (mark, stored) = (self.mark.as_ref()?, images_of(self.controller, self.entry));
        let images = stored.values().cloned().collect::<Vec<_>>().join(", ");
        // After an upgrade that changed nothing, neither does its rollback.
        let kept = self.requested
            && mark.replaced == stored
            && (self.heading_for_new() || stored != self.original);
        kept.then(|| {
            format!("{}: the API server kept {images} in place of what we sent", self.entry.id)
        })
    }

    /// Says so if admission has rewritten our request.
    pub fn rewritten(&self) -> Option<String> {
        let sent = if self.heading_for_new() { &self.entry.images } else { &self.original };
        let stored = images_of(self.controller, self.entry);
        let (sent, stored) =
            sent.values().zip(stored.values()).find(|(sent, stored)| sent != stored)?;
        Some(format!("{}: the API server stored {sent} as {stored}", self.entry.id))
    }

    /// For a drill that stops with this workload on its new images.
    pub fn way_back(&self) -> Option<String> {
        let images: Vec<_> =
            self.original.iter().map(|(container, image)| format!("{container}={image}")).collect();
        self.heading_for_new()
            .then(|| format!("{} stays upgraded, and had {}", self.entry.id, images.join(" ")))
    }

    pub fn missed_deadline_condition(&self) -> Option<&Condition> {
        let condition = self.controller.status.conditions.when("Progressing", false);
        condition.filter(|condition| condition.reason == "ProgressDeadlineExceeded")
    }

    pub fn missed_deadline(&self) -> Option<String> {
        let mark = self.mark.as_ref().filter(|_| self.requested)?;
        let current = self.live.status_is_current();
        let condition = self.missed_deadline_condition();
        let condition = condition
            .filter(|condition| current && !mark.stale.contains(&condition.fingerprint()))?;
        let reasons = [condition.words()].into_iter().chain(self.obstacles());
        Some(format!("{}: {}", self.entry.id, reasons.collect::<Vec<_>>().join("; ")))
    }

    /// Why pods cannot be made or cannot start.
    fn obstacles(&self) -> Vec<String> {
        let refused =
            self.controller.status.conditions.when("ReplicaFailure", true).map(Condition::words);
        let stuck = self.groups.iter().filter_map(|Group { pod, count, .. }| {
            let (reason, name, message) =
                (pod.shape.trouble.as_ref()?, &pod.metadata.name, &pod.trouble_message);
            let others =
                if *count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            Some(format!("pod {name}{others}: {reason}: {message}"))
        });
        let told = self.failed_create.map(|event| format!("FailedCreate: {}", event.message));
        refused.into_iter().chain(told).chain(stuck).collect()
    }

    /// A StatefulSet waits for ever for a broken pod, even of the revision that it is leaving.
    pub fn unstick(&self) -> Option<Write> {
        let rolling_back = self.requested && !self.heading_for_new();
        // Deleted any sooner, the pod would be made again from the abandoned revision.
        let seen = self.live.status_is_current();
        if !(self.entry.id.kind == WorkloadKind::StatefulSet && rolling_back && seen) {
            return None;
        }
        let blocking = self
            .groups
            .iter()
            .find(|it| it.new && !it.pod.shape.ready && !it.pod.shape.terminating)?;
        let meta = &blocking.pod.metadata;
        Some(Write::DeletePod {
            source: Source::Pods(self.entry.id.clone(), self.controller.spec.selector.query()),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
        })
    }

    pub fn recreate_mix(&self) -> Option<PodMix> {
        (self.controller.spec.strategy.kind == "Recreate").then(|| PodMix {
            original: self.count(|group| !group.new) > 0,
            updated: self.count(|group| group.new) > 0,
            any_ready: self.ready(true).max(self.ready(false)) > 0,
        })
    }

    pub fn component(&self) -> Component {
        let waiting = self.waiting_for();
        let obstacles = self.obstacles();
        let degraded = !obstacles.is_empty() || self.missed_deadline().is_some();
        let outgoing = self.outgoing_pods().is_some();
        let lag = if self.involved && !self.requested || outgoing {
            Some(Lag::Behind(self.entry.images.keys().cloned().collect()))
        } else {
            waiting.as_ref().map(|_| if degraded { Lag::Degraded } else { Lag::Progressing })
        };
        let images: Vec<_> = images_of(self.controller, self.entry).into_values().collect();
        Component {
            name: self.entry.id.to_string(),
            counted: true,
            version: Some(images.join(", ")),
            updated: self.heading_for_new() && waiting.is_none(),
            updating: self.requested && waiting.is_some(),
            available: Some(self.ready(true).max(self.ready(false)) > 0),
            degraded: Some(degraded),
            progressing: Some(waiting.is_some()),
            message: clip(&some_of(
                &waiting.into_iter().chain(obstacles).collect::<Vec<_>>(),
                4,
                "; ",
            )),
            lag,
            since: None,
        }
    }
}
