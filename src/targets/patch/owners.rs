//! Who owned a patch's fields before us, as entries of `managedFields`.

use serde_json::{Map, Value, json};

use super::paths::{leaf_values, owner_pointer, prefix_to_restore};
use crate::cluster::objects::is_our_manager;

pub fn is_ours(entry: &Value) -> bool {
    entry["manager"].as_str().is_some_and(is_our_manager)
}

/// The entries of the object's `managedFields` that own something at this path.
pub fn entries_owning<'a>(
    object: &'a Value,
    path: &[&str],
) -> impl Iterator<Item = &'a Value> + use<'a> {
    let pointer = owner_pointer(path);
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.filter(move |entry| entry["fieldsV1"].pointer(&pointer).is_some())
}

/// All the fields of our entries.
pub fn our_fields(entries: &[Value]) -> Value {
    let mut fields = json!({});
    for entry in entries.iter().filter(|entry| is_ours(entry) && entry["fieldsV1"].is_object()) {
        json_patch::merge(&mut fields, &entry["fieldsV1"]);
    }
    fields
}

/// The fields that are in both sets. An empty mapping, or the key `.`, stands for a field itself.
fn common_fields(theirs: &Value, ours: &Value) -> Option<Value> {
    let theirs = theirs.as_object()?;
    let ours = ours.as_object()?;
    let has_itself = |set: &Map<String, Value>| set.is_empty() || set.contains_key(".");
    if theirs.is_empty() || ours.is_empty() {
        return (has_itself(theirs) && has_itself(ours)).then(|| json!({}));
    }
    let in_both =
        |(key, below): (&String, _)| Some((key.clone(), common_fields(below, ours.get(key)?)?));
    let both = Map::from_iter(theirs.iter().filter_map(in_both));
    (!both.is_empty()).then(|| both.into())
}

fn entry_with_fields(entry: &Value, fields: Value) -> Option<Value> {
    let mut entry = entry.as_object()?.clone();
    entry.insert("fieldsV1".to_owned(), fields);
    Some(entry.into())
}

/// `entries` without ours. Each of the `earlier` owners gets back just what it had and we have now,
/// since two owners of one field would conflict with each other.
pub fn restore_field_owners(entries: &[Value], earlier: &[Value]) -> Vec<Value> {
    let ours = our_fields(entries);
    let mut others = Vec::from_iter(entries.iter().filter(|entry| !is_ours(entry)).cloned());
    for owner in earlier {
        let Some(fields) = common_fields(&owner["fieldsV1"], &ours) else { continue };
        let identity = ["manager", "operation", "subresource"];
        match others.iter_mut().find(|entry| identity.iter().all(|key| entry[key] == owner[key])) {
            Some(entry) => json_patch::merge(entry, &json!({"fieldsV1": fields})),
            // The server drops an entry that has lost all its fields.
            None => others.extend(entry_with_fields(owner, fields)),
        }
    }
    others
}

/// Each entry, cut down to what `merge` replaces in `object`.
pub fn owners_of_replaced_fields(entries: &[Value], merge: &Value, object: &Value) -> Vec<Value> {
    let cut_down = |entry: &Value| {
        let mut fields = json!({});
        for (path, _) in leaf_values(merge) {
            let keys = prefix_to_restore(object, &path).iter().map(|key| format!("f:{key}"));
            let keys = Vec::from_iter(keys);
            if let Some(owned) = keys.iter().try_fold(&entry["fieldsV1"], |set, key| set.get(key)) {
                let nested = keys.iter().rfold(owned.clone(), |inner, key| json!({key: inner}));
                json_patch::merge(&mut fields, &nested);
            }
        }
        if fields == json!({}) { None } else { entry_with_fields(entry, fields) }
    };
    entries.iter().filter_map(cut_down).collect()
}
