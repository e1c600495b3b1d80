//! The rule for how a platform DaemonSet may roll.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::objects::{Metadata, RollingUpdate, typed_objects};
use crate::cluster::snapshot::Snapshot;
use crate::common::text::sanitize;
use crate::platforms::kubeadm::MASTER_ROLE;
use crate::platforms::{self, AuditScope};

const ALLOWED: &str = "RollingUpdate with maxUnavailable 10% or 33%, or maxSurge 10%";

pub fn platform_audit_scope(snapshot: &Snapshot) -> AuditScope {
    platforms::apis().map(|api| api.audit_scope(snapshot)).next().unwrap_or_default()
}

typed_objects!(DaemonSet);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct DaemonSet {
    pub metadata: Metadata,
    spec: Option<DaemonSetSpec>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DaemonSetSpec {
    update_strategy: Option<UpdateStrategy>,
    template: Option<PodTemplate>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UpdateStrategy {
    #[serde(rename = "type")]
    kind: Option<String>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Clone, Deserialize)]
struct PodTemplate {
    spec: Option<PodSpec>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_selector: Option<BTreeMap<String, Value>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[display("{}", sanitize(&format!("{namespace}/{name} {message}")))]
pub struct AuditFinding {
    pub namespace: String,
    pub name: String,
    pub rule: &'static str,
    pub message: String,
}

fn matches_pattern(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

impl DaemonSet {
    /// Whether it is in one of the namespaces, exempt or not.
    pub fn is_in_namespaces(&self, scope: &AuditScope) -> bool {
        scope.namespaces.iter().any(|pattern| matches_pattern(pattern, &self.metadata.namespace))
    }

    pub fn is_audited(&self, scope: &AuditScope) -> bool {
        let exempt = scope.exemptions.iter().any(|pattern| matches_pattern(pattern, &self.id()))
            || self.node_selector().is_some_and(|selector| selector.contains_key(MASTER_ROLE));
        self.is_in_namespaces(scope) && !exempt
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    fn node_selector(&self) -> Option<&BTreeMap<String, Value>> {
        self.spec.as_ref()?.template.as_ref()?.spec.as_ref()?.node_selector.as_ref()
    }

    /// What was found, if it is not allowed.
    fn forbidden_strategy(&self) -> Option<String> {
        let strategy = self.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
        let kind = strategy.and_then(|strategy| strategy.kind.as_deref());
        if let Some(kind) = kind.filter(|kind| !["", "RollingUpdate"].contains(kind)) {
            return Some(format!("the strategy {kind}"));
        }
        let Some(rolling) = strategy.and_then(|strategy| strategy.rolling_update.as_ref()) else {
            return Some("no rollingUpdate".to_owned());
        };
        let written = |amount: &Value| match amount {
            Value::Null => "unset".to_owned(),
            Value::String(text) => text.clone(),
            count => count.to_string(),
        };
        match (written(&rolling.max_unavailable).as_str(), written(&rolling.max_surge).as_str()) {
            ("10%" | "33%", _) | (_, "10%") => None,
            (unavailable, surge) => Some(format!("maxUnavailable {unavailable}, maxSurge {surge}")),
        }
    }
}

/// By namespace and name.
pub fn audit_findings(sets: &[DaemonSet], scope: &AuditScope) -> Vec<AuditFinding> {
    let finding = |set: &DaemonSet| {
        Some(AuditFinding {
            message: format!("has {}; allowed: {ALLOWED}", set.forbidden_strategy()?),
            namespace: set.metadata.namespace.clone(),
            name: set.metadata.name.clone(),
            rule: "update-strategy",
        })
    };
    let audited = sets.iter().filter(|set| set.is_audited(scope));
    let mut found = Vec::from_iter(audited.filter_map(finding));
    found.sort();
    found
}
