//! What a repeated `helm rollback` would leave of the upgrade in one object.
//!
//! Helm patches an object by comparing the latest revision with the wanted one. After a rollback that did
//! not finish, both have the old manifest. It then restores the changed values of a built-in kind but
//! removes nothing, and it does not touch a custom resource at all.

use serde_json::Value;

/// The groups whose objects get a three-way patch, besides those with no dot in their name.
const BUILT_IN_GROUPS: [&str; 11] = [
    "admissionregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// What identifies an item of a list that a patch merges. A patch replaces any other list whole.
fn merge_key<'a>(list: &str, item: &'a Value) -> Option<&'a Value> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "secrets"
        | "resourceClaims" | "schedulingGates" | "webhooks" | "matchConditions" => item.get("name"),
        "ports" => item.get("containerPort").or(item.get("port")),
        "volumeMounts" => item.get("mountPath"),
        "volumeDevices" => item.get("devicePath"),
        "hostAliases" => item.get("ip"),
        "topologySpreadConstraints" => item.get("topologyKey"),
        "finalizers" => Some(item),
        _ => None,
    }
}

fn matching_item<'a>(list: &str, items: &'a Value, item: &Value) -> &'a Value {
    let key = merge_key(list, item);
    let mut items = items.as_array().into_iter().flatten();
    items.find(|other| merge_key(list, other) == key).unwrap_or(&Value::Null)
}

/// Whether `live` has a field or an item that `new` has and `old` lacks. `field` is their name.
fn has_added_field(field: &str, old: &Value, new: &Value, live: &Value) -> bool {
    match new {
        _ if live.is_null() || new.is_null() => false,
        Value::Object(fields) => {
            fields.iter().any(|(name, value)| has_added_field(name, &old[name], value, &live[name]))
        }
        Value::Array(items) if !old.is_null() => {
            items.iter().filter(|item| merge_key(field, item).is_some()).any(|item| {
                let old_item = matching_item(field, old, item);
                has_added_field("", old_item, item, matching_item(field, live, item))
            })
        }
        _ => old.is_null(),
    }
}

/// Whether `live` differs from `old` in a field that the upgrade changed.
fn has_changed_field(old: &Value, new: &Value, live: &Value) -> bool {
    match (old, new) {
        _ if old == new => false,
        (Value::Object(_) | Value::Null, Value::Object(_)) => {
            let names = [old, new].into_iter().filter_map(Value::as_object).flatten();
            names
                .into_iter()
                .any(|(name, _)| has_changed_field(&old[name], &new[name], &live[name]))
        }
        _ => live != old,
    }
}

/// `old` and `new` are the object in the two manifests.
pub fn would_stay_upgraded(old: &Value, new: &Value, live: &Value) -> bool {
    let version = new["apiVersion"].as_str().unwrap_or_default();
    let group = version.split_once('/').unwrap_or_default().0;
    if !group.contains('.') || BUILT_IN_GROUPS.contains(&group) {
        has_added_field("", old, new, live)
    } else {
        has_changed_field(old, new, live)
    }
}
