//! Reads the list `faults`, and `reboots`, which is short for one entry of it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::kind_list::{self, KindTaggedList};
use crate::config::{As, DnsLabel, DrillSettings, Field, KeyError, merge_schema, schema_of};
use crate::faults::{ConfiguredFault, FAULTS, FaultKind, FaultTimingSettings, reboot};
use crate::targets::Target;

const LIST_KEY: &str = "faults";
const SHORT_FORM_KEY: &str = "reboots";

#[derive(Deserialize, JsonSchema)]
struct FaultName {
    /// Names the fault in reports. It must be unique. If left out: its kind.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    name: Option<String>,
}

/// The kind's own keys, and those that every fault takes.
pub fn fault_schema(kind: &FaultKind) -> Value {
    let mut schema = (kind.schema)();
    merge_schema(&mut schema, schema_of::<FaultTimingSettings>());
    schema
}

fn list() -> KindTaggedList {
    let entry = |kind: &&FaultKind| {
        let mut schema = fault_schema(kind);
        merge_schema(&mut schema, schema_of::<FaultName>());
        (kind.name, kind_list::entry_schema(kind.name, schema))
    };
    KindTaggedList {
        key: LIST_KEY,
        example: "write each like `- {kind: freeze, process: etcd}`",
        kinds: FAULTS.iter().map(entry).collect(),
    }
}

/// Where a run stores the fault's settings. Both spellings of the one reboot are one drill.
pub fn settings_path(fault: &ConfiguredFault) -> &str {
    if fault.name == reboot::KIND.name { SHORT_FORM_KEY } else { &fault.path }
}

pub fn add_to_schema(root: &mut Value) {
    let keys = &mut root["properties"];
    keys[LIST_KEY] = list().schema("What goes wrong on purpose. One fault is in flight at a time.");
    keys[SHORT_FORM_KEY] = fault_schema(&reboot::KIND);
    keys[SHORT_FORM_KEY]["description"] =
        "Short for one fault of the kind reboot. {} for the defaults.".into();
}

/// `reboots:` with nothing below it could mean the defaults, or none.
pub fn refuse_empty_reboots_key(root: &Field) -> Result<(), KeyError> {
    let fix = "write `reboots: {}` for the defaults, indent its keys below it, or remove it for no reboots";
    let empty = root.get(SHORT_FORM_KEY).filter(|section| section.entries().is_none());
    empty.map_or(Ok(()), |section| Err(section.type_error("a mapping", fix)))
}

pub fn read_reboots(
    section: &Field,
    settings: &DrillSettings,
    target: Option<&dyn Target>,
) -> Result<ConfiguredFault, KeyError> {
    let kind = &reboot::KIND;
    ConfiguredFault::read(kind, kind.name, SHORT_FORM_KEY, section, settings, target)
}

pub fn read_faults(
    root: &Field,
    settings: &DrillSettings,
    target: Option<&dyn Target>,
    whole: &Value,
) -> Result<Vec<ConfiguredFault>, KeyError> {
    let short = root.get(SHORT_FORM_KEY).map(|section| read_reboots(&section, settings, target));
    let mut faults = Vec::from_iter(short.transpose()?);
    if root.get(LIST_KEY).is_none() {
        return Ok(faults);
    }
    for (index, entry) in list().validated_entries(root, whole)? {
        let Some(kind) = FAULTS.get(index) else { continue };
        let name = entry.read::<FaultName>()?.name.unwrap_or_else(|| kind.name.to_owned());
        let refuse = |cause| entry.key("name").refuse(cause, "give this one another `name`");
        if faults.iter().any(|fault| fault.name == name) {
            return Err(refuse(format!("another fault is already called `{name}`")));
        }
        if name == reboot::KIND.name && name != kind.name {
            return Err(refuse(format!("only a fault of that kind may be called `{name}`")));
        }
        let path = format!("{LIST_KEY}[{name}]");
        faults.push(ConfiguredFault::read(kind, &name, &path, &entry, settings, target)?);
    }
    Ok(faults)
}
