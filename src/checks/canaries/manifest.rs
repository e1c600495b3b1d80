//! One object of which canaries are copies.

use serde_json::{Value, json};

/// On each canary, and on its pods. Its value is the canary's name.
pub const NAME_LABEL: &str = "upheaval.dev/canary";
/// How often a canary has been changed.
pub const CHANGES_ANNOTATION: &str = "upheaval.dev/changes";

#[derive(Debug, Clone)]
pub struct Manifest {
    pub object: Value,
    pub is_built_in: bool,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').unwrap_or_default().0
    }

    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind(), self.name())
    }

    pub fn is_workload(&self) -> bool {
        self.group() == "apps" && self.object["spec"]["template"].is_object()
    }

    /// A drain or a lost node deletes such a pod, and nothing is wrong with that.
    pub fn is_pod_on_a_node(&self) -> bool {
        self.group().is_empty()
            && self.kind() == "Pod"
            && self.object["spec"]["schedulingGates"].is_null()
    }

    /// It is a label's value too, and short enough for a CronJob.
    pub fn fresh_name(&self, serial: u64) -> String {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let stem = self
            .name()
            .chars()
            .take(28)
            .map(|c| c.to_ascii_lowercase())
            .map(|c| if is_plain(c) { c } else { '-' });
        match String::from_iter(stem).trim_matches('-') {
            "" => format!("canary-{serial:x}"),
            stem => format!("{stem}-{serial:x}"),
        }
    }

    /// The object that is sent. Copies of a workload must not select each other's pods.
    pub fn copy_named(&self, name: &str) -> Value {
        let labels = json!({NAME_LABEL: name});
        let mut patch = json!({"metadata": {"name": name, "labels": labels}});
        if self.is_workload() || self.group() == "batch" && self.kind() == "Job" {
            patch["spec"]["template"] = json!({"metadata": {"labels": labels}});
        }
        if self.is_workload() {
            patch["spec"]["selector"] = json!({"matchLabels": labels});
        }
        let mut copy = self.object.clone();
        json_patch::merge(&mut copy, &patch);
        copy
    }

    /// The patch that makes the `count`th change. It rolls a workload that rolls by itself.
    pub fn change(&self, uid: &str, count: u32) -> Value {
        let annotations = json!({CHANGES_ANNOTATION: count.to_string()});
        let mut patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
        let spec = &self.object["spec"];
        let strategy = &spec["updateStrategy"];
        let rolls = spec["paused"] != true
            && self.kind() != "ReplicaSet"
            && strategy["type"] != "OnDelete"
            && strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0) == 0;
        if self.is_workload() && rolls {
            patch["spec"] = json!({"template": {"metadata": {"annotations": annotations}}});
        }
        patch
    }
}
