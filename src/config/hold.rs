//! `rollback.hold`.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{AnyDuration, As, ValueType, any_of, schema_of};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HoldSettings {
    /// The least time on the new version.
    #[serde(default, with = "As::<AnyDuration>")]
    pub duration: Duration,
    /// Stores each object in the drill's namespaces again, as a storage migration would.
    #[serde(default)]
    pub rewrite: bool,
    /// Evicts one pod of each workload in the drill's namespaces, as a drain would.
    #[serde(default)]
    pub replace_pods: bool,
}

impl ValueType for HoldSettings {
    type Value = Self;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(HoldVisitor)
    }

    fn to_stored_json(hold: &Self) -> Value {
        json!(hold)
    }

    fn schema() -> Value {
        any_of([AnyDuration::schema(), schema_of::<Self>()])
    }
}

struct HoldVisitor;

impl<'de> Visitor<'de> for HoldVisitor {
    type Value = HoldSettings;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a duration, or a mapping with `duration`")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<HoldSettings, A::Error> {
        HoldSettings::deserialize(MapAccessDeserializer::new(map))
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<HoldSettings, E> {
        let duration = AnyDuration::read(IntoDeserializer::<E>::into_deserializer(text))?;
        Ok(HoldSettings { duration, ..HoldSettings::default() })
    }
}
