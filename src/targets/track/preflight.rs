//! Whether what is tracked could show an upgrade at all.

use super::baseline::workload_baselines;
use super::objects::MatchedObjects;
use super::{Tracker, WorkloadBaseline};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::WorkloadChange;
use crate::cluster::snapshot::Snapshot;
use crate::common::text::join_first;
use crate::config::{RollbackAt, closest_spelling};
use crate::health::workloads::WorkloadWithPods;
use crate::journal::{Release, is_named};
use crate::targets::PreflightInputs;

const CANNOT_FORESEE: &str = "the upgrade's next step cannot be foreseen: if it takes a master down \
    just after a fault of ours has taken another, two are down";

fn entry_problem(objects: MatchedObjects) -> Option<String> {
    let entry = objects.entry;
    let not_established = objects.not_established();
    let objects = objects.without(&not_established);
    let key = format!("`upgrade.track[{}]`", objects.index);
    if objects.all().next().is_none() {
        return Some(format!(
            "{key} ({entry}) matches nothing: check its namespace, name and selector"
        ));
    }
    // The preflight stops evaluating at the first that is over its budget, so that one is named first.
    let mut judged = Vec::from_iter(objects.with_judgements().filter(|_| entry.judges_objects()));
    judged.sort_by_key(|(_, judgement)| judgement.over_budget.is_none());
    let problems = judged.into_iter().filter_map(|(object, judgement)| {
        let name = &object.metadata.name;
        let unjudged = || judgement.is_incomplete.then(|| "has not been judged yet".to_owned());
        let problem =
            judgement.describe_over_budget().or(judgement.problem.clone()).or_else(unjudged);
        if judgement.updated == Some(true) {
            let values = objects.describe_values(object, &entry.updated);
            return Some(format!("{name} is already `updated`{values}"));
        }
        Some(format!("{name} {}{}", problem?, objects.describe_values(object, entry.expressions())))
    });
    let problems = Vec::from_iter(problems);
    let fix = "tracked objects must be healthy and not yet updated at the start, so fix the objects or the expressions";
    (!problems.is_empty())
        .then(|| format!("{key} ({entry}): {}: {fix}", join_first(&problems, 3, "; ")))
}

fn workload_problem(snapshot: &Snapshot, baseline: &WorkloadBaseline) -> Option<String> {
    let id = &baseline.id;
    let live = match (WorkloadWithPods::find(snapshot, id), baseline.change) {
        (None, WorkloadChange::Added | WorkloadChange::AddedAndKept) => return None,
        (None, _) => return Some(format!("{id} does not exist: repair the release first")),
        (Some(_), WorkloadChange::Added) => {
            return Some(format!("the upgrade adds {id}, which exists already: delete it first"));
        }
        (Some(live), _) if live.desired() == 0 => return None,
        (Some(live), _) => live,
    };
    let mut pods = live.running_pods().map(|group| &group.pod.summary);
    let has_new_pods = pods.any(|pod| !pod.terminating && pod.revision != baseline.revision);
    let mixed = (has_new_pods && baseline.change == WorkloadChange::Changed)
        .then(|| "its pods are of two revisions".to_owned());
    match (live.health_problem(None), baseline.describe_lag(live).or(mixed)) {
        (Some(why), _) => Some(format!("{id} is not healthy ({why}): fix it first")),
        (None, Some(why)) => {
            Some(format!("a rollout of {id} is under way ({why}): wait until it completes"))
        }
        (None, None) => None,
    }
}

fn naming_problem(counted: &[String], key: &str, name: &str) -> Option<String> {
    let meant = Vec::from_iter(counted.iter().filter(|full| is_named(full, name)).cloned());
    if !meant.is_empty() {
        return (meant.len() > 1)
            .then(|| format!("`{key}` names {name}: write one of {}", meant.join(", ")));
    }
    let short_names = counted.iter().filter_map(|full| full.rsplit('/').next());
    let fix = match closest_spelling(name, short_names) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("name one of {}", join_first(counted, 8, ", ")),
    };
    Some(format!("`{key}` names {name}, and nothing of that name is upgraded: {fix}"))
}

impl Tracker {
    pub fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        let PreflightInputs { settings, snapshot, named_components: named, has_faults, .. } =
            inputs;
        let plan = self.plan(snapshot, Release::default(), Release::default());
        let mut problems = Vec::from_iter(self.entries(snapshot).filter_map(entry_problem));
        let workloads = workload_baselines(&plan).iter();
        problems.extend(workloads.filter_map(|workload| workload_problem(snapshot, workload)));
        if !self.beside.is_empty() {
            return PreflightFindings { problems, notes: Vec::new() };
        }
        let needs_progress = snapshot.rendered.is_none()
            || settings.rollback_at().is_some_and(|at| *at != RollbackAt::Percent(100));
        if problems.is_empty() && plan.size == 0 && needs_progress {
            problems.push(match snapshot.rendered {
                None => "the tracked workloads have no replicas, so nothing would show progress: scale them up",
                Some(_) => "the upgrade changes no tracked pod, so it has no point half-way: set `rollback.at: 100%`, or add `track`",
            }.to_owned());
        }
        if problems.is_empty() {
            let counted = self.progress_component_names(&plan);
            problems
                .extend(named.iter().filter_map(|(key, name)| naming_problem(&counted, key, name)));
        }
        PreflightFindings {
            problems,
            notes: Vec::from_iter(has_faults.then(|| CANNOT_FORESEE.to_owned())),
        }
    }
}
