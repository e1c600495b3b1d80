//! `--from`: saved objects in place of a cluster.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use super::command::{CommandError, CommandResult};
use super::terminal;
use crate::cli::dump;
use crate::cluster::objects::Collection;
use crate::cluster::snapshot::{ReadError, Snapshot, Source};

pub struct SavedObjects(pub dump::Dump);

/// Whether a list of `source` would have had this object of its kind.
fn selects(source: &Source, object: &Value) -> bool {
    let Collection { namespace, name, labels, .. } = source.collection.clone();
    let metadata = &object["metadata"];
    // The selectors of these sources are a single `key` or `key=value`.
    let labelled = labels.is_none_or(|it| match it.split_once('=') {
        Some((key, value)) => metadata["labels"][key] == value,
        None => metadata["labels"].get(&it).is_some(),
    });
    labelled
        && namespace.is_none_or(|namespace| metadata["namespace"] == namespace)
        && name.is_none_or(|name| metadata["name"] == name)
}

impl SavedObjects {
    pub fn read(paths: &[PathBuf], kinds: &[&str]) -> CommandResult<Self> {
        let dump = dump::read(paths, |kind| kinds.contains(&kind)).map_err(CommandError::usage)?;
        dump.warnings.iter().for_each(|line| terminal::warn(line));
        Ok(Self(dump))
    }

    /// One at a time, since all of them at once might not fit in memory.
    pub fn of_kind(&self, wanted: &str) -> impl Iterator<Item = Value> {
        let of_kind = self.0.objects.iter().filter(move |(kind, _)| kind == wanted);
        of_kind.filter_map(|(_, json)| serde_json::from_str(json).ok())
    }

    /// A source that the files do not have stays unread, which is not the same as empty.
    pub fn snapshot(&self, sources: &[Source]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (source, kind) in sources.iter().map(|it| (it, &*it.collection.kind)) {
            let (mut objects, mut unreadable) = (Vec::new(), None);
            for saved in self.of_kind(kind).filter(|saved| selects(source, saved)) {
                let name = &saved["metadata"]["name"];
                match source.parse(&saved.to_string()) {
                    Ok(object) => objects.push(object),
                    Err(error) => unreadable = Some(format!("{name}: {error}")),
                }
            }
            // Saved nodes of which none has this role show that there is none.
            if !objects.is_empty() || kind == "Node" && self.of_kind(kind).next().is_some() {
                snapshot.replace(source, objects, "");
            }
            if let Some(message) = unreadable {
                let error =
                    ReadError { since: Timestamp::UNIX_EPOCH, denied: false, ours: false, message };
                snapshot.set_read_error(source, error);
            }
        }
        snapshot
    }
}
