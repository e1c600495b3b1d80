//! Reads the list `faults`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kind_list::{self, KeyCheck, KindList};
use crate::config::{As, DnsLabel, DrillSettings, Field, KeyError, add_keys, schema_of};
use crate::faults::{self, ConfiguredFault, FaultKind, LIST_KEY, ScheduleSettings};
use crate::targets::Target;

#[derive(Deserialize, JsonSchema)]
struct FaultName {
    /// Names the fault in reports. It must be unique. If left out: its kind.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    name: Option<String>,
}

fn list() -> KindList {
    let entry = |kind: &FaultKind| {
        let mut schema = (kind.schema)();
        add_keys(&mut schema, schema_of::<ScheduleSettings>());
        add_keys(&mut schema, schema_of::<FaultName>());
        (kind.name, kind_list::entry_schema(kind.name, schema))
    };
    KindList {
        key: LIST_KEY,
        example: "write each like `- {kind: freeze, process: etcd}`",
        kinds: faults::listed_kinds().map(entry).collect(),
    }
}

pub fn schema() -> Value {
    list().schema("What goes wrong on purpose, beside `reboots`. One fault is in flight at a time.")
}

pub fn read(
    root: &Field,
    settings: &DrillSettings,
    target: Option<&dyn Target>,
    check_keys: KeyCheck,
) -> Result<Vec<ConfiguredFault>, KeyError> {
    let mut taken = BTreeSet::from_iter(faults::sections().map(|(kind, _)| kind.name.to_owned()));
    let mut listed = Vec::new();
    if root.get(LIST_KEY).is_none() {
        return Ok(listed);
    }
    for (index, entry) in list().entries(root, check_keys)? {
        let Some(kind) = faults::listed_kinds().nth(index) else { continue };
        let name = entry.read::<FaultName>()?.name.unwrap_or_else(|| kind.name.to_owned());
        if !taken.insert(name.clone()) {
            return Err(entry.key("name").refuse(
                format!("another fault is already called `{name}`"),
                "give this one another `name`",
            ));
        }
        listed.push(ConfiguredFault::read(kind, name, &entry, settings, target)?);
    }
    Ok(listed)
}
