//! Turns a round's histories into the periods of time that reports show.

use std::time::Duration;

use jiff::Timestamp;

use crate::common::time::between;
use crate::journal::{
    CheckId, ComponentStatus, FaultRecord, Outage, PendingReason, Round, Run, Timestamped, latest,
};

/// A start and an end.
pub type Period = (Timestamp, Timestamp);

/// A round as reports show it. Periods that are still open are cut off at `end`.
#[derive(Clone, Copy)]
pub struct RoundView<'a> {
    pub round: &'a Round,
    pub end: Timestamp,
    pub is_latest: bool,
}

pub fn round_views(run: &Run) -> impl DoubleEndedIterator<Item = RoundView<'_>> {
    run.rounds.iter().enumerate().map(|(index, round)| RoundView {
        round,
        end: round.ended.unwrap_or(run.last_entry),
        is_latest: index + 1 == run.rounds.len(),
    })
}

pub fn round_by_number(run: &Run, number: u64) -> Option<RoundView<'_>> {
    round_views(run).find(|view| view.round.plan.number == number)
}

/// An unbroken period in which something was true of a node or a component.
pub struct TimeSpan<'a, T> {
    pub period: Period,
    /// The states within the period, oldest first.
    pub states: Vec<&'a T>,
}

#[derive(Clone, Copy, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ComponentCondition {
    Updating,
    Degraded,
    Unavailable,
}

impl ComponentCondition {
    pub const ALL: [Self; 3] = [Self::Updating, Self::Degraded, Self::Unavailable];
    pub const UNHEALTHY: [Self; 2] = [Self::Unavailable, Self::Degraded];

    pub fn holds(self, state: &ComponentStatus) -> bool {
        match self {
            Self::Updating => state.updating,
            Self::Degraded => state.degraded == Some(true),
            Self::Unavailable => state.available == Some(false),
        }
    }
}

impl<'a> TimeSpan<'a, ComponentStatus> {
    /// The component's last non-empty message in this period.
    pub fn message(&self) -> &'a str {
        let mut messages = self.states.iter().map(|state| state.message.as_str());
        messages.rfind(|message| !message.is_empty()).unwrap_or_default()
    }
}

/// A component's history in one round.
#[derive(Clone, Copy)]
pub struct ComponentView<'a> {
    view: RoundView<'a>,
    pub last: &'a ComponentStatus,
    pub history: &'a [Timestamped<ComponentStatus>],
}

impl<'a> ComponentView<'a> {
    pub fn spans_in(self, condition: ComponentCondition) -> Vec<TimeSpan<'a, ComponentStatus>> {
        self.view.spans(self.history, |state| condition.holds(state))
    }

    pub fn time_in_state(self, condition: ComponentCondition) -> Duration {
        sum(self.spans_in(condition).iter().map(|span| between(span.period.0, span.period.1)))
    }

    /// Whether it is behind only because its turn has not come.
    pub fn waits_its_turn(self) -> bool {
        matches!(self.last.pending, Some(PendingReason::Behind(_)))
            && self.last.message.is_empty()
            && !ComponentCondition::ALL.iter().any(|condition| condition.holds(self.last))
    }

    pub fn is_to_blame(self) -> bool {
        self.is_unfinished() && !self.waits_its_turn()
    }

    /// Whether the round failed to converge while this component was not done.
    pub fn is_unfinished(self) -> bool {
        let round = self.view.round;
        let unconverged = round.failed(&CheckId::Completed) || round.failed(&CheckId::Settled);
        self.last.counted && self.last.pending.is_some() && unconverged
    }
}

/// A change of boot ID that none of our confirmed faults caused.
pub struct UnrequestedBoot<'a> {
    pub node: &'a str,
    pub at: Timestamp,
    pub before: &'a str,
    pub after: &'a str,
    /// Whether the node was being updated. If not, the boot is unexplained.
    pub by_upgrade: bool,
}

impl UnrequestedBoot<'_> {
    pub fn describe(&self) -> String {
        if self.by_upgrade {
            format!("the upgrade restarted {}", self.node)
        } else {
            format!("{} has a new boot ID that nothing explains", self.node)
        }
    }
}

impl<'a> RoundView<'a> {
    /// The periods in which `holds` was seen to be true. Gaps are cut out of them.
    pub fn spans<T>(
        self,
        history: &'a [Timestamped<T>],
        holds: impl Fn(&T) -> bool,
    ) -> Vec<TimeSpan<'a, T>> {
        let ends = history.iter().skip(1).map(|next| next.at).chain([self.end]);
        let mut spans: Vec<TimeSpan<T>> = Vec::new();
        for (since, until) in history.iter().zip(ends).filter(|(since, _)| holds(&since.value)) {
            for (from, to) in self.without_gaps(since.at, until) {
                match spans.last_mut().filter(|last| last.period.1 == from) {
                    Some(last) => {
                        last.period.1 = to;
                        last.states.push(&since.value);
                    }
                    None => spans.push(TimeSpan { period: (from, to), states: vec![&since.value] }),
                }
            }
        }
        spans
    }

    fn without_gaps(self, mut from: Timestamp, to: Timestamp) -> Vec<Period> {
        let mut pieces = Vec::new();
        let is_instant = from >= to;
        for gap in &self.round.gaps {
            if gap.from < to && gap.to > from {
                pieces.push((from, gap.from));
                from = gap.to;
            }
        }
        pieces.push((from, to.max(from)));
        pieces.retain(|(from, to)| is_instant || from < to);
        pieces
    }

    pub fn components(self) -> impl Iterator<Item = ComponentView<'a>> {
        let all = self.round.components.values();
        all.filter_map(move |history| {
            Some(ComponentView { view: self, last: latest(history)?, history })
        })
    }

    pub fn length(self) -> Duration {
        between(self.round.started, self.end)
    }

    /// The probe whose counted outages add up to the most, if any had one.
    pub fn worst_downtime(self, run: &Run) -> Option<(Duration, &str)> {
        let all =
            probes(run).into_iter().map(|probe| (self.round.downtime(probe, self.end), probe));
        all.max().filter(|(down, _)| !down.is_zero())
    }

    pub fn fault_period(self, fault: &FaultRecord) -> Period {
        (fault.requested, fault.end.as_ref().map_or(self.end, |end| end.at))
    }

    pub fn outage_period(self, outage: &Outage) -> Period {
        (outage.from, outage.to.unwrap_or(self.end).max(outage.from))
    }

    pub fn outage_length(self, outage: &Outage) -> Duration {
        between(outage.from, self.outage_period(outage).1)
    }

    pub fn unrequested_boots(self) -> Vec<UnrequestedBoot<'a>> {
        let mut boots = Vec::new();
        for (node, history) in &self.round.nodes {
            let known =
                Vec::from_iter(history.iter().filter(|entry| !entry.value.boot_id.is_empty()));
            for [earlier, Timestamped { at, value: now }] in known.array_windows() {
                let before = &earlier.value;
                // A fault in flight has no outcome yet, so it is taken to have caused the boot.
                let ours = self.round.faults.iter().any(|fault| {
                    fault.intent.node == *node
                        && fault.intent.boot_id == before.boot_id
                        && fault.end.as_ref().is_none_or(|end| {
                            fault.is_confirmed() && end.value.boot_id_after.is_some()
                        })
                });
                if before.boot_id != now.boot_id && !ours {
                    let by_upgrade = before.updating || now.updating;
                    let before = &before.boot_id;
                    let after = &now.boot_id;
                    boots.push(UnrequestedBoot { node, at: *at, before, after, by_upgrade });
                }
            }
        }
        boots.sort_by_key(|boot| boot.at);
        boots
    }
}

pub fn sum(spans: impl IntoIterator<Item = Duration>) -> Duration {
    spans.into_iter().fold(Duration::ZERO, Duration::saturating_add)
}

/// The run's configured probes, and then any other that had an outage.
pub fn probes(run: &Run) -> Vec<&str> {
    let mut probes: Vec<&str> = run.header.probes.iter().map(String::as_str).collect();
    let seen = run.rounds.iter().flat_map(|round| &round.outages).map(|outage| &outage.probe);
    for probe in seen.chain(run.pruned.outage_millis.keys()) {
        if !probes.contains(&probe.as_str()) {
            probes.push(probe);
        }
    }
    probes
}

/// A probe's counted downtime in the whole run, including pruned rounds and open outages.
pub fn downtime(run: &Run, probe: &str) -> Duration {
    let pruned = run.pruned.outage_millis.get(probe).copied().map(Duration::from_millis);
    sum(round_views(run).map(|view| view.round.downtime(probe, view.end)).chain(pruned))
}

pub fn has_several_rounds(run: &Run) -> bool {
    run.rounds.len() > 1 || run.pruned.rounds_ended() > 0
}
