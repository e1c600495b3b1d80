//! One sentence for each journal entry.

use std::time::Duration;

use tracing::Level;

use super::{
    spans::Spell,
    words::{self, quoting},
};
use crate::drill::{
    state::{
        Check, Component, Direction, Entry, Event, Header, INVENTORY_IS_LATE, NodeState, Outcome,
        PodMix, Round, Run, Since, Verdict,
    },
    text::plain,
    time::{between, human, stamp},
};

type Line = (Level, String);

fn info(sentence: impl Into<String>) -> Line {
    (Level::INFO, sentence.into())
}

fn warn(sentence: impl Into<String>) -> Line {
    (Level::WARN, sentence.into())
}

fn debug(sentence: impl Into<String>) -> Line {
    (Level::DEBUG, sentence.into())
}

fn judged(verdict: Verdict, sentence: String) -> Line {
    match verdict {
        Verdict::Pass => info(sentence),
        Verdict::Fail => (Level::ERROR, sentence),
        Verdict::Inconclusive | Verdict::Interrupted => warn(sentence),
    }
}

/// `run` is the state after the entry. What only repeats or sets the scene is at the debug level.
pub fn log_line(entry: &Entry, run: &Run) -> (Level, String) {
    let no_round = Round::default();
    let (level, sentence) = sentence(entry, run, run.rounds.last().unwrap_or(&no_round));
    (level, plain(&sentence))
}

fn sentence(entry: &Entry, run: &Run, round: &Round) -> Line {
    let going_back = round.leg().is_some_and(|leg| leg.mark.direction != Direction::Upgrade);
    let aim = if going_back { round.plan.from.label() } else { round.plan.to.label() };
    let node = round.reboots.last().map_or("the node", |reboot| &reboot.intent.node);
    match &entry.event {
        Event::RunStarted(header) => started(header),
        Event::Pruned(totals) => debug(format!(
            "{} now kept only as totals",
            words::count(totals.rounds_ended(), "round")
        )),
        Event::Resumed { unobserved_since, from_checkpoint } => warn(format!(
            "resumed {} from {}; nothing was observed for {}, since {}",
            words::title(run),
            if *from_checkpoint { "the checkpoint in the cluster" } else { "its journal" },
            human(between(*unobserved_since, entry.at)),
            stamp(*unobserved_since),
        )),
        Event::Unobserved { since, clock_jump } => warn(format!(
            "{}; nothing was observed for {}, since {}",
            if *clock_jump {
                "the wall clock jumped, or this machine slept"
            } else {
                "this process was suspended, or is stopping"
            },
            human(between(*since, entry.at)),
            stamp(*since),
        )),
        Event::WentBackwards { evidence } => {
            warn(format!("the cluster's state went backwards, so all is read anew: {evidence}"))
        }
        Event::Interrupted { signal } => {
            warn(format!("stopped by {signal}; the same command resumes the drill"))
        }
        Event::Superseded { by } => {
            warn(format!("{by} took the lease; this process writes nothing more"))
        }
        Event::RebootCalledOff { reason } => {
            warn(format!("the reboot was not sent after all: {reason}"))
        }
        Event::GaveUp { .. } => warn(run.reason()),
        Event::Notice { message } => warn(message),
        Event::Paused { paused: true } => warn("paused: no new reboot or round will start"),
        Event::Paused { paused: false } => info("no longer paused"),
        Event::Aborted => warn("aborted: no more reboots, and an upgrade under way is rolled back"),
        Event::Idle { message, .. } => info(format!("the next round waits for {message}")),
        Event::RunEnded { .. } => judged(
            run.verdict(),
            format!("{} ended: {}; {}", words::title(run), run.verdict(), run.reason()),
        ),

        Event::RoundStarted(plan) => {
            let back = plan.rollback_at.as_ref().map(words::trigger);
            let back = back.map(|at| format!(", with a rollback {at}")).unwrap_or_default();
            info(format!("round {} begins: {}{back}", plan.number, words::hop(round)))
        }
        Event::InventoryTaken(_) => warn(INVENTORY_IS_LATE),
        Event::Recovered { key } => info(format!("a problem from before the drill is gone: {key}")),
        Event::Noted { message } => info(message),
        Event::OperatorDropped { name } => {
            info(format!("operator {name} is gone, as the upgrade may intend"))
        }
        Event::ServerClock { ahead_seconds } => {
            debug(format!("the API server's clock is {ahead_seconds}s ahead of the run's"))
        }
        Event::Requested(mark) if mark.direction == Direction::Withdrawal => {
            warn(words::request(mark))
        }
        Event::Requested(mark) => info(words::request(mark)),
        Event::Accepted { .. } => info(format!("the cluster accepted the request for {aim}")),
        Event::RollbackDue { cause } => {
            info(format!("the rollback is due {}", words::rollback_cause(*cause)))
        }
        Event::Reached => {
            let took = round.leg().map(|leg| between(leg.mark.requested_at, entry.at));
            info(format!("the cluster reached {aim} in {}", human(took.unwrap_or_default())))
        }
        Event::PoolsDone => info("no machine config pool has work left"),
        Event::Settled => info("the cluster stayed healthy for the whole settle period"),
        Event::Checked(check) => checked(check),
        Event::RoundEnded => {
            let took = human(between(round.started, entry.at));
            let (number, verdict) = (round.plan.number, round.verdict());
            judged(verdict, format!("round {number} ended after {took}: {verdict}"))
        }

        Event::Progress(progress) => info(words::progress(*progress)),
        Event::Component(now) => component(previous(round.components.get(&now.name)), now),
        Event::Node(now) => node_change(previous(round.nodes.get(&now.name)), now),
        Event::Waiting { on } if on.is_empty() => debug("waiting for nothing"),
        Event::Waiting { on } => debug(format!("waiting for {on}")),
        Event::Refusal { words: Some(words) } => {
            warn(format!("the cluster objects to the request: {words}"))
        }
        Event::Refusal { words: None } => info("the cluster no longer objects to the request"),
        Event::Sight { problem: Some(why) } => warn(format!("cannot read the cluster: {why}")),
        Event::Sight { problem: None } => info("the cluster can be read again"),
        Event::Health { problem: Some(why), .. } => warn(format!("not settled yet: {why}")),
        Event::ServingPods { workload, count } => {
            debug(format!("{workload} serves with {count} pods"))
        }
        Event::PoolNodesLeft { count } => {
            info(format!("the pools have {} left", words::count(*count, "node")))
        }
        Event::Health { problem: None, .. } => {
            info("the cluster is healthy; the settle period begins")
        }
        Event::PodMix { workload, mix } => pod_mix(workload, *mix),

        Event::Hold { reason: Some(_), message } => info(format!("reboots on hold: {message}")),
        Event::Hold { reason: None, .. } => info("reboots are no longer on hold"),
        Event::Window { open: true } => info("one of `reboots.during` is updating"),
        Event::Window { open: false } => info("none of `reboots.during` is updating"),
        Event::RebootRequested(intent) => {
            let sentence = format!("rebooting {} ({})", intent.node, intent.mode);
            match intent.already_down.as_slice() {
                [] => info(sentence),
                down => warn(format!("{sentence}, with {} already down", down.join(", "))),
            }
        }
        Event::RebootContested => {
            warn(format!("the machine-config operator took {node} during our reboot"))
        }
        Event::RebootSeenByEtcd => debug(format!("etcd has noticed the reboot of {node}")),
        Event::RebootSeenInUpgrade => {
            debug(format!("the reboot of {node} has acted in mid-upgrade"))
        }
        Event::RebootWithdrawn { reason } => {
            warn(format!("called off the reboot of {node}, which may still happen: {reason}"))
        }
        Event::CommandEnded { status, output } => {
            info(quoting(format!("the reboot command for {node} ended ({status})"), output.trim()))
        }
        Event::RebootEnded(end) => {
            let level = match end.outcome {
                Outcome::Confirmed => Level::INFO,
                Outcome::NotFired => Level::WARN,
                Outcome::NotRecovered => Level::ERROR,
            };
            let result = round.reboots.last().map(words::reboot_result);
            (level, quoting(format!("reboot of {node}"), &result.unwrap_or_default()))
        }

        Event::OutageBegan { probe, error, observer: true, .. } => {
            warn(quoting(format!("{probe} cannot be measured"), error))
        }
        Event::OutageBegan { probe, error, .. } => warn(quoting(format!("{probe} is down"), error)),
        Event::OutageEnded { probe, to, cause, .. } => {
            let outage = round.outages.iter().rfind(|outage| outage.probe == *probe);
            let length = human(outage.map(|it| between(it.from, *to)).unwrap_or_default());
            info(format!("{probe} is back after {length}; likely cause: {}", words::cause(cause)))
        }
        Event::OutagesOmitted { probe, millis } => debug(format!(
            "{probe} had {} of earlier outages, kept only as a sum",
            human(Duration::from_millis(*millis))
        )),
    }
}

fn started(header: &Header) -> Line {
    let place = match &header.simulated {
        Some(scenario) => format!("a simulated cluster (scenario {scenario})"),
        None => format!("cluster {} at {}", header.cluster_id, header.server),
    };
    info(format!("drill {} begins on {place}, with seed {}", header.name, header.seed))
}

fn checked(check: &Check) -> Line {
    let result = match check.result {
        Verdict::Pass => "passed",
        Verdict::Fail => "failed",
        Verdict::Inconclusive | Verdict::Interrupted => "inconclusive",
    };
    judged(check.result, quoting(format!("check {result}: {}", check.name), &check.message))
}

fn previous<T>(history: Option<&Vec<Since<T>>>) -> Option<&T> {
    history?.iter().nth_back(1).map(|since| &since.value)
}

fn component(before: Option<&Component>, now: &Component) -> Line {
    let Component { name, message, .. } = now;
    let version = now.version.as_deref().unwrap_or("no version");
    let held = |spell: Spell| before.is_some_and(|before| spell.holds(before));
    let began = |spell: &Spell| spell.holds(now) && !held(*spell);
    let ended = |spell: &Spell| !spell.holds(now) && held(*spell);
    let troubles = [Spell::Unavailable, Spell::Degraded];
    if let Some(spell) = troubles.into_iter().find(began) {
        warn(quoting(format!("{name} is {}", spell.name()), message))
    } else if before.is_some_and(|before| before.version != now.version) {
        // A workload's images change with the request, and an operator's version when it is done.
        let verb = if now.updating { "is heading for" } else { "is now at" };
        info(format!("{name} {verb} {version}"))
    } else if let Some(spell) = troubles.into_iter().find(ended) {
        info(format!("{name} is no longer {}", spell.name()))
    } else if began(&Spell::Updating) {
        info(format!("{name} is updating from {version}"))
    } else {
        debug(quoting(format!("{name} is at {version}"), message))
    }
}

fn node_change(before: Option<&NodeState>, now: &NodeState) -> Line {
    let name = &now.name;
    let readiness = if now.ready { "Ready" } else { "not Ready" };
    match before {
        Some(before) if before.boot_id != now.boot_id => {
            info(format!("{name} has a new boot ID and is {readiness}"))
        }
        _ if !now.ready && before.is_none_or(|before| before.ready) => {
            warn(format!("{name} is not Ready"))
        }
        Some(before) if now.ready && !before.ready => info(format!("{name} is Ready again")),
        Some(before) if before.updating != now.updating => {
            let verb = if now.updating { "has taken" } else { "is done with" };
            info(format!("the machine-config operator {verb} {name}"))
        }
        _ => debug(format!("{name} is {readiness}")),
    }
}

fn pod_mix(workload: &str, mix: PodMix) -> Line {
    match (mix.original, mix.updated) {
        (true, true) => warn(format!("{workload} runs old and new pods together")),
        (true, false) => debug(format!("{workload} runs only old pods")),
        (false, true) => debug(format!("{workload} runs only new pods")),
        (false, false) => info(format!("{workload} runs no pod")),
    }
}
