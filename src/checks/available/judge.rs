//! Which workloads and operators are looked at, and whether they are available.

use std::collections::BTreeMap;

use super::Available;
use super::check::{Operator, pod_source, workload_source};
use crate::cluster::objects::{Pod, WorkloadId, WorkloadKind, WorkloadObject};
use crate::cluster::snapshot::{Snapshot, SourcePurpose};
use crate::common::saturating_u32;
use crate::common::text::join_first;
use crate::journal::RoundPlan;
use crate::targets::changed_workloads;

/// Parts a name in the baseline from its count of ready pods.
const COUNT_SEPARATOR: char = '=';

/// By name, the most pods that each workload has had ready, less those that a scale-down has taken since.
pub type KeptPods = BTreeMap<String, u32>;

struct Availability {
    problem: Option<String>,
    /// Changes whenever `problem` does, even if that changes back.
    version: String,
    kept_pods: u32,
}

/// Earlier runs stored no counts.
pub fn parse_baseline(baseline: &[String]) -> KeptPods {
    let parse = |entry: &String| {
        let (name, count) = entry.split_once(COUNT_SEPARATOR).unwrap_or((entry, ""));
        (name.to_owned(), count.parse().unwrap_or(0))
    };
    baseline.iter().map(parse).collect()
}

/// By the ID of each workload that should have pods. Its pods outrank its conditions: a controller that
/// is down leaves those as they were, and one that adds a pod says `Available=False` until that is ready.
fn workload_states(
    snapshot: &Snapshot,
    namespace: &str,
    kept: &KeptPods,
) -> BTreeMap<String, Availability> {
    let mut ready_pods = BTreeMap::<_, Vec<&str>>::new();
    for Pod { metadata, summary, .. } in snapshot.all(&pod_source(namespace)) {
        if summary.ready && summary.runs && !summary.terminating {
            ready_pods
                .entry(summary.owner.workload())
                .or_default()
                .push(&metadata.resource_version);
        }
    }
    let mut states = BTreeMap::new();
    for kind in WorkloadKind::ALL {
        for workload in snapshot.all::<WorkloadObject>(&workload_source(kind, namespace)) {
            let name = workload.metadata.name.as_str();
            let id =
                WorkloadId { kind, namespace: namespace.into(), name: name.into() }.to_string();
            let pods = ready_pods.remove(&Some((kind, name))).unwrap_or_default();
            let ready = saturating_u32(pods.len());
            let desired = workload.desired_pods(kind);
            let kept_pods = kept.get(&id).map_or(ready, |kept| ready.max(*kept)).min(desired);
            // The other kinds promise no number of pods.
            let needed = match kind {
                WorkloadKind::Deployment => {
                    kept_pods.saturating_sub(workload.spec.strategy.max_unavailable(kept_pods))
                }
                WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => 1,
            };
            let problem = match ready {
                0 => Some("has no ready pod".to_owned()),
                _ if ready < needed => {
                    Some(format!("has only {ready} of its {kept_pods} pods ready"))
                }
                _ => None,
            };
            let version = format!("{},{}", workload.metadata.resource_version, pods.join(","));
            if desired > 0 {
                states.insert(id, Availability { problem, version, kept_pods });
            }
        }
    }
    states
}

impl Available {
    /// Each workload that should have pods, and each operator.
    fn availability_by_name(
        &self,
        snapshot: &Snapshot,
        kept: &KeptPods,
    ) -> BTreeMap<String, Availability> {
        let workloads =
            self.namespaces.iter().flat_map(|name| workload_states(snapshot, name, kept));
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
                states
                    .insert(metadata.name.clone(), Availability { problem, version, kept_pods: 0 });
            }
        }
        states
    }

    /// What is looked at in this round, or why the check cannot pass.
    pub fn baseline(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Result<Vec<String>, String> {
        let upgraded = changed_workloads(plan);
        let mut names =
            Vec::from_iter(self.availability_by_name(snapshot, &KeptPods::new()).into_keys());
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
            return Err(format!("every workload in {namespaces} is being upgraded or has no pods"));
        }
        let mut kept = parse_baseline(&names);
        if let Some(problem) = self.update_and_find_problem(snapshot, &mut kept) {
            return Err(problem);
        }
        Ok(kept.iter().map(|(name, count)| format!("{name}{COUNT_SEPARATOR}{count}")).collect())
    }

    pub fn update_and_find_problem(
        &self,
        snapshot: &Snapshot,
        kept: &mut KeptPods,
    ) -> Option<String> {
        let states = self.availability_by_name(snapshot, kept);
        let mut problems = Vec::new();
        for (name, count) in kept {
            match states.get(name) {
                Some(state) => {
                    *count = state.kept_pods;
                    problems
                        .extend(state.problem.iter().map(|problem| format!("{name} {problem}")));
                }
                None => problems.push(format!("{name} is gone, or scaled to zero")),
            }
        }
        (!problems.is_empty()).then(|| join_first(&problems, 3, "; "))
    }

    /// If these are equal at two times, no problem came and went in between.
    pub fn change_markers(&self, snapshot: &Snapshot, kept: &KeptPods) -> Vec<String> {
        let mut states = self.availability_by_name(snapshot, kept);
        kept.keys().filter_map(|name| Some(states.remove(name)?.version)).collect()
    }
}
