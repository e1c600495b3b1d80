//! The requests that Helm will make. Its own `--dry-run=server` only renders, and sends no object.

use serde_json::{Value, json};

use super::manifest::{Manifest, ObjectsById, has_keep_policy, object_reference};
use super::settings::HelmSettings;
use crate::cluster::objects::RenderedManifests;
use crate::journal::Direction;
use crate::targets::{DryRun, DryRunMethod, DryRunRequest};

const INVALID: [&str; 4] = [
    "is invalid",
    "cannot be handled as",
    "cannot unmarshal",
    "failed to create typed patch object",
];
const NOT_PERMITTED: [&str; 2] = ["cannot create resource", "cannot patch resource"];
const DENIED: [&str; 3] = ["denied the request", "denied request", "violates PodSecurity"];
const CONFLICT: &str = "Apply failed with";
/// A hook may delete an object before Helm writes it.
const CURED_BY_DELETION: [&str; 4] =
    ["immutable", "Forbidden: updates to", "may not change", CONFLICT];
/// The upgrade may free a port or an address first.
const TAKEN: &str = "already allocated";
/// Admission may look for another object, which the upgrade writes first.
const CURED_BY_CREATION: [&str; 3] = ["not found", "does not exist", "doesn't exist"];
/// The rollback meets no such object, since the upgrade has removed it.
const DUPLICATE: &str = "already exist";
/// The ends of the API groups whose objects say what admission allows.
const POLICY_GROUPS: [&str; 4] =
    ["admissionregistration.k8s.io", "kyverno.io", "gatekeeper.sh", "kubewarden.io"];
/// The lists of a pod that refer to each other.
const POD_LISTS: [&str; 3] = ["containers", "initContainers", "volumes"];

/// The merge patch from one manifest of an object to the next.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let mut patch = serde_json::Map::from_iter(removed.map(|key| (key.clone(), Value::Null)));
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        patch.insert(key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value));
    }
    Value::Object(patch)
}

/// Helm 3's strategic patch also drops the default that belongs to the strategy before.
fn client_side_patch(old: &Value, new: &Value) -> Value {
    let mut patch = merge_patch(old, new);
    for key in ["strategy", "updateStrategy"] {
        if let Some(Value::Object(strategy)) = patch.pointer_mut(&format!("/spec/{key}"))
            && matches!(strategy.get("type").and_then(Value::as_str), Some("Recreate" | "OnDelete"))
        {
            strategy.entry("rollingUpdate").or_insert(Value::Null);
        }
    }
    // A merge patch replaces a list, where Helm keeps the items that others have added. So these go
    // together, or a sidecar would be left without its volume.
    for path in ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
        if let (Some(Value::Object(changes)), Some(pod)) =
            (patch.pointer_mut(path), new.pointer(path))
            && POD_LISTS.iter().any(|list| changes.contains_key(*list))
        {
            changes.extend(POD_LISTS.map(|list| (list.to_owned(), pod[list].clone())));
        }
    }
    patch
}

/// The objects that the upgrade adds, changes or removes, each with its group.
fn changed_objects<'a>(old: &'a ObjectsById, new: &'a ObjectsById) -> Vec<(&'a str, &'a Value)> {
    let changed = old.iter().chain(new).filter(|(id, _)| old.get(*id) != new.get(*id));
    changed.map(|([group, ..], object)| (group.as_str(), object)).collect()
}

impl HelmSettings {
    /// With what Helm adds to each object.
    fn as_sent(&self, object: &Value) -> Value {
        let annotations = json!({
            "meta.helm.sh/release-name": self.release, "meta.helm.sh/release-namespace": self.namespace,
        });
        let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
        let mut sent = object.clone();
        json_patch::merge(
            &mut sent,
            &json!({"metadata": {"labels": labels, "annotations": annotations}}),
        );
        sent
    }

    pub fn dry_runs(&self, manifests: &RenderedManifests) -> Vec<DryRun> {
        let objects =
            |text: &str| Manifest::parse(text).map(|all| all.into_objects(&self.namespace));
        let (Ok(old), Ok(new)) = (objects(&manifests.old), objects(&manifests.new)) else {
            return Vec::new();
        };
        let changed = changed_objects(&old, &new);
        // Policies select namespaces by their labels.
        let changes_admission = changed.iter().any(|(group, object)| {
            POLICY_GROUPS.iter().any(|end| group.ends_with(end)) || object["kind"] == "Namespace"
        });
        let denied = if changes_admission { &[][..] } else { &DENIED };
        let runs_hook_first = manifests.runs_hook_first && !self.has_flag("--no-hooks");
        let may_change_schema = |group: &str| {
            let mut definitions =
                changed.iter().filter(|(group, _)| *group == "apiextensions.k8s.io");
            // Helm never upgrades a chart's `crds/`, so many charts do that in a hook.
            runs_hook_first && group.contains('.')
                || definitions.any(|(_, definition)| definition["spec"]["group"] == group)
        };
        let mut unless = vec![TAKEN, DUPLICATE];
        if runs_hook_first {
            unless.extend(CURED_BY_DELETION);
        }
        if runs_hook_first || new.keys().any(|id| !old.contains_key(id)) {
            unless.extend(CURED_BY_CREATION);
        }
        let dry_run = |direction, object: &Value, method, body| {
            let final_if = match direction {
                Direction::Upgrade => [&INVALID[..], &NOT_PERMITTED, denied, &[CONFLICT]].concat(),
                _ => [&NOT_PERMITTED[..], denied].concat(),
            };
            let object = object_reference(object, &self.namespace);
            let request =
                DryRunRequest::Foreign { object, method, body, final_if, unless: unless.clone() };
            DryRun { direction, request, check_stored: None }
        };
        // With any of these, Helm takes fields over from their managers.
        let forcing = ["--force-conflicts", "--force-replace", "--force"];
        let force = forcing.iter().any(|flag| self.has_flag(flag));
        let mut all = Vec::new();
        for (id, object) in new.iter().filter(|([group, ..], _)| !may_change_schema(group)) {
            let sent = self.as_sent(object);
            let (method, body) = match old.get(id) {
                None => (DryRunMethod::Create, sent),
                Some(_) if manifests.is_server_side => {
                    (DryRunMethod::Apply { manager: "helm", force }, sent)
                }
                // A merge patch would take the token's mount from a Pod, which may not change.
                Some(before) if before == object || object["kind"] == "Pod" => continue,
                Some(before) => {
                    (DryRunMethod::Merge, client_side_patch(&self.as_sent(before), &sent))
                }
            };
            all.push(dry_run(Direction::Upgrade, object, method, body));
        }
        // Admission sees each object as the rollback will write it. What it will replace is not there yet.
        for (id, object) in &old {
            let (method, body) = match new.get(id) {
                Some(after) if after != object => (DryRunMethod::Merge, json!({})),
                None if !has_keep_policy(object) => (DryRunMethod::Create, self.as_sent(object)),
                _ => continue,
            };
            all.push(dry_run(Direction::Rollback, object, method, body));
        }
        all
    }
}
