//! The cluster-version operator: it decides on requests, and updates operators stage by stage.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::operators::{STAGES, operator_names};
use super::releases::{Release, UpdateDecision};
use super::world::{ChangeTopic, World};
use crate::sim::clock::digest;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;

const HISTORY_LIMIT: usize = 100;

struct VersionOperator {
    world: Arc<World>,
    desired: Release,
    /// The last release that was completed.
    applied: String,
    /// Newest first.
    history: Vec<Value>,
    /// The stage being applied; past the last when there is nothing to do.
    stage: usize,
    /// Why the current spec is invalid or refused, or else `Stay`.
    rejection: UpdateDecision,
    observed_generation: i64,
}

/// The part of the status that can change while the spec stays the same.
#[derive(PartialEq)]
struct UpdateProgress {
    waiting_on: Vec<&'static str>,
    done: usize,
    failure: Option<(&'static str, String)>,
}

pub async fn run(world: Arc<World>) {
    let kinds = [Kind::ClusterVersion, Kind::ClusterOperator];
    let mut wakeup = world.wakeup(&[ChangeTopic::OperatorTargets], &kinds);
    let mut random = world.setup.random_stream("version operator");
    let mut operator = VersionOperator::new(world.clone());
    let mut decided_generation = 1;
    let mut decision_due: Option<Instant> = None;
    let mut reported = None;
    loop {
        if let Some(object) = world.get_unscoped(Kind::ClusterVersion, "version") {
            let generation = object["metadata"]["generation"].int();
            if generation != decided_generation
                && wakeup.is_due(*decision_due.get_or_insert_with(|| random.deadline(2.0..8.0)))
            {
                operator.handle_update_request(&object["spec"]["desiredUpdate"], generation);
                decided_generation = generation;
                decision_due = None;
                reported = None;
            }
            let progress = operator.advance_stages();
            if reported.as_ref() != Some(&progress) {
                let show = |object: &mut Value| operator.write_status(object, &progress);
                world.update_status(Kind::ClusterVersion, &object, show).await;
                reported = Some(progress);
            }
        }
        wakeup.wait().await;
    }
}

impl VersionOperator {
    fn new(world: Arc<World>) -> Self {
        let mut operator = Self {
            world,
            desired: Release::first(),
            applied: String::new(),
            history: Vec::new(),
            stage: 0,
            rejection: UpdateDecision::Stay,
            observed_generation: 1,
        };
        operator.begin_update(Release::first(), false);
        operator.complete_update();
        operator
    }

    fn handle_update_request(&mut self, request: &Value, generation: i64) {
        let releases = &self.world.releases;
        let payloads = self.world.setup.payloads;
        let decision = releases.lock().judge(request, &self.desired, &self.history, payloads);
        if matches!(decision, UpdateDecision::Stay | UpdateDecision::Accept(_)) {
            self.observed_generation = generation;
        }
        self.rejection = match decision {
            UpdateDecision::Accept(release) => {
                self.begin_update(release, request["force"] != true);
                UpdateDecision::Stay
            }
            other => other,
        };
    }

    fn begin_update(&mut self, release: Release, verified: bool) {
        let now = self.world.clock.timestamp();
        // An abandoned update gets a completion time too, but stays Partial.
        if let Some(last) = self.history.first_mut().filter(|last| last["state"] == "Partial") {
            last.put("completionTime", now.as_str());
        }
        let entry = json!({
            "state": "Partial", "version": release.version, "image": release.image,
            "startedTime": now, "completionTime": null, "verified": verified,
        });
        self.history.insert(0, entry);
        self.history.truncate(HISTORY_LIMIT);
        self.desired = release;
        self.stage = 0;
    }

    fn complete_update(&mut self) {
        if let Some(entry) = self.history.first_mut() {
            entry.put("state", "Completed");
            entry.put("completionTime", self.world.clock.timestamp());
        }
        self.applied = self.desired.version.clone();
        self.stage = STAGES.len();
    }

    fn advance_stages(&mut self) -> UpdateProgress {
        while let Some(stage) = STAGES.get(self.stage) {
            let mut waiting_on = stage.operators.to_vec();
            waiting_on.retain(|name| {
                !self.world.request_version(name, &self.desired.version)
                    || self.operator_failure(name).is_some()
            });
            if !waiting_on.is_empty() {
                let reached = STAGES.iter().take(self.stage + 1).map(|stage| stage.operators.len());
                let done = reached.sum::<usize>() - waiting_on.len();
                let failure = waiting_on.iter().find_map(|name| self.operator_failure(name));
                return UpdateProgress { waiting_on, done, failure };
            }
            self.stage += 1;
            if self.stage == STAGES.len() {
                self.complete_update();
            }
        }
        let failure = operator_names().find_map(|name| self.operator_failure(name));
        UpdateProgress { waiting_on: Vec::new(), done: 0, failure }
    }

    fn operator_failure(&self, name: &str) -> Option<(&'static str, String)> {
        let operator = self.world.get_unscoped(Kind::ClusterOperator, name)?;
        let (reason, state) = if operator.condition("Available")["status"] == "False" {
            ("ClusterOperatorNotAvailable", "not available")
        } else {
            operator.is("Degraded").then_some(("ClusterOperatorDegraded", "degraded"))?
        };
        Some((reason, format!("Cluster operator {name} is {state}")))
    }

    fn write_status(&self, object: &mut Value, progress: &UpdateProgress) {
        let Release { version, image, .. } = &self.desired;
        let updates = self.world.releases.lock().updates_from(&self.desired);
        let updates = (!updates.is_empty()).then(|| updates.iter().map(Release::json).collect());
        let status = object.path_mut(&["status"]);
        *status.path_mut(&["availableUpdates"]) = updates.unwrap_or(Value::Null);
        status.put("desired", self.desired.json());
        status.put("history", self.history.clone());
        status.put("observedGeneration", self.observed_generation);
        status.put("versionHash", digest(image, 12));

        let mut conditions = self.world.conditions_of(object);
        conditions.set("RetrievedUpdates", true, "", "");
        if let UpdateDecision::Refuse { reason, message } = &self.rejection {
            conditions.set("ReleaseAccepted", false, reason, message);
        } else {
            let loaded = format!("Payload loaded version={version:?} image={image:?}");
            conditions.set("ReleaseAccepted", true, "PayloadLoaded", &loaded);
        }
        conditions.set("Available", true, "", &format!("Done applying {}", self.applied));
        match &progress.failure {
            Some((reason, message)) => conditions.set("Failing", true, reason, message),
            None => conditions.set("Failing", false, "", ""),
        }
        let updating = !progress.waiting_on.is_empty();
        let (reason, message) = self.progressing_reason(progress);
        conditions.set("Progressing", updating, reason, &message);
        if let UpdateDecision::Invalid(why) = &self.rejection {
            conditions.set("Invalid", true, "InvalidClusterVersion", why);
        } else {
            conditions.remove("Invalid");
        }
        if updating {
            let busy = "An update is already in progress";
            conditions.set("Upgradeable", false, "ClusterVersionUpdating", busy);
        } else {
            conditions.remove("Upgradeable");
        }
    }

    fn progressing_reason(&self, progress: &UpdateProgress) -> (&str, String) {
        let UpdateProgress { waiting_on, done, failure } = progress;
        let version = &self.desired.version;
        let total = operator_names().count();
        match (waiting_on.len(), failure) {
            (0, _) if matches!(self.rejection, UpdateDecision::Invalid(_)) => {
                let message = format!("Stopped at {version}: the cluster version is invalid");
                ("InvalidClusterVersion", message)
            }
            (0, _) => ("", format!("Cluster version is {version}")),
            (_, Some((reason, why))) => (reason, format!("Unable to apply {version}: {why}")),
            (count, None) => {
                let percent = done * 100 / total;
                let names = waiting_on.join(", ");
                let message = format!(
                    "Working towards {version}: {done} of {total} done ({percent}% complete), \
                     waiting on {names}"
                );
                let one = count == 1;
                (if one { "ClusterOperatorUpdating" } else { "ClusterOperatorsUpdating" }, message)
            }
        }
    }
}
