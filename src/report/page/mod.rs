//! report.html: one file that needs no network. The tables are HTML; a script draws the timeline.

mod tables;
mod timeline;

use askama::Template;
use serde_json::json;

use self::tables::Table;
use super::failure::Failure;
use super::round_view::RoundView;
use super::{live_status_lines, round_view, summary, wording};
use crate::common::text::sanitize;
use crate::common::time::{format_duration, format_time};
use crate::journal::{FaultRecord, RoundSummary, Run, RunTotals, Verdict};

/// How many rounds get a timeline and tables. The others get only a row in the list of rounds.
const DETAILED_ROUNDS: usize = 20;

const NO_RUN: &str = "<!doctype html><html lang=en><meta charset=utf-8><title>upheaval</title>\
    <meta http-equiv=refresh content=5><meta name=color-scheme content='light dark'>\
    <link rel=icon href=data:,><p>No drill runs here yet: this copy is starting, or is a standby.";

#[derive(Template)]
#[template(config = "src/report/page/askama.toml", path = "page.html")]
struct Page<'a> {
    run: &'a Run,
    title: String,
    /// The verdict, or `running`.
    state: String,
    refreshes: bool,
    reason: String,
    failure: Option<FailureLinks>,
    details: Vec<String>,
    stand_ins: Option<String>,
    started: String,
    length: String,
    facts: Vec<KeyFigure>,
    overview: Option<Table>,
    /// The history as JSON, with only numbers and verdicts in it. `None` before a round has ended.
    trend: Option<String>,
    missing_history: Option<String>,
    rounds: Vec<RoundSection>,
    first_shown: u64,
    notices: Table,
}

struct FailureLinks {
    check: String,
    moment: String,
    timeline: String,
    fault: String,
    evidence: Option<String>,
}

struct KeyFigure {
    label: &'static str,
    value: String,
    note: Option<String>,
}

struct RoundSection {
    number: u64,
    hop: String,
    state: String,
    facts: Vec<KeyFigure>,
    /// JSON that is safe inside a script element.
    timeline: String,
    tables: Vec<Table>,
}

pub fn report_html(run: &Run) -> String {
    render_page(run, false)
}

/// The page that `--listen` serves. It reloads itself until the run ends.
pub fn live_page(run: Option<&Run>) -> String {
    run.map_or_else(|| NO_RUN.to_owned(), |run| render_page(run, run.ended.is_none()))
}

fn render_page(run: &Run, running: bool) -> String {
    let deciding = summary::deciding_round(run);
    let detailed = rounds_shown_in_detail(run, deciding);
    let several = round_view::has_several_rounds(run);
    let (reason, details) = if running {
        let mut lines = live_status_lines(run, run.last_entry).into_iter();
        (lines.next().unwrap_or_default(), lines.collect())
    } else {
        (summary::headline(run), deciding.map(summary::stuck_component_lines).unwrap_or_default())
    };
    let section = |&view: &RoundView| {
        let (timeline, left_out) = timeline::json(run, view);
        let mut facts = round_key_figures(run, view);
        facts.extend((left_out > 0).then(|| KeyFigure {
            label: "Not drawn",
            value: wording::pluralize(left_out, "short period"),
            note: Some("e2e-events.json has them".to_owned()),
        }));
        RoundSection {
            number: view.round.plan.number,
            hop: wording::describe_hop(view.round),
            state: tables::verdict_or_running(view.round.verdict(), running),
            facts,
            timeline,
            tables: tables::round_tables(view),
        }
    };
    let page = Page {
        run,
        title: wording::title(run),
        state: tables::verdict_or_running(run.verdict(), running),
        refreshes: running,
        reason,
        failure: deciding.and_then(failure_links),
        details,
        stand_ins: wording::stand_in_note(run),
        started: format_time(run.started),
        length: wording::format_span(run.started, run.ended.unwrap_or(run.last_entry)),
        facts: if several { run_key_figures(run) } else { Vec::new() },
        trend: trend_json(run),
        missing_history: wording::missing_history_note(run),
        overview: several.then(|| tables::rounds_table(run, &detailed, running)),
        rounds: detailed.iter().map(section).collect(),
        first_shown: deciding.map_or(0, |view| view.round.plan.number),
        notices: tables::notices_table(run),
    };
    // Rendering into memory cannot fail. The template escapes markup, but not control characters.
    page.render().unwrap_or_default().lines().map(|line| sanitize(line) + "\n").collect()
}

fn failure_links(view: RoundView) -> Option<FailureLinks> {
    let failure = Failure::of_round(view)?;
    Some(FailureLinks {
        check: failure.check.kind.id(),
        moment: failure.moment(),
        timeline: tables::timeline_link(view, (failure.at, failure.at))?,
        fault: wording::upper_first(&failure.nearest_fault()),
        evidence: failure.evidence().map(str::to_owned),
    })
}

/// Each row is a list, which keeps the page small.
fn trend_json(run: &Run) -> Option<String> {
    let row = |row: &RoundSummary| {
        json!([
            row.number,
            row.verdict,
            row.rollback_percent,
            row.upgrade_seconds,
            row.rollback_seconds,
            row.recovery_seconds,
            row.outage_seconds
        ])
    };
    let rows = Vec::from_iter(run.round_summaries().iter().map(row));
    let repeats = run.header.settings.contains_key("repeat.times") || rows.len() > 1;
    (repeats && !rows.is_empty()).then(|| json!(rows).to_string())
}

/// Prefers the deciding and the latest round, then rounds that did not pass, then newer rounds.
fn rounds_shown_in_detail<'a>(run: &'a Run, deciding: Option<RoundView>) -> Vec<RoundView<'a>> {
    let number = |view: &RoundView| view.round.plan.number;
    let always =
        [deciding, round_view::round_views(run).next_back()].map(|view| view.as_ref().map(number));
    let mut rounds: Vec<_> = round_view::round_views(run).rev().collect();
    let is_optional = |view: &RoundView| !always.contains(&Some(number(view)));
    rounds.sort_by_key(|view| (is_optional(view), view.round.verdict() == Verdict::Pass));
    rounds.truncate(DETAILED_ROUNDS);
    rounds.sort_by_key(number);
    rounds
}

fn run_key_figures(run: &Run) -> Vec<KeyFigure> {
    let totals = run.totals();
    let fact = |(label, value)| KeyFigure { label, value, note: None };
    let tallies =
        [("Rounds", summary::round_tally(run)), ("All faults", summary::fault_tally(&totals))];
    let points = summary::sweep_results(&totals).into_iter();
    let points =
        points.map(|point| KeyFigure { note: Some("rollback points".to_owned()), ..fact(point) });
    tallies.into_iter().map(fact).chain(points).collect()
}

fn round_key_figures(run: &Run, view: RoundView) -> Vec<KeyFigure> {
    let round = view.round;
    let rollback = match round.rollback().map(|(_, facts)| facts.progress) {
        Some(Some(progress)) => format!("at {}%", progress.percent()),
        Some(None) => "requested".to_owned(),
        None => "none".to_owned(),
    };
    let planned = round.plan.rollback_at.is_some() || round.rollback().is_some();
    let slowest = round.faults.iter().filter_map(FaultRecord::recovery_time).max();
    let slowest = slowest.map(|time| format!("the slowest was back in {}", format_duration(time)));
    let worst = view.worst_downtime(run);
    let downtime = worst.map_or_else(|| "none".to_owned(), |(down, _)| format_duration(down));
    let unobserved = Some(round.unobserved_time()).filter(|time| !time.is_zero());
    let unobserved = unobserved.map(|time| format!("{} of it unobserved", format_duration(time)));
    let figures = [
        ("Checks", wording::describe_passed_count(round), None),
        ("Rollback", rollback, planned.then(|| wording::describe_rollback(round))),
        ("Our faults", summary::fault_tally(&RunTotals::of_round(round)), slowest),
        ("Outages, added up", downtime, worst.map(|(_, probe)| format!("of {probe}"))),
        ("Duration", format_duration(view.length()), unobserved),
    ];
    figures.map(|(label, value, note)| KeyFigure { label, value, note }).into()
}
