//! Kubernetes Events for the milestones of a drill.

use serde_json::Value;

use crate::cluster::events::{OUR_LEASE, event_json};
use crate::drill::Drill;
use crate::journal::{Direction, Event, FaultEvent, FaultOutcome, JournalEntry, Run, Verdict};

/// The Event for this entry, if it is a milestone. Its name is fixed, so a retry adds no copy.
pub fn milestone(drill: &Drill, run: &Run, entry: &JournalEntry, message: &str) -> Option<Value> {
    let (reason, warning) = match &entry.event {
        Event::Fault { name, step: FaultEvent::Ended(end) } => {
            let fault = drill.faults.iter().find(|fault| fault.name == *name)?;
            (fault.action.event_reason(), end.outcome != FaultOutcome::Confirmed)
        }
        _ if drill.duration.is_some() => return None,
        Event::Requested(request) if request.direction == Direction::Upgrade => {
            ("UpgradeStarted", false)
        }
        Event::Requested(request) if request.direction == Direction::Rollback => {
            ("UpgradeRollback", false)
        }
        Event::Reached => ("UpgradeVersion", false),
        Event::RoundEnded if run.rounds.last()?.verdict() == Verdict::Fail => {
            ("UpgradeFailed", true)
        }
        Event::RoundEnded => ("UpgradeComplete", false),
        _ => return None,
    };
    let name = format!("upheaval-{}.{}-{}", run.header.uid, entry.at.as_millisecond(), entry.seq);
    let subject = drill.event_subject().unwrap_or(OUR_LEASE);
    Some(event_json(subject, &name, reason, warning, message, entry.at))
}
