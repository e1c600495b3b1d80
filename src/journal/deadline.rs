//! Decides whether a time limit was missed. That takes a fresh read of the cluster after the limit,
//! because a watch may have stalled unnoticed.

use std::time::Duration;

use jiff::Timestamp;

use super::Run;
use crate::cluster::snapshot::{ReadError, Snapshot, Source};
use crate::common::time::{after, format_time};

/// How long past a limit we wait for an unreachable API, since our own faults cause outages.
pub const API_OUTAGE_GRACE: Duration = Duration::from_secs(15 * 60);
/// A shorter denial is ignored: an API server that has just started briefly refuses credentials.
pub const LASTING_DENIAL: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq)]
pub enum DeadlineStatus {
    /// The limit is still in the future.
    Ahead(Timestamp),
    /// The limit has passed, and the cluster has to be read before anything is concluded.
    Unverified,
    /// The limit has passed, and the cluster has been read since.
    Passed,
    /// The limit has passed, and reads fail. `ours` is true if the cause is on our side.
    Unreadable { ours: bool, why: String },
}

pub fn deadline_status(
    limit: Timestamp,
    run: &Run,
    snapshot: &Snapshot,
    now: Timestamp,
) -> DeadlineStatus {
    if now < limit {
        return DeadlineStatus::Ahead(limit);
    }
    if snapshot.verified_at.is_some_and(|verified| verified >= limit) {
        return DeadlineStatus::Passed;
    }
    let error = worst_read_error(snapshot);
    let denied = error
        .is_some_and(|(_, error)| error.denied && run.elapsed(error.since, now) >= LASTING_DENIAL);
    if !denied && now < after(limit.max(run.resumed), API_OUTAGE_GRACE) {
        return DeadlineStatus::Unverified;
    }
    let why = error.map_or_else(|| "the cluster could not be read".to_owned(), describe_read_error);
    DeadlineStatus::Unreadable { ours: error.is_some_and(|(_, error)| error.ours), why }
}

/// The oldest denial if there is one, and otherwise the oldest error.
pub fn worst_read_error(snapshot: &Snapshot) -> Option<(&Source, &ReadError)> {
    snapshot.read_errors().min_by_key(|(_, error)| (!error.denied, error.since))
}

pub fn describe_read_error((source, error): (&Source, &ReadError)) -> String {
    let since = format_time(error.since);
    let message = &error.message;
    let failed = if error.denied { "denied us" } else { "not served" };
    format!("the API has {failed} {source} since {since}: {message}")
}
