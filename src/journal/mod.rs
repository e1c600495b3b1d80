//! The journal: one JSON entry a line. It is also kept in memory, so a drill outlives its disk.

mod background;
mod disk;

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;

pub use self::{
    background::BackgroundFolder,
    disk::{Disk, Folder},
};
use crate::drill::state::{Entry, Event, FORMAT, Round, Run, surplus_rounds, without_rounds};

pub const FILE: &str = "journal.jsonl";
/// Old rounds go sooner than `repeat.keep` says, rather than let the journal pass this.
const LARGEST: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error(
        "has format version {0}, and this upheaval reads up to {FORMAT}: use the newer upheaval that wrote it"
    )]
    Newer(u64),
    #[error(
        "is damaged at line {line} ({cause}): move it away, and a run under way resumes from the cluster"
    )]
    Damaged { line: usize, cause: String },
}

/// Looks at nothing but the version, since the rest of a newer format may be anything.
pub fn check_format(document: &[u8]) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    match serde_json::from_slice(document) {
        Ok(Versioned { format }) if format > FORMAT.into() => Err(Error::Newer(format)),
        _ => Ok(()),
    }
}

/// A last line without its end is one that a crash cut short, and is left out.
pub fn parse(bytes: &[u8]) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    for (index, line) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
        if index == 0 {
            check_format(line)?;
        }
        let damaged = |cause: String| Error::Damaged { line: index + 1, cause };
        match serde_json::from_slice::<Entry>(line) {
            Ok(entry) if (index == 0) == matches!(entry.event, Event::RunStarted(_)) => {
                entries.push(entry)
            }
            Ok(_) => return Err(damaged("a journal has one header, on its first line".to_owned())),
            Err(_) if !line.ends_with(b"\n") || line.trim_ascii().is_empty() => {}
            Err(error) => return Err(damaged(error.to_string())),
        }
    }
    Ok(entries)
}

/// Empty when the folder has no journal.
pub fn read(disk: &dyn Disk) -> Result<Vec<Entry>, Error> {
    parse(&disk.read(FILE)?.unwrap_or_default())
}

fn encode<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut bytes, entry)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

pub struct Journal {
    disk: Arc<dyn Disk>,
    entries: Vec<Entry>,
    run: Run,
    /// Of the last entry that a resume needs.
    essential: u64,
    /// Why the file lacks entries. Nothing is appended to it until it has been written anew.
    behind: Option<String>,
}

impl Journal {
    /// Takes up `entries`, and writes the file anew, which mends a torn line.
    pub fn open(disk: Arc<dyn Disk>, entries: Vec<Entry>) -> Self {
        let essential = entries.iter().map(|entry| entry.seq).max().unwrap_or(0);
        let mut journal =
            Self { disk, run: Run::replay(&entries), entries, essential, behind: None };
        journal.rewrite();
        journal
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn essential_seq(&self) -> u64 {
        self.essential
    }

    pub fn trouble(&self) -> Option<&str> {
        self.behind.as_deref()
    }

    pub fn fall_behind(&mut self, error: &std::io::Error) {
        self.behind = Some(format!("cannot write to {}: {error}", self.disk.describe()));
    }

    pub fn append(&mut self, at: Timestamp, event: Event) -> Entry {
        let seq =
            self.entries.last().map_or(0, |last| last.seq).max(self.essential).saturating_add(1);
        let round = match &event {
            Event::RoundStarted(plan) => plan.number,
            _ => self.run.rounds.last().map_or(0, |round| round.plan.number),
        };
        // Operators in flight raise the peak after a rollback, and it is not seen twice.
        let new_peak = |round: &Round| matches!(event, Event::Progress(now) if round.rollback().is_some() && round.peak().is_some_and(|peak| now.updated > peak.updated));
        if event.is_essential() || self.run.current().is_some_and(new_peak) {
            self.essential = seq;
        }
        let entry = Entry { seq, at, round, event };
        self.run.apply(&entry);
        self.entries.push(entry.clone());
        if self.behind.is_none()
            && let Err(error) = encode([&entry]).and_then(|line| self.disk.append(FILE, &line))
        {
            self.fall_behind(&error);
        }
        entry
    }

    /// Returns the size of the file.
    pub fn rewrite(&mut self) -> usize {
        let written = encode(&self.entries)
            .and_then(|bytes| self.disk.replace(FILE, &bytes).map(|()| bytes.len()));
        self.behind = None;
        written.inspect_err(|error| self.fall_behind(error)).unwrap_or(0)
    }

    /// Folds old rounds into totals until at most `keep` remain, and the file is within its limit.
    pub fn prune(&mut self, mut keep: usize) {
        loop {
            let dropped: BTreeSet<u64> = surplus_rounds(&self.run, keep);
            if !dropped.is_empty() {
                self.entries = without_rounds(&self.run, &self.entries, &dropped);
                let Run { resumed, blind, paused, .. } = std::mem::take(&mut self.run);
                self.run = Run { resumed, blind, paused, ..Run::replay(&self.entries) };
            }
            if self.rewrite() <= LARGEST || self.run.rounds.len() <= 1 {
                return;
            }
            keep = self.run.rounds.len() - 1;
        }
    }
}
