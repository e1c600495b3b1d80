//! Reads the lease of the node that a fault has hit. A node stays Ready for most of a minute after it
//! has gone down, and its lease shows sooner what has become of it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::session::{Session, SessionState};
use crate::cluster::snapshot::Source;
use crate::faults::observe::NodeLeaseReading;
use crate::faults::{fault_for_record, observe};
use crate::health::control_plane;
use crate::journal::{Event, FaultEvent, NodeProblem};

/// For a fault that has nothing else to show that it has taken hold.
pub async fn detect_silent_victim(session: Arc<Session>) {
    let awaited = |state: &SessionState| {
        let round = state.run().current_round()?;
        let mut faults = session.drill().faults.iter();
        let record = faults.find_map(|fault| observe::awaiting_silence(fault, round))?;
        Some((record.name.clone(), record.intent.node.clone()))
    };
    loop {
        sleep(Duration::from_secs(5)).await;
        let Some((fault, name)) = session.read(awaited) else { continue };
        let fresh = session.read_fresh_snapshot(vec![Source::node_lease(&name)]).await;
        let node = session.read(|state| state.snapshot.node(&name).cloned());
        let mut problems = node.iter().flat_map(|node| control_plane::node_problems(&fresh, node));
        let is_silent = problems.any(|problem| problem == NodeProblem::Silent);
        if is_silent && session.read(awaited) == Some((fault.clone(), name)) {
            session.record([Event::fault(&fault, FaultEvent::TookHold)]);
        }
    }
}

/// For a fault that the lease proves, and for a node that has to be heard from after one.
pub async fn poll_victim_lease(session: Arc<Session>) {
    // Readings are compared only within one stage of one fault.
    let stage = |state: &SessionState| {
        let record = state.fault_in_flight()?;
        let fault = fault_for_record(&session.context.drill.faults, record)?;
        observe::needs_node_lease_reading(fault, record)
            .then(|| (record.intent.node.clone(), record.requested, record.healed.is_some()))
    };
    let mut first = None;
    loop {
        sleep(Duration::from_secs(2)).await;
        let Some(awaited) = session.read(stage) else { continue };
        let asked = session.now();
        let fresh = session.read_fresh_snapshot(vec![Source::node_lease(&awaited.0)]).await;
        let Some(renewed) = control_plane::last_heartbeat(&fresh, &awaited.0) else { continue };
        let latest = NodeLeaseReading { asked, answered: session.now(), renewed };
        let earlier = first
            .take()
            .filter(|(of, _)| *of == awaited && session.read(stage).as_ref() == Some(of));
        let earlier: NodeLeaseReading = earlier.map_or(latest, |(_, reading)| reading);
        let change = session.read(|state| {
            let record = state.fault_in_flight()?;
            let change = observe::node_lease_event(state.run(), record, earlier, latest)?;
            Some(Event::fault(&record.name, change))
        });
        change.into_iter().for_each(|event| session.record([event]));
        first = Some((awaited, if earlier.renewed == renewed { earlier } else { latest }));
    }
}
