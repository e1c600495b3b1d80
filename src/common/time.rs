//! Time arithmetic that saturates, because times also come from clusters and old journals.

use std::time::Duration;

use jiff::Timestamp;

pub fn after(start: Timestamp, span: Duration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// Zero when `to` is the earlier one.
pub fn between(from: Timestamp, to: Timestamp) -> Duration {
    Duration::try_from(to.duration_since(from)).unwrap_or_default()
}

/// Tenths of a second below a minute, whole seconds above.
pub fn format_duration(span: Duration) -> String {
    match span.as_millis() {
        millis @ ..60_000 if millis % 1000 >= 50 => format!("{:.1}s", span.as_secs_f64()),
        _ => format_exact(Duration::from_secs(span.as_secs())),
    }
}

/// Such as `3d 12h`. humantime alone writes `3days 12h`, and months of 30.44 days.
pub fn format_exact(span: Duration) -> String {
    let days = span.as_secs() / 86_400;
    let rest = span.saturating_sub(Duration::from_secs(days * 86_400));
    match days {
        0 => humantime::format_duration(rest).to_string(),
        _ if rest.is_zero() => format!("{days}d"),
        _ => format!("{days}d {}", humantime::format_duration(rest)),
    }
}

/// RFC 3339 in whole seconds.
pub fn format_time(at: Timestamp) -> String {
    format!("{at:.0}")
}
