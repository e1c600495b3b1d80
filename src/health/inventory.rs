//! Takes the inventory, and finds how the cluster has changed since.

use std::collections::{BTreeMap, BTreeSet};

use super::rule::core_problems;
use super::topology::Topology;
use super::workloads::WORKLOAD;
use super::{kube_system, nodes, workloads};
use crate::cluster::snapshot::Snapshot;
use crate::journal::{
    HealthProblem, Inventory, InventoryEntry, InventoryUpdate, NodeProblem, Round,
};
use crate::platforms;

const BEGUN_EARLIER: &str =
    "the workers and kube-system are not judged in this round, as an earlier release began it";

fn to_string_set(names: &BTreeSet<&str>) -> BTreeSet<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

/// All that the snapshot holds, and all that is already wrong with it.
pub fn take_full_inventory(snapshot: &Snapshot, whole_platform: bool) -> Inventory {
    let topology = Topology::from_snapshot(snapshot);
    // A tracked workload that is switched off has no health to lose.
    let workloads = workloads::all(snapshot).filter(|live| live.desired() > 0).map(|live| {
        let uid = live.controller.metadata.uid.clone();
        (live.id.to_string(), InventoryEntry { uid, size: live.desired().into(), ..<_>::default() })
    });
    let nodes =
        topology.nodes.iter().map(|node| (node.name().to_owned(), node.metadata.uid.clone()));
    let mut inventory = Inventory {
        nodes: nodes.collect(),
        voters: to_string_set(&topology.voters),
        api_servers: to_string_set(&topology.api_servers),
        etcd_pods: to_string_set(&topology.etcd_hosts),
        api_server_pods: to_string_set(&topology.api_hosts),
        all_nodes: nodes::take_inventory(snapshot, &topology),
        whole_platform,
        objects: [(WORKLOAD.to_owned(), workloads.collect())].into(),
        unread: snapshot.unread.clone(),
        ..Inventory::default()
    };
    platforms::apis().for_each(|api| api.add_to_inventory(snapshot, &mut inventory));
    inventory.kube_system = Some(kube_system::take_inventory(snapshot, &inventory, &topology));
    let found = core_problems(snapshot, &inventory, &BTreeMap::new());
    inventory.earlier_problems = found
        .iter()
        .filter_map(|problem| Some((problem.stored_key()?, problem.as_preexisting())))
        .collect();
    inventory
}

/// A later round may not begin with a smaller control plane, or excuse a problem that the last one left.
pub fn inherit_from(mut inventory: Inventory, snapshot: &Snapshot, last: &Inventory) -> Inventory {
    for (now, then) in [
        (&mut inventory.voters, &last.voters),
        (&mut inventory.api_servers, &last.api_servers),
        (&mut inventory.etcd_pods, &last.etcd_pods),
        (&mut inventory.api_server_pods, &last.api_server_pods),
    ] {
        if now.len() < then.len() {
            now.clone_from(then);
        }
    }
    if let Some((now, then)) = inventory.all_nodes.as_mut().zip(last.all_nodes.as_ref()) {
        nodes::inherit_from_last_round(now, then);
    }
    if let Some(system) = &mut inventory.kube_system {
        kube_system::inherit_from_round(system, snapshot, last);
    }
    inventory.etcd_reports.extend(last.etcd_reports.clone());
    inventory.earlier_problems.retain(|key, _| last.earlier_problems.contains_key(key));
    inventory
}

/// For a round that was begun with only a `partial_inventory`. `was_checked` says that its preflight had
/// found the masters healthy.
pub fn complete_partial(
    mut inventory: Inventory,
    snapshot: &Snapshot,
    had: &Inventory,
    was_checked: bool,
) -> Inventory {
    let nodes = Topology::from_snapshot(snapshot).nodes;
    let voters = nodes.into_iter().filter(|node| platforms::has_upstream_role(node)).count();
    let lost_voters = had.voters.len().saturating_sub(voters);
    let lost_pods = had.etcd_pods.len().saturating_sub(inventory.etcd_pods.len());
    inventory.voters.extend(had.voters.iter().take(lost_voters).cloned());
    inventory.etcd_pods.extend(had.etcd_pods.iter().take(lost_pods).cloned());
    inventory.etcd_reports.extend(had.etcd_reports.clone());
    for (kind, names) in &had.objects {
        let entries = inventory.objects.entry(kind.clone()).or_default();
        // What is not a leftover, and was not there at the start, came with the upgrade.
        entries.retain(|name, entry| names.contains_key(name) || entry.left_over_from.is_some());
        names
            .keys()
            .for_each(|name| entries.entry(name.clone()).or_default().left_over_from = None);
    }
    if was_checked {
        inventory.earlier_problems.clear();
    }
    inventory
}

/// The keys of the earlier problems that are gone. If one comes again, it is the round's.
pub fn recovered_problem_keys(snapshot: &Snapshot, inventory: &Inventory) -> Vec<String> {
    if inventory.earlier_problems.is_empty() {
        return Vec::new();
    }
    let found = core_problems(snapshot, inventory, &BTreeMap::new());
    let mut present: BTreeSet<_> = found.iter().filter_map(HealthProblem::stored_key).collect();
    // Leases are not watched, so a silent node would look recovered whenever they are dropped.
    let silent =
        |node: &String| HealthProblem::Node(node.clone(), NodeProblem::Silent).stored_key();
    present.extend(inventory.nodes.keys().filter_map(silent));
    inventory.earlier_problems.keys().filter(|key| !present.contains(*key)).cloned().collect()
}

/// What the inventory has yet to learn of the nodes and of kube-system. See `kube_system::unrecorded_changes`
/// for `may_drop`.
pub fn unrecorded_changes(
    snapshot: &Snapshot,
    inventory: &Inventory,
    may_drop: bool,
) -> Vec<InventoryUpdate> {
    let node_changes =
        inventory.all_nodes.iter().flat_map(|known| nodes::unrecorded_changes(snapshot, known));
    node_changes.chain(kube_system::unrecorded_changes(snapshot, inventory, may_drop)).collect()
}

/// How the cluster differs from its inventory in ways that are no problem.
pub fn describe_harmless_changes(snapshot: &Snapshot, round: &Round) -> Vec<String> {
    let Some(inventory) = &round.plan.inventory else { return Vec::new() };
    let masters = Topology::from_snapshot(snapshot).nodes.into_iter();
    let new = masters.filter(|node| inventory.nodes.get(node.name()) != Some(&node.metadata.uid));
    let scaled = workloads::all(snapshot).filter_map(|live| {
        let was = inventory.of_kind(WORKLOAD).get(&live.id.to_string())?.size;
        let is = i64::from(live.desired());
        (was != is).then(|| format!("{} was scaled from {was} to {is}", live.id))
    });
    let kind = &round.plan.component_kind;
    let dropped =
        round.dropped_components.keys().map(|name| format!("the upgrade dropped {kind} {name}"));
    let mut notes = Vec::from_iter(new.map(|node| format!("master {} is new", node.name())));
    notes.extend(nodes::describe_node_changes(inventory, notes.len()));
    notes.extend(dropped.chain(scaled).chain(kube_system::describe_changes(snapshot, inventory)));
    notes.extend(inventory.kube_system.is_none().then(|| BEGUN_EARLIER.to_owned()));
    notes
}
