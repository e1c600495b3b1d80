//! Which workloads and operators are looked at, and whether they are available.

use std::collections::BTreeMap;

use super::Available;
use super::check::{Operator, pod_source, workload_source};
use crate::cluster::objects::{Pod, WorkloadId, WorkloadKind, WorkloadObject};
use crate::cluster::snapshot::{Snapshot, SourcePurpose};
use crate::common::text::join_first;
use crate::journal::RoundPlan;
use crate::targets::changed_workloads;

struct Availability {
    problem: Option<String>,
    /// Changes whenever `problem` does, even if that changes back.
    version: String,
}

/// By the ID of each workload that should have pods.
fn workload_states(snapshot: &Snapshot, namespace: &str) -> BTreeMap<String, Availability> {
    let mut ready_pods = BTreeMap::<_, String>::new();
    for Pod { metadata, summary, .. } in snapshot.all(&pod_source(namespace)) {
        let owner = match (summary.owner.kind.as_str(), summary.owner.name.rsplit_once('-')) {
            ("ReplicaSet", Some((deployment, _))) => ("Deployment", deployment),
            (kind, _) => (kind, summary.owner.name.as_str()),
        };
        if summary.ready && !summary.terminating {
            ready_pods.entry(owner).or_default().extend([",", &metadata.resource_version]);
        }
    }
    let mut states = BTreeMap::new();
    for kind in WorkloadKind::ALL {
        let source = workload_source(kind, namespace);
        for WorkloadObject { metadata, spec, status, .. } in snapshot.all(&source) {
            // Its pods outrank its status, which a controller that is down leaves as it was.
            let pods = ready_pods.get(&(&*source.collection.kind, metadata.name.as_str())).cloned();
            let down = status.conditions.with_status("Available", false);
            let problem = match pods {
                Some(_) => down.map(|down| format!("is not Available ({})", down.describe())),
                None => Some("has no ready pod".to_owned()),
            };
            let version = metadata.resource_version.clone() + &pods.unwrap_or_default();
            let id = WorkloadId { kind, namespace: namespace.into(), name: metadata.name.clone() };
            if spec.replicas.unwrap_or(status.desired_number_scheduled) > 0 {
                states.insert(id.to_string(), Availability { problem, version });
            }
        }
    }
    states
}

impl Available {
    /// Each workload that should have pods, and each operator.
    fn availability_by_name(&self, snapshot: &Snapshot) -> BTreeMap<String, Availability> {
        let workloads = self.namespaces.iter().flat_map(|name| workload_states(snapshot, name));
        let mut states = BTreeMap::from_iter(workloads);
        let sources =
            snapshot.sources().filter(|source| source.purpose == SourcePurpose::Availability);
        for Operator { metadata, status } in sources.flat_map(|source| snapshot.all(source)) {
            let condition = status.conditions.get("Available");
            let why = condition.map(|condition| condition.describe()).unwrap_or_default();
            let is_down = !status.conditions.is_true("Available");
            let problem = is_down.then(|| format!("is not Available ({why})"));
            let since = condition.and_then(|condition| condition.last_transition_time);
            let version = since.map_or(metadata.resource_version.clone(), |time| time.to_string());
            if self.operators.contains(&metadata.name) {
                states.insert(metadata.name.clone(), Availability { problem, version });
            }
        }
        states
    }

    /// The names of what is looked at in this round, or why the check cannot pass.
    pub fn baseline(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Result<Vec<String>, String> {
        let upgraded = changed_workloads(plan);
        let mut names = Vec::from_iter(self.availability_by_name(snapshot).into_keys());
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
        let states = self.availability_by_name(snapshot);
        let problems = baseline.iter().filter_map(|name| match states.get(name) {
            Some(state) => Some(format!("{name} {}", state.problem.as_ref()?)),
            None => Some(format!("{name} is gone, or scaled to zero")),
        });
        Some(join_first(problems, 3, "; ")).filter(|text| !text.is_empty())
    }

    /// If these are equal at two times, no problem came and went in between.
    pub fn change_markers(&self, snapshot: &Snapshot, baseline: &[String]) -> Vec<String> {
        let mut states = self.availability_by_name(snapshot);
        baseline.iter().filter_map(|name| Some(states.remove(name)?.version)).collect()
    }
}
