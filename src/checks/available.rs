//! `kind: available`: workloads and operators that are not being upgraded stay available.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listed::{ListedCheck, Observation, WatchedCheck};
use crate::cluster::objects::{
    Collection, Conditions, Metadata, Pod, WorkloadId, WorkloadKind, WorkloadObject, typed_objects,
};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::join_first;
use crate::config::{
    AnyDuration, As, DnsLabel, DrillSettings, Field, KeyError, ObjectName, OwnName,
};
use crate::journal::RoundPlan;
use crate::platforms::PlatformApi;
use crate::targets::changed_workloads;

const KINDS: [WorkloadKind; 3] =
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet];

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Available {
    /// The check's ID.
    #[serde(default = "available", with = "As::<OwnName>")]
    name: String,
    /// Every workload in these that is not being upgraded.
    #[serde(default, with = "As::<Vec<DnsLabel>>")]
    namespaces: Vec<String>,
    /// Operators of the platform.
    #[serde(default, with = "As::<Vec<ObjectName>>")]
    operators: Vec<String>,
    /// For how long in all something may be unavailable in a round.
    #[serde(default, with = "As::<AnyDuration>")]
    budget: Duration,
}

fn available() -> String {
    "available".to_owned()
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Operator {
    metadata: Metadata,
    status: OperatorStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct OperatorStatus {
    conditions: Conditions,
}

typed_objects!(Operator);

struct Availability {
    problem: Option<String>,
    /// Changes whenever `problem` does, even if that changes back.
    version: String,
}

fn workloads(kind: WorkloadKind, namespace: &str) -> Source {
    let collection = kind.collection().within(namespace);
    Source::new::<WorkloadObject>(
        SourcePurpose::Availability,
        collection,
        "each {kind} in {namespace}",
    )
}

fn pods(namespace: &str) -> Source {
    let collection = Collection::PODS.within(namespace);
    Source::new::<Pod>(SourcePurpose::Availability, collection, "the pods in {namespace}")
}

impl Available {
    /// Each workload that should have pods, and each operator.
    fn states(&self, snapshot: &Snapshot) -> BTreeMap<String, Availability> {
        let mut states = BTreeMap::new();
        for namespace in &self.namespaces {
            let mut ready_pods = BTreeMap::<_, String>::new();
            for Pod { metadata, summary, .. } in snapshot.all(&pods(namespace)) {
                let owner = match (summary.owner.kind.as_str(), summary.owner.name.rsplit_once('-'))
                {
                    ("ReplicaSet", Some((deployment, _))) => ("Deployment", deployment),
                    (kind, _) => (kind, summary.owner.name.as_str()),
                };
                if summary.ready && !summary.terminating {
                    ready_pods.entry(owner).or_default().extend([",", &metadata.resource_version]);
                }
            }
            for kind in KINDS {
                for WorkloadObject { metadata, spec, status, .. } in
                    snapshot.all(&workloads(kind, namespace))
                {
                    let desired = spec.replicas.unwrap_or(status.desired_number_scheduled);
                    // Its pods outrank its status, which a controller that is down leaves as it was.
                    let collection = kind.collection();
                    let pods =
                        ready_pods.get(&(&*collection.kind, metadata.name.as_str())).cloned();
                    let problem = match pods.is_some() {
                        true => status
                            .conditions
                            .when("Available", false)
                            .map(|it| format!("is not Available ({})", it.describe())),
                        false => Some("has no ready pod".to_owned()),
                    };
                    let id = WorkloadId {
                        kind,
                        namespace: namespace.clone(),
                        name: metadata.name.clone(),
                    };
                    let version = metadata.resource_version.clone() + &pods.unwrap_or_default();
                    states.extend(
                        (desired > 0).then(|| (id.to_string(), Availability { problem, version })),
                    );
                }
            }
        }
        let sources = snapshot.sources().filter(|it| it.purpose == SourcePurpose::Availability);
        for Operator { metadata, status } in sources.flat_map(|source| snapshot.all(source)) {
            let condition =
                status.conditions.get("Available").map(|it| it.describe()).unwrap_or_default();
            let problem = (!status.conditions.is_true("Available"))
                .then(|| format!("is not Available ({condition})"));
            let since = status.conditions.get("Available").and_then(|it| it.last_transition_time);
            let version =
                since.map_or_else(|| metadata.resource_version.clone(), |it| it.to_string());
            if self.operators.contains(&metadata.name) {
                states.insert(metadata.name.clone(), Availability { problem, version });
            }
        }
        states
    }
}

impl ListedCheck for Available {
    fn validate(&self, entry: &Field, _: &DrillSettings) -> Result<(), KeyError> {
        match self.namespaces.is_empty() && self.operators.is_empty() {
            true => {
                Err(entry.refuse("it would look at nothing", "add `namespaces` or `operators`"))
            }
            false => Ok(()),
        }
    }

    fn ids(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn describe(&self) -> String {
        let what = [&self.namespaces[..], &self.operators].concat().join(", ");
        format!(
            "{}: {what}, with a budget of {}",
            self.name,
            crate::common::time::format_exact(self.budget)
        )
    }

    fn observation(&self) -> Observation<'_> {
        Observation::Watched(self)
    }
}

impl WatchedCheck for Available {
    fn sources(&self, platform: Option<&dyn PlatformApi>) -> Vec<Source> {
        let of_namespace =
            |it: &String| KINDS.map(|kind| workloads(kind, it)).into_iter().chain([pods(it)]);
        let operators = platform.filter(|_| !self.operators.is_empty()).map(|it| {
            let all = it.details().own_status.clone().named("");
            Source::new::<Operator>(SourcePurpose::Availability, all, "the operators")
        });
        self.namespaces.iter().flat_map(of_namespace).chain(operators).collect()
    }

    fn baseline(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Result<Vec<String>, String> {
        let upgraded = changed_workloads(plan);
        let mut names = Vec::from_iter(self.states(snapshot).into_keys());
        if let Some(missing) = self.operators.iter().find(|it| !names.contains(it)) {
            return Err(format!("the cluster has no operator {missing}"));
        }
        let is_empty =
            |namespace: &&String| !names.iter().any(|it| it.split('/').nth(1) == Some(namespace));
        if let Some(namespace) = self.namespaces.iter().find(is_empty) {
            return Err(format!("namespace {namespace} has no workload with pods"));
        }
        names.retain(|name| !upgraded.contains(name));
        match names.is_empty() {
            true => Err(format!(
                "no workload in {} has pods and is left as it is",
                self.namespaces.join(", ")
            )),
            false => Ok(names),
        }
    }

    fn problem(&self, snapshot: &Snapshot, baseline: &[String]) -> Option<String> {
        let states = self.states(snapshot);
        let problems = baseline.iter().filter_map(|name| match states.get(name) {
            Some(state) => Some(format!("{name} {}", state.problem.as_ref()?)),
            None => Some(format!("{name} is gone, or scaled to zero")),
        });
        Some(join_first(&Vec::from_iter(problems), 3, "; ")).filter(|it| !it.is_empty())
    }

    fn versions(&self, snapshot: &Snapshot, baseline: &[String]) -> Vec<String> {
        let mut states = self.states(snapshot);
        baseline.iter().filter_map(|name| Some(states.remove(name)?.version)).collect()
    }

    fn budget(&self) -> Duration {
        self.budget
    }
}
