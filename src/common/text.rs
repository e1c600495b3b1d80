//! Shortens and sanitizes text that came from a cluster.

use std::fmt::Display;

/// Bounds what one message can add to the journal and the checkpoint.
pub const MAX_MESSAGE_CHARS: usize = 1000;

pub fn truncate(text: &str) -> String {
    truncate_to(text, MAX_MESSAGE_CHARS)
}

pub fn truncate_to(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns one line with no character that a terminal, XML or a log would treat as a control.
pub fn sanitize(text: &str) -> String {
    let printable = |character: char| match character {
        '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
        // These change the direction of the text.
        '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ if character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') => '\u{fffd}',
        _ => character,
    };
    text.chars().map(printable).collect()
}

/// The first few items, and how many more there are.
pub fn join_first(
    items: impl IntoIterator<Item: Display>,
    shown: usize,
    separator: &str,
) -> String {
    let mut items = items.into_iter();
    let mut parts = Vec::from_iter(items.by_ref().take(shown).map(|item| item.to_string()));
    parts.extend(and_more(parts.len() + items.count(), shown));
    parts.join(separator)
}

/// The end of a list of which only the first items are shown.
pub fn and_more(total: usize, shown: usize) -> Option<String> {
    (total > shown).then(|| format!("and {} more", total - shown))
}
