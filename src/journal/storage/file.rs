//! Reads and writes the lines of the journal's file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;

use super::folder::none_if_not_found;
use super::{FILE, OutputFolder};
use crate::journal::{Event, FORMAT, JournalEntry, Run};

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error(
        "has format version {0}, and this upheaval reads up to {FORMAT}: use the newer upheaval that wrote it"
    )]
    Newer(u64),
    #[error(
        "has a kind of entry (number {0}) that this upheaval does not know: use the newer upheaval that wrote it"
    )]
    UnknownEntry(u64),
    #[error(
        "is damaged at line {line} ({cause}): move it away, and a run under way resumes from the cluster"
    )]
    Damaged { line: usize, cause: String },
}

/// Refuses a newer format. Only the version is parsed, since everything else may have changed.
pub fn refuse_newer_format(document: &[u8]) -> Result<(), JournalError> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u64,
    }
    match serde_json::from_slice(document) {
        Ok(Versioned { format }) if format > FORMAT.into() => Err(JournalError::Newer(format)),
        _ => Ok(()),
    }
}

/// An entry that is not understood may change the verdict, so it is never skipped.
pub fn refuse_unknown_entries(entries: &[JournalEntry]) -> Result<(), JournalError> {
    let unknown = entries.iter().find(|entry| matches!(entry.event, Event::Unknown));
    unknown.map_or(Ok(()), |entry| Err(JournalError::UnknownEntry(entry.seq)))
}

/// Skips an unparsable last line with no newline, since a crash cut that line short.
fn for_each_entry(
    mut lines: impl BufRead,
    mut take: impl FnMut(JournalEntry),
) -> Result<(), JournalError> {
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if lines.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if number == 1 {
            refuse_newer_format(&line)?;
        }
        let damaged = |cause: String| JournalError::Damaged { line: number, cause };
        let is_in_place =
            |entry: &JournalEntry| (number == 1) == matches!(entry.event, Event::RunStarted(_));
        match serde_json::from_slice(&line) {
            Ok(entry) if is_in_place(&entry) => {
                refuse_unknown_entries(std::slice::from_ref(&entry))?;
                take(entry);
            }
            Ok(_) => return Err(damaged("a journal has one header, on its first line".to_owned())),
            Err(_) if !line.ends_with(b"\n") || line.trim_ascii().is_empty() => {}
            Err(error) => return Err(damaged(error.to_string())),
        }
    }
    Ok(())
}

pub fn parse(bytes: &[u8]) -> Result<Vec<JournalEntry>, JournalError> {
    let mut entries = Vec::new();
    for_each_entry(bytes, |entry| entries.push(entry)).map(|()| entries)
}

/// Holds one line at a time. `None` if the file is missing or has no entry.
pub fn replay_file(path: &Path) -> Result<Option<Run>, JournalError> {
    let Some(file) = none_if_not_found(File::open(path))? else { return Ok(None) };
    let mut run = None::<Run>;
    for_each_entry(BufReader::new(file), |entry| run.get_or_insert_default().apply(&entry))?;
    Ok(run)
}

/// Empty when the folder has no journal.
pub fn read(folder: &dyn OutputFolder) -> Result<Vec<JournalEntry>, JournalError> {
    parse(&folder.read(FILE)?.unwrap_or_default())
}

pub(super) fn encode_json_lines(entries: &[JournalEntry]) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut bytes, entry)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}
