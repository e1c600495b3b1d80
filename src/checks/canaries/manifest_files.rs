//! Reads the manifests: the user's files, or the built-in set.

use std::collections::BTreeSet;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::manifest::Manifest;
use crate::common::input::{FileKind, display_name, parse_docs, read_text};
use crate::common::redact;
use crate::config::{Field, InvalidValue, KeyError, invalid};

const BUILT_IN: &str = include_str!("built_in.yaml");
const MAX_MANIFESTS: usize = 200;

fn parse_objects(text: &str, file: &str) -> Result<Vec<Value>, InvalidValue> {
    let documents = parse_docs::<Value>(text, FileKind::Manifest).map_err(|error| {
        invalid(format!("{file}:{}:{}: {}", error.line, error.column, error.cause), error.fix)
    })?;
    let objects = documents.into_iter().flat_map(|document| match document {
        Value::Array(items) => items,
        list if list["kind"] == "List" => list["items"].as_array().cloned().unwrap_or_default(),
        object => vec![object],
    });
    let objects = Vec::from_iter(objects.filter(|object| !object.is_null()));
    if objects.is_empty() {
        return Err(invalid(format!("{file} holds no object"), "check that it is the right file"));
    }
    for (index, object) in objects.iter().enumerate() {
        let is_missing = |pointer: &&str| {
            object.pointer(pointer).and_then(Value::as_str).is_none_or(str::is_empty)
        };
        if let Some(missing) =
            ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(is_missing)
        {
            let field = missing[1..].replace('/', ".");
            let cause = format!("object {} of {file} has no `{field}`", index + 1);
            return Err(invalid(cause, "add it, as for `kubectl create`"));
        }
    }
    Ok(objects)
}

/// Removes what a server has assigned, and what would make a copy vanish or go unchecked.
fn as_manifest(mut object: Value, is_built_in: bool) -> Manifest {
    let metadata = &object["metadata"];
    let mut kept = json!({"name": metadata["name"]});
    for key in ["labels", "annotations", "finalizers"] {
        if !metadata[key].is_null() {
            kept[key] = metadata[key].clone();
        }
    }
    object["metadata"] = kept;
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": null, "deployment.kubernetes.io/revision": null});
    let mut patch = json!({"status": null, "metadata": {"annotations": annotations}});
    match (object["apiVersion"].as_str(), object["kind"].as_str()) {
        (Some("batch/v1"), Some("Job")) => {
            let assigned = ["controller-uid", "job-name"].into_iter();
            let assigned =
                assigned.flat_map(|key| [key.to_owned(), format!("batch.kubernetes.io/{key}")]);
            let labels = Value::from_iter(assigned.map(|key| (key, Value::Null)));
            patch["metadata"]["labels"] = labels.clone();
            patch["spec"] = json!({
                "ttlSecondsAfterFinished": null, "selector": null, "manualSelector": null,
                "template": {"metadata": {"labels": labels}},
            });
        }
        (Some("v1"), Some("Service")) if object["spec"]["clusterIP"] != "None" => {
            let mut ports = object["spec"]["ports"].clone();
            for port in ports.as_array_mut().into_iter().flatten() {
                json_patch::merge(port, &json!({"nodePort": null}));
            }
            patch["spec"] = json!({"clusterIP": null, "clusterIPs": null, "healthCheckNodePort": null, "ports": ports})
        }
        (Some("v1"), Some("PersistentVolumeClaim")) => {
            let assigned = ["bind-completed", "bound-by-controller"]
                .map(|key| format!("pv.kubernetes.io/{key}"));
            assigned.iter().for_each(|key| patch["metadata"]["annotations"][key] = Value::Null);
            patch["spec"] = json!({"volumeName": null});
        }
        (Some("v1"), Some("Secret")) => {
            patch["stringData"] = Value::Null;
            for (key, value) in object["stringData"].as_object().into_iter().flatten() {
                patch["data"][key] =
                    value.as_str().map_or(value.clone(), |text| BASE64.encode(text).into());
            }
        }
        _ => {}
    }
    json_patch::merge(&mut object, &patch);
    Manifest { object, is_built_in }
}

pub fn read_manifests(
    paths: &[String],
    list: &Field,
    folder: &Path,
) -> Result<Vec<Manifest>, KeyError> {
    let mut manifests = Vec::new();
    let mut labels = BTreeSet::new();
    for (index, path) in paths.iter().enumerate() {
        let field = list.items().map_or(list.clone(), |_| list.item(index));
        let file = display_name(Path::new(path));
        let text = read_text(&folder.join(".").join(path), FileKind::Drill).map_err(|error| {
            field.refuse(error.to_string(), "name a file, relative to the drill file")
        })?;
        for object in parse_objects(&text, &file).map_err(|invalid| field.locate(invalid))? {
            redact::remember_named_secrets(&object);
            let manifest = as_manifest(object, false);
            if !labels.insert(manifest.label()) {
                return Err(
                    field.refuse(format!("{} is there twice", manifest.label()), "rename one")
                );
            }
            if labels.len() > MAX_MANIFESTS {
                let cause = format!("there are more than {MAX_MANIFESTS} objects");
                return Err(field.refuse(cause, "keep one of each shape"));
            }
            manifests.push(manifest);
        }
    }
    Ok(manifests)
}

/// Gives each pod what the `restricted` Pod Security level asks for, and each container the image.
fn complete_pods(value: &mut Value, image: &str) {
    let fill_in = |object: &mut Value, mut defaults: Value| {
        json_patch::merge(&mut defaults, object);
        *object = defaults;
    };
    if value["containers"].is_array() {
        let security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        fill_in(value, json!({"securityContext": security, "automountServiceAccountToken": false}));
        for list in ["containers", "initContainers"] {
            for container in value.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
            {
                let security =
                    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
                fill_in(container, json!({"image": image, "securityContext": security}));
            }
        }
    } else if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(|field| complete_pods(field, image));
    }
}

pub fn built_in_manifests(image: &str) -> Result<Vec<Manifest>, InvalidValue> {
    let complete = |mut object: Value| {
        // No scheduler places such a pod, so it tests the API and takes no room.
        if object["kind"] == "Pod" {
            object["spec"]["schedulingGates"] = json!([{"name": "upheaval.dev/canary"}]);
        }
        complete_pods(&mut object, image);
        as_manifest(object, true)
    };
    Ok(parse_objects(BUILT_IN, "the built-in set")?.into_iter().map(complete).collect())
}
