//! The rule for how a platform DaemonSet may roll.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    objects::{MASTER_ROLE, Meta},
    text::plain,
};

const PLATFORM: &str = "openshift-*";
const ALLOWED: &str = "RollingUpdate with maxUnavailable 10% or 33%, or maxSurge 10%";

const EXEMPT: [&str; 3] = [
    "openshift-security/splunkforwarder-ds",
    "openshift-validation-webhook/validation-webhook",
    "openshift-multus/cni-sysctl-allowlist-ds",
];
const EXEMPT_WHEN_EXTERNAL: [&str; 2] =
    ["openshift-multus/multus-admission-controller", "openshift-sdn/sdn-controller"];

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct DaemonSet {
    pub metadata: Meta,
    spec: Option<Spec>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    update_strategy: Option<Strategy>,
    template: Option<Template>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    kind: Option<String>,
    rolling_update: Option<Rolling>,
}

/// Each is a count or a percentage.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rolling {
    max_unavailable: Option<Value>,
    max_surge: Option<Value>,
}

#[derive(Debug, Clone, Deserialize)]
struct Template {
    spec: Option<PodSpec>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_selector: Option<BTreeMap<String, Value>>,
}

/// In both lists, a final `*` matches any ending.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// In place of `openshift-*`.
    pub namespaces: Vec<String>,
    /// `NAMESPACE/NAME`, on top of the built-in ones.
    pub exemptions: Vec<String>,
    pub external_topology: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub namespace: String,
    pub name: String,
    pub rule: &'static str,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain(&format!("{}/{} {}", self.namespace, self.name, self.message)))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

impl Rules {
    pub fn scope(&self) -> Vec<&str> {
        match self.namespaces.as_slice() {
            [] => vec![PLATFORM],
            chosen => chosen.iter().map(String::as_str).collect(),
        }
    }

    /// Whether this DaemonSet is in one of the namespaces, exempt or not.
    pub fn reach(&self, set: &DaemonSet) -> bool {
        self.scope().iter().any(|pattern| matches(pattern, &set.metadata.namespace))
    }

    /// Whether the rule applies to this DaemonSet.
    pub fn cover(&self, set: &DaemonSet) -> bool {
        let id = set.id();
        let exempt = EXEMPT.contains(&id.as_str())
            || self.external_topology && set.is_exempt_when_external()
            || self.exemptions.iter().any(|pattern| matches(pattern, &id))
            || set.node_selector().is_some_and(|selector| selector.contains_key(MASTER_ROLE));
        self.reach(set) && !exempt
    }
}

impl DaemonSet {
    fn id(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn is_exempt_when_external(&self) -> bool {
        EXEMPT_WHEN_EXTERNAL.contains(&self.id().as_str())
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
pub fn findings(sets: &[DaemonSet], rules: &Rules) -> Vec<Finding> {
    let finding = |set: &DaemonSet| {
        Some(Finding {
            message: format!("has {}; allowed: {ALLOWED}", set.offence()?),
            namespace: set.metadata.namespace.clone(),
            name: set.metadata.name.clone(),
            rule: "update-strategy",
        })
    };
    let mut found: Vec<_> =
        sets.iter().filter(|set| rules.cover(set)).filter_map(finding).collect();
    found.sort();
    found
}

/// How many of them the rule applies to.
pub fn audited(sets: &[DaemonSet], rules: &Rules) -> usize {
    sets.iter().filter(|set| rules.cover(set)).count()
}
