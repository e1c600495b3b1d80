//! The objects that an actor has yet to look at, so that one change does not cost a pass over them all.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::wakeup::Wakeup;
use crate::sim::json::Key;
use crate::sim::kinds::Kind;

pub struct WorkQueue {
    pub kinds: Vec<Kind>,
    changed: Mutex<BTreeSet<(Kind, Key)>>,
    timers: Mutex<BTreeSet<(Instant, Kind, Key)>>,
}

impl WorkQueue {
    pub fn new(kinds: &[Kind]) -> Self {
        Self { kinds: kinds.to_vec(), changed: Mutex::default(), timers: Mutex::default() }
    }

    pub fn add(&self, kind: Kind, key: &Key) {
        if self.kinds.contains(&kind) {
            self.changed.lock().insert((kind, key.clone()));
        }
    }

    /// Queues the object again for the earliest moment that its reconcile has waited for.
    pub fn add_when_due(&self, kind: Kind, key: Key, wakeup: &mut Wakeup) {
        self.timers.lock().extend(wakeup.take_timer().map(|due| (due, kind, key)));
    }

    /// The objects of this kind that have changed or are due. Some may be gone.
    pub fn take_due(&self, kind: Kind) -> Vec<Key> {
        let (mut changed, mut timers) = (self.changed.lock(), self.timers.lock());
        while timers.first().is_some_and(|(due, ..)| *due <= Instant::now()) {
            changed.extend(timers.pop_first().map(|(_, kind, key)| (kind, key)));
        }
        changed.extract_if(.., |(queued, _)| *queued == kind).map(|(_, key)| key).collect()
    }

    pub async fn wait(&self, wakeup: &mut Wakeup) {
        let next = self.timers.lock().first().map(|(due, ..)| *due);
        if !next.is_some_and(|due| wakeup.is_due(due)) {
            wakeup.wait().await;
        }
    }
}
