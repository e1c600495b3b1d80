//! Kubernetes Events for the milestones of a drill.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{HOME, lease, our_metadata};
use crate::{
    config::{Drill, Subject},
    drill::{
        state::{Direction, Entry, Event, Outcome, Run, Verdict},
        text::clip,
        time::stamp,
    },
};

const VERSION_NAMESPACE: &str = "openshift-cluster-version";

pub fn namespace(drill: &Drill) -> &'static str {
    match drill.upgrade.subject {
        Subject::Releases(_) => VERSION_NAMESPACE,
        Subject::Workloads(_) => HOME,
    }
}

fn event(
    namespace: &str,
    name: &str,
    reason: &str,
    warning: bool,
    message: &str,
    at: Timestamp,
) -> Value {
    let about = match namespace {
        HOME => {
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "name": lease::NAME, "namespace": HOME})
        }
        _ => {
            json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "name": "version", "namespace": namespace})
        }
    };
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": our_metadata(name), "involvedObject": about,
        "reason": reason, "message": clip(message), "type": if warning { "Warning" } else { "Normal" },
        "source": {"component": "upheaval"}, "count": 1, "firstTimestamp": stamp(at), "lastTimestamp": stamp(at),
    })
}

/// The Event for this entry, if it is a milestone. Its name is the entry's, so posting can be retried.
pub fn milestone(drill: &Drill, run: &Run, entry: &Entry, message: &str) -> Option<Value> {
    let (reason, warning) = match &entry.event {
        Event::Requested(mark) if mark.direction == Direction::Upgrade => ("UpgradeStarted", false),
        Event::Requested(mark) if mark.direction == Direction::Rollback => {
            ("UpgradeRollback", false)
        }
        Event::Reached => ("UpgradeVersion", false),
        Event::RoundEnded if run.rounds.last()?.verdict() == Verdict::Fail => {
            ("UpgradeFailed", true)
        }
        Event::RoundEnded => ("UpgradeComplete", false),
        Event::RebootEnded(end) => ("NodeReboot", end.outcome != Outcome::Confirmed),
        _ => return None,
    };
    let name = format!("upheaval-{}.{}-{}", run.header.uid, entry.at.as_millisecond(), entry.seq);
    Some(event(namespace(drill), &name, reason, warning, message, entry.at))
}

pub(super) fn verdict(name: &str, run: &Run) -> Value {
    let message = format!("drill {}: {}: {}", run.header.name, run.verdict(), run.reason());
    event(HOME, name, "DrillEnded", run.verdict() != Verdict::Pass, &message, run.last_entry)
}
