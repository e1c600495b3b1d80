//! Tests of src/common/text.rs.

use upheaval::common::text::{sanitize, truncate_to};

#[test]
fn escapes_and_line_breaks_become_inert() {
    assert_eq!(sanitize("a\x1b[2J\r\nb\u{9b}\u{202e}<é>"), "a\u{fffd}[2J  b\u{fffd}\u{fffd}<é>");
}

#[test]
fn clipping_counts_characters_and_not_bytes() {
    assert_eq!(truncate_to("ééé", 2), "éé…");
    assert_eq!(truncate_to("éé", 2), "éé");
}
