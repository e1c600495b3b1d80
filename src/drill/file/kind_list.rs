//! A list of the drill file in which `kind` decides an entry's other keys.

use serde_json::{Value, json};

use super::known_keys::refuse_unknown;
use crate::config::{Field, KeyError, choice_schema};

const MAX_ENTRIES: usize = 100;

pub struct KindTaggedList {
    pub key: &'static str,
    pub example: &'static str,
    /// Each kind, with its `entry_schema`.
    pub kinds: Vec<(&'static str, Value)>,
}

/// Adds `kind` to the schema of that kind's own keys.
pub fn entry_schema(kind: &str, mut schema: Value) -> Value {
    json_patch::merge(&mut schema, &json!({"type": "object", "additionalProperties": false}));
    schema["properties"]["kind"] = choice_schema(&[kind]);
    schema["properties"]["kind"]["description"] = "Which kind this entry is.".into();
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    schema["required"] = [vec![json!("kind")], required].concat().into();
    schema
}

impl KindTaggedList {
    pub fn schema(self, description: &str) -> Value {
        let entries = Vec::from_iter(self.kinds.into_iter().map(|(_, schema)| schema));
        json!({"description": description, "type": "array", "items": {"oneOf": entries}})
    }

    /// Each entry, with the index of its kind. `whole` is the schema of the file.
    pub fn validated_entries<'a>(
        &self,
        root: &Field<'a>,
        whole: &Value,
    ) -> Result<Vec<(usize, Field<'a>)>, KeyError> {
        let Some(list) = root.get(self.key) else { return Ok(Vec::new()) };
        let entries = list.items().ok_or_else(|| list.type_error("a list", self.example))?;
        if entries.len() > MAX_ENTRIES {
            let cause = format!("the list is past the limit of {MAX_ENTRIES} entries");
            return Err(list.refuse(cause, "shorten it"));
        }
        let names = Vec::from_iter(self.kinds.iter().map(|(name, _)| *name));
        let read = |entry: Field<'a>| {
            entry.entries().ok_or_else(|| entry.type_error("a mapping", self.example))?;
            let missing =
                || entry.refuse("`kind` is missing", format!("add one of: {}", names.join(", ")));
            let field = entry.get("kind").ok_or_else(missing)?;
            let name = field.read_choice(field.read::<String>()?.trim(), &names)?;
            let index = names.iter().position(|kind| *kind == name).ok_or_else(missing)?;
            refuse_unknown(&entry, &self.kinds[index].1, whole)?;
            Ok((index, entry))
        };
        entries.into_iter().map(read).collect()
    }
}
