//! Tests of src/config/repeat.rs.

use jiff::civil::{self, Weekday};
use jiff::tz::TimeZone;
use upheaval::config::{TimeWindow, next_window_opening};

fn opening(day: Weekday, from: i8, to: i8, now: &str) -> Option<String> {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    let [from, to] = [from, to].map(|hour| civil::time(hour, 0, 0, 0));
    next_window_opening(&[TimeWindow { days: vec![day], from, to, zone }], now.parse().unwrap())
        .map(|it| it.to_string())
}

#[test]
fn a_window_follows_daylight_saving() {
    let opening = |now| opening(Weekday::Monday, 9, 16, now);
    assert_eq!(opening("2026-03-21T12:00:00Z").unwrap(), "2026-03-23T08:00:00Z");
    assert_eq!(opening("2026-03-28T12:00:00Z").unwrap(), "2026-03-30T07:00:00Z");
    assert_eq!(opening("2026-03-30T13:59:59Z"), None);
    assert_eq!(opening("2026-03-30T14:00:00Z").unwrap(), "2026-04-06T07:00:00Z");
}

#[test]
fn a_window_across_midnight_belongs_to_the_day_that_it_opens_on() {
    let opening = |now| opening(Weekday::Friday, 22, 6, now);
    assert_eq!(opening("2026-01-10T03:00:00Z"), None);
    assert_eq!(opening("2026-01-09T03:00:00Z").unwrap(), "2026-01-09T21:00:00Z");
}
