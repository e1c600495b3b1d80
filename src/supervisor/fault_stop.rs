//! Ends the fault in flight as far as that can be done, for a process that is about to exit.

use std::time::Duration;

use tokio::time::timeout;

use super::fault_programs::run_and_keep_answer;
use super::helper_program::OnDrop;
use super::session::Session;
use super::{fault_pod, write};
use crate::cluster::retry_for;
use crate::common::text::sanitize;
use crate::common::time::after;
use crate::faults::node_pod::NodePodSettings;
use crate::faults::{
    ConfiguredFault, FaultDecision, FaultInFlight, FaultMechanism, ProgramAnswers, fault_for_record,
};
use crate::journal::{Event, FaultEvent};

const POD_TIMEOUT: Duration = Duration::from_millis(1000);
/// Within the 30 s that a pod has by default. A `heal` that takes longer goes on without us.
const HEAL_TIMEOUT: Duration = Duration::from_secs(20);
const MIN_GAP: Duration = Duration::from_millis(200);

pub async fn end_fault_before_exit(session: &Session) {
    let record = session.read(|state| state.fault_in_flight().cloned());
    let Some(record) = record.filter(|record| record.healed.is_none()) else { return };
    let Some(fault) = fault_for_record(&session.context.drill.faults, &record) else { return };
    let withdrawn =
        fault.to_event(FaultEvent::Withdrawn { reason: "the process is stopping".to_owned() });
    let since = session.now();
    let pod = record.intent.pod.as_deref().unwrap_or_default();
    let mut events = Vec::new();
    match fault.action.mechanism() {
        FaultMechanism::NodePod(settings) if stop_pod(session, settings, pod).await => {
            events.push(withdrawn)
        }
        FaultMechanism::NodePod(_) => {
            tracing::warn!(
                "pod {pod} could not be stopped; it starts nothing once its `startTimeout` is over"
            );
        }
        FaultMechanism::Programs(_) => {
            session.record([withdrawn]);
            let _ = timeout(HEAL_TIMEOUT, run_owed_heal(session, fault)).await;
        }
        FaultMechanism::Program(_) | FaultMechanism::ApiWrite => {}
    }
    // Record the gap, or a successor would count this time as observed.
    let gap = (session.now() > after(since, MIN_GAP))
        .then_some(Event::Unobserved { since, clock_jump: false });
    session.record(gap.into_iter().chain(events));
    if let Some(outlook) = session.read(|state| state.fault_in_flight()?.describe_stop_risk()) {
        tracing::warn!("{}", sanitize(&outlook));
    }
}

async fn stop_pod(session: &Session, settings: NodePodSettings<'_>, pod: &str) -> bool {
    let stop = || async {
        if settings.reports {
            write::send(&session.api, &settings.stop_pod_patch(pod)).await.map(drop)
        } else {
            fault_pod::delete(&session.api, settings.namespace, pod).await
        }
    };
    matches!(timeout(POD_TIMEOUT, retry_for(POD_TIMEOUT, stop)).await, Ok(Ok(())))
}

/// Follows the fault's own decisions until it is healed, or would have us wait.
async fn run_owed_heal(session: &Session, fault: &ConfiguredFault) {
    let mut answers = ProgramAnswers::default();
    loop {
        let decision = session.read(|state| {
            Some(fault.action.decide_next_step(FaultInFlight {
                record: state.fault_in_flight().filter(|record| record.owes_a_heal())?,
                path: &fault.path,
                schedule: &fault.schedule,
                run: state.run(),
                round: state.run().current_round()?,
                snapshot: &state.snapshot,
                programs: &answers,
                now: session.now(),
            }))
        });
        match decision {
            Some(FaultDecision::Run(role)) => {
                run_and_keep_answer(session, fault, role, &mut answers, OnDrop::LeaveRunning).await
            }
            Some(FaultDecision::Record(step)) => session.record([fault.to_event(step)]),
            _ => return,
        }
    }
}
