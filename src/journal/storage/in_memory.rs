//! The journal of a running drill: its entries, the run that they replay to, and its file.

use std::slice::from_ref;
use std::sync::Arc;

use jiff::Timestamp;

use super::file::encode_json_lines;
use super::{FILE, OutputFolder};
use crate::journal::{
    Event, JournalEntry, Round, Run, insert_history_rows, last_seq, rounds_to_prune, without_rounds,
};

/// To stay below this size, the journal keeps fewer rounds than `repeat.keep` asks for.
const MAX_BYTES: usize = 16 << 20;

pub struct Journal {
    disk: Arc<dyn OutputFolder>,
    entries: Vec<JournalEntry>,
    run: Run,
    last_seq: u64,
    /// The `seq` of the last entry that a resume needs.
    essential: u64,
    /// Why the file lacks entries. Nothing is appended to the file until it has been rewritten.
    write_error: Option<String>,
}

impl Journal {
    /// Starts from `entries` and rewrites the file, which removes a partly written last line.
    pub fn open(disk: Arc<dyn OutputFolder>, entries: Vec<JournalEntry>) -> Self {
        let essential = last_seq(&entries);
        let run = Run::replay(&entries);
        let mut journal =
            Self { disk, run, entries, last_seq: essential, essential, write_error: None };
        journal.rewrite_file();
        journal
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn entries(&self) -> &[JournalEntry] {
        &self.entries
    }

    pub fn last_seq_needed_for_resume(&self) -> u64 {
        self.essential
    }

    pub fn write_error(&self) -> Option<&str> {
        self.write_error.as_deref()
    }

    pub fn note_write_error(&mut self, error: &std::io::Error) {
        self.write_error = Some(format!("cannot write to {}: {error}", self.disk.describe()));
    }

    pub fn append(&mut self, at: Timestamp, event: Event) -> JournalEntry {
        self.last_seq = self.last_seq.saturating_add(1);
        let seq = self.last_seq;
        let round = match &event {
            Event::RoundStarted(plan) => plan.number,
            _ => self.run.rounds.last().map_or(0, |round| round.plan.number),
        };
        // Updates in flight can raise the peak after a rollback. A resumed run could not see that.
        let new_peak = |round: &Round| matches!(event, Event::Progress(now) if round.rollback().is_some() && round.peak_progress().is_some_and(|peak| now.updated > peak.updated));
        if event.is_needed_for_resume() || self.run.current_round().is_some_and(new_peak) {
            self.essential = seq;
        }
        let entry = JournalEntry { seq, at, round, event };
        self.run.apply(&entry);
        self.entries.push(entry.clone());
        if self.write_error.is_none()
            && let Err(error) =
                encode_json_lines(from_ref(&entry)).and_then(|line| self.disk.append(FILE, &line))
        {
            self.note_write_error(&error);
        }
        entry
    }

    /// Returns the size of the file.
    pub fn rewrite_file(&mut self) -> usize {
        let written = encode_json_lines(&self.entries)
            .and_then(|bytes| self.disk.replace(FILE, &bytes).map(|()| bytes.len()));
        self.write_error = None;
        written.inspect_err(|error| self.note_write_error(error)).unwrap_or(0)
    }

    /// What this process knows of the present may have come from entries that are gone.
    fn rebuild_run(&mut self) {
        let Run { resumed, unreadable, denied, paused, .. } = std::mem::take(&mut self.run);
        self.run = Run { resumed, unreadable, denied, paused, ..Run::replay(&self.entries) };
    }

    /// Makes the latest round the run's first, with no trace of the others.
    pub fn forget_earlier_rounds(&mut self) {
        let Some(Round { plan, started, .. }) = self.run.rounds.last() else { return };
        let is_header = |entry: &JournalEntry| matches!(entry.event, Event::RunStarted(_));
        self.entries.retain(|entry| entry.round == plan.number || is_header(entry));
        self.entries.first_mut().into_iter().for_each(|header| header.at = *started);
        self.rebuild_run();
        self.rewrite_file();
    }

    /// Folds old rounds into totals until at most `keep` remain, and the file is within its limit.
    pub fn prune_old_rounds(&mut self, mut keep: usize) {
        loop {
            let dropped = rounds_to_prune(&self.run, keep);
            if !dropped.is_empty() {
                self.entries = without_rounds(&self.run, &self.entries, &dropped);
                insert_history_rows(&mut self.entries, self.run.round_summaries());
                self.rebuild_run();
            }
            if self.rewrite_file() <= MAX_BYTES || self.run.rounds.len() <= 1 {
                return;
            }
            keep = self.run.rounds.len() - 1;
        }
    }
}
