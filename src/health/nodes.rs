//! The health of every node. The control plane's have a stricter rule of their own.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;

use super::control_plane::SILENCE;
use super::topology::Topology;
use crate::cluster::objects::{Collection, LeaseRenewal, NodeSummary, NodeTrouble};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::join_first;
use crate::common::time::between;
use crate::journal::{HealthProblem, Inventory, InventoryUpdate, NodeInventory, NodeProblem};

pub static ALL_NODES: LazyLock<Source> = LazyLock::new(|| {
    Source::new::<NodeSummary>(SourcePurpose::AllNodes, Collection::NODES, "the nodes")
});

/// They change all the time, so they are read at the end of a settle period and not watched.
pub static ALL_NODE_LEASES: LazyLock<Source> = LazyLock::new(|| {
    let leases = Source::node_lease("").collection;
    Source::new::<LeaseRenewal>(SourcePurpose::NodeLease, leases, "the nodes' leases")
});

/// Thousands may be unwell at once, and this is asked at each change.
const MOST_NAMED: usize = 3;

pub fn find<'a>(snapshot: &'a Snapshot, name: &str) -> Option<&'a NodeSummary> {
    snapshot.get(&ALL_NODES, name)
}

fn unwell_nodes(snapshot: &Snapshot) -> impl Iterator<Item = &NodeSummary> {
    snapshot.health_index(&ALL_NODES).unwell_nodes.iter().filter_map(|name| find(snapshot, name))
}

/// How many nodes a DaemonSet may have lost for reasons that lie in those nodes.
pub fn count_changed_or_unwell(snapshot: &Snapshot, nodes: &NodeInventory) -> usize {
    nodes.unreplaced_count()
        + nodes.replaced
        + unwell_nodes(snapshot).filter(|node| node.trouble.not_ready).count()
}

/// `None` if the nodes cannot be read.
pub fn take_inventory(snapshot: &Snapshot, topology: &Topology) -> Option<NodeInventory> {
    let names = |scaling_down: bool| {
        let nodes = snapshot.all::<NodeSummary>(&ALL_NODES);
        let nodes = nodes.filter(|node| node.scaling_down == scaling_down);
        BTreeSet::from_iter(nodes.map(|node| node.metadata.name.clone()))
    };
    let workers = unwell_nodes(snapshot)
        .filter(|node| !node.scaling_down && !topology.includes(&node.metadata.name));
    snapshot.has_read(&ALL_NODES).then(|| NodeInventory {
        required: Arc::new(names(false)),
        scaling_down: names(true),
        leaving_before: names(true),
        earlier_trouble: workers.map(|node| (node.metadata.name.clone(), node.trouble)).collect(),
        ..NodeInventory::default()
    })
}

/// A later round excuses only what the `last` one did, and still misses the nodes that it lost.
pub fn inherit_from_last_round(nodes: &mut NodeInventory, last: &NodeInventory) {
    for (name, trouble) in std::mem::take(&mut nodes.earlier_trouble) {
        if let Some(earlier) = last.earlier_trouble.get(&name) {
            nodes.earlier_trouble.insert(name, trouble.intersection(*earlier));
        } else if !last.must_be_well(&name) {
            // It is still joining.
            Arc::make_mut(&mut nodes.required).remove(&name);
        }
    }
    nodes.lost.clone_from(&last.lost);
    if nodes.required == last.required {
        nodes.required = last.required.clone();
    }
}

/// What the journal has yet to learn of the nodes that have changed.
pub fn unrecorded_changes(snapshot: &Snapshot, nodes: &NodeInventory) -> Vec<InventoryUpdate> {
    let changed = &snapshot.changed_nodes;
    let mut names = BTreeSet::from_iter(&changed.names);
    if changed.listed {
        names.extend(
            nodes.present_nodes().chain(snapshot.metadata(&ALL_NODES).map(|node| &node.name)),
        );
    }
    let change = |name: &String| -> Option<fn(String) -> InventoryUpdate> {
        let is_judged = nodes.must_be_well(name);
        match find(snapshot, name) {
            None if !is_judged && !nodes.scaling_down.contains(name) => None,
            None if changed.names.contains(name) => Some(InventoryUpdate::NodeDeleted),
            None => Some(InventoryUpdate::NodeVanished),
            Some(node) if node.scaling_down => {
                is_judged.then_some(InventoryUpdate::NodeScalingDown)
            }
            Some(node) if !node.trouble.is_healthy() => None,
            Some(_) if !is_judged => Some(InventoryUpdate::NodeJoined),
            Some(_) if nodes.earlier_trouble.contains_key(name) => {
                Some(InventoryUpdate::NodeRecovered)
            }
            Some(_) => None,
        }
    };
    names.into_iter().filter_map(|name| Some(change(name)?(name.clone()))).collect()
}

fn gravest_problem(now: NodeTrouble, excused: NodeTrouble) -> Option<NodeProblem> {
    [
        (now.not_ready && !excused.not_ready, NodeProblem::NotReady),
        (now.cordoned && !excused.cordoned, NodeProblem::Cordoned),
        (now.deleting && !excused.deleting, NodeProblem::Deleting),
    ]
    .into_iter()
    .find_map(|(has, problem)| has.then_some(problem))
}

fn first_worker_problems<'a>(
    snapshot: &Snapshot,
    nodes: &NodeInventory,
    found: impl Iterator<Item = (&'a str, NodeProblem)>,
) -> Vec<HealthProblem> {
    let topology = Topology::from_snapshot(snapshot);
    let mut found = found.filter(|(name, _)| nodes.must_be_well(name) && !topology.includes(name));
    let named = found.by_ref().take(MOST_NAMED);
    let mut problems =
        Vec::from_iter(named.map(|(name, problem)| HealthProblem::Worker(name.into(), problem)));
    problems.extend(found.next().map(|_| HealthProblem::MoreWorkers));
    problems
}

/// The problems that are new in this round. `misses_a_master` says that a lost master is reported already.
pub fn problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    misses_a_master: bool,
) -> Vec<HealthProblem> {
    let Some(nodes) = &inventory.all_nodes else { return Vec::new() };
    let found = unwell_nodes(snapshot).filter(|node| !node.scaling_down).filter_map(|node| {
        let name = node.metadata.name.as_str();
        let excused = nodes.earlier_trouble.get(name).copied().unwrap_or_default();
        Some((name, gravest_problem(node.trouble, excused)?))
    });
    let mut problems = first_worker_problems(snapshot, nodes, found);
    let is_reported = |name: &String| misses_a_master && inventory.nodes.contains_key(name);
    if !nodes.lost.iter().all(is_reported) {
        let names = join_first(&nodes.lost, MOST_NAMED, ", ");
        problems.push(HealthProblem::NodesLost { count: nodes.lost.len(), names });
    }
    problems
}

/// The workers that still say Ready, and have stopped renewing their leases after `since`.
pub fn silent_workers(
    snapshot: &Snapshot,
    inventory: &Inventory,
    since: Timestamp,
) -> Vec<HealthProblem> {
    let Some(nodes) = &inventory.all_nodes else { return Vec::new() };
    let Some(now) = snapshot.server_time else { return Vec::new() };
    let silent = snapshot.all::<LeaseRenewal>(&ALL_NODE_LEASES).filter(|lease| {
        // A kubelet renews its lease four times within its duration.
        let limit = SILENCE.max(Duration::from_secs(lease.duration_seconds.into()) / 2);
        lease.renewed.is_some_and(|renewed| renewed > since && between(renewed, now) > limit)
            && find(snapshot, &lease.metadata.name).is_some_and(|node| !node.trouble.not_ready)
    });
    let found = silent.map(|lease| (&*lease.metadata.name, NodeProblem::Silent));
    first_worker_problems(snapshot, nodes, found)
}

/// A node does not break a healthy period while it joins or is scaled down. One that was at it by
/// the period's `end` must still turn out well, or go.
pub fn why_unsettled(snapshot: &Snapshot, inventory: &Inventory, end: Timestamp) -> Option<String> {
    let nodes = inventory.all_nodes.as_ref()?;
    let node = unwell_nodes(snapshot).find(|node| {
        let name = &node.metadata.name;
        !nodes.must_be_well(name) && !nodes.leaving_before.contains(name) && node.first_seen <= end
    })?;
    let problem = gravest_problem(node.trouble, NodeTrouble::default())?;
    let name = &node.metadata.name;
    Some(if node.scaling_down {
        format!("node {name} {problem}, and its autoscaler has not removed it")
    } else {
        format!("the new node {name} {problem}")
    })
}

/// Why we cannot tell whether the nodes came back.
pub fn describe_vanished(inventory: &Inventory) -> Option<String> {
    let vanished = &inventory.all_nodes.as_ref()?.vanished;
    (!vanished.is_empty()).then(|| {
        format!(
            "{} node(s) went unobserved ({}) and were not replaced: an autoscaler may have removed them, or they may have died",
            vanished.len(),
            join_first(vanished, MOST_NAMED, ", ")
        )
    })
}

/// How the nodes have changed in ways that are no problem. `new_masters` have notes of their own.
pub fn describe_node_changes(inventory: &Inventory, new_masters: usize) -> Option<String> {
    let nodes = inventory.all_nodes.as_ref()?;
    let replaced = nodes.replaced.saturating_sub(new_masters);
    let added = (nodes.added.len() + nodes.replaced - replaced).saturating_sub(new_masters);
    let removed = nodes.removed + nodes.scaling_down.len();
    let counts = [(replaced, "replaced"), (added, "added"), (removed, "scaled down or deleted")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}")));
    (!counts.is_empty()).then(|| format!("nodes: {}", counts.join(", ")))
}
