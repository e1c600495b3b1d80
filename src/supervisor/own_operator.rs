//! The task behind `publishOperator`.

use std::{sync::Arc, time::Duration};

use super::session::Session;
use crate::{
    cluster::{Backoff, own_operator},
    drill::{health::operators::OWN_OPERATOR, snapshot::Source},
};

/// Keeps the ClusterOperator of `publishOperator` as it should be.
pub async fn publish_operator(session: Arc<Session>) {
    let mut backoff = Backoff::default();
    loop {
        let changed = session.changed();
        let correction = session.read(|state| {
            let current = state.snapshot.get(&Source::Operators, OWN_OPERATOR);
            own_operator::correction(
                current,
                &session.launch.release_version,
                state.journal.trouble(),
                session.launch.clock.wall(),
            )
            // It may be gone because a standby has finished the run.
            .filter(|_| state.tenure.may_start_a_fault())
        });
        let Some(call) = correction else {
            changed.await;
            continue;
        };
        // The watch shows the result. The pause also keeps a fight with another writer slow.
        let failure = session.api.call::<serde::de::IgnoredAny>(call).await.err();
        tokio::time::sleep(
            failure.map_or(Duration::from_millis(500), |error| 10 * backoff.delay(&error)),
        )
        .await;
    }
}
