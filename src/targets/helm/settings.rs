//! The keys of `upgrade.helm`.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::common::redact::Redacted;
use crate::config::{As, DnsLabel, Field, KeyError, NonEmptyText, ObjectName, digest, text_schema};

/// Flags that would take Helm elsewhere, or take the rollback out of our hands, and what to do instead.
const REFUSED_FLAGS: [(&[&str], &str); 4] = [
    (
        &["--kube-", "--kubeconfig"],
        "Helm gets the drill's cluster: choose that with --kubeconfig and --context",
    ),
    (&["--namespace", "-n"], "use the key `namespace`"),
    (
        &["--atomic", "--rollback-on-failure"],
        "Helm would roll back by itself: use `onFailure: rollback`",
    ),
    (&["--dry-run", "--output", "-o", "--install", "-i"], "remove it, as the drill decides that"),
];

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct HelmSettings {
    /// The release to upgrade. It must be deployed.
    #[serde(with = "As::<ObjectName>")]
    pub release: String,
    /// The release's namespace.
    #[serde(with = "As::<DnsLabel>")]
    pub namespace: String,
    /// Whatever `helm upgrade` takes. A path is relative to the drill file.
    #[serde(deserialize_with = "As::<NonEmptyText>::deserialize", serialize_with = "stored_chart")]
    #[schemars(with = "As<NonEmptyText>")]
    pub chart: String,
    /// The chart's version.
    #[serde(default, with = "As::<Option<NonEmptyText>>")]
    pub version: Option<String>,
    /// Files of values, which go on top of those that the release was given.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    pub values: Vec<String>,
    /// Values that go on top of those.
    #[serde(default, rename = "set", skip_serializing)]
    #[schemars(with = "serde_json::Map<String, Value>")]
    _set: IgnoredAny,
    /// `set`, as Helm's flags. Only `Field::to_json` knows the types of its values.
    #[serde(skip_deserializing, rename(serialize = "set"), serialize_with = "serialize_as_digest")]
    #[schemars(skip)]
    pub set_flags: Vec<String>,
    /// More flags for `helm upgrade`.
    #[serde(default, serialize_with = "serialize_as_digest")]
    #[schemars(extend("items" = text_schema()))]
    pub args: Vec<String>,
}

/// A chart's URL may hold a password.
fn stored_chart<S: Serializer>(chart: &str, to: S) -> Result<S::Ok, S::Error> {
    Redacted::new(chart.split('?').next().unwrap_or_default()).serialize(to)
}

fn serialize_as_digest<S: Serializer>(words: &[String], to: S) -> Result<S::Ok, S::Error> {
    (!words.is_empty()).then(|| digest(&words.join("\0"))).serialize(to)
}

/// Escapes a key so that it is one step in the path of a `--set`.
pub fn escape_set_key(key: &str) -> String {
    let escape = |c| if "\\.,=[".contains(c) { format!("\\{c}") } else { format!("{c}") };
    key.chars().map(escape).collect()
}

/// One flag for each leaf, so that a mapping is merged into the release's values and not put in their place.
fn add_set_flags(path: &str, value: &Value, flags: &mut Vec<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                add_set_flags(&format!("{path}.{}", escape_set_key(key)), value, flags);
            }
        }
        // Through JSON, Helm would make a large whole number a float.
        Value::Number(number) if number.is_i64() => flags.push(format!("--set={path}={number}")),
        _ => flags.push(format!("--set-json={path}={value}")),
    }
}

fn matches_flag(argument: &str, flag: &str) -> bool {
    let takes_any_ending = flag.ends_with('-') || !flag.starts_with("--");
    argument
        .strip_prefix(flag)
        .is_some_and(|rest| takes_any_ending || rest.is_empty() || rest.starts_with('='))
}

impl HelmSettings {
    pub fn validate(&mut self, section: &Field) -> Result<(), KeyError> {
        if let Some(set) = section.get("set") {
            let no_mapping = || set.type_error("a mapping", "write it like {image.tag: \"2\"}");
            let mut entries = set.entries().ok_or_else(no_mapping)?;
            entries.sort_by_key(|(key, _)| *key);
            for (key, value) in entries {
                add_set_flags(key, &value.to_json()?, &mut self.set_flags);
            }
        }
        for (index, argument) in self.args.iter().enumerate() {
            for (flags, fix) in REFUSED_FLAGS {
                if flags.iter().any(|flag| matches_flag(argument, flag)) {
                    let flag = argument.split('=').next().unwrap_or_default();
                    let cause = format!("`{flag}` is not allowed here");
                    return Err(section.key("args").item(index).refuse(cause, fix));
                }
            }
        }
        if self.chart.starts_with('-') {
            let cause = "Helm would take this for a flag";
            return Err(section.key("chart").refuse(cause, "start a path with ./"));
        }
        Ok(())
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.args.iter().any(|argument| matches_flag(argument, flag))
    }
}
