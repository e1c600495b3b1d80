//! The files beside the journal.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::journal::OutputFolder;
use crate::objects::Collection;
use crate::report;
use crate::snapshot::Snapshot;
use crate::state::Run;
use crate::text::without_tokens;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Each file's name and text.
pub type OutputFiles = Vec<(String, String)>;

pub fn reports(run: &Run) -> OutputFiles {
    report::files(run).into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
}

/// For a run whose files were written before. Someone may have edited its schedule since.
pub fn reports_again(run: &Run, disk: &dyn OutputFolder) -> OutputFiles {
    let mut files = reports(run);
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
        let mut object =
            Value::Object(serde_json::from_str(&without_tokens(self.json)).unwrap_or_default());
        // Items of a list come without these.
        object["apiVersion"] = self.collection.api_resource().api_version.into();
        object["kind"] = self.collection.kind.clone().into();
        redact(&mut object);
        object.serialize(to)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SavedList<'a> {
    api_version: &'a str,
    items: Vec<SavedObject<'a>>,
    kind: &'a str,
}

pub fn everything(run: &Run, snapshot: &Snapshot) -> OutputFiles {
    let mut files = reports(run);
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

/// Drops the places where people put credentials: a container's environment, arguments and probes, and
/// kubectl's copy of them all.
fn redact(object: &mut Value) {
    let mut keep_only = |pointer: &str, keep: fn(&str) -> bool| match object.pointer_mut(pointer) {
        Some(Value::Object(fields)) => fields.retain(|key, _| keep(key)),
        Some(Value::Array(items)) => items
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|it| it.retain(|key, _| keep(key))),
        _ => {}
    };
    keep_only("/metadata", |key| key != "managedFields");
    keep_only("/metadata/annotations", |key| key != LAST_APPLIED);
    for list in ["/spec/template/spec/containers", "/spec/template/spec/initContainers"] {
        keep_only(list, |key| matches!(key, "name" | "image"));
    }
}

/// Tries every file, and returns the first error.
pub fn write(disk: &dyn OutputFolder, files: OutputFiles) -> Result<(), String> {
    let mut result = Ok(());
    for (name, text) in files {
        let describe = |error| format!("cannot write {name} in {}: {error}", disk.describe());
        result = result.and(disk.replace(&name, text.as_bytes()).map_err(describe));
    }
    result
}

pub fn write_or_warn(disk: &dyn OutputFolder, files: OutputFiles) {
    if let Err(why) = write(disk, files) {
        tracing::warn!("{why}");
    }
}
