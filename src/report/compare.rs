//! Several runs side by side, a column each.

use std::collections::BTreeSet;

use super::{
    layout::Text,
    spans::{self, Spell},
    summary, words,
};
use crate::drill::{
    state::{Progress, Round, Run, Verdict},
    time::{between, human},
};

/// Each run comes with what to call it.
pub fn compare(runs: &[(String, Run)]) -> String {
    let row = |label: &str, cell: &dyn Fn(&Run) -> Option<String>| {
        let cells = runs.iter().map(|(_, run)| cell(run).unwrap_or_else(|| "-".to_owned()));
        (std::iter::once(label.to_owned()).chain(cells).collect(), String::new())
    };
    let heading = |label: &str| (vec![label.to_owned()], String::new());
    let of_round = |label, cell: &dyn Fn(&Round) -> Option<String>| {
        row(label, &|run| cell(summary::deciding_round(run)?.round))
    };
    let percent = |progress: Progress| format!("{}%", progress.percent());
    let mut rows = vec![
        row("Verdict", &|run| Some(run.verdict().to_string())),
        row("Drill", &|run| Some(run.header.name.clone())),
        row("Simulated", &|run| Some(run.header.simulated.clone().unwrap_or("no".to_owned()))),
        row("Seed", &|run| Some(run.header.seed.to_string())),
        row("Duration", &|run| Some(human(between(run.started, run.last_entry)))),
        row("Rounds", &|run| Some(summary::round_tally(run))),
        row("Reboots", &|run| Some(summary::reboot_tally(&run.totals()))),
        heading("Outage"),
    ];
    let probes = runs.iter().flat_map(|(_, run)| spans::downtime(run)).map(|(probe, _)| probe);
    for probe in probes.collect::<BTreeSet<_>>() {
        rows.push(row(&format!("  {probe}"), &|run| {
            let (_, down) = spans::downtime(run).into_iter().find(|(name, _)| *name == probe)?;
            Some(format!("{:.1}s", down.as_secs_f64()))
        }));
    }
    rows.extend([
        of_round("Round shown below", &|round| Some(round.plan.number.to_string())),
        of_round("Upgrade", &|round| Some(words::hop(round))),
        of_round("Rollback planned", &|round| round.plan.rollback_at.as_ref().map(words::trigger)),
        of_round("Rollback requested at", &|round| round.rollback()?.1.progress.map(percent)),
        of_round("Peak", &|round| round.peak().map(percent)),
        heading("Time spent updating"),
    ]);
    let shown = runs.iter().filter_map(|(_, run)| summary::deciding_round(run));
    for name in shown.flat_map(|it| it.round.components.keys()).collect::<BTreeSet<_>>() {
        rows.push(row(&format!("  {name}"), &|run| {
            let observed = summary::deciding_round(run)?;
            Some(human(observed.time_in(observed.round.components.get(name)?, Spell::Updating)))
        }));
    }
    let mut text = Text::default();
    let header: Vec<_> =
        [""].into_iter().chain(runs.iter().map(|(name, _)| name.as_str())).collect();
    text.table(&header, rows);
    for (name, run) in runs.iter().filter(|(_, run)| run.verdict() != Verdict::Pass) {
        text.blank();
        text.paragraph(&format!("{name}: {}", run.verdict()));
        text.note(&run.reason());
    }
    text.finish()
}
