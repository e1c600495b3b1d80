//! What a run prints when it ends.

use std::collections::BTreeSet;

use super::failure::Failure;
use super::layout::TextLayout;
use super::round_view::{ComponentCondition, ComponentView, RoundView};
use super::wording::{format_span, join_or_none, pluralize, tally};
use super::{reboots, round_view, versions, wording};
use crate::common::text::{and_more, truncate_to};
use crate::common::time::{between, format_duration, format_time};
use crate::journal::{ComponentStatus, RollbackPointTotals, Round, Run, RunTotals, Verdict};

/// The most lines under one label. The report files have the rest.
const MAX_LISTED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Brief,
    /// Also what decides no verdict, and every component.
    Full,
}

pub fn summary(run: &Run, detail: Detail) -> String {
    let mut text = TextLayout::default();
    let verdict = run.verdict().to_string().to_uppercase();
    let took = format_span(run.started, run.ended.unwrap_or(run.last_entry));
    let title = wording::title(run);
    text.paragraph(&format!("{verdict}: {title}, seed {}, after {took}", run.header.seed));
    text.paragraph(&headline(run));
    let shown = deciding_round(run);
    text.facts("Stuck", truncate_list(shown.map(stuck_component_lines).unwrap_or_default()));
    let failure = shown.and_then(Failure::of_round);
    text.facts("Failed", failure.iter().map(Failure::sentence));
    text.facts("See", failure.and_then(|failure| failure.evidence()).map(str::to_owned));
    text.facts("Not checked", shown.map(not_checked_lines).unwrap_or_default());
    if round_view::has_several_rounds(run) {
        write_all_rounds(&mut text, run, detail);
    }
    if let Some(view) = shown {
        write_round(&mut text, &run.verdict_reason(), run, view, detail);
    }
    let sweep = sweep_results(&run.totals());
    if !sweep.is_empty() {
        text.section("Sweep of rollback points");
        sweep.iter().for_each(|(label, points)| text.fact(label, points));
    }
    let in_full = shown.filter(|_| detail == Detail::Full);
    if let Some(view) = in_full.filter(|view| !view.round.components.is_empty()) {
        let aged = !view.round.progress.is_empty();
        let last = view.components().map(|component| component.last).collect();
        text.component_table(&view.round.plan.component_kind, aged.then_some(["new", "old"]), last);
    }
    if let Some(note) = wording::stand_in_note(run) {
        text.section(&note);
    }
    text.finish()
}

/// One round alone, or its row of the history if it is no longer kept.
pub fn round_summary(run: &Run, number: u64) -> Option<String> {
    let mut text = TextLayout::default();
    if let Some(view) = round_view::round_by_number(run, number) {
        write_round(&mut text, "", run, view, Detail::Full);
        text.facts("Stuck", truncate_list(stuck_component_lines(view)));
        text.facts("Not checked", not_checked_lines(view));
    } else {
        let row = run.pruned_history.iter().find(|row| row.number == number)?;
        let seconds = |value: Option<f64>| value.map(|count| format!("{count}s"));
        let verdict = row.verdict;
        text.paragraph(&format!("Round {number}: {verdict}. Only these figures are kept of it."));
        text.facts("Upgrade", seconds(row.upgrade_seconds));
        text.facts("Turned at", row.rollback_percent.map(|percent| format!("{percent}%")));
        text.facts("Rollback", seconds(row.rollback_seconds));
        text.fact("Faults", &row.faults.to_string());
        text.facts("Recovery", seconds(row.recovery_seconds));
        text.facts("Outage", seconds(Some(row.outage_seconds)));
    }
    wording::stand_in_note(run).iter().for_each(|note| text.paragraph(note));
    Some(text.finish())
}

/// The first round that gave the run a bad verdict, or else the latest.
pub fn deciding_round(run: &Run) -> Option<RoundView<'_>> {
    let verdict = run.verdict();
    let deciding = |view: &RoundView| verdict != Verdict::Pass && view.round.verdict() == verdict;
    round_view::round_views(run).find(deciding).or(round_view::round_views(run).next_back())
}

pub fn headline(run: &Run) -> String {
    let reason = wording::describe_cause(run);
    let mut checks = deciding_round(run).into_iter().flat_map(|view| &view.round.checks);
    let deciding = checks.find(|check| check.message == reason);
    let headline = deciding.and_then(|check| check.headline.as_ref()).unwrap_or(&reason);
    // Any other first word may be a name, whose case must stay.
    if headline.starts_with("the ") { wording::upper_first(headline) } else { headline.clone() }
}

/// The components that kept a failed round from converging, each with why and since when.
pub fn stuck_component_lines(view: RoundView) -> Vec<String> {
    let unfinished = view.components().filter(|component| component.is_unfinished());
    let (queued, active): (Vec<_>, Vec<_>) =
        unfinished.partition(|component| component.waits_its_turn());
    let describe = |ComponentView { last, history, .. }| {
        let condition = ComponentCondition::ALL.iter().rfind(|condition| condition.holds(last));
        let same = |state: &ComponentStatus| {
            condition.map_or(state.pending == last.pending, |condition| condition.holds(state))
        };
        let unchanged = history.iter().rev().take_while(|entry| same(&entry.value)).last();
        let since = last.since.or(unchanged.map(|entry| entry.at)).unwrap_or(view.round.started);
        let state = match (condition, &last.pending) {
            (Some(condition), _) => format!("has been {condition}"),
            (None, pending) => pending.as_ref().map(ToString::to_string).unwrap_or_default(),
        };
        let length = format_span(since, view.end);
        let sentence = format!("{} {state} since {} ({length})", last.name, format_time(since));
        wording::with_detail(sentence, &truncate_to(&last.message, 280))
    };
    let queued = queued.iter().map(|component| component.last.name.clone());
    let queued = wording::labelled_list("not done yet", queued, 5);
    active.into_iter().map(describe).chain(queued).collect()
}

pub fn not_checked_lines(view: RoundView) -> Vec<String> {
    truncate_list(view.round.not_checked.iter().map(|what| truncate_to(what, 300)).collect())
}

pub fn truncate_list(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LISTED {
        let more = and_more(lines.len(), MAX_LISTED - 1);
        lines.splice(MAX_LISTED - 1.., more);
    }
    lines
}

/// The outcomes of all faults, whatever their kind.
pub fn fault_tally(totals: &RunTotals) -> String {
    tally(totals.fault_outcome_counts(|_| true))
}

pub fn round_tally(run: &Run) -> String {
    let ended = tally(run.totals().rounds);
    match run.pruned.rounds_ended() {
        0 => ended,
        pruned => format!("{ended} ({pruned} kept only as totals)"),
    }
}

/// The rollback points that the cluster came back from, did not come back from, or missed.
pub fn sweep_results(totals: &RunTotals) -> Vec<(&'static str, String)> {
    let points = |label, times: fn(&RollbackPointTotals) -> u64| {
        let listed = totals.sweep.iter().filter_map(|point| match times(point) {
            0 => None,
            1 => Some(format!("{}%", point.percent)),
            times => Some(format!("{}% (x{times})", point.percent)),
        });
        (label, join_or_none(listed))
    };
    if totals.sweep.is_empty() {
        return Vec::new();
    }
    let came_back = points("Came back", |point| point.came_back);
    let mut lines = vec![came_back, points("Did not", |point| point.did_not)];
    if totals.sweep.iter().any(|point| point.missed > 0) {
        lines.push(points("Missed", |point| point.missed));
    }
    lines
}

fn write_all_rounds(text: &mut TextLayout, run: &Run, detail: Detail) {
    let totals = run.totals();
    text.section("All rounds");
    text.fact("Verdicts", &round_tally(run));
    text.facts("History", wording::missing_history_note(run));
    let (good, mut listed): (Vec<_>, Vec<_>) =
        run.rounds.iter().partition(|round| round.verdict() == Verdict::Pass);
    listed.extend(good.into_iter().rev().filter(|_| detail == Detail::Full));
    listed.truncate(MAX_LISTED);
    listed.sort_by_key(|round| round.plan.number);
    let lines = listed.iter().map(|round| {
        let hop = wording::describe_hop(round);
        let rollback = wording::describe_rollback(round);
        format!("{}: {}, {hop}, rollback {rollback}", round.plan.number, round.verdict())
    });
    let more = and_more(run.rounds.len(), MAX_LISTED).filter(|_| listed.len() == MAX_LISTED);
    text.facts("Rounds", lines.chain(more));
    text.fact("Reboots", &tally(reboots::reboot_outcomes(&totals)));
    if reboots::has_non_reboot_faults(&totals) {
        text.fact("Faults", &tally(reboots::non_reboot_outcomes(&totals)));
    }
    text.fact("Holds", &tally(totals.holds));
    let downtime =
        |probe| format!("{probe}: {}", format_duration(round_view::downtime(run, probe)));
    text.facts("Outages", round_view::probes(run).into_iter().map(downtime));
    let unobserved = round_view::sum(run.rounds.iter().map(Round::unobserved_time));
    text.facts("Unobserved", (!unobserved.is_zero()).then(|| format_duration(unobserved)));
}

/// A check whose message is the `reason` that was given above does not repeat it.
fn write_round(text: &mut TextLayout, reason: &str, run: &Run, view: RoundView, detail: Detail) {
    let round = view.round;
    let number = round.plan.number;
    let hop = wording::describe_hop(round);
    let verdict = round.verdict();
    let took = format_duration(view.length());
    text.section(&format!("Round {number}, {hop}: {verdict} after {took}"));
    let checks = round.checks.iter().filter(|check| check.result != Verdict::Pass).map(|check| {
        let words = check.headline.as_ref().unwrap_or(&check.message);
        let words = if check.message == reason { "" } else { words };
        wording::with_detail(format!("{}: {}", check.result, check.name), words)
    });
    text.facts("Checks", checks.chain([wording::describe_passed_count(round)]));
    text.facts("Versions", versions::lines(round, MAX_LISTED));
    text.facts("Notes", truncate_list(round.notes.clone()));
    text.facts("Evidence", round.evidence.first().map(|_| format!("evidence/round-{number}")));
    text.facts("Rollback", (!round.plan.faults_alone).then(|| wording::describe_rollback(round)));
    text.facts("Reboots", truncate_list(reboots::summary_lines(round)));
    let listed = reboots::listed_faults(round).map(|fault| {
        let victim = fault.intent.victim_name();
        format!("{} on {victim}: {}", fault.name, wording::fault_summary(fault))
    });
    text.facts("Faults", truncate_list(listed.collect()));
    if let Some(reset) = &round.reset {
        let ending = reset.end.as_ref().map_or("has not ended", |end| &end.value.detail);
        text.fact("Reset", &format!("`reset` {ending}"));
        let then = run.final_check.as_ref().map(|check| check.message.clone());
        text.facts("Then", then.filter(|message| message != reason));
    }
    text.facts("Other boots", unrequested_boot_lines(view, detail));
    // Holds explain a drill that got no fault in.
    if detail == Detail::Full || verdict == Verdict::Inconclusive {
        text.facts("Holds", truncate_list(hold_lines(view)));
    }
    let has_news = |probe: &&str| {
        round.outages_of(probe).next().is_some() || !round.downtime(probe, view.end).is_zero()
    };
    let mut probes = round_view::probes(run);
    probes.retain(|probe| detail == Detail::Full || has_news(probe));
    text.facts("Outages", probes.iter().map(|probe| outage_line(view, probe)));
    text.facts("Outages", probes.is_empty().then(|| "none".to_owned()));
    if detail == Detail::Full {
        let lines = ComponentCondition::UNHEALTHY.map(|condition| condition_times(view, condition));
        text.facts("Unhealthy", lines.into_iter().flatten());
    }
    for check in round.checks.iter().filter(|check| check.result == Verdict::Pass) {
        check.label.iter().for_each(|label| text.fact(label, &truncate_to(&check.message, 400)));
    }
    let gaps = round.gaps.iter();
    let gaps =
        gaps.map(|gap| format!("{} from {}", format_span(gap.from, gap.to), format_time(gap.from)));
    text.facts("Unobserved", truncate_list(gaps.collect()));
}

fn unrequested_boot_lines(view: RoundView, detail: Detail) -> Vec<String> {
    let boots = view.unrequested_boots();
    let count = boots.iter().filter(|boot| boot.by_upgrade).count();
    let by_upgrade =
        (count > 0 && detail == Detail::Full).then(|| format!("{count} by the upgrade itself"));
    let unexplained = boots.iter().filter(|boot| !boot.by_upgrade);
    let unexplained =
        unexplained.map(|boot| format!("{}, at {}", boot.describe(), format_time(boot.at)));
    truncate_list(by_upgrade.into_iter().chain(unexplained).collect())
}

fn hold_lines(view: RoundView) -> Vec<String> {
    let holds = &view.round.holds;
    let reasons: BTreeSet<_> = holds.iter().map(|hold| &hold.reason).collect();
    let line = |reason: &String| {
        let own = || holds.iter().filter(|hold| hold.reason == *reason);
        let held =
            round_view::sum(own().map(|hold| between(hold.from, hold.to.unwrap_or(view.end))));
        format!("{reason}: {}, {} in all", pluralize(own().count(), "time"), format_duration(held))
    };
    reasons.into_iter().map(line).collect()
}

fn outage_line(view: RoundView, probe: &str) -> String {
    let counted = Vec::from_iter(view.round.outages_of(probe).filter(|outage| outage.is_counted()));
    let down = view.round.downtime(probe, view.end);
    let mut line = match counted.iter().max_by_key(|outage| view.outage_length(outage)) {
        None if down.is_zero() => format!("{probe}: none"),
        None => format!("{probe}: {}", format_duration(down)),
        Some(longest) => {
            let total =
                format!("{} in {}", format_duration(down), pluralize(counted.len(), "outage"));
            let length = format_duration(view.outage_length(longest));
            let cause = wording::describe_outage_cause(&longest.cause);
            format!("{probe}: {total}; longest {length} ({cause})")
        }
    };
    let uncounted = view.round.outages_of(probe).count() - counted.len();
    if uncounted > 0 {
        line += &format!("; {uncounted} not counted (the observer's own trouble)");
    }
    line
}

/// Lists the components that spent time in this condition, longest first. That alone fails no check.
fn condition_times(view: RoundView, condition: ComponentCondition) -> Option<String> {
    let timed = view
        .components()
        .map(|component| (component.time_in_state(condition), &component.last.name));
    let mut timed: Vec<_> = timed.filter(|(time, _)| !time.is_zero()).collect();
    timed.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    let named = timed.iter().map(|(time, name)| format!("{name} {}", format_duration(*time)));
    wording::labelled_list(condition.into(), named, 4)
}
