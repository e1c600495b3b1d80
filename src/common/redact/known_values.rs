//! The secrets whose values this process knows. They are hidden wherever they turn up, with no name beside them.
//!
//! There is one list for the whole process, since text is redacted while it is parsed.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::names::{holds_secrets, is_secret_metadata, names_a_secret};
use super::{assignments, shapes, spellings};

/// A shorter value would match ordinary words.
const MIN_LENGTH: usize = 8;
/// This much of a secret's start counts as the secret, since the text may have been cut short.
const MIN_PREFIX_LENGTH: usize = 24;
/// Only this much of each spelling is kept, so that a large Secret costs little memory.
const KEPT_LENGTH: usize = 64;
/// Of a longer value, such as a key or a whole file, only the usual spellings are kept.
const MAX_RESPELT_BYTES: usize = 16 << 10;

/// The start and the whole length of each spelling, by its first bytes.
type Spellings = BTreeMap<u64, BTreeMap<Box<[u8]>, usize>>;

static KNOWN: RwLock<Spellings> = RwLock::new(BTreeMap::new());

fn first_bytes(text: &[u8]) -> Option<u64> {
    text.first_chunk::<MIN_LENGTH>().copied().map(u64::from_le_bytes)
}

pub fn remember(value: impl AsRef<[u8]>) {
    let bytes = value.as_ref();
    let text = String::from_utf8_lossy(bytes);
    let is_long_enough = |text: &str| text.trim().chars().nth(MIN_LENGTH - 1).is_some();
    if !is_long_enough(&text) {
        return;
    }
    // A file ends in a newline that its readers drop, and YAML indents each of its lines.
    let lines = text.lines().map(str::trim).filter(|line| is_long_enough(line));
    let mut all = Vec::from_iter(lines.map(str::to_owned));
    all.push(BASE64_STANDARD.encode(bytes));
    if bytes.len() <= MAX_RESPELT_BYTES {
        all.extend(spellings::all_spellings(bytes.trim_ascii()));
    }
    if bytes.len() <= KEPT_LENGTH {
        // No way of quoting changes a run of letters and digits.
        let runs = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        let mixes_letters_and_digits =
            |run: &&str| run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
        all.extend(runs.filter(mixes_letters_and_digits).map(str::to_owned));
    }
    let mut known = KNOWN.write();
    for spelling in all.iter().map(String::as_bytes) {
        let Some(first) = first_bytes(spelling) else { continue };
        let start = &spelling[..spelling.len().min(KEPT_LENGTH)];
        let length = known.entry(first).or_default().entry(start.into()).or_default();
        *length = spelling.len().max(*length);
    }
}

/// Remembers the secrets that a text holds under a name or by their shape, such as the password in a URL.
fn remember_secrets_in(text: &str) {
    let lowercase = text.to_ascii_lowercase();
    let found = shapes::find_spans(text, &lowercase)
        .into_iter()
        .chain(assignments::find_spans(text, &lowercase));
    for secret in found.filter_map(|range| text.get(range)) {
        remember(secret);
        remember(Vec::from_iter(percent_decode_str(secret)));
    }
}

pub fn remember_variable(name: &str, value: &str) {
    if names_a_secret(name) {
        remember(value);
    }
    // Anything longer is a dashboard or a script, and would take long to search.
    if value.len() <= MAX_RESPELT_BYTES {
        remember_secrets_in(value);
    }
}

pub fn remember_environment() {
    // PWD and OLDPWD are folders, although they are named like passwords.
    for (name, value) in std::env::vars_os().filter(|(name, _)| name != "PWD" && name != "OLDPWD") {
        remember_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
}

pub fn remember_arguments(arguments: &[String]) {
    // A flag such as mysql's `-p` is recognized only beside the name of its tool.
    remember_secrets_in(&arguments.join(" "));
    for (index, argument) in arguments.iter().enumerate() {
        remember_secrets_in(argument);
        // As in --set=a=1,password=2.
        argument.split(',').for_each(remember_secrets_in);
        let Some(value) = arguments.get(index + 1) else { continue };
        match argument.as_str() {
            // A script may pass these on to a tool. kubectl's `-p` is a patch, and mkdir's a path.
            "-p" | "-P" if !value.starts_with(['{', '[', '/', '.', '-']) => remember(value),
            "-u" | "--user" => remember(value.split_once(':').unwrap_or_default().1),
            flag if flag.starts_with('-') && !flag.contains('=') => remember_variable(flag, value),
            _ => {}
        }
    }
}

/// Remembers the values under a secret's name, at any depth of a kubeconfig, a chart's values or an object.
pub fn remember_named_secrets(document: &Value) {
    remember_nested(document, "", false);
}

/// Remembers the secrets in a container's `env`, `command` and `args`.
pub fn remember_container(container: &Value) {
    for field in ["env", "command", "args"] {
        remember_nested(&container[field], field, false);
    }
}

fn remember_nested(value: &Value, name: &str, is_in_a_secret: bool) {
    match value {
        Value::Object(fields) => {
            let is_in_a_secret = is_in_a_secret || holds_secrets(name);
            for (key, field) in fields {
                // As in a container's `env`.
                let name = value["name"].as_str().filter(|_| key == "value").unwrap_or(key);
                // A reference, such as a volume's `secret: {secretName: db}`, holds no secret.
                let is_reference = key == "items" || is_secret_metadata(key);
                remember_nested(field, name, is_in_a_secret && !is_reference);
            }
        }
        Value::Array(items) if matches!(name, "args" | "command") => remember_arguments(
            &Vec::from_iter(items.iter().filter_map(Value::as_str).map(str::to_owned)),
        ),
        Value::Array(items) => {
            items.iter().for_each(|item| remember_nested(item, name, is_in_a_secret))
        }
        Value::String(text) if is_in_a_secret => remember_variable("secret", text),
        Value::String(text) => remember_variable(name, text),
        Value::Number(number) => remember_nested(&number.to_string().into(), name, is_in_a_secret),
        Value::Null | Value::Bool(_) => {}
    }
}

pub fn remember_secret_object(secret: &Value) {
    let values = |key| secret[key].as_object().into_iter().flatten().map(|(_, value)| value);
    let decoded =
        values("data").filter_map(|value| BASE64_STANDARD.decode(value.as_str()?.trim()).ok());
    let plain = values("stringData").filter_map(|value| Some(value.as_str()?.into()));
    for bytes in decoded.chain(plain) {
        remember(&bytes);
        remember_secrets_in(&String::from_utf8_lossy(&bytes));
    }
}

pub(super) fn find_known_secrets(text: &str) -> Vec<Range<usize>> {
    let known = KNOWN.read();
    let mut found = Vec::new();
    for start in 0..text.len() {
        let rest = &text.as_bytes()[start..];
        for (kept, length) in
            first_bytes(rest).and_then(|first| known.get(&first)).into_iter().flatten()
        {
            let common = kept.iter().zip(rest).take_while(|(ours, theirs)| ours == theirs).count();
            if common == kept.len() {
                found.push(start..start + rest.len().min(*length));
            } else if common >= MIN_PREFIX_LENGTH {
                found.push(start..start + common);
            }
        }
    }
    found
}
