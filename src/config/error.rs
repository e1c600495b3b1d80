//! What is wrong with a drill, where, and how to mend it.

use super::DrillText;
use crate::input::printable;

/// How much of a line is shown on either side of the fault, in characters.
const SNIPPET_RADIUS: usize = 70;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Where a value came from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Origin {
    File { line: u64, column: u64 },
    Flag(&'static str),
}

/// Why a value is refused.
#[derive(Debug)]
pub(super) struct Slip {
    pub cause: String,
    pub fix: String,
}

pub(super) fn slip(cause: impl Into<String>, fix: impl Into<String>) -> Slip {
    Slip { cause: cause.into(), fix: fix.into() }
}

impl Slip {
    pub fn at(self, origin: Origin, key: &str) -> Problem {
        Problem { origin, key: key.into(), slip: self }
    }
}

#[derive(Debug)]
pub(super) struct Problem {
    origin: Origin,
    key: String,
    slip: Slip,
}

impl Error {
    pub(super) fn new(Problem { origin, key, slip }: Problem, file: Option<DrillText>) -> Self {
        let (name, text) = file.map_or(("", ""), |file| (file.name, file.text));
        let (place, snippet) = match origin {
            Origin::Flag(flag) => (flag.to_owned(), None),
            Origin::File { line, column } => {
                // A command's arguments may hold a password.
                let shown = !key.starts_with("reboots.command");
                (format!("{name}:{line}:{column}"), snippet(text, line, column).filter(|_| shown))
            }
        };
        let key = if key.is_empty() { key } else { format!("{key}: ") };
        let headline = printable(&format!("{place}: {key}{}", mask_urls(&slip.cause)));
        Self(format!("{headline}\n{}  fix: {}", snippet.unwrap_or_default(), printable(&slip.fix)))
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
    Some(format!("  {line} | {}\n  {gutter} | {indent}^\n", printable(&shown)))
}

/// Messages end up in the logs of pipelines.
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
pub(super) fn closest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    candidates
        .into_iter()
        .map(|candidate| (likeness(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

fn likeness(word: &str, candidate: &str) -> f64 {
    let by_edits = strsim::normalized_damerau_levenshtein(word, candidate);
    let shortened = word.len() >= 3 && (candidate.starts_with(word) || candidate.ends_with(word));
    if shortened { by_edits.max(0.6) } else { by_edits }
}
