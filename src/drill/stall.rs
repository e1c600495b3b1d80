//! When a leg last moved, for `upgrade.stallTimeout`.
//!
//! Faults make counts dip and return, and components flap. So only a state that the leg has not been in
//! before is movement.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::journal::{History, Round, values_since};

/// The last time after `since` at which the history took a value of `key` that it had not had since then.
fn last_new_value_time<T, K: Ord>(
    history: &History<T>,
    since: Timestamp,
    key: impl Fn(&T) -> K,
) -> Option<Timestamp> {
    let mut seen = BTreeSet::new();
    let new = values_since(history, since).filter(|entry| seen.insert(key(&entry.value)));
    new.map(|entry| entry.at).max()
}

/// `since` is the start of the leg.
pub fn last_movement_time(round: &Round, since: Timestamp) -> Timestamp {
    let progress = last_new_value_time(&round.progress, since, |progress| progress.updated);
    let components = round.components.values().filter_map(|history| {
        last_new_value_time(history, since, |state| (state.version.clone(), state.updated))
    });
    // While the platform updates its nodes, which can take an hour, no count changes.
    let nodes = round.nodes.values().flat_map(|history| history.array_windows());
    let nodes = nodes.filter(|[before, now]| before.value.updating != now.value.updating);
    let nodes = nodes.map(|[_, now]| now.at);
    progress.into_iter().chain(components).chain(nodes).fold(since, Timestamp::max)
}
