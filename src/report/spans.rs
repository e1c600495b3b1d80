//! A round's histories as stretches of time.

use std::time::Duration;

use jiff::Timestamp;

use super::words;
use crate::drill::{
    state::{
        Cause, CheckKind, Component, NodeState, Outage, Outcome, Round, Run, Since, Totals, latest,
    },
    time::between,
};

/// A round, and the time at which whatever is still open in it is cut off.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub round: &'a Round,
    pub end: Timestamp,
}

pub fn rounds(run: &Run) -> impl DoubleEndedIterator<Item = Observed<'_>> {
    run.rounds.iter().map(|round| Observed { round, end: round.ended.unwrap_or(run.last_entry) })
}

pub struct Span<'a, T> {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Each state within it, oldest first.
    pub states: Vec<&'a T>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spell {
    Updating,
    Degraded,
    Unavailable,
}

impl Spell {
    pub const ALL: [Self; 3] = [Self::Updating, Self::Degraded, Self::Unavailable];

    pub fn holds(self, state: &Component) -> bool {
        match self {
            Self::Updating => state.updating,
            Self::Degraded => state.degraded == Some(true),
            Self::Unavailable => state.available == Some(false),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Updating => "updating",
            Self::Degraded => "degraded",
            Self::Unavailable => "unavailable",
        }
    }
}

impl Span<'_, Component> {
    /// The last thing that the component said in this time.
    pub fn message(&self) -> &str {
        let mut said = self.states.iter().map(|state| state.message.as_str());
        said.rfind(|message| !message.is_empty()).unwrap_or_default()
    }
}

/// A change of boot ID that is not one of our confirmed reboots.
pub struct OtherBoot<'a> {
    pub node: &'a str,
    pub at: Timestamp,
    pub before: &'a str,
    pub after: &'a str,
    /// Otherwise nothing explains it.
    pub by_upgrade: bool,
}

impl OtherBoot<'_> {
    pub fn words(&self) -> String {
        match self.by_upgrade {
            true => format!("the upgrade rebooted {}", self.node),
            false => format!("{} has a new boot ID that nothing explains", self.node),
        }
    }
}

impl<'a> Observed<'a> {
    /// The stretches in which `holds` was seen to be true. None reaches into unobserved time.
    pub fn spans<T>(self, history: &'a [Since<T>], holds: impl Fn(&T) -> bool) -> Vec<Span<'a, T>> {
        let ends = history.iter().skip(1).map(|next| next.at).chain([self.end]);
        let mut spans: Vec<Span<T>> = Vec::new();
        for (since, until) in history.iter().zip(ends).filter(|(since, _)| holds(&since.value)) {
            for (from, to) in self.without_gaps(since.at, until) {
                match spans.last_mut().filter(|last| last.to == from) {
                    Some(last) => {
                        last.to = to;
                        last.states.push(&since.value);
                    }
                    None => spans.push(Span { from, to, states: vec![&since.value] }),
                }
            }
        }
        spans
    }

    fn without_gaps(self, mut from: Timestamp, to: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        let mut pieces = Vec::new();
        let brief = from >= to;
        for gap in &self.round.gaps {
            if gap.from < to && gap.to > from {
                pieces.push((from, gap.from));
                from = gap.to;
            }
        }
        pieces.push((from, to.max(from)));
        pieces.retain(|(from, to)| brief || from < to);
        pieces
    }

    pub fn spells(self, history: &'a [Since<Component>], spell: Spell) -> Vec<Span<'a, Component>> {
        self.spans(history, |state| spell.holds(state))
    }

    pub fn time_in(self, history: &'a [Since<Component>], spell: Spell) -> Duration {
        sum(self.spells(history, spell).iter().map(|span| between(span.from, span.to)))
    }

    /// Each component's last state, with its history.
    pub fn components(self) -> impl Iterator<Item = (&'a Component, &'a [Since<Component>])> {
        self.round.components.values().filter_map(|all| Some((latest(all)?, all.as_slice())))
    }

    /// Whether the component was not done when the round failed for want of that.
    pub fn blames(self, last: &Component) -> bool {
        let unconverged = [CheckKind::Completed, CheckKind::Settled];
        last.counted && last.lag.is_some() && unconverged.iter().any(|kind| self.round.failed(kind))
    }

    pub fn length(self) -> Duration {
        between(self.round.started, self.end)
    }

    pub fn outage_end(self, outage: &Outage) -> Timestamp {
        outage.to.unwrap_or(self.end).max(outage.from)
    }

    pub fn outage_length(self, outage: &Outage) -> Duration {
        between(outage.from, self.outage_end(outage))
    }

    pub fn other_boots(self) -> Vec<OtherBoot<'a>> {
        let mut boots = Vec::new();
        for (node, history) in &self.round.nodes {
            let mut before: Option<&NodeState> = None;
            for Since { at, value: now } in history.iter().filter(|it| !it.value.boot_id.is_empty())
            {
                let Some(before) = before.replace(now).filter(|it| it.boot_id != now.boot_id)
                else {
                    continue;
                };
                // A reboot in flight has no verdict yet, so its new boot ID is nobody else's either.
                let ours = self.round.reboots.iter().any(|reboot| {
                    reboot.intent.node == *node
                        && reboot.intent.boot_id == before.boot_id
                        && (reboot.end.is_none() || reboot.is_confirmed())
                });
                if !ours {
                    let by_upgrade = before.updating || now.updating;
                    let (before, after) = (&before.boot_id, &now.boot_id);
                    boots.push(OtherBoot { node, at: *at, before, after, by_upgrade });
                }
            }
        }
        boots.sort_by_key(|boot| boot.at);
        boots
    }
}

pub fn counts(outage: &Outage) -> bool {
    outage.cause != Cause::Observer
}

pub fn sum(spans: impl Iterator<Item = Duration>) -> Duration {
    spans.fold(Duration::ZERO, Duration::saturating_add)
}

/// Every probe of the run with its counted outage, in pruned rounds and still open too.
pub fn downtime(run: &Run) -> Vec<(&str, Duration)> {
    let mut probes: Vec<&str> = run.header.probes.iter().map(String::as_str).collect();
    let seen = run.rounds.iter().flat_map(|round| &round.outages).map(|outage| &outage.probe);
    for probe in seen.chain(run.pruned.outage_millis.keys()) {
        if !probes.contains(&probe.as_str()) {
            probes.push(probe);
        }
    }
    let total = |probe: &str| {
        let pruned = run.pruned.outage_millis.get(probe).copied().map(Duration::from_millis);
        sum(rounds(run).map(|it| it.round.downtime(probe, it.end)).chain(pruned))
    };
    probes.into_iter().map(|probe| (probe, total(probe))).collect()
}

/// Rounds that count in the totals and are no longer kept.
pub fn pruned_rounds(run: &Run) -> u64 {
    run.pruned.rounds_ended()
}

/// Reboots of either mode, for every outcome.
pub fn reboots(totals: &Totals) -> [(Outcome, u64); 3] {
    words::OUTCOMES.map(|outcome| {
        let by_mode = totals.reboots.values().filter_map(|outcomes| outcomes.get(&outcome));
        (outcome, by_mode.fold(0, |sum: u64, count| sum.saturating_add(*count)))
    })
}
