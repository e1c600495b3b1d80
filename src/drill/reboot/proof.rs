//! What came of a reboot. A pod's status never proves that a node rebooted; only the Node does.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    config::Reboots,
    drill::{
        deadline::{self, Deadline},
        objects::{Node, Pod},
        snapshot::{Snapshot, Source},
        state::{Outcome, Reboot, RebootEnd, Round, Run},
        time::{between, human, stamp},
    },
};

/// A node that has gone down can show as Ready for this long.
const READY_LAG: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq)]
pub enum Judgement {
    Ended(RebootEnd),
    /// Read the cluster, and ask again.
    Verify,
    Wait(Timestamp),
}

fn ended(outcome: Outcome, after: Option<&Node>, detail: impl Into<String>) -> Judgement {
    let boot_id_after = after.map(|node| node.boot_id().to_owned());
    Judgement::Ended(RebootEnd { outcome, boot_id_after, detail: detail.into(), observer: false })
}

pub fn has_booted(reboot: &Reboot, node: &Node) -> bool {
    let intent = &reboot.intent;
    let differs = |before: &str, now: &str| !before.is_empty() && !now.is_empty() && before != now;
    // A container node keeps its host's boot ID, and only a command can restart one.
    let restarted =
        intent.pod.is_none() && differs(&intent.machine_id, &node.status.node_info.machine_id);
    !node.metadata.no_newer_than(&intent.based_on)
        && (differs(&intent.boot_id, node.boot_id()) || restarted)
}

/// Why the script says that it did nothing. A wrong boot ID is not among the reasons: a kubelet may run
/// the pod again after the very reboot that it caused.
fn script_refusal(pod: &Pod) -> Option<&'static str> {
    match pod.termination_message.trim().strip_prefix("refused: ")? {
        "expired" => Some("it started after `startTimeout`, or the node's clock is ahead"),
        "container" => Some("the node is a container, not a machine: use `reboots.command`"),
        "no-systemd" => {
            Some("the node does not run systemd: use `mode: force` or `reboots.command`")
        }
        "not-permitted" => Some("the node did not let it act: use `reboots.command`"),
        _ => None,
    }
}

fn pull_failure(pod: &Pod) -> Option<String> {
    let reason = pod.shape.trouble.as_ref().filter(|reason| reason.contains("Image"))?;
    Some(format!(
        "the image cannot be pulled ({reason}: {}): set `reboots.image`",
        pod.trouble_message
    ))
}

pub fn judge(
    settings: &Reboots,
    run: &Run,
    round: &Round,
    reboot: &Reboot,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Judgement {
    let node = snapshot.node(&reboot.intent.node);
    let mut allowed = settings.recovery_timeout;
    if reboot.contested && !node.is_some_and(Node::ready) {
        // It may be down for the upgrade's own reboot, begun at any time within ours.
        allowed = allowed.saturating_mul(2);
    }
    let limit = run.limit(reboot.requested, allowed);
    if let Some(node) = node.filter(|node| node.ready() && has_booted(reboot, node)) {
        let late = run.elapsed(reboot.requested, now) > settings.recovery_timeout;
        return back(settings, reboot, node, late.then(|| round.server_time(reboot.requested)));
    }
    let pods = Source::RebootPods(settings.namespace.clone());
    let pod = reboot.intent.pod.as_ref().and_then(|name| snapshot.get::<Pod>(&pods, name));
    let unmoved = node.is_some_and(|node| node.ready() && !has_booted(reboot, node));
    if let Some(why) = pod.and_then(script_refusal) {
        return ended(Outcome::NotFired, None, format!("the script refused: {why}"));
    }
    // A pull that succeeds later fires the script, and leaves the pod's status as it was.
    let harmless =
        run.limit(reboot.requested, settings.start_timeout.saturating_add(READY_LAG)).min(limit);
    let pull_failure = pod.and_then(pull_failure).filter(|_| unmoved);
    match deadline::judge(if pull_failure.is_some() { harmless } else { limit }, run, snapshot, now)
    {
        Deadline::Ahead(until) => Judgement::Wait(until),
        Deadline::Unverified => Judgement::Verify,
        Deadline::Blind { why, ours } => Judgement::Ended(RebootEnd {
            outcome: Outcome::NotRecovered,
            boot_id_after: None,
            detail: format!("it was never seen again: {why}"),
            observer: ours,
        }),
        Deadline::Passed => {
            let timeout = human(allowed);
            match (pull_failure, &reboot.withdrawn) {
                (Some(why), _) => ended(Outcome::NotFired, None, why),
                (None, Some(why)) if unmoved => {
                    ended(Outcome::NotFired, None, format!("it was called off: {why}"))
                }
                _ if unmoved => ended(
                    Outcome::NotFired,
                    None,
                    format!("Ready with its old boot ID after {timeout}"),
                ),

                _ => {
                    let state = if node.is_some() { "not Ready" } else { "gone from the cluster" };
                    let detail = format!(
                        "it is {state} {timeout} after its reboot at {}",
                        stamp(reboot.requested)
                    );
                    ended(
                        Outcome::NotRecovered,
                        node.filter(|node| has_booted(reboot, node)),
                        detail,
                    )
                }
            }
        }
    }
}

const CONTESTED: &str =
    "the machine-config operator took the node meanwhile, so the reboot may be the upgrade's";

/// If it was seen back only late, `late` is the time of the request by the cluster's clock.
fn back(settings: &Reboots, reboot: &Reboot, node: &Node, late: Option<Timestamp>) -> Judgement {
    let ready_since =
        node.status.conditions.get("Ready").and_then(|ready| ready.last_transition_time);
    match late.zip(ready_since).map(|(requested, ready)| between(requested, ready)) {
        _ if reboot.contested => ended(Outcome::NotFired, Some(node), CONTESTED),
        Some(took) if took > settings.recovery_timeout => {
            let took = human(took);
            ended(
                Outcome::NotRecovered,
                Some(node),
                format!("it was Ready only after {took}, past `recoveryTimeout`"),
            )
        }
        _ if node.boot_id() == reboot.intent.boot_id => {
            ended(Outcome::Confirmed, Some(node), "Ready with a new machine ID")
        }
        _ => ended(Outcome::Confirmed, Some(node), "Ready with a new boot ID"),
    }
}
