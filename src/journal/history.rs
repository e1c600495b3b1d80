//! Values over time, and the periods in which nobody saw them.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::common::time::between;

/// A value and when it was recorded.
#[derive(Debug, Clone, PartialEq)]
pub struct Timestamped<T> {
    pub at: Timestamp,
    pub value: T,
}

/// Every value that something has had, oldest first.
pub type History<T> = Vec<Timestamped<T>>;

pub fn latest<T>(history: &[Timestamped<T>]) -> Option<&T> {
    history.last().map(|since| &since.value)
}

pub fn latest_by_name<'a, T>(all: &'a BTreeMap<String, History<T>>, name: &str) -> Option<&'a T> {
    latest(all.get(name)?)
}

/// The value that held at `time`, and every later one.
pub fn values_since<T>(
    history: &History<T>,
    time: Timestamp,
) -> std::slice::Iter<'_, Timestamped<T>> {
    history[history.partition_point(|entry| entry.at <= time).saturating_sub(1)..].iter()
}

/// A gap: a period that no process observed. report.json shows it with these field names.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct UnobservedPeriod {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Whether the wall clock jumped, in which case this time may not have passed at all.
    #[serde(skip)]
    pub clock_jump: bool,
}

impl UnobservedPeriod {
    pub fn overlap(&self, from: Timestamp, to: Timestamp) -> Duration {
        between(self.from.max(from), self.to.min(to))
    }
}
