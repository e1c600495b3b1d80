//! The health of the masters, etcd's members and the API servers.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::topology::{Topology, api_server_pods, nodes_hosting};
use crate::cluster::objects::{Lease, Node, Pod};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::time::between;
use crate::journal::{ControlPlanePart, HealthProblem, Inventory, NodeProblem};
use crate::platforms;
use crate::platforms::kubeadm::ETCD_PODS;

/// A kubelet renews its lease every 10 s, and its node stays Ready for 40 to 50 s after the last time.
pub(super) const SILENCE: Duration = Duration::from_secs(20);

pub fn last_heartbeat(snapshot: &Snapshot, node: &str) -> Option<Timestamp> {
    snapshot.first_object::<Lease>(&Source::node_lease(node))?.spec.renew_time
}

/// What the Node and its lease show, the gravest first.
pub fn node_problems(
    snapshot: &Snapshot,
    node: &Node,
) -> impl Iterator<Item = NodeProblem> + use<> {
    let renewed = last_heartbeat(snapshot, node.name()).zip(snapshot.server_time);
    let silent = renewed.is_some_and(|(renewed, now)| between(renewed, now) > SILENCE);
    [
        (!node.is_ready()).then_some(NodeProblem::NotReady),
        platforms::node_update_tool(node).map(NodeProblem::Updating),
        node.spec.unschedulable.then_some(NodeProblem::Cordoned),
        node.metadata.deletion_timestamp.map(|_| NodeProblem::Deleting),
        (silent && node.is_ready()).then_some(NodeProblem::Silent),
    ]
    .into_iter()
    .flatten()
}

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<HealthProblem> {
    use ControlPlanePart::{ApiServerPods, ApiServers, EtcdPods, Voters};
    use NodeProblem::{ApiServerPodNotReady, EtcdPodNotReady};

    let topology = Topology::from_snapshot(snapshot);
    let mut problems = Vec::new();
    for node in &topology.nodes {
        let own = node_problems(snapshot, node);
        problems.extend(own.map(|problem| HealthProblem::Node(node.name().to_owned(), problem)));
    }
    problems.extend(missing_members(ApiServers, &inventory.api_servers, &topology.api_servers));
    problems.extend(missing_members(Voters, &inventory.voters, &topology.voters));

    // A pod outlives its Node for a while, with whatever status it last had.
    let orphaned = |node: &str| inventory.nodes.contains_key(node) && snapshot.node(node).is_none();
    let etcd_pods = Vec::from_iter(snapshot.all::<Pod>(&ETCD_PODS));
    let server_pods = Vec::from_iter(api_server_pods(snapshot));
    for (pods, part, had, unready) in [
        (etcd_pods, EtcdPods, &inventory.etcd_pods, EtcdPodNotReady),
        (server_pods, ApiServerPods, &inventory.api_server_pods, ApiServerPodNotReady),
    ] {
        let unwell = pods
            .iter()
            .filter(|pod| !pod.node.is_empty() && !orphaned(&pod.node))
            .filter(|pod| !pod.summary.ready || pod.summary.terminating);
        problems.extend(unwell.map(|pod| HealthProblem::Node(pod.node.clone(), unready)));
        let mut present = nodes_hosting(pods.into_iter());
        present.retain(|node| !orphaned(node));
        // A new master's pod makes up for that of a master that has gone, and for no other.
        if had.iter().any(|node| topology.includes(node) && !present.contains(node.as_str())) {
            present.retain(|node| had.contains(*node));
        }
        problems.extend(missing_members(part, had, &present));
    }
    let etcd_problems = platforms::apis().flat_map(|api| api.etcd_problems(snapshot, inventory));
    problems.extend(etcd_problems.map(HealthProblem::Etcd));
    problems
}

/// Compares counts and not names, since a new master may take the place of an old one.
fn missing_members(
    part: ControlPlanePart,
    had: &BTreeSet<String>,
    has: &BTreeSet<&str>,
) -> Option<HealthProblem> {
    let count = had.len().checked_sub(has.len()).filter(|count| *count > 0)?;
    let nodes = had.iter().filter(|node| !has.contains(node.as_str())).cloned().collect();
    Some(HealthProblem::Missing { part, count, nodes })
}
