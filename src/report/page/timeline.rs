//! A round's lanes, as the data that timeline.js draws. Times are milliseconds into the round.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    drill::{
        state::{CheckKind, Component, Direction, Outcome, Phase, Run, Since, Verdict},
        text::plain,
    },
    report::{
        layout,
        spans::{self, Observed, Span, Spell},
        words,
    },
};

/// Its kind, which is also its CSS class; from; to; and its title and detail as places in `texts`.
#[derive(Serialize)]
struct Mark(&'static str, i64, i64, usize, usize);

#[derive(Serialize)]
struct Lane {
    name: String,
    /// It is why the round failed.
    flagged: bool,
    marks: Vec<Mark>,
}

#[derive(Serialize)]
struct Timeline {
    /// Since the Unix epoch.
    start: i64,
    length: i64,
    phases: Vec<Mark>,
    /// Time, updated, total.
    progress: Vec<(i64, u32, u32)>,
    /// Drawn across every lane.
    moments: Vec<Mark>,
    groups: Vec<(String, Vec<Lane>)>,
    texts: Vec<String>,
}

pub fn offset(observed: Observed, at: Timestamp) -> i64 {
    at.as_millisecond().saturating_sub(observed.round.started.as_millisecond())
}

pub fn json(run: &Run, observed: Observed) -> String {
    let mut builder = Builder { observed, places: BTreeMap::new(), texts: Vec::new() };
    let progress = observed.round.progress.iter();
    let timeline = Timeline {
        start: observed.round.started.as_millisecond(),
        length: offset(observed, observed.end),
        phases: builder.phases(),
        progress: progress
            .map(|it| (offset(observed, it.at), it.value.updated, it.value.total))
            .collect(),
        moments: builder.moments(),
        groups: vec![
            ("nodes".to_owned(), builder.nodes()),
            ("probes".to_owned(), builder.probes(run)),
            (format!("{}s", words::component_noun(observed.round)), builder.components()),
        ],
        texts: builder.texts,
    };
    let json = serde_json::to_string(&timeline).unwrap_or_default();
    layout::escaped(&json, |c| matches!(c, '<' | '>' | '&'))
}

struct Builder<'a> {
    observed: Observed<'a>,
    places: BTreeMap<String, usize>,
    texts: Vec<String>,
}

impl<'a> Builder<'a> {
    /// Operators repeat themselves, so each text is stored once.
    fn place(&mut self, text: &str) -> usize {
        if let Some(place) = self.places.get(text) {
            return *place;
        }
        self.places.insert(text.to_owned(), self.texts.len());
        self.texts.push(plain(text));
        self.texts.len() - 1
    }

    fn mark(
        &mut self,
        kind: &'static str,
        (from, to): (Timestamp, Timestamp),
        title: &str,
        detail: &str,
    ) -> Mark {
        let (from, to) = (offset(self.observed, from), offset(self.observed, to));
        Mark(kind, from, to.max(from), self.place(title), self.place(detail))
    }

    fn phases(&mut self) -> Vec<Mark> {
        let Observed { round, end } = self.observed;
        let ends = round.phases.iter().skip(1).map(|next| next.at).chain([end]);
        let lasting = round.phases.iter().zip(ends).filter(|(phase, end)| phase.at < *end);
        let mark = |(phase, end): (&Since<Phase>, _)| {
            let (kind, title) = match phase.value {
                Phase::Upgrading => {
                    ("upgrading", format!("upgrading to {}", round.plan.to.label()))
                }
                Phase::RollingBack => {
                    ("rolling-back", format!("rolling back to {}", round.plan.from.label()))
                }
                other => ("phase", other.to_string()),
            };
            self.mark(kind, (phase.at, end), &title, "")
        };
        lasting.map(mark).collect()
    }

    fn moments(&mut self) -> Vec<Mark> {
        let round = self.observed.round;
        let mut marks = Vec::new();
        for gap in &round.gaps {
            let detail = "No copy of upheaval was watching the cluster.";
            marks.push(self.mark("unobserved", (gap.from, gap.to), "unobserved", detail));
        }
        for leg in round.legs.iter().filter(|leg| leg.mark.direction == Direction::Rollback) {
            let title = match leg.mark.rollback.as_ref().and_then(|facts| facts.progress) {
                Some(progress) => format!("rollback at {}%", progress.percent()),
                None => "rollback".to_owned(),
            };
            let at = leg.mark.requested_at;
            marks.push(self.mark("rollback", (at, at), &title, &words::request(&leg.mark)));
        }
        let halting = round.checks.iter().rfind(|it| it.result == Verdict::Fail && it.kind.halts());
        if let Some((at, check)) = round.halted.zip(halting) {
            marks.push(self.mark("halt", (at, at), "check failed", &check.message));
        }
        marks
    }

    fn nodes(&mut self) -> Vec<Lane> {
        let round = self.observed.round;
        let rebooted = round.reboots.iter().map(|reboot| &reboot.intent.node);
        let names: BTreeSet<_> = round.nodes.keys().chain(rebooted).collect();
        let mut lanes: Vec<_> = names.into_iter().map(|name| self.node(name)).collect();
        let holds = round.holds.iter().map(|hold| {
            let when = (hold.from, hold.to.unwrap_or(self.observed.end));
            self.mark("hold", when, &hold.reason, &hold.message)
        });
        let marks: Vec<_> = holds.collect();
        if !marks.is_empty() {
            lanes.push(Lane { name: "reboots on hold".to_owned(), flagged: false, marks });
        }
        lanes
    }

    fn node(&mut self, name: &str) -> Lane {
        let observed = self.observed;
        let history = observed.round.nodes.get(name).map_or(&[][..], Vec::as_slice);
        let mut marks = Vec::new();
        for span in observed.spans(history, |state| state.updating) {
            let title = "taken by the machine-config operator";
            marks.push(self.mark("updating", (span.from, span.to), title, ""));
        }
        let mut flagged = false;
        for reboot in observed.round.reboots.iter().filter(|reboot| reboot.intent.node == name) {
            let kind = match reboot.outcome() {
                Some(Outcome::NotFired) => "not-fired",
                Some(Outcome::NotRecovered) => "not-recovered",
                Some(Outcome::Confirmed) | None => "reboot",
            };
            flagged |= reboot.outcome() == Some(Outcome::NotRecovered);
            let when = (reboot.requested, reboot.end.as_ref().map_or(observed.end, |end| end.at));
            let title = format!("our {} reboot", reboot.intent.mode);
            marks.push(self.mark(kind, when, &title, &words::reboot_result(reboot)));
        }
        for span in observed.spans(history, |state| !state.ready) {
            marks.push(self.mark("not-ready", (span.from, span.to), "not Ready", ""));
        }
        for boot in observed.other_boots().iter().filter(|boot| boot.node == name) {
            let kind = if boot.by_upgrade { "upgrade-boot" } else { "unexplained-boot" };
            marks.push(self.mark(kind, (boot.at, boot.at), "new boot ID", &boot.words()));
        }
        Lane { name: plain(name), flagged, marks }
    }

    fn probes(&mut self, run: &Run) -> Vec<Lane> {
        let observed = self.observed;
        let lane = |(probe, _): (&str, _)| {
            let own = observed.round.outages.iter().filter(|outage| outage.probe == probe);
            let marks = own.map(|outage| {
                let (kind, title) = match spans::counts(outage) {
                    true => ("outage", "outage"),
                    false => ("excused", "outage, not counted"),
                };
                let detail =
                    format!("Likely cause: {}. {}", words::cause(&outage.cause), outage.error);
                self.mark(kind, (outage.from, observed.outage_end(outage)), title, &detail)
            });
            let flagged = observed.round.failed(&CheckKind::Budget(probe.to_owned()));
            Lane { name: plain(probe), flagged, marks: marks.collect() }
        };
        spans::downtime(run).into_iter().map(lane).collect()
    }

    /// In the order in which they began to update, which draws the upgrade as a staircase.
    fn components(&mut self) -> Vec<Lane> {
        let mut components: Vec<_> = self.observed.components().collect();
        components.sort_by_key(|(_, history)| {
            let first = history.iter().find(|it| it.value.updating || it.value.updated);
            first.map_or(Timestamp::MAX, |it| it.at)
        });
        components.into_iter().map(|(last, history)| self.component(last, history)).collect()
    }

    /// A mark for each request that the span falls under.
    fn updates(&mut self, span: &Span<Component>) -> Vec<Mark> {
        let round = self.observed.round;
        // A workload turns round at once. An operator in flight first reaches the new version.
        let turns = !round.plan.revisions.is_empty() || span.states.iter().any(|it| it.updated);
        let reversals = round.legs.iter().skip(1).filter(|_| turns);
        let (mut from, mut back, mut pieces) = (span.from, false, Vec::new());
        for leg in reversals.take_while(|leg| leg.mark.requested_at < span.to) {
            if from < leg.mark.requested_at {
                pieces.push((back, (from, leg.mark.requested_at)));
                from = leg.mark.requested_at;
            }
            back = leg.mark.direction != Direction::Upgrade;
        }
        pieces.push((back, (from, span.to)));
        let mark = |(back, when)| match back {
            true => self.mark("reverting", when, "rolling back", span.message()),
            false => self.mark("updating", when, "updating", span.message()),
        };
        pieces.into_iter().map(mark).collect()
    }

    fn component(&mut self, last: &Component, history: &'a [Since<Component>]) -> Lane {
        let observed = self.observed;
        let mut marks = Vec::new();
        for span in observed.spans(history, |state| state.updated) {
            let title = format!("at {}", observed.round.plan.to.label());
            marks.push(self.mark("updated", (span.from, span.to), &title, ""));
        }
        // As are those in flight when a rollback is requested.
        let otherwise_busy = |it: &Component| it.progressing == Some(true) && !it.updating;
        for span in observed.spans(history, otherwise_busy) {
            marks.push(self.mark(
                "progressing",
                (span.from, span.to),
                "progressing",
                span.message(),
            ));
        }
        for span in observed.spells(history, Spell::Updating) {
            marks.extend(self.updates(&span));
        }
        for spell in [Spell::Degraded, Spell::Unavailable] {
            for span in observed.spells(history, spell) {
                marks.push(self.mark(
                    spell.name(),
                    (span.from, span.to),
                    spell.name(),
                    span.message(),
                ));
            }
        }
        let flagged = observed.blames(last) && !last.message.is_empty();
        let note = if last.counted { "" } else { " (not counted)" };
        Lane { name: format!("{}{note}", plain(&last.name)), flagged, marks }
    }
}
