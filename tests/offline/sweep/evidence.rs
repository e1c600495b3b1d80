//! What the checks work from: the case, the world's truth, what the conductor did, and report.json.
//! Nothing here or in the checks uses a type or a rule of the product. Times are in seconds.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde_json::Value;
use sim_controls::{Moment, Outage, Reboot, Truth};
use upheaval::sim::hooks::RebootCause;

use super::case::Case;

pub type Span = Range<f64>;

/// Since the simulated cluster's default start, less the days that a wall clock was moved by.
pub fn seconds(time: Timestamp) -> f64 {
    (time.as_millisecond() - 1_767_603_600_000).rem_euclid(86_400_000) as f64 / 1000.0
}

pub fn until(time: Option<Timestamp>) -> f64 {
    time.map_or(f64::INFINITY, seconds)
}

/// Of a time in report.json. One that is absent never came.
pub fn reported(time: &Value) -> f64 {
    until(time.as_str().map(|text| text.parse().unwrap()))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn overlap(a: &Span, b: &Span) -> bool {
    a.start <= b.end && b.start <= a.end
}

pub fn span_of(outage: &Outage) -> Span {
    seconds(outage.from)..until(outage.to)
}

/// From its first sign until its kubelet was back.
pub fn downtime(reboot: &Reboot) -> Span {
    seconds(reboot.began)..until(reboot.up)
}

pub fn is_ours(cause: RebootCause) -> bool {
    matches!(cause, RebootCause::Pod | RebootCause::Command)
}

/// In order, with those that come within `gap` of each other joined.
pub fn merged(spans: impl IntoIterator<Item = Span>, gap: f64) -> Vec<Span> {
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    spans.dedup_by(|next, last| {
        let joins = next.start <= last.end + gap;
        last.end = if joins { last.end.max(next.end) } else { last.end };
        joins
    });
    spans
}

/// When `length` has first passed, from `from` on, without touching any of these merged spans.
pub fn first_clear(spans: &[Span], from: f64, length: f64) -> f64 {
    let clear = |at: f64, span: &Span| if span.start < at + length { at.max(span.end) } else { at };
    spans.iter().fold(from, clear) + length
}

#[derive(Debug)]
pub struct Life {
    pub name: String,
    pub slot: usize,
    pub span: Span,
    pub signalled: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Log {
    pub lives: Vec<Life>,
    /// One from each slot whose process ended with a verdict.
    pub reports: Vec<Value>,
    /// What each slot's folder holds at the end.
    pub journals: Vec<String>,
    pub refusals: Vec<String>,
    pub isolations: Vec<(String, Span)>,
    /// By slot.
    pub disk_troubles: Vec<(usize, Span)>,
    pub pauses: Vec<Span>,
    pub expiries: Vec<f64>,
    pub aborted: Option<f64>,
    /// When the case's loss happened.
    pub lost: Option<f64>,
    pub meddled: Option<f64>,
    /// Whether the case's mishap came about. `Truth` says when.
    pub mishap: bool,
    pub restarts: u64,
    pub folders_lost: u64,
}

#[derive(Default)]
pub struct Findings {
    /// Each under the name of its rule.
    pub violations: Vec<(&'static str, String)>,
    pub counts: BTreeMap<String, u64>,
}

impl Findings {
    pub fn require(&mut self, rule: &'static str, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.violations.push((rule, otherwise()));
        }
    }

    pub fn count(&mut self, what: impl Into<String>, by: u64) {
        *self.counts.entry(what.into()).or_default() += by;
    }

    /// For what would break a rule, had any observer been able to know of it.
    pub fn allow(&mut self, what: &str) {
        self.count(format!("allowed: {what}"), 1);
    }
}

pub struct Evidence<'a> {
    pub case: &'a Case,
    pub truth: &'a Truth,
    pub log: &'a Log,
    /// From a process's first checkpoint until its signal, its end, or a rival's lease.
    pub reigns: Vec<Span>,
    /// When no process in charge could reach the API.
    pub unreadable: Vec<Span>,
}

impl<'a> Evidence<'a> {
    pub fn new(case: &'a Case, truth: &'a Truth, log: &'a Log) -> Self {
        let mut reigns = Vec::new();
        let mut unreadable: Vec<_> = truth.api_outages.iter().map(span_of).collect();
        for life in &log.lives {
            let mut writes = truth.writes.iter();
            let Some(seat) = writes.find(|it| {
                *it.origin.by == life.name && it.body["data"]["checkpoint.json"].is_string()
            }) else {
                continue;
            };
            let rival = writes.find(|it| *it.origin.by != life.name && it.path.contains("/leases"));
            let end = life.signalled.unwrap_or(life.span.end).min(until(rival.map(|it| it.at)));
            reigns.push(seconds(seat.at)..end.max(seconds(seat.at)));
            let own = log.isolations.iter().filter(|(name, _)| *name == life.name);
            unreadable.extend(own.map(|(_, span)| span.start..span.end.min(end).max(span.start)));
        }
        let reigns = merged(reigns, 0.0);
        let ends = [f64::NEG_INFINITY].into_iter().chain(reigns.iter().map(|reign| reign.end));
        let starts = reigns.iter().map(|reign| reign.start).chain([f64::INFINITY]);
        unreadable.extend(ends.zip(starts).map(|(end, start)| end..start));
        Self { case, truth, log, reigns, unreadable: merged(unreadable, 0.0) }
    }

    /// How long a process in charge, with an API to talk to, may take to learn of something and act.
    pub fn reaction(&self) -> f64 {
        if self.case.noisy() { 60.0 } else { 10.0 }
    }

    /// By when what happened at `time` must have been acted on.
    pub fn seen_by(&self, time: f64) -> f64 {
        first_clear(&self.unreadable, time, self.reaction())
    }

    /// Then a probe is blind for a moment.
    pub fn credentials_expire(&self) -> bool {
        self.case.setup.faults.credential_lifetime.is_some() || !self.log.expiries.is_empty()
    }

    /// How far behind a stale replica can be that passes for a fresh one.
    pub fn staleness(&self) -> f64 {
        let faults = &self.case.setup.faults;
        if faults.stale_every.is_some() && faults.stale_reads > 0.0 {
            30.0 * self.case.setup.pace
        } else {
            0.0
        }
    }

    /// Each state that the upgraded thing was in during `span`, and for how much of it.
    pub fn moments(&self, span: Span) -> impl Iterator<Item = (Span, &Moment)> {
        let moments = &self.truth.moments;
        let ends = moments.iter().skip(1).map(|it| seconds(it.at)).chain([f64::INFINITY]);
        let lasting = moments
            .iter()
            .zip(ends)
            .map(move |(it, end)| (seconds(it.at).max(span.start)..end.min(span.end), it));
        lasting.filter(|(span, _)| span.start <= span.end)
    }
}
