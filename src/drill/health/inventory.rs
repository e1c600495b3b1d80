//! Takes the inventory, and finds how the cluster has changed since.

use std::collections::{BTreeMap, BTreeSet};

use super::{operators, problem::Problem, problems, workloads};
use crate::drill::{
    objects::{ClusterOperator, Meta},
    snapshot::{Snapshot, Source},
    state::{Direction, Inventory, PoolEntry, Round, WorkloadEntry},
    topology::{Topology, hosts},
};

fn owned(names: &BTreeSet<&str>) -> BTreeSet<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

fn identity(object: &Meta) -> (String, String) {
    (object.name.clone(), object.uid.clone())
}

/// All that the snapshot holds, and all that is already wrong with it.
pub fn take(snapshot: &Snapshot, whole_release: bool) -> Inventory {
    let (topology, leftovers) = (Topology::of(snapshot), operators::leftovers(snapshot));
    let operators = snapshot.operators().filter(|operator| {
        (whole_release || operators::is_of_the_control_plane(&operator.metadata.name))
            && operators::in_release(operator, snapshot, &leftovers)
    });
    let pools = snapshot.pools().filter(|pool| whole_release || pool.is_of_the_control_plane());
    let pools = pools.map(|pool| {
        let (name, uid) = identity(&pool.metadata);
        (name, PoolEntry { uid, paused: pool.spec.paused, machines: pool.status.machine_count })
    });
    let workloads = workloads::all(snapshot).map(|it| {
        let uid = it.controller.metadata.uid.clone();
        (it.id.to_string(), WorkloadEntry { uid, replicas: it.desired() })
    });
    let mut inventory = Inventory {
        nodes: topology.nodes.iter().map(|node| identity(&node.metadata)).collect(),
        voters: owned(&topology.voters),
        api_servers: owned(&topology.api_servers),
        etcd_pods: owned(&hosts(snapshot, &Source::EtcdPods)),
        api_server_pods: owned(&hosts(snapshot, &Source::ApiServerPods)),
        etcd_status: snapshot.metadata(&Source::Etcd).next().is_some(),
        etcd_budget: snapshot.metadata(&Source::EtcdBudget).next().is_some(),
        whole_release,
        history_started: snapshot.version().and_then(|it| it.status.history.first()?.started_time),
        operators: operators.map(|operator| identity(&operator.metadata)).collect(),
        leftover_operators: if whole_release { leftovers.clone() } else { BTreeMap::new() },
        pools: pools.collect(),
        workloads: workloads.collect(),
        unread: snapshot.unread.clone(),
        earlier_problems: BTreeMap::new(),
    };
    let found = problems(snapshot, &inventory, &BTreeMap::new());
    inventory.earlier_problems =
        found.iter().filter_map(|it| Some((it.key()?, it.as_earlier()))).collect();
    inventory
}

/// For a later round. It may neither begin with a smaller control plane nor excuse what the last one left.
pub fn carry_over(mut inventory: Inventory, last: &Inventory) -> Inventory {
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
    inventory.etcd_status |= last.etcd_status;
    inventory.etcd_budget |= last.etcd_budget;
    inventory.earlier_problems.retain(|key, _| last.earlier_problems.contains_key(key));
    inventory
}

/// For a round that was begun in format 1, which kept only counts and the operators' names. `was_checked`
/// says that its preflight had found the masters healthy.
pub fn complete_format_1(
    mut inventory: Inventory,
    snapshot: &Snapshot,
    round: &Round,
    was_checked: bool,
) -> Inventory {
    let had = &round.plan.quorum;
    let counted = Topology::of(snapshot).nodes.iter().filter(|it| it.has_upstream_role()).count();
    let unnamed = |count: usize| (1..=count).map(|number| format!("unnamed node {number}"));
    inventory.voters.extend(unnamed(had.voters.saturating_sub(counted)));
    inventory.etcd_pods.extend(unnamed(had.etcd_pods.saturating_sub(inventory.etcd_pods.len())));
    inventory.etcd_status |= had.etcd_status;
    inventory.etcd_budget |= had.etcd_budget;
    // The history has grown since the round began.
    inventory.history_started = None;
    if inventory.whole_release {
        inventory.operators.retain(|name, _| round.plan.baseline.contains_key(name));
    }
    for name in round.plan.baseline.keys() {
        if inventory.whole_release {
            inventory.leftover_operators.remove(name);
            inventory.operators.entry(name.clone()).or_default();
        } else {
            inventory.workloads.entry(name.clone()).or_default();
        }
    }
    if was_checked {
        inventory.earlier_problems.clear();
    }
    inventory
}

/// The keys of the earlier problems that are gone. If one comes again, it is the round's.
pub fn recovered(snapshot: &Snapshot, inventory: &Inventory) -> Vec<String> {
    if inventory.earlier_problems.is_empty() {
        return Vec::new();
    }
    let found = problems(snapshot, inventory, &BTreeMap::new());
    let mut present: BTreeSet<_> = found.iter().filter_map(Problem::key).collect();
    // Leases are not watched, so a silence would seem to end each time that they are put aside.
    let silent = |node: &String| Problem::Node(node.clone(), super::NodeProblem::Silent).key();
    present.extend(inventory.nodes.keys().filter_map(silent));
    inventory.earlier_problems.keys().filter(|key| !present.contains(*key)).cloned().collect()
}

/// The operators that have just gone in mid-upgrade, without having reached its release. The new release
/// may not have them.
pub fn dropped_operators<'a>(snapshot: &Snapshot, round: &'a Round) -> Vec<&'a String> {
    let upgrading = round
        .leg()
        .is_some_and(|it| it.mark.direction == Direction::Upgrade && it.reached.is_none());
    let inventory = round.plan.inventory.iter().filter(|it| upgrading && it.whole_release);
    let dropped = |name: &&String| {
        let mut history = round.components.get(*name).into_iter().flatten();
        snapshot.get::<ClusterOperator>(&Source::Operators, name).is_none()
            && operators::may_be_dropped(name)
            && !round.dropped_operators.contains_key(*name)
            && !history.any(|state| state.value.updated)
    };
    inventory.flat_map(|it| it.operators.keys()).filter(dropped).collect()
}

/// An operator that went after a gap, in which it may have reached the release and then been deleted.
pub fn dropped_unseen<'a>(snapshot: &Snapshot, round: &'a Round) -> Option<&'a String> {
    let unseen = round.dropped_operators.iter().find(|(name, at)| {
        round.gaps.iter().any(|gap| gap.to <= **at)
            && snapshot.get::<ClusterOperator>(&Source::Operators, name).is_none()
    });
    unseen.map(|(name, _)| name)
}

/// How the cluster differs from its inventory in ways that are no problem.
pub fn changes(snapshot: &Snapshot, round: &Round) -> Vec<String> {
    let Some(inventory) = &round.plan.inventory else { return Vec::new() };
    let nodes = Topology::of(snapshot).nodes.into_iter();
    let new = nodes.filter(|node| inventory.nodes.get(node.name()) != Some(&node.metadata.uid));
    let scaled = workloads::all(snapshot).filter_map(|it| {
        let (was, is) = (inventory.workloads.get(&it.id.to_string())?.replicas, it.desired());
        (was != is).then(|| format!("{} was scaled from {was} to {is}", it.id))
    });
    let dropped = round.dropped_operators.keys();
    new.map(|node| format!("master {} is new", node.name()))
        .chain(dropped.map(|name| format!("the upgrade dropped operator {name}")))
        .chain(scaled)
        .collect()
}
