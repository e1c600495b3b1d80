//! Which workloads and operators are looked at, and whether they are available.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::check::Available;
use crate::cluster::objects::{
    Collection, Conditions, Metadata, Pod, WorkloadId, WorkloadKind, WorkloadObject, typed_objects,
};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::join_first;
use crate::journal::RoundPlan;
use crate::platforms::PlatformApi;
use crate::targets::changed_workloads;

const KINDS: [WorkloadKind; 3] =
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet];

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

fn workload_source(kind: WorkloadKind, namespace: &str) -> Source {
    let collection = kind.collection().within(namespace);
    Source::new::<WorkloadObject>(
        SourcePurpose::Availability,
        collection,
        "each {kind} in {namespace}",
    )
}

fn pod_source(namespace: &str) -> Source {
    let collection = Collection::PODS.within(namespace);
    Source::new::<Pod>(SourcePurpose::Availability, collection, "the pods in {namespace}")
}

impl Available {
    /// Each workload that should have pods, and each operator.
    fn states(&self, snapshot: &Snapshot) -> BTreeMap<String, Availability> {
        let mut states = BTreeMap::new();
        for namespace in &self.namespaces {
            let mut ready_pods = BTreeMap::<_, String>::new();
            for Pod { metadata, summary, .. } in snapshot.all(&pod_source(namespace)) {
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
                    snapshot.all(&workload_source(kind, namespace))
                {
                    let desired = spec.replicas.unwrap_or(status.desired_number_scheduled);
                    // Its pods outrank its status, which a controller that is down leaves as it was.
                    let collection = kind.collection();
                    let pods =
                        ready_pods.get(&(&*collection.kind, metadata.name.as_str())).cloned();
                    let problem = if pods.is_some() {
                        status
                            .conditions
                            .when("Available", false)
                            .map(|condition| format!("is not Available ({})", condition.describe()))
                    } else {
                        Some("has no ready pod".to_owned())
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
        let sources =
            snapshot.sources().filter(|source| source.purpose == SourcePurpose::Availability);
        for Operator { metadata, status } in sources.flat_map(|source| snapshot.all(source)) {
            let condition = status
                .conditions
                .get("Available")
                .map(|condition| condition.describe())
                .unwrap_or_default();
            let problem = (!status.conditions.is_true("Available"))
                .then(|| format!("is not Available ({condition})"));
            let since = status
                .conditions
                .get("Available")
                .and_then(|condition| condition.last_transition_time);
            let version =
                since.map_or_else(|| metadata.resource_version.clone(), |time| time.to_string());
            if self.operators.contains(&metadata.name) {
                states.insert(metadata.name.clone(), Availability { problem, version });
            }
        }
        states
    }

    pub fn watched_sources(&self, platform: Option<&dyn PlatformApi>) -> Vec<Source> {
        let of_namespace = |namespace: &String| {
            KINDS
                .map(|kind| workload_source(kind, namespace))
                .into_iter()
                .chain([pod_source(namespace)])
        };
        let operators = platform.filter(|_| !self.operators.is_empty()).map(|api| {
            let all = api.details().own_status.clone().named("");
            Source::new::<Operator>(SourcePurpose::Availability, all, "the operators")
        });
        self.namespaces.iter().flat_map(of_namespace).chain(operators).collect()
    }

    /// The names of what is looked at in this round, or why the check cannot pass.
    pub fn baseline(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Result<Vec<String>, String> {
        let upgraded = changed_workloads(plan);
        let mut names = Vec::from_iter(self.states(snapshot).into_keys());
        if let Some(missing) = self.operators.iter().find(|operator| !names.contains(operator)) {
            return Err(format!("the cluster has no operator {missing}"));
        }
        let is_empty = |namespace: &&String| {
            !names.iter().any(|name| name.split('/').nth(1) == Some(namespace))
        };
        if let Some(namespace) = self.namespaces.iter().find(is_empty) {
            return Err(format!("namespace {namespace} has no workload with pods"));
        }
        names.retain(|name| !upgraded.contains(name));
        if names.is_empty() {
            let namespaces = self.namespaces.join(", ");
            return Err(format!("no workload in {namespaces} has pods and is left as it is"));
        }
        self.problem(snapshot, &names).map_or(Ok(names), Err)
    }

    pub fn problem(&self, snapshot: &Snapshot, baseline: &[String]) -> Option<String> {
        let states = self.states(snapshot);
        let problems = baseline.iter().filter_map(|name| match states.get(name) {
            Some(state) => Some(format!("{name} {}", state.problem.as_ref()?)),
            None => Some(format!("{name} is gone, or scaled to zero")),
        });
        Some(join_first(&Vec::from_iter(problems), 3, "; ")).filter(|text| !text.is_empty())
    }

    /// If these are equal at two times, no problem came and went in between.
    pub fn versions(&self, snapshot: &Snapshot, baseline: &[String]) -> Vec<String> {
        let mut states = self.states(snapshot);
        baseline.iter().filter_map(|name| Some(states.remove(name)?.version)).collect()
    }
}
