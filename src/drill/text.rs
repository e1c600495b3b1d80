//! Text that came from a cluster.

/// Bounds what one message can add to the journal and the checkpoint.
const LONGEST_MESSAGE: usize = 1000;

pub fn clip(text: &str) -> String {
    clip_to(text, LONGEST_MESSAGE)
}

pub fn clip_to(text: &str, characters: usize) -> String {
    let mut rest = text.chars();
    let mut kept: String = rest.by_ref().take(characters).collect();
    if rest.next().is_some() {
        kept.push('…');
    }
    kept
}

/// One line that a terminal, XML or a log cannot take for anything but text.
pub fn plain(text: &str) -> String {
    let steers_layout = |c| matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| match c {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
            '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER,
            c if c.is_control() || steers_layout(c) => char::REPLACEMENT_CHARACTER,
            c => c,
        })
        .collect()
}

/// The first few items, and how many more there are.
pub fn some_of(items: &[String], shown: usize, separator: &str) -> String {
    let head = items.iter().take(shown).map(String::as_str).collect::<Vec<_>>().join(separator);
    match items.len().saturating_sub(shown) {
        0 => head,
        more => format!("{head}{separator}and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_inert() {
        assert_eq!(plain("a\x1b[2J\r\nb\u{9b}\u{202e}<é>"), "a\u{fffd}[2J  b\u{fffd}\u{fffd}<é>");
    }

    #[test]
    fn clipping_counts_characters_and_not_bytes() {
        assert_eq!(clip_to("ééé", 2), "éé…");
        assert_eq!(clip_to("éé", 2), "éé");
    }
}
