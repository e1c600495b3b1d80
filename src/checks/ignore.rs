//! The key `ignore`, with which a check passes over objects or their fields.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{AnyObjectName, As, DnsLabel, KindName};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct IgnoredObjects {
    /// Their kind.
    #[serde(with = "As::<KindName>")]
    kind: String,
    /// If left out: in any namespace.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    namespace: Option<String>,
    /// If left out: all of that kind.
    #[serde(default, with = "As::<Option<AnyObjectName>>")]
    name: Option<String>,
}

impl IgnoredObjects {
    pub fn new(kind: &str, namespace: &Option<String>, name: &Option<String>) -> Self {
        Self { kind: kind.to_owned(), namespace: namespace.clone(), name: name.clone() }
    }

    /// With no `name`, whether all of that kind in the namespace are matched.
    pub fn matches(&self, kind: &str, namespace: &str, name: Option<&str>) -> bool {
        self.kind == kind
            && self.namespace.as_ref().is_none_or(|ignored| ignored == namespace)
            && self.name.as_ref().is_none_or(|ignored| Some(ignored.as_str()) == name)
    }
}

impl fmt::Display for IgnoredObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [namespace, name] =
            [&self.namespace, &self.name].map(|part| part.as_deref().unwrap_or("*"));
        write!(f, "{}/{namespace}/{name}", self.kind)
    }
}
