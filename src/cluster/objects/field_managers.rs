//! Who writes an object, by its `managedFields`.

use serde_json::Value;

use super::is_our_manager;

/// These take any field that they apply, so another owner never stops them.
const GITOPS_TOOLS: [&str; 4] = ["argocd", "kustomize-controller", "helm-controller", "fleet"];
const COMMAND_LINE_TOOLS: [&str; 7] =
    ["helm", "kubectl", "kapp", "terraform", "hashicorp", "pulumi", "before-first-apply"];
const CONTROLLER_ENDINGS: [&str; 6] =
    ["operator", "controller", "manager", "agent", "autoscaler", "kube-apiserver"];

/// One entry of `managedFields`.
#[derive(Debug, Clone, Copy)]
pub struct FieldManager<'a> {
    pub name: &'a str,
    pub is_apply: bool,
    pub subresource: &'a str,
    pub time: &'a str,
    /// Its `fieldsV1`.
    pub fields: &'a Value,
}

impl<'a> FieldManager<'a> {
    pub fn all_in(object: &'a Value) -> impl Iterator<Item = Self> {
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        entries.map(|entry| Self {
            name: entry["manager"].as_str().unwrap_or_default(),
            is_apply: entry["operation"] == "Apply",
            subresource: entry["subresource"].as_str().unwrap_or_default(),
            time: entry["time"].as_str().unwrap_or_default(),
            fields: &entry["fieldsV1"],
        })
    }
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    let has_start =
        |start: &&str| name.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    starts.iter().any(has_start)
}

pub fn is_gitops_tool(manager: &str) -> bool {
    starts_with_any(manager, &GITOPS_TOOLS)
}

/// Whether the manager writes what a person has asked for, and so is no controller.
pub fn is_deployment_tool(manager: &str) -> bool {
    is_gitops_tool(manager)
        || starts_with_any(manager, &COMMAND_LINE_TOOLS)
        || manager == "oc"
        || is_our_manager(manager)
}

/// A manager's name is that of its program, unless the program chooses another.
pub fn is_named_like_a_controller(manager: &str) -> bool {
    !is_deployment_tool(manager) && CONTROLLER_ENDINGS.iter().any(|end| manager.ends_with(end))
}
