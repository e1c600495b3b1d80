//! What a cluster held at one time. It has a keyed hash of each field, and no content.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::RecordScope;
use super::scope::{is_ephemeral, strip_bookkeeping};
use crate::platforms;

/// An object with more fields is recorded by coarser ones.
const MAX_FIELDS: usize = 200;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StateRecord {
    /// Tells whether two records were made with one key.
    pub key_hash: u64,
    /// Each resource that was served, as `GROUP/VERSION/RESOURCE`.
    pub served: BTreeSet<String>,
    /// By `KIND.GROUP`, and then by namespace.
    pub lists: BTreeMap<String, BTreeMap<String, ListRecord>>,
    /// Each workload that an autoscaler sizes, as `KIND/NAMESPACE/NAME`.
    pub autoscaled: BTreeSet<String>,
    /// The number of each field's path. Most objects share them.
    pub paths: BTreeMap<String, u32>,
}

impl StateRecord {
    pub fn list(&self, group_kind: &str, namespace: &str) -> Option<&ListRecord> {
        self.lists.get(group_kind)?.get(namespace)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ListRecord {
    pub kind: String,
    pub api_version: String,
    /// Why the server could not list them.
    pub error: Option<String>,
    pub objects: BTreeMap<String, ObjectRecord>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ObjectRecord {
    pub uid: u64,
    /// Whether it is part of the platform's release, which may remove it.
    pub of_platform: bool,
    /// The number of a path, and the hash of what is there.
    pub fields: Box<[(u32, u64)]>,
}

pub struct StateRecorder<'a> {
    scope: &'a RecordScope,
    key: &'a str,
    pub record: StateRecord,
}

/// Adds each field down to `depth` to `all`, with its path.
fn flatten<'a>(path: String, value: &'a Value, depth: usize, all: &mut Vec<(String, &'a Value)>) {
    let unique_names = |items: &'a [Value]| {
        let names = items.iter().map(|item| item["name"].as_str()).collect::<Option<Vec<_>>>()?;
        (!names.is_empty() && BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
    };
    match value {
        Value::Object(below) if depth > 0 && !below.is_empty() => {
            let joint = if path.is_empty() { "" } else { "." };
            for (key, field) in below {
                flatten(format!("{path}{joint}{key}"), field, depth - 1, all);
            }
        }
        Value::Array(items)
            if depth > 0
                && let Some(names) = unique_names(items) =>
        {
            for (name, item) in names.into_iter().zip(items) {
                flatten(format!("{path}[{name}]"), item, depth - 1, all);
            }
        }
        _ => all.push((path, value)),
    }
}

impl<'a> StateRecorder<'a> {
    /// A record that is to be compared with `earlier` numbers its paths in the same way.
    pub fn new(scope: &'a RecordScope, key: &'a str, earlier: Option<&StateRecord>) -> Self {
        let paths = earlier.map(|record| record.paths.clone()).unwrap_or_default();
        let mut recorder =
            Self { scope, key, record: StateRecord { paths, ..StateRecord::default() } };
        recorder.record.key_hash = recorder.hash(&Value::Null);
        recorder
    }

    fn hash(&self, value: &Value) -> u64 {
        let hash = Sha256::new().chain_update(self.key).chain_update(value.to_string()).finalize();
        hash.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    /// Returns its name and its record, unless it is left out. One that is in the `earlier` list is kept
    /// even if a controller has adopted it since.
    pub fn record_object(
        &mut self,
        kind: &str,
        mut object: Value,
        earlier: Option<&ListRecord>,
    ) -> Option<(String, ObjectRecord)> {
        let metadata = &object["metadata"];
        let name = metadata["name"].as_str()?.to_owned();
        let namespace = metadata["namespace"].as_str().unwrap_or_default();
        let target = &object["spec"]["scaleTargetRef"];
        if let Some((kind, name)) = target["kind"].as_str().zip(target["name"].as_str()) {
            self.record.autoscaled.insert(format!("{kind}/{namespace}/{name}"));
        }
        // One that is being deleted is as good as gone.
        let is_going = metadata["deletionTimestamp"].is_string();
        let is_known = earlier.is_some_and(|list| list.objects.contains_key(&name));
        if is_going
            || !is_known && is_ephemeral(&object)
            || self.scope.ignores(kind, namespace, Some(&name))
        {
            return None;
        }
        let mut annotations = metadata["annotations"].as_object().into_iter().flatten();
        let of_platform = annotations.any(|(key, _)| {
            platforms::apis().any(|api| key.starts_with(api.details().release_annotations))
        });
        let uid = self.hash(&metadata["uid"]);
        strip_bookkeeping(&mut object);
        let mut fields = Vec::new();
        for depth in [8, 4, 2, 1] {
            if fields.is_empty() || fields.len() > MAX_FIELDS {
                fields.clear();
                flatten(String::new(), &object, depth, &mut fields);
            }
        }
        let field = |(path, value)| {
            let next = u32::try_from(self.record.paths.len()).unwrap_or(u32::MAX);
            let hash = self.hash(value);
            (*self.record.paths.entry(path).or_insert(next), hash)
        };
        let fields = fields.into_iter().map(field).collect();
        Some((name, ObjectRecord { uid, of_platform, fields }))
    }
}
