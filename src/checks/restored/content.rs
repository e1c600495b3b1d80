//! What someone has put in an object, without what the server and the tools keep for themselves.

use serde_json::{Map, Value};

/// The starts of the annotations that controllers and tools keep for themselves.
const BOOKKEEPING: [&str; 9] = [
    "upheaval.dev/",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/",
    "kubernetes.io/change-cause",
    "autoscaling.alpha.kubernetes.io/",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
];

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Map::is_empty)
}

fn copy_fields(value: &Value, is_wanted: impl Fn(&str) -> bool) -> Map<String, Value> {
    let wanted = value.as_object().into_iter().flatten().filter(|(key, _)| is_wanted(key));
    wanted.map(|(key, field)| (key.clone(), field.clone())).collect()
}

fn labels_and_annotations(metadata: &Value) -> Value {
    let is_own = |key: &str| !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix));
    let maps = [
        ("annotations", copy_fields(&metadata["annotations"], is_own)),
        ("labels", copy_fields(&metadata["labels"], |_| true)),
    ];
    maps.into_iter().filter(|(_, map)| !map.is_empty()).collect()
}

/// Removes the field at `path`, and the maps that this leaves empty. A key may have dots of its own.
fn remove_field(value: &mut Value, path: &str) {
    let should_keep = |rest: Option<&str>, field: &mut Value| match rest {
        Some("") => false,
        Some(rest) if rest.starts_with(['.', '[']) => {
            remove_field(field, rest.strip_prefix('.').unwrap_or(rest));
            !is_empty(field)
        }
        _ => true,
    };
    match value {
        Value::Object(fields) => {
            fields.retain(|key, field| should_keep(path.strip_prefix(key.as_str()), field))
        }
        Value::Array(items) => items.retain_mut(|item| {
            let selector = path.strip_prefix('[').and_then(|path| path.split_once(']'));
            let selected = selector.filter(|(name, _)| *name == "*" || item["name"] == *name);
            should_keep(selected.map(|(_, rest)| rest), item)
        }),
        _ => {}
    }
}

pub fn content_of(object: &Value, ignored_fields: &[&str]) -> Value {
    let mut fields =
        copy_fields(object, |key| !matches!(key, "apiVersion" | "kind" | "status" | "metadata"));
    fields.insert("metadata".to_owned(), labels_and_annotations(&object["metadata"]));
    if let Some(versions) = object["status"].get("storedVersions") {
        fields.insert("storedVersions".to_owned(), versions.clone());
    }
    fields.retain(|_, value| !is_empty(value));
    let mut content = Value::Object(fields);
    if let Some(metadata) = content.pointer_mut("/spec/template/metadata") {
        *metadata = labels_and_annotations(metadata);
    }
    ignored_fields.iter().for_each(|path| remove_field(&mut content, path));
    content
}

/// The names in the lists whose order changes what a pod does: init containers, and variables that
/// refer to each other. Other lists of named items are compared in any order.
pub fn ordered_names(content: &Value) -> Vec<&str> {
    let refers = |item: &Value| item["value"].as_str().is_some_and(|value| value.contains("$("));
    let mut names = Vec::new();
    for (key, field) in content.as_object().into_iter().flatten() {
        let items = field.as_array().map_or(&[][..], Vec::as_slice);
        if key == "initContainers" || key == "env" && items.iter().any(refers) {
            names.extend(items.iter().filter_map(|item| item["name"].as_str()));
        }
        // Containers may be in any order too.
        let mut below = Vec::from_iter(items.iter().chain([field]).map(ordered_names));
        below.sort();
        names.extend(below.concat());
    }
    names
}
