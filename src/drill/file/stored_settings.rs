//! The settings that a run stores, to tell a resumed drill from a changed one.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use super::SCHEMA;
use super::faults::{fault_schema, settings_path};
use crate::config::{KindSettings, OnFailure, digest, without_digests};
use crate::drill::Drill;
use crate::journal::format2;

const SCHEDULE: &str = "--schedule";

impl Drill {
    /// By drill-file key, without the name and the seed. Two spellings of one drill give one map.
    ///
    /// A key that has its default is left out, so a release that adds a key still resumes older runs.
    pub fn stored_settings(&self) -> BTreeMap<String, String> {
        let mut documents = vec![self.settings.stored()];
        documents.extend(self.target.iter().map(|target| json!({"upgrade": target.stored()})));
        documents.push(json!({"upgrade": {"onFailure": self.on_failure()}}));
        documents.push(json!({"skipChecks": self.skipped_checks}));
        for configured in self.checks.iter().filter(|configured| !configured.is_default) {
            let mut keys = configured.check.stored();
            if configured.kind.is_listed {
                let identity = json!({"name": configured.id(), "kind": configured.kind.name});
                json_patch::merge(&mut keys, &identity);
                keys = json!({"checks": [keys]});
            }
            documents.push(keys);
        }
        let mut stored = BTreeMap::new();
        documents.iter().for_each(|document| flatten_into_keys("", document, &SCHEMA, &mut stored));
        for fault in &self.faults {
            let mut keys = fault.action.stored();
            json_patch::merge(&mut keys, &json!(fault.schedule));
            json_patch::merge(&mut keys, &json!({"kind": fault.kind.name}));
            flatten_into_keys(settings_path(fault), &keys, &fault_schema(fault.kind), &mut stored);
        }
        stored.retain(|key, _| key != "name" && key != "seed");
        if let Some(schedule) = &self.schedule {
            let entries = json!([schedule.hop, schedule.faults]).to_string();
            stored.insert(SCHEDULE.to_owned(), digest(&entries));
        }
        // These have to show even if they are all defaults.
        stored.extend(self.lab.iter().map(|_| ("lab".to_owned(), "{}".to_owned())));
        stored.extend(self.repeat.iter().map(|_| ("repeat".to_owned(), "{}".to_owned())));
        stored
    }

    /// Those of `stored_settings` that may hold a password, and so are not stored as they are.
    pub fn secret_settings(&self) -> BTreeMap<String, String> {
        let mut settings = self.stored_settings();
        settings.retain(|key, value| {
            is_compared(key) && key != SCHEDULE && without_digests(value) != *value
        });
        settings
    }

    /// As formats 1 and 2 stored them for the same file. There `onFailure` defaulted to `leave`.
    pub fn settings_before_format_3(&self) -> BTreeMap<String, String> {
        let mut drill = self.clone();
        drill.settings.upgrade.on_failure.get_or_insert(OnFailure::Leave);
        format2::settings_in_old_format(drill.stored_settings())
    }
}

/// `reset` decides nothing of a round, and may have to be added or mended to go on.
pub fn is_compared(key: &str) -> bool {
    !key.starts_with("reset.")
}

/// The settings as a file or the checkpoint may hold them.
pub fn redact_settings(mut settings: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (_, value) in settings.iter_mut().filter(|(key, _)| *key != SCHEDULE) {
        *value = without_digests(value).into_owned();
    }
    settings
}

fn flatten_into_keys(
    path: &str,
    value: &Value,
    schema: &Value,
    stored: &mut BTreeMap<String, String>,
) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let spelling = match value {
        Value::Null => return,
        Value::Object(keys) => {
            for (key, value) in
                keys.iter().filter(|(key, _)| !path.ends_with(']') || *key != "name")
            {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                flatten_into_keys(&path, value, &schema["properties"][key], stored);
            }
            return;
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            for item in items {
                let path = format!("{path}[{}]", text(&item["name"]));
                let mut kinds = schema["items"]["oneOf"].as_array().into_iter().flatten();
                let of_kind = kinds
                    .find(|kind| kind["properties"]["kind"]["anyOf"][0]["enum"][0] == item["kind"]);
                flatten_into_keys(&path, item, of_kind.unwrap_or(&schema["items"]), stored);
            }
            return;
        }
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(", "),
        single => text(single),
    };
    if *value != schema["default"] {
        stored.insert(path.to_owned(), spelling);
    }
}

/// Two spellings of one drill are equal.
impl PartialEq for Drill {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings && self.stored_settings() == other.stored_settings()
    }
}

/// Without credentials.
impl fmt::Debug for Drill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name, self.stored_settings())
    }
}
