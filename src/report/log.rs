//! One sentence for each journal entry.

use std::time::Duration;

use tracing::Level;

use super::round_view::ComponentCondition;
use super::wording::{self, format_span, pluralize, with_detail};
use crate::common::text::sanitize;
use crate::common::time::{between, format_duration, format_time};
use crate::config::{API_PROBE_NEW, API_PROBE_REUSED};
use crate::faults::FaultLabels;
use crate::journal::{
    CheckId, CheckResult, ComponentStatus, Direction, Event, FaultEvent, FaultRecord,
    INVENTORY_IS_LATE, JournalEntry, LegNumber, NodeState, OldAndNewPods, ProgramOutcome, Progress,
    Round, Run, RunHeader, Timestamped, Verdict,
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

fn line_for_verdict(verdict: Verdict, sentence: String) -> Line {
    match verdict {
        Verdict::Pass => info(sentence),
        Verdict::Fail => (Level::ERROR, sentence),
        Verdict::Inconclusive | Verdict::Interrupted => warn(sentence),
    }
}

/// A shorter outage of the API is what a reboot usually costs.
const NOTABLE_OUTAGE: Duration = Duration::from_secs(10);

fn log_level(is_notable: bool, sentence: impl Into<String>) -> Line {
    if is_notable { info(sentence) } else { debug(sentence) }
}

/// `run` is the state after the entry. Only what a person would want to be told is above the debug level.
pub fn log_line(entry: &JournalEntry, run: &Run) -> (Level, String) {
    let no_round = Round::default();
    let (level, sentence) = entry_line(entry, run, run.rounds.last().unwrap_or(&no_round));
    (level, sanitize(&sentence))
}

fn entry_line(entry: &JournalEntry, run: &Run, round: &Round) -> Line {
    let target =
        if round.is_going_back() { round.plan.from.label() } else { round.plan.to.label() };
    let gap = |&since| {
        let length = format_span(since, entry.at);
        format!("nothing was observed for {length}, since {}", format_time(since))
    };

    match &entry.event {
        Event::RunStarted(header) => start_line(header),
        Event::Pruned(totals) => {
            debug(format!("{} now kept only as totals", pluralize(totals.rounds_ended(), "round")))
        }
        Event::History { rounds } => {
            debug(format!("{} in the history", pluralize(rounds.len(), "earlier round")))
        }
        Event::ResetStarted { process, .. } => {
            warn(format!("`reset` starts, as process group {} on {}", process.group, process.host))
        }
        Event::ResetEnded { end } if end.outcome == ProgramOutcome::Succeeded => {
            info("`reset` has succeeded")
        }
        Event::ResetEnded { end } => warn(format!("`reset` {}", end.detail)),
        Event::Resumed { .. } if run.latest_reset().is_some() => {
            info("resumed, with no round since `reset`")
        }
        Event::Resumed { unobserved_since, from_checkpoint } => {
            let from =
                if *from_checkpoint { "the checkpoint in the cluster" } else { "its journal" };
            warn(format!("resumed {} from {from}; {}", wording::title(run), gap(unobserved_since)))
        }
        Event::Unobserved { since, clock_jump: true } => {
            warn(format!("the wall clock jumped, or this machine slept; {}", gap(since)))
        }
        Event::Unobserved { since, clock_jump: false } => {
            warn(format!("this process was suspended, or is stopping; {}", gap(since)))
        }
        Event::WentBackwards { evidence } => warn(format!(
            "the cluster's state went backwards, so everything is read again: {evidence}"
        )),
        Event::Interrupted { signal } if run.header.had_a_cluster_of_its_own() => {
            warn(format!("stopped by {signal}; the same command starts the drill again"))
        }
        Event::Interrupted { signal } => {
            warn(format!("stopped by {signal}; the same command resumes the drill"))
        }
        Event::Superseded { by } => {
            warn(format!("{by} took the lease; this process writes nothing more"))
        }

        Event::GaveUp { .. } => warn(run.verdict_reason()),
        Event::Notice { message } => warn(message),
        Event::Paused { paused: true } => warn("paused: no new fault or round will start"),
        Event::Paused { paused: false } => info("no longer paused"),
        Event::Aborted => warn("aborted: no more faults, and an upgrade under way is rolled back"),
        Event::Idle { message, .. } => info(format!("the next round waits for {message}")),
        Event::RunEnded { .. } => {
            let verdict = run.verdict();
            // A round's check has had its own line.
            let reason = run.final_check.as_ref().map_or("", |check| &check.message);
            let sentence = format!("{} ended: {verdict}", wording::title(run));
            line_for_verdict(verdict, with_detail(sentence, reason))
        }
        Event::RoundStarted(plan) => {
            let back = plan.rollback_at.as_ref().map(wording::describe_trigger);
            let back = back.map(|at| format!(", with a rollback {at}")).unwrap_or_default();
            info(format!("round {} begins: {}{back}", plan.number, wording::describe_hop(round)))
        }
        Event::InventoryTaken(_) => warn(INVENTORY_IS_LATE),
        Event::InventoryChanged { changes } => {
            let changes = Vec::from_iter(changes.iter().map(ToString::to_string));
            info(crate::common::text::join_first(&changes, 3, "; "))
        }
        Event::Recovered { key } => info(format!("a problem from before the drill is gone: {key}")),
        Event::Noted { message } => info(message),
        Event::NotChecked { what } => info(format!("not checked by {what}")),
        Event::ComponentDropped { name } => {
            info(format!("{} {name} is gone, as the upgrade may intend", round.plan.component_kind))
        }
        Event::ServerClock { ahead_seconds } => {
            debug(format!("the API server's clock is {ahead_seconds}s ahead of the run's"))
        }
        Event::FaultGoesFirst { leg } => info(format!("the {leg} waits for a fault to take hold")),
        Event::ChangeBegan => debug("the change has begun"),
        Event::ChangeEnded => debug("the change is made"),
        Event::HoldBegan => info(format!("the cluster is held on {target}")),
        Event::HoldEnded => info("the hold is over"),
        Event::FaultsBegan => info("faults may start"),
        Event::FaultsEnded => info("no more faults start"),
        Event::Requested(sent) if sent.direction == Direction::Withdrawal => {
            warn(wording::describe_request(sent))
        }
        Event::Requested(sent) => info(wording::describe_request(sent)),
        Event::Accepted { .. } => debug(format!("the cluster accepted the request for {target}")),
        Event::RollbackDue { cause } => {
            debug(format!("the rollback is due {}", wording::describe_rollback_cause(*cause)))
        }
        Event::ProgramStarted { leg, attempt, process } => {
            let name = describe_leg_program(*leg);
            let group = process.group;
            let host = &process.host;
            let again =
                if *attempt > 1 { format!(" again (attempt {attempt})") } else { String::new() };
            info(format!("{name} starts{again}, as process group {group} on {host}"))
        }
        Event::ProgramEnded { leg, end, .. } => {
            let sentence = format!("{} {}", describe_leg_program(*leg), end.detail);
            if end.outcome == ProgramOutcome::Succeeded { info(sentence) } else { warn(sentence) }
        }
        Event::Reached => {
            let requested = round.last_request().map_or(entry.at, |request| request.requested_at);
            info(format!("the cluster reached {target} in {}", format_span(requested, entry.at)))
        }
        Event::PoolsDone if round.check(&CheckId::Pools).is_some() => {
            info("no node pool has work left")
        }
        Event::PoolsDone => debug("nothing is left to roll out"),
        Event::Settled => debug("the cluster stayed healthy for the whole settle period"),
        Event::Checked(check) => check_line(check),
        Event::ChecksBegan { .. } => debug("the checks have looked before the upgrade"),
        Event::ChecksEnded => debug("the checks have looked for the last time"),
        Event::EvidenceKept { files } => {
            let files = pluralize(files.len(), "file");
            info(format!("{files} of evidence kept in evidence/round-{}", round.plan.number))
        }
        Event::RoundEnded => {
            let took = format_span(round.started, entry.at);
            let number = round.plan.number;
            let verdict = round.verdict();
            line_for_verdict(verdict, format!("round {number} ended after {took}: {verdict}"))
        }

        Event::Progress(progress) => {
            let quarter = |progress: &Progress| progress.whole_percent() / 25;
            let began = round.last_request_leg().map(|leg| leg.request.requested_at);
            let earlier = round.progress.iter().rev().skip(1);
            let mut of_leg =
                earlier.filter(|step| began.is_some_and(|at| step.at >= at)).peekable();
            let is_news = of_leg.peek().is_some()
                && of_leg.all(|step| quarter(&step.value) != quarter(progress));
            log_level(is_news, wording::describe_progress(*progress))
        }
        Event::Component(now) => {
            debug(describe_component_change(previous_state(round.components.get(&now.name)), now))
        }
        Event::Node(now) => {
            let before = previous_state(round.nodes.get(&now.name));
            let is_hit = round.fault_in_flight().is_some_and(|fault| fault.intent.node == now.name);
            let is_unexplained =
                !now.ready && before.is_none_or(|before| before.ready) && !now.updating && !is_hit;
            (if is_unexplained { Level::WARN } else { Level::DEBUG }, node_change_line(before, now))
        }
        Event::Versions { running, .. } => {
            debug(format!("noted the versions of {}", pluralize(running.len(), "component")))
        }
        Event::Waiting { on } if on.is_empty() => debug("waiting for nothing"),
        Event::Waiting { on } => debug(format!("waiting for {on}")),
        Event::Refusal { words: Some(words) } => {
            warn(format!("the cluster is refusing the request: {words}"))
        }
        Event::Refusal { words: None } => info("the cluster no longer refuses the request"),
        Event::Readability { problem: Some(e), .. } => {
            warn(format!("cannot read the cluster: {e}"))
        }
        Event::Readability { .. } => info("the cluster can be read again"),
        // After an API server's restart, each of a dozen watches begins the period again.
        Event::Health { problem: Some(why), observer: true } if run.unreadable.is_none() => {
            debug(format!("not settled yet: {why}"))
        }
        Event::Health { problem: Some(why), .. } => warn(format!("not settled yet: {why}")),
        Event::Health { .. } => debug("the cluster is healthy; the settle period begins"),
        Event::ServingPods { workload, count } => {
            debug(format!("{workload} serves with {count} pods"))
        }
        Event::PoolNodesLeft { count: nodes } => {
            debug(format!("the pools have {} left", pluralize(*nodes, "node")))
        }
        Event::PodMix { workload, mix } => pod_mix_line(workload, *mix),

        Event::Hold { reason: Some(_), message } => debug(format!("faults on hold: {message}")),
        Event::Hold { reason: None, .. } => debug("faults are no longer on hold"),
        Event::Fault { name, step } => fault_line(name, step, round.faults.last()),
        Event::Unknown => debug("an entry of a newer release"),

        Event::OutageBegan { probe, error, observer: true, .. } => {
            warn(with_detail(format!("{probe} cannot be measured"), error))
        }
        Event::OutageBegan { probe, error, .. } => {
            let sentence = with_detail(format!("{probe} is down"), error);
            if is_api_probe(probe) { debug(sentence) } else { warn(sentence) }
        }
        Event::OutageEnded { probe, to, cause, .. } => {
            let outage = round.outages.iter().rfind(|outage| outage.probe == *probe);
            let length = between(outage.map_or(*to, |outage| outage.from), *to);
            let is_notable =
                !is_api_probe(probe) || length >= NOTABLE_OUTAGE && probe == API_PROBE_NEW;
            let length = format_duration(length);
            let cause = wording::describe_outage_cause(cause);
            log_level(is_notable, format!("{probe} is back after {length}; likely cause: {cause}"))
        }
        Event::OutagesOmitted { probe, millis } => {
            let length = format_duration(Duration::from_millis(*millis));
            debug(format!("{probe} had {length} of earlier outages, kept only as a sum"))
        }
    }
}

fn is_api_probe(name: &str) -> bool {
    [API_PROBE_NEW, API_PROBE_REUSED].contains(&name)
}

fn describe_leg_program(leg: LegNumber) -> &'static str {
    if leg == LegNumber::REVERSAL || leg > LegNumber::RETRY {
        "the rollback's program"
    } else {
        "the upgrade's program"
    }
}

fn fault_line(name: &str, step: &FaultEvent, latest: Option<&FaultRecord>) -> Line {
    let node = latest.map_or("the node".to_owned(), |fault| fault.intent.victim_name());
    let title = FaultLabels::for_name(name).title(&node);
    match step {
        FaultEvent::Window { open } => {
            let how_many = if *open { "one" } else { "none" };
            debug(format!("{how_many} of what `during` names for the {name} is under way"))
        }
        FaultEvent::Requested(intent) => {
            let sentence = latest.map_or(title, wording::describe_ongoing_fault);
            match intent.already_down.as_slice() {
                [] => info(sentence),
                down => warn(format!("{sentence}, with {} already down", down.join(", "))),
            }
        }
        FaultEvent::CalledOff { reason } => {
            warn(format!("the {name} was not sent after all: {reason}"))
        }
        FaultEvent::Contested => warn(format!("an update of {node} began during our {name}")),
        FaultEvent::SeenByEtcd => debug(format!("etcd has noticed the {title}")),
        FaultEvent::TookHold => debug(format!("the {title} has taken hold")),
        FaultEvent::SeenInUpgrade => debug(format!("the {title} holds at a moment that counts")),
        FaultEvent::Withdrawn { reason } => match latest.map(|fault| &fault.intent) {
            Some(intent) if intent.seconds.is_some() => {
                let expiry = intent.ends_by.map(|at| {
                    format!("; if its node cannot be reached, it expires by {}", format_time(at))
                });
                warn(format!("ending the {title} early: {reason}{}", expiry.unwrap_or_default()))
            }
            _ => warn(format!("called off the {title}, which may still happen: {reason}")),
        },
        FaultEvent::CommandEnded { status, .. }
            if latest.is_some_and(|fault| fault.intent.heal.is_some()) =>
        {
            info(format!("`inject` of the {title} {status}"))
        }
        FaultEvent::CommandEnded { status, .. } => {
            info(format!("the {name} command for {node} {status}"))
        }
        FaultEvent::Acted { time } => {
            debug(format!("the {title} was in effect at {}", format_time(*time)))
        }
        FaultEvent::LeaseStoodStill { seconds } => {
            debug(format!("the lease of {node} has stood still for {seconds}s"))
        }
        FaultEvent::Healed(_) => debug(format!("the {title} is over")),
        FaultEvent::Heartbeat => debug(format!("{node} has renewed its lease")),
        FaultEvent::Ended(end) => {
            let result = latest.map(wording::fault_summary).unwrap_or_default();
            line_for_verdict(end.outcome.verdict(), with_detail(title, &result))
        }
    }
}

fn start_line(header: &RunHeader) -> Line {
    let place = match &header.simulated {
        Some(scenario) => format!("a simulated cluster (scenario {scenario})"),
        None if header.lab.is_some() => format!("the lab at {}", header.server),
        None => format!("cluster {} at {}", header.cluster_id, header.server),
    };
    info(format!("drill {} begins on {place}, with seed {}", header.name, header.seed))
}

fn check_line(check: &CheckResult) -> Line {
    let sentence = |result| with_detail(format!("check {result}: {}", check.name), &check.message);
    match check.result {
        Verdict::Pass => debug(sentence("passed")),
        Verdict::Fail => (Level::ERROR, sentence("failed")),
        Verdict::Inconclusive | Verdict::Interrupted => warn(sentence("inconclusive")),
    }
}

fn previous_state<T>(history: Option<&Vec<Timestamped<T>>>) -> Option<&T> {
    history?.iter().nth_back(1).map(|since| &since.value)
}

fn describe_component_change(before: Option<&ComponentStatus>, now: &ComponentStatus) -> String {
    let ComponentStatus { name, message, .. } = now;
    let version = now.version.as_deref().unwrap_or("no version");
    let held = |condition: ComponentCondition| before.is_some_and(|before| condition.holds(before));
    let began = |condition: &ComponentCondition| condition.holds(now) && !held(*condition);
    let ended = |condition: &ComponentCondition| !condition.holds(now) && held(*condition);

    if let Some(condition) = ComponentCondition::UNHEALTHY.into_iter().find(began) {
        with_detail(format!("{name} is {condition}"), message)
    } else if before.is_some_and(|before| before.version != now.version) {
        // A workload's images change with the request, and an operator's version when it is done.
        let verb = if now.updating { "is heading for" } else { "is now at" };
        format!("{name} {verb} {version}")
    } else if let Some(condition) = ComponentCondition::UNHEALTHY.into_iter().find(ended) {
        format!("{name} is no longer {condition}")
    } else if began(&ComponentCondition::Updating) {
        format!("{name} is updating from {version}")
    } else {
        with_detail(format!("{name} is at {version}"), message)
    }
}

fn node_change_line(before: Option<&NodeState>, now: &NodeState) -> String {
    let name = &now.name;
    let readiness = if now.ready { "Ready" } else { "not Ready" };
    match before {
        Some(old) if old.boot_id != now.boot_id => {
            format!("{name} has a new boot ID and is {readiness}")
        }
        Some(old) if !old.ready && now.ready => format!("{name} is Ready again"),
        Some(old) if old.ready && !now.ready => format!("{name} is not Ready"),
        Some(old) if now.updating && !old.updating => format!("{} is updating {name}", now.updater),
        Some(old) if old.updating && !now.updating => {
            format!("{} is done with {name}", old.updater)
        }
        _ => format!("{name} is {readiness}"),
    }
}

fn pod_mix_line(workload: &str, mix: OldAndNewPods) -> Line {
    match (mix.original, mix.updated) {
        _ if mix.other_strategy => debug(format!("{workload} no longer has the strategy Recreate")),
        (true, true) => warn(format!("{workload} runs old and new pods together")),
        (true, false) => debug(format!("{workload} runs only old pods")),
        (false, true) => debug(format!("{workload} runs only new pods")),
        (false, false) => debug(format!("{workload} runs no pod")),
    }
}
