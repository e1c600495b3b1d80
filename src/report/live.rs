//! The few lines that a terminal shows while a run goes on.

use jiff::Timestamp;

use super::wording;
use crate::common::text::sanitize;
use crate::journal::{Phase, Round, Run, latest};

const BAR_WIDTH: u64 = 24;

pub fn live_status_lines(run: &Run, now: Timestamp) -> Vec<String> {
    let mut lines = match run.current_round() {
        Some(round) => round_lines(run, round, now),
        None => vec![format!("{}: {}", wording::title(run), describe_idle_state(run))],
    };
    if run.paused {
        lines.push("paused: no new fault or round until `upheaval unpause`".to_owned());
    }
    lines.extend(run.unreadable.iter().map(|why| format!("cannot read the cluster: {why}")));
    lines.iter().map(|line| sanitize(line)).collect()
}

fn describe_idle_state(run: &Run) -> String {
    match (&run.idle, run.ended) {
        (_, Some(_)) => format!("finished: {}", run.verdict()),
        (Some(idle), None) => format!("idle, waiting for {}", idle.value.1),
        (None, None) => "idle".to_owned(),
    }
}

fn round_lines(run: &Run, round: &Round, now: Timestamp) -> Vec<String> {
    let phase = round.phase();
    let elapsed = wording::format_span(round.started, now);
    let title = wording::title(run);
    let number = round.plan.number;
    let hop = wording::describe_hop(round);
    // A narrow terminal cuts the line's end, so the versions come last.
    let mut lines = vec![format!("{title}, round {number}: {phase} ({elapsed}), {hop}")];
    if let Some(progress) = latest(&round.progress) {
        let filled = progress.whole_percent().min(100) * BAR_WIDTH / 100;
        let bar: String =
            (0..BAR_WIDTH).map(|cell| if cell < filled { '#' } else { '-' }).collect();
        let mut line = format!("[{bar}] {}", wording::describe_progress(*progress));
        let before_rollback = phase == Phase::Upgrading && round.rollback().is_none();
        if before_rollback && let Some(at) = &round.plan.rollback_at {
            line += &format!(", rollback {}", wording::describe_trigger(at));
        }
        lines.push(line);
    }
    let waiting = round.waiting.iter().filter(|waiting| !waiting.value.is_empty());
    lines.extend(waiting.map(|waiting| format!("waiting for {}", waiting.value)));
    if let Some(fault) = round.fault_in_flight() {
        let since = wording::format_span(fault.requested, now);
        lines.push(format!("{}, {since} ago", wording::describe_ongoing_fault(fault)));
    } else if let Some(hold) = round.current_hold() {
        lines.push(format!("faults on hold: {}", hold.message));
    }
    let down = round.outages.iter().filter(|outage| outage.to.is_none());
    lines.extend(down.map(|outage| format!("{} is down: {}", outage.probe, outage.error)));
    lines
}
