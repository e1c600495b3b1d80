//! A run, or several, as a comment on a pull request.

use super::failure::Failure;
use super::round_view::RoundView;
use super::{compare, round_view, summary, versions, wording};
use crate::common::text::{and_more, sanitize, truncate_to};
use crate::common::time::format_duration;
use crate::journal::{Run, RunTotals, Verdict};

/// These keep a comment under GitHub's limit of 65,536 characters.
const MAX_TEXT_CHARS: usize = 600;
const MAX_VERSION_ROWS: usize = 10;
const MAX_RUNS: usize = 100;
const MAX_REASONS: usize = 20;

/// A cluster's words must not become markup, mention a person or link an issue.
fn escape(text: &str) -> String {
    let mut safe = String::new();
    for c in sanitize(&truncate_to(text, MAX_TEXT_CHARS)).chars() {
        match c {
            '@' | '#' => safe.extend(["\\", c.encode_utf8(&mut [0; 4]), "<!-- -->"]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                safe.extend(['\\', c])
            }
            _ => safe.push(c),
        }
    }
    safe.replace("://", ":<!-- -->//").replace("www.", "www<!-- -->.").replace("GH-", "GH<!-- -->-")
}

#[derive(Default)]
struct Markdown(String);

impl Markdown {
    /// `lead` is our own markup.
    fn paragraph(&mut self, lead: &str, text: &str) {
        self.0 += &format!("{lead}{}\n\n", escape(text));
    }

    fn list(&mut self, title: &str, items: Vec<String>) {
        if !items.is_empty() {
            self.0 += &format!("**{title}**\n\n");
            self.0.extend(items.iter().map(|item| format!("- {}\n", escape(item))));
            self.0.push('\n');
        }
    }

    fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        self.0 += &format!("| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
        for row in rows {
            let cells = Vec::from_iter(row.iter().map(|cell| escape(cell)));
            self.0 += &format!("| {} |\n", cells.join(" | "));
        }
        self.0.push('\n');
    }

    fn round(&mut self, run: &Run, view: RoundView) {
        let round = view.round;
        if let Some(failure) = Failure::of_round(view) {
            let see = failure.evidence().map(|path| format!(" See {path} in the output folder."));
            self.paragraph(
                "**Failed:** ",
                &format!("{}.{}", failure.sentence(), see.unwrap_or_default()),
            );
        }
        self.list("Stuck", summary::truncate_list(summary::stuck_component_lines(view)));
        let outage = view.worst_downtime(run);
        let outage = outage.map(|(down, probe)| format!("{} of {probe}", format_duration(down)));
        let row = vec![
            wording::describe_hop(round),
            wording::describe_rollback(round),
            summary::fault_tally(&RunTotals::of_round(round)),
            wording::describe_passed_count(round),
            outage.unwrap_or("none".to_owned()),
        ];
        self.table(&["Upgrade", "Rollback", "Faults", "Checks", "Outages, added up"], [row]);
        let (changed, rest) = versions::changed_and_rest(round, MAX_VERSION_ROWS);
        if !changed.is_empty() {
            let rows = changed.iter().map(|component| {
                [component.name.to_owned()].into_iter().chain(component.cells()).collect()
            });
            self.table(&["Version of", "Before", "At the peak", "After"], rows);
        }
        for line in rest {
            self.paragraph("", &wording::upper_first(&line));
        }
        self.list("Not checked", summary::not_checked_lines(view));
        self.list("Not held against the drill", summary::truncate_list(round.notes.clone()));
    }
}

pub fn markdown(run: &Run) -> String {
    let mut text = Markdown::default();
    let verdict = run.verdict().to_string().to_uppercase();
    text.paragraph(&format!("### {verdict}: "), &wording::title(run));
    let lead = if run.verdict() == Verdict::Pass { "**Result:** " } else { "**Cause:** " };
    text.paragraph(lead, &summary::headline(run));
    if round_view::has_several_rounds(run) {
        text.paragraph("**Rounds:** ", &summary::round_tally(run));
    }
    summary::deciding_round(run).into_iter().for_each(|view| text.round(run, view));
    wording::stand_in_note(run).iter().for_each(|note| text.paragraph("", note));
    if !run.header.command.is_empty() {
        // An indented block has no closing mark that a command could contain.
        let command = sanitize(&truncate_to(&run.header.command, 4000));
        text.0 += &format!("To reproduce it:\n\n    {command}\n");
    }
    text.0
}

/// If there are too many, those that passed are left out first.
pub fn markdown_of_runs(runs: &[(String, Run)]) -> String {
    let mut text = Markdown::default();
    text.paragraph("### ", &compare::verdict_tally(runs));
    let (passed, others): (Vec<_>, Vec<_>) =
        runs.iter().partition(|(_, run)| run.verdict() == Verdict::Pass);
    let shown = others.iter().chain(&passed).take(MAX_RUNS);
    text.table(&compare::HEADER, shown.map(|(name, run)| compare::row(name, run)));
    and_more(runs.len(), MAX_RUNS).iter().for_each(|more| text.paragraph("", more));
    let reasons = others.iter().map(|(name, run)| format!("{name}: {}", summary::headline(run)));
    let more = and_more(others.len(), MAX_REASONS);
    text.list("Causes", reasons.take(MAX_REASONS).chain(more).collect());
    text.0
}
