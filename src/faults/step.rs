//! The next thing to do about the drill's faults. One is in flight at a time, whatever their kinds.

use jiff::Timestamp;

use super::fault::{ConfiguredFault, FaultDecision, FaultInFlight};
use super::schedule::FaultSchedule;
use crate::hold::Hold;
use crate::snapshot::Snapshot;
use crate::state::{Event, FaultEvent};

pub enum FaultStep<'a> {
    /// Until something changes, or at most until then.
    Wait(Option<Timestamp>),
    Record(Event),
    /// Read every source anew.
    Verify,
    /// Delete the pod of the fault in flight, which must no longer act.
    Withdraw {
        fault: &'a ConfiguredFault,
        pod: String,
        reason: String,
    },
    /// Delete a pod that has no more use.
    RemovePod(FaultPod),
    Start {
        fault: &'a ConfiguredFault,
        node: String,
    },
    Hold(Hold),
}

/// One of our pods that is still in the cluster.
pub struct FaultPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// `schedules` has one for each of the drill's faults, or none between rounds. `removable` is a pod that
/// may be deleted, unless a fault still needs it.
pub fn next_step<'a>(
    faults: &'a [ConfiguredFault],
    schedules: &[FaultSchedule],
    snapshot: &Snapshot,
    removable: Option<FaultPod>,
) -> FaultStep<'a> {
    let (removal, all) = (removable.map(FaultStep::RemovePod), || faults.iter().zip(schedules));
    for (fault, schedule @ &FaultSchedule { run, round, now, .. }) in all() {
        let Some(record) = round.fault_in_flight().filter(|it| it.kind == fault.kind.name) else {
            continue;
        };
        let in_flight =
            FaultInFlight { record, schedule: &fault.schedule, run, round, snapshot, now };
        let status = fault.action.status(in_flight);
        let armed = record.intent.pod.clone().filter(|_| record.withdrawn.is_none());
        return match (status, armed.zip(schedule.reason_to_withdraw(snapshot))) {
            (FaultDecision::Ended(end), _) => {
                FaultStep::Record(fault.event(FaultEvent::Ended(end)))
            }
            (FaultDecision::Verify, _) => FaultStep::Verify,
            (FaultDecision::Wait(_), Some((pod, reason))) => {
                FaultStep::Withdraw { fault, pod, reason }
            }
            // A request that got no answer can create the pod again after it was withdrawn.
            (FaultDecision::Wait(until), None) => removal
                .filter(|_| record.withdrawn.is_some())
                .unwrap_or(FaultStep::Wait(Some(until))),
        };
    }
    if let Some(removal) = removal {
        return removal;
    }
    let due = all().filter_map(|(fault, schedule)| Some((schedule.due()?, fault, schedule)));
    match due.min_by_key(|(due, ..)| *due) {
        Some((due, fault, schedule)) if due <= schedule.now => match schedule.pick(snapshot) {
            Ok(node) => FaultStep::Start { fault, node: node.name().to_owned() },
            Err(hold) => FaultStep::Hold(hold),
        },
        _ if schedules.iter().any(|it| it.round.hold().is_some()) => {
            let message = "no fault is due any more".to_owned();
            FaultStep::Record(Event::Hold { reason: None, message })
        }
        next => FaultStep::Wait(next.map(|(due, ..)| due)),
    }
}
