//! What a run prints when it ends.

use std::collections::BTreeSet;

use super::layout::TextLayout;
use super::round_view::{ComponentCondition, ComponentView, RoundView};
use super::wording::{count, elapsed, join_or_none, tally};
use super::{reboots, round_view, wording};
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
    let took = elapsed(run.started, run.ended.unwrap_or(run.last_entry));
    let title = wording::title(run);
    let seed = run.header.seed;
    text.paragraph(&format!("{verdict}: {title}, seed {seed}, after {took}"));
    text.paragraph(&headline(run));
    let shown = deciding_round(run);
    text.facts("Stuck", at_most(shown.map(stuck).unwrap_or_default()));
    if round_view::has_several_rounds(run) {
        text.blank();
        all_rounds(&mut text, run, detail);
    }
    if let Some(view) = shown {
        text.blank();
        one_round(&mut text, &run.reason(), run, view, detail);
    }
    let sweep = sweep(&run.totals());
    if !sweep.is_empty() {
        text.blank();
        text.paragraph("Sweep of rollback points");
        sweep.iter().for_each(|(label, points)| text.fact(label, points));
    }
    if let Some(view) =
        shown.filter(|view| detail == Detail::Full && !view.round.components.is_empty())
    {
        text.blank();
        let aged = !view.round.progress.is_empty();
        let last = view.components().map(|component| component.last).collect();
        text.components(&view.round.plan.component_kind, aged.then_some(["new", "old"]), last);
    }
    if let Some(note) = wording::simulation(run) {
        text.blank();
        text.paragraph(&note);
    }
    text.finish()
}

/// One round alone, or its row of the history if it is no longer kept.
pub fn round_summary(run: &Run, number: u64) -> Option<String> {
    let mut text = TextLayout::default();
    if let Some(view) = round_view::rounds(run).find(|view| view.round.plan.number == number) {
        one_round(&mut text, "", run, view, Detail::Full);
        text.facts("Stuck", at_most(stuck(view)));
    } else {
        let row = run.pruned_history.iter().find(|row| row.number == number)?;
        let seconds = |value: Option<f64>| value.map(|count| format!("{count}s"));
        text.paragraph(&format!(
            "Round {number}: {}. Only these figures are kept of it.",
            row.verdict
        ));
        text.facts("Upgrade", seconds(row.upgrade_seconds));
        text.facts("Turned at", row.rollback_percent.map(|percent| format!("{percent}%")));
        text.facts("Rollback", seconds(row.rollback_seconds));
        text.fact("Faults", &row.faults.to_string());
        text.facts("Recovery", seconds(row.recovery_seconds));
        text.facts("Outage", seconds(Some(row.outage_seconds)));
    }
    wording::simulation(run).iter().for_each(|note| text.paragraph(note));
    Some(text.finish())
}

/// The first round that gave the run a bad verdict, or else the latest.
pub fn deciding_round(run: &Run) -> Option<RoundView<'_>> {
    let verdict = run.verdict();
    let deciding = |view: &RoundView| verdict != Verdict::Pass && view.round.verdict() == verdict;
    round_view::rounds(run).find(deciding).or(round_view::rounds(run).next_back())
}

pub fn headline(run: &Run) -> String {
    let reason = run.reason();
    let mut checks = deciding_round(run).into_iter().flat_map(|view| &view.round.checks);
    let deciding = checks.find(|check| check.message == reason);
    wording::capitalize_article(
        deciding.and_then(|check| check.headline.as_ref()).unwrap_or(&reason),
    )
}

/// The components that kept a failed round from converging, each with why and since when.
pub fn stuck(view: RoundView) -> Vec<String> {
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
            (Some(condition), _) => format!("has been {}", condition.name()),
            (None, pending) => pending.as_ref().map(ToString::to_string).unwrap_or_default(),
        };
        let length = elapsed(since, view.end);
        let sentence = format!("{} {state} since {} ({length})", last.name, format_time(since));
        wording::quoting(sentence, &truncate_to(&last.message, 280))
    };
    let rest = wording::list(
        "not done yet",
        queued.iter().map(|component| component.last.name.clone()),
        5,
    );
    active.into_iter().map(describe).chain(rest).collect()
}

fn at_most(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LISTED {
        let more = and_more(lines.len(), MAX_LISTED - 1);
        lines.splice(MAX_LISTED - 1.., more);
    }
    lines
}

/// The outcomes of all faults, whatever their kind.
pub fn fault_tally(totals: &RunTotals) -> String {
    tally(totals.outcomes_of(|_| true))
}

pub fn round_tally(run: &Run) -> String {
    let ended = wording::verdicts(run);
    match run.pruned.rounds_ended() {
        0 => ended,
        pruned => format!("{ended} ({pruned} kept only as totals)"),
    }
}

/// The rollback points that the cluster came back from, did not come back from, or missed.
pub fn sweep(totals: &RunTotals) -> Vec<(&'static str, String)> {
    let points = |label, times: fn(&RollbackPointTotals) -> u64| {
        let listed = totals.sweep.iter().filter_map(|point| match times(point) {
            0 => None,
            1 => Some(format!("{}%", point.percent)),
            times => Some(format!("{}% (x{times})", point.percent)),
        });
        (label, join_or_none(listed))
    };
    let mut lines = Vec::new();
    if !totals.sweep.is_empty() {
        lines.extend([
            points("Came back", |point| point.came_back),
            points("Did not", |point| point.did_not),
        ]);
    }
    if totals.sweep.iter().any(|point| point.missed > 0) {
        lines.push(points("Missed", |point| point.missed));
    }
    lines
}

fn all_rounds(text: &mut TextLayout, run: &Run, detail: Detail) {
    let totals = run.totals();
    text.paragraph("All rounds");
    text.fact("Verdicts", &round_tally(run));
    text.facts("History", wording::missing_history(run));
    let bad = run.rounds.iter().filter(|round| round.verdict() != Verdict::Pass);
    let good = run
        .rounds
        .iter()
        .filter(|round| round.verdict() == Verdict::Pass && detail == Detail::Full);
    let mut listed: Vec<_> = bad.chain(good.rev()).take(MAX_LISTED).collect();
    listed.sort_by_key(|round| round.plan.number);
    let lines = listed.iter().map(|round| {
        let number = round.plan.number;
        let hop = wording::hop(round);
        let verdict = round.verdict();
        format!("{number}: {verdict}, {hop}, rollback {}", wording::rollback(round))
    });
    let more = and_more(run.rounds.len(), MAX_LISTED).filter(|_| listed.len() == MAX_LISTED);
    text.facts("Rounds", lines.chain(more));
    text.fact("Reboots", &tally(reboots::reboot_outcomes(&totals)));
    if reboots::has_other_faults(&totals) {
        text.fact("Faults", &tally(reboots::other_outcomes(&totals)));
    }
    text.fact("Holds", &tally(totals.holds));
    let downtime =
        |probe| format!("{probe}: {}", format_duration(round_view::downtime(run, probe)));
    text.facts("Outages", round_view::probes(run).into_iter().map(downtime));
    let unobserved = round_view::sum(run.rounds.iter().map(Round::unobserved));
    text.facts("Unobserved", (!unobserved.is_zero()).then(|| format_duration(unobserved)));
}

/// A check whose message is the `reason` that was given above does not repeat it.
fn one_round(text: &mut TextLayout, reason: &str, run: &Run, view: RoundView, detail: Detail) {
    let round = view.round;
    let number = round.plan.number;
    let hop = wording::hop(round);
    let verdict = round.verdict();
    let took = format_duration(view.length());
    text.paragraph(&format!("Round {number}, {hop}: {verdict} after {took}"));
    let checks = round.checks.iter().filter(|check| check.result != Verdict::Pass).map(|check| {
        let words = check.headline.as_ref().unwrap_or(&check.message);
        let words = if check.message == reason { "" } else { words };
        wording::quoting(format!("{}: {}", check.result, check.name), words)
    });
    text.facts("Checks", checks.chain([wording::checks_passed(round)]));
    text.facts("Notes", at_most(round.notes.clone()));
    text.facts(
        "Evidence",
        round.evidence.first().map(|_| format!("evidence/round-{}", round.plan.number)),
    );
    text.facts("Rollback", (!round.plan.faults_alone).then(|| wording::rollback(round)));
    text.facts("Reboots", at_most(reboots::summary_lines(round)));
    let listed = round.faults.iter().filter(|fault| !reboots::is_short_form(fault)).map(|fault| {
        format!("{} on {}: {}", fault.name, fault.intent.place(), wording::fault_result(fault))
    });
    text.facts("Faults", at_most(listed.collect()));
    let reset = round
        .reset
        .as_ref()
        .map(|reset| reset.end.as_ref().map_or("has not ended", |end| &end.value.detail));
    text.facts("Reset", reset.map(|ending| format!("`reset` {ending}")));
    let ending =
        run.final_check.as_ref().filter(|check| check.message != reason && round.reset.is_some());
    text.facts("Then", ending.map(|check| check.message.clone()));
    text.facts("Other boots", other_boots(view, detail));
    // Holds explain a drill that got no fault in.
    if detail == Detail::Full || round.verdict() == Verdict::Inconclusive {
        text.facts("Holds", at_most(holds(view)));
    }
    let probes = round_view::probes(run).into_iter();
    let has_news = |probe: &&str| {
        round.outages_of(probe).next().is_some() || !round.downtime(probe, view.end).is_zero()
    };
    let outages = Vec::from_iter(
        probes
            .filter(|probe| detail == Detail::Full || has_news(probe))
            .map(|probe| outages(view, probe)),
    );
    text.facts("Outages", if outages.is_empty() { vec!["none".to_owned()] } else { outages });
    if detail == Detail::Full {
        text.facts(
            "Unhealthy",
            ComponentCondition::UNHEALTHY.iter().filter_map(|condition| time_in(view, *condition)),
        );
    }
    for check in round.checks.iter().filter(|check| check.result == Verdict::Pass) {
        check.label.iter().for_each(|label| text.fact(label, &truncate_to(&check.message, 400)));
    }
    let gaps = round.gaps.iter();
    let gaps =
        gaps.map(|gap| format!("{} from {}", elapsed(gap.from, gap.to), format_time(gap.from)));
    text.facts("Unobserved", at_most(gaps.collect()));
}

fn other_boots(view: RoundView, detail: Detail) -> Vec<String> {
    let boots = view.other_boots();
    let count = boots.iter().filter(|boot| boot.by_upgrade).count();
    let by_upgrade =
        (count > 0 && detail == Detail::Full).then(|| format!("{count} by the upgrade itself"));
    let unexplained = boots.iter().filter(|boot| !boot.by_upgrade);
    let unexplained =
        unexplained.map(|boot| format!("{}, at {}", boot.describe(), format_time(boot.at)));
    at_most(by_upgrade.into_iter().chain(unexplained).collect())
}

fn holds(view: RoundView) -> Vec<String> {
    let holds = &view.round.holds;
    let reasons: BTreeSet<_> = holds.iter().map(|hold| &hold.reason).collect();
    let line = |reason: &String| {
        let own = || holds.iter().filter(|hold| hold.reason == *reason);
        let held =
            round_view::sum(own().map(|hold| between(hold.from, hold.to.unwrap_or(view.end))));
        format!("{reason}: {}, {} in all", count(own().count(), "time"), format_duration(held))
    };
    reasons.into_iter().map(line).collect()
}

fn outages(view: RoundView, probe: &str) -> String {
    let counted = Vec::from_iter(view.round.outages_of(probe).filter(|outage| outage.is_counted()));
    let down = view.round.downtime(probe, view.end);
    let mut line = match counted.iter().max_by_key(|outage| view.outage_length(outage)) {
        None if down.is_zero() => format!("{probe}: none"),
        None => format!("{probe}: {}", format_duration(down)),
        Some(longest) => {
            let total = format!("{} in {}", format_duration(down), count(counted.len(), "outage"));
            let length = format_duration(view.outage_length(longest));
            format!("{probe}: {total}; longest {length} ({})", wording::cause(&longest.cause))
        }
    };
    let uncounted = view.round.outages_of(probe).count() - counted.len();
    if uncounted > 0 {
        line += &format!("; {uncounted} not counted (the observer's own trouble)");
    }
    line
}

/// Lists the components that spent time in this condition, longest first. That alone fails no check.
fn time_in(view: RoundView, condition: ComponentCondition) -> Option<String> {
    let timed =
        view.components().map(|component| (component.time_in(condition), &component.last.name));
    let mut timed: Vec<_> = timed.filter(|(time, _)| !time.is_zero()).collect();
    timed.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    let named = timed.iter().map(|(time, name)| format!("{name} {}", format_duration(*time)));
    wording::list(condition.name(), named, 4)
}
