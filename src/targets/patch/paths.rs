//! The paths that a merge patch sets.

use serde_json::{Value, json};

/// The keys from the object's root to a value.
pub type FieldPath<'a> = Vec<&'a str>;

/// Each value that the patch sets or removes. A list is one value, as in any merge patch.
pub fn leaf_values(patch: &Value) -> Vec<(FieldPath<'_>, &Value)> {
    let Some(fields) = patch.as_object().filter(|fields| !fields.is_empty()) else {
        return vec![(Vec::new(), patch)];
    };
    let below = fields.iter().flat_map(|(key, value)| {
        leaf_values(value)
            .into_iter()
            .map(move |(path, leaf)| ([vec![key.as_str()], path].concat(), leaf))
    });
    below.collect()
}

/// The value at `path`, or null if there is none.
pub fn at<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

/// Sets the value at `path`. Unlike a merge, this keeps a null.
pub fn set(patch: &mut Value, path: &[&str], value: Value) {
    let slot = path.iter().fold(patch, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    });
    *slot = value;
}

/// The part of `path` that has to be restored: all of it, or up to the first value that is no mapping.
pub fn prefix_to_restore<'a, 'b>(original: &Value, path: &'a [&'b str]) -> &'a [&'b str] {
    let mut parts = (1..path.len()).map(|length| &path[..length]);
    parts.find(|part| !at(original, part).is_object()).unwrap_or(path)
}

/// The field that the API server fills in from the one at `path`. While it stays, `path` cannot go back.
pub fn server_derived_field<'a>(path: &[&'a str]) -> Option<FieldPath<'a>> {
    let name = match path {
        [.., "serviceAccountName"] => "serviceAccount",
        [.., "strategy" | "updateStrategy", "type"] => "rollingUpdate",
        _ => return None,
    };
    Some([path.split_last()?.1, &[name]].concat())
}

/// Whether the merge patch removes the field, as opposed to not naming it.
pub fn removes_field(patch: &Value, path: &[&str]) -> bool {
    path.split_last().is_some_and(|(name, above)| at(patch, above).get(name) == Some(&Value::Null))
}

/// The merge patch that turns `stored` into `wanted`. It also removes the defaults that `stored` has gained.
pub fn replacing_patch(stored: &Value, wanted: &Value) -> Value {
    let (Some(stored), Some(wanted)) = (stored.as_object(), wanted.as_object()) else {
        return wanted.clone();
    };
    let removed = stored.keys().map(|key| (key.clone(), Value::Null));
    let set = wanted.iter().map(|(key, value)| {
        (key.clone(), replacing_patch(stored.get(key).unwrap_or(&Value::Null), value))
    });
    Value::Object(removed.chain(set).collect())
}

pub fn reverse_patch(patch: &Value, original: &Value) -> Value {
    let mut reverse = json!({});
    for (path, _) in leaf_values(patch) {
        let part = prefix_to_restore(original, &path);
        set(&mut reverse, part, at(original, part).clone());
        if let Some(companion) =
            server_derived_field(part).filter(|companion| at(original, companion).is_null())
        {
            set(&mut reverse, &companion, Value::Null);
        }
    }
    reverse
}

/// Whether `stored` has all that was `sent`. The server may have filled in defaults.
pub fn contains_sent(stored: &Value, sent: &Value) -> bool {
    match (stored, sent) {
        (Value::Object(_), Value::Object(sent)) => {
            sent.iter().all(|(key, value)| contains_sent(&stored[key], value))
        }
        (Value::Array(stored), Value::Array(sent)) => {
            stored.len() == sent.len() && stored.iter().zip(sent).all(|(a, b)| contains_sent(a, b))
        }
        (Value::Number(stored), Value::Number(sent)) => {
            stored == sent || stored.is_f64() != sent.is_f64() && stored.as_f64() == sent.as_f64()
        }
        _ => stored == sent,
    }
}

/// Whether the server has kept the `replaced` value at `path`, as it does for a field that it does not know.
pub fn is_ignored(path: &[&str], stored: &Value, replaced: &Value, wanted: &Value) -> bool {
    // A built-in kind leaves out a zero value, and spells a quantity in its own way.
    let zero_values = [json!(false), json!(0), json!(""), json!([]), json!({})];
    let is_respelt = match stored {
        Value::Null => zero_values.contains(wanted),
        _ => matches!(path, [.., "requests" | "limits" | "hard", _]),
    };
    // A removed field may get a default that happens to be the other value.
    !wanted.is_null() && stored == replaced && !contains_sent(stored, wanted) && !is_respelt
}

/// Where `managedFields` lists the path.
pub fn owner_pointer(path: &[&str]) -> String {
    path.iter().map(|key| format!("/f:{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
