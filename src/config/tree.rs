//! A document as it was written: each scalar's own text, and each value's place.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

use super::error::{Origin, Problem, slip};
use crate::input;

pub(super) struct Node {
    pub value: Value,
    /// For a value in a mapping, the place of its key.
    pub origin: Origin,
}

pub(super) enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// Puts `value` at `path`, making the sections on the way. Something on the way that is not
    /// a section stays, to be refused when it is read.
    pub fn set(&mut self, path: &[&str], value: Value, origin: Origin) {
        let Some((key, rest)) = path.split_first() else {
            *self = Node { value, origin };
            return;
        };
        if matches!(self.value, Value::Null) {
            self.value = Value::Map(Vec::new());
        }
        let Value::Map(entries) = &mut self.value else { return };
        if let Some((_, node)) = entries.iter_mut().find(|(name, _)| name == key) {
            return node.set(rest, value, origin);
        }
        let mut node = Node { value: Value::Null, origin };
        node.set(rest, value, origin);
        entries.push(((*key).to_owned(), node));
    }
}

pub(super) fn parse(text: &str) -> Result<Node, Problem> {
    let documents = input::documents::<Spanned<Parsed>>(text, input::Kind::Drill).map_err(|e| {
        slip(e.cause, e.fix).at(Origin::File { line: e.line, column: e.column }, "")
    })?;
    let mut documents = documents.into_iter().map(|document| node(document, text));
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only),
        (_, Some(second)) => {
            Err(slip("a second document starts here", "keep one drill to a file")
                .at(second.origin, ""))
        }
        (None, None) => {
            Err(slip("the file is empty", "a drill needs at least `name` and `upgrade.to`")
                .at(Origin::File { line: 1, column: 1 }, ""))
        }
    }
}

fn origin(location: Location) -> Origin {
    Origin::File { line: location.line(), column: location.column() }
}

fn node(parsed: Spanned<Parsed>, source: &str) -> Node {
    let value = match parsed.value {
        Parsed::Null => Value::Null,
        Parsed::Text(text) => Value::Text(text),
        Parsed::Converted => {
            spelling(parsed.defined, source).map_or(Value::Null, |text| Value::Text(text.into()))
        }
        Parsed::List(items) => Value::List(items.into_iter().map(|i| node(i, source)).collect()),
        Parsed::Map(entries) => Value::Map(
            entries
                .into_iter()
                .map(|(key, value)| {
                    (key.value, Node { origin: origin(key.defined), ..node(value, source) })
                })
                .collect(),
        ),
    };
    Node { value, origin: origin(parsed.referenced) }
}

fn spelling(location: Location, source: &str) -> Option<&str> {
    let start = usize::try_from(location.span().byte_offset()?).ok()?;
    let length = usize::try_from(location.span().byte_len()?).ok()?;
    source.get(start..)?.get(..length)
}

enum Parsed {
    Null,
    Text(String),
    /// A number or a boolean. Its text is taken from the source, since `4.20` is not `4.2`.
    Converted,
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.into()))
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Parsed, E> {
        Ok(Parsed::Converted)
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Parsed, E> {
        Ok(Parsed::Converted)
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Parsed, E> {
        Ok(Parsed::Converted)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Parsed, E> {
        Ok(Parsed::Converted)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Parsed::Map)
    }
}
