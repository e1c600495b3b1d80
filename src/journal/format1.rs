//! Format 1, frozen. It is converted on read, so other code knows only the current format.
//!
//! Format 2 added entries and fields, and renamed none. So anything that format 1 could express is
//! still written in its form. tests/samples/format-1 holds a run that this file must always read.

use serde_json::{Map, Value, json};

type Fields = Map<String, Value>;

/// Format 1 had one kind of fault.
const REBOOT: &str = "reboot";

/// Maps format 1's reboot entries to the steps of `FaultEvent`.
const REBOOT_ENTRIES: [(&str, &str); 9] = [
    ("window", "window"),
    ("rebootRequested", "requested"),
    ("rebootContested", "contested"),
    ("rebootCalledOff", "calledOff"),
    ("rebootSeenByEtcd", "seenByEtcd"),
    ("rebootSeenInUpgrade", "seenInUpgrade"),
    ("rebootWithdrawn", "withdrawn"),
    ("commandEnded", "commandEnded"),
    ("rebootEnded", "ended"),
];

/// Maps format 1's reboot totals to the fields of `FaultTotals`.
const REBOOT_TOTALS: [(&str, &str); 3] =
    [("reboots", "outcomes"), ("recoveries", "recoveries"), ("recoveryMillis", "recoveryMillis")];

/// The settings that format 1 stored even when they had their default.
#[rustfmt::skip]
const SETTINGS_WITH_DEFAULTS: [&str; 16] = [
    "audit", "reboots.cooldown", "reboots.delay", "reboots.mode", "reboots.namespace",
    "reboots.recoveryTimeout", "repeat.keep", "repeat.pause", "repeat.stopOnFailure", "repeat.waitTimeout",
    "rollback.force", "upgrade.acceptTimeout", "upgrade.onFailure", "upgrade.poolTimeout", "upgrade.settle",
    "upgrade.timeout",
];

/// Whether format 1 stores this value of the setting, or `None` if it has no rule for the key.
pub fn stores_setting(key: &str, value: &str) -> Option<bool> {
    SETTINGS_WITH_DEFAULTS.contains(&key).then_some(!matches!(value, "false" | "off"))
}

/// Turns the fields of a stored entry into those of an `Event`.
pub fn read(entry: &mut Fields) {
    let event = entry.get("event").and_then(Value::as_str).unwrap_or_default().to_owned();
    if let Some((_, step)) = REBOOT_ENTRIES.iter().find(|(name, _)| *name == event) {
        add(entry, json!({"event": "fault", "name": REBOOT, "step": step}));
    }
    match event.as_str() {
        "outageEnded" => causes(entry).for_each(|cause| {
            if let Some(node) = cause.get("ourReboot") {
                *cause = json!({"ourFault": {"name": REBOOT, "node": node}});
            }
        }),
        "pruned" if entry.contains_key("reboots") => {
            let totals = REBOOT_TOTALS
                .iter()
                .filter_map(|(old, new)| Some(((*new).to_owned(), entry.remove(*old)?)));
            let totals = Fields::from_iter(totals);
            if let Value::Object(faults) = entry.entry("faults").or_insert(json!({})) {
                faults.insert(REBOOT.to_owned(), totals.into());
            }
        }
        "roundStarted" if !entry.contains_key("componentKind") => read_plan(entry),
        "node" if entry.get("updating") == Some(&json!(true)) && !entry.contains_key("updater") => {
            add(entry, json!({"updater": "the machine-config operator"}));
        }
        "checked" if entry.get("kind") == Some(&json!("audit")) => {
            add(entry, json!({"label": "Audit"}))
        }
        _ => {}
    }
}

/// The reverse of `read`, for everything that format 1 could express.
pub fn write(entry: &mut Fields) {
    let step = entry.get("step").filter(|_| entry.get("name") == Some(&json!(REBOOT)));
    if let Some((event, _)) = REBOOT_ENTRIES.iter().find(|(_, name)| step == Some(&json!(name))) {
        entry.retain(|key, _| key != "name" && key != "step");
        add(entry, json!({"event": event}));
    }
    for cause in causes(entry).filter(|cause| cause["ourFault"]["name"] == REBOOT) {
        *cause = json!({"ourReboot": cause["ourFault"]["node"]});
    }
    if let Some(totals) = entry.get_mut("faults").and_then(|it| it.as_object_mut()?.remove(REBOOT))
    {
        entry.extend(REBOOT_TOTALS.map(|(old, new)| (old.to_owned(), totals[new].clone())));
    }
}

fn add(entry: &mut Fields, fields: Value) {
    entry.extend(fields.as_object().cloned().unwrap_or_default());
}

fn causes(entry: &mut Fields) -> impl Iterator<Item = &mut Value> {
    let causes = entry.iter_mut().filter(|(key, _)| *key == "cause" || *key == "otherwise");
    causes.map(|(_, cause)| cause)
}

/// Builds a partial inventory from a format 1 plan's control-plane counts and component names.
fn read_plan(plan: &mut Fields) {
    let of_workloads =
        plan.get("revisions").and_then(Value::as_object).is_some_and(|it| !it.is_empty());
    let kind = if of_workloads { "workload" } else { "operator" };
    let quorum = plan.remove("quorum").unwrap_or_default();
    // The cap keeps a damaged count from exhausting memory.
    let unnamed = |key: &str| {
        let count = quorum[key].as_u64().unwrap_or(0).min(1000);
        Vec::from_iter((1..=count).map(|it| format!("unnamed node {it}")))
    };
    let reports = [("etcdStatus", "status"), ("etcdBudget", "budget")].into_iter();
    let names = plan.get("baseline").and_then(Value::as_object).into_iter().flat_map(Fields::keys);
    let inventory = json!({
        "voters": unnamed("voters"),
        "etcdPods": unnamed("etcdPods"),
        "etcdReports": Vec::from_iter(reports.filter(|(key, _)| quorum[key] == true).map(|(_, name)| name)),
        "objects": {kind: Fields::from_iter(names.map(|name| (name.clone(), json!({}))))},
    });
    add(plan, json!({"componentKind": kind, "reversesAtOnce": of_workloads}));
    add(plan, json!({"partialInventory": inventory}));
}
