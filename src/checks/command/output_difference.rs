//! Shows where a program's output differs from what it printed before.

use std::str::Utf8Chunk;

use crate::common::redact::Redacted;

/// How much on each side of the difference is redacted. A secret's name may stand well before its value.
const CONTEXT_BYTES: usize = 16 << 10;
const SHOWN_BEFORE: usize = 40;
const SHOWN: usize = 200;

/// Bytes that are no UTF-8 are spelt out, since two of them may be all that differs.
fn as_text(bytes: &[u8]) -> String {
    let spell = |piece: Utf8Chunk| format!("{}{}", piece.valid(), piece.invalid().escape_ascii());
    bytes.utf8_chunks().map(spell).collect()
}

fn common_prefix<I: Iterator<Item: PartialEq>>(one: I, other: I) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

fn quoted(characters: impl Iterator<Item = char>) -> String {
    let text = String::from_iter(characters.take(SHOWN + 1));
    format!("\"{}\"", crate::common::text::truncate_to(text.trim(), SHOWN).replace('\n', r"\n"))
}

/// Follows the check's name in a sentence. What was printed `before` is not known after a resume.
pub fn describe(before: Option<&[u8]>, after: &[u8]) -> String {
    let Some(before) = before else {
        let start = Redacted::new(as_text(&after[..after.len().min(CONTEXT_BYTES)]));
        return format!("printed something else before, and {} afterwards", quoted(start.chars()));
    };
    let offset = common_prefix(before.iter(), after.iter());
    let line = 1 + before[..offset].iter().filter(|byte| **byte == b'\n').count();
    let place = if line > 1 { format!(", from line {line}") } else { String::new() };
    let from = offset.saturating_sub(CONTEXT_BYTES);
    let [before, after] = [before, after]
        .map(|all| Redacted::new(as_text(&all[from..all.len().min(offset + CONTEXT_BYTES)])));
    if before == after {
        return format!("printed a different secret than before{place}");
    }
    let same = Vec::from_iter(before.chars().take(common_prefix(before.chars(), after.chars())));
    let line_start = same.iter().rposition(|letter| *letter == '\n').map_or(0, |index| index + 1);
    let skipped = line_start.max(same.len().saturating_sub(SHOWN_BEFORE));
    let [before, after] = [before, after].map(|text| quoted(text.chars().skip(skipped)));
    format!("printed {before} before, and {after} afterwards{place}")
}
