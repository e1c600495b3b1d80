//! A round's lanes, as the data that timeline.js draws. Times are milliseconds into the round.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::common::text::sanitize;
use crate::common::time::between;
use crate::journal::{
    CheckId, CheckResult, ComponentStatus, Direction, FaultOutcome, Phase, Run, Verdict,
};
use crate::report::failure::Failure;
use crate::report::round_view::{ComponentCondition, ComponentView, Period, RoundView, TimeSpan};
use crate::report::{layout, round_view, wording};

/// Of one kind, in one lane.
const MAX_BARS: usize = 300;

/// The bar's CSS class, its start, its end, and the indexes of its title and detail in `texts`.
#[derive(Serialize)]
struct TimelineBar(&'static str, i64, i64, usize, usize);

#[derive(Serialize)]
struct TimelineLane {
    name: String,
    /// Whether this lane's node, probe or component made the round fail.
    flagged: bool,
    bars: Vec<TimelineBar>,
}

#[derive(Serialize)]
struct Timeline {
    /// Milliseconds since the Unix epoch.
    start: i64,
    length: i64,
    phases: Vec<TimelineBar>,
    /// Time, updated, total.
    progress: Vec<(i64, u32, u32)>,
    /// Gaps, rollbacks and failed checks, which are drawn across every lane.
    moments: Vec<TimelineBar>,
    groups: Vec<(String, Vec<TimelineLane>)>,
    texts: Vec<String>,
}

pub fn millis_in_round(view: RoundView, at: Timestamp) -> i64 {
    at.as_millisecond().saturating_sub(view.round.started.as_millisecond())
}

/// With how many short periods it leaves out.
pub fn json(run: &Run, view: RoundView) -> (String, usize) {
    let mut builder =
        TimelineBuilder { view, left_out: 0, indexes: BTreeMap::new(), texts: Vec::new() };
    let progress = view.round.progress.iter();
    let progress =
        progress.map(|step| (millis_in_round(view, step.at), step.value.updated, step.value.total));
    // A check that did not pass is what the reader came for, so it is drawn first.
    let (passed, others) =
        view.round.checks.iter().partition(|check| check.result == Verdict::Pass);
    let timeline = Timeline {
        start: view.round.started.as_millisecond(),
        length: millis_in_round(view, view.end),
        phases: builder.phase_bars(),
        progress: progress.collect(),
        moments: builder.cross_lane_bars(),
        groups: vec![
            ("not passed".to_owned(), builder.check_lanes(others)),
            ("nodes".to_owned(), builder.node_lanes()),
            ("probes".to_owned(), builder.probe_lanes(run)),
            (format!("{}s", &view.round.plan.component_kind), builder.component_lanes()),
            ("checks".to_owned(), builder.check_lanes(passed)),
        ],
        texts: builder.texts,
    };
    let json = serde_json::to_string(&timeline).unwrap_or_default();
    (layout::escape_chars(&json, |c| matches!(c, '<' | '>' | '&')), builder.left_out)
}

struct TimelineBuilder<'a> {
    view: RoundView<'a>,
    left_out: usize,
    indexes: BTreeMap<String, usize>,
    texts: Vec<String>,
}

impl TimelineBuilder<'_> {
    /// Returns the text's index in `texts`. Operators repeat their messages, so each is stored once.
    fn intern(&mut self, text: &str) -> usize {
        *self.indexes.entry(text.to_owned()).or_insert_with(|| {
            self.texts.push(sanitize(text));
            self.texts.len() - 1
        })
    }

    fn bar(&mut self, kind: &'static str, when: Period, title: &str, detail: &str) -> TimelineBar {
        let from = millis_in_round(self.view, when.0);
        let to = millis_in_round(self.view, when.1);
        TimelineBar(kind, from, to.max(from), self.intern(title), self.intern(detail))
    }

    /// Something that flaps for days must not make the page unusable.
    fn longest<T>(&mut self, mut all: Vec<T>, period: impl Fn(&T) -> Period) -> Vec<T> {
        if all.len() > MAX_BARS {
            all.sort_by_key(|item| Reverse(between(period(item).0, period(item).1)));
            self.left_out += all.drain(MAX_BARS..).len();
            all.sort_by_key(&period);
        }
        all
    }

    fn phase_bars(&mut self) -> Vec<TimelineBar> {
        let RoundView { round, end, .. } = self.view;
        let ends = round.phases.iter().skip(1).map(|next| next.at).chain([end]);
        let lasting = round.phases.iter().zip(ends).filter(|(phase, end)| phase.at < *end);
        let from = round.plan.from.label();
        let to = round.plan.to.label();
        let bars = lasting.map(|(phase, end)| {
            let (kind, title) = match phase.value {
                Phase::Upgrading => ("upgrading", format!("upgrading to {to}")),
                Phase::Holding => ("upgrading", format!("held on {to}")),
                Phase::RollingBack => ("rolling-back", format!("rolling back to {from}")),
                other => ("phase", other.to_string()),
            };
            self.bar(kind, (phase.at, end), &title, "")
        });
        bars.collect()
    }

    fn cross_lane_bars(&mut self) -> Vec<TimelineBar> {
        let round = self.view.round;
        let mut bars = Vec::new();
        for gap in &round.gaps {
            let detail = "No copy of upheaval was watching the cluster.";
            bars.push(self.bar("unobserved", (gap.from, gap.to), "unobserved", detail));
        }
        for leg in round.request_legs().filter(|leg| leg.request.direction == Direction::Rollback) {
            let title = match leg.request.rollback.as_ref().and_then(|facts| facts.progress) {
                Some(progress) => format!("rollback at {}%", progress.percent()),
                None => "rollback".to_owned(),
            };
            let at = leg.request.requested_at;
            let detail = wording::describe_request(&leg.request);
            bars.push(self.bar("rollback", (at, at), &title, &detail));
        }
        let halting =
            round.checks.iter().rfind(|check| check.result == Verdict::Fail && check.kind.halts());
        let failure = || Failure::of_round(self.view).map(|failure| (failure.at, failure.check));
        if let Some((at, check)) = round.halted.zip(halting).or_else(failure) {
            bars.push(self.bar("halt", (at, at), "check failed", &check.message));
        }
        bars
    }

    /// A listed check is drawn from when it first looked. Each result is a mark at its time.
    fn check_lanes(&mut self, checks: Vec<&CheckResult>) -> Vec<TimelineLane> {
        let RoundView { round, end, .. } = self.view;
        let lane = |check: &CheckResult| {
            let id = check.kind.id();
            let mut bars = Vec::new();
            if let (CheckId::Listed(_), Some(began)) = (&check.kind, &round.check_baselines) {
                bars.push(self.bar("checking", (began.at, end), "being checked", ""));
            }
            let kind = match check.result {
                Verdict::Pass => "check-passed",
                Verdict::Fail => "check-failed",
                _ => "check-inconclusive",
            };
            let at = round.check_times.get(&id).copied().unwrap_or(end);
            bars.push(self.bar(kind, (at, at), &check.result.to_string(), &check.message));
            TimelineLane { name: sanitize(&id), flagged: check.result == Verdict::Fail, bars }
        };
        checks.into_iter().map(lane).collect()
    }

    fn node_lanes(&mut self) -> Vec<TimelineLane> {
        let round = self.view.round;
        let hit = round.faults.iter().map(|fault| &fault.intent.node);
        let names: BTreeSet<_> = round.nodes.keys().chain(hit).collect();
        let mut lanes: Vec<_> = names.into_iter().map(|name| self.node_lane(name)).collect();
        let holds = round.holds.iter().map(|hold| {
            let when = (hold.from, hold.to.unwrap_or(self.view.end));
            self.bar("hold", when, &hold.reason, &hold.message)
        });
        let bars: Vec<_> = holds.collect();
        if !bars.is_empty() {
            lanes.push(TimelineLane { name: "faults on hold".to_owned(), flagged: false, bars });
        }
        lanes
    }

    fn node_lane(&mut self, name: &str) -> TimelineLane {
        let view = self.view;
        let history = view.round.nodes.get(name).map_or(&[][..], Vec::as_slice);
        let mut bars = Vec::new();
        for span in view.spans(history, |state| state.updating) {
            let updater = span.states.first().map_or("", |state| &state.updater);
            let title = format!("being updated by {updater}");
            bars.push(self.bar("updating", span.period, &title, ""));
        }
        let mut flagged = false;
        for fault in view.round.faults.iter().filter(|fault| fault.intent.node == name) {
            let kind = match fault.outcome() {
                Some(FaultOutcome::NotFired) => "not-fired",
                Some(FaultOutcome::NotRecovered) => "not-recovered",
                Some(FaultOutcome::Confirmed) | None => "fault",
            };
            flagged |= fault.outcome() == Some(FaultOutcome::NotRecovered);
            let when = view.fault_period(fault);
            let title = format!("our {}", wording::fault_label(fault));
            bars.push(self.bar(kind, when, &title, &wording::fault_summary(fault)));
        }
        for span in view.spans(history, |state| !state.ready) {
            bars.push(self.bar("not-ready", span.period, "not Ready", ""));
        }
        for boot in view.unrequested_boots().iter().filter(|boot| boot.node == name) {
            let kind = if boot.by_upgrade { "upgrade-boot" } else { "unexplained-boot" };
            bars.push(self.bar(kind, (boot.at, boot.at), "new boot ID", &boot.describe()));
        }
        TimelineLane { name: sanitize(name), flagged, bars }
    }

    fn probe_lanes(&mut self, run: &Run) -> Vec<TimelineLane> {
        let view = self.view;
        let lane = |probe: &str| {
            let outages = view.round.outages_of(probe).collect();
            let outages = self.longest(outages, |outage| view.outage_period(outage));
            let bars = outages.into_iter().map(|outage| {
                let (kind, title) = if outage.is_counted() {
                    ("outage", "outage")
                } else {
                    ("excused", "outage, not counted")
                };
                let cause = wording::describe_outage_cause(&outage.cause);
                let detail = format!("Likely cause: {cause}. {}", outage.error);
                self.bar(kind, view.outage_period(outage), title, &detail)
            });
            let flagged = view.round.failed(&CheckId::Budget(probe.to_owned()));
            TimelineLane { name: sanitize(probe), flagged, bars: bars.collect() }
        };
        round_view::probes(run).into_iter().map(lane).collect()
    }

    /// Sorts the components by when they began to update, so the upgrade is drawn as a staircase.
    fn component_lanes(&mut self) -> Vec<TimelineLane> {
        let mut components: Vec<_> = self.view.components().collect();
        components.sort_by_key(|component| {
            let first =
                component.history.iter().find(|entry| entry.value.updating || entry.value.updated);
            first.map_or(Timestamp::MAX, |entry| entry.at)
        });
        components.into_iter().map(|component| self.component_lane(component)).collect()
    }

    /// Splits a period of updating into one bar for each request that was in force during it.
    fn updating_bars(&mut self, span: &TimeSpan<ComponentStatus>) -> Vec<TimelineBar> {
        let round = self.view.round;
        // A workload reverses at once, but an updating operator first reaches the new version.
        let turns = round.plan.reverses_at_once || span.states.iter().any(|state| state.updated);
        let reversals = round.request_legs().skip(1).filter(|_| turns);
        let (mut from, to) = span.period;
        let mut back = false;
        let mut pieces = Vec::new();
        for leg in reversals.take_while(|leg| leg.request.requested_at < to) {
            if from < leg.request.requested_at {
                pieces.push((back, (from, leg.request.requested_at)));
                from = leg.request.requested_at;
            }
            back = leg.request.direction != Direction::Upgrade;
        }
        pieces.push((back, (from, to)));
        let bar = |(back, when)| {
            if back {
                self.bar("reverting", when, "rolling back", span.message())
            } else {
                self.bar("updating", when, "updating", span.message())
            }
        };
        pieces.into_iter().map(bar).collect()
    }

    fn component_lane(&mut self, component: ComponentView) -> TimelineLane {
        let view = self.view;
        let ComponentView { last, history, .. } = component;
        let mut bars = Vec::new();
        for span in self.longest(view.spans(history, |state| state.updated), |span| span.period) {
            let title = format!("at {}", view.round.plan.to.label());
            bars.push(self.bar("updated", span.period, &title, ""));
        }
        // An example is an operator that was still updating when the rollback was requested.
        let otherwise_busy =
            |state: &ComponentStatus| state.progressing == Some(true) && !state.updating;
        for span in self.longest(view.spans(history, otherwise_busy), |span| span.period) {
            bars.push(self.bar("progressing", span.period, "progressing", span.message()));
        }
        let updating = component.spans_in(ComponentCondition::Updating);
        for span in self.longest(updating, |span| span.period) {
            bars.extend(self.updating_bars(&span));
        }
        for condition in [ComponentCondition::Degraded, ComponentCondition::Unavailable] {
            let name = condition.into();
            for span in self.longest(component.spans_in(condition), |span| span.period) {
                bars.push(self.bar(name, span.period, name, span.message()));
            }
        }
        let flagged = component.is_to_blame();
        let note = if last.counted { "" } else { " (not counted)" };
        TimelineLane { name: format!("{}{note}", sanitize(&last.name)), flagged, bars }
    }
}
