//! The health of the masters, etcd's members and the API servers.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::problem::{NodeProblem, Part, Problem};
use crate::drill::{
    objects::{DisruptionBudget, Etcd, Lease, Node, Pod},
    snapshot::{Snapshot, Source},
    state::Inventory,
    time::between,
    topology::{Topology, hosts},
};

/// A kubelet renews its lease every 10 s, and its node stays Ready for 40 to 50 s after the last time.
const SILENCE: Duration = Duration::from_secs(20);

pub fn last_heartbeat(snapshot: &Snapshot, node: &str) -> Option<Timestamp> {
    snapshot.only::<Lease>(&Source::Heartbeat(node.to_owned()))?.spec.renew_time
}

/// What the Node and its lease show, the gravest first.
pub fn node_problems(
    snapshot: &Snapshot,
    node: &Node,
) -> impl Iterator<Item = NodeProblem> + use<> {
    let renewed = last_heartbeat(snapshot, node.name()).zip(snapshot.server_time);
    let silent = renewed.is_some_and(|(renewed, now)| between(renewed, now) > SILENCE);
    [
        (NodeProblem::NotReady, !node.ready()),
        (NodeProblem::Updating, node.taken()),
        (NodeProblem::Cordoned, node.spec.unschedulable),
        (NodeProblem::Deleting, node.metadata.deletion_timestamp.is_some()),
        (NodeProblem::Silent, silent && node.ready()),
    ]
    .into_iter()
    .filter_map(|(problem, present)| present.then_some(problem))
}

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<Problem> {
    let topology = Topology::of(snapshot);
    let mut problems = Vec::new();
    for node in &topology.nodes {
        let own = node_problems(snapshot, node);
        problems.extend(own.map(|problem| Problem::Node(node.name().to_owned(), problem)));
    }
    problems.extend(missing(Part::ApiServers, &inventory.api_servers, &topology.api_servers));
    problems.extend(missing(Part::Voters, &inventory.voters, &topology.voters));

    // A pod outlives its Node for a while, with whatever status it last had.
    let orphaned = |node: &str| inventory.nodes.contains_key(node) && snapshot.node(node).is_none();
    for (source, part, had, unready) in [
        (Source::EtcdPods, Part::EtcdPods, &inventory.etcd_pods, NodeProblem::EtcdPodNotReady),
        (
            Source::ApiServerPods,
            Part::ApiServerPods,
            &inventory.api_server_pods,
            NodeProblem::ApiServerPodNotReady,
        ),
    ] {
        let unwell = snapshot
            .all::<Pod>(&source)
            .filter(|pod| !pod.node.is_empty() && !orphaned(&pod.node))
            .filter(|pod| !pod.shape.ready || pod.shape.terminating);
        problems.extend(unwell.map(|pod| Problem::Node(pod.node.clone(), unready)));
        let mut present = hosts(snapshot, &source);
        present.retain(|node| !orphaned(node));
        // A new master's pod makes up for that of a master that has gone, and for no other.
        let bereft = |node: &String| topology.includes(node) && !present.contains(node.as_str());
        if had.iter().any(bereft) {
            present.retain(|node| had.contains(*node));
        }
        problems.extend(missing(part, had, &present));
    }
    problems.extend(of_etcd_status(snapshot, inventory));
    match snapshot.only::<DisruptionBudget>(&Source::EtcdBudget) {
        None if inventory.etcd_budget => problems.push(Problem::Gone(Part::EtcdBudget)),
        Some(budget) if budget.status.disruptions_allowed < 1 => problems.push(Problem::EtcdBudget),
        _ => {}
    }
    problems
}

/// By count, since a new master may take the place of an old one.
fn missing(part: Part, had: &BTreeSet<String>, has: &BTreeSet<&str>) -> Option<Problem> {
    let count = had.len().checked_sub(has.len()).filter(|count| *count > 0)?;
    let nodes = had.iter().filter(|node| !has.contains(node.as_str())).cloned().collect();
    Some(Problem::Missing { part, count, nodes })
}

/// What OpenShift's etcd operator says.
fn of_etcd_status(snapshot: &Snapshot, inventory: &Inventory) -> Vec<Problem> {
    let Some(Etcd { status, .. }) = snapshot.only(&Source::Etcd) else {
        return inventory
            .etcd_status
            .then_some(Problem::Gone(Part::EtcdStatus))
            .into_iter()
            .collect();
    };
    let conditions = &status.conditions;
    let degraded = match conditions.get("EtcdMembersDegraded") {
        None => Some("it does not report on its members".to_owned()),
        Some(members) if members.status != "False" => Some(members.words()),
        Some(_) => conditions
            .is_true("EtcdMembersControllerDegraded")
            .then(|| "its report on its members is out of date".to_owned()),
    };
    let installing =
        status.node_statuses.iter().find(|it| it.target_revision > it.current_revision);
    let updating = installing
        .map(|it| format!("{} is getting revision {}", it.node_name, it.target_revision))
        .or_else(|| Some(conditions.when("NodeInstallerProgressing", true)?.words()));
    degraded
        .map(Problem::EtcdDegraded)
        .into_iter()
        .chain(updating.map(Problem::EtcdUpdating))
        .collect()
}
