//! Label selectors, checked and brought to one spelling.

use std::collections::BTreeSet;

use super::{
    InvalidValue, invalid_text, is_digits, is_subdomain, is_word, text_schema, text_value,
};

text_value!(LabelSelector: Option<String>, parse_selector, Clone::clone, text_schema());

/// `None` for an empty selector.
fn parse_selector(text: &str) -> Result<Option<String>, InvalidValue> {
    if text.is_empty() {
        return Ok(None);
    }
    let mut in_set = false;
    let parts = text.split(|c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    });
    let fix = "join any of `key`, `!key`, `key=value`, `key!=value`, `key in (a,b)` and \
               `key notin (a,b)` with commas";
    let requirements = parts.map(str::trim).map(|part| {
        normalized_requirement(part)
            .ok_or_else(|| invalid_text(part, "is not part of a label selector", fix))
    });
    requirements.collect::<Result<BTreeSet<_>, _>>().map(|all| Some(Vec::from_iter(all).join(",")))
}

fn normalized_requirement(text: &str) -> Option<String> {
    if let Some(key) = text.strip_prefix('!').map(str::trim) {
        return is_label_key(key).then(|| format!("!{key}"));
    }
    let end = text.find(|c: char| c.is_whitespace() || "=!<>".contains(c)).unwrap_or(text.len());
    let (key, rest) = text.split_at(end);
    let rest = rest.trim_start();
    if !is_label_key(key) {
        return None;
    }
    if rest.is_empty() {
        return Some(key.into());
    }
    let (operator, operand) = ["==", "=", "!=", "<", ">", "in", "notin"]
        .into_iter()
        .find_map(|operator| Some((operator, rest.strip_prefix(operator)?.trim())))?;
    match operator {
        "==" | "=" => is_label_value(operand).then(|| format!("{key}={operand}")),
        "!=" => is_label_value(operand).then(|| format!("{key}!={operand}")),
        "<" | ">" => (is_digits(operand) && operand.parse::<i64>().is_ok())
            .then(|| format!("{key}{operator}{operand}")),
        _ => {
            let listed = operand.strip_prefix('(')?.strip_suffix(')')?;
            let values: BTreeSet<_> = listed.split(',').map(str::trim).collect();
            let valid = values.iter().all(|value| is_label_value(value));
            valid.then(|| format!("{key} {operator} ({})", Vec::from_iter(values).join(",")))
        }
    }
}

fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_word(name, "-_.", 63),
        None => is_word(text, "-_.", 63),
    }
}

fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, "-_.", 63)
}
