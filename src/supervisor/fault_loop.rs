//! Asks `faults::step` for the next step, and carries it out, until the faults' token is cancelled.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::fault_programs::{run_and_keep_answer, run_proof_until};
use super::fault_start::FaultStarter;
use super::helper_program::OnDrop;
use super::session::{Session, SessionState};
use super::{fault_pod, leader, write};
use crate::cluster::effect::Write;
use crate::cluster::objects::Metadata;
use crate::common::time::after;
use crate::faults::step::{FaultStep, UnjournalledFaultState};
use crate::faults::{self, ConfiguredFault, FaultDecision};
use crate::health::hold::Hold;
use crate::journal::{Event, FaultEnd, FaultEvent, FaultRecord};

/// Some holds end with time, or show only in a fresh read.
const RECHECK_EVERY: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// `token` is a child of the stop token. Rollback and clean-up do not run under it.
pub async fn drive_faults(session: Arc<Session>, token: CancellationToken) {
    // The UID of a pod whose deletion the watch may not have shown yet.
    let mut removed = None;
    let mut memory = UnjournalledFaultState::default();
    let delete = async |namespace: &str, pod: &str| {
        let deleted = fault_pod::delete(&session.api, namespace, pod).await.is_ok();
        if !deleted {
            token.run_until_cancelled(sleep(RETRY_DELAY)).await;
        }
        deleted
    };
    while !token.is_cancelled() {
        let changed = session.next_change();
        let wait = |until| token.run_until_cancelled(session.wait_for_change(changed, until));
        match session.read(|state| next_step(&session, state, &memory, removed.as_deref())) {
            FaultStep::Wait(until) => wait(until).await.unwrap_or_default(),
            FaultStep::Hold(hold) => {
                record_hold(&session, &hold);
                wait(Some(after(session.now(), RECHECK_EVERY))).await;
            }
            FaultStep::Record(event) => session.record([event]),
            FaultStep::Follow(fault, FaultDecision::Record(FaultEvent::Ended(end))) => {
                token.run_until_cancelled(record_fault_end(&session, fault, end)).await;
            }
            FaultStep::Follow(fault, FaultDecision::Record(step)) => {
                session.record([fault.to_event(step)])
            }
            FaultStep::Follow(_, FaultDecision::Wait(until)) => {
                wait(Some(until)).await.unwrap_or_default()
            }
            FaultStep::Follow(_, FaultDecision::Verify) => {
                token.run_until_cancelled(session.relist_all_sources(Vec::new())).await;
            }
            FaultStep::Follow(_, FaultDecision::Write(write)) => {
                token.run_until_cancelled(write_and_update_snapshot(&session, &write)).await;
            }
            FaultStep::Follow(fault, FaultDecision::Run(program)) => {
                let answers = &mut memory.programs;
                let run = run_and_keep_answer(&session, fault, program, answers, OnDrop::Terminate);
                token.run_until_cancelled(run).await;
            }
            FaultStep::Follow(fault, FaultDecision::Watch(until)) => {
                let watch = run_proof_until(&session, fault, until, &mut memory.programs);
                token.run_until_cancelled(watch).await;
            }
            FaultStep::Withdraw { fault, pod, reason } => {
                let live = session.read(|state| undeleted_pod(&session, state, None));
                if delete(fault.node_pod().map_or("", |settings| settings.namespace), &pod).await {
                    removed = live.map(|live| live.uid);
                    session.record([fault.to_event(FaultEvent::Withdrawn { reason })]);
                }
            }
            FaultStep::RemovePod(pod) => {
                removed = delete(&pod.namespace, &pod.name).await.then_some(pod.uid)
            }
            FaultStep::Start { fault, victim } => {
                memory.programs = <_>::default();
                memory.held.retain(|name| *name != fault.name);
                let start = FaultStarter { session: &session, fault, token: &token };
                if let Err(hold) = start.try_to_start(victim).await {
                    memory.held.push(fault.name.clone());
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
    memory: &UnjournalledFaultState,
    removed: Option<&str>,
) -> FaultStep<'a> {
    // A `heal` needs no view of the cluster, and may be what brings that back.
    if !state.loaded && !state.fault_in_flight().is_some_and(FaultRecord::owes_a_heal) {
        return FaultStep::Wait(None);
    }
    let faults = &session.context.drill.faults;
    let schedules: Vec<_> =
        faults.iter().filter_map(|fault| session.fault_schedule(fault, state)).collect();
    // Without the lease, the pod may be a successor's.
    let removable = undeleted_pod(session, state, removed).filter(|_| state.lease.is_certain());
    faults::step::next_step(faults, &schedules, &state.snapshot, memory, removable)
}

fn undeleted_pod(
    session: &Session,
    state: &SessionState,
    removed: Option<&str>,
) -> Option<Box<Metadata>> {
    let sources = session.context.drill.faults.iter().filter_map(ConfiguredFault::pod_source);
    let mut pods = sources.flat_map(|source| state.snapshot.metadata(&source));
    let pod = pods.find(|pod| pod.deletion_timestamp.is_none() && Some(&*pod.uid) != removed)?;
    Some(Box::new(pod.clone()))
}

/// The reply goes into the snapshot, so that the write is not asked for again before the watch shows it.
async fn write_and_update_snapshot(session: &Session, write: &Write) {
    match write::send(&session.api, write).await {
        Ok(Some(stored)) => session.update(|state| state.snapshot.put(write.object().0, stored)),
        _ => sleep(RETRY_DELAY).await,
    }
}

/// Who leads afterwards is only reported, so a failure to ask changes no outcome.
async fn record_fault_end(session: &Session, fault: &ConfiguredFault, end: FaultEnd) {
    let leader = leader::find_leader_in_session(session, fault).await.ok().flatten();
    session.record([fault.to_event(FaultEvent::Ended(FaultEnd { leader, ..end }))]);
}

fn record_hold(session: &Session, hold: &Hold) {
    let reason = hold.reason();
    let is_current =
        session.read(|state| Some(state.run().current_round()?.current_hold()?.reason == reason));
    if is_current != Some(true) {
        let message = hold.to_string();
        session.record([Event::Hold { reason: Some(reason.to_owned()), message }]);
    }
}
