//! Several runs in one table, a row each.

use super::layout::TextLayout;
use super::{round_view, summary, wording};
use crate::common::text::truncate_to;
use crate::common::time::format_duration;
use crate::journal::{Round, Run, Verdict};

pub const HEADER: [&str; 7] = ["Run", "Verdict", "Upgrade", "Rounds", "Faults", "Outage", "Took"];

const MAX_HOP_CHARS: usize = 32;

/// Such as `20 runs: 19 pass, 1 fail`.
pub fn verdict_tally(runs: &[(String, Run)]) -> String {
    let verdicts = [Verdict::Fail, Verdict::Inconclusive, Verdict::Interrupted, Verdict::Pass];
    let count = |verdict| runs.iter().filter(|(_, run)| run.verdict() == verdict).count() as u64;
    let counts = wording::tally(verdicts.map(|verdict| (verdict, count(verdict))));
    format!("{}: {counts}", wording::pluralize(runs.len(), "run"))
}

/// A long one keeps only its versions, such as `1.2.0 to 1.3.0` of `shop-1.2.0 (revision 1) to shop-1.3.0`.
fn short_hop(round: &Round) -> String {
    let hop = wording::describe_hop(round);
    if hop.chars().count() <= MAX_HOP_CHARS {
        return hop;
    }
    let labels = [round.plan.from.label(), round.plan.to.label()];
    let [from, to] = labels.each_ref().map(|label| label.split(" (").next().unwrap_or_default());
    let names = from.rmatch_indices(['-', ':']).filter_map(|(end, _)| from.get(..=end));
    let mut versions = names.filter_map(|name| from.strip_prefix(name).zip(to.strip_prefix(name)));
    let (from, to) = versions.next().unwrap_or((from, to));
    truncate_to(&format!("{from} to {to}"), MAX_HOP_CHARS)
}

/// The cells under `HEADER`.
pub fn row(name: &str, run: &Run) -> Vec<String> {
    let totals = run.totals();
    let hop = summary::deciding_round(run).map(|view| short_hop(view.round));
    let outages = round_view::probes(run).into_iter().map(|probe| round_view::downtime(run, probe));
    vec![
        format!("{name}{}", wording::stand_in_suffix(run)),
        run.verdict().to_string(),
        hop.unwrap_or("-".to_owned()),
        totals.rounds_ended().to_string(),
        summary::fault_tally(&totals),
        outages.max().map_or("-".to_owned(), format_duration),
        wording::format_span(run.started, run.ended.unwrap_or(run.last_entry)),
    ]
}

/// Each run comes with its name. One that did not pass has its reason under its row.
pub fn comparison_table(runs: &[(String, Run)]) -> String {
    let mut text = TextLayout::default();
    text.paragraph(&verdict_tally(runs));
    let rows = runs.iter().map(|(name, run)| {
        let reason = (run.verdict() != Verdict::Pass).then(|| wording::describe_cause(run));
        (row(name, run), reason.unwrap_or_default())
    });
    let header = HEADER.map(str::to_uppercase);
    text.table_with_notes(&header.each_ref().map(String::as_str), rows.collect());
    text.finish()
}
