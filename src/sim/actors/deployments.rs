//! The Deployment controller: RollingUpdate and Recreate, over ReplicaSets.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::wakeup::Wakeup;
use super::workload_objects::{
    count, is_available, new_status, owner_references, replicas, resolve_count, template_hash,
};
use super::world::World;
use crate::sim::clock::{SeededRandom, after};
use crate::sim::json::{Key, ObjectJsonExt};
use crate::sim::kinds::Kind;

const REVISION: &str = "deployment.kubernetes.io/revision";
const HASH: &str = "pod-template-hash";

struct ReplicaSetView {
    object: Arc<Value>,
    revision: u32,
    wanted: i64,
    /// Pods that are not terminating.
    present: i64,
    available: i64,
    has_pods: bool,
}

impl ReplicaSetView {
    fn new(world: &World, object: Arc<Value>) -> Self {
        let pods = world.owned_by(Kind::Pod, &object);
        let revision = object["metadata"]["annotations"][REVISION].text().parse().unwrap_or(0);
        let (wanted, available) = (replicas(&object), count(&pods, is_available));
        let present = count(&pods, |pod| !pod.terminating());
        Self { object, revision, wanted, present, available, has_pods: !pods.is_empty() }
    }
}

struct ReplicaSets<'a> {
    deployment: &'a Value,
    hash: String,
    new: Option<ReplicaSetView>,
    old: Vec<ReplicaSetView>,
}

/// A rollout's template hash, and its counts of new, old and available pods.
type RolloutProgress = (String, i64, i64, i64);

pub struct DeploymentController {
    random: SeededRandom,
    /// The last progress of each Deployment, and the deadline for further progress.
    deadlines: BTreeMap<Key, (RolloutProgress, Instant)>,
}

impl DeploymentController {
    pub fn new(world: &World) -> Self {
        Self { random: world.setup.random_stream("deployments"), deadlines: BTreeMap::new() }
    }

    pub async fn reconcile(&mut self, world: &World, deployment: &Value, wakeup: &mut Wakeup) {
        let rollout = ReplicaSets::new(world, deployment);
        let progressing = self.progressing_reason(&rollout, wakeup);
        rollout.publish_status(world, progressing).await;
        if deployment["spec"]["paused"] != true {
            rollout.scale_replica_sets(world).await;
        }
    }

    /// Moves the progress deadline, and returns the reason for the Progressing condition.
    fn progressing_reason(&mut self, rollout: &ReplicaSets, wakeup: &mut Wakeup) -> &'static str {
        let ReplicaSets { deployment, hash, .. } = rollout;
        let (updated, ready) = (rollout.updated_replicas(), rollout.sum(|set| set.available));
        let old = rollout.sum(|set| set.present) - updated;
        let seconds = deployment["spec"]["progressDeadlineSeconds"].as_f64().unwrap_or(600.0);
        let now = (hash.clone(), updated, old, ready);
        let fresh = after(self.random.at_pace(seconds));
        let (last, due) = self.deadlines.entry(deployment.key()).or_insert((now.clone(), fresh));
        let same_template = last.0 == *hash;
        if !same_template || updated > last.1 || old < last.2 || ready > last.3 {
            *due = fresh;
        }
        *last = now;
        // Once a rollout is complete, the loss of a pod does not reopen it.
        let was_complete = same_template
            && deployment.condition("Progressing")["reason"] == "NewReplicaSetAvailable";
        if old == 0 && (was_complete || updated == replicas(deployment) && ready == updated) {
            "NewReplicaSetAvailable"
        } else if deployment["spec"]["paused"] != true && wakeup.is_due(*due) {
            "ProgressDeadlineExceeded"
        } else {
            "ReplicaSetUpdated"
        }
    }
}

impl<'a> ReplicaSets<'a> {
    fn new(world: &World, deployment: &'a Value) -> Self {
        let hash = template_hash(deployment);
        let sets = world.owned_by(Kind::ReplicaSet, deployment);
        let sets = sets.into_iter().map(|set| ReplicaSetView::new(world, set));
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            sets.partition(|set| set.object.label(HASH) == hash);
        old.sort_by_key(|set| set.revision);
        Self { deployment, hash, new: new.pop(), old }
    }

    fn sum(&self, measure: fn(&ReplicaSetView) -> i64) -> i64 {
        self.new.iter().chain(&self.old).map(measure).sum()
    }

    fn updated_replicas(&self) -> i64 {
        self.new.as_ref().map_or(0, |set| set.present)
    }

    fn uses_recreate(&self) -> bool {
        self.deployment["spec"]["strategy"]["type"] == "Recreate"
    }

    fn revision(&self) -> String {
        let next = self.old.last().map_or(0, |set| set.revision).saturating_add(1);
        self.new.as_ref().map_or(0, |set| set.revision).max(next).to_string()
    }

    /// The most pods that may exist, and the fewest that must be available.
    fn pod_bounds(&self) -> (i64, i64) {
        let desired = replicas(self.deployment);
        if self.uses_recreate() {
            return (desired, desired);
        }
        let rolling = &self.deployment["spec"]["strategy"]["rollingUpdate"];
        let surge = resolve_count(&rolling["maxSurge"], desired, true).unwrap_or((desired + 3) / 4);
        let gap = resolve_count(&rolling["maxUnavailable"], desired, false).unwrap_or(desired / 4);
        (desired + surge, desired - gap.max(i64::from(surge == 0)))
    }

    async fn scale_replica_sets(&self, world: &World) {
        if self.uses_recreate() && self.old.iter().any(|set| set.wanted > 0 || set.has_pods) {
            for set in &self.old {
                scale_replica_set(world, set, 0).await;
            }
            return;
        }
        let Some(new) = &self.new else {
            return world.create(Kind::ReplicaSet, self.new_replica_set()).await;
        };
        // Annotations are copied to the current ReplicaSet, and never taken off it.
        let mut annotations = self.deployment["metadata"]["annotations"].clone();
        annotations.put(REVISION, self.revision());
        let copy = |set: &mut Value| {
            json_patch::merge(set.path_mut(&["metadata", "annotations"]), &annotations);
        };
        let has = |(name, value): (&String, &Value)| {
            new.object["metadata"]["annotations"][name] == *value
        };
        if !annotations.fields().all(has) {
            world.update(Kind::ReplicaSet, &new.object, copy).await;
        }

        let (most, fewest) = self.pod_bounds();
        let total = self.sum(|set| set.wanted);
        let size = (new.wanted + (most - total).max(0)).min(replicas(self.deployment));
        if size != new.wanted {
            return scale_replica_set(world, new, size).await;
        }
        // Unavailable old pods are removed first, since that does not lower availability.
        let mut removable = total - fewest - (new.wanted - new.available);
        let mut spare = self.sum(|set| set.available.min(set.wanted)) - fewest;
        for set in &self.old {
            let broken = (set.wanted - set.available).min(removable).max(0);
            let working = (set.wanted - broken).min(spare).min(removable - broken).max(0);
            (removable, spare) = (removable - broken - working, spare - working);
            scale_replica_set(world, set, set.wanted - broken - working).await;
        }
    }

    fn new_replica_set(&self) -> Value {
        let deployment = self.deployment;
        let hash = self.hash.as_str();
        let (mut template, mut selector) =
            (deployment["spec"]["template"].clone(), deployment["spec"]["selector"].clone());
        *template.path_mut(&["metadata", "labels", HASH]) = hash.into();
        *selector.path_mut(&["matchLabels", HASH]) = hash.into();
        json!({
            "metadata": {
                "namespace": deployment["metadata"]["namespace"],
                "name": format!("{:.240}-{hash}", deployment.name()),
                "labels": template["metadata"]["labels"],
                "annotations": {REVISION: self.revision()},
                "ownerReferences": owner_references(Kind::Deployment, deployment),
            },
            "spec": {"replicas": 0, "selector": selector, "template": template},
        })
    }

    async fn publish_status(&self, world: &World, reason: &str) {
        let (present, ready) = (self.sum(|set| set.present), self.sum(|set| set.available));
        let counts = [
            ("replicas", present),
            ("updatedReplicas", self.updated_replicas()),
            ("readyReplicas", ready),
            ("availableReplicas", ready),
            ("unavailableReplicas", (self.sum(|set| set.wanted) - ready).max(0)),
        ];
        let status = new_status(self.deployment, &[], &counts);
        let late = reason == "ProgressDeadlineExceeded";
        let summary = match reason {
            "NewReplicaSetAvailable" => "has successfully progressed",
            _ if late => "has timed out progressing",
            _ => "is progressing",
        };
        let message = format!("ReplicaSet \"{}-{}\" {summary}.", self.deployment.name(), self.hash);
        let enough = ready >= self.pod_bounds().1;
        let why = if enough { "MinimumReplicasAvailable" } else { "MinimumReplicasUnavailable" };
        let shown = self.deployment;
        let progressing = self.deployment.condition("Progressing");
        if status.fields().all(|(field, value)| shown["status"][field] == *value)
            && shown["metadata"]["annotations"][REVISION] == self.revision()
            && shown.condition("Available")["reason"] == why
            && progressing["reason"] == reason
            && progressing["message"] == message
        {
            return;
        }
        let show = |deployment: &mut Value| {
            json_patch::merge(deployment.path_mut(&["status"]), &status);
            *deployment.path_mut(&["metadata", "annotations", REVISION]) = self.revision().into();
            let mut conditions = world.conditions_of(deployment);
            conditions.set("Available", enough, why, "");
            conditions.set("Progressing", !late, reason, &message);
        };
        world.update_status(Kind::Deployment, self.deployment, show).await;
    }
}

async fn scale_replica_set(world: &World, set: &ReplicaSetView, size: i64) {
    if size != set.wanted {
        let resize = |set: &mut Value| *set.path_mut(&["spec", "replicas"]) = size.into();
        world.update(Kind::ReplicaSet, &set.object, resize).await;
    }
}
