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
        _ => humantime::format_duration(Duration::from_secs(span.as_secs())).to_string(),
    }
}

/// RFC 3339 in whole seconds.
pub fn format_time(at: Timestamp) -> String {
    format!("{at:.0}")
}
