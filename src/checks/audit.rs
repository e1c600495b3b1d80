//! The rule for how a platform DaemonSet may roll.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::{Check, CheckInputs};
use crate::cluster::objects::{Collection, Metadata, Permission, typed_objects};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::{join_first, sanitize};
use crate::config::{As, InvalidValue, any_of, choice, choice_schema, text_value};
use crate::journal::{CheckId, CheckResult, Verdict};
use crate::platforms::kubeadm::MASTER_ROLE;
use crate::platforms::{self, AuditScope, PlatformApi};

const ALLOWED: &str = "RollingUpdate with maxUnavailable 10% or 33%, or maxSurge 10%";

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Audit {
    /// What findings of the DaemonSet audit do to the verdict.
    #[serde(default, with = "As::<AuditModeText>")]
    audit: AuditMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditMode {
    #[default]
    Warn,
    Fail,
    Off,
}

text_value!(AuditModeText: AuditMode, mode, Clone::clone, any_of([choice_schema(&["warn", "fail", "off", "false", "no"]), json!({"const": false})]));

fn mode(text: &str) -> Result<AuditMode, InvalidValue> {
    // In YAML 1.1 these are the same as `off`.
    Ok(
        match choice(text, &["false", "no"]).or_else(|_| choice(text, &["warn", "fail", "off"]))? {
            "warn" => AuditMode::Warn,
            "fail" => AuditMode::Fail,
            _ => AuditMode::Off,
        },
    )
}

impl Check for Audit {
    fn source(&self, CheckInputs { round, snapshot, .. }: CheckInputs) -> Option<Source> {
        let settled = round.has_settled();
        let applies =
            settled && self.audit != AuditMode::Off && platforms::api_in(snapshot).is_some();
        let (purpose, collection) = (SourcePurpose::Health, Collection::DAEMON_SETS);
        applies.then(|| Source::new::<DaemonSet>(purpose, collection, "the DaemonSets"))
    }

    fn permissions(&self, platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let applies = platform.filter(|_| self.audit != AuditMode::Off);
        Vec::from_iter(applies.map(|_| Permission::to(&["list"], Collection::DAEMON_SETS)))
    }

    fn judge(&self, inputs: CheckInputs) -> Vec<CheckResult> {
        let Some(fetched) = self.source(inputs).and_then(|it| inputs.fetched.get(&it)) else {
            return Vec::new();
        };
        let sets: Vec<DaemonSet> =
            fetched.iter().flatten().filter_map(|it| it.as_type()).cloned().collect();
        let scope = platform_scope(inputs.snapshot);
        let found = Vec::from_iter(findings(&sets, &scope).iter().map(ToString::to_string));
        let audited = sets.iter().filter(|it| it.is_audited(&scope)).count();
        let (mut result, mut message) = match fetched {
            Err(error) => {
                (Verdict::Inconclusive, format!("the DaemonSets could not be read: {error}"))
            }
            Ok(_) if !found.is_empty() => (Verdict::Fail, join_first(&found, 10, "; ")),
            Ok(_) => (Verdict::Pass, format!("{audited} DaemonSets conform")),
        };
        if result != Verdict::Pass && self.audit == AuditMode::Warn {
            (result, message) = (Verdict::Pass, format!("warning: {message}"));
        }
        let name = "[upheaval] Platform DaemonSets use an allowed update strategy";
        let check = CheckResult::new(CheckId::Named("audit".to_owned()), name, result, message);
        vec![CheckResult { label: Some("Audit".to_owned()), ..check }]
    }
}

/// What the platforms audit by themselves.
pub fn platform_scope(snapshot: &Snapshot) -> AuditScope {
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

/// Each is a count or a percentage.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<Value>,
    max_surge: Option<Value>,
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

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct AuditFinding {
    pub namespace: String,
    pub name: String,
    pub rule: &'static str,
    pub message: String,
}

impl fmt::Display for AuditFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&sanitize(&format!("{}/{} {}", self.namespace, self.name, self.message)))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

impl DaemonSet {
    /// Whether it is in one of the namespaces, exempt or not.
    pub fn is_in(&self, scope: &AuditScope) -> bool {
        scope.namespaces.iter().any(|pattern| matches(pattern, &self.metadata.namespace))
    }

    /// Whether the rule applies to it.
    pub fn is_audited(&self, scope: &AuditScope) -> bool {
        let exempt = scope.exemptions.iter().any(|pattern| matches(pattern, &self.id()))
            || self.node_selector().is_some_and(|selector| selector.contains_key(MASTER_ROLE));
        self.is_in(scope) && !exempt
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    fn node_selector(&self) -> Option<&BTreeMap<String, Value>> {
        self.spec.as_ref()?.template.as_ref()?.spec.as_ref()?.node_selector.as_ref()
    }

    /// What was found, if it is not allowed.
    fn offence(&self) -> Option<String> {
        let strategy = self.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
        let kind = strategy.and_then(|strategy| strategy.kind.as_deref());
        if let Some(kind) = kind.filter(|kind| !["", "RollingUpdate"].contains(kind)) {
            return Some(format!("the strategy {kind}"));
        }
        let Some(rolling) = strategy.and_then(|strategy| strategy.rolling_update.as_ref()) else {
            return Some("no rollingUpdate".to_owned());
        };
        let written = |amount: &Option<Value>| match amount {
            None => "unset".to_owned(),
            Some(Value::String(text)) => text.clone(),
            Some(count) => count.to_string(),
        };
        match (written(&rolling.max_unavailable).as_str(), written(&rolling.max_surge).as_str()) {
            ("10%" | "33%", _) | (_, "10%") => None,
            (unavailable, surge) => Some(format!("maxUnavailable {unavailable}, maxSurge {surge}")),
        }
    }
}

/// By namespace and name.
pub fn findings(sets: &[DaemonSet], rules: &AuditScope) -> Vec<AuditFinding> {
    let finding = |set: &DaemonSet| {
        Some(AuditFinding {
            message: format!("has {}; allowed: {ALLOWED}", set.offence()?),
            namespace: set.metadata.namespace.clone(),
            name: set.metadata.name.clone(),
            rule: "update-strategy",
        })
    };
    let mut found: Vec<_> =
        sets.iter().filter(|set| set.is_audited(rules)).filter_map(finding).collect();
    found.sort();
    found
}
