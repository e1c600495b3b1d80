//! The page's tables.

use jiff::Timestamp;

use super::timeline::millis_in_round;
use crate::common::time::{format_duration, format_time};
use crate::journal::{FaultOutcome, FaultRecord, Round, Run, RunTotals, Verdict};
use crate::report::round_view::{Period, RoundView};
use crate::report::{round_view, summary, versions, wording};

/// A probe that flaps for hours must not make the page unusable.
const MAX_ROWS: usize = 300;

pub struct Table {
    pub title: &'static str,
    pub header: &'static [&'static str],
    pub rows: Vec<Row>,
    pub left_out: usize,
}

pub struct Row {
    /// The row's CSS class: the name of a verdict, or empty.
    pub class: String,
    /// The first cell's link, to a round or to a part of its timeline.
    pub link: Option<String>,
    pub cells: Vec<String>,
}

impl Row {
    fn new(link: Option<String>, cells: Vec<String>) -> Self {
        Self { class: String::new(), link, cells }
    }
}

impl Table {
    /// Keeps the last `MAX_ROWS` rows.
    fn new(title: &'static str, header: &'static [&'static str], mut rows: Vec<Row>) -> Self {
        let left_out = rows.len().saturating_sub(MAX_ROWS);
        Self { title, header, rows: rows.split_off(left_out), left_out }
    }
}

pub fn verdict_or_running(verdict: Verdict, running: bool) -> String {
    let unfinished = running && verdict == Verdict::Interrupted;
    if unfinished { "running".to_owned() } else { verdict.to_string() }
}

fn clock(at: Timestamp) -> String {
    at.strftime("%H:%M:%S").to_string()
}

/// A link to this period of the timeline, with a margin on either side.
pub fn timeline_link(view: RoundView, (from, to): Period) -> Option<String> {
    let from = millis_in_round(view, from);
    let to = millis_in_round(view, to);
    let margin = to.saturating_sub(from).max(30_000);
    let from = from.saturating_sub(margin);
    let to = to.saturating_add(margin);
    Some(format!("#round={}&from={from}&to={to}", view.round.plan.number))
}

pub fn round_tables(view: RoundView) -> Vec<Table> {
    let Round { notes, evidence, not_checked, .. } = view.round;
    let mut tables = vec![checks_table(view)];
    let running = versions::of_round(view.round);
    if !running.is_empty() {
        let rows = running.iter().map(|component| {
            let name = component.name.to_owned();
            let [before, peak, after] = component.cells();
            if component.changed {
                Row::new(None, vec![name, before, peak, after])
            } else {
                Row::new(None, vec![name, before, "the same".to_owned(), "the same".to_owned()])
            }
        });
        tables.push(Table::new(
            "Versions",
            &["Of", "Before", "At the peak", "After"],
            rows.collect(),
        ));
    }
    if !not_checked.is_empty() {
        let rows = not_checked.iter().map(|what| Row::new(None, vec![what.clone()]));
        tables.push(Table::new(
            "Not checked",
            &["The verdict does not cover these"],
            rows.collect(),
        ));
    }
    if !evidence.is_empty() {
        let rows =
            evidence.iter().map(|path| Row::new(Some(format!("./{path}")), vec![path.clone()]));
        tables.push(Table::new("Evidence", &["Kept at the first failure"], rows.collect()));
    }
    if !notes.is_empty() {
        let rows = notes.iter().map(|note| Row::new(None, vec![note.clone()]));
        let header = &["Shown, and not held against the drill"];
        tables.push(Table::new("Notes", header, rows.collect()));
    }
    tables.extend([faults_table(view), outages_table(view)]);
    tables
}

fn checks_table(view: RoundView) -> Table {
    let mut checks: Vec<_> = view.round.checks.iter().collect();
    checks.sort_by_key(|check| std::cmp::Reverse(check.result));
    let times = &view.round.check_times;
    let rows = checks.into_iter().map(|check| Row {
        class: check.result.to_string(),
        link: times.get(&check.kind.id()).and_then(|at| timeline_link(view, (*at, *at))),
        cells: vec![check.result.to_string(), check.name.clone(), check.message.clone()],
    });
    Table::new("Checks", &["Result", "Check", "Message"], rows.collect())
}

fn faults_table(view: RoundView) -> Table {
    let ours = |fault: &FaultRecord| {
        let bad =
            fault.outcome().map(FaultOutcome::verdict).filter(|verdict| *verdict != Verdict::Pass);
        let class = bad.map(|verdict| verdict.to_string()).unwrap_or_default();
        let after = fault.end.as_ref().and_then(|end| end.value.boot_id_after.as_deref());
        let cells = vec![
            clock(fault.requested),
            fault.intent.victim_name(),
            format!("us, {}", wording::fault_label(fault)),
            wording::fault_summary(fault),
            after.map(|after| format!("{} → {after}", fault.intent.boot_id)).unwrap_or_default(),
        ];
        (fault.requested, Row { class, link: timeline_link(view, view.fault_period(fault)), cells })
    };
    let others = view.unrequested_boots().into_iter().map(|boot| {
        let (by, class) = if boot.by_upgrade {
            ("the upgrade", String::new())
        } else {
            ("unexplained", Verdict::Inconclusive.to_string())
        };
        let ids = format!("{} → {}", boot.before, boot.after);
        let cells = vec![clock(boot.at), boot.node.into(), by.into(), "new boot ID".into(), ids];
        (boot.at, Row { class, link: timeline_link(view, (boot.at, boot.at)), cells })
    });
    let mut rows: Vec<_> = view.round.faults.iter().map(ours).chain(others).collect();
    rows.sort_by_key(|(at, _)| *at);
    let rows = rows.into_iter().map(|(_, row)| row).collect();
    Table::new("Faults", &["Time (UTC)", "Node", "By", "Outcome", "Boot ID"], rows)
}

fn outages_table(view: RoundView) -> Table {
    let left_out = view.round.outages.len().saturating_sub(MAX_ROWS);
    let rows = view.round.outages.iter().skip(left_out).map(|outage| {
        let open = if outage.to.is_none() { " so far" } else { "" };
        let uncounted = if outage.is_counted() { "" } else { " (not counted)" };
        let length = format!("{:.1}s{open}", view.outage_length(outage).as_secs_f64());
        let cause = format!("{}{uncounted}", wording::describe_outage_cause(&outage.cause));
        let cells =
            vec![clock(outage.from), outage.probe.clone(), length, cause, outage.error.clone()];
        Row::new(timeline_link(view, view.outage_period(outage)), cells)
    });
    let header = &["Time (UTC)", "Probe", "Length", "Likely cause", "First error"];
    Table { left_out, ..Table::new("Outages", header, rows.collect()) }
}

pub fn rounds_table(run: &Run, detailed: &[RoundView], running: bool) -> Table {
    let rows = round_view::round_views(run).map(|view| {
        let round = view.round;
        let number = view.round.plan.number;
        let state = verdict_or_running(round.verdict(), running);
        let has_timeline = detailed.iter().any(|shown| shown.round.plan.number == number);
        let cells = vec![
            format!("Round {number}"),
            state.clone(),
            wording::describe_hop(round),
            wording::describe_rollback(round),
            summary::fault_tally(&RunTotals::of_round(round)),
            format_duration(view.length()),
        ];
        Row { class: state, link: has_timeline.then(|| format!("#round={number}")), cells }
    });
    let header = &["Round", "Verdict", "Upgrade", "Rollback", "Our faults", "Duration"];
    Table::new("Rounds", header, rows.collect())
}

pub fn notices_table(run: &Run) -> Table {
    let cells = run.notices.iter().map(|notice| vec![format_time(notice.at), notice.value.clone()]);
    let rows = cells.map(|cells| Row::new(None, cells));
    Table::new("Notices", &["Time", "Notice"], rows.collect())
}
