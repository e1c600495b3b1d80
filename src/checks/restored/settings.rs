//! The check's keys.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::IgnoredObjects;
use crate::cluster::objects::NamespaceSet;
use crate::config::{
    AnyObjectName, As, DnsLabel, InvalidValue, KindName, dns_label, invalid_text, text_schema,
    text_value, unordered,
};

const ALL_NAMESPACES: &str = "*";

text_value!(NamespaceOrAll: String, parse_namespace, Clone::clone, text_schema());
text_value!(FieldPath: String, parse_field_path, Clone::clone, text_schema());

fn parse_namespace(text: &str) -> Result<String, InvalidValue> {
    if text == ALL_NAMESPACES { Ok(text.to_owned()) } else { dns_label(text) }
}

/// kubectl's JSONPath has a dot in front.
fn parse_field_path(text: &str) -> Result<String, InvalidValue> {
    let path = text.strip_prefix('.').unwrap_or(text);
    if path.starts_with(char::is_alphabetic)
        && !path.ends_with('.')
        && !path.contains([' ', ',', '"', '\''])
    {
        return Ok(path.to_owned());
    }
    let fix =
        "write it as the failure does, like spec.tier or spec.template.spec.containers[app].image";
    Err(invalid_text(text, "is not the path of a field", fix))
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct RestoredSettings {
    /// Where the content of objects is compared too, or "*". If left out: those of what is upgraded.
    #[serde(default, with = "As::<Vec<NamespaceOrAll>>")]
    pub namespaces: Vec<String>,
    /// Objects, or fields of them, that may change or go.
    #[serde(default, serialize_with = "unordered")]
    ignore: Vec<IgnoreRule>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct IgnoreRule {
    /// Their kind.
    #[serde(with = "As::<KindName>")]
    kind: String,
    /// If left out: in any namespace.
    #[serde(default, with = "As::<Option<DnsLabel>>")]
    namespace: Option<String>,
    /// If left out: all of that kind.
    #[serde(default, with = "As::<Option<AnyObjectName>>")]
    name: Option<String>,
    /// Only these fields, and all below them. If left out: the whole object.
    #[serde(default, with = "As::<Vec<FieldPath>>")]
    fields: Vec<String>,
}

impl IgnoreRule {
    fn objects(&self) -> IgnoredObjects {
        IgnoredObjects::new(&self.kind, &self.namespace, &self.name)
    }
}

impl fmt::Display for IgnoreRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.objects())?;
        self.fields.iter().try_for_each(|field| write!(f, " {field}"))
    }
}

impl RestoredSettings {
    /// `None` if they are those of what is upgraded.
    pub fn listed_namespaces(&self) -> Option<NamespaceSet> {
        match &self.namespaces[..] {
            [] => None,
            names if names.iter().any(|name| name == ALL_NAMESPACES) => Some(NamespaceSet::All),
            names => Some(NamespaceSet::from_names(names)),
        }
    }

    fn rules_for(
        &self,
        kind: &str,
        namespace: &str,
        name: Option<&str>,
    ) -> impl Iterator<Item = &IgnoreRule> {
        self.ignore
            .iter()
            .filter(move |rule| rule.kind == kind && rule.objects().matches(kind, namespace, name))
    }

    /// With no `name`, whether all of that kind are.
    pub fn ignores(&self, kind: &str, namespace: &str, name: Option<&str>) -> bool {
        self.rules_for(kind, namespace, name).any(|rule| rule.fields.is_empty())
    }

    pub fn ignores_api(&self, api_version: &str) -> bool {
        self.ignores("APIService", "", Some(&api_service_name(api_version)))
    }

    pub fn ignored_fields(&self, kind: &str, namespace: &str, name: &str) -> Vec<&str> {
        let rules = self.rules_for(kind, namespace, Some(name));
        rules.flat_map(|rule| &rule.fields).map(String::as_str).collect()
    }
}

pub fn api_service_name(api_version: &str) -> String {
    Vec::from_iter(api_version.rsplit('/')).join(".")
}
