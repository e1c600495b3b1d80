//! Strategic merge, and what becomes of a workload's images when they are written.

use serde_json::{Value, json};

use crate::sim::{
    clock::digest,
    json::{CONTAINER_LISTS, Json, images},
};

/// A merge patch, but for the lists that Kubernetes merges by key.
pub fn strategic_merge(target: &mut Value, patch: &Value) {
    if !patch.is_object() {
        *target = patch.clone();
        return;
    }
    for (field, change) in patch.fields() {
        let merge_key = match field.as_str() {
            "containers" | "initContainers" | "env" => Some("name"),
            "conditions" => Some("type"),
            _ => None,
        };
        match (change, merge_key) {
            (Value::Null, _) => target.put(field, Value::Null),
            (Value::Array(changes), Some(merge_key)) => {
                let mut list = target[field].items().to_vec();
                for change in changes {
                    match list.iter_mut().find(|item| item[merge_key] == change[merge_key]) {
                        Some(item) => strategic_merge(item, change),
                        None => list.insert(0, change.clone()),
                    }
                }
                target.put(field, if list.is_empty() { Value::Null } else { list.into() });
            }
            _ => strategic_merge(target.slot(&[field]), change),
        }
    }
}

/// Adds a digest to each image that changed and has none.
pub fn pin_images(old: &Value, new: &mut Value) {
    let before: Vec<_> = images(&old["spec"]["template"]["spec"]).collect();
    for list in CONTAINER_LISTS {
        let containers = new.pointer_mut(&format!("/spec/template/spec/{list}"));
        for container in containers.and_then(Value::as_array_mut).into_iter().flatten() {
            let image = container["image"].text();
            if !image.contains('@') && !before.contains(&(container["name"].text(), image)) {
                let pinned = format!("{image}@sha256:{}", digest(image, 64));
                container.put("image", pinned.into());
            }
        }
    }
}

/// Hands each image that changed to `manager`. No other field's owner is tracked.
pub fn claim_images(old: &Value, new: &mut Value, manager: &str, now: &str) {
    let mut owners = new["metadata"]["managedFields"].items().to_vec();
    for list in CONTAINER_LISTS {
        let before = old["spec"]["template"]["spec"][list].items();
        for container in new["spec"]["template"]["spec"][list].items() {
            let same = |old: &Value| ["name", "image"].iter().all(|f| old[f] == container[f]);
            if before.iter().any(same) {
                continue;
            }
            if !owners.iter().any(|owner| owner["manager"] == manager) {
                owners.push(json!({
                    "manager": manager, "operation": "Update",
                    "apiVersion": "apps/v1", "fieldsType": "FieldsV1",
                }));
            }
            let item = format!(r#"k:{{"name":{}}}"#, container["name"]);
            for owner in &mut owners {
                let claims = owner["manager"] == manager;
                if claims {
                    owner.put("time", now.into());
                }
                let path = ["fieldsV1", "f:spec", "f:template", "f:spec", &format!("f:{list}")];
                owner.slot(&path).slot(&[&item]).put("f:image", claims.then(|| json!({})).into());
            }
        }
    }
    if !owners.is_empty() {
        *new.slot(&["metadata", "managedFields"]) = owners.into();
    }
}
