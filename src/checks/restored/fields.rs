//! An object field by field, each with the managers that own it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

use crate::cluster::objects::{FieldManager, is_deployment_tool};

/// An object with more fields is recorded by coarser ones.
const MAX_FIELDS: usize = 1000;
const DEPTHS: [u8; 3] = [12, 4, 2];

pub struct ObjectManagers<'a>(Vec<FieldManager<'a>>);

/// A manager, and the part of its `fieldsV1` that describes the current field.
pub type Owner<'a> = (FieldManager<'a>, &'a Value);

impl<'a> ObjectManagers<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self(
            FieldManager::all_in(object)
                .filter(|manager| manager.subresource != "status")
                .collect(),
        )
    }

    /// The tool that deploys the object, or else the manager that has left it alone the longest.
    pub fn author(&self) -> &'a str {
        let rank = |manager: &&FieldManager<'a>| {
            (Reverse(is_deployment_tool(manager.name)), Reverse(manager.is_apply), manager.time)
        };
        self.0.iter().min_by_key(rank).map_or("", |manager| manager.name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Calls `visit` with the path, the value and the owners of each field down to `depth`.
    pub fn walk(&self, content: &Value, depth: u8, visit: &mut impl FnMut(&str, &Value, &[Owner])) {
        let owners = self.0.iter().filter(|manager| !is_whole_field(manager.fields));
        let owners = Vec::from_iter(owners.map(|manager| (*manager, manager.fields)));
        walk_below(&mut String::new(), content, depth, &owners, visit);
    }
}

fn is_whole_field(set: &Value) -> bool {
    set.as_object().is_some_and(serde_json::Map::is_empty)
}

/// The owners of one field of a map, or one item of a list. An atomic value has no entries for its parts.
fn owners_below<'a>(
    owners: &[Owner<'a>],
    find: impl Fn(&'a Value) -> Option<&'a Value>,
) -> Vec<Owner<'a>> {
    let named =
        Vec::from_iter(owners.iter().filter_map(|(manager, set)| Some((*manager, find(set)?))));
    if named.is_empty() {
        owners.iter().filter(|(_, set)| is_whole_field(set)).copied().collect()
    } else {
        named
    }
}

/// `fieldsV1` names an item by its keys, as in `k:{"port":53,"protocol":"UDP"}`.
fn find_item<'a>(set: &'a Value, item: &Value) -> Option<&'a Value> {
    set.get(format!(r#"k:{{"name":{}}}"#, item["name"])).or_else(|| {
        let others =
            set.as_object()?.iter().filter(|(entry, _)| !entry.starts_with(r#"k:{"name":"#));
        others.into_iter().find_map(|(entry, below)| {
            let keys: Value = serde_json::from_str(entry.strip_prefix("k:")?).ok()?;
            keys.as_object()?.iter().all(|(key, value)| item[key] == *value).then_some(below)
        })
    })
}

fn has_unique_names(items: &[Value]) -> bool {
    let names = items.iter().map(|item| item["name"].as_str()).collect::<Option<BTreeSet<_>>>();
    names.is_some_and(|names| !names.is_empty() && names.len() == items.len())
}

fn walk_below(
    path: &mut String,
    value: &Value,
    depth: u8,
    owners: &[Owner],
    visit: &mut impl FnMut(&str, &Value, &[Owner]),
) {
    let length = path.len();
    match value {
        Value::Object(below) if depth > 0 && (length == 0 || !below.is_empty()) => {
            for (key, field) in below {
                let entry = format!("f:{key}");
                path.extend([if length == 0 { "" } else { "." }, key]);
                walk_below(
                    path,
                    field,
                    depth - 1,
                    &owners_below(owners, |set| set.get(&entry)),
                    visit,
                );
                path.truncate(length);
            }
        }
        Value::Array(items) if depth > 0 && has_unique_names(items) => {
            for item in items {
                let _ = write!(path, "[{}]", item["name"].as_str().unwrap_or_default());
                walk_below(
                    path,
                    item,
                    depth - 1,
                    &owners_below(owners, |set| find_item(set, item)),
                    visit,
                );
                path.truncate(length);
            }
        }
        _ => visit(path, value, owners),
    }
}

fn count_fields(value: &Value, depth: u8) -> usize {
    match value {
        Value::Object(below) if depth > 0 && !below.is_empty() => {
            below.values().map(|field| count_fields(field, depth - 1)).sum()
        }
        Value::Array(items) if depth > 0 && has_unique_names(items) => {
            items.iter().map(|item| count_fields(item, depth - 1)).sum()
        }
        _ => 1,
    }
}

/// The first of `depths` at which the content has no more than `limit` fields.
pub fn first_depth_within(content: &Value, depths: &[u8], limit: usize) -> Option<u8> {
    depths.iter().copied().find(|depth| count_fields(content, *depth) <= limit)
}

/// At depth 2 each key of a Secret or a ConfigMap is still a field, however many there are.
pub fn depth_to_record(content: &Value) -> u8 {
    first_depth_within(content, &DEPTHS, MAX_FIELDS).unwrap_or(2)
}

/// The key of a Secret or a ConfigMap that the path stands for.
pub fn data_key(path: &str) -> Option<&str> {
    path.strip_prefix("data.").or(path.strip_prefix("binaryData."))
}
