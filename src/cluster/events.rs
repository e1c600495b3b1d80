//! Kubernetes Events for the milestones of a drill.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::lease;
use crate::drill::Drill;
use crate::faults;
use crate::objects::{OWN_NAMESPACE, our_metadata};
use crate::state::{Direction, Event, FaultEvent, FaultOutcome, JournalEntry, Run, Verdict};
use crate::text::truncate;
use crate::time::format_time;

const OUR_LEASE: [&str; 4] = ["coordination.k8s.io/v1", "Lease", OWN_NAMESPACE, lease::NAME];

fn event(
    [api_version, kind, namespace, subject]: [&str; 4],
    name: &str,
    reason: &str,
    warning: bool,
    message: &str,
    at: Timestamp,
) -> Value {
    let about =
        json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": subject});
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": our_metadata(name), "involvedObject": about,
        "reason": reason, "message": truncate(message), "type": if warning { "Warning" } else { "Normal" },
        "source": {"component": "upheaval"}, "count": 1, "firstTimestamp": format_time(at), "lastTimestamp": format_time(at),
    })
}

/// The Event for this entry, if it is a milestone. Its name is fixed, so a retry adds no copy.
pub fn milestone(drill: &Drill, run: &Run, entry: &JournalEntry, message: &str) -> Option<Value> {
    let (reason, warning) = match &entry.event {
        Event::Fault { name, step: FaultEvent::Ended(end) } => {
            let section = faults::sections().find(|(kind, _)| kind.name == name);
            (
                section.map_or("FaultInjected", |(_, it)| it.event_reason),
                end.outcome != FaultOutcome::Confirmed,
            )
        }
        _ if drill.duration.is_some() => return None,
        Event::Requested(it) if it.direction == Direction::Upgrade => ("UpgradeStarted", false),
        Event::Requested(it) if it.direction == Direction::Rollback => ("UpgradeRollback", false),
        Event::Reached => ("UpgradeVersion", false),
        Event::RoundEnded if run.rounds.last()?.verdict() == Verdict::Fail => {
            ("UpgradeFailed", true)
        }
        Event::RoundEnded => ("UpgradeComplete", false),

        _ => return None,
    };
    let name = format!("upheaval-{}.{}-{}", run.header.uid, entry.at.as_millisecond(), entry.seq);
    let subject = drill.target.kind().event_subject.unwrap_or(OUR_LEASE);
    Some(event(subject, &name, reason, warning, message, entry.at))
}

pub(super) fn verdict(name: &str, run: &Run) -> Value {
    let message = format!("drill {}: {}: {}", run.header.name, run.verdict(), run.reason());
    event(OUR_LEASE, name, "DrillEnded", run.verdict() != Verdict::Pass, &message, run.last_entry)
}
