//! The one rule of health: is all that the inventory lists there, and well?
//!
//! The preflight, the guard, `status` and the settle period all ask it. They differ only in what they
//! do with its answer.

mod control_plane;
pub mod inventory;
pub mod operators;
mod pools;
mod problem;
pub mod sources;
pub mod workloads;

use std::collections::BTreeMap;

pub use self::{
    control_plane::{node_problems, problems as of_control_plane},
    problem::{NodeProblem, Part, PoolProblem, Problem},
};
use super::{
    snapshot::Snapshot,
    state::{Inventory, Round},
};

/// Everything that is wrong, the control plane first. `serving` is each workload's count of pods that
/// have been ready; without one, all of its pods must be.
pub fn problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    serving: &BTreeMap<String, u32>,
) -> Vec<Problem> {
    let mut problems = control_plane::problems(snapshot, inventory);
    problems.extend(operators::problems(snapshot, inventory));
    problems.extend(pools::problems(snapshot, inventory));
    problems.extend(workloads::problems(snapshot, inventory, serving));
    problems
}

/// What a round has to answer for: all but what was wrong before it, and what its upgrade dropped.
pub fn of_round(snapshot: &Snapshot, round: &Round) -> Vec<Problem> {
    let Some(inventory) = &round.plan.inventory else { return vec![Problem::NoInventory] };
    let mut found = problems(snapshot, inventory, &round.serving_pods);
    // Leases are not watched, so the end of a silence shows only in the time of the last renewal.
    let is_a_new_silence = |problem: &Problem| {
        let Problem::Node(name, NodeProblem::Silent) = problem else { return false };
        control_plane::last_heartbeat(snapshot, name) > Some(round.server_time(round.started))
    };
    found.retain(|problem| {
        let dropped = problem.operator().is_some_and(|it| round.dropped_operators.contains_key(it));
        let earlier = problem.was_there_before(inventory) && !is_a_new_silence(problem);
        !(earlier || dropped && problem.is_a_loss())
    });
    // A master that is gone is also a voter and two pods that are, and would crowd out the rest.
    found.dedup_by(|next, first| match (next, first) {
        (Problem::Missing { nodes: next, .. }, Problem::Missing { nodes: first, .. }) => {
            next == first
        }
        _ => false,
    });
    found
}
