//! The next thing to do about the drill's faults. One is in flight at a time, whatever their kinds.

use jiff::Timestamp;

use super::{
    ConfiguredFault, FaultDecision, FaultInFlight, FaultMechanism, FaultScheduler, FaultVictim,
    ProgramAnswers,
};
use crate::cluster::objects::Metadata;
use crate::cluster::snapshot::Snapshot;
use crate::health::hold::Hold;
use crate::journal::{Event, FaultEvent, FaultRecord};

pub enum FaultStep<'a> {
    /// Until something changes, or at most until then.
    Wait(Option<Timestamp>),
    Record(Event),
    /// Do what the fault in flight has decided.
    Follow(&'a ConfiguredFault, FaultDecision),
    /// Delete the pod of the fault in flight, which must no longer act.
    Withdraw {
        fault: &'a ConfiguredFault,
        pod: String,
        reason: String,
    },
    /// Delete a pod that has no more use.
    RemovePod(Box<Metadata>),
    /// There is no victim yet where that depends on who leads.
    Start {
        fault: &'a ConfiguredFault,
        victim: Option<FaultVictim>,
    },
    Hold(Hold),
}

/// What this process knows that the journal does not hold.
#[derive(Default)]
pub struct UnjournalledFaultState {
    pub programs: ProgramAnswers,
    /// The faults that were held after a fresh read, the latest last. The others are tried before them.
    pub held: Vec<String>,
}

/// `schedules` has one for each of the drill's faults, or none between rounds. `removable` is a pod that
/// may be deleted, unless a fault still needs it.
pub fn next_step<'a>(
    faults: &'a [ConfiguredFault],
    schedules: &[FaultScheduler],
    snapshot: &Snapshot,
    memory: &UnjournalledFaultState,
    removable: Option<Box<Metadata>>,
) -> FaultStep<'a> {
    let all = || faults.iter().zip(schedules);
    for (fault, schedule) in all() {
        let in_flight = schedule.round.fault_in_flight();
        if let Some(record) = in_flight.filter(|record| record.name == fault.name) {
            return step_for_fault_in_flight(fault, schedule, record, snapshot, memory, removable);
        }
    }
    if let Some(pod) = removable {
        return FaultStep::RemovePod(pod);
    }
    let wanted =
        all().filter_map(|(fault, schedule)| Some((schedule.next_due_time()?, fault, schedule)));
    let (mut due, later): (Vec<_>, Vec<_>) =
        wanted.partition(|(due, _, schedule)| *due <= schedule.now);
    // So that neither a fault that is held nor one that is always due keeps another from its turn.
    due.sort_by_key(|(due, fault, schedule)| {
        let held = memory.held.iter().position(|name| *name == fault.name);
        (held, schedule.round.faults_named(&fault.name).count(), *due)
    });
    let mut first_hold = None;
    for (_, fault, schedule) in due {
        match schedule.pick_victim(snapshot) {
            Ok(victim) => return FaultStep::Start { fault, victim },
            Err(hold) => first_hold.get_or_insert(hold),
        };
    }
    match first_hold {
        Some(hold) => FaultStep::Hold(hold),
        None if schedules.iter().any(|schedule| schedule.round.current_hold().is_some()) => {
            let message = "no fault is due any more".to_owned();
            FaultStep::Record(Event::Hold { reason: None, message })
        }
        None => FaultStep::Wait(later.into_iter().map(|(due, ..)| due).min()),
    }
}

fn step_for_fault_in_flight<'a>(
    fault: &'a ConfiguredFault,
    schedule: &FaultScheduler,
    record: &FaultRecord,
    snapshot: &Snapshot,
    memory: &UnjournalledFaultState,
    removable: Option<Box<Metadata>>,
) -> FaultStep<'a> {
    let FaultScheduler { run, round, now, .. } = *schedule;
    let programs = &memory.programs;
    let in_flight = FaultInFlight {
        record,
        path: &fault.path,
        schedule: &fault.schedule,
        run,
        round,
        snapshot,
        programs,
        now,
    };
    let until = match fault.action.decide_next_step(in_flight) {
        FaultDecision::Wait(until) => until,
        decision => return FaultStep::Follow(fault, decision),
    };
    let is_armed = record.withdrawn.is_none() && record.healed.is_none();
    let reason = schedule.reason_to_withdraw(snapshot).filter(|_| is_armed);
    let wait = FaultStep::Wait(Some(until));
    match (fault.action.mechanism(), reason) {
        (FaultMechanism::NodePod(pod), Some(reason)) if !pod.reports => {
            let pod = record.intent.pod.clone().unwrap_or_default();
            FaultStep::Withdraw { fault, pod, reason }
        }
        // A request that got no answer can create the pod again after it was withdrawn.
        (FaultMechanism::NodePod(pod), None) if !pod.reports && record.withdrawn.is_some() => {
            removable.map_or(wait, FaultStep::RemovePod)
        }
        // These end the fault in their `decide`, once they see this.
        (FaultMechanism::NodePod(_) | FaultMechanism::Programs(_), Some(reason)) => {
            FaultStep::Record(fault.to_event(FaultEvent::Withdrawn { reason }))
        }
        _ => wait,
    }
}
