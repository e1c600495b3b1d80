//! From a probe's samples to outages, their likely causes and their budgets.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    samples::Sample,
    state::{Cause, Check, CheckKind, Event, History, Outage, Reboot, Round, Verdict, latest},
    text::clip_to,
    time::{after, human},
};
use crate::config::{Drill, Probe, ProbeKind};

/// The first bad sample may have started this long before what broke it.
const ONSET: Duration = Duration::from_secs(1);

/// Whether an outage is likely enough to sample ten times a second.
pub fn wants_close_watch(round: &Round, probe: &str) -> bool {
    let mut nodes = round.nodes.values().filter_map(|history| latest(history));
    round.reboot_in_flight().is_some()
        || round.open_outage(probe).is_some()
        || nodes.any(|node| node.updating || !node.ready)
}

/// What one sample adds to the journal. Samples must come in the order in which they started.
pub fn changes(
    drill: &Drill,
    round: &Round,
    probe: &Probe,
    started: Timestamp,
    sample: &Sample,
) -> Vec<Event> {
    let (name, at) = (&probe.name, started.max(round.started));
    let failure = match sample {
        Sample::Good => None,
        Sample::Bad(error) => Some((false, error)),
        Sample::Unusable(error) => Some((true, error)),
    };
    let open = round.open_outage(name);
    let mut events = Vec::new();
    if open.map(|outage| outage.cause == Cause::Observer) != failure.map(|(observer, _)| observer) {
        events.extend(open.map(|outage| ending(round, probe, outage, at)));
        events.extend(failure.map(|(observer, error)| Event::OutageBegan {
            probe: name.clone(),
            from: at,
            error: clip_to(error, 200),
            observer,
        }));
    }
    if let Some(budget) =
        probe.budget.filter(|budget| open.is_some() && round.downtime(name, at) > *budget)
        && !round.failed(&CheckKind::Budget(name.clone()))
    {
        let message = format!("{name} went over its budget of {}", human(budget));
        events.push(Event::Checked(Check::new(
            drill,
            CheckKind::Budget(name.clone()),
            Verdict::Fail,
            message,
        )));
    }
    events
}

/// Whether `wanted` held at any time from `from` to `to`.
fn ever<T>(
    history: &History<T>,
    from: Timestamp,
    to: Timestamp,
    wanted: impl Fn(&T) -> bool,
) -> bool {
    let first = history.partition_point(|since| since.at <= from).saturating_sub(1);
    history.iter().skip(first).take_while(|since| since.at <= to).any(|since| wanted(&since.value))
}

fn ending(round: &Round, probe: &Probe, outage: &Outage, to: Timestamp) -> Event {
    let (from, of_api) = (outage.from, !matches!(probe.kind, ProbeKind::Http(_)));
    let ours = round.reboots.iter().rfind(|reboot| {
        (reboot.intent.voter || !of_api)
            && !reboot.never_acted()
            && reboot.requested <= after(from, ONSET)
            && reboot.end.as_ref().is_none_or(|end| end.at >= from)
    });
    let given = |ours| cause(round, of_api, from, to, ours);
    let (cause, otherwise) = match outage.cause {
        Cause::Observer => (Cause::Observer, None),
        _ => (given(ours), ours.filter(|reboot| reboot.end.is_none()).map(|_| given(None))),
    };
    Event::OutageEnded { probe: probe.name.clone(), to, cause, otherwise }
}

fn cause(
    round: &Round,
    of_api: bool,
    from: Timestamp,
    to: Timestamp,
    ours: Option<&Reboot>,
) -> Cause {
    let onset = after(from, ONSET);
    // Workers are watched once we have rebooted them, and take no API server down.
    let worker = |name| round.reboots.iter().any(|it| it.intent.node == name && !it.intent.voter);
    let taken = round.nodes.iter().filter(|(name, history)| {
        !(of_api && worker(name.as_str())) && ever(history, from, to, |node| node.updating)
    });
    // Of two masters that were taken in that time, the one that still is.
    let upgrades =
        taken.max_by_key(|(_, history)| ever(history, from, onset, |node| node.updating));
    let suspects: &[&str] =
        if of_api { &["kube-apiserver", "etcd"] } else { &["ingress", "network", "dns"] };
    let updating =
        round.components.iter().filter(|(_, history)| ever(history, from, onset, |it| it.updating));
    let component = updating
        .min_by_key(|(name, _)| suspects.iter().position(|it| it == name).unwrap_or(usize::MAX));
    match (ours, upgrades, component) {
        (Some(reboot), Some(_), _) if reboot.contested => {
            Cause::UpgradeReboot(reboot.intent.node.clone())
        }
        (Some(reboot), Some((node, _)), _) if reboot.withdrawn.is_some() => {
            Cause::UpgradeReboot(node.clone())
        }
        (Some(reboot), _, _) => Cause::OurReboot(reboot.intent.node.clone()),
        (None, Some((node, _)), _) => Cause::UpgradeReboot(node.clone()),
        (None, None, Some((name, _))) => Cause::Updating(name.clone()),
        (None, None, None) => Cause::Unknown,
    }
}
