//! When a leg last moved, for `upgrade.stallTimeout`.
//!
//! Faults make counts dip and return, and components flap. So only a state that the leg has not been in
//! before is movement.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::journal::{History, Round};

/// The last time after `since` at which the history took a value of `key` that it had not had since then.
fn last_new_value_time<T, K: Ord>(
    history: &History<T>,
    since: Timestamp,
    key: impl Fn(&T) -> K,
) -> Option<Timestamp> {
    let at_the_start = history.partition_point(|entry| entry.at <= since).saturating_sub(1);
    let mut seen = BTreeSet::new();
    history
        .iter()
        .skip(at_the_start)
        .filter(|entry| seen.insert(key(&entry.value)))
        .map(|entry| entry.at)
        .max()
}

/// `since` is the start of the leg.
pub fn last_movement(round: &Round, since: Timestamp) -> Timestamp {
    let progress = last_new_value_time(&round.progress, since, |progress| progress.updated);
    let components = round.components.values().filter_map(|history| {
        last_new_value_time(history, since, |state| (state.version.clone(), state.updated))
    });
    // While the platform updates its nodes, which can take an hour, no count changes.
    let nodes =
        round.nodes.values().flat_map(|history| history.windows(2)).filter_map(|pair| match pair {
            [before, now] if before.value.updating != now.value.updating => Some(now.at),
            _ => None,
        });
    progress.into_iter().chain(components).chain(nodes).fold(since, Timestamp::max)
}
