//! One line of the journal, or one item of the checkpoint.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Event, format1, format2};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredEntry")]
pub struct JournalEntry {
    pub seq: u64,
    pub at: Timestamp,
    /// The latest round that had started, or 0.
    pub round: u64,
    #[serde(flatten)]
    pub event: Event,
}

pub fn last_seq(entries: &[JournalEntry]) -> u64 {
    entries.iter().map(|entry| entry.seq).max().unwrap_or(0)
}

/// Adds events to the latest round of a list that is not a `Journal` yet.
pub fn append_entries(
    entries: &mut Vec<JournalEntry>,
    at: Timestamp,
    events: impl IntoIterator<Item = Event>,
) {
    let round = entries.iter().map(|entry| entry.round).max().unwrap_or(0);
    for event in events {
        entries.push(JournalEntry { seq: last_seq(entries).saturating_add(1), at, round, event });
    }
}

/// An entry as it is stored, in any format.
#[derive(Deserialize)]
struct StoredEntry {
    seq: u64,
    at: Timestamp,
    round: u64,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl TryFrom<StoredEntry> for JournalEntry {
    type Error = serde_json::Error;

    fn try_from(stored: StoredEntry) -> serde_json::Result<Self> {
        let StoredEntry { seq, at, round, mut fields } = stored;
        format1::convert_entry(&mut fields);
        format2::convert_entry(&mut fields);
        Ok(Self { seq, at, round, event: serde_json::from_value(fields.into())? })
    }
}
