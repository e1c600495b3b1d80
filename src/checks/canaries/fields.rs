//! Which of the fields that were sent an object lacks. Whatever else it has does not matter.

use serde_json::Value;

pub struct FieldDifference {
    pub path: String,
    /// Otherwise it has another value.
    pub is_missing: bool,
}

pub fn differences(sent: &Value, stored: &Value) -> Vec<FieldDifference> {
    let mut found = Vec::new();
    add_differences("", sent, stored, &mut found);
    found
}

fn add_differences(path: &str, sent: &Value, stored: &Value, found: &mut Vec<FieldDifference>) {
    match sent {
        Value::Null => {}
        Value::Object(fields) => {
            // The items of a list have no kind or version.
            let is_own = |key: &str| !path.is_empty() || !["apiVersion", "kind"].contains(&key);
            for (key, value) in fields.iter().filter(|(key, _)| is_own(key)) {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                add_differences(&path, value, &stored[key], found);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                // Admission may put other items before it.
                let mut others = stored.as_array().into_iter().flatten();
                let same = others.clone().find(|other| *other == item).or_else(|| {
                    others.find(|other| item["name"].is_string() && other["name"] == item["name"])
                });
                add_differences(
                    &format!("{path}[{index}]"),
                    item,
                    same.unwrap_or(&stored[index]),
                    found,
                );
            }
        }
        _ if sent == stored => {}
        _ => found.push(FieldDifference { path: path.to_owned(), is_missing: stored.is_null() }),
    }
}
