//! The documents of a dump as JSON text. A tree of values would take up to fifty times the memory.

use std::borrow::Cow;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::documents::refuse_too_many_values;
use super::{FileKind, SyntaxError, parse_docs};

/// Any value, written again as JSON. A repeated key stays repeated.
#[derive(Default)]
struct JsonText(String);

impl JsonText {
    fn scalar<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self(value.into().to_string()))
    }

    fn joined<E>(
        [open, close]: [char; 2],
        mut next: impl FnMut() -> Result<Option<String>, E>,
    ) -> Result<Self, E> {
        let mut json = String::from(open);
        while let Some(part) = next()? {
            json.extend((json.len() > 1).then_some(','));
            json.push_str(&part);
        }
        json.push(close);
        Ok(Self(json))
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for JsonText {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Self::scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self, E> {
        Self::scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self, E> {
        Self::scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self, E> {
        Self::scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self, E> {
        Self::scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Self, E> {
        Self::scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        Self::joined(['[', ']'], || Ok(items.next_element::<Self>()?.map(|item| item.0)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let entry = |(key, Self(mut value)): (String, Self)| {
            value.insert_str(0, &format!("{}:", Value::from(key)));
            value
        };
        Self::joined(['{', '}'], || Ok(entries.next_entry()?.map(entry)))
    }
}

/// Takes YAML, or JSON values in a row as `jq` and `oc get --watch` print them, which is not valid YAML.
pub fn documents_as_json(text: &str) -> Result<Vec<Cow<'_, str>>, SyntaxError> {
    refuse_too_many_values(text)?;
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let values = values
        .map(|value| value.ok().map(RawValue::get).filter(|json| json.starts_with(['{', '['])));
    if let Some(values) = values.map(|json| json.map(Cow::Borrowed)).collect() {
        return Ok(values);
    }
    let documents = parse_docs::<JsonText>(text, FileKind::Dump)?;
    Ok(documents.into_iter().map(|JsonText(json)| json.into()).collect())
}
