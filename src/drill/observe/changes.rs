//! The changes of the run, its round and its current leg.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{settle, versions};
use crate::cluster::objects::{ABORT_KEY, CONTROL_MAP, ConfigMap, PAUSE_KEY};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::join_first;
use crate::drill::Drill;
use crate::faults;
use crate::health::inventory;
use crate::health::topology::Topology;
use crate::journal::deadline::{describe_read_error, worst_read_error};
use crate::journal::{
    ComponentStatus, Event, NodeState, Phase, Progress, RequestAnnotation, RequestState, Round,
    Run, latest, latest_by_name,
};
use crate::platforms;
use crate::targets::{NodePoolsStatus, RequestStatus, TargetStatus, track};

/// A watch that resumes sooner misses nothing, and says nothing against the cluster.
const BRIEF_READ_ERROR: Duration = Duration::from_secs(10);

/// A request of ours that the cluster has and the journal lacks, whoever sent it and whenever.
pub fn unrecorded_request_event(
    drill: &Drill,
    run: &Run,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Option<Event> {
    let round = run.current_round()?;
    let known = round.last_request().map(|request| request.step);
    let is_new = |request: &RequestAnnotation| {
        request.run == run.header.uid
            && request.round == round.plan.number
            && Some(request.step) > known
    };
    let mut next = drill.target.as_ref()?.find_stored_request(snapshot, round, &is_new)?;
    // Its sender's clock may have jumped, and the limits run from this time.
    next.requested_at = next.requested_at.min(now);
    Some(Event::Requested(Box::new(next)))
}

/// Changes that matter between rounds as well.
pub fn control_and_read_events(run: &Run, snapshot: &Snapshot, now: Timestamp) -> Vec<Event> {
    let mut events = Vec::new();
    if snapshot.has_read(&Source::own_config_map(CONTROL_MAP)) {
        let control = snapshot.first_object::<ConfigMap>(&Source::own_config_map(CONTROL_MAP));
        let set = |key| control.and_then(|control| control.data.get(key)) == Some(&run.header.uid);
        if set(PAUSE_KEY) != run.paused {
            events.push(Event::Paused { paused: !run.paused });
        }
        if set(ABORT_KEY) && !run.aborted {
            events.push(Event::Aborted);
        }
    }
    let lasting = worst_read_error(snapshot)
        .filter(|(_, error)| run.elapsed(error.since, now) >= BRIEF_READ_ERROR);
    let denied = lasting.is_some_and(|(_, error)| error.denied);
    if run.unreadable.is_some() != lasting.is_some() || denied && !run.denied {
        events.push(Event::Readability { problem: lasting.map(describe_read_error), denied });
    }
    events
}

/// `journalled` is the status that was last given to this.
pub fn round_change_events(
    drill: &Drill,
    run: &Run,
    round: &Round,
    snapshot: &Snapshot,
    status: &TargetStatus,
    journalled: &TargetStatus,
) -> Vec<Event> {
    let dropped = status.dropped.iter().map(|name| Event::ComponentDropped { name: name.clone() });
    let mut events = Vec::from_iter(dropped);
    for (index, component) in status.components.iter().enumerate() {
        if !journalled.components.get(index).is_some_and(|known| Arc::ptr_eq(known, component))
            && latest_by_name(&round.components, &component.name) != Some(component)
        {
            events.push(Event::Component(ComponentStatus::clone(component)));
        }
    }
    // Whole percents keep the journal of a large workload small.
    let coarse = |progress: &Progress| {
        if progress.total > 100 {
            (progress.whole_percent(), 0)
        } else {
            (progress.updated.into(), progress.total)
        }
    };
    let step =
        status.progress.filter(|now| latest(&round.progress).map(coarse) != Some(coarse(now)));
    events.extend(step.map(Event::Progress));
    let moment = versions::due_versions_moment(round, step);
    events.extend(moment.map(|moment| versions::versions_event(moment, snapshot)));
    for (workload, mix) in &status.pod_mixes {
        if latest_by_name(&round.pod_mixes, workload) != Some(mix) {
            events.push(Event::PodMix { workload: workload.clone(), mix: *mix });
        }
    }
    events.extend(mid_change_event(round, status));
    add_node_events(round, snapshot, &mut events);
    for fault in &drill.faults {
        let steps = faults::observe::observed_fault_events(fault, round, snapshot, status);
        events.extend(steps.into_iter().map(|step| fault.to_event(step)));
    }
    add_leg_events(run, round, snapshot, status, &mut events);
    events
}

/// A leg's change lasts from the first thing that is seen to move until the last is done. The hooks of a
/// chart run outside that time.
fn mid_change_event(round: &Round, status: &TargetStatus) -> Option<Event> {
    let leg = round.legs.last()?.as_request().filter(|leg| leg.change_ended.is_none())?;
    let progress = status.progress.filter(|progress| progress.total > 0);
    let is_done = match progress {
        Some(_) => status.pending_components().is_empty(),
        None => leg.reached().is_some(),
    };
    if leg.change_began.is_some() {
        let pools_are_done = !matches!(status.pools, Some(NodePoolsStatus::Unfinished { .. }));
        return (is_done && pools_are_done).then_some(Event::ChangeEnded);
    }
    // A rollback in mid-upgrade finds the cluster changing already.
    let before = round.request_legs().nth_back(1);
    let was_changing =
        before.is_some_and(|leg| leg.change_began.is_some() && leg.change_ended.is_none());
    let has_begun = match progress {
        Some(_) => is_done || status.is_changing || was_changing,
        // With nothing to count, the whole leg is all that there is to go by.
        None => leg.accepted().is_some(),
    };
    has_begun.then_some(Event::ChangeBegan)
}

/// How the nodes and kube-system have changed. They are followed between rounds too, so that the next
/// one cannot begin with less.
pub fn inventory_update_event(run: &Run, snapshot: &Snapshot) -> Option<Event> {
    let round = run.rounds.last().filter(|round| round.reset.is_none())?;
    let inventory = round.plan.inventory.as_ref()?;
    // New images remove nothing.
    let may_remove = track::is_tracked(&round.plan) || inventory.whole_platform;
    let may_drop = may_remove && round.phase() == Phase::Upgrading;
    let changes = inventory::unrecorded_changes(snapshot, inventory, may_drop);
    (!changes.is_empty()).then_some(Event::InventoryChanged { changes })
}

/// Changes to the inventory that the round's health is judged against.
pub fn recovery_and_ready_pod_events(round: &Round, snapshot: &Snapshot) -> Vec<Event> {
    let Some(inventory) = round.plan.inventory.as_ref().filter(|_| snapshot.never_read().is_none())
    else {
        return Vec::new();
    };
    let recovered = inventory::recovered_problem_keys(snapshot, inventory).into_iter();

    let mut events: Vec<_> = recovered.map(|key| Event::Recovered { key }).collect();

    if round.legs.last().is_some_and(|leg| leg.completed_at().is_some()) {
        events.extend(settle::ready_pod_count_events(round, snapshot));
    }
    events
}

/// Of the control plane, and whichever other nodes this round's faults have hit.
fn add_node_events(round: &Round, snapshot: &Snapshot, events: &mut Vec<Event>) {
    let mut nodes = Topology::from_snapshot(snapshot).nodes;
    for name in round.nodes_hit_by_faults() {
        if !nodes.iter().any(|node| node.name() == name) {
            nodes.extend(snapshot.node(name));
        }
    }
    for node in nodes {
        let name = node.name().to_owned();
        let boot_id = node.boot_id().to_owned();
        let updater = platforms::node_update_tool(node).unwrap_or_default().to_owned();
        let ready = node.is_ready();
        let updating = !updater.is_empty();
        let state = NodeState { name, ready, updating, updater, boot_id };
        if latest_by_name(&round.nodes, &state.name) != Some(&state) {
            events.push(Event::Node(state));
        }
    }
}

fn add_leg_events(
    run: &Run,
    round: &Round,
    snapshot: &Snapshot,
    status: &TargetStatus,
    events: &mut Vec<Event>,
) {
    let Some(leg) = round.legs.last() else { return };
    let state = leg.as_request().map(|leg| &leg.state);
    let words = match &status.request {
        RequestStatus::Refused { message, .. } => Some(message),
        _ => None,
    };
    if let Some(RequestState::Sent { refusal }) = state
        && words != refusal.as_ref().map(|refusal| &refusal.value)
    {
        events.push(Event::Refusal { words: words.cloned() });
    }
    let awaited = match round.phase() {
        Phase::Requesting => "the cluster to accept the request".to_owned(),
        Phase::Upgrading | Phase::RollingBack => {
            let pending = status.pending_components();
            let busy = pending.iter().filter(|component| component.updating);
            let busy = Vec::from_iter(busy.map(|component| &component.name));
            if busy.is_empty() {
                "the next step of the rollout".to_owned()
            } else {
                join_first(&busy, 3, ", ")
            }
        }
        Phase::Pools => match &status.pools {
            Some(NodePoolsStatus::Unfinished { why, nodes_left: count }) => {
                if let Some(RequestState::UpdatingPools { pools, .. }) = state
                    && pools.is_none_or(|known| known.left != *count)
                {
                    events.push(Event::PoolNodesLeft { count: *count });
                }
                format!("the pools: {why}")
            }
            _ => return,
        },
        Phase::Holding => "the hold to end".to_owned(),
        Phase::InjectingFaults => "`duration` to pass".to_owned(),
        Phase::AwaitingFault if round.fault_goes_first.is_some() => {
            "a fault to take hold".to_owned()
        }
        Phase::AwaitingFault => "the outcome of the last fault".to_owned(),
        Phase::Settling if round.plan.inventory.is_none() => return,
        Phase::Settling => {
            settle::add_health_events(run, round, snapshot, status, events);
            "an unbroken healthy period".to_owned()
        }
        Phase::Idle | Phase::Concluding | Phase::Finished => return,
    };
    if round.waiting.as_ref().is_none_or(|waiting| waiting.value != awaited) {
        events.push(Event::Waiting { on: awaited });
    }
}
