//! The files beside the journal.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::cluster::objects::Collection;
use crate::cluster::snapshot::Snapshot;
use crate::common::redact::RedactedObject;
use crate::journal::Run;
use crate::journal::storage::OutputFolder;
use crate::report;

/// Each file's name and text.
pub type OutputFiles = Vec<(String, String)>;

pub fn report_files(run: &Run) -> OutputFiles {
    report::render_files(run).into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
}

/// For a run whose files were written before. Someone may have edited its schedule since.
pub fn reports_keeping_schedule(run: &Run, disk: &dyn OutputFolder) -> OutputFiles {
    let mut files = report_files(run);
    files.retain(|(name, _)| name != report::SCHEDULE_FILE || matches!(disk.read(name), Ok(None)));
    files
}

/// It is parsed only as it is written, since there may be thousands.
struct SavedObject<'a> {
    collection: &'a Collection,
    json: &'a str,
}

impl Serialize for SavedObject<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let object = serde_json::from_str(self.json).unwrap_or_default();
        RedactedObject::new(&self.collection.api_version(), &self.collection.kind, object)
            .serialize(to)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SavedList<'a> {
    api_version: &'a str,
    items: Vec<SavedObject<'a>>,
    kind: &'a str,
}

pub fn reports_and_snapshot(run: &Run, snapshot: &Snapshot) -> OutputFiles {
    let mut files = report_files(run);
    let mut lists = BTreeMap::<_, BTreeMap<_, _>>::new();
    for source in snapshot.sources() {
        let Some(file) = source.saved_in else { continue };
        let collection = &source.collection;
        for meta in snapshot.metadata(source) {
            let Some(json) = meta.json.as_deref() else { continue };
            let key = (&collection.kind, &meta.namespace, &meta.name);
            lists.entry(file).or_default().insert(key, SavedObject { collection, json });
        }
    }
    let simulated = run.header.simulated.is_some();
    let note = if simulated { "# Simulated: no real cluster was involved.\n" } else { "" };
    for (file, objects) in lists {
        let list =
            SavedList { api_version: "v1", items: objects.into_values().collect(), kind: "List" };
        let yaml = serde_saphyr::to_string(&list).map(|yaml| format!("{note}{yaml}"));
        files.extend(yaml.map(|yaml| (format!("snapshot/{file}.yaml"), yaml)));
    }
    files
}

/// Tries every file, and returns the first error.
pub fn write_files(disk: &dyn OutputFolder, files: OutputFiles) -> Result<(), String> {
    let mut result = Ok(());
    for (name, text) in files {
        let describe = |error| format!("cannot write {name} in {}: {error}", disk.describe());
        result = result.and(disk.replace(&name, text.as_bytes()).map_err(describe));
    }
    result
}

pub fn write_or_warn(disk: &dyn OutputFolder, files: OutputFiles) {
    if let Err(why) = write_files(disk, files) {
        tracing::warn!("{why}");
    }
}
