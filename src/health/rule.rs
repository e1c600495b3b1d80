//! All that is wrong with a cluster, and how much of that a round has to answer for.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{control_plane, kube_system, nodes, workloads};
use crate::cluster::snapshot::Snapshot;
use crate::journal::{HealthProblem, Inventory, NodeProblem, Round};
use crate::platforms;

/// Everything that is wrong, the control plane first. `serving` is each workload's count of pods that
/// have been ready. Without a count, all of its pods must be.
pub fn problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    serving: &BTreeMap<String, u32>,
) -> Vec<HealthProblem> {
    let mut problems = core_problems(snapshot, inventory, serving);
    let misses_a_master =
        problems.iter().any(|problem| matches!(problem, HealthProblem::Missing { .. }));
    let node_problems = nodes::problems(snapshot, inventory, misses_a_master);
    let system_problems = kube_system::problems(snapshot, inventory, !node_problems.is_empty());
    problems.extend(node_problems.into_iter().chain(system_problems));
    problems
}

/// The problems of the control plane, the platform and the drill's workloads. The inventory's
/// `earlier_problems` are of these alone: the nodes and kube-system keep their own.
pub(super) fn core_problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    serving: &BTreeMap<String, u32>,
) -> Vec<HealthProblem> {
    let mut problems = control_plane::problems(snapshot, inventory);
    problems.extend(platforms::apis().flat_map(|api| api.object_problems(snapshot, inventory)));
    problems.extend(workloads::problems(snapshot, inventory, serving));
    problems
}

/// What a round has to answer for: all but what was wrong before it, and what its upgrade dropped.
pub fn new_problems(snapshot: &Snapshot, round: &Round) -> Vec<HealthProblem> {
    let Some(inventory) = &round.plan.inventory else { return vec![HealthProblem::NoInventory] };
    let mut found = problems(snapshot, inventory, &round.serving_pods);
    let started = round.to_server_time(round.started);
    found.extend(nodes::silent_workers(snapshot, inventory, started));
    found.extend(kube_system::leaderless_leases(snapshot, started));
    // Leases are not watched, so only the time of the last renewal shows that an earlier silence ended.
    let is_a_new_silence = |problem: &HealthProblem| {
        let HealthProblem::Node(name, NodeProblem::Silent) = problem else { return false };
        control_plane::last_heartbeat(snapshot, name) > Some(started)
    };
    found.retain(|problem| {
        let component = problem.name_if_kind(&round.plan.component_kind);
        let dropped = component.is_some_and(|name| round.dropped_components.contains_key(name));
        let earlier = problem.is_preexisting(inventory) && !is_a_new_silence(problem);
        !(earlier || dropped && problem.is_something_gone())
    });
    // A missing master is also a missing voter and two missing pods. One message is enough.
    let nodes_without = |problem: &HealthProblem| match problem {
        HealthProblem::Missing { nodes, .. } => Some(nodes.clone()),
        _ => None,
    };
    found.dedup_by(|a, b| nodes_without(a).is_some() && nodes_without(a) == nodes_without(b));
    found
}

/// What must still turn out well before a healthy period that ran until `end` can be believed.
pub fn describe_unsettled(snapshot: &Snapshot, round: &Round, end: Timestamp) -> Option<String> {
    if let Some(why) = workloads::all(snapshot).find_map(|workload| workload.why_unsettled(end)) {
        return Some(why);
    }
    let inventory = round.plan.inventory.as_ref()?;
    nodes::why_unsettled(snapshot, inventory, end)
        .or_else(|| kube_system::why_unsettled(snapshot, inventory, end))
        .or_else(|| kube_system::describe_shrunk_daemon_set(snapshot, round))
}
