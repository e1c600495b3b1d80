//! A pod template field by field, so that two can be compared without what other controllers add.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::FIELD_MANAGER;

/// A hash of a field's path, such as that of one container's variable. It is part of the stored format.
pub type FieldId = u32;

/// A field whose only job is to make new pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RolloutTrigger {
    /// As `kubectl rollout restart` sets it.
    RestartTime,
    /// As Reloader, or a chart's `checksum/config`, sets it.
    ConfigHash,
}

#[derive(Debug, Clone, Copy)]
pub struct TemplateField {
    /// Of the path and the value.
    pub hash: u64,
    /// The same, without the digest that a webhook may have put after an image's tag.
    pub unpinned_hash: u64,
    pub trigger: Option<RolloutTrigger>,
    /// Whether it is an annotation that the workload's creator wrote, or upheaval.
    pub is_own_annotation: bool,
}

#[derive(Debug, Clone, Default)]
pub struct TemplateFields(pub BTreeMap<FieldId, TemplateField>);

pub fn stable_hash(text: &str) -> u64 {
    Sha256::digest(text).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// An image that has only a digest is returned whole.
pub fn without_digest(image: &str) -> &str {
    let name = image.split_once('@').map_or(image, |(name, _)| name);
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    if has_tag { name } else { image }
}

impl RolloutTrigger {
    /// For an annotation or a label.
    pub fn from_metadata(name: &str, value: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let digits = value.strip_prefix("sha256:").unwrap_or(value);
        let is_hash = digits.len() >= 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        // A name such as `restart-policy` or `reloader.stakater.com/auto` is that of a setting.
        let tells_of = |deed: &str| name.ends_with(deed) || name.contains(&format!("{deed}ed"));
        let names_hash = name.contains("hash") || name.contains("checksum");
        if tells_of("restart") || value.parse::<Timestamp>().is_ok() {
            Some(Self::RestartTime)
        } else if is_hash || names_hash || tells_of("reload") {
            Some(Self::ConfigHash)
        } else {
            None
        }
    }

    /// A program may read any other hash, such as `ADMIN_PASSWORD_HASH`.
    pub fn from_variable(name: &str) -> Option<Self> {
        let is_hash = (name.ends_with("HASH") || name.ends_with("CHECKSUM"))
            && ["CONF", "SETTINGS", "SECRET"].iter().any(|source| name.contains(source));
        (is_hash || name.starts_with("STAKATER_")).then_some(Self::ConfigHash)
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn named_items(list: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| (item["name"].as_str().unwrap_or_default(), item))
}

/// The template's annotations that belong to us, or to the manager that wrote the selector. A selector
/// never changes, so that manager made the workload.
fn own_annotations(workload: &Value) -> BTreeSet<&str> {
    let managers = workload["metadata"]["managedFields"].as_array().into_iter().flatten();
    let own = managers.filter(|entry| {
        entry["fieldsV1"]["f:spec"].get("f:selector").is_some()
            || entry["manager"].as_str().is_some_and(|name| name.starts_with(FIELD_MANAGER))
    });
    let keys = own.flat_map(|entry| {
        entries(&entry["fieldsV1"]["f:spec"]["f:template"]["f:metadata"]["f:annotations"])
    });
    keys.filter_map(|(key, _)| key.strip_prefix("f:")).collect()
}

impl TemplateFields {
    pub fn from_workload(workload: &Value) -> Self {
        Self::new(&workload["spec"]["template"], &own_annotations(workload))
    }

    pub fn from_template(template: &Value) -> Self {
        Self::new(template, &BTreeSet::new())
    }

    fn new(template: &Value, own_annotations: &BTreeSet<&str>) -> Self {
        let mut fields = Self::default();
        for map in ["labels", "annotations"] {
            for (name, value) in entries(&template["metadata"][map]) {
                let text = value.as_str().unwrap_or_default();
                let field = fields.add(&format!("{map}/{name}"), value);
                field.trigger = RolloutTrigger::from_metadata(name, text);
                field.is_own_annotation = map == "annotations" && own_annotations.contains(name);
            }
        }
        for (key, value) in entries(&template["spec"]) {
            match key {
                "containers" | "initContainers" => named_items(value)
                    .for_each(|(name, item)| fields.add_container(&format!("{key}/{name}"), item)),
                "volumes" => named_items(value)
                    .for_each(|(name, item)| _ = fields.add(&format!("{key}/{name}"), item)),
                _ => _ = fields.add(key, value),
            }
        }
        fields
    }

    fn add_container(&mut self, path: &str, container: &Value) {
        for (key, value) in entries(container) {
            let path = format!("{path}/{key}");
            match (key, value.as_str()) {
                ("env", _) => {
                    for (name, variable) in named_items(value) {
                        self.add(&format!("{path}/{name}"), variable).trigger =
                            RolloutTrigger::from_variable(name);
                    }
                }
                ("image", Some(image)) => {
                    let unpinned = Value::from(without_digest(image));
                    self.add(&path, value).unpinned_hash =
                        stable_hash(&format!("{path}={unpinned}"));
                }
                _ => _ = self.add(&path, value),
            }
        }
    }

    fn add(&mut self, path: &str, value: &Value) -> &mut TemplateField {
        let id = FieldId::try_from(stable_hash(path) >> 32).unwrap_or_default();
        let hash = stable_hash(&format!("{path}={value}"));
        let field =
            TemplateField { hash, unpinned_hash: hash, trigger: None, is_own_annotation: false };
        self.0.entry(id).insert_entry(field).into_mut()
    }

    pub fn differs_at(&self, other: &Self, id: FieldId) -> bool {
        self.0.get(&id).map(|field| field.hash) != other.0.get(&id).map(|field| field.hash)
    }
}
