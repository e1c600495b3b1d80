//! What begins and what breaks the settle period.

use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::{join_first, truncate};
use crate::health::sources::first_unread_source;
use crate::health::{self, workloads};
use crate::journal::deadline::worst_read_error;
use crate::journal::{Event, Round, Run, deadline, latest_by_name};
use crate::targets::TargetStatus;

fn affects_health(source: &Source) -> bool {
    use SourcePurpose::{
        Availability, Explanation, FaultCandidates, FaultPods, NodeLease, OwnConfigMap,
    };
    !matches!(
        source.purpose,
        OwnConfigMap | Availability | Explanation | NodeLease | FaultPods | FaultCandidates
    )
}

/// Each workload's count of ready pods, where that has changed.
pub fn ready_pod_count_events(round: &Round, snapshot: &Snapshot) -> Vec<Event> {
    let changed = workloads::all(snapshot).filter_map(|live| {
        let workload = live.id.to_string();
        let known = round.serving_pods.get(&workload).copied();
        let count = live.expected_ready_count(known).filter(|count| Some(*count) != known)?;
        Some(Event::ServingPods { workload, count })
    });
    changed.collect()
}

/// `events` are the changes that this look has found so far.
pub fn add_health_events(
    run: &Run,
    round: &Round,
    snapshot: &Snapshot,
    status: &TargetStatus,
    events: &mut Vec<Event>,
) {
    let (problem, observer) = match describe_health_problem(run, round, snapshot, status) {
        Some((problem, observer)) => (Some(truncate(&problem)), observer),
        None => (None, false),
    };
    let known = round.settle_period().and_then(|period| Some(period.health()?.value.problem()));
    let interruption = match (known, &problem) {
        (Some(None), None) => interruption_event(round, snapshot, events),
        _ => None,
    };
    if known != Some(problem.as_ref()) || interruption.is_some() {
        events.extend(interruption);
        events.push(Event::Health { problem, observer });
    }
}

/// A new boot or a missed change. It is over by the time we see it, and still restarts the period.
fn interruption_event(round: &Round, snapshot: &Snapshot, events: &[Event]) -> Option<Event> {
    let restarted = events.iter().find_map(|event| {
        let Event::Node(now) = event else { return None };
        let before = latest_by_name(&round.nodes, &now.name)?;
        (before.boot_id != now.boot_id).then(|| format!("node {} has a new boot ID", now.name))
    });
    let missed = snapshot.missed.iter().find(|source| affects_health(source));
    let missed = missed.map(|source| format!("changes to {source} may have gone unseen"));
    let observer = restarted.is_none();
    Some(Event::Health { problem: Some(restarted.or(missed)?), observer })
}

/// Why the cluster is not healthy now, and whether the cause is only that we cannot observe it.
fn describe_health_problem(
    run: &Run,
    round: &Round,
    snapshot: &Snapshot,
    status: &TargetStatus,
) -> Option<(String, bool)> {
    if let Some(unreadable) = &run.unreadable {
        let ours = worst_read_error(snapshot).is_some_and(|(_, error)| error.ours);
        return Some((unreadable.clone(), ours));
    }
    if let Some(unread) = snapshot.never_read() {
        return Some((deadline::describe_read_error(unread), true));
    }
    let inventory = round.plan.inventory.as_ref();
    if let Some(source) = inventory.and_then(|inventory| first_unread_source(snapshot, inventory)) {
        return Some((format!("{source} have not been read yet"), true));
    }
    let mut problems: Vec<_> = status.unsettled_reason.iter().cloned().collect();
    let lagging = |name| {
        status.unsettled_reason.is_some()
            && status.pending_components().iter().any(|component| component.name == name)
    };
    let found = health::new_problems(snapshot, round);
    let is_explained = |name| lagging(name) || status.switched_off.iter().any(|off| off == name);
    // Skip the components that the target already reports as pending, or has switched off.
    let others = found.iter().filter(|problem| {
        problem.is_something_gone()
            || !problem.name_if_kind(&round.plan.component_kind).is_some_and(is_explained)
    });
    problems.extend(others.map(ToString::to_string));
    // A round of an earlier format knows of no workers but those that its faults hit.
    let knows_all_nodes = inventory.is_some_and(|inventory| inventory.all_nodes.is_some());
    if problems.is_empty() && !knows_all_nodes {
        let is_master = |name: &str| inventory.is_some_and(|had| had.nodes.contains_key(name));
        let workers = round.nodes_hit_by_faults().filter(|name| !is_master(name));
        let mut down = workers.filter_map(|name| match snapshot.node(name) {
            Some(node) => (!node.is_ready()).then(|| format!("node {name} is not Ready")),
            None => snapshot.has_read(&Source::node(name)).then(|| format!("node {name} is gone")),
        });
        problems.extend(down.next());
    }
    (!problems.is_empty()).then(|| (join_first(&problems, 4, "; "), false))
}
