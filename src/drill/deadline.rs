//! A time limit is judged only on a read made after it, never on a watch that may have gone quiet.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    snapshot::{Snapshot, Trouble},
    state::Run,
    time::{after, stamp},
};

/// How long past a limit an unreachable API is waited for. Our own reboots take it away.
pub const BLIND_GRACE: Duration = Duration::from_secs(15 * 60);
/// An API server that has just started refuses good credentials for a moment.
pub const LASTING_DENIAL: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq)]
pub enum Deadline {
    Ahead(Timestamp),
    /// It has passed, and the cluster has to be read before anything is concluded.
    Unverified,
    Passed,
    /// It has passed, and the cluster could not be read.
    Blind {
        /// For a reason on our side.
        ours: bool,
        why: String,
    },
}

pub fn judge(limit: Timestamp, run: &Run, snapshot: &Snapshot, now: Timestamp) -> Deadline {
    if now < limit {
        return Deadline::Ahead(limit);
    }
    if snapshot.verified_at.is_some_and(|verified| verified >= limit) {
        return Deadline::Passed;
    }
    let trouble = worst_trouble(snapshot);
    let denied =
        trouble.is_some_and(|(_, it)| it.denied && run.elapsed(it.since, now) >= LASTING_DENIAL);
    if !denied && now < after(limit.max(run.resumed), BLIND_GRACE) {
        return Deadline::Unverified;
    }
    let why = trouble.map_or_else(|| "the cluster could not be read".to_owned(), describe);
    Deadline::Blind { ours: trouble.is_some_and(|(_, it)| it.ours), why }
}

/// A denial before any other trouble, then the oldest.
pub fn worst_trouble(snapshot: &Snapshot) -> Option<(&super::snapshot::Source, &Trouble)> {
    snapshot.troubles().min_by_key(|(_, trouble)| (!trouble.denied, trouble.since))
}

pub fn describe((source, trouble): (&super::snapshot::Source, &Trouble)) -> String {
    let Trouble { since, denied, message, .. } = trouble;
    match denied {
        true => format!("the API has denied us {source} since {}: {message}", stamp(*since)),
        false => format!("the API has not served {source} since {}: {message}", stamp(*since)),
    }
}
