//! Values that follow a secret's name, in JSON, YAML, Go's syntax, a URL or a command line.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::{HINTS, holds_secrets, names_a_password, names_a_secret};

const NAME: &str = "[A-Za-z][A-Za-z0-9_.-]*";
/// An error that quotes JSON puts backslashes before its quotes. Loggers put colours there.
const QUOTE: &str = r#"(?:\\*["']|\x1b\[[0-9;]*m)?"#;

/// Each matches up to the start of a value. Its first group is the name.
static ASSIGNMENT_PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        format!(r"({NAME}){QUOTE}\]?[ \t]*(?::=|=>|[:=])[ \t]*"),
        // An entry of a container's `env`.
        format!(
            r"(?:[Nn]ame|key){QUOTE}[:=] *{QUOTE}({NAME}){QUOTE}(?:[\s,]|\\n)*{QUOTE}[Vv]alue{QUOTE}[:=] *"
        ),
        format!(r#"--({NAME})(?: +|\\*["'], *)"#),
        format!(r"<({NAME})>"),
    ];
    patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

/// In a sentence, only a value in quotes is taken for the secret.
static SENTENCE_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:password|passphrase|\btoken|api ?key) +(?:is +|was +)?(\\*["'])"#).ok()
});

/// Returns where the secret values are. `lowercase` is `text` in lower case.
pub fn find_spans(text: &str, lowercase: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    if !HINTS.iter().chain(&["stringdata"]).any(|hint| lowercase.contains(hint)) {
        return found;
    }
    let mentions_a_secret = lowercase.contains("secret");
    for form in ASSIGNMENT_PATTERNS.iter() {
        // A value is read once, however many names it holds.
        let mut read_until = 0;
        for groups in form.captures_iter(text) {
            let (whole, Some(name)) = (groups.get_match(), groups.get(1)) else { continue };
            if whole.end() > read_until
                && let Some(value) =
                    secret_value_at(text, name.range(), whole.end(), mentions_a_secret)
            {
                read_until = value.end;
                found.push(value);
            }
        }
    }
    let sentences = SENTENCE_PATTERN.iter().flat_map(|regex| regex.captures_iter(text));
    found.extend(sentences.filter_map(|groups| quoted_range(text, groups.get(1)?.start())));
    found
}

/// The value that starts at `start`, if its name marks it as a secret. The name `data` does so in a
/// text that mentions a Secret.
fn secret_value_at(
    text: &str,
    name: Range<usize>,
    start: usize,
    mentions_a_secret: bool,
) -> Option<Range<usize>> {
    let rest = &text[start..];
    let before = &text[..name.start];
    let name = &text[name];
    let is_data = name.eq_ignore_ascii_case("stringData")
        || mentions_a_secret && name.eq_ignore_ascii_case("data") && !rest.starts_with('[');
    if !is_data && !names_a_secret(name) {
        return None;
    }
    let may_nest = is_data || holds_secrets(name);
    if rest.starts_with(['{', '[']) || rest.starts_with("map[") {
        return may_nest.then(|| start..end_of_brackets(text, start));
    }
    let indent = indent_of_name(before);
    let first_word = rest.split(char::is_whitespace).next().unwrap_or_default();
    if first_word.trim_matches(['|', '>', '-', '+']).is_empty() {
        let end = end_of_indented_lines(text, start, indent.filter(|_| may_nest)?);
        return Some(start..end);
    }
    if first_word.trim_start_matches(['|', '>', '-', '+']).starts_with(r"\n") {
        // A block of YAML inside a quoted text.
        return Some(start..end_of_indented_lines(text, start, usize::MAX));
    }
    // As in `external-secrets:v0.9.1`, `token: 403` and `auth: failed`.
    let digits = first_word.trim_start_matches('v').trim_end_matches([',', '"', ')']);
    let is_number =
        digits.len() <= 10 && digits.chars().all(|letter| letter.is_ascii_digit() || letter == '.');
    let is_prose =
        !may_nest && first_word.len() < 12 && first_word.chars().all(char::is_alphabetic);
    if is_data || (is_number && !digits.is_empty() || is_prose) && !names_a_password(name) {
        return None;
    }
    let length = match indent {
        _ if let Some(value) = quoted_range(text, start) => return Some(value),
        _ if before.ends_with('<') => rest.find("</")?,
        // A setting on a line of its own may have spaces in it, and YAML folds a long one.
        Some(indent) => return Some(start..end_of_indented_lines(text, start, indent)),
        None => first_word.len(),
    };
    Some(start..start + length)
}

/// How far the name is indented, if it is the first thing on its line.
fn indent_of_name(before: &str) -> Option<usize> {
    let before = before.strip_suffix("export ").unwrap_or(before);
    let earlier = before.trim_end_matches([' ', '\t']);
    let earlier = earlier.strip_suffix('-').filter(|_| before.ends_with(' ')).unwrap_or(earlier);
    let earlier = earlier.trim_end_matches(' ');
    (earlier.is_empty() || earlier.ends_with('\n')).then_some(before.len() - earlier.len())
}

/// The end of this line, and of those after it that are indented further.
fn end_of_indented_lines(text: &str, start: usize, indent: usize) -> usize {
    let is_inside = |line: &&str| line.len() - line.trim_start_matches(' ').len() > indent;
    let mut lines = text[start..].split_inclusive('\n');
    let first = lines.next().unwrap_or_default().len();
    let end = start + first + lines.take_while(is_inside).map(str::len).sum::<usize>();
    start + text[start..end].trim_end().len()
}

/// The inside of the quotes that open at `start`. An unclosed quote runs to the end of the text.
fn quoted_range(text: &str, start: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let escapes = bytes[start..].iter().take_while(|byte| **byte == b'\\').count();
    let quote = *bytes.get(start + escapes).filter(|byte| matches!(byte, b'"' | b'\''))?;
    let inside = start + escapes + 1;
    let mut backslashes = 0;
    let mut index = inside;
    while let Some(&byte) = bytes.get(index) {
        // Each level of quoting doubles the backslashes, so their number tells whose quote this is.
        if byte == quote && backslashes % (2 * escapes + 2) == escapes {
            let is_doubled = quote == b'\'' && bytes.get(index + 1) == Some(&quote);
            if !is_doubled {
                return Some(inside..index - escapes);
            }
            index += 1;
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
        index += 1;
    }
    Some(inside..text.len())
}

/// Just past the brackets that open at or after `start`, and any that follow at once, as in Go's
/// `map[string][]uint8{…}`.
fn end_of_brackets(text: &str, start: usize) -> usize {
    let bytes = text.as_bytes();
    let mut depth = 0_usize;
    let mut index = start;
    while let Some(&byte) = bytes.get(index) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            _ if depth == 0 && !byte.is_ascii_alphanumeric() => break,
            b'"' | b'\\' => {
                // A bracket inside a text closes nothing.
                let escapes = bytes[index..].iter().take_while(|byte| **byte == b'\\').count();
                index = quoted_range(text, index)
                    .map_or(index + escapes.saturating_sub(1), |inside| inside.end + escapes);
            }
            _ => {}
        }
        index += 1;
    }
    let end_of_line = || text[start..].find('\n').map_or(text.len(), |length| start + length);
    // An unclosed bracket did not start a block, or the text was cut short.
    if depth > 0 { end_of_line() } else { index.min(text.len()) }
}
