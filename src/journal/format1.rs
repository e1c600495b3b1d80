//! Reads what format 1 stored. tests/samples/format-1 holds a run that this file must always read.
//!
//! Format 2 wrote its reboots in the same way.

use serde_json::{Map, Value, json};

pub type Fields = Map<String, Value>;

/// Format 1 had one kind of fault.
pub const REBOOT: &str = "reboot";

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

/// Turns the fields of a stored entry into those of format 2.
pub fn convert_entry(entry: &mut Fields) {
    let event = entry.get("event").and_then(Value::as_str).unwrap_or_default().to_owned();
    if let Some((_, step)) = REBOOT_ENTRIES.iter().find(|(name, _)| *name == event) {
        add_fields(entry, json!({"event": "fault", "name": REBOOT, "step": step}));
    }
    match event.as_str() {
        "outageEnded" => outage_causes_mut(entry).for_each(|cause| {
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
        "roundStarted" if !entry.contains_key("componentKind") => convert_plan(entry),
        "node" if entry.get("updating") == Some(&json!(true)) && !entry.contains_key("updater") => {
            add_fields(entry, json!({"updater": "the machine-config operator"}));
        }
        "checked" if entry.get("kind") == Some(&json!("audit")) => {
            add_fields(entry, json!({"label": "Audit"}))
        }
        _ => {}
    }
}

pub fn add_fields(entry: &mut Fields, fields: Value) {
    entry.extend(fields.as_object().cloned().unwrap_or_default());
}

fn outage_causes_mut(entry: &mut Fields) -> impl Iterator<Item = &mut Value> {
    let causes = entry.iter_mut().filter(|(key, _)| *key == "cause" || *key == "otherwise");
    causes.map(|(_, cause)| cause)
}

/// Builds a partial inventory from a format 1 plan's control-plane counts and component names.
fn convert_plan(plan: &mut Fields) {
    let revisions = plan.get("revisions").and_then(Value::as_object);
    let of_workloads = revisions.is_some_and(|revisions| !revisions.is_empty());
    let kind = if of_workloads { "workload" } else { "operator" };
    let quorum = plan.remove("quorum").unwrap_or_default();
    // The cap keeps a damaged count from exhausting memory.
    let unnamed = |key: &str| {
        let count = quorum[key].as_u64().unwrap_or(0).min(1000);
        Vec::from_iter((1..=count).map(|number| format!("unnamed node {number}")))
    };
    let reports = [("etcdStatus", "status"), ("etcdBudget", "budget")].into_iter();
    let names = plan.get("baseline").and_then(Value::as_object).into_iter().flat_map(Fields::keys);
    let inventory = json!({
        "voters": unnamed("voters"),
        "etcdPods": unnamed("etcdPods"),
        "etcdReports": Vec::from_iter(reports.filter(|(key, _)| quorum[key] == true).map(|(_, name)| name)),
        "objects": {kind: Fields::from_iter(names.map(|name| (name.clone(), json!({}))))},
    });
    add_fields(plan, json!({"componentKind": kind, "reversesAtOnce": of_workloads}));
    add_fields(plan, json!({"partialInventory": inventory}));
}
