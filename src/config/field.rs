//! A serde deserializer for drill files, which gives every error a place and a key.

use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::Deserializer;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;

use super::{
    InvalidValue, KeyError, YamlNode, YamlValue, invalid, invalid_text, parse_bool, parse_choice,
};

/// One value of the document, with its path.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a YamlNode,
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a YamlNode) -> Self {
        Self { node, path: String::new() }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, KeyError> {
        self.read_seed(PhantomData)
    }

    fn read_seed<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, KeyError> {
        seed.deserialize(self.clone())
            .map_err(|error| error.with_location_if_unset(self.node.origin, &self.path))
    }

    pub fn refuse(&self, cause: impl Into<String>, fix: impl Into<String>) -> KeyError {
        self.locate(invalid(cause, fix))
    }

    pub fn locate(&self, invalid: InvalidValue) -> KeyError {
        invalid.at(self.node.origin, &self.path)
    }

    /// `parse_choice`, with an error that points here.
    pub fn read_choice<'n>(&self, text: &str, names: &[&'n str]) -> Result<&'n str, KeyError> {
        parse_choice(text, names).map_err(|invalid| self.locate(invalid))
    }

    /// The error for a value of the wrong shape.
    pub fn type_error(&self, wanted: &str, fix: impl Into<String>) -> KeyError {
        let found = match self.node.value {
            YamlValue::Null => "no value",
            YamlValue::Text(_) | YamlValue::Plain(_) => "a single value",
            YamlValue::List(_) => "a list",
            YamlValue::Map(_) => "a mapping",
        };
        self.refuse(format!("expected {wanted}, but found {found}"), fix)
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        self.node.get(key).map(|node| self.child(key, node))
    }

    /// Where to point for an error about `key`: at the key if it is there, and otherwise at this section.
    pub fn key(&self, key: &str) -> Self {
        self.get(key).unwrap_or_else(|| self.clone())
    }

    /// Where to point for an error about an item of this list.
    pub fn item(&self, index: usize) -> Self {
        self.items().and_then(|items| items.into_iter().nth(index)).unwrap_or_else(|| self.clone())
    }

    /// `None` if it is not a list.
    pub fn items(&self) -> Option<Vec<Self>> {
        let YamlValue::List(items) = &self.node.value else { return None };
        let item = |(index, node)| Self { node, path: format!("{}[{index}]", self.path) };
        Some(items.iter().enumerate().map(item).collect())
    }

    /// `None` if it is not a mapping.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        let YamlValue::Map(entries) = &self.node.value else { return None };
        Some(entries.iter().map(|(key, node)| (key.as_str(), self.child(key, node))).collect())
    }

    /// The value with the types that YAML gives it, for data that is passed on to the cluster.
    pub fn to_json(&self) -> Result<Value, KeyError> {
        match &self.node.value {
            YamlValue::Null => Ok(Value::Null),
            YamlValue::Text(text) => Ok(text.as_str().into()),
            YamlValue::Plain(text) => {
                let spelling = text.to_lowercase();
                let parsed = spelling.parse::<Value>().ok();
                let why = "is a number in YAML, and would lose its spelling";
                let fix = "put it in quotes, or write the number plainly";
                let value = parsed.filter(|parsed| *parsed.to_string() == *spelling);
                value.ok_or_else(|| self.locate(invalid_text(text, why, fix)))
            }
            YamlValue::List(_) => self.items().iter().flatten().map(Self::to_json).collect(),
            YamlValue::Map(_) => {
                let entries = self.entries().into_iter().flatten();
                entries.map(|(key, field)| Ok((key, field.to_json()?))).collect()
            }
        }
    }

    fn child(&self, key: &str, node: &'a YamlNode) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { node, path }
    }

    fn scalar_text(&self) -> Result<&'a str, KeyError> {
        let fix = match &self.node.value {
            YamlValue::Text(text) | YamlValue::Plain(text) => return Ok(text),
            YamlValue::Null => "give it one, or remove it",
            YamlValue::List(_) => "give one value, without brackets or a dash",
            YamlValue::Map(_) => "put text that has braces or `: ` in quotes",
        };
        Err(self.type_error("a single value", fix))
    }
}

impl<'de> Deserializer<'de> for Field<'_> {
    type Error = KeyError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        match self.node.value {
            YamlValue::List(_) => self.deserialize_seq(visitor),
            YamlValue::Map(_) => self.deserialize_map(visitor),
            _ => self.deserialize_string(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_str(self.scalar_text()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_bool(parse_bool(self.scalar_text()?.trim())?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        visitor.visit_enum(parse_choice(self.scalar_text()?.trim(), names)?.into_deserializer())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let no_list = || self.type_error("a list", "start each entry with `- `, or remove the key");
        visitor.visit_seq(UnreadFields::of_list(self.items().ok_or_else(no_list)?))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        let items = UnreadFields::of_list(self.items().unwrap_or_else(|| vec![self.clone()]));
        visitor.visit_newtype_struct(SeqAccessDeserializer::new(items))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let no_mapping = || self.type_error("a mapping", "write it like {name: value}");
        visitor.visit_map(UnreadFields(self.entries().ok_or_else(no_mapping)?.into()))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct
        struct identifier
    }
}

/// The entries of a mapping, or the items of a list, that are still to be read.
struct UnreadFields<'a>(VecDeque<(&'a str, Field<'a>)>);

impl<'a> UnreadFields<'a> {
    fn of_list(items: Vec<Field<'a>>) -> Self {
        Self(items.into_iter().map(|item| ("", item)).collect())
    }
}

impl<'de> SeqAccess<'de> for UnreadFields<'_> {
    type Error = KeyError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, KeyError> {
        self.0.pop_front().map(|(_, item)| item.read_seed(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for UnreadFields<'_> {
    type Error = KeyError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, KeyError> {
        self.0.front().map(|(key, _)| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, KeyError> {
        self.next_element_seed(seed)?.ok_or_else(|| serde::de::Error::missing_field("value"))
    }
}
