//! The variables that a container's spec gives it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::lab::api::{LabApi, core_path, items, text};
use crate::lab::{LabResult, cannot};

pub type Variables = BTreeMap<String, String>;

/// The keys of a ConfigMap or a Secret. An optional one that is missing has none.
pub async fn read_data(
    api: &LabApi,
    pod: &Value,
    resource: &str,
    name: &str,
    is_optional: bool,
) -> LabResult<BTreeMap<String, Vec<u8>>> {
    let path = core_path(resource, text(&pod["metadata"]["namespace"]), name);
    let object =
        api.get_if_exists(&path).await.map_err(cannot(format!("read {resource}/{name}")))?;
    let object = object.or(is_optional.then_some(Value::Null));
    let object = object.ok_or_else(|| format!("{resource} \"{name}\" not found"))?;
    let entries = |key: &str, is_encoded: bool| {
        object[key].as_object().into_iter().flatten().map(move |(key, value)| {
            let bytes = if is_encoded {
                STANDARD.decode(text(value)).unwrap_or_default()
            } else {
                text(value).into()
            };
            (key.clone(), bytes)
        })
    };
    Ok(entries("data", resource == "secrets").chain(entries("binaryData", true)).collect())
}

/// The downward API, such as `metadata.labels['app']`.
pub fn read_field(pod: &Value, path: &str) -> String {
    let (path, key) =
        path.split_once("['").map_or((path, None), |(path, key)| (path, key.strip_suffix("']")));
    match path.split('.').chain(key).fold(pod, |value, step| &value[step]) {
        Value::Object(entries) => {
            Vec::from_iter(entries.iter().map(|(key, value)| format!("{key}={value}"))).join("\n")
        }
        Value::Array(addresses) => {
            Vec::from_iter(addresses.iter().map(|address| text(&address["ip"]))).join(",")
        }
        value => text(value).to_owned(),
    }
}

/// Replaces `$(NAME)` and `$$` as a kubelet does.
pub fn expand(mut rest: &str, variables: &Variables) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        let known =
            reference.and_then(|(name, after)| Some((variables.get(name)?.as_str(), after)));
        let (value, after) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded.extend([before, value]);
        rest = after;
    }
    expanded + rest
}

pub async fn read_variables(api: &LabApi, pod: &Value, container: &Value) -> LabResult<Variables> {
    let mut variables = Variables::new();
    let read = async |resource, reference: &Value| {
        read_data(api, pod, resource, text(&reference["name"]), reference["optional"] == true).await
    };
    let as_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for source in items(&container["envFrom"]) {
        for (key, resource) in [("configMapRef", "configmaps"), ("secretRef", "secrets")] {
            let Some(reference) = source.get(key) else { continue };
            for (name, value) in read(resource, reference).await? {
                variables.insert(format!("{}{name}", text(&source["prefix"])), as_text(&value));
            }
        }
    }
    for variable in items(&container["env"]) {
        let source = &variable["valueFrom"];
        let mut value = match source["fieldRef"]["fieldPath"].as_str() {
            Some(path) => Some(read_field(pod, path)),
            // The limits of resources are left out, since nothing enforces them.
            None => source.is_null().then(|| expand(text(&variable["value"]), &variables)),
        };
        for (key, resource) in [("configMapKeyRef", "configmaps"), ("secretKeyRef", "secrets")] {
            let Some(reference) = source.get(key) else { continue };
            let [name, key] = ["name", "key"].map(|part| text(&reference[part]));
            value = read(resource, reference).await?.get(key).map(|bytes| as_text(bytes));
            if value.is_none() && reference["optional"] != true {
                return Err(format!("couldn't find key {key} in {resource}/{name}"));
            }
        }
        variables.extend(value.map(|value| (text(&variable["name"]).to_owned(), value)));
    }
    Ok(variables)
}
