//! Choices, numbers and percentages, as people spell them.

use std::ops::RangeInclusive;

use super::error::{Slip, closest, slip};

/// A value as a message shows it.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None if text.is_empty() => "an empty text".into(),
        None => format!("`{text}`"),
    }
}

/// The value at the position of the name that `text` spells, in any letter case.
pub(super) fn choice<T, const N: usize>(
    text: &str,
    names: [&str; N],
    values: [T; N],
) -> Result<T, Slip> {
    let found = names.iter().zip(values).find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, value)| value).ok_or_else(|| {
        let fix = match closest(text, names) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "write one of those".into(),
        };
        slip(format!("{} is not one of: {}", quoted(text), names.join(", ")), fix)
    })
}

pub(super) const SWITCH_WORDS: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];

pub(super) fn switch(text: &str) -> Result<bool, Slip> {
    choice(text, SWITCH_WORDS, [true, false, true, false, true, false]).map_err(|_| {
        slip(format!("{} is neither true nor false", quoted(text)), "write true or false")
    })
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn whole<T>(text: &str, range: RangeInclusive<T>) -> Result<T, Slip>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    // Some JSON writers give every number a decimal point.
    let text = text.strip_suffix(".0").unwrap_or(text);
    let number = text.parse().ok().filter(|number| is_digits(text) && range.contains(number));
    let Some(number) = number else {
        return Err(slip(
            format!(
                "{} is not a whole number from {} to {}",
                quoted(text),
                range.start(),
                range.end()
            ),
            "write one in that range, in plain digits",
        ));
    };
    if text.len() > 1 && text.starts_with('0') {
        return Err(slip(
            format!("{} is an octal number to some YAML tools", quoted(text)),
            format!("did you mean `{number}`?"),
        ));
    }
    Ok(number)
}

pub(super) fn percent(text: &str) -> Result<u8, Slip> {
    let bare = text.strip_suffix('%').map_or(text, str::trim_end);
    // `1.0` could be all of it.
    let bare = bare.strip_suffix(".0").filter(|_| text != "1.0").unwrap_or(bare);
    if is_digits(bare) {
        return whole(bare, 1..=100).map_err(|refusal| match bare.parse::<u8>() {
            Ok(1..=100) => refusal,
            _ => slip(
                format!("{} is not from 1% to 100%", quoted(text)),
                "write 1% for the earliest point, or 100% for after completion",
            ),
        });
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
    Err(slip(format!("{} is not a whole percentage", quoted(text)), fix))
}

pub(super) fn not_empty(text: &str) -> Result<String, Slip> {
    if text.is_empty() {
        return Err(slip("the value is empty", "give it one, or remove the key"));
    }
    Ok(text.into())
}
