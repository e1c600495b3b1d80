//! The few lines that a terminal shows while a run goes on.

use super::words;
use crate::drill::{
    state::{Phase, Round, Run, latest},
    text::plain,
    time::{between, human},
};

const BAR: u64 = 24;

pub fn live(run: &Run) -> Vec<String> {
    let mut lines = match run.current() {
        Some(round) => of_round(run, round),
        None => between_rounds(run),
    };
    if run.paused {
        lines.push("paused: no new reboot or round until `upheaval unpause`".to_owned());
    }
    lines.extend(run.blind.iter().map(|problem| format!("cannot read the cluster: {problem}")));
    lines.iter().map(|line| plain(line)).collect()
}

fn between_rounds(run: &Run) -> Vec<String> {
    let state = match (&run.idle, run.ended) {
        (_, Some(_)) => format!("finished: {}", run.verdict()),
        (Some(idle), None) => format!("idle, waiting for {}", idle.value.1),
        (None, None) => "idle".to_owned(),
    };
    vec![format!("{}: {state}", words::title(run))]
}

fn of_round(run: &Run, round: &Round) -> Vec<String> {
    let phase = round.phase();
    let elapsed = human(between(round.started, run.last_entry));
    let (title, number, hop) = (words::title(run), round.plan.number, words::hop(round));
    let mut lines = vec![format!("{title}, round {number}, {hop}: {phase} ({elapsed})")];
    if let Some(progress) = latest(&round.progress) {
        let filled = progress.whole_percent().min(100) * BAR / 100;
        let bar: String = (0..BAR).map(|cell| if cell < filled { '#' } else { '-' }).collect();
        let ahead = round.plan.rollback_at.as_ref().filter(|_| phase == Phase::Upgrading);
        let ahead = ahead.filter(|_| round.rollback().is_none());
        let ahead = ahead.map(|at| format!(", rollback {}", words::trigger(at)));
        lines.push(format!("[{bar}] {}{}", words::progress(*progress), ahead.unwrap_or_default()));
    }
    let waiting = round.waiting.iter().filter(|waiting| !waiting.value.is_empty());
    lines.extend(waiting.map(|waiting| format!("waiting for {}", waiting.value)));
    if let Some(reboot) = round.reboot_in_flight() {
        let since = human(between(reboot.requested, run.last_entry));
        lines.push(format!("rebooting {} ({}, {since})", reboot.intent.node, reboot.intent.mode));
    } else if let Some(hold) = round.hold() {
        lines.push(format!("reboots on hold: {}", hold.message));
    }
    let down = round.outages.iter().filter(|outage| outage.to.is_none());
    lines.extend(down.map(|outage| format!("{} is down: {}", outage.probe, outage.error)));
    lines
}
