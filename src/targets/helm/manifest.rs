//! Compares a release's manifest with the one that its upgrade would have.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::input;
use crate::objects::{WorkloadChange, WorkloadId, WorkloadKind};

#[derive(PartialEq)]
pub struct Manifest(Vec<Value>);

/// The API server stores nothing for an empty value, so adding one starts no rollout.
fn without_empty_values(value: &Value) -> Value {
    let is_empty = |it: &Value| it.is_null() || *it == json!({}) || *it == json!([]) || it == "";
    match value {
        Value::Array(items) => items.iter().map(without_empty_values).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key, without_empty_values(it)))
            .filter(|(_, it)| !is_empty(it))
            .collect(),
        scalar => scalar.clone(),
    }
}

fn template(workload: &Value) -> Value {
    without_empty_values(&workload["spec"]["template"])
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self, String> {
        let documents = input::documents::<Value>(text, input::FileKind::Manifest);
        let documents =
            documents.map_err(|error| format!("cannot read Helm's manifest at {error}"))?;
        let objects = documents.into_iter().flat_map(|document| match &document["items"] {
            Value::Array(items) => items.clone(),
            _ => vec![document],
        });
        Ok(Self(objects.collect()))
    }

    /// Each object as `KIND/NAME`.
    pub fn names(&self) -> BTreeSet<String> {
        self.0
            .iter()
            .filter_map(|it| {
                Some(format!("{}/{}", it["kind"].as_str()?, it["metadata"]["name"].as_str()?))
            })
            .collect()
    }

    fn workloads(&self, release_namespace: &str) -> BTreeMap<WorkloadId, &Value> {
        let of_apps = self.0.iter().filter(|object| object["apiVersion"] == "apps/v1");
        let workloads = of_apps.filter_map(|object| {
            let (kind, metadata) =
                (WorkloadKind::deserialize(&object["kind"]).ok()?, &object["metadata"]);
            let namespace = metadata["namespace"].as_str().filter(|it| !it.is_empty());
            let namespace = namespace.unwrap_or(release_namespace).to_owned();
            Some((
                WorkloadId { kind, namespace, name: metadata["name"].as_str()?.to_owned() },
                object,
            ))
        });
        workloads.collect()
    }

    /// What happens to each workload on the way to `next`, and its replicas.
    pub fn changes(
        &self,
        next: &Self,
        namespace: &str,
    ) -> BTreeMap<WorkloadId, (WorkloadChange, u32)> {
        let (before, after) = (self.workloads(namespace), next.workloads(namespace));
        let is_kept =
            |it: &Value| it["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
        let changes = before.iter().chain(&after).map(|(id, object)| {
            let change = match (before.get(id), after.get(id)) {
                (Some(old), Some(new)) if template(old) != template(new) => WorkloadChange::Changed,
                (Some(old), None) if !is_kept(old) => WorkloadChange::Dropped,
                (None, _) if is_kept(object) => WorkloadChange::AddedAndKept,
                (None, _) => WorkloadChange::Added,
                (Some(_), _) => WorkloadChange::Unchanged,
            };
            let replicas = object["spec"]["replicas"].as_u64().and_then(|it| it.try_into().ok());
            (id.clone(), (change, replicas.unwrap_or(1)))
        });
        changes.collect()
    }
}
