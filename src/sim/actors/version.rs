//! The cluster-version operator: it rules on requests, and walks the operators stage by stage.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    operators::STAGES,
    releases::{Release, Ruling},
    world::{Alarm, Topic, World},
};
use crate::sim::{
    clock::{Dice, digest},
    json::{Conditions, Json, key},
    kinds::Kind,
};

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
    /// An objection to the spec as it stands, or else `Stay`.
    objection: Ruling,
    observed_generation: i64,
}

/// All of the status that can change without a new ruling.
#[derive(PartialEq)]
struct Progress {
    waiting_on: Vec<&'static str>,
    done: usize,
    failure: Option<(&'static str, String)>,
}

pub async fn run(world: Arc<World>) {
    let objects = [Kind::ClusterVersion, Kind::ClusterOperator].map(Topic::Objects);
    let bell = world.bell(&[Topic::Orders, objects[0], objects[1]]);
    let mut dice = Dice::new(&world.setup, "version operator");
    let mut operator = VersionOperator::new(world.clone());
    let mut ruled_generation = 1;
    let mut ruling_due: Option<Instant> = None;
    let mut shown = None;
    loop {
        let mut alarm = Alarm::default();
        if let Some(object) = world.get(Kind::ClusterVersion, &key("", "version")) {
            let generation = object["metadata"]["generation"].int();
            if generation != ruled_generation
                && alarm.passed(*ruling_due.get_or_insert_with(|| dice.deadline(2.0..8.0)))
            {
                operator.rule(&object["spec"]["desiredUpdate"], generation);
                (ruled_generation, ruling_due, shown) = (generation, None, None);
            }
            let progress = operator.walk();
            if shown.as_ref() != Some(&progress) {
                let show = |object: &mut Value| operator.show(object, &progress);
                world.report(Kind::ClusterVersion, &object, show).await;
                shown = Some(progress);
            }
        }
        bell.wait(alarm.0).await;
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
            objection: Ruling::Stay,
            observed_generation: 1,
        };
        operator.begin(Release::first(), false);
        operator.complete();
        operator
    }

    fn rule(&mut self, request: &Value, generation: i64) {
        let payloads = self.world.setup.payloads;
        let ruling =
            self.world.releases.lock().rule(request, &self.desired, &self.history, payloads);
        if matches!(ruling, Ruling::Stay | Ruling::Accept(_)) {
            self.observed_generation = generation;
        }
        self.objection = match ruling {
            Ruling::Accept(release) => {
                self.begin(release, request["force"] != true);
                Ruling::Stay
            }
            other => other,
        };
    }

    fn begin(&mut self, release: Release, verified: bool) {
        let now = self.world.clock.stamp();
        // An abandoned update gets a completion time too, but stays Partial.
        if let Some(abandoned) = self.history.first_mut().filter(|last| last["state"] == "Partial")
        {
            abandoned.put("completionTime", now.as_str().into());
        }
        let entry = json!({
            "state": "Partial", "version": release.version, "image": release.image,
            "startedTime": now, "completionTime": null, "verified": verified,
        });
        self.history.insert(0, entry);
        self.history.truncate(HISTORY_LIMIT);
        (self.desired, self.stage) = (release, 0);
    }

    fn complete(&mut self) {
        if let Some(entry) = self.history.first_mut() {
            entry.put("state", "Completed".into());
            entry.put("completionTime", self.world.clock.stamp().into());
        }
        (self.applied, self.stage) = (self.desired.version.clone(), STAGES.len());
    }

    fn walk(&mut self) -> Progress {
        while let Some(stage) = STAGES.get(self.stage) {
            let mut waiting_on = stage.operators.to_vec();
            waiting_on.retain(|name| {
                !self.world.order(name, &self.desired.version) || self.failure(name).is_some()
            });
            if !waiting_on.is_empty() {
                let reached = STAGES.iter().take(self.stage + 1).map(|stage| stage.operators.len());
                let done = reached.sum::<usize>() - waiting_on.len();
                let failure = waiting_on.iter().find_map(|name| self.failure(name));
                return Progress { waiting_on, done, failure };
            }
            self.stage += 1;
            if self.stage == STAGES.len() {
                self.complete();
            }
        }
        let failure = STAGES.iter().flat_map(|s| s.operators).find_map(|name| self.failure(name));
        Progress { waiting_on: Vec::new(), done: 0, failure }
    }

    fn failure(&self, name: &str) -> Option<(&'static str, String)> {
        let operator = self.world.get(Kind::ClusterOperator, &key("", name))?;
        if operator.condition("Available")["status"] == "False" {
            Some((
                "ClusterOperatorNotAvailable",
                format!("Cluster operator {name} is not available"),
            ))
        } else if operator.is("Degraded") {
            Some(("ClusterOperatorDegraded", format!("Cluster operator {name} is degraded")))
        } else {
            None
        }
    }

    fn show(&self, object: &mut Value, progress: &Progress) {
        let Release { version, image, .. } = &self.desired;
        let updates = self.world.releases.lock().updates_from(&self.desired);
        let updates = (!updates.is_empty()).then(|| updates.iter().map(Release::json).collect());
        let status = object.slot(&["status"]);
        *status.slot(&["availableUpdates"]) = updates.unwrap_or(Value::Null);
        status.put("desired", self.desired.json());
        status.put("history", self.history.clone().into());
        status.put("observedGeneration", self.observed_generation.into());
        status.put("versionHash", digest(image, 12).into());

        let mut conditions = Conditions::of(object, self.world.clock.stamp());
        conditions.set("RetrievedUpdates", true, "", "");
        if let Ruling::Refuse { reason, message } = &self.objection {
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
        let (reason, message) = self.progressing(progress);
        conditions.set("Progressing", updating, reason, &message);
        match &self.objection {
            Ruling::Invalid(why) => conditions.set("Invalid", true, "InvalidClusterVersion", why),
            _ => conditions.remove("Invalid"),
        }
        if updating {
            let busy = "An update is already in progress";
            conditions.set("Upgradeable", false, "ClusterVersionUpdating", busy);
        } else {
            conditions.remove("Upgradeable");
        }
    }

    fn progressing(&self, Progress { waiting_on, done, failure }: &Progress) -> (&str, String) {
        let version = &self.desired.version;
        let total: usize = STAGES.iter().map(|stage| stage.operators.len()).sum();
        match (waiting_on.len(), failure) {
            (0, _) if matches!(self.objection, Ruling::Invalid(_)) => {
                let message = format!("Stopped at {version}: the cluster version is invalid");
                ("InvalidClusterVersion", message)
            }
            (0, _) => ("", format!("Cluster version is {version}")),
            (_, Some((reason, why))) => (reason, format!("Unable to apply {version}: {why}")),
            (count, None) => {
                let (percent, names) = (done * 100 / total, waiting_on.join(", "));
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
