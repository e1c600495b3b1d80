//! Durations, ranges of them, times of day and time zones.

use std::fmt;
use std::time::Duration;

use jiff::civil;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{
    InvalidValue, any_of, closest_spelling, invalid, invalid_text, is_digits, pattern_schema,
    quoted, text_schema, text_value,
};

/// Ten years: no sum of a few of these, added to the present, can overflow.
const MAX_DURATION: Duration = Duration::from_secs(315_576_000);
const EXAMPLES: &str = "write it like 90s, 5m or 1h 30m";

const DURATION: &str = r"(0|([0-9]+(\.[0-9]+)?\s*([A-LN-Za-zµ]|[A-Za-zµ]{2,})\s*)+)";

text_value!(AnyDuration: Duration, parse_duration, format_exact_duration, schema_or_zero(DURATION));
text_value!(Timeout: Duration, parse_timeout, format_exact_duration, schema_or_zero(DURATION));
text_value!(RangeText: DurationRange, parse_range, ToString::to_string, schema_or_zero(&format!(r"{DURATION}(\s*\.\.\s*{DURATION})?")));
text_value!(TimeOfDay: civil::Time, time_of_day, ToString::to_string, pattern_schema("(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)(:00)?"));
text_value!(ZoneName: TimeZone, parse_zone, TimeZone::iana_name, text_schema());

fn schema_or_zero(pattern: &str) -> Value {
    any_of([pattern_schema(pattern), json!({"const": 0})])
}

/// An inclusive range with `min <= max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DurationRange {
    pub min: Duration,
    pub max: Duration,
}

impl fmt::Display for DurationRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let min = format_exact_duration(&self.min);
        let max = format_exact_duration(&self.max);
        if min == max { f.write_str(&min) } else { write!(f, "{min}..{max}") }
    }
}

/// For `#[serde(default = "seconds::<10>")]`.
pub fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

/// For `#[serde(default = "minutes::<5>")]`.
pub fn minutes<const N: u64>() -> Duration {
    Duration::from_mins(N)
}

/// For `#[serde(default = "seconds_between::<0, 90>")]`.
pub fn seconds_between<const MIN: u64, const MAX: u64>() -> DurationRange {
    DurationRange { min: Duration::from_secs(MIN), max: Duration::from_secs(MAX) }
}

/// Splits the text itself, because humantime reads `1 5m` as 15 minutes and `5M` as months.
fn parse_duration(text: &str) -> Result<Duration, InvalidValue> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let refuse = |why: &str, fix: &str| Err(invalid_text(text, why, fix));
    let mut total = Duration::ZERO;
    let mut rest = text;
    loop {
        let (number, after) = split_leading(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, after) = split_leading(after, char::is_alphabetic);
        if !number.splitn(2, '.').all(is_digits) || (unit.is_empty() && !after.is_empty()) {
            return refuse("is not a duration", EXAMPLES);
        }
        let before = text.strip_suffix(rest).unwrap_or_default();
        if unit.is_empty() {
            let fix = if before.trim_end().ends_with('m') {
                format!("did you mean `{text}s`?")
            } else {
                format!("did you mean `{text}s` or `{text}m`?")
            };
            return refuse("has no unit", &fix);
        }
        if unit == "M" || unit.to_lowercase().starts_with("month") {
            let fix = format!("write `{before}{number}m{after}` for minutes, or give it in days");
            return refuse("would be read as months", &fix);
        }
        total += match humantime::parse_duration(&format!("{number}{}", unit.to_lowercase())) {
            Ok(part) if part <= MAX_DURATION.saturating_sub(total) => part,
            Err(humantime::DurationError::UnknownUnit { .. }) => {
                return refuse("has an unknown unit", "use ms, s, m, h, d or w");
            }
            Err(_) if number.contains('.') => {
                return refuse("cannot be held exactly", "use whole numbers");
            }
            _ => return refuse("is longer than the limit of ten years", "shorten it"),
        };
        if after.is_empty() {
            return Ok(total);
        }
        rest = after;
    }
}

/// The leading run of `wanted` characters, and what follows it after any spaces.
fn split_leading(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    let (run, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
    (run, rest.trim_start())
}

pub fn parse_timeout(text: &str) -> Result<Duration, InvalidValue> {
    let limit = parse_duration(text)?;
    if limit < Duration::from_millis(1) {
        let fix = "give a longer one, or remove the key; zero does not mean unlimited";
        return Err(invalid(format!("a limit of {} would run out at once", quoted(text)), fix));
    }
    Ok(limit)
}

fn parse_range(text: &str) -> Result<DurationRange, InvalidValue> {
    let Some((low, high)) = text.split_once("..") else {
        let mistaken =
            ["-", "\u{2013}", "\u{2026}", " to "].iter().find_map(|s| text.split_once(s));
        if let Some((low, high)) = mistaken.filter(|(low, _)| !low.is_empty()) {
            let fix = format!("did you mean `{}..{}`?", low.trim(), high.trim());
            return Err(invalid_text(text, "is not a range", fix));
        }
        return parse_duration(text).map(|only| DurationRange { min: only, max: only });
    };
    let low = low.trim();
    let high = high.trim();
    if low.is_empty() || high.is_empty() || high.starts_with('.') {
        let fix = "write both ends with two dots between, like 5m..15m";
        return Err(invalid_text(text, "is not a range", fix));
    }
    let min = parse_duration(low)?;
    let max = parse_duration(high)?;
    if min > max {
        let fix = format!("did you mean `{high}..{low}`?");
        return Err(invalid(format!("the range {} is reversed", quoted(text)), fix));
    }
    Ok(DurationRange { min, max })
}

pub fn format_exact_duration(duration: &Duration) -> String {
    humantime::format_duration(*duration).to_string()
}

pub fn time_of_day(text: &str) -> Result<civil::Time, InvalidValue> {
    let part = |digits: &str, shortest| {
        (is_digits(digits) && (shortest..=2).contains(&digits.len()))
            .then(|| digits.parse().ok())?
    };
    let time = match text.split(':').collect::<Vec<_>>()[..] {
        [hour, minute] | [hour, minute, "00"] => match (part(hour, 1), part(minute, 2)) {
            (Some(24), Some(0)) => Some(civil::Time::midnight()),
            (Some(hour), Some(minute)) => civil::Time::new(hour, minute, 0, 0).ok(),
            _ => None,
        },
        _ => None,
    };
    time.ok_or_else(|| {
        let fix = "write hours and minutes on the 24-hour clock, in quotes, like \"16:30\"";
        invalid_text(text, "is not a time of day", fix)
    })
}

fn parse_zone(text: &str) -> Result<TimeZone, InvalidValue> {
    if ["UTC", "Etc/UTC"].iter().any(|name| name.eq_ignore_ascii_case(text)) {
        return Ok(TimeZone::UTC);
    }
    TimeZone::get(text).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let names: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let places = names.iter().map(String::as_str).filter(|name| name.contains('/'));
        let fix = match closest_spelling(text, places) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "write an IANA name, like Europe/Berlin or America/New_York".into(),
        };
        invalid_text(text, "is not a time zone", fix)
    })
}
