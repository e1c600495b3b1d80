//! What is wrong with a drill, where, and how to fix it.

use std::fmt;

use serde::de::{Expected, Unexpected};

use crate::common::text::sanitize;

/// How much of a line is shown on either side of the error, in characters.
const SNIPPET_RADIUS: usize = 70;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DrillFileError(String);

#[derive(Debug, Clone, Copy)]
pub enum ValueOrigin {
    File { line: u64, column: u64 },
    Flag(&'static str),
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}: {fix}")]
pub struct InvalidValue {
    pub cause: String,
    pub fix: String,
}

pub fn invalid(cause: impl Into<String>, fix: impl Into<String>) -> InvalidValue {
    InvalidValue { cause: cause.into(), fix: fix.into() }
}

impl InvalidValue {
    pub fn at(self, origin: ValueOrigin, key: &str) -> KeyError {
        KeyError::from(self).with_location_if_unset(origin, key)
    }

    /// Carries the cause and the fix through serde, to `KeyError::invalid_value`.
    pub fn into_serde<E: serde::de::Error>(self) -> E {
        E::invalid_value(Unexpected::Other(&self.cause), &self.fix.as_str())
    }
}

/// An invalid value, with its origin and the path of its key once those are known.
#[derive(Debug, thiserror::Error)]
#[error("{}", .invalid.cause)]
pub struct KeyError {
    place: Option<(ValueOrigin, String)>,
    invalid: InvalidValue,
}

impl KeyError {
    pub fn with_location_if_unset(self, origin: ValueOrigin, key: &str) -> Self {
        Self { place: self.place.or_else(|| Some((origin, key.to_owned()))), ..self }
    }
}

impl From<InvalidValue> for KeyError {
    fn from(invalid: InvalidValue) -> Self {
        Self { place: None, invalid }
    }
}

impl serde::de::Error for KeyError {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        invalid(cause.to_string(), "see `upheaval schema` for what belongs here").into()
    }

    fn invalid_value(cause: Unexpected, fix: &dyn Expected) -> Self {
        invalid(cause.to_string(), fix.to_string()).into()
    }

    fn missing_field(key: &'static str) -> Self {
        invalid(format!("`{key}` is missing"), "add it").into()
    }
}

impl DrillFileError {
    /// `name` and `text` are the file's.
    pub fn new(KeyError { place, invalid }: KeyError, name: &str, text: &str) -> Self {
        let (origin, key) =
            place.unwrap_or((ValueOrigin::File { line: 1, column: 1 }, String::new()));
        let (place, snippet) = match origin {
            ValueOrigin::Flag(flag) => (flag.to_owned(), None),
            ValueOrigin::File { line, column } => {
                // A command's arguments may hold a password.
                let shown = !key.contains(".command");
                (format!("{name}:{line}:{column}"), snippet(text, line, column).filter(|_| shown))
            }
        };
        let key = if key.is_empty() { key } else { format!("{key}: ") };
        let headline = sanitize(&format!("{place}: {key}{}", mask_urls(&invalid.cause)));
        let snippet = snippet.unwrap_or_default();
        Self(format!("{headline}\n{snippet}  fix: {}", sanitize(&invalid.fix)))
    }
}

fn snippet(text: &str, line: u64, column: u64) -> Option<String> {
    let source = text.lines().nth(usize::try_from(line).ok()?.checked_sub(1)?)?;
    let before = usize::try_from(column).ok()?.saturating_sub(1);
    let skipped = before.saturating_sub(SNIPPET_RADIUS);
    let masked = mask_urls(&mask_after_secret_key(source));
    let shown: String = masked.chars().skip(skipped).take(2 * SNIPPET_RADIUS).collect();
    let gutter = " ".repeat(line.to_string().len());
    let indent = " ".repeat(before - skipped);
    Some(format!("  {line} | {}\n  {gutter} | {indent}^\n", sanitize(&shown)))
}

/// Masks the value after a key that may hold a secret, since errors end up in CI logs.
fn mask_after_secret_key(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let keys = ["command", "token", "password", "secret", "authorization"];
    let value = keys.iter().filter_map(|key| lower.find(key)).min();
    let value = value.and_then(|key| Some(key + line[key..].find(':')? + 1));
    let (shown, hidden) = line.split_at(value.unwrap_or(line.len()));
    format!("{shown}{}", hidden.replace(|c| c != ' ', "*"))
}

/// A password, a token or a webhook's secret can be in any part of a URL but the scheme.
fn mask_urls(text: &str) -> String {
    let mut masked = String::new();
    let mut inside = false;
    for c in text.chars() {
        inside &= !(c.is_whitespace() || "\"'`".contains(c));
        masked.push(if inside { '*' } else { c });
        inside |= masked.ends_with("://");
    }
    masked
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest_spelling<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    candidates
        .into_iter()
        .map(|candidate| (spelling_similarity(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

fn spelling_similarity(word: &str, candidate: &str) -> f64 {
    let by_edits = strsim::normalized_damerau_levenshtein(word, candidate);
    let shortened = word.len() >= 3 && (candidate.starts_with(word) || candidate.ends_with(word));
    if shortened { by_edits.max(0.6) } else { by_edits }
}
