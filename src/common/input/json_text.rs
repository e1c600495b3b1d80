//! The documents of a dump as JSON text. A tree of values would take up to fifty times the memory.

use std::borrow::Cow;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::documents::{FileKind, SyntaxError, documents, refuse_too_many_values};

/// A repeated key stays repeated.
#[derive(Default)]
struct AsJson(String);

impl AsJson {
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

impl<'de> Deserialize<'de> for AsJson {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for AsJson {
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
        Self::joined(['[', ']'], || Ok(items.next_element::<Self>()?.map(|it| it.0)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let entry = |(key, Self(mut value)): (String, Self)| {
            value.insert_str(0, &format!("{}:", Value::from(key)));
            value
        };
        Self::joined(['{', '}'], || Ok(entries.next_entry()?.map(entry)))
    }
}

/// `jq` and `oc get --watch` print JSON values one after another, which is no YAML.
pub fn json_texts(text: &str) -> Result<Vec<Cow<'_, str>>, SyntaxError> {
    refuse_too_many_values(text)?;
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let values =
        values.map(|it| it.ok().map(RawValue::get).filter(|it| it.starts_with(['{', '['])));
    match values.map(|it| it.map(Cow::Borrowed)).collect() {
        Some(values) => Ok(values),
        None => Ok(documents::<AsJson>(text, FileKind::Dump)?
            .into_iter()
            .map(|it| it.0.into())
            .collect()),
    }
}
