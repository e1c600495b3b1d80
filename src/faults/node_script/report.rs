//! What a script says in its pod's termination message, and what follows if it says nothing.

use jiff::Timestamp;

use crate::cluster::objects::Pod;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::faults::node_pod::NodePodSettings;
use crate::faults::recovery::READY_LAG;
use crate::faults::{FaultDecision, FaultInFlight, node_pod};
use crate::journal::{FaultEvent, FaultHealing, FaultOutcome, FaultRecord};

/// One line, `STATE ACTED[..LAST_SEEN] NOW TEXT`, as `report` in functions.sh writes it.
struct ScriptReport<'a> {
    /// `acted` if the script was cut short, `over` if the fault is, and `stuck` if it would not end.
    state: &'a str,
    /// `None` if the fault was never seen in effect.
    acted: Option<Timestamp>,
    /// For a fault that holds for a time. It can end by itself, as when the kubelet replaces a frozen process.
    last_seen: Option<Timestamp>,
    written: Timestamp,
    text: &'a str,
}

impl<'a> ScriptReport<'a> {
    fn parse(pod: &'a Pod, in_flight: FaultInFlight) -> Option<Self> {
        let FaultInFlight { record, round, now, .. } = in_flight;
        let mut words = pod.termination_message.trim().splitn(4, ' ');
        // The node's clock is taken to agree with the API server's, within what we know ourselves.
        let time = |word: &str| {
            let time = Timestamp::from_second(word.parse().ok()?).ok()?;
            Some(
                time.checked_sub(round.server_clock_lead(now)).ok()?.min(now).max(record.requested),
            )
        };
        let state = words.next()?;
        let mut seen = words.next()?.split("..").map(time);
        let acted = seen.next()?;
        let last_seen = seen.next().flatten();
        Some(Self { state, acted, last_seen, written: time(words.next()?)?, text: words.next()? })
    }
}

/// A script's pod turns ready when the script has seen its fault in effect. Its words come only at its end.
pub fn script_has_acted(
    settings: NodePodSettings,
    record: &FaultRecord,
    snapshot: &Snapshot,
) -> bool {
    let name = record.intent.pod.as_deref().unwrap_or_default();
    let pod = snapshot.get::<Pod>(&Source::fault_pods(settings.namespace), name);
    pod.is_some_and(|pod| pod.summary.ready) || record.lease_stood_still.is_some()
}

/// For a fault that is not known to be over.
pub fn decide_from_report(
    in_flight: FaultInFlight,
    settings: NodePodSettings,
    needs_lease: bool,
) -> FaultDecision {
    let FaultInFlight { record, schedule, run, snapshot, now, .. } = in_flight;
    let name = record.intent.pod.as_deref().unwrap_or_default();
    let source = Source::fault_pods(settings.namespace);
    // An evicted pod goes as soon as its script has ended and reported.
    let evicted = snapshot.last_deleted_pod(&source).filter(|pod| {
        pod.metadata.name == name && (!pod.summary.runs || !pod.termination_message.is_empty())
    });
    let pod = snapshot.get::<Pod>(&source, name).or(evicted);
    let was_evicted = record.withdrawn.is_none() && pod.is_some_and(|pod| pod.summary.terminating);
    let report = pod.and_then(|pod| ScriptReport::parse(pod, in_flight));
    let last_seen = report.as_ref().and_then(|report| report.last_seen);
    let over = |time, proven, mut detail: String| {
        if was_evicted {
            detail += "; its pod was evicted or deleted, which ends a fault early";
        }
        FaultDecision::Record(FaultEvent::Healed(FaultHealing { time, proven, detail, last_seen }))
    };
    if let Some(why) = pod.and_then(|pod| node_pod::describe_refusal(pod, "a `command` fault")) {
        return FaultDecision::ended(FaultOutcome::NotFired, format!("the script refused: {why}"));
    }
    match report {
        Some(ScriptReport { acted: Some(time), .. }) if record.acted.is_none() => {
            return FaultDecision::Record(FaultEvent::Acted { time });
        }
        Some(ScriptReport { state: "over", acted, written, text, .. }) => {
            let stood_still = record.lease_stood_still.filter(|_| acted.is_some());
            let lease = match stood_still {
                _ if !needs_lease => return over(written, acted.is_some(), text.to_owned()),
                Some(seconds) => format!("and the node's lease stood still for {seconds}s or more"),
                None => "but the node's lease was not seen to stand still".to_owned(),
            };
            return over(written, stood_still.is_some(), format!("{text}, {lease}"));
        }
        Some(ScriptReport { state: "stuck", text, .. }) => {
            return FaultDecision::ended(FaultOutcome::NotRecovered, text);
        }
        _ => {}
    }
    let pull_failure = pod.and_then(|pod| node_pod::describe_pull_failure(pod, "image"));
    let called_off = record.withdrawn.as_ref().map(|why| format!("it was called off: {why}"));
    let silent = "the fault's pod never reported that the fault had acted and ended".to_owned();
    let why = pull_failure.clone().or(called_off).unwrap_or(silent);
    // A fault does not outlive its script.
    if pod.is_some_and(|pod| !pod.summary.runs) {
        return over(now, false, why);
    }
    // By then the node has ended the fault, however late it began.
    let expired =
        run.deadline_after(record.requested, schedule.start_timeout + record.intent.duration());
    if record.withdrawn.is_some() && now < expired && pod.is_some_and(|pod| !pod.has_deadline) {
        return FaultDecision::Write(Box::new(settings.stop_pod_patch(name)));
    }
    let may_report = pod.is_some() && pull_failure.is_none();
    let patience = if may_report { READY_LAG + schedule.recovery_timeout } else { READY_LAG };
    in_flight.after_deadline(run.deadline_after(expired, patience), || over(expired, false, why))
}
