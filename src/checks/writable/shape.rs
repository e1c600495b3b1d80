//! What validation tells objects apart by: which fields they have, and which choices they make.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::objects::stable_hash;

/// Maps whose keys their users choose.
const FREE_MAPS: [&str; 8] = [
    "data",
    "binaryData",
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "selector",
    "hard",
];
/// Fields whose values their users choose, and may write like a choice.
const FREE_TEXTS: [&str; 6] = ["name", "value", "key", "message", "description", "path"];
const MAX_DEPTH: usize = 10;

/// Such as `RollingUpdate` or `TCP`.
fn is_choice(text: &str) -> bool {
    text.len() <= 40
        && text.starts_with(char::is_uppercase)
        && text.chars().all(char::is_alphabetic)
}

/// FNV-1a. There is one for each field of each object, so it has to be cheap.
fn extend_hash(hash: u64, text: &str) -> u64 {
    text.bytes()
        .chain([0])
        .fold(hash, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn add_features(path: u64, key: &str, value: &Value, depth: usize, features: &mut BTreeSet<u64>) {
    features.insert(path);
    match value {
        _ if depth == 0 || FREE_MAPS.contains(&key) => {}
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
                add_features(extend_hash(path, key), key, field, depth - 1, features);
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|item| add_features(path, key, item, depth - 1, features))
        }
        Value::Bool(choice) => {
            _ = features.insert(extend_hash(path, if *choice { "true" } else { "false" }))
        }
        Value::String(text) if (is_choice(text) || key == "type") && !FREE_TEXTS.contains(&key) => {
            features.insert(extend_hash(path, text));
        }
        _ => {}
    }
}

/// Two objects of a kind have one shape if they differ only in names, numbers and free text.
pub fn shape_of(group_kind: &str, object: &Value) -> u64 {
    let root = stable_hash(group_kind);
    let mut features = BTreeSet::from([root]);
    let fields = object.as_object().into_iter().flatten();
    for (key, field) in fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")) {
        add_features(extend_hash(root, key), key, field, MAX_DEPTH, &mut features);
    }
    let metadata = &object["metadata"];
    let states =
        ["deletionTimestamp", "finalizers"].into_iter().filter(|key| metadata.get(key).is_some());
    // An apply converts the object to each version in which a manager has written it.
    let managers = metadata["managedFields"].as_array().into_iter().flatten();
    let versions = managers.filter_map(|entry| entry["apiVersion"].as_str());
    features.extend(states.chain(versions).map(|text| extend_hash(root, text)));
    features.into_iter().fold(0, |sum, feature| sum.wrapping_mul(31).wrapping_add(feature))
}
