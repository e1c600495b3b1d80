//! Whether the objects of an entry are back at the versions that they had before the upgrade.
//!
//! `updated` only tells the new version from all others. So the values that it reads are recorded
//! when a round begins, and compared after the rollback.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::entry::TrackEntry;
use super::fields::FieldPath;
use super::objects::MatchedObjects;
use super::{ValueHolders, VersionsBaseline};
use crate::common::redact::{Redacted, keyed_hash};
use crate::common::saturating_u32;
use crate::common::text::join_first;

/// A field with more values than this is stored as one hash of them all.
const MAX_VALUES: usize = 64;
const MAX_PLAIN_BYTES: usize = 256;
const HASH_PREFIX: char = '#';

/// A field's name that ends in one of these holds a version.
const VERSION_NAMES: [&str; 6] = ["version", "image", "imagename", "tag", "release", "chart"];
/// A field's name that ends in one of these need never have an earlier value again.
const TRANSIENT_NAMES: [&str; 17] = [
    "generation",
    "resourceversion",
    "latestversion",
    "etag",
    "timestamp",
    "uid",
    "containerid",
    "bootid",
    "podip",
    "hostip",
    "nodename",
    "count",
    "replicas",
    "message",
    "reason",
    "phase",
    "state",
];

/// The key of the hashes of the values that may be secret.
#[derive(Debug, Clone)]
pub struct HashKey(pub String);

impl HashKey {
    /// The key to use if the cluster cannot keep one. It is never stored.
    pub fn process_local() -> Self {
        static KEY: LazyLock<String> = LazyLock::new(|| format!("{:032x}", rand::random::<u128>()));
        Self(KEY.clone())
    }

    fn hash(&self, text: &str) -> String {
        format!("{HASH_PREFIX}{}", keyed_hash::hash_with_key_id(&self.0, text.as_bytes()))
    }

    pub fn id(&self) -> String {
        self.hash("")
    }
}

pub enum VersionDifference {
    /// A version is not what it was.
    NotBack(String),
    /// Something differs that may or may not be a version, or it cannot be compared.
    Unclear(String),
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether the field is named as a version is, like `spec.version` or `spec.images.api`.
fn is_version_field(path: &FieldPath) -> bool {
    let mut keys = path.keys().rev();
    let is_version = |name: &str| ends_in(name, &VERSION_NAMES) && !ends_in(name, &TRANSIENT_NAMES);
    keys.next().is_some_and(|name| is_version(name) || name == "versions" || name == "images")
        || keys
            .next()
            .is_some_and(|above| ["version", "versions", "image", "images"].contains(&above))
}

/// Whether a good rollback may leave anything at all in this field.
fn is_not_restored(path: &FieldPath) -> bool {
    let keys = Vec::from_iter(path.keys());
    let is_identity =
        matches!(keys[..], ["metadata", "name" | "generateName" | "ownerReferences", ..]);
    is_identity
        || keys.iter().any(|key| ["conditions", "lastState"].contains(key))
        || keys.last().is_some_and(|name| ends_in(name, &TRANSIENT_NAMES))
        || keys.iter().any(|key| key.starts_with("previous"))
        || path.reads_every_item("history")
}

fn is_time_or_counter(name: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    let is_number = value.is_number() || text.parse::<u64>().is_ok();
    let names_a_time =
        ["Time", "At", "-time", "-at", "_at", "_AT"].iter().any(|end| name.ends_with(end));
    let number = value.as_u64().or_else(|| text.parse().ok());
    let is_unix_time =
        number.is_some_and(|seconds| (1_500_000_000..2_000_000_000).contains(&seconds));
    ends_in(name, &TRANSIENT_NAMES)
        || names_a_time
        || is_unix_time
        || is_number && ends_in(name, &["revision", "counter", "attempts"])
        || text.parse::<jiff::Timestamp>().is_ok()
}

/// Each lasting text, number or truth value in `value`.
fn stable_scalars<'a>(name: &str, value: &'a Value) -> Vec<&'a Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| stable_scalars(name, item)).collect(),
        Value::Object(fields) => {
            let lasting = fields.iter().filter(|(name, _)| *name != "conditions");
            lasting.flat_map(|(name, value)| stable_scalars(name, value)).collect()
        }
        _ if value.is_null() || is_time_or_counter(name, value) => Vec::new(),
        _ => vec![value],
    }
}

/// Where each kind says what it runs, whatever `updated` reads.
fn known_version_fields(entry: &TrackEntry) -> &'static [&'static str] {
    let reference = entry.reference();
    match (reference.api_version.as_str(), reference.kind.as_str()) {
        ("v1", "Pod") => &["spec.containers.*.image"],
        ("v1", "Node") => &["status.nodeInfo.kubeletVersion"],
        _ if reference.workload_kind().is_some() => &["spec.template.spec.containers.*.image"],
        _ => &[],
    }
}

/// Whether `updated` goes by this field, which someone sets, with no field named as a version to go by.
/// It then stands for the version, whatever its name or value suggests.
fn is_version_stand_in(entry: &TrackEntry, path: &FieldPath) -> bool {
    let Some(updated) = &entry.updated else { return false };
    matches!(path.keys().next(), Some("data" | "spec"))
        && updated.used_fields.get(path) == Some(&true)
        && known_version_fields(entry).is_empty()
        && !updated.used_fields.keys().any(is_version_field)
}

fn compared_fields(entry: &TrackEntry) -> Vec<FieldPath> {
    let Some(updated) = &entry.updated else { return Vec::new() };
    let used = updated.used_fields.iter();
    let used = used.filter(|(path, is_matched)| **is_matched || is_version_field(path));
    let returns = |path: &FieldPath| !is_not_restored(path) || is_version_stand_in(entry, path);
    let mut fields = Vec::from_iter(used.map(|(path, _)| path.clone()).filter(returns));
    fields.extend(known_version_fields(entry).iter().map(|path| FieldPath::from_dotted(path)));
    if !fields.iter().any(is_version_field) {
        fields.extend(["spec.version", "status.version"].map(FieldPath::from_dotted));
    }
    fields.sort();
    fields.dedup();
    fields
}

fn digest_of_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let digest =
        names.into_iter().fold(Sha256::new(), |all, name| all.chain_update(name).chain_update("/"));
    format!("{:.16x}", digest.finalize())
}

impl<'a> MatchedObjects<'a> {
    fn object_names_by_value(self, path: &FieldPath) -> BTreeMap<String, Vec<&'a str>> {
        let mut holders = BTreeMap::<_, Vec<&str>>::new();
        let is_version = is_version_field(path) || is_version_stand_in(self.entry, path);
        for object in self.all() {
            let mut found = Vec::new();
            for (name, value) in path.values_in(&object.json) {
                let is_named_by_path = path.keys().next_back() == Some(name);
                if is_version && is_named_by_path && (value.is_string() || value.is_number()) {
                    found.push(value)
                } else {
                    found.extend(stable_scalars(name, value))
                }
            }
            for value in found {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let names = holders.entry(text).or_default();
                if names.last() != Some(&object.metadata.name.as_str()) {
                    names.push(&object.metadata.name);
                }
            }
        }
        holders
    }

    /// Only what is named as a version and looks like one is stored or shown as it is.
    fn is_safe_to_show(self, path: &FieldPath, value: &str) -> bool {
        let is_of_reference = |c: char| c.is_ascii_alphanumeric() || "._+-/:@".contains(c);
        let is_image = path.keys().next_back().is_some_and(|name| ends_in(name, &["image"]));
        let numbers = value.strip_prefix('v').unwrap_or(value).split(['-', '+']).next();
        let is_numbered = numbers.is_some_and(|numbers| {
            numbers.split('.').all(|part| part.len() <= 3 && part.parse::<u16>().is_ok())
        });
        let has_login = value.contains("://") || value.contains('@') && !value.contains("@sha");
        is_version_field(path)
            && self.entry.reference().kind != "Secret"
            && (is_image || is_numbered)
            && value.len() <= MAX_PLAIN_BYTES
            && value.chars().all(is_of_reference)
            && !has_login
            && Redacted::new(value) == value
    }

    fn digest_of_object_names(self) -> String {
        digest_of_names(self.all().map(|object| &*object.metadata.name))
    }

    /// `stored` gives what stands for a value.
    fn digest_names_by_value(
        holders: &BTreeMap<String, Vec<&str>>,
        key: &HashKey,
        stored: impl Fn(&str) -> String,
    ) -> BTreeMap<String, ValueHolders> {
        if holders.len() > MAX_VALUES {
            let all = Value::from_iter(holders.keys().cloned()).to_string();
            return [(key.hash(&all), ValueHolders::default())].into();
        }
        let summary = holders.iter().map(|(value, names)| {
            let count = saturating_u32(names.len());
            (stored(value), ValueHolders { count, names: digest_of_names(names.iter().copied()) })
        });
        summary.collect()
    }

    pub fn versions_baseline(self, key: &HashKey) -> VersionsBaseline {
        let mut fields = BTreeMap::new();
        for path in compared_fields(self.entry) {
            let stored = |value: &str| {
                if self.is_safe_to_show(&path, value) { value.to_owned() } else { key.hash(value) }
            };
            let holders = self.object_names_by_value(&path);
            fields.insert(path.to_string(), Self::digest_names_by_value(&holders, key, stored));
        }
        let is_hashed =
            fields.values().flat_map(BTreeMap::keys).any(|value| value.starts_with(HASH_PREFIX));
        VersionsBaseline {
            fields,
            names: self.digest_of_object_names(),
            key: is_hashed.then(|| key.id()),
        }
    }

    /// The gravest difference. `key` is the one that the baseline was made with, if that is at hand.
    pub fn compare_versions(
        self,
        before: &VersionsBaseline,
        key: Option<HashKey>,
    ) -> Option<VersionDifference> {
        let has_same_names = before.names == self.digest_of_object_names();
        let mut unclear = None;
        for path in compared_fields(self.entry) {
            let Some(then) = before.fields.get(&path.to_string()) else { continue };
            if key.is_none() && then.keys().any(|value| value.starts_with(HASH_PREFIX)) {
                unclear = Some(format!(
                    "{path} cannot be compared with what it was, because its hash key was lost when the drill restarted: let the drill create and read Secret upheaval/upheaval-hash-key"
                ));
                continue;
            }
            let key = key.clone().unwrap_or_else(HashKey::process_local);
            match self.describe_change(&path, then, has_same_names, &key) {
                Some(change) if is_version_field(&path) && !then.is_empty() => {
                    return Some(VersionDifference::NotBack(change));
                }
                Some(change) => {
                    unclear = Some(format!(
                        "{change}, so the rollback may have ended at another version: \
                         let `updated` read only fields that a rollback restores"
                    ))
                }
                None => {}
            }
        }
        unclear.map(VersionDifference::Unclear)
    }

    fn describe_change(
        self,
        path: &FieldPath,
        then: &BTreeMap<String, ValueHolders>,
        has_same_names: bool,
        key: &HashKey,
    ) -> Option<String> {
        let stored =
            |value: &str| if then.contains_key(value) { value.to_owned() } else { key.hash(value) };
        let holders = self.object_names_by_value(path);
        let now = Self::digest_names_by_value(&holders, key, stored);
        // Objects that were replaced can only be counted, and there may be more of them now.
        let is_restored = |(value, before): (&String, &ValueHolders)| {
            now.get(value).is_some_and(|after| {
                if has_same_names { after == before } else { after.count >= before.count }
            })
        };
        if now.len() == then.len() && then.iter().all(is_restored) {
            return None;
        }
        let earlier = then
            .keys()
            .map(|value| if value.starts_with(HASH_PREFIX) { "another value" } else { value });
        let mut earlier = Vec::from_iter(earlier);
        earlier.dedup();
        let earlier =
            if earlier.is_empty() { "absent".to_owned() } else { join_first(&earlier, 3, " or ") };
        Some(match holders.iter().find(|(value, _)| !then.contains_key(&stored(value))) {
            Some((value, names)) if self.is_safe_to_show(path, value) => {
                format!("{path} of {} is {value}, and was {earlier}", join_first(names, 3, ", "))
            }
            Some((_, names)) => {
                format!("{path} of {} is not what it was", join_first(names, 3, ", "))
            }
            None => format!("{path} was {earlier}, and not every object has its own value back"),
        })
    }
}
