//! What has changed between the journal and the snapshot, as entries for the journal.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    deadline::{describe, worst_trouble},
    objects::ConfigMap,
    quorum,
    snapshot::{Snapshot, Source},
    state::{Event, Mark, NodeState, Phase, Progress, Round, Run, latest},
    target::{Pools, Reading, Standing, Target},
    text::{clip, some_of},
    time::between,
};
use crate::config::Drill;

/// A watch that resumes sooner misses nothing, and says nothing against the cluster.
const BLINK: Duration = Duration::from_secs(10);

/// Keys of the ConfigMap that `pause`, `unpause` and `abort` write. Each holds the uid of the run that
/// it is meant for, so that one left behind does nothing to the next.
pub const PAUSE_KEY: &str = "pause";
pub const ABORT_KEY: &str = "abort";

/// A request of ours that the cluster has and the journal lacks, whoever sent it and whenever.
pub fn request(target: &dyn Target, run: &Run, snapshot: &Snapshot) -> Option<Event> {
    let round = run.current()?;
    let known = round.leg().map_or(0, |leg| leg.mark.step);
    let marks = target.marked(snapshot).into_iter().filter_map(Mark::on);
    let ours = marks.filter(|mark| mark.run == run.header.uid && mark.round == round.plan.number);
    ours.filter(|mark| mark.step > known)
        .min_by_key(|mark| mark.step)
        .map(|mark| Event::Requested(Box::new(mark)))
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
        worst_trouble(snapshot).filter(|(_, trouble)| between(trouble.since, now) >= BLINK);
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
    reboots(drill, round, snapshot, reading, &mut events);
    leg(run, round, snapshot, reading, &mut events);
    events
}

/// The masters, and whichever other nodes this round has rebooted.
fn watched_nodes<'a>(round: &Round, snapshot: &'a Snapshot) -> Vec<&'a super::objects::Node> {
    let mut nodes = snapshot.voters();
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

fn reboots(
    drill: &Drill,
    round: &Round,
    snapshot: &Snapshot,
    reading: &Reading,
    events: &mut Vec<Event>,
) {
    let Some(settings) = &drill.reboots else { return };
    let open =
        reading.components.iter().any(|it| it.updating && settings.during.contains(&it.name));
    if open != round.window_opened.is_some() {
        events.push(Event::Window { open });
    }
    let Some(reboot) = round.reboots.last() else { return };
    // A node that is down cannot be rebooted by anyone, so only a Ready one can be contested.
    let contested = snapshot.node(&reboot.intent.node).is_some_and(|node| {
        node.ready() && (node.taken() || node.current_config() != reboot.intent.machine_config)
    });
    if contested && !reboot.contested && reboot.end.is_none() {
        events.push(Event::RebootContested);
    }
    let member_down = || {
        quorum::etcd_complaint(snapshot, &round.plan.quorum).is_some()
            || quorum::unready_members(snapshot).any(|node| node == reboot.intent.node)
    };
    if reboot.intent.voter && !reboot.seen_by_etcd && member_down() {
        events.push(Event::RebootSeenByEtcd);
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
            Some(Pools::Unfinished(why)) => format!("the pools: {why}"),
            _ => return,
        },
        Phase::AwaitingReboot => "the outcome of the last reboot".to_owned(),
        Phase::Settling => {
            let problem = ill_health(run, round, snapshot, reading).map(|problem| clip(&problem));
            if leg.health.as_ref().is_none_or(|health| health.value != problem) {
                events.push(Event::Health { problem });
            }
            "an unbroken healthy period".to_owned()
        }
        Phase::Idle | Phase::Concluding | Phase::Finished => return,
    };
    if round.waiting.as_ref().is_none_or(|waiting| waiting.value != awaited) {
        events.push(Event::Waiting { on: awaited });
    }
}

/// What breaks the settle period. Time that was not seen does too.
fn ill_health(run: &Run, round: &Round, snapshot: &Snapshot, reading: &Reading) -> Option<String> {
    let down = || watched_nodes(round, snapshot).into_iter().find(|node| !node.ready());
    if let Some(blind) = &run.blind {
        Some(blind.clone())
    } else if let Some(unrest) = &reading.unrest {
        Some(unrest.clone())
    } else if !reading.laggards().is_empty() {
        Some(reading.stuck())
    } else if !matches!(reading.standing, Standing::Reached(_)) {
        Some("the cluster no longer reports the target as complete".to_owned())
    } else if !reading.components.iter().any(|component| component.counted) {
        Some("no operator of the release reports".to_owned())
    } else if let Some(Pools::Unfinished(why)) = &reading.pools {
        Some(why.clone())
    } else {
        down().map(|node| format!("node {} is not Ready", node.name()))
    }
}
