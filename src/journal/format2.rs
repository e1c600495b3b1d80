//! Reads what format 2 stored. tests/samples/format-2 holds runs that this file must always read.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::format1::{Fields, REBOOT, add_fields};
use super::{Event, RoundPlan};

/// Formats 1 and 2 stored these settings at their defaults too, and left out only `false` and `off`.
const DEFAULT_SETTINGS: [(&str, &str); 15] = [
    ("audit", "warn"),
    ("reboots.cooldown", "5m..15m"),
    ("reboots.delay", "0s..1m 30s"),
    ("reboots.mode", "graceful"),
    ("reboots.namespace", "upheaval"),
    ("reboots.recoveryTimeout", "20m"),
    ("repeat.keep", "20"),
    ("repeat.pause", "0s"),
    ("repeat.stopOnFailure", "true"),
    ("repeat.waitTimeout", "30m"),
    ("rollback.force", "true"),
    ("upgrade.acceptTimeout", "10m"),
    ("upgrade.poolTimeout", "30m"),
    ("upgrade.settle", "5m"),
    ("upgrade.timeout", "2h 30m"),
];

/// A drill's settings as formats 1 and 2 spelt them, to compare with what they stored. shrink.json has only
/// a digest of them, so the conversion goes this way.
pub fn settings_in_old_format(mut settings: BTreeMap<String, String>) -> BTreeMap<String, String> {
    for (key, default) in DEFAULT_SETTINGS {
        let section = key.split_once('.').map_or("", |(section, _)| section);
        if settings.keys().any(|known| known.starts_with(section)) {
            let value = settings.entry(key.to_owned()).or_insert_with(|| default.to_owned());
            if matches!(value.as_str(), "false" | "off") {
                settings.remove(key);
            }
        }
    }
    settings.remove("repeat");
    settings.remove("reboots.kind");
    settings
}

/// Turns the fields of a stored entry into those of an `Event`.
pub(super) fn convert_entry(entry: &mut Fields) {
    let text = |key| entry.get(key).and_then(Value::as_str);
    match text("event") {
        Some("fault") if text("step") == Some("requested") && text("faultKind").is_none() => {
            add_fields(entry, json!({"faultKind": REBOOT}));
        }
        Some("checked") if text("result") == Some("fail") => {
            let id = entry.get("kind").and_then(|kind| kind["listed"].as_str());
            if matches!(id, Some("reads-are-fresh" | "watches-are-complete")) {
                add_fields(entry, json!({"symptomOf": "writes-survive"}));
            }
        }
        _ => {}
    }
}

/// Format 2 recorded faults alone as the entries of an upgrade. `None` for one that now has no meaning.
pub(super) fn as_current_event<'a>(plan: &RoundPlan, event: &'a Event) -> Option<&'a Event> {
    match event {
        _ if !plan.faults_alone => Some(event),
        Event::Requested(_) | Event::PoolsDone => None,
        Event::Accepted { .. } => Some(&Event::FaultsBegan),
        Event::Reached => Some(&Event::FaultsEnded),
        _ => Some(event),
    }
}
