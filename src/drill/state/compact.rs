//! Shorter lists of entries that replay to the same decisions and the same verdict.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::drill::time::between;

/// Outages of a round that a checkpoint lists. Earlier ones are kept as a sum.
const OUTAGES_IN_CHECKPOINT: usize = 100;
const RESUMES_IN_CHECKPOINT: usize = 100;
const POD_MIXES_IN_CHECKPOINT: usize = 500;
/// Rounds of a list of hops that a checkpoint keeps whole.
const HOPS_IN_CHECKPOINT: usize = 8;

impl Event {
    /// Whether a resume needs it. The rest can be observed again, or only feeds the timeline.
    pub fn is_essential(&self) -> bool {
        !matches!(
            self,
            Self::Notice { .. }
                | Self::Progress(_)
                | Self::Component(_)
                | Self::Node(_)
                | Self::Waiting { .. }
                | Self::Refusal { .. }
                | Self::Sight { .. }
                | Self::Health { .. }
                | Self::ServingPods { .. }
                | Self::PoolNodesLeft { .. }
                | Self::Hold { .. }
                | Self::Window { .. }
                | Self::CommandEnded { .. }
                | Self::RebootSeenByEtcd
        )
    }
}

/// The ended rounds to drop so that `keep` remain: passes first, failures last, oldest first, and
/// never the latest.
pub fn surplus_rounds(run: &Run, keep: usize) -> BTreeSet<u64> {
    let older = run.rounds.split_last().map_or(&[][..], |(_, older)| older);
    let mut by_worth: Vec<_> =
        older.iter().map(|round| (round.verdict(), round.plan.number)).collect();
    by_worth.sort();
    by_worth
        .into_iter()
        .take(run.rounds.len().saturating_sub(keep))
        .map(|(_, number)| number)
        .collect()
}

/// The entries with those of `dropped` folded into one `Pruned` entry after the header.
pub fn without_rounds<'a>(
    run: &Run,
    entries: impl IntoIterator<Item = &'a Entry>,
    dropped: &BTreeSet<u64>,
) -> Vec<Entry> {
    let mut totals = run.pruned.clone();
    run.rounds
        .iter()
        .filter(|round| dropped.contains(&round.plan.number))
        .for_each(|round| totals.add(round));
    let mut kept = Vec::new();
    for entry in entries {
        match entry.event {
            Event::Pruned(_) => {}
            Event::RunStarted(_) if totals != Totals::default() => {
                let pruned = Entry { event: Event::Pruned(Box::new(totals.clone())), ..*entry };
                kept.extend([entry.clone(), pruned]);
            }
            _ if dropped.contains(&entry.round) => {}
            _ => kept.push(entry.clone()),
        }
    }
    kept
}

/// What a process without the journal needs. Its size is bounded however long the run has been.
pub fn checkpoint_entries(run: &Run, entries: &[Entry], repeats: bool) -> Vec<Entry> {
    let whole = if repeats { 1 } else { HOPS_IN_CHECKPOINT };
    let dropped: BTreeSet<u64> =
        run.rounds.iter().rev().skip(whole).map(|round| round.plan.number).collect();
    let mut chosen = Vec::new();
    let mut seen = Seen::default();
    let mut omitted = BTreeMap::<(u64, &str), u128>::new();
    for round in run.rounds.iter().filter(|round| !dropped.contains(&round.plan.number)) {
        let surplus = round.outages.len().saturating_sub(OUTAGES_IN_CHECKPOINT);
        for outage in round.outages.iter().take(surplus) {
            let Some(to) = outage.to else { continue };
            seen.omitted_outages.insert((round.plan.number, outage.probe.as_str(), outage.from));
            let counted = if outage.cause == Cause::Observer {
                0
            } else {
                between(outage.from, to).as_millis()
            };
            *omitted.entry((round.plan.number, &outage.probe)).or_default() += counted;
        }
        for (probe, earlier) in &round.omitted_outages {
            *omitted.entry((round.plan.number, probe)).or_default() += earlier.as_millis();
        }
    }
    for entry in entries.iter().rev() {
        let round = run.rounds.iter().rfind(|round| round.plan.number == entry.round);
        if matches!(entry.event, Event::RoundStarted(_)) {
            let sums = omitted.iter().filter(|((number, _), _)| *number == entry.round);
            chosen.extend(sums.map(|((_, probe), millis)| Entry {
                event: Event::OutagesOmitted {
                    probe: (*probe).to_owned(),
                    millis: u64::try_from(*millis).unwrap_or(u64::MAX),
                },
                ..*entry
            }));
        }
        if !dropped.contains(&entry.round) && seen.keeps(entry, round) {
            chosen.push(entry.clone());
        }
    }
    without_rounds(run, chosen.iter().rev(), &dropped)
}

/// The verdict and the totals of a finished run, and nothing that grows with it.
pub fn record_entries(run: &Run, entries: &[Entry]) -> Vec<Entry> {
    let every_round = run.rounds.iter().map(|round| round.plan.number).collect();
    let ends = entries
        .iter()
        .filter(|entry| matches!(entry.event, Event::RunStarted(_) | Event::RunEnded { .. }));
    let ends: Vec<_> = ends.map(|entry| Entry { round: 0, ..entry.clone() }).collect();
    without_rounds(run, &ends, &every_round)
}

/// When a process with another journal first took the run up, if one did.
fn takeover(checkpoint: &[Entry], journal: &[Entry]) -> Option<jiff::Timestamp> {
    let mut resumes =
        checkpoint.iter().filter(|entry| matches!(entry.event, Event::Resumed { .. }));
    resumes.find(|entry| !journal.contains(entry)).map(|entry| entry.at)
}

/// A checkpoint that is ahead of the journal, with what the journal observed put back in its place.
pub fn with_observations(checkpoint: Vec<Entry>, journal: Vec<Entry>) -> Vec<Entry> {
    let kept: BTreeSet<u64> = checkpoint.iter().map(|entry| entry.round).collect();
    // What a process noted after another had taken over is late news, and would hide a gap.
    let takeover = takeover(&checkpoint, &journal).unwrap_or(jiff::Timestamp::MAX);
    let observed = journal.into_iter().filter(|entry| {
        !entry.event.is_essential() && kept.contains(&entry.round) && entry.at <= takeover
    });
    let (mut observed, mut merged) = (observed.peekable(), Vec::new());
    for entry in checkpoint {
        while let Some(earlier) =
            observed.next_if(|it| !merged.is_empty() && (it.round, it.at) < (entry.round, entry.at))
        {
            merged.push(earlier);
        }
        merged.push(entry);
    }
    merged.extend(observed);
    merged
}

/// Chooses entries while walking from the newest to the oldest.
#[derive(Default)]
struct Seen<'a> {
    omitted_outages: BTreeSet<(u64, &'a str, jiff::Timestamp)>,
    once: BTreeSet<(u64, &'static str, &'a str)>,
    resumes: usize,
    clock_readings: usize,
    pod_mixes: usize,
    /// An end before this point is void.
    superseded: bool,
}

impl<'a> Seen<'a> {
    fn keeps(&mut self, entry: &'a Entry, round: Option<&Round>) -> bool {
        let mut newest = |what, name| self.once.insert((entry.round, what, name));
        match &entry.event {
            Event::Progress(progress) => {
                let highest = round.and_then(Round::peak) == Some(*progress);
                let first_of_its_height =
                    round.and_then(|round| round.progress.iter().find(|it| it.value == *progress));
                highest && first_of_its_height.is_some_and(|first| first.at == entry.at)
            }
            Event::Component(state) => {
                round.is_some_and(|it| it.ended.is_some()) && newest("component", &state.name)
            }
            Event::PodMix { workload, mix } => {
                self.pod_mixes += 1;
                mix.original && mix.updated && newest("overlap", workload)
                    || self.pod_mixes <= POD_MIXES_IN_CHECKPOINT
            }
            Event::Paused { .. } => newest("paused", ""),
            Event::Interrupted { .. } | Event::GaveUp { .. } | Event::OutagesOmitted { .. } => {
                false
            }
            Event::Superseded { .. } => {
                self.superseded = true;
                false
            }
            Event::RunEnded { .. } => !self.superseded,
            Event::Idle { .. } => newest("idle", ""),
            Event::Resumed { .. } | Event::Unobserved { .. } => {
                self.resumes += 1;
                self.resumes <= RESUMES_IN_CHECKPOINT
            }
            Event::ServerClock { .. } => {
                self.clock_readings += 1;
                self.clock_readings <= RESUMES_IN_CHECKPOINT
            }
            Event::OutageBegan { probe, from, .. } => {
                !self.omitted_outages.contains(&(entry.round, probe, *from))
            }
            Event::OutageEnded { probe, to, .. } => {
                let ended = round.and_then(|it| {
                    it.outages.iter().rfind(|o| o.probe == *probe && o.to == Some(*to))
                });
                ended.is_none_or(|outage| {
                    !self.omitted_outages.contains(&(entry.round, probe, outage.from))
                })
            }
            event => event.is_essential(),
        }
    }
}
