//! A document as it was written: each scalar's own text, and each value's place.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

use super::{KeyError, ValueOrigin, invalid};
use crate::common::input;

pub struct YamlNode {
    pub value: YamlValue,
    /// For a value in a mapping, the place of its key.
    pub origin: ValueOrigin,
}

pub enum YamlValue {
    Null,
    Text(String),
    /// What YAML reads as a number or a boolean, as it was spelt.
    Plain(String),
    List(Vec<YamlNode>),
    Map(Vec<(String, YamlNode)>),
}

impl YamlNode {
    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        let YamlValue::Map(entries) = &self.value else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// Puts `value` at `path`, making the sections on the way. Something on the way that is not
    /// a section stays, to be refused when it is read.
    pub fn set(&mut self, path: &[&str], value: YamlValue, origin: ValueOrigin) {
        let Some((key, rest)) = path.split_first() else {
            *self = YamlNode { value, origin };
            return;
        };
        if matches!(self.value, YamlValue::Null) {
            self.value = YamlValue::Map(Vec::new());
        }
        let YamlValue::Map(entries) = &mut self.value else { return };
        if let Some((_, node)) = entries.iter_mut().find(|(name, _)| name == key) {
            return node.set(rest, value, origin);
        }
        let mut node = YamlNode { value: YamlValue::Null, origin };
        node.set(rest, value, origin);
        entries.push(((*key).to_owned(), node));
    }

    /// `what` the file holds, and the keys that it `needs`, are for messages.
    pub fn parse(text: &str, what: &str, needs: &str) -> Result<YamlNode, KeyError> {
        let place = |line, column| ValueOrigin::File { line, column };
        let documents = input::parse_docs::<Spanned<ParsedYaml>>(text, input::FileKind::Drill)
            .map_err(|error| {
                invalid(error.cause, error.fix).at(place(error.line, error.column), "")
            })?;
        let mut documents = documents.into_iter().map(|document| to_node(document, text));
        let Some(only) = documents.next() else {
            let fix = format!("a {what} needs at least {needs}");
            return Err(invalid("the file is empty", fix).at(place(1, 1), ""));
        };
        let Some(second) = documents.next() else { return Ok(only) };
        let fix = format!("keep one {what} to a file");
        Err(invalid("a second document starts here", fix).at(second.origin, ""))
    }
}

fn origin_of(location: Location) -> ValueOrigin {
    ValueOrigin::File { line: location.line(), column: location.column() }
}

fn to_node(parsed: Spanned<ParsedYaml>, source: &str) -> YamlNode {
    let value = match parsed.value {
        ParsedYaml::Null => YamlValue::Null,
        ParsedYaml::Text(text) => YamlValue::Text(text),
        ParsedYaml::Converted => source_text_at(parsed.defined, source)
            .map_or(YamlValue::Null, |text| YamlValue::Plain(text.into())),
        ParsedYaml::List(items) => {
            YamlValue::List(items.into_iter().map(|item| to_node(item, source)).collect())
        }
        ParsedYaml::Map(entries) => {
            let entry = |(key, value): (Spanned<String>, _)| {
                (key.value, YamlNode { origin: origin_of(key.defined), ..to_node(value, source) })
            };
            YamlValue::Map(entries.into_iter().map(entry).collect())
        }
    };
    YamlNode { value, origin: origin_of(parsed.referenced) }
}

fn source_text_at(location: Location, source: &str) -> Option<&str> {
    let start = usize::try_from(location.span().byte_offset()?).ok()?;
    let length = usize::try_from(location.span().byte_len()?).ok()?;
    source.get(start..)?.get(..length)
}

enum ParsedYaml {
    Null,
    Text(String),
    /// A number or a boolean. Its text is taken from the source, since `4.20` is not `4.2`.
    Converted,
    List(Vec<Spanned<ParsedYaml>>),
    Map(Vec<(Spanned<String>, Spanned<ParsedYaml>)>),
}

impl<'de> Deserialize<'de> for ParsedYaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedYamlVisitor)
    }
}

struct ParsedYamlVisitor;

impl<'de> Visitor<'de> for ParsedYamlVisitor {
    type Value = ParsedYaml;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<ParsedYaml, E> {
        Ok(ParsedYaml::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ParsedYaml, E> {
        Ok(ParsedYaml::Text(text.into()))
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<ParsedYaml, E> {
        Ok(ParsedYaml::Converted)
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<ParsedYaml, E> {
        Ok(ParsedYaml::Converted)
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<ParsedYaml, E> {
        Ok(ParsedYaml::Converted)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<ParsedYaml, E> {
        Ok(ParsedYaml::Converted)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<ParsedYaml, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(ParsedYaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<ParsedYaml, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(ParsedYaml::Map)
    }
}
