//! Whether a node has recovered from a fault that is over.

use std::time::Duration;

use super::{FaultDecision, FaultInFlight};
use crate::cluster::objects::Pod;
use crate::cluster::snapshot::Snapshot;
use crate::common::time::format_duration;
use crate::health::control_plane;
use crate::health::topology::api_server_pods;
use crate::journal::{
    FaultEnd, FaultEvent, FaultHealing, FaultOutcome, HealthProblem, NodeProblem, Timestamped,
};
use crate::platforms::kubeadm::ETCD_PODS;

/// A node that has gone down can show as Ready for this long.
pub const READY_LAG: Duration = Duration::from_secs(60);

/// The IDs of the containers in which the node's pods of etcd and the API server say that they run.
pub fn control_plane_containers<'a>(
    snapshot: &'a Snapshot,
    node: &'a str,
) -> impl Iterator<Item = &'a str> {
    let pods = snapshot.all::<Pod>(&ETCD_PODS).chain(api_server_pods(snapshot));
    let running = pods.filter(move |pod| pod.node == node && !pod.container_id.is_empty());
    running.map(|pod| &*pod.container_id)
}

pub const REMOVED_BY_ROLLBACK: &str = "the upgrade had added the node, and the rollback removed it";

/// Whether the node came with the upgrade and has gone with the rollback, as under Cluster API.
pub fn was_removed_by_rollback(
    FaultInFlight { record, round, snapshot, .. }: FaultInFlight,
) -> bool {
    let name = &record.intent.node;
    round.is_going_back() && record.intent.is_new_node && snapshot.node(name).is_none()
}

/// What is still wrong with the node. That the upgrade drains or updates it is no such thing.
pub fn node_trouble(
    FaultInFlight { record, round, snapshot, .. }: FaultInFlight,
) -> Option<String> {
    let name = &record.intent.node;
    let Some(node) = snapshot.node(name) else {
        return Some("is gone from the cluster".to_owned());
    };
    if !node.is_ready() {
        return Some(NodeProblem::NotReady.to_string());
    }
    let inventory = round.plan.inventory.as_ref()?;
    let mut problems = control_plane::problems(snapshot, inventory);
    problems.retain(|problem| !problem.is_preexisting(inventory));
    problems.into_iter().find_map(|problem| match problem {
        HealthProblem::Node(
            node,
            unready @ (NodeProblem::EtcdPodNotReady | NodeProblem::ApiServerPodNotReady),
        ) if node == *name => Some(unready.to_string()),
        HealthProblem::Missing { part, nodes, .. } if nodes.contains(name) => {
            Some(format!("is missing from {part}"))
        }
        _ => None,
    })
}

/// `own_problem` is what the kind of fault finds wrong with the node, as in "has a pod that is not ready".
pub fn judge_recovery(
    in_flight: FaultInFlight,
    healed: &Timestamped<FaultHealing>,
    own_problem: Option<String>,
) -> FaultDecision {
    let FaultInFlight { record, schedule, run, snapshot, .. } = in_flight;
    let FaultHealing { time, proven, detail, .. } = &healed.value;
    let ended = |outcome, detail: String| {
        let boot_id = snapshot.node(&record.intent.node).map(|node| node.boot_id().to_owned());
        let boot_id_after =
            boot_id.filter(|boot_id| *boot_id != record.intent.boot_id && record.acted.is_some());
        let end = FaultEnd { boot_id_after, ..FaultEnd::new(outcome, detail) };
        FaultDecision::Record(FaultEvent::Ended(end))
    };
    let outcome = if *proven { FaultOutcome::Confirmed } else { FaultOutcome::NotFired };
    if was_removed_by_rollback(in_flight) {
        return ended(outcome, format!("{detail}; {REMOVED_BY_ROLLBACK}"));
    }
    let Some(problem) = node_trouble(in_flight).or(own_problem) else {
        // Ready may date from before the fault, until the kubelet is heard from or has had time to be missed.
        let trusted = record.heartbeat.unwrap_or_else(|| run.deadline_after(healed.at, READY_LAG));
        return in_flight.after_deadline(trusted, || ended(outcome, detail.clone()));
    };
    // It may be down for the upgrade's own reboot, begun at any time within our fault.
    let allowed = schedule.recovery_timeout.saturating_mul(if record.contested { 2 } else { 1 });
    in_flight.after_deadline(run.deadline_after(*time, allowed), || {
        let detail = format!("{} after the fault was over, it {problem}", format_duration(allowed));
        ended(FaultOutcome::NotRecovered, detail)
    })
}
