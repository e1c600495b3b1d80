//! Shorter lists of entries that replay to the same decisions and the same verdict.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::fault::FaultEvent::{CommandEnded, Heartbeat, SeenByEtcd, TookHold, Window};
use super::{Event, JournalEntry, LegNumber, ProgramOutcome, Round, RoundSummary, Run, RunTotals};
use crate::common::time::between;

/// How many outages of a round a checkpoint lists. Earlier ones are kept as a sum.
const OUTAGES_IN_CHECKPOINT: usize = 100;
const RESUMES_IN_CHECKPOINT: usize = 100;
const POD_MIXES_IN_CHECKPOINT: usize = 500;
/// How many rounds a checkpoint keeps in full, if the drill does not repeat.
const HOPS_IN_CHECKPOINT: usize = 8;

impl Event {
    /// Whether a resume needs this event. Others can be observed again, or only feed the timeline.
    pub fn is_needed_for_resume(&self) -> bool {
        !matches!(
            self,
            Self::Notice { .. }
                | Self::History { .. }
                | Self::EvidenceKept { .. }
                | Self::Progress(_)
                | Self::Component(_)
                | Self::Node(_)
                | Self::Versions { .. }
                | Self::Waiting { .. }
                | Self::Refusal { .. }
                | Self::Readability { .. }
                | Self::Health { .. }
                | Self::ServingPods { .. }
                | Self::PoolNodesLeft { .. }
                | Self::Hold { .. }
                | Self::Fault {
                    step: Window { .. } | CommandEnded { .. } | SeenByEtcd | TookHold | Heartbeat,
                    ..
                }
        )
    }
}

/// The ended rounds to drop so that `keep` remain: passes first, failures last, oldest first, and
/// never the latest.
pub fn rounds_to_prune(run: &Run, keep: usize) -> BTreeSet<u64> {
    let older = run.rounds.split_last().map_or(&[][..], |(_, older)| older);
    let mut by_verdict =
        Vec::from_iter(older.iter().map(|round| (round.verdict(), round.plan.number)));
    by_verdict.sort();
    by_verdict.truncate(run.rounds.len().saturating_sub(keep));
    by_verdict.into_iter().map(|(_, number)| number).collect()
}

/// Replaces the entries of the `dropped` rounds with one `Pruned` entry after the header.
pub fn without_rounds<'a>(
    run: &Run,
    entries: impl IntoIterator<Item = &'a JournalEntry>,
    dropped: &BTreeSet<u64>,
) -> Vec<JournalEntry> {
    let mut totals = run.pruned.clone();
    for round in run.rounds.iter().filter(|round| dropped.contains(&round.plan.number)) {
        totals.add_round(round);
    }
    let mut kept = Vec::new();
    for entry in entries {
        match entry.event {
            Event::Pruned(_) => {}
            Event::RunStarted(_) if totals != RunTotals::default() => {
                let event = Event::Pruned(Box::new(totals.clone()));
                kept.extend([entry.clone(), JournalEntry { event, ..*entry }]);
            }
            _ if dropped.contains(&entry.round) => {}
            _ => kept.push(entry.clone()),
        }
    }
    kept
}

/// Gives `entries` a row of `history` for each round that they do not have in full.
pub fn insert_history_rows(entries: &mut Vec<JournalEntry>, mut history: Vec<RoundSummary>) {
    entries.retain(|entry| !matches!(entry.event, Event::History { .. }));
    let whole = BTreeSet::from_iter(entries.iter().map(|entry| entry.round));
    history.retain(|row| !whole.contains(&row.number));
    if let Some(header) = entries.first().filter(|_| !history.is_empty()) {
        let entry = JournalEntry { event: Event::History { rounds: history }, ..*header };
        entries.insert(1, entry);
    }
}

/// The entries that a process needs to resume without the journal. Their number is bounded.
pub fn checkpoint_entries(run: &Run, entries: &[JournalEntry], repeats: bool) -> Vec<JournalEntry> {
    let whole = if repeats { 1 } else { HOPS_IN_CHECKPOINT };
    let dropped =
        BTreeSet::from_iter(run.rounds.iter().rev().skip(whole).map(|round| round.plan.number));
    let mut chosen = Vec::new();
    let mut seen = CheckpointFilter::default();
    let mut omitted = BTreeMap::<(u64, &str), u128>::new();
    for round in run.rounds.iter().filter(|round| !dropped.contains(&round.plan.number)) {
        let surplus = round.outages.len().saturating_sub(OUTAGES_IN_CHECKPOINT);
        for outage in round.outages.iter().take(surplus) {
            let Some(to) = outage.to else { continue };
            seen.omitted_outages.insert((round.plan.number, outage.probe.as_str(), outage.from));
            let counted =
                if outage.is_counted() { between(outage.from, to).as_millis() } else { 0 };
            *omitted.entry((round.plan.number, &outage.probe)).or_default() += counted;
        }
        for (probe, earlier) in &round.omitted_outages {
            *omitted.entry((round.plan.number, probe)).or_default() += earlier.as_millis();
        }
    }
    for entry in entries.iter().rev() {
        let round = run.rounds.iter().rfind(|round| round.plan.number == entry.round);
        if matches!(entry.event, Event::RoundStarted(_)) {
            for ((_, probe), millis) in
                omitted.iter().filter(|((number, _), _)| *number == entry.round)
            {
                let millis = u64::try_from(*millis).unwrap_or(u64::MAX);
                let event = Event::OutagesOmitted { probe: (*probe).to_owned(), millis };
                chosen.push(JournalEntry { event, ..*entry });
            }
        }
        if !dropped.contains(&entry.round) && seen.should_keep(entry, round) {
            let mut kept = entry.clone();
            round.inspect(|round| store_latest_inventory(&mut kept.event, round, run));
            chosen.push(kept);
        }
    }
    without_rounds(run, chosen.iter().rev(), &dropped)
}

/// Puts the round's changes to its inventory into the entry that took it, since thousands of nodes
/// may be replaced. Only the latest round still needs the nodes' names.
fn store_latest_inventory(event: &mut Event, round: &Round, run: &Run) {
    let stored = match event {
        Event::RoundStarted(plan) => plan.inventory.as_mut(),
        Event::InventoryTaken(inventory) => Some(&mut **inventory),
        _ => None,
    };
    let Some((stored, now)) = stored.zip(round.plan.inventory.as_ref()) else { return };
    let is_latest = run.rounds.last().is_some_and(|last| last.plan.number == round.plan.number);
    stored.all_nodes = now.all_nodes.as_ref().filter(|_| is_latest).cloned();
    stored.kube_system.clone_from(&now.kube_system);
}

/// The entries that record a finished run: only its header, its totals and its end.
pub fn finished_run_entries(run: &Run, entries: &[JournalEntry]) -> Vec<JournalEntry> {
    let every_round = run.rounds.iter().map(|round| round.plan.number).collect();
    let is_end = |event: &Event| matches!(event, Event::RunStarted(_) | Event::RunEnded { .. });
    let ends = entries.iter().filter(|entry| is_end(&entry.event));
    let ends: Vec<_> = ends.map(|entry| JournalEntry { round: 0, ..entry.clone() }).collect();
    without_rounds(run, &ends, &every_round)
}

/// Merges the journal's non-essential entries into a checkpoint that is ahead of the journal.
pub fn merge_journal_into_checkpoint(
    checkpoint: Vec<JournalEntry>,
    journal: Vec<JournalEntry>,
) -> Vec<JournalEntry> {
    let history = Run::replay(&journal).round_summaries();
    let kept: BTreeSet<u64> = checkpoint.iter().map(|entry| entry.round).collect();
    // Entries that this journal got after another process took over would hide a gap.
    let mut resumes =
        checkpoint.iter().filter(|entry| matches!(entry.event, Event::Resumed { .. }));
    let takeover =
        resumes.find(|resume| !journal.contains(resume)).map_or(Timestamp::MAX, |resume| resume.at);
    let observed = journal.into_iter().filter(|entry| {
        !entry.event.is_needed_for_resume() && kept.contains(&entry.round) && entry.at <= takeover
    });
    let mut observed = observed.peekable();
    let mut merged = Vec::new();
    for entry in checkpoint {
        let is_earlier = |other: &JournalEntry| (other.round, other.at) < (entry.round, entry.at);
        while let Some(earlier) = observed.next_if(|other| !merged.is_empty() && is_earlier(other))
        {
            merged.push(earlier);
        }
        merged.push(entry);
    }
    merged.extend(observed);
    insert_history_rows(&mut merged, history);
    merged
}

/// Chooses entries while walking from the newest to the oldest.
#[derive(Default)]
struct CheckpointFilter<'a> {
    omitted_outages: BTreeSet<(u64, &'a str, Timestamp)>,
    once: BTreeSet<(u64, &'static str, &'a str)>,
    /// For each leg, whether its program's latest start, and its latest end of each kind, have been kept.
    programs: BTreeSet<(u64, LegNumber, Option<ProgramOutcome>)>,
    resumes: usize,
    clock_readings: usize,
    pod_mixes: usize,
    /// Set once a `Superseded` entry is seen, which voids any earlier `RunEnded`.
    superseded: bool,
}

impl<'a> CheckpointFilter<'a> {
    fn should_keep(&mut self, entry: &'a JournalEntry, round: Option<&Round>) -> bool {
        let mut newest = |what, name| self.once.insert((entry.round, what, name));
        let is_omitted = |probe, from| self.omitted_outages.contains(&(entry.round, probe, from));
        match &entry.event {
            Event::Progress(progress) => {
                let highest = round.and_then(Round::peak_progress) == Some(*progress);
                let first = round
                    .and_then(|round| round.progress.iter().find(|step| step.value == *progress));
                highest && first.is_some_and(|first| first.at == entry.at)
            }
            Event::Component(state) => {
                round.is_some_and(|round| round.ended.is_some()) && newest("component", &state.name)
            }
            Event::PodMix { workload, mix } => {
                self.pod_mixes += 1;
                mix.other_strategy
                    || mix.original && mix.updated && newest("overlap", workload)
                    || self.pod_mixes <= POD_MIXES_IN_CHECKPOINT
            }
            Event::ProgramStarted { leg, .. } => self.programs.insert((entry.round, *leg, None)),
            Event::ProgramEnded { leg, end, .. } => {
                self.programs.insert((entry.round, *leg, Some(end.outcome)))
            }
            // `store_latest_inventory` has them all. The newest shows how far the journal had got.
            Event::InventoryChanged { .. } => self.once.insert((0, "inventory", "")),
            Event::Paused { .. } => newest("paused", ""),
            Event::Interrupted { .. } | Event::GaveUp { .. } => false,
            Event::OutagesOmitted { .. } => false,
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
            Event::OutageBegan { probe, from, .. } => !is_omitted(probe, *from),
            Event::OutageEnded { probe, to, .. } => {
                let mut outages = round.into_iter().flat_map(|round| round.outages_of(probe));
                let ended = outages.rfind(|outage| outage.to == Some(*to));
                ended.is_none_or(|outage| !is_omitted(probe, outage.from))
            }
            event => event.is_needed_for_resume(),
        }
    }
}
