//! What the cluster shows of a fault's window, and of its latest occurrence.

use std::time::Duration;

use jiff::Timestamp;

use super::{ConfiguredFault, leg_named};
use crate::cluster::objects::Metadata;
use crate::cluster::snapshot::Snapshot;
use crate::health::{control_plane, guard};
use crate::journal::{FaultEvent, FaultRecord, HealthProblem, NodeProblem, Round, Run, is_named};
use crate::platforms;
use crate::targets::TargetStatus;

pub fn observed_fault_events(
    fault: &ConfiguredFault,
    round: &Round,
    snapshot: &Snapshot,
    target: &TargetStatus,
) -> Vec<FaultEvent> {
    let leg = round.legs.last();
    let leg = leg.filter(|leg| leg.under_way_since().is_some() && leg.completed_at().is_none());
    let updating = || target.components.iter().filter(|component| component.updating);
    let is_open = |name: &String| match leg_named(name) {
        Some(role) => leg.is_some_and(|leg| leg.role() == role),
        None => updating().any(|component| is_named(&component.name, name)),
    };
    let open = fault.schedule.during.iter().any(is_open);
    let was_open = round.open_windows.contains_key(&fault.name);
    let mut events = Vec::from_iter((open != was_open).then_some(FaultEvent::Window { open }));
    let Some(record) = round.faults.last().filter(|record| record.name == fault.name) else {
        return events;
    };
    let intent = &record.intent;
    // Nobody can update a node that is down, so only a Ready one can be contested.
    let contested = intent.hit_node().and_then(|name| snapshot.node(name)).is_some_and(|node| {
        let reconfigured = platforms::node_config_name(node) != intent.node_config;
        let drained = node.spec.unschedulable && is_pod_gone_before_acting(fault, record, snapshot);
        node.is_ready() && (platforms::node_update_tool(node).is_some() || reconfigured || drained)
    });
    if contested && !record.contested && record.end.is_none() {
        events.push(FaultEvent::Contested);
    }
    let for_etcd = intent.hits_control_plane && !record.seen_by_etcd;
    let Some(inventory) =
        round.plan.inventory.as_ref().filter(|_| for_etcd || record.end.is_none())
    else {
        return events;
    };
    let problems = control_plane::problems(snapshot, inventory);
    let of_node = |problem| HealthProblem::Node(intent.node.clone(), problem);
    let etcd_is_down = problems.contains(&of_node(NodeProblem::EtcdPodNotReady));
    if for_etcd && (guard::etcd_problem(&problems).is_some() || etcd_is_down) {
        events.push(FaultEvent::SeenByEtcd);
    }
    if record.end.is_some() {
        return events;
    }
    let unready = [NodeProblem::EtcdPodNotReady, NodeProblem::ApiServerPodNotReady].map(of_node);
    let pod_is_down = intent.hits_control_plane
        && unready
            .iter()
            .any(|problem| problems.contains(problem) && !problem.is_preexisting(inventory));
    // A fault with a duration is over when its node says so, though its pods may take longer.
    let is_in_effect = pod_is_down && intent.seconds.is_none()
        || fault.action.is_in_effect(record, round, snapshot);
    if is_in_effect
        && round.faults_count_since().is_some_and(|(leg, _)| !record.seen_in.contains(&leg))
    {
        events.push(FaultEvent::SeenInUpgrade);
    }
    if !record.took_hold
        && (is_in_effect || pod_is_down || fault.action.has_acted(record, snapshot))
    {
        events.push(FaultEvent::TookHold);
    }
    events
}

/// Whether a pod that sends no reports is gone, and nothing has shown yet that it acted. Whoever drains
/// a node often takes it down next, and that would pass for our fault.
fn is_pod_gone_before_acting(
    fault: &ConfiguredFault,
    record: &FaultRecord,
    snapshot: &Snapshot,
) -> bool {
    let is_ours = |pod: &Metadata| Some(&pod.name) == record.intent.pod.as_ref();
    let pods = fault.pod_source().filter(|_| fault.node_pod().is_some_and(|pod| !pod.reports));
    pods.is_some_and(|pods| snapshot.has_read(&pods) && !snapshot.metadata(&pods).any(is_ours))
        && !fault.action.has_acted(record, snapshot)
}

/// The fault in flight, if its node's silence would be the first sign that it has taken hold.
pub fn awaiting_silence<'a>(fault: &ConfiguredFault, round: &'a Round) -> Option<&'a FaultRecord> {
    let is_awaited = !fault.action.reports_its_start() || round.fault_goes_first.is_some();
    round.fault_in_flight().filter(|record| {
        is_awaited
            && record.name == fault.name
            && !record.took_hold
            && record.intent.victim.is_none()
    })
}

/// A kubelet renews its lease every 10 s.
const STILL_FOR: Duration = Duration::from_secs(15);

/// One read of a node's lease. Renewals are compared only with each other, since the node's clock sets them.
#[derive(Clone, Copy)]
pub struct NodeLeaseReading {
    pub asked: Timestamp,
    pub answered: Timestamp,
    pub renewed: Timestamp,
}

/// Whether the lease of the node of the fault in flight could show something new.
pub fn needs_node_lease_reading(fault: &ConfiguredFault, record: &FaultRecord) -> bool {
    match record.healed {
        Some(_) => record.heartbeat.is_none() && record.intent.victim.is_none(),
        None => fault.action.stops_the_node_lease() && record.lease_stood_still.is_none(),
    }
}

/// What two readings show, both made since the fault was requested, or since it was seen to be over.
pub fn node_lease_event(
    run: &Run,
    record: &FaultRecord,
    first: NodeLeaseReading,
    latest: NodeLeaseReading,
) -> Option<FaultEvent> {
    let apart = run.observed_time(first.answered, latest.asked);
    let is_renewed = first.renewed != latest.renewed;
    match record.healed {
        Some(_) => is_renewed.then_some(FaultEvent::Heartbeat),
        None => (!is_renewed && apart >= STILL_FOR)
            .then_some(FaultEvent::LeaseStoodStill { seconds: apart.as_secs() }),
    }
}
