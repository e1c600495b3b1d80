//! What the cluster shows of a fault's window, and of its latest occurrence.

use super::fault::ConfiguredFault;
use crate::health::control_plane;
use crate::snapshot::Snapshot;
use crate::state::{FaultEvent, FaultRecord, HealthProblem, NodeProblem, Round, is_named};
use crate::targets::{RequestStatus, TargetStatus};
use crate::{guard, platforms};

pub fn changes(
    fault: &ConfiguredFault,
    round: &Round,
    snapshot: &Snapshot,
    target: &TargetStatus,
) -> Vec<FaultEvent> {
    let open = target
        .components
        .iter()
        .any(|it| it.updating && fault.schedule.during.iter().any(|name| is_named(&it.name, name)));
    let was_open = round.open_windows.contains_key(fault.kind.name);
    let mut events = Vec::from_iter((open != was_open).then_some(FaultEvent::Window { open }));
    let Some(record) = round.faults.last().filter(|it| it.kind == fault.kind.name) else {
        return events;
    };
    let intent = &record.intent;
    // Nobody can update a node that is down, so only a Ready one can be contested.
    let contested = snapshot.node(&intent.node).is_some_and(|node| {
        let reconfigured = platforms::node_config(node) != intent.node_config;
        node.ready() && (platforms::updater_of(node).is_some() || reconfigured)
    });
    if contested && !record.contested && record.end.is_none() {
        events.push(FaultEvent::Contested);
    }
    let for_etcd = intent.hits_control_plane && !record.seen_by_etcd;
    let for_upgrade = awaited_in_upgrade(round, target).is_some();
    let Some(inventory) = round.plan.inventory.as_ref().filter(|_| for_etcd || for_upgrade) else {
        return events;
    };
    let problems = control_plane::problems(snapshot, inventory);
    let has = |problem| problems.contains(&HealthProblem::Node(intent.node.clone(), problem));
    if for_etcd && (guard::etcd_problem(&problems).is_some() || has(NodeProblem::EtcdPodNotReady)) {
        events.push(FaultEvent::SeenByEtcd);
    }
    let pod_is_down = has(NodeProblem::EtcdPodNotReady) || has(NodeProblem::ApiServerPodNotReady);
    if for_upgrade && (pod_is_down || fault.action.has_acted(record, snapshot)) {
        events.push(FaultEvent::SeenInUpgrade);
    }
    events
}

/// The fault in flight, if seeing it act now would make it count as a fault in mid-upgrade.
pub fn awaited_in_upgrade<'a>(round: &'a Round, target: &TargetStatus) -> Option<&'a FaultRecord> {
    let converged = round.leg().is_some_and(|leg| {
        round.is_last_leg(leg)
            && (leg.reached.is_some() || matches!(target.request, RequestStatus::Reached(_)))
    });
    round.fault_in_flight().filter(|record| !converged && !record.in_upgrade)
}
