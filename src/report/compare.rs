//! Several runs side by side, a column each.

use std::collections::BTreeSet;

use super::layout::TextLayout;
use super::round_view::ComponentCondition::Updating;
use super::wording::{describe_trigger, tally};
use super::{reboots, round_view, summary, wording};
use crate::common::time::format_duration;
use crate::journal::{Progress, Round, Run, Verdict};

/// Each run comes with the heading of its column.
pub fn comparison_table(runs: &[(String, Run)]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Run) -> Option<String>| {
        let cells = runs.iter().map(|(_, run)| cell(run).unwrap_or_else(|| "-".to_owned()));
        Vec::from_iter(std::iter::once(label.to_owned()).chain(cells))
    };
    let round_row = |label, cell: &dyn Fn(&Round) -> Option<String>| {
        row(label, &|run| cell(summary::deciding_round(run)?.round))
    };
    let percent = |progress: Progress| format!("{}%", progress.percent());
    let mut rows = vec![
        row("Verdict", &|run| Some(run.verdict().to_string())),
        row("Drill", &|run| Some(run.header.name.clone())),
        row("Simulated", &|run| Some(run.header.simulated.clone().unwrap_or("no".to_owned()))),
        row("Lab", &|run| run.header.lab.as_ref().map(|_| "yes".to_owned())),
        row("Seed", &|run| Some(run.header.seed.to_string())),
        row("Duration", &|run| Some(wording::format_span(run.started, run.last_entry))),
        row("Rounds", &|run| Some(summary::round_tally(run))),
        row("Reboots", &|run| Some(tally(reboots::reboot_outcomes(&run.totals())))),
    ];
    if runs.iter().any(|(_, run)| reboots::has_non_reboot_faults(&run.totals())) {
        rows.push(row("Faults", &|run| Some(tally(reboots::non_reboot_outcomes(&run.totals())))));
    }
    rows.push(vec!["Outage".to_owned()]);
    for probe in BTreeSet::from_iter(runs.iter().flat_map(|(_, run)| round_view::probes(run))) {
        rows.push(row(&format!("  {probe}"), &|run| {
            let seconds = round_view::downtime(run, probe).as_secs_f64();
            round_view::probes(run).contains(&probe).then(|| format!("{seconds:.1}s"))
        }));
    }
    rows.extend([
        round_row("Round shown below", &|round| Some(round.plan.number.to_string())),
        round_row("Upgrade", &|round| Some(wording::describe_hop(round))),
        round_row("Rollback planned", &|round| {
            round.plan.rollback_at.as_ref().map(describe_trigger)
        }),
        round_row("Rollback requested at", &|round| round.rollback()?.1.progress.map(percent)),
        round_row("Peak", &|round| round.peak_progress().map(percent)),
        vec!["Time spent updating".to_owned()],
    ]);
    let shown = runs.iter().filter_map(|(_, run)| summary::deciding_round(run));
    for name in shown.flat_map(|view| view.round.components.keys()).collect::<BTreeSet<_>>() {
        rows.push(row(&format!("  {name}"), &|run| {
            let mut components = summary::deciding_round(run)?.components();
            let component = components.find(|component| component.last.name == *name)?;
            Some(format_duration(component.time_in_state(Updating)))
        }));
    }
    let mut text = TextLayout::default();
    let header = Vec::from_iter([""].into_iter().chain(runs.iter().map(|(name, _)| name.as_str())));
    text.table(&header, rows);
    for (name, run) in runs.iter().filter(|(_, run)| run.verdict() != Verdict::Pass) {
        text.section(&format!("{name}: {}", run.verdict()));
        text.note(&run.verdict_reason());
    }
    text.finish()
}
