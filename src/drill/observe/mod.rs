//! What has changed between the journal and the snapshot, as entries for the journal.

pub mod reboots;
mod settle;

use std::time::Duration;

use jiff::Timestamp;

use super::{
    deadline::{describe, worst_trouble},
    health::inventory,
    objects::{ConfigMap, Node},
    snapshot::{Snapshot, Source},
    state::{Event, Mark, NodeState, Phase, Progress, Round, Run, latest},
    target::{Pools, Reading, Standing, Target},
    text::some_of,
    topology::Topology,
};
use crate::config::Drill;

/// A watch that resumes sooner misses nothing, and says nothing against the cluster.
const BLINK: Duration = Duration::from_secs(10);

/// Keys of the ConfigMap that `pause`, `unpause` and `abort` write. Each holds the uid of the run that
/// it is meant for, so that one left behind does nothing to the next.
pub const PAUSE_KEY: &str = "pause";
pub const ABORT_KEY: &str = "abort";

/// A request of ours that the cluster has and the journal lacks, whoever sent it and whenever.
pub fn request(
    target: &dyn Target,
    run: &Run,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Option<Event> {
    let round = run.current()?;
    let known = round.leg().map_or(0, |leg| leg.mark.step);
    let marks = target.marked(snapshot).into_iter().filter_map(Mark::on);
    let ours = marks.filter(|mark| mark.run == run.header.uid && mark.round == round.plan.number);
    ours.filter(|mark| mark.step > known)
        .min_by_key(|mark| mark.step)
        // Its sender's clock may have jumped, and the limits run from this time.
        .map(|mark| {
            Event::Requested(Box::new(Mark { requested_at: mark.requested_at.min(now), ..mark }))
        })
}

/// Changes that matter between rounds as well.
pub fn run_changes(run: &Run, snapshot: &Snapshot, now: Timestamp) -> Vec<Event> {
    let mut events = Vec::new();
    if snapshot.has_read(&Source::Control) {
        let control = snapshot.only::<ConfigMap>(&Source::Control);
        let set = |key| control.and_then(|control| control.data.get(key)) == Some(&run.header.uid);
        if set(PAUSE_KEY) != run.paused {
            events.push(Event::Paused { paused: !run.paused });
        }
        if set(ABORT_KEY) && !run.aborted {
            events.push(Event::Aborted);
        }
    }
    let lasting =
        worst_trouble(snapshot).filter(|(_, trouble)| run.elapsed(trouble.since, now) >= BLINK);
    let newly_denied =
        |known: &String| lasting.is_some_and(|(_, it)| it.denied) && !known.contains("denied us");
    if run
        .blind
        .as_ref()
        .map_or(lasting.is_some(), |known| lasting.is_none() || newly_denied(known))
    {
        events.push(Event::Sight { problem: lasting.map(describe) });
    }
    events
}

pub fn round_changes(
    drill: &Drill,
    run: &Run,
    round: &Round,
    snapshot: &Snapshot,
    reading: &Reading,
) -> Vec<Event> {
    let mut events = Vec::new();
    for component in &reading.components {
        if round.components.get(&component.name).and_then(|history| latest(history))
            != Some(component)
        {
            events.push(Event::Component(component.clone()));
        }
    }
    // Whole percents keep the journal of a large workload small.
    let coarse = |it: &Progress| {
        if it.total > 100 { (it.whole_percent(), 0) } else { (it.updated.into(), it.total) }
    };
    if let Some(progress) = reading.progress
        && latest(&round.progress).map(coarse) != Some(coarse(&progress))
    {
        events.push(Event::Progress(progress));
    }
    for (workload, mix) in &reading.pod_mixes {
        if round.pod_mixes.get(workload).and_then(|history| latest(history)) != Some(mix) {
            events.push(Event::PodMix { workload: workload.clone(), mix: *mix });
        }
    }
    nodes(round, snapshot, &mut events);
    if let Some(settings) = &drill.reboots {
        reboots::changes(settings, round, snapshot, reading, &mut events);
    }
    leg(run, round, snapshot, reading, &mut events);
    events
}

/// What changes the measure that the round's health is judged by.
pub fn inventory_changes(round: &Round, snapshot: &Snapshot) -> Vec<Event> {
    let Some(inventory) = round.plan.inventory.as_ref().filter(|_| snapshot.never_read().is_none())
    else {
        return Vec::new();
    };
    let recovered = inventory::recovered(snapshot, inventory).into_iter();
    let dropped = inventory::dropped_operators(snapshot, round).into_iter();
    let mut events: Vec<_> = recovered.map(|key| Event::Recovered { key }).collect();
    events.extend(dropped.map(|name| Event::OperatorDropped { name: name.clone() }));
    if round.leg().is_some_and(|leg| leg.reached.is_some()) {
        events.extend(settle::serving_pods(round, snapshot));
    }
    events
}

/// The control plane, and whichever other nodes this round has rebooted.
fn watched_nodes<'a>(round: &Round, snapshot: &'a Snapshot) -> Vec<&'a Node> {
    let mut nodes = Topology::of(snapshot).nodes;
    for reboot in &round.reboots {
        if !nodes.iter().any(|node| node.name() == reboot.intent.node) {
            nodes.extend(snapshot.node(&reboot.intent.node));
        }
    }
    nodes
}

fn nodes(round: &Round, snapshot: &Snapshot, events: &mut Vec<Event>) {
    for node in watched_nodes(round, snapshot) {
        let (name, boot_id) = (node.name().to_owned(), node.boot_id().to_owned());
        let state = NodeState { name, ready: node.ready(), updating: node.taken(), boot_id };
        if round.nodes.get(&state.name).and_then(|history| latest(history)) != Some(&state) {
            events.push(Event::Node(state));
        }
    }
}

fn leg(run: &Run, round: &Round, snapshot: &Snapshot, reading: &Reading, events: &mut Vec<Event>) {
    let Some(leg) = round.leg() else { return };
    let words = match &reading.standing {
        Standing::Refused { words, .. } => Some(words),
        _ => None,
    };
    if words != leg.refusal.as_ref().map(|refusal| &refusal.value) {
        events.push(Event::Refusal { words: words.cloned() });
    }
    let awaited = match round.phase() {
        Phase::Requesting => "the cluster to accept the request".to_owned(),
        Phase::Upgrading | Phase::RollingBack => {
            let laggards = reading.laggards();
            let busy: Vec<_> =
                laggards.iter().filter(|it| it.updating).map(|it| it.name.clone()).collect();
            if busy.is_empty() {
                "the next step of the rollout".to_owned()
            } else {
                some_of(&busy, 3, ", ")
            }
        }
        Phase::Pools => match &reading.pools {
            Some(Pools::Unfinished { why, nodes_left: count }) => {
                if leg.pool_progress.is_none_or(|known| known.left != *count) {
                    events.push(Event::PoolNodesLeft { count: *count });
                }
                format!("the pools: {why}")
            }
            _ => return,
        },
        Phase::AwaitingReboot => "the outcome of the last reboot".to_owned(),
        Phase::Settling if round.plan.inventory.is_none() => return,
        Phase::Settling => {
            settle::changes(run, round, leg, snapshot, reading, events);
            "an unbroken healthy period".to_owned()
        }
        Phase::Idle | Phase::Concluding | Phase::Finished => return,
    };
    if round.waiting.as_ref().is_none_or(|waiting| waiting.value != awaited) {
        events.push(Event::Waiting { on: awaited });
    }
}
