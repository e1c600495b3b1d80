//! The files beside the journal.

use serde_json::{Value, json};

use crate::{
    drill::{
        snapshot::{SavedAs, Snapshot},
        state::Run,
    },
    journal::Disk,
    report,
};

pub type Files = Vec<(String, String)>;

pub fn reports(run: &Run) -> Files {
    report::files(run).into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
}

pub fn everything(run: &Run, snapshot: &Snapshot) -> Files {
    let mut files = reports(run);
    let mut lists = std::collections::BTreeMap::<_, std::collections::BTreeMap<_, Value>>::new();
    for source in snapshot.sources() {
        let Some(SavedAs { file, api_version, kind }) = source.saved_as() else { continue };
        for meta in snapshot.metadata(source) {
            let Some(mut object) = meta
                .wire
                .as_deref()
                .and_then(|wire| serde_json::from_str::<Value>(wire).ok())
                .filter(Value::is_object)
            else {
                continue;
            };
            // Items of a list come without these.
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            redact(&mut object);
            lists.entry(file).or_default().insert((kind, &meta.namespace, &meta.name), object);
        }
    }
    let remark = if run.header.simulated.is_some() {
        "# Simulated: no real cluster was involved.\n"
    } else {
        ""
    };
    for (file, objects) in lists {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects.into_values().collect::<Vec<_>>()});
        files.extend(
            serde_saphyr::to_string(&list)
                .map(|yaml| (format!("snapshot/{file}.yaml"), format!("{remark}{yaml}"))),
        );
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
    keep_only("/metadata/annotations", |key| {
        key != "kubectl.kubernetes.io/last-applied-configuration"
    });
    for list in ["/spec/template/spec/containers", "/spec/template/spec/initContainers"] {
        keep_only(list, |key| matches!(key, "name" | "image"));
    }
}

pub fn write(disk: &dyn Disk, files: Files) -> Result<(), String> {
    let failures = files
        .iter()
        .filter_map(|(name, text)| Some((name, disk.replace(name, text.as_bytes()).err()?)));
    match failures.collect::<Vec<_>>().first() {
        Some((name, error)) => Err(format!("cannot write {name} in {}: {error}", disk.describe())),
        None => Ok(()),
    }
}

pub fn write_or_warn(disk: &dyn Disk, files: Files) {
    if let Err(why) = write(disk, files) {
        tracing::warn!("{why}");
    }
}
