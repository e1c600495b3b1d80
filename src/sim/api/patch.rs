//! Strategic merge patches, and the field ownership of a workload's images.

use serde_json::{Value, json};

use crate::sim::json::{CONTAINER_LISTS, ObjectJsonExt};

/// Like a JSON merge patch, except that some lists are merged by key, as in Kubernetes.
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
                target.put(field, (!list.is_empty()).then_some(list));
            }
            _ => strategic_merge(target.path_mut(&[field]), change),
        }
    }
}

/// Makes `manager` the owner of each image that changed. No other field's owner is tracked.
pub fn take_image_ownership(old: &Value, new: &mut Value, manager: &str, now: &str) {
    let mut owners = new["metadata"]["managedFields"].items().to_vec();
    for list in CONTAINER_LISTS {
        let before = old["spec"]["template"]["spec"][list].items();
        for container in new["spec"]["template"]["spec"][list].items() {
            let same =
                |old: &Value| ["name", "image"].iter().all(|field| old[field] == container[field]);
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
                    owner.put("time", now);
                }
                let path = ["fieldsV1", "f:spec", "f:template", "f:spec", &format!("f:{list}")];
                owner.path_mut(&path).path_mut(&[&item]).put("f:image", claims.then(|| json!({})));
            }
        }
    }
    if !owners.is_empty() {
        *new.path_mut(&["metadata", "managedFields"]) = owners.into();
    }
}
