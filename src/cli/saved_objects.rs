//! `--from`: saved objects in place of a cluster.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use super::command::{CommandError, CommandResult};
use super::dump::SavedObjects;
use super::{dump, terminal};
use crate::cluster::objects::Collection;
use crate::cluster::snapshot::{ReadError, Snapshot, Source};

/// Whether a list of `source` would have had this object of its kind.
fn matches_source(source: &Source, object: &Value) -> bool {
    let Collection { namespace, name, labels, .. } = source.collection.clone();
    let metadata = &object["metadata"];
    // The selectors of these sources are a single `key` or `key=value`.
    let labelled = labels.is_none_or(|selector| match selector.split_once('=') {
        Some((key, value)) => metadata["labels"][key] == value,
        None => metadata["labels"].get(&selector).is_some(),
    });
    labelled
        && namespace.is_none_or(|namespace| metadata["namespace"] == namespace)
        && name.is_none_or(|name| metadata["name"] == name)
}

/// Reads the objects of these kinds, and prints the warnings.
pub fn read(paths: &[PathBuf], kinds: &[&str]) -> CommandResult<SavedObjects> {
    let dump = dump::read(paths, |kind| kinds.contains(&kind)).map_err(CommandError::usage)?;
    dump.warnings.iter().for_each(|line| terminal::warn(line));
    Ok(dump)
}

/// A source that the files do not have stays unread, which is not the same as empty.
pub fn to_snapshot(dump: &SavedObjects, sources: &[Source]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for source in sources {
        let kind = &*source.collection.kind;
        let (mut objects, mut unreadable) = (Vec::new(), None);
        for saved in dump.values_of_kind(kind).filter(|saved| matches_source(source, saved)) {
            let name = &saved["metadata"]["name"];
            match source.parse(&saved.to_string()) {
                Ok(object) => objects.push(object),
                Err(error) => unreadable = Some(format!("{name}: {error}")),
            }
        }
        // If nodes were saved and none has this role, then the cluster has none.
        if !objects.is_empty() || kind == "Node" && dump.values_of_kind(kind).next().is_some() {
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
