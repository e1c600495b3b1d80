//! What came of a reboot. A pod's status never proves that a node rebooted; only the Node does.

use crate::cluster::objects::{Node, Pod};
use crate::common::time::{between, format_duration, format_time};
use crate::faults::recovery::{
    READY_LAG, REMOVED_BY_ROLLBACK, control_plane_containers, node_trouble, was_removed_by_rollback,
};
use crate::faults::{FaultDecision, FaultInFlight, node_pod};
use crate::journal::{FaultEnd, FaultEvent, FaultOutcome, FaultRecord};

fn ended(outcome: FaultOutcome, after: Option<&Node>, detail: impl Into<String>) -> FaultDecision {
    let boot_id_after = after.map(|node| node.boot_id().to_owned());
    let end = FaultEnd { boot_id_after, ..FaultEnd::new(outcome, detail) };
    FaultDecision::Record(FaultEvent::Ended(end))
}

pub fn has_rebooted(reboot: &FaultRecord, node: &Node) -> bool {
    let intent = &reboot.intent;
    let differs = |before: &str, now: &str| !before.is_empty() && !now.is_empty() && before != now;
    // A container node keeps its host's boot ID, and only a command can restart one.
    let restarted =
        intent.pod.is_none() && differs(&intent.machine_id, &node.status.node_info.machine_id);
    !node.metadata.no_newer_than(&intent.based_on)
        && (differs(&intent.boot_id, node.boot_id()) || restarted)
}

pub fn judge_reboot(in_flight: FaultInFlight, pod: Option<&Pod>) -> FaultDecision {
    let FaultInFlight { record: reboot, path, schedule, run, snapshot, .. } = in_flight;
    let node = snapshot.node(&reboot.intent.node);
    let mut allowed = schedule.recovery_timeout;
    if reboot.contested && !node.is_some_and(Node::is_ready) {
        // It may be down for the upgrade's own reboot, begun at any time within ours.
        allowed = allowed.saturating_mul(2);
    }
    let limit = run.deadline_after(reboot.requested, allowed);
    if let Some(node) = node.filter(|node| node.is_ready() && has_rebooted(reboot, node)) {
        let Some(problem) = why_not_serving(in_flight).filter(|_| !reboot.contested) else {
            return outcome_once_ready(in_flight, node);
        };
        return in_flight.after_deadline(limit, || {
            let timeout = format_duration(allowed);
            let detail = format!("{timeout} after its reboot it is Ready, but it {problem}");
            ended(FaultOutcome::NotRecovered, Some(node), detail)
        });
    }
    if was_removed_by_rollback(in_flight) {
        return FaultDecision::ended(FaultOutcome::NotFired, REMOVED_BY_ROLLBACK);
    }

    let untouched = node.is_some_and(|node| node.is_ready() && !has_rebooted(reboot, node));
    let not_fired = |detail: String| FaultDecision::ended(FaultOutcome::NotFired, detail);
    if let Some(why) =
        pod.and_then(|pod| node_pod::describe_refusal(pod, &format!("`{path}.command`")))
    {
        return not_fired(format!("the script refused: {why}"));
    }
    // A pull that succeeds later fires the script, and leaves the pod's status as it was.
    let expired =
        run.deadline_after(reboot.requested, schedule.start_timeout.saturating_add(READY_LAG));
    let pull_failure = pod
        .and_then(|pod| node_pod::describe_pull_failure(pod, &format!("{path}.image")))
        .filter(|_| untouched);
    let limit = if pull_failure.is_some() { expired.min(limit) } else { limit };
    let timeout = format_duration(allowed);
    in_flight.after_deadline(limit, || {
        if untouched {
            return not_fired(match (pull_failure, &reboot.withdrawn) {
                (Some(why), _) => why,
                (None, Some(why)) => format!("it was called off: {why}"),
                (None, None) => format!("Ready with its old boot ID after {timeout}"),
            });
        }
        let state = if node.is_some() { "not Ready" } else { "gone from the cluster" };
        let requested = format_time(reboot.requested);
        let detail = format!("it is {state} {timeout} after its reboot at {requested}");
        ended(FaultOutcome::NotRecovered, node.filter(|node| has_rebooted(reboot, node)), detail)
    })
}

/// A master's Node is Ready before its etcd member and its API server are.
fn why_not_serving(in_flight: FaultInFlight) -> Option<String> {
    let intent = &in_flight.record.intent;
    let mut containers = control_plane_containers(in_flight.snapshot, &intent.node);
    let is_stale = containers.any(|id| intent.containers.iter().any(|old| old == id));
    let stale = || is_stale.then(|| "has not reported on its pods since the boot".to_owned());
    node_trouble(in_flight).or_else(stale)
}

const CONTESTED: &str = "the node was being updated meanwhile, so the reboot may be the upgrade's";

/// Returns the outcome for a node that has booted and is Ready. If we saw that only after
/// `recoveryTimeout`, the time on its Ready condition decides whether it was back in time.
fn outcome_once_ready(in_flight: FaultInFlight, node: &Node) -> FaultDecision {
    let FaultInFlight { record: reboot, schedule, run, round, now, .. } = in_flight;
    let seen_late = run.elapsed(reboot.requested, now) > schedule.recovery_timeout;
    let ready_since =
        node.status.conditions.get("Ready").and_then(|ready| ready.last_transition_time);
    let took = ready_since.map(|ready| between(round.to_server_time(reboot.requested), ready));
    match took {
        _ if reboot.contested => ended(FaultOutcome::NotFired, Some(node), CONTESTED),
        Some(took) if seen_late && took > schedule.recovery_timeout => {
            let took = format_duration(took);
            let detail = format!("it was Ready only after {took}, past `recoveryTimeout`");
            ended(FaultOutcome::NotRecovered, Some(node), detail)
        }
        _ if node.boot_id() == reboot.intent.boot_id => {
            ended(FaultOutcome::Confirmed, Some(node), "Ready with a new machine ID")
        }
        _ => ended(FaultOutcome::Confirmed, Some(node), "Ready with a new boot ID"),
    }
}
