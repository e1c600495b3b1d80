//! One workload on its way to new images, or back.

use super::{Images, controller, images_of};
use crate::{
    config::{Workload, WorkloadId, WorkloadKind},
    drill::{
        objects::{Condition, Controller, FailedCreate, Pod, ordinal},
        snapshot::{Snapshot, Source},
        state::{Component, Direction, Lag, Mark, Plan, PodMix},
        target::Write,
        text::{clip, some_of},
    },
};

pub fn desired(kind: WorkloadKind, controller: &Controller) -> u32 {
    match kind {
        WorkloadKind::DaemonSet => controller.status.desired_number_scheduled,
        _ => controller.spec.replicas.unwrap_or(1),
    }
}

/// What `kubectl rollout status` would be waiting for.
pub fn unfinished(kind: WorkloadKind, controller: &Controller) -> Option<String> {
    let (status, desired) = (&controller.status, desired(kind, controller));
    let available = if kind == WorkloadKind::StatefulSet {
        status.ready_replicas
    } else {
        status.available_replicas
    };
    if status.observed_generation < controller.metadata.generation {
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

/// The workload's own pods that are neither Succeeded nor Failed, by shape. Its selector may match others.
pub fn running_pods<'a>(
    snapshot: &'a Snapshot,
    id: &'a WorkloadId,
) -> impl Iterator<Item = (&'a Pod, usize)> {
    snapshot.pod_groups(id).filter(|(pod, _)| {
        let owner = &pod.shape.owner;
        let owned = match id.kind {
            WorkloadKind::Deployment => {
                owner.kind == "ReplicaSet"
                    && owner.name.rsplit_once('-').is_some_and(|(name, _)| name == id.name)
            }
            kind => owner.kind == kind.name() && owner.name == id.name,
        };
        owned && pod.shape.runs
    })
}

/// The controller's last word on why it is short of pods, while it is.
fn failed_create<'a>(
    snapshot: &'a Snapshot,
    id: &WorkloadId,
    controller: &Controller,
) -> Option<&'a FailedCreate> {
    snapshot
        .all::<FailedCreate>(&Source::FailedCreates(id.namespace.clone()))
        .filter(|event| event.involved_object.uid == controller.metadata.uid)
        .max_by_key(|event| ordinal(&event.metadata.resource_version))
        .filter(|_| controller.status.replicas < desired(id.kind, controller))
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
        let controller = controller(snapshot, &entry.id)?;
        let id = entry.id.to_string();
        let original = plan.baseline.get(&id).cloned().unwrap_or_default();
        let mark = Mark::on(&controller.metadata)
            .filter(|mark| leg.is_some_and(|leg| leg.same_round(mark)));
        let runs = |pod: &Pod, images: &Images| {
            images.iter().all(|(name, it)| pod.shape.images.get(name) == Some(it))
        };
        // An admission webhook may rewrite a pod's images; then only its revision tells.
        let is_new = |pod: &Pod| {
            runs(pod, &entry.images)
                || !runs(pod, &original) && plan.revisions.get(&id) != Some(&pod.shape.revision)
        };
        let groups = running_pods(snapshot, &entry.id)
            .map(|(pod, count)| Group {
                pod,
                count: u32::try_from(count).unwrap_or(u32::MAX),
                new: is_new(pod),
            })
            .collect();
        Some(Self {
            involved: mark.is_some() || leg.is_none_or(|leg| leg.direction == Direction::Upgrade),
            requested: mark.as_ref().zip(leg).is_some_and(|(mark, leg)| mark.step == leg.step),
            entry,
            controller,
            original,
            mark,
            groups,
            failed_create: failed_create(snapshot, &entry.id, controller),
        })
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

    fn desired(&self) -> u32 {
        desired(self.entry.id.kind, self.controller)
    }

    fn waiting_for(&self) -> Option<String> {
        unfinished(self.entry.id.kind, self.controller).or_else(|| {
            let outgoing = self.count(|group| group.new != self.heading_for_new());
            (outgoing > 0).then(|| format!("{outgoing} old pods still run"))
        })
    }

    pub fn converged(&self) -> bool {
        self.waiting_for().is_none()
    }

    pub fn updated_and_available(&self) -> u32 {
        let ready = self.ready(true).min(self.desired());
        match self.controller.spec.min_ready_seconds {
            0 => ready,
            // Only the controller knows which pods have been ready for long enough.
            _ => ready
                .min(self.controller.status.available_replicas.saturating_sub(self.ready(false))),
        }
    }

    pub fn foreign_change(&self) -> Option<String> {
        let expected = if self.heading_for_new() { &self.entry.images } else { &self.original };
        let found = images_of(self.controller, self.entry);
        let (container, image) =
            expected.iter().find(|(name, image)| found.get(*name) != Some(image))?;
        let who = self.controller.image_managers.get(container);
        let who = who.map_or_else(
            || "someone else".to_owned(),
            |manager| format!("field manager {manager}"),
        );
        let theirs = found.get(container).map_or("nothing", String::as_str);
        let id = &self.entry.id;
        Some(format!(
            "{who} changed container {container} of {id} from {image} to {theirs}; it is left as it is"
        ))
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
        let current =
            self.controller.status.observed_generation >= self.controller.metadata.generation;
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
        let seen =
            self.controller.status.observed_generation >= self.controller.metadata.generation;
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
        let outgoing = self.count(|group| group.new != self.heading_for_new()) > 0;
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
