//! What is kept of an object in the evidence and the snapshot. Any field that is not listed here is left out.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Redacted;
use super::names::{holds_secrets, names_a_secret};
use super::text::MARK;

/// These are names and numbers, and are kept as they are.
#[rustfmt::skip]
const IDENTITY_FIELDS: [&str; 8] = [
    "name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
    "ownerReferences",
];

/// An object of a known kind keeps these annotations, which Kubernetes and OpenShift write.
const KEPT_PREFIXES: [&str; 6] = [
    "deployment.kubernetes.io/",
    "meta.helm.sh/",
    "machineconfiguration.openshift.io/",
    "include.release.openshift.io/",
    "exclude.release.openshift.io/",
    "release.openshift.io/",
];

#[rustfmt::skip]
const WORKLOAD_FIELDS: &[&str] = &[
    "replicas", "paused", "selector", "strategy", "updateStrategy", "minReadySeconds",
    "progressDeadlineSeconds", "podManagementPolicy", "template",
];
#[rustfmt::skip]
const POD_FIELDS: &[&str] = &[
    "containers", "initContainers", "nodeName", "nodeSelector", "affinity", "tolerations",
    "topologySpreadConstraints", "priorityClassName", "restartPolicy", "serviceAccountName", "hostNetwork",
    "terminationGracePeriodSeconds",
];
const CONTAINER_FIELDS: &[&str] = &["name", "image", "imagePullPolicy", "resources", "ports"];

/// The fields of `spec` that are kept, by API group and kind. `None` for a kind that we do not know.
fn kept_spec_fields(group: &str, kind: &str) -> Option<&'static [&'static str]> {
    Some(match (group, kind) {
        ("", "Pod") => POD_FIELDS,
        ("", "Node") => &["unschedulable", "taints"],
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => WORKLOAD_FIELDS,
        ("policy", "PodDisruptionBudget") => &["minAvailable", "maxUnavailable", "selector"],
        ("config.openshift.io", "ClusterVersion") => {
            &["clusterID", "channel", "desiredUpdate", "overrides"]
        }
        ("config.openshift.io", "ClusterOperator" | "Infrastructure") => &[],
        ("machineconfiguration.openshift.io", "MachineConfigPool") => {
            &["paused", "maxUnavailable", "nodeSelector"]
        }
        _ => return None,
    })
}

/// An object that is safe to share. One of an unknown kind keeps only its identity and its status.
#[derive(Debug, Clone, Serialize)]
pub struct RedactedObject(Value);

impl RedactedObject {
    /// The items of a list do not say what they are, so the caller does.
    pub fn new(api_version: &str, kind: &str, mut object: Value) -> Self {
        let mut take = |key| object.get_mut(key).map(Value::take).unwrap_or_default();
        let (mut metadata, mut spec, status) = (take("metadata"), take("spec"), take("status"));
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let fields = kept_spec_fields(group, kind);
        strip_metadata(&mut metadata, fields.is_some());
        strip_spec(&mut spec, fields.unwrap_or_default());

        let mut kept = Map::new();
        kept.insert("apiVersion".to_owned(), api_version.into());
        kept.insert("kind".to_owned(), kind.into());
        kept.insert("metadata".to_owned(), metadata);
        for (key, mut value) in [("spec", spec), ("status", status)] {
            redact_values(&mut value);
            if value.as_object().is_some_and(|fields| !fields.is_empty()) {
                kept.insert(key.to_owned(), value);
            }
        }
        Self(kept.into())
    }

    pub fn as_json(&self) -> &Value {
        &self.0
    }
}

fn keep_fields(value: &mut Value, is_kept: impl Fn(&str) -> bool) {
    match value {
        Value::Object(fields) => fields.retain(|key, _| is_kept(key)),
        other => *other = Value::Null,
    }
}

fn strip_metadata(metadata: &mut Value, is_known_kind: bool) {
    let is_extra = |key: &str| is_known_kind && matches!(key, "labels" | "annotations");
    keep_fields(metadata, |key| IDENTITY_FIELDS.contains(&key) || is_extra(key));
    if let Some(annotations) = metadata.get_mut("annotations") {
        keep_fields(annotations, |key| KEPT_PREFIXES.iter().any(|start| key.starts_with(start)));
        redact_values(annotations);
    }
    metadata.get_mut("labels").into_iter().for_each(redact_values);
}

fn strip_spec(spec: &mut Value, fields: &[&str]) {
    keep_fields(spec, |key| fields.contains(&key));
    if let Some(template) = spec.get_mut("template") {
        keep_fields(template, |key| matches!(key, "metadata" | "spec"));
        template.get_mut("metadata").into_iter().for_each(|meta| strip_metadata(meta, true));
        template.get_mut("spec").into_iter().for_each(|pod| strip_spec(pod, POD_FIELDS));
    }
    for list in ["containers", "initContainers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            keep_fields(container, |key| CONTAINER_FIELDS.contains(&key));
        }
    }
}

/// Redacts each text, and hides what has a secret's name.
pub fn redact_values(value: &mut Value) {
    match value {
        Value::String(text) => *text = Redacted::new(&text).into(),
        Value::Array(items) => items.iter_mut().for_each(redact_values),
        Value::Object(fields) => {
            let entry = fields.get("name").and_then(Value::as_str).unwrap_or("value").to_owned();
            for (key, field) in fields {
                // As in a container's `env`.
                let name = if key == "value" { &entry } else { key };
                let is_secret = match field {
                    Value::Null | Value::Bool(_) => false,
                    Value::Object(_) | Value::Array(_) => holds_secrets(name),
                    Value::String(_) | Value::Number(_) => names_a_secret(name),
                };
                if is_secret { *field = MARK.into() } else { redact_values(field) }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
