//! A program and its arguments.

use serde::de::{SeqAccess, Visitor};
use serde::{Deserializer, de};
use serde_json::{Value, json};

use super::{ValueType, digest, invalid, text_schema};

const EXAMPLE: &str = "list the program and each argument, like [./upgrade, --to, \"2\"]";

pub struct CommandValueType;

impl ValueType for CommandValueType {
    type Value = Vec<String>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        let words = from.deserialize_any(WordsVisitor { example: EXAMPLE })?;
        if words.iter().any(|word| word.contains('\0')) {
            Err(invalid("no program can be given a NUL character", "remove it").into_serde())
        } else if program_name(&words).is_empty() {
            Err(invalid("no program is named", EXAMPLE).into_serde())
        } else {
            Ok(words)
        }
    }

    fn to_stored_json(words: &Self::Value) -> Value {
        // Arguments may hold a password, even if they were put in the program's place.
        format!("{} {}", program_name(words), digest(&words.join("\0"))).into()
    }

    fn schema() -> Value {
        json!({"type": "array", "items": text_schema(), "minItems": 1})
    }
}

/// The one word of a command that is safe to show.
pub fn program_name(words: &[String]) -> &str {
    words.first().and_then(|first| first.split_whitespace().next()).unwrap_or_default()
}

/// Reads a command's words, and answers a single text with `example`.
pub struct WordsVisitor {
    pub example: &'static str,
}

impl<'de> Visitor<'de> for WordsVisitor {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(invalid("a command is a list, as no shell runs it", self.example).into_serde())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect()
    }
}
