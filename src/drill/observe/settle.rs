//! What begins and what breaks the settle period.

use crate::drill::{
    deadline::{describe, worst_trouble},
    health::{self, workloads},
    snapshot::{Snapshot, Source},
    state::{Event, Leg, Round, Run, latest},
    target::Reading,
    text::{clip, some_of},
};

/// Nothing in these tells of health.
fn is_of_health(source: &Source) -> bool {
    use Source::{Control, FailedCreates, Heartbeat, RebootPods, Selected};
    !matches!(source, Control | FailedCreates(_) | Heartbeat(_) | RebootPods(_) | Selected(_))
}

/// Each workload's count of ready pods, where that has changed.
pub fn serving_pods(round: &Round, snapshot: &Snapshot) -> Vec<Event> {
    let changed = workloads::all(snapshot).filter_map(|live| {
        let workload = live.id.to_string();
        let known = round.serving_pods.get(&workload).copied();
        let count = live.serving(known).filter(|count| Some(*count) != known)?;
        Some(Event::ServingPods { workload, count })
    });
    changed.collect()
}

/// `events` are the changes that this look has found so far.
pub fn changes(
    run: &Run,
    round: &Round,
    leg: &Leg,
    snapshot: &Snapshot,
    reading: &Reading,
    events: &mut Vec<Event>,
) {
    let (problem, observer) = match ill_health(run, round, snapshot, reading) {
        Some((problem, observer)) => (Some(clip(&problem)), observer),
        None => (None, false),
    };
    let known = leg.health.as_ref().map(|health| &health.value);
    let interruption = match (known, &problem) {
        (Some(None), None) => interruption(round, snapshot, events),
        _ => None,
    };
    if known != Some(&problem) || interruption.is_some() {
        events.extend(interruption);
        events.push(Event::Health { problem, observer });
    }
}

/// What is over as soon as it is seen, and still breaks the period.
fn interruption(round: &Round, snapshot: &Snapshot, events: &[Event]) -> Option<Event> {
    let rebooted = events.iter().find_map(|event| {
        let Event::Node(now) = event else { return None };
        let before = latest(round.nodes.get(&now.name)?)?;
        (before.boot_id != now.boot_id).then(|| format!("node {} rebooted", now.name))
    });
    let missed = snapshot.missed.iter().find(|source| is_of_health(source));
    let missed = missed.map(|source| format!("changes to {source} may have gone unseen"));
    let observer = rebooted.is_none();
    Some(Event::Health { problem: Some(rebooted.or(missed)?), observer })
}

/// With whether it is only our own trouble.
fn ill_health(
    run: &Run,
    round: &Round,
    snapshot: &Snapshot,
    reading: &Reading,
) -> Option<(String, bool)> {
    if let Some(blind) = &run.blind {
        return Some((blind.clone(), worst_trouble(snapshot).is_some_and(|(_, it)| it.ours)));
    }
    if let Some(unread) = snapshot.never_read() {
        return Some((describe(unread), true));
    }
    let mut problems: Vec<_> = reading.unrest.iter().cloned().collect();
    let lagging = |name| reading.laggards().iter().any(|it| it.name == name);
    let found = health::of_round(snapshot, round);
    // The target has already named its own.
    let others = found.iter().filter(|it| it.is_a_loss() || !it.operator().is_some_and(lagging));
    problems.extend(others.map(ToString::to_string));
    if problems.is_empty() {
        let is_master =
            |name: &str| round.plan.inventory.iter().any(|it| it.nodes.contains_key(name));
        let workers = round.reboots.iter().map(|it| &it.intent.node).filter(|it| !is_master(it));
        let mut down = workers.filter_map(|name| match snapshot.node(name) {
            Some(node) => (!node.ready()).then(|| format!("node {name} is not Ready")),
            None => snapshot
                .has_read(&Source::Node(name.clone()))
                .then(|| format!("node {name} is gone")),
        });
        problems.extend(down.next());
    }
    (!problems.is_empty()).then(|| (some_of(&problems, 4, "; "), false))
}
