//! Asks `faults::step` for the next step, and carries it out, until the faults' token is cancelled.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::fault_start::FaultStart;
use super::session::{Session, SessionState};
use crate::cluster::fault_pod;
use crate::faults;
use crate::faults::ConfiguredFault;
use crate::faults::step::{FaultPod, FaultStep};
use crate::health::control_plane;
use crate::hold::Hold;
use crate::snapshot::Source;
use crate::state::{Event, FaultEvent, NodeProblem};
use crate::time::after;

/// Some holds end with time, or show only in a fresh read.
const RECHECK_EVERY: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// `token` is a child of the stop token. Rollback and clean-up do not run under it.
pub async fn run(session: Arc<Session>, token: CancellationToken) {
    // The UID of a pod whose deletion the watch may not have shown yet.
    let mut removed = None;
    let delete = async |namespace: &str, pod: &str| {
        let deleted = fault_pod::delete(&session.api, namespace, pod).await.is_ok();
        if !deleted {
            token.run_until_cancelled(sleep(RETRY_DELAY)).await;
        }
        deleted
    };
    while !token.is_cancelled() {
        let changed = session.changed();
        let wait = async |until| {
            tokio::select! {
                biased;
                () = token.cancelled() => {}
                () = changed => {}
                () = session.context.clock.sleep_until(until) => {}
            }
        };
        match session.read(|state| next_step(&session, state, removed.as_deref())) {
            FaultStep::Wait(until) => wait(until).await,
            FaultStep::Hold(hold) => {
                record_hold(&session, &hold);
                wait(Some(after(session.now(), RECHECK_EVERY))).await;
            }
            FaultStep::Record(event) => session.record([event]),
            FaultStep::Verify => drop(token.run_until_cancelled(session.verify(Vec::new())).await),
            FaultStep::Withdraw { fault, pod, reason } => {
                let uid = session.read(|state| live_pod(&session, state, None).map(|it| it.uid));
                if delete(fault.node_pod().map_or("", |it| it.namespace), &pod).await {
                    removed = uid;
                    session.record([fault.event(FaultEvent::Withdrawn { reason })]);
                }
            }
            FaultStep::RemovePod(pod) => {
                removed = delete(&pod.namespace, &pod.name).await.then_some(pod.uid)
            }
            FaultStep::Start { fault, node } => {
                let start = FaultStart { session: &session, fault, token: &token };
                if let Err(hold) = start.attempt(&node).await {
                    record_hold(&session, &hold);
                    token.run_until_cancelled(sleep(RECHECK_EVERY)).await;
                }
            }
        }
    }
}

fn next_step<'a>(
    session: &'a Session,
    state: &SessionState,
    removed: Option<&str>,
) -> FaultStep<'a> {
    if !state.loaded {
        return FaultStep::Wait(None);
    }
    let faults = &session.context.drill.faults;
    let schedules: Vec<_> = faults.iter().filter_map(|it| session.schedule_of(it, state)).collect();
    // Without the lease, the pod may be a successor's.
    let removable = live_pod(session, state, removed).filter(|_| state.lease.is_certain());
    faults::step::next_step(faults, &schedules, &state.snapshot, removable)
}

fn live_pod(session: &Session, state: &SessionState, removed: Option<&str>) -> Option<FaultPod> {
    let sources = session.context.drill.faults.iter().filter_map(ConfiguredFault::pod_source);
    let mut pods = sources.flat_map(|source| state.snapshot.metadata(&source));
    let pod = pods.find(|pod| pod.deletion_timestamp.is_none() && Some(&*pod.uid) != removed)?;
    let (namespace, name, uid) = (pod.namespace.clone(), pod.name.clone(), pod.uid.clone());
    Some(FaultPod { namespace, name, uid })
}

fn record_hold(session: &Session, hold: &Hold) {
    let reason = hold.reason();
    let is_current = session.read(|state| Some(state.run().current()?.hold()?.reason == reason));
    if is_current != Some(true) {
        let (reason, message) = (Some(reason.to_owned()), hold.to_string());
        session.record([Event::Hold { reason, message }]);
    }
}

/// A node stays Ready for most of a minute after it has gone down, and an upgrade may converge in that
/// time. The node's lease shows sooner that a fault has acted.
pub async fn watch_node_leases(session: Arc<Session>) {
    let awaited = |SessionState { journal, status, .. }: &mut SessionState| {
        let record = faults::observe::awaited_in_upgrade(journal.run().current()?, status)?;
        Some((record.kind.clone(), record.intent.node.clone()))
    };
    loop {
        sleep(RECHECK_EVERY).await;
        let Some((kind, name)) = session.read(awaited) else { continue };
        let fresh = session.read_afresh(vec![Source::node_lease(&name)]).await;
        let node = session.read(|state| state.snapshot.node(&name).cloned());
        let mut problems = node.iter().flat_map(|node| control_plane::node_problems(&fresh, node));
        let is_silent = problems.any(|it| it == NodeProblem::Silent);
        if is_silent && session.read(awaited) == Some((kind.clone(), name)) {
            session.record([Event::fault(&kind, FaultEvent::SeenInUpgrade)]);
        }
    }
}
