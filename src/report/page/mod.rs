//! report.html: one file that needs no network. The tables are HTML; a script draws the timeline.

mod tables;
mod timeline;

use askama::Template;

use self::tables::Table;
use super::{
    live::live,
    spans::{self, Observed},
    summary, words,
};
use crate::drill::{
    state::{Run, Totals, Verdict},
    text::plain,
    time::{between, human, stamp},
};

/// Rounds that get a timeline and tables. Any other is a row in the list of rounds.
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
    details: Vec<String>,
    simulation: Option<String>,
    started: String,
    length: String,
    facts: Vec<Fact>,
    overview: Option<Table>,
    rounds: Vec<RoundView>,
    first_shown: u64,
    notices: Table,
}

struct Fact {
    label: &'static str,
    value: String,
    note: String,
}

struct RoundView {
    number: u64,
    hop: String,
    state: String,
    facts: Vec<Fact>,
    /// JSON that is safe inside a script element.
    timeline: String,
    tables: Vec<Table>,
}

pub fn page(run: &Run) -> String {
    render(run, false)
}

/// The page of a process that is still there, which loads itself again until the run ends.
pub fn live_page(run: Option<&Run>) -> String {
    run.map_or_else(|| NO_RUN.to_owned(), |run| render(run, run.ended.is_none()))
}

fn state(verdict: Verdict, running: bool) -> String {
    match verdict {
        Verdict::Interrupted if running => "running".to_owned(),
        verdict => verdict.to_string(),
    }
}

fn render(run: &Run, running: bool) -> String {
    let deciding = summary::deciding_round(run);
    let detailed = detailed_rounds(run, deciding);
    let several = run.rounds.len() > 1 || spans::pruned_rounds(run) > 0;
    let (reason, details) = match running {
        true => {
            let mut lines = live(run).into_iter();
            (lines.next().unwrap_or_default(), lines.collect())
        }
        false => (summary::headline(run), deciding.map(summary::stuck).unwrap_or_default()),
    };
    let page = Page {
        run,
        title: words::title(run),
        state: state(run.verdict(), running),
        refreshes: running,
        reason,
        details,
        simulation: words::simulation(run),
        started: stamp(run.started),
        length: human(between(run.started, run.ended.unwrap_or(run.last_entry))),
        facts: if several { run_facts(run) } else { Vec::new() },
        overview: several.then(|| tables::rounds(run, &detailed, running)),
        rounds: detailed.iter().map(|observed| round_view(run, *observed, running)).collect(),
        first_shown: deciding.map_or(0, |it| it.round.plan.number),
        notices: tables::notices(run),
    };
    // Rendering into memory cannot fail. The template escapes markup, and this disarms the rest.
    page.render().unwrap_or_default().lines().map(|line| plain(line) + "\n").collect()
}

/// The deciding and the latest round, then those that did not pass, then the newest.
fn detailed_rounds<'a>(run: &'a Run, deciding: Option<Observed>) -> Vec<Observed<'a>> {
    let number = |it: &Observed| it.round.plan.number;
    let always = [deciding, spans::rounds(run).next_back()].map(|it| it.as_ref().map(number));
    let mut rounds: Vec<_> = spans::rounds(run).rev().collect();
    rounds.sort_by_key(|it| {
        (!always.contains(&Some(number(it))), it.round.verdict() == Verdict::Pass)
    });
    rounds.truncate(DETAILED_ROUNDS);
    rounds.sort_by_key(number);
    rounds
}

fn run_facts(run: &Run) -> Vec<Fact> {
    let totals = run.totals();
    let fact = |(label, value)| Fact { label, value, note: String::new() };
    let sweep = summary::sweep(&totals).into_iter();
    [("Rounds", summary::round_tally(run)), ("All reboots", summary::reboot_tally(&totals))]
        .into_iter()
        .chain(sweep)
        .map(fact)
        .collect()
}

fn round_view(run: &Run, observed: Observed, running: bool) -> RoundView {
    let round = observed.round;
    RoundView {
        number: round.plan.number,
        hop: words::hop(round),
        state: state(round.verdict(), running),
        facts: round_facts(run, observed),
        timeline: timeline::json(run, observed),
        tables: tables::of_round(observed),
    }
}

fn round_facts(run: &Run, observed: Observed) -> Vec<Fact> {
    let round = observed.round;
    let rollback = match round.rollback().map(|(_, facts)| facts.progress) {
        Some(Some(progress)) => format!("at {}%", progress.percent()),
        Some(None) => "requested".to_owned(),
        None => "none".to_owned(),
    };
    let planned = round.plan.rollback_at.is_some() || round.rollback().is_some();
    let mut totals = Totals::default();
    totals.add(round);
    let slowest = round.reboots.iter().filter_map(|reboot| reboot.recovery()).max();
    let downtime = spans::downtime(run).into_iter();
    let worst = downtime.map(|(probe, _)| (round.downtime(probe, observed.end), probe)).max();
    let worst = worst.filter(|(down, _)| !down.is_zero());
    let passed = round.checks.iter().filter(|check| check.result == Verdict::Pass).count();
    let unobserved = spans::sum(round.gaps.iter().map(|gap| between(gap.from, gap.to)));
    let fact =
        |label, value, note: Option<String>| Fact { label, value, note: note.unwrap_or_default() };
    vec![
        fact("Checks", format!("{passed} of {} passed", round.checks.len()), None),
        fact("Rollback", rollback, planned.then(|| words::rollback(round))),
        fact(
            "Our reboots",
            summary::reboot_tally(&totals),
            slowest.map(|slowest| format!("the slowest was back in {}", human(slowest))),
        ),
        fact(
            "Most downtime",
            worst.map_or_else(|| "none".to_owned(), |(down, _)| human(down)),
            worst.map(|(_, probe)| probe.to_owned()),
        ),
        fact(
            "Duration",
            human(observed.length()),
            (!unobserved.is_zero()).then(|| format!("{} of it unobserved", human(unobserved))),
        ),
    ]
}
