//! Objects as they may be shared.

use serde_json::Value;

use crate::program::redact;

/// Where people put credentials, at any depth.
const LEFT_OUT: [&str; 9] = [
    "env",
    "args",
    "command",
    "httpHeaders",
    "data",
    "stringData",
    "binaryData",
    "managedFields",
    "kubectl.kubernetes.io/last-applied-configuration",
];
const MAX_CHARACTERS: usize = 64 << 10;

fn strip(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| {
                !LEFT_OUT.contains(&key.as_str()) && !key.starts_with("upheaval.dev/")
            });
            fields.values_mut().for_each(strip);
        }
        Value::Array(items) => items.iter_mut().for_each(strip),
        _ => {}
    }
}

pub fn yaml(mut object: Value) -> String {
    strip(&mut object);
    text(&serde_saphyr::to_string(&object).unwrap_or_default())
}

pub fn text(text: &str) -> String {
    crate::text::truncate_to(&redact(text, &[]), MAX_CHARACTERS)
}

/// A name from the cluster, as part of a file's name.
pub fn file_name(parts: &[&str]) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let parts = parts.iter().filter(|it| !it.is_empty());
    Vec::from_iter(parts.map(|it| String::from_iter(it.chars().take(64).map(safe)))).join(".")
}
