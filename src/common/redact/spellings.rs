//! The ways in which programs print a value.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const ESCAPED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Escapes the text as a JSON string, without the quotes around it.
fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Go's encoder also escapes what HTML would read.
fn go_json_escaped(text: &str) -> String {
    json_escaped(text).replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
}

/// Inside a longer text, base64 spells a value in one of three ways, by where it starts. The letters that
/// it shares with its neighbours are left out.
fn base64_spellings(bytes: &[u8]) -> impl Iterator<Item = String> {
    let engines = [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD];
    engines.into_iter().flat_map(move |engine| {
        let inside = [0, 1, 2].map(|offset| {
            let encoded = engine.encode([&[0; 2][..offset], bytes].concat());
            let own = (offset * 8).div_ceil(6)..(offset + bytes.len()) * 8 / 6;
            encoded.get(own).unwrap_or_default().to_owned()
        });
        inside.into_iter().chain([engine.encode(bytes)])
    })
}

pub fn all_spellings(bytes: &[u8]) -> Vec<String> {
    let in_url = percent_encode(bytes, ESCAPED_IN_URLS).to_string();
    let mut spellings = vec![in_url.replace("%20", "+"), in_url];
    spellings.extend(base64_spellings(bytes));
    let each_byte = |spell: fn(&u8) -> String| Vec::from_iter(bytes.iter().map(spell));
    spellings.push(each_byte(|byte| format!("{byte:02x}")).concat());
    // Go prints a Secret's `[]byte` in these two ways.
    spellings.push(each_byte(u8::to_string).join(" "));
    spellings.push(each_byte(|byte| format!("{byte:#x}")).join(", "));

    let text = String::from_utf8_lossy(bytes);
    for escaped in [json_escaped(&text), go_json_escaped(&text)] {
        // An error that quotes a JSON patch escapes it a second time, and a log of that error a third.
        let twice = json_escaped(&escaped);
        spellings.extend([json_escaped(&twice), twice, escaped]);
    }
    spellings.extend([text.replace('\'', "''"), text.replace('\'', r"'\''"), text.into_owned()]);
    spellings
}
