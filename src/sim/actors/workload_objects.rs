//! What the controllers of all workloads have in common.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::sim::clock::digest;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;

pub fn is_available(pod: &Value) -> bool {
    pod.is("Ready") && !pod.terminating()
}

pub fn count(pods: &[Arc<Value>], test: impl Fn(&Value) -> bool) -> i64 {
    pods.iter().filter(|pod| test(pod)).count() as i64
}

pub fn replicas(workload: &Value) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1).clamp(0, 5000)
}

pub fn template_hash(workload: &Value) -> String {
    digest(&workload["spec"]["template"].to_string(), 10)
}

/// A count, or a percentage of `total`.
pub fn resolve_count(amount: &Value, total: i64, round_up: bool) -> Option<i64> {
    let percent = amount.text().strip_suffix('%').and_then(|digits| digits.parse::<u8>().ok());
    let rounding = if round_up { 99 } else { 0 };
    let scaled = percent.map(|percent| (i64::from(percent) * total + rounding) / 100);
    scaled.or(amount.as_i64().map(|count| count.clamp(0, total)))
}

pub fn owner_references(kind: Kind, owner: &Value) -> Value {
    json!([{
        "apiVersion": kind.api_version(), "kind": kind.name(),
        "name": owner.name(), "uid": owner.uid(), "controller": true,
    }])
}

/// Builds a status from counts. As on a real server, an `optional` count is left out at zero.
pub fn new_status(object: &Value, always: &[(&str, i64)], optional: &[(&str, i64)]) -> Value {
    let mut status = json!({"observedGeneration": object["metadata"]["generation"]});
    for (field, count) in always {
        *status.path_mut(&[field]) = (*count).into();
    }
    for (field, count) in optional {
        *status.path_mut(&[field]) = (*count != 0).then_some(*count).into();
    }
    status
}
