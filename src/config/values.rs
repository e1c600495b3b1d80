//! Choices, numbers and percentages, as people spell them.

use std::ops::RangeInclusive;

use super::{
    InvalidValue, SWITCH_WORDS, closest_spelling, invalid, text_schema, text_value,
    whole_number_schema,
};

/// A value as a message shows it.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None if text.is_empty() => "an empty text".into(),
        None => format!("`{text}`"),
    }
}

/// A refusal that quotes `text`, and goes on with `why`.
pub fn invalid_text(text: &str, why: &str, fix: impl Into<String>) -> InvalidValue {
    invalid(format!("{} {why}", quoted(text)), fix)
}

text_value!(Count: usize, |text| whole_number(text, 1..=u32::MAX as usize), Clone::clone, whole_number_schema(1, u32::MAX.into()));
text_value!(Seed: u64, |text| whole_number(text, 0..=u64::MAX), Clone::clone, whole_number_schema(0, u64::MAX));
text_value!(NonEmptyText: String, not_empty, Clone::clone, text_schema());

/// For `#[serde(default = "count::<20>")]`.
pub fn count<const N: usize>() -> usize {
    N
}

/// For `#[serde(default = "on")]`.
pub fn on() -> bool {
    true
}

/// The name that `text` spells, in any letter case.
pub fn parse_choice<'a>(text: &str, names: &[&'a str]) -> Result<&'a str, InvalidValue> {
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(text)).ok_or_else(|| {
        let fix = match closest_spelling(text, names.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "write one of those".into(),
        };
        invalid(format!("{} is not one of: {}", quoted(text), names.join(", ")), fix)
    })
}

pub fn parse_bool(text: &str) -> Result<bool, InvalidValue> {
    let neither = |_| invalid_text(text, "is neither true nor false", "write true or false");
    Ok(matches!(parse_choice(text, &SWITCH_WORDS).map_err(neither)?, "true" | "yes" | "on"))
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn whole_number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, InvalidValue>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    // Some JSON writers give every number a decimal point.
    let text = text.strip_suffix(".0").unwrap_or(text);
    let number = text.parse().ok().filter(|number| is_digits(text) && range.contains(number));
    let Some(number) = number else {
        let why = format!("is not a whole number from {} to {}", range.start(), range.end());
        return Err(invalid_text(text, &why, "write one in that range, in plain digits"));
    };
    if text.len() > 1 && text.starts_with('0') {
        let fix = format!("did you mean `{number}`?");
        return Err(invalid_text(text, "is an octal number to some YAML tools", fix));
    }
    Ok(number)
}

pub fn parse_percent(text: &str) -> Result<u8, InvalidValue> {
    let bare = text.strip_suffix('%').map_or(text, str::trim_end);
    // `1.0` could mean 1% or 100%, so it is refused.
    let bare = bare.strip_suffix(".0").filter(|_| text != "1.0").unwrap_or(bare);
    if is_digits(bare) {
        if matches!(bare.parse::<u8>(), Ok(1..=100)) {
            return whole_number(bare, 1..=100);
        }
        let fix = "write 1% for the earliest point, or 100% for after completion";
        return Err(invalid_text(text, "is not from 1% to 100%", fix));
    }
    let fix = match bare.replace(',', ".").parse::<f64>() {
        Ok(share) if bare == text && share > 0.0 && share <= 1.0 => {
            format!("did you mean `{}%`?", (share * 100.0).round().max(1.0))
        }
        Ok(number) if number > 0.0 && number <= 100.0 => {
            format!("did you mean `{}%`?", number.round().max(1.0))
        }
        _ => "write one from 1% to 100%".into(),
    };
    Err(invalid_text(text, "is not a whole percentage", fix))
}

pub fn not_empty(text: &str) -> Result<String, InvalidValue> {
    if text.is_empty() {
        return Err(invalid("the value is empty", "give it one, or remove the key"));
    }
    Ok(text.into())
}

text_value!(UpdatedShare: u8, parse_updated_share, |share: &u8| format!("{share}%"), text_schema());

fn parse_updated_share(text: &str) -> Result<u8, InvalidValue> {
    if matches!(text.trim_end_matches(['%', ' ']), "0" | "0.0") {
        return Ok(0);
    }
    let why = "is not a whole percentage from 0% to 100%";
    parse_percent(text).map_err(|_| invalid_text(text, why, "write it like 40%"))
}
