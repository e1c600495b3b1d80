//! What a copy leaves out and what it changes, so that it is small, holds no Secret's content, and calls nobody.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::cluster::discovery::is_built_in_group;

const MAX_REPLICAS: u64 = 2;

fn group(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0
}

/// Empty for a custom resource, which may be called as a built-in kind is.
pub fn built_in_kind(object: &Value) -> &str {
    object["kind"].as_str().filter(|_| is_built_in_group(group(object))).unwrap_or_default()
}

/// Completes the sentence "left out, as ...".
pub fn why_left_out(object: &Value) -> Option<&'static str> {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    let is_owned = metadata["ownerReferences"].as_array().is_some_and(|owners| !owners.is_empty());
    let has_ended = matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    let is_openshifts = |group: &str| group.ends_with(".openshift.io");
    Some(match built_in_kind(object) {
        _ if metadata["deletionTimestamp"].is_string() => "they are being deleted",
        _ if is_openshifts(group(object)) => "a lab is not OpenShift",
        "CustomResourceDefinition" if is_openshifts(name) => "a lab is not OpenShift",
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => {
            "the API server would call them"
        }
        "Endpoints" | "EndpointSlice" => "they point at real addresses",
        "ValidatingAdmissionPolicyBinding"
        | "MutatingAdmissionPolicyBinding"
        | "FlowSchema"
        | "PriorityLevelConfiguration" => "they would govern the lab's own requests",
        "Pod" if is_owned => "their owners make them",
        "Pod" if has_ended => "they have ended",
        "Secret" if object["type"] == "helm.sh/release.v1" => "they are Helm's history",
        "Secret" if object["type"] == "kubernetes.io/service-account-token" => {
            "the lab has its own"
        }
        "PriorityClass" if name.starts_with("system-") => "the lab has its own",
        "CertificateSigningRequest" | "CSIStorageCapacity" | "ResourceSlice" => {
            "they describe real nodes"
        }
        _ => return None,
    })
}

/// The keys stay. Annotations go too, since kubectl and others keep a copy of the content in one.
fn blank_secret(secret: &mut Value) {
    let keys = ["data", "stringData"].into_iter().filter_map(|field| secret[field].as_object());
    // Some types must hold JSON, and some must not be empty.
    let blank = keys.flatten().map(|(key, _)| (key.clone(), Value::from(BASE64.encode("{}"))));
    let data = Value::from_iter(blank);
    json_patch::merge(
        secret,
        &json!({"data": null, "stringData": null, "metadata": {"annotations": null}}),
    );
    secret["data"] = data;
}

/// Returns whether any of these fields of `spec` was larger.
fn scale_down(object: &mut Value, fields: &[&str]) -> bool {
    let mut was_larger = false;
    for field in fields {
        if object["spec"][field].as_u64().is_some_and(|count| count > MAX_REPLICAS) {
            object["spec"][field] = MAX_REPLICAS.into();
            was_larger = true;
        }
    }
    was_larger
}

/// Returns what was done, if the user should know. No pod template is changed.
pub fn edit_for_lab(object: &mut Value) -> Option<&'static str> {
    json_patch::merge(object, &json!({"status": null, "metadata": {"managedFields": null}}));
    let scaled = Some("scaled down to 2 pods");
    let (spec, note) = match built_in_kind(object) {
        "Secret" => {
            blank_secret(object);
            return Some("copied without their content and annotations");
        }
        "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController" => {
            return scaled.filter(|_| scale_down(object, &["replicas"]));
        }
        "HorizontalPodAutoscaler" => {
            return scaled.filter(|_| scale_down(object, &["minReplicas", "maxReplicas"]));
        }
        "Job" => return scaled.filter(|_| scale_down(object, &["parallelism", "completions"])),
        // One that was written for many pods would allow no eviction among two.
        "PodDisruptionBudget" => (
            json!({"minAvailable": null, "maxUnavailable": "100%"}),
            Some("made to allow every eviction"),
        ),
        "CustomResourceDefinition" if object["spec"]["conversion"]["strategy"] == "Webhook" => {
            (json!({"conversion": null}), Some("copied without their conversion webhooks"))
        }
        "Service" if object["spec"]["type"] == "ExternalName" => {
            (json!({"externalName": "nowhere.invalid"}), Some("pointed at nowhere.invalid"))
        }
        "Service" => {
            let policy = object["spec"]["ipFamilyPolicy"]
                .as_str()
                .map(|policy| policy.replace("Require", "Prefer"));
            (
                json!({"externalIPs": null, "loadBalancerIP": null, "ipFamilies": null, "ipFamilyPolicy": policy}),
                None,
            )
        }
        "PersistentVolume" => (json!({"persistentVolumeReclaimPolicy": "Retain"}), None),
        // These can only be added to a pod that exists.
        "Pod" => (json!({"ephemeralContainers": null}), None),
        _ => return None,
    };
    json_patch::merge(object, &json!({"spec": spec}));
    note
}
