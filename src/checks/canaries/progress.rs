//! The signs that a canary's controller has done its job.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::Manifest;

/// Each is displayed as its lack.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "camelCase")]
pub enum Sign {
    #[strum(to_string = "has not finished its rollout")]
    RolledOut,
    #[strum(to_string = "has not completed")]
    Complete,
    #[strum(to_string = "has no status")]
    HasStatus,
    #[strum(to_string = "has a generation that its controller has not observed")]
    GenerationObserved,
    #[strum(to_string = "is not Ready")]
    Ready,
}

/// What its kind alone says that it should come to show.
pub fn usual_sign(manifest: &Manifest) -> Option<Sign> {
    let spec = &manifest.object["spec"];
    let is_left_alone =
        spec["suspend"] == true || spec["paused"] == true || spec["managedBy"].is_string();
    match (manifest.group(), manifest.kind()) {
        _ if is_left_alone => None,
        ("batch", "Job") => Some(Sign::Complete),
        _ => manifest.is_workload().then_some(Sign::RolledOut),
    }
}

pub fn signs_shown(manifest: &Manifest, object: &Value) -> BTreeSet<Sign> {
    let status = &object["status"];
    let conditions = || status["conditions"].as_array().into_iter().flatten();
    let is_true =
        |name: &str| conditions().any(|found| found["type"] == name && found["status"] == "True");
    let generation = object["metadata"]["generation"].as_u64();
    let is_observed = generation.is_some() && status["observedGeneration"].as_u64() >= generation;
    let count = |keys: &[&str]| keys.iter().find_map(|key| status[key].as_u64()).unwrap_or(0);
    let wanted = object["spec"]["replicas"].as_u64().unwrap_or(count(&["desiredNumberScheduled"]));
    let counts = [
        count(&["replicas", "currentNumberScheduled"]),
        count(&["readyReplicas", "numberReady"]),
        count(&["updatedReplicas", "updatedNumberScheduled", "fullyLabeledReplicas"]),
    ];
    let signs = [
        (Sign::RolledOut, manifest.is_workload() && is_observed && counts == [wanted; 3]),
        (Sign::Complete, is_true("Complete")),
        (Sign::HasStatus, status.as_object().is_some_and(|fields| !fields.is_empty())),
        (Sign::GenerationObserved, is_observed),
        (Sign::Ready, is_true("Ready")),
    ];
    signs.into_iter().filter_map(|(sign, is_shown)| is_shown.then_some(sign)).collect()
}
