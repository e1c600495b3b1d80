//! Reads the list `checks`, in which `kind` decides an entry's other keys.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::checks::{ConfiguredCheck, LISTED_CHECKS, ListedKind};
use crate::config::{DrillSettings, Field, KeyError, choice, choice_schema};
use crate::faults::FAULTS;
use crate::state::CheckId;

const MAX_CHECKS: usize = 100;

pub fn entry_schema(kind: &ListedKind) -> Value {
    let mut schema = (kind.schema)();
    json_patch::merge(&mut schema, &json!({"type": "object", "additionalProperties": false}));
    schema["properties"]["kind"] = choice_schema(&[kind.kind]);
    schema["properties"]["kind"]["description"] = "The kind of check.".into();
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    schema["required"] = [vec![json!("kind")], required].concat().into();
    schema
}

pub fn schema() -> Value {
    let entries = Vec::from_iter(LISTED_CHECKS.iter().map(entry_schema));
    json!({"description": "What else must hold for the drill to pass.", "type": "array", "items": {"oneOf": entries}})
}

pub fn read(
    root: &Field,
    settings: &DrillSettings,
    check_keys: fn(&Field, &Value) -> Result<(), KeyError>,
) -> Result<Vec<ConfiguredCheck>, KeyError> {
    let Some(list) = root.get("checks") else { return Ok(Vec::new()) };
    let example = "write each like `- kind: consistency`";
    let entries = list.items().ok_or_else(|| list.expected("a list", example))?;
    if entries.len() > MAX_CHECKS {
        return Err(list
            .refuse(format!("the list is past the limit of {MAX_CHECKS} entries"), "shorten it"));
    }
    let names = Vec::from_iter(LISTED_CHECKS.iter().map(|it| it.kind));
    // A check's outages are listed under its ID, beside those of the probes.
    let mut taken = BTreeSet::from_iter(settings.probes.iter().map(|it| it.name.clone()));
    let of_faults = FAULTS.iter().flat_map(|kind| [kind.proven_check.0, kind.recovered_check.0]);
    taken.extend(of_faults.map(|name| CheckId::Named(name.to_owned()).id()));
    let read_entry = |entry: Field| {
        entry.entries().ok_or_else(|| entry.expected("a mapping", example))?;
        let missing =
            || entry.refuse("`kind` is missing", format!("add one of: {}", names.join(", ")));
        let field = entry.get("kind").ok_or_else(missing)?;
        let name = choice(field.read::<String>()?.trim(), &names).map_err(|it| field.locate(it))?;
        let kind = LISTED_CHECKS.iter().find(|it| it.kind == name).ok_or_else(missing)?;
        check_keys(&entry, &entry_schema(kind))?;
        let check = (kind.read)(&entry)?;
        check.validate(&entry, settings)?;
        if let Some(id) =
            check.ids().into_iter().find(|id| CheckId::is_built_in(id) || !taken.insert(id.clone()))
        {
            let cause = format!("another check or a probe is already called `{id}`");
            return Err(entry.key("name").refuse(cause, "give it another `name`, or list it once"));
        }
        Ok(ConfiguredCheck { kind: kind.kind, check })
    };
    entries.into_iter().map(read_entry).collect()
}
