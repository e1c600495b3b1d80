//! Refuses a key that the schema does not have, and says what was probably meant.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::config::{Field, KeyError, closest_spelling};

/// `whole` is the schema of the file, in which a misplaced key is looked for.
pub(super) fn refuse_unknown(field: &Field, schema: &Value, whole: &Value) -> Result<(), KeyError> {
    if let Some(items) = field.items().filter(|_| schema["items"].is_object()) {
        return items.iter().try_for_each(|item| refuse_unknown(item, &schema["items"], whole));
    }
    if let Some(options) = schema["anyOf"].as_array().filter(|_| field.entries().is_some()) {
        return options.iter().try_for_each(|option| refuse_unknown(field, option, whole));
    }
    let Some(keys) = schema["properties"].as_object() else { return Ok(()) };
    let known = Vec::from_iter(keys.keys().map(String::as_str));
    let fix = format!("write lines of `key: value`, with keys such as {}", known.join(", "));
    for (key, child) in field.entries().ok_or_else(|| field.type_error("a mapping", fix))? {
        let unknown = || child.refuse("unknown key", suggest_key(key, &known, whole));
        refuse_unknown(&child, keys.get(key).ok_or_else(unknown)?, whole)?;
    }
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required.find(|key| field.get(key).is_none()).map_or(Ok(()), |key| {
        let about = schema["properties"][key]["description"].as_str().unwrap_or_default();
        Err(field.refuse(format!("`{key}` is missing"), format!("add it. {about}")))
    })
}

fn suggest_key(key: &str, known: &[&str], whole: &Value) -> String {
    match (closest_spelling(key, known.iter().copied()), paths_of(key, whole).join(" or ").as_str())
    {
        _ if key.contains('\u{a0}') => "replace the no-break spaces (U+00A0)".into(),
        (Some(meant), "") => format!("did you mean `{meant}`?"),
        (Some(meant), paths) => format!("did you mean `{meant}`, or {paths}?"),
        (None, "") if key.contains([':', '=']) => "write `key: value`, with a space".into(),
        (None, "") => format!("the keys here are {}", known.join(", ")),
        (None, paths) => format!("check the indentation: it belongs at {paths}"),
    }
}

/// The full paths at which a key of this name belongs.
fn paths_of(key: &str, schema: &Value) -> Vec<String> {
    let options = ["anyOf", "oneOf"].into_iter().filter_map(|choice| schema[choice].as_array());
    let inner = options.flatten().chain(schema.get("items"));
    let mut found: Vec<_> = inner.flat_map(|schema| paths_of(key, schema)).collect();
    for (name, below) in schema["properties"].as_object().into_iter().flatten() {
        found.extend((name == key).then(|| name.clone()));
        found.extend(paths_of(key, below).iter().map(|path| format!("{name}.{path}")));
    }
    // Several kinds of fault or check may have the same key.
    let mut seen = BTreeSet::new();
    found.retain(|path| seen.insert(path.clone()));
    found
}
