//! Compares a release's manifest with the one that its upgrade would have.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cluster::objects::{ObjectReference, SpecChange, WorkloadChange, WorkloadId};
use crate::common::input;
use crate::common::redact::Redacted;

#[derive(PartialEq)]
pub struct Manifest(Vec<Value>);

/// By group, kind, namespace and name. An object is the same in every version of its API.
pub type ObjectsById = BTreeMap<[String; 4], Value>;

/// `namespace` is for an object that names none.
pub fn object_reference(object: &Value, namespace: &str) -> ObjectReference {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let own = object["metadata"]["namespace"].as_str().filter(|own| !own.is_empty());
    ObjectReference {
        api_version: text(&object["apiVersion"]),
        kind: text(&object["kind"]),
        namespace: own.unwrap_or(namespace).to_owned(),
        name: text(&object["metadata"]["name"]),
    }
}

/// Whether Helm leaves the object in place when the release no longer has it.
pub fn has_keep_policy(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
}

/// The API server stores nothing for an empty value, so adding one starts no rollout.
fn without_empty_values(value: &Value) -> Value {
    let is_empty = |field: &Value| {
        field.is_null() || *field == json!({}) || *field == json!([]) || field == ""
    };
    match value {
        Value::Array(items) => items.iter().map(without_empty_values).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key, without_empty_values(field)))
            .filter(|(_, field)| !is_empty(field))
            .collect(),
        scalar => scalar.clone(),
    }
}

/// A chart prints a large number as `1e+06`, and Helm sends that as an integer.
fn with_whole_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (key, with_whole_numbers(field))).collect()
        }
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok());
            whole.map_or(Value::Number(number), Value::from)
        }
        scalar => scalar,
    }
}

fn pod_template(workload: &Value) -> Value {
    without_empty_values(&workload["spec"]["template"])
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self, String> {
        let documents = input::parse_docs::<Value>(text, input::FileKind::Manifest);
        let documents = documents.map_err(|error| {
            format!("cannot read Helm's manifest at {}", Redacted::message(error.to_string()))
        })?;
        let objects = documents.into_iter().flat_map(|document| match &document["items"] {
            Value::Array(items) => items.clone(),
            _ => vec![document],
        });
        Ok(Self(objects.map(with_whole_numbers).collect()))
    }

    pub fn into_objects(self, release_namespace: &str) -> ObjectsById {
        let with_id = |object: Value| {
            let ObjectReference { api_version, kind, namespace, name } =
                object_reference(&object, release_namespace);
            let group = api_version.split_once('/').unwrap_or_default().0.to_owned();
            (!name.is_empty()).then_some(([group, kind, namespace, name], object))
        };
        self.0.into_iter().filter_map(with_id).collect()
    }

    fn workloads(&self, release_namespace: &str) -> BTreeMap<WorkloadId, &Value> {
        let with_id = |object| {
            let reference = object_reference(object, release_namespace);
            Some((reference.workload_id().filter(|id| !id.name.is_empty())?, object))
        };
        self.0.iter().filter_map(with_id).collect()
    }

    /// The specs of the workloads that `next` has. One that it adds has a null for the old.
    pub fn spec_changes(&self, next: &Self, namespace: &str) -> BTreeMap<WorkloadId, SpecChange> {
        let before = self.workloads(namespace);
        let changes = next.workloads(namespace).into_iter().map(|(id, new)| {
            let old = before.get(&id).map(|old| old["spec"].clone()).unwrap_or_default();
            (id, SpecChange { old, new: new["spec"].clone(), stored_templates: None })
        });
        changes.collect()
    }

    /// What happens to each workload on the way to `next`, and its replicas.
    pub fn workload_changes(
        &self,
        next: &Self,
        namespace: &str,
    ) -> BTreeMap<WorkloadId, (WorkloadChange, u32)> {
        let (before, after) = (self.workloads(namespace), next.workloads(namespace));
        let changes = before.iter().chain(&after).map(|(id, object)| {
            let change = match (before.get(id), after.get(id)) {
                (Some(old), Some(new)) if pod_template(old) != pod_template(new) => {
                    WorkloadChange::Changed
                }
                (Some(old), None) if !has_keep_policy(old) => WorkloadChange::Dropped,
                (None, _) if has_keep_policy(object) => WorkloadChange::AddedAndKept,
                (None, _) => WorkloadChange::Added,
                (Some(_), _) => WorkloadChange::Unchanged,
            };
            let replicas =
                object["spec"]["replicas"].as_u64().and_then(|count| count.try_into().ok());
            (id.clone(), (change, replicas.unwrap_or(1)))
        });
        changes.collect()
    }
}
