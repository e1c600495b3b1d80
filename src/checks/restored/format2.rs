//! Reads the record that format 2 kept in `.checks/restored.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::fields::first_depth_within;
use super::record::{FieldOwner, FieldRecord, KindRecord, ObjectRecord, StateRecord};

#[derive(Deserialize)]
pub struct Format2Memory {
    record: Record,
}

#[derive(Deserialize)]
struct Record {
    key_hash: u64,
    served: BTreeSet<String>,
    /// By `KIND.GROUP`, and then by namespace.
    lists: BTreeMap<String, BTreeMap<String, List>>,
    autoscaled: BTreeSet<String>,
    paths: BTreeMap<Box<str>, u32>,
}

#[derive(Deserialize)]
struct List {
    kind: String,
    api_version: String,
    objects: BTreeMap<String, Object>,
}

#[derive(Deserialize)]
struct Object {
    uid: u64,
    of_platform: bool,
    fields: Vec<(u32, u64)>,
}

/// The depth at which format 2 would have recorded this content.
pub fn format_2_depth(content: &Value) -> u8 {
    first_depth_within(content, &[8, 4, 2], 200).unwrap_or(1)
}

impl From<Object> for ObjectRecord {
    fn from(Object { uid, of_platform, fields }: Object) -> Self {
        let fields =
            fields.into_iter().map(|(path, hash)| FieldRecord::new(path, hash, FieldOwner::Other));
        Self {
            uid,
            is_of_platform: of_platform,
            author: u32::MAX,
            fields: fields.collect(),
            ..Self::default()
        }
    }
}

impl From<Format2Memory> for StateRecord {
    fn from(Format2Memory { record }: Format2Memory) -> Self {
        let convert = |lists: BTreeMap<String, List>| {
            let only_in = (!lists.contains_key("")).then(|| lists.keys().cloned().collect());
            let mut converted = KindRecord { only_in, ..KindRecord::default() };
            for (namespace, List { kind, api_version, objects }) in lists {
                (converted.kind, converted.api_version) = (kind, api_version);
                let objects = objects
                    .into_iter()
                    .map(|(name, object)| (format!("{namespace}/{name}").into(), object.into()));
                converted.objects.extend(objects);
            }
            KindRecord { has_objects: !converted.objects.is_empty(), ..converted }
        };
        let Record { key_hash, served, lists, autoscaled, paths } = record;
        let kinds =
            lists.into_iter().map(|(group_kind, lists)| (group_kind, convert(lists))).collect();
        Self {
            key_hash,
            served,
            kinds,
            autoscaled,
            names: paths,
            is_format_2: true,
            ..Self::default()
        }
    }
}
