//! Whether the cluster is fit for a round. It is asked before the run, and again before every round.

use super::{
    health::{self, NodeProblem, PoolProblem, Problem, inventory},
    reboot,
    snapshot::{Snapshot, Source},
    state::{Inventory, Round},
    target::{Findings, Target},
};
use crate::config::{Drill, Subject};

fn is_of_a_release(drill: &Drill) -> bool {
    matches!(drill.upgrade.subject, Subject::Releases(_))
}

/// For the round that follows `last`.
pub fn inventory_for(drill: &Drill, snapshot: &Snapshot, last: Option<&Round>) -> Inventory {
    let taken = inventory::take(snapshot, is_of_a_release(drill));
    match last.and_then(|round| round.plan.inventory.as_ref()) {
        Some(last) => inventory::carry_over(taken, last),
        None => taken,
    }
}

/// For a round that was begun in format 1.
pub fn late_inventory(drill: &Drill, snapshot: &Snapshot, round: &Round) -> Inventory {
    let taken = inventory_for(drill, snapshot, None);
    inventory::complete_format_1(taken, snapshot, round, needs_healthy_masters(drill))
}

fn needs_healthy_masters(drill: &Drill) -> bool {
    is_of_a_release(drill) || drill.reboots.is_some()
}

pub fn of_cluster(
    drill: &Drill,
    target: &dyn Target,
    snapshot: &Snapshot,
    inventory: &Inventory,
    hop: usize,
) -> Findings {
    let mut found = target.preflight(snapshot, hop);
    if let Some(selector) = &drill.voters
        && snapshot.metadata(&Source::Voters(selector.clone())).next().is_none()
    {
        found.problems.push(format!(
            "`cluster.voters` ({selector}) matches no node: see `kubectl get nodes --show-labels`"
        ));
    }
    let problems = health::problems(snapshot, inventory, &<_>::default());
    found.problems.extend(problems.iter().filter_map(|it| refusal(drill, snapshot, inventory, it)));
    found.extend(reboot::preflight(drill.reboots.as_ref(), snapshot, inventory));
    found
}

/// Any other problem is noted in the inventory, and is not held against the drill.
fn refusal(
    drill: &Drill,
    snapshot: &Snapshot,
    inventory: &Inventory,
    problem: &Problem,
) -> Option<String> {
    let paused = |name: &String| inventory.pools.get(name).is_some_and(|pool| pool.paused);
    let remedy = match problem {
        // The target has said what is wrong with its workloads.
        Problem::Workload(..) => return None,
        _ if !problem.was_there_before(inventory) => "the last round did not begin so",
        // A silence, or a voter that only its distribution's label shows, is left to the guard.
        Problem::Node(_, NodeProblem::Silent | NodeProblem::ApiServerPodNotReady) => return None,
        Problem::Node(_, NodeProblem::EtcdPodNotReady) if drill.reboots.is_some() => {
            "a drill needs every master healthy"
        }
        Problem::Node(name, kind)
            if *kind != NodeProblem::EtcdPodNotReady
                && needs_healthy_masters(drill)
                && snapshot.node(name).is_some_and(|node| node.has_upstream_role()) =>
        {
            "a drill needs every master healthy"
        }
        Problem::Pool(_, PoolProblem::Paused) if is_of_a_release(drill) => {
            "an upgrade cannot complete so; set its `spec.paused` to false"
        }
        Problem::Pool(name, _) if is_of_a_release(drill) && !paused(name) => {
            "wait for it, or mend it"
        }
        _ => return None,
    };
    Some(format!("{problem}: {remedy}"))
}
