//! The page's tables.

use jiff::Timestamp;

use super::timeline::offset;
use crate::{
    drill::{
        state::{Outcome, Reboot, Run, Totals, Verdict},
        time::{between, human, stamp},
    },
    report::{
        spans::{self, Observed},
        summary, words,
    },
};

/// A probe that flaps for hours must not make the page unusable.
const MOST_ROWS: usize = 300;

pub struct Table {
    pub title: &'static str,
    pub header: &'static [&'static str],
    pub rows: Vec<Row>,
    pub left_out: usize,
}

#[derive(Default)]
pub struct Row {
    /// A verdict's name, which marks the first cell.
    pub tone: String,
    /// Where the first cell leads: to a round, or to a stretch of its timeline.
    pub link: Option<String>,
    pub cells: Vec<String>,
}

impl Table {
    /// Of too many rows, the last are kept.
    fn new(title: &'static str, header: &'static [&'static str], mut rows: Vec<Row>) -> Self {
        let left_out = rows.len().saturating_sub(MOST_ROWS);
        Self { title, header, rows: rows.split_off(left_out), left_out }
    }
}

fn clock(at: Timestamp) -> String {
    at.strftime("%H:%M:%S").to_string()
}

/// A view of the timeline with some time on either side.
fn zoom(observed: Observed, from: Timestamp, to: Timestamp) -> Option<String> {
    let (from, to) = (offset(observed, from), offset(observed, to));
    let margin = to.saturating_sub(from).max(30_000);
    let (from, to) = (from.saturating_sub(margin), to.saturating_add(margin));
    Some(format!("#round={}&from={from}&to={to}", observed.round.plan.number))
}

pub fn of_round(observed: Observed) -> Vec<Table> {
    let notes =
        observed.round.notes.iter().map(|it| Row { cells: vec![it.clone()], ..Row::default() });
    let notes = Table::new("Notes", &["Shown, and not held against the drill"], notes.collect());
    let notes = Some(notes).filter(|table| !table.rows.is_empty());
    [checks(observed)]
        .into_iter()
        .chain(notes)
        .chain([reboots(observed), outages(observed)])
        .collect()
}

fn checks(observed: Observed) -> Table {
    let mut checks: Vec<_> = observed.round.checks.iter().collect();
    checks.sort_by_key(|check| std::cmp::Reverse(check.result));
    let rows = checks.into_iter().map(|check| Row {
        tone: check.result.to_string(),
        link: None,
        cells: vec![check.result.to_string(), check.name.clone(), check.message.clone()],
    });
    Table::new("Checks", &["Result", "Check", "Message"], rows.collect())
}

fn reboots(observed: Observed) -> Table {
    let ours = |reboot: &Reboot| {
        let end = reboot.end.as_ref();
        let tone = match reboot.outcome() {
            Some(Outcome::NotRecovered) => Verdict::Fail.to_string(),
            Some(Outcome::NotFired) => Verdict::Inconclusive.to_string(),
            Some(Outcome::Confirmed) | None => String::new(),
        };
        let after = end.and_then(|end| end.value.boot_id_after.as_deref()).unwrap_or("?");
        let cells = vec![
            clock(reboot.requested),
            reboot.intent.node.clone(),
            format!("us, {}", reboot.intent.mode),
            words::reboot_result(reboot),
            format!("{} → {after}", reboot.intent.boot_id),
        ];
        let link = zoom(observed, reboot.requested, end.map_or(observed.end, |end| end.at));
        (reboot.requested, Row { tone, link, cells })
    };
    let others = observed.other_boots().into_iter().map(|boot| {
        let (by, tone) = match boot.by_upgrade {
            true => ("the upgrade", String::new()),
            false => ("unexplained", Verdict::Inconclusive.to_string()),
        };
        let ids = format!("{} → {}", boot.before, boot.after);
        let cells = vec![clock(boot.at), boot.node.into(), by.into(), "new boot ID".into(), ids];
        (boot.at, Row { tone, link: zoom(observed, boot.at, boot.at), cells })
    });
    let mut rows: Vec<_> = observed.round.reboots.iter().map(ours).chain(others).collect();
    rows.sort_by_key(|(at, _)| *at);
    let rows = rows.into_iter().map(|(_, row)| row).collect();
    Table::new("Reboots", &["Time (UTC)", "Node", "By", "Outcome", "Boot ID"], rows)
}

fn outages(observed: Observed) -> Table {
    let rows = observed.round.outages.iter().map(|outage| {
        let open = if outage.to.is_none() { " so far" } else { "" };
        let excused = if spans::counts(outage) { "" } else { " (not counted)" };
        Row {
            tone: String::new(),
            link: zoom(observed, outage.from, observed.outage_end(outage)),
            cells: vec![
                clock(outage.from),
                outage.probe.clone(),
                format!("{:.1}s{open}", observed.outage_length(outage).as_secs_f64()),
                format!("{}{excused}", words::cause(&outage.cause)),
                outage.error.clone(),
            ],
        }
    });
    let header = &["Time (UTC)", "Probe", "Length", "Likely cause", "First error"];
    Table::new("Outages", header, rows.collect())
}

pub fn rounds(run: &Run, detailed: &[Observed], running: bool) -> Table {
    let rows = spans::rounds(run).map(|observed| {
        let (round, number) = (observed.round, observed.round.plan.number);
        let state = super::state(round.verdict(), running);
        let mut totals = Totals::default();
        totals.add(round);
        let has_timeline = detailed.iter().any(|it| it.round.plan.number == number);
        Row {
            link: has_timeline.then(|| format!("#round={number}")),
            cells: vec![
                format!("Round {number}"),
                state.clone(),
                words::hop(round),
                words::rollback(round),
                summary::reboot_tally(&totals),
                human(between(round.started, observed.end)),
            ],
            tone: state,
        }
    });
    let header = &["Round", "Verdict", "Upgrade", "Rollback", "Our reboots", "Duration"];
    Table::new("Rounds", header, rows.collect())
}

pub fn notices(run: &Run) -> Table {
    let rows = run.notices.iter().map(|notice| Row {
        cells: vec![stamp(notice.at), notice.value.clone()],
        ..Row::default()
    });
    Table::new("Notices", &["Time", "Notice"], rows.collect())
}
