//! The `repeat` section.

use std::fmt;
use std::time::Duration;

use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AnyDuration, As, Count, Field, InvalidValue, KeyError, TimeOfDay, Timeout, ZoneName, any_of,
    choice_schema, count, invalid, minutes, on, parse_choice, text_value, time_of_day, unordered,
    whole_number,
};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepeatSettings {
    /// A number, or forever.
    #[serde(with = "As::<Times>")]
    pub times: Option<u64>,
    /// Between rounds.
    #[serde(default, with = "As::<AnyDuration>")]
    pub pause: Duration,
    /// Ends the drill at the first failed round.
    #[serde(default = "on")]
    pub stop_on_failure: bool,
    /// How long an unhealthy cluster is waited for before a round.
    #[serde(default = "minutes::<30>", with = "As::<Timeout>")]
    pub wait_timeout: Duration,
    /// How many finished rounds stay in the journal and the reports.
    #[serde(default = "count::<20>", with = "As::<Count>")]
    pub keep: usize,
    /// When rounds and faults may start. If left out: at any time.
    #[serde(default, serialize_with = "unordered")]
    pub windows: Vec<TimeWindow>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
pub struct TimeWindow {
    /// The days on which the window opens. If left out: all.
    #[serde(default = "every_day", with = "As::<Vec<DayName>>")]
    pub days: Vec<Weekday>,
    /// When it opens, on the 24-hour clock.
    #[serde(with = "As::<OpeningTime>")]
    pub from: civil::Time,
    /// When it closes. A time at or before `from` means the next day.
    #[serde(with = "As::<TimeOfDay>")]
    pub to: civil::Time,
    /// An IANA time zone, such as Europe/Berlin.
    #[serde(default = "utc", with = "As::<ZoneName>")]
    pub zone: TimeZone,
}

/// This spelling is stored, so it never changes.
impl fmt::Display for TimeWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = Vec::from_iter(self.days.iter().map(day_name)).join(" ");
        let from = self.from.strftime("%H:%M");
        let to = self.to.strftime("%H:%M");
        write!(f, "{days} {from}-{to} {}", self.zone.iana_name().unwrap_or_default())
    }
}

/// When the next window opens. `None` if one is open, or if there are none.
pub fn next_window_opening(windows: &[TimeWindow], now: Timestamp) -> Option<Timestamp> {
    let spans = windows.iter().flat_map(|window| {
        let today = now.to_zoned(window.zone.clone()).date();
        (-1..=8).filter_map(move |offset: i32| {
            let day = today.checked_add(offset.days()).ok()?;
            window.days.contains(&day.weekday()).then_some(())?;
            let last_day = if window.to > window.from { day } else { day.tomorrow().ok()? };
            let instant =
                |day: civil::Date, time| window.zone.to_timestamp(day.to_datetime(time)).ok();
            Some((instant(day, window.from)?, instant(last_day, window.to)?))
        })
    });
    let earliest = spans.filter(|(from, to)| from < to && now < *to).map(|(from, _)| from).min()?;
    (earliest > now).then_some(earliest)
}

impl RepeatSettings {
    pub(super) fn validate(&mut self, section: &Field) -> Result<(), KeyError> {
        for (index, window) in self.windows.iter_mut().enumerate() {
            window.days = every_day().into_iter().filter(|day| window.days.contains(day)).collect();
            if window.days.is_empty() {
                let days = section.key("windows").item(index).key("days");
                let fix = "name a day, or remove `days` for all";
                return Err(days.refuse("the window never opens", fix));
            }
        }
        Ok(())
    }
}

text_value!(Times: Option<u64>, parse_times, stored_times, any_of([Count::schema(), choice_schema(&["forever"])]));

fn parse_times(text: &str) -> Result<Option<u64>, InvalidValue> {
    if text.eq_ignore_ascii_case("forever") {
        return Ok(None);
    }
    let fix = "write a number like 10, or `forever`";
    whole_number(text, 1..=u32::MAX.into()).map(Some).map_err(|refusal| invalid(refusal.cause, fix))
}

fn stored_times(times: &Option<u64>) -> String {
    times.map_or("forever".into(), |times| times.to_string())
}

text_value!(OpeningTime: civil::Time, parse_opening_time, ToString::to_string, TimeOfDay::schema());

fn parse_opening_time(text: &str) -> Result<civil::Time, InvalidValue> {
    if text.starts_with("24:") {
        return Err(invalid("24:00 belongs to the next day", "write \"00:00\", and name that day"));
    }
    time_of_day(text)
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

#[rustfmt::skip]
const DAYS: [&str; 14] = [
    "mon", "tue", "wed", "thu", "fri", "sat", "sun",
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday",
];

text_value!(DayName: Weekday, parse_weekday, day_name, choice_schema(&DAYS));

fn every_day() -> Vec<Weekday> {
    Weekday::Monday.cycle_forward().take(7).collect()
}

fn day_name(day: &Weekday) -> &'static str {
    DAYS.get(day.to_monday_zero_offset() as usize).copied().unwrap_or_default()
}

fn parse_weekday(text: &str) -> Result<Weekday, InvalidValue> {
    let name = parse_choice(text, &DAYS).map_err(|refusal| {
        if text.contains([',', '-', '.', ' ']) {
            invalid(refusal.cause, "list each day, like [mon, tue, wed]")
        } else {
            refusal
        }
    })?;
    let day = every_day().into_iter().find(|day| name.starts_with(day_name(day)));
    Ok(day.unwrap_or(Weekday::Monday))
}
