//! The task behind `publishOperator`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::session::Session;
use super::write;
use crate::cluster::Backoff;
use crate::platforms::OwnStatus;

pub async fn keep_publishing_status(session: Arc<Session>) {
    let mut backoff = Backoff::default();
    let context = &session.context;
    loop {
        let correction = session.wait_for(|state| {
            let status = OwnStatus {
                version: &context.release_version,
                problem: state.journal.write_error(),
                now: context.clock.wall_time(),
            };
            let write = session.platform?.publish_operator_write(&state.snapshot, status);
            // Without the lease, the object may be gone because a standby has finished the run.
            write.filter(|_| state.lease.is_certain())
        });
        let correction = correction.await;
        // The watch shows the result. The pause also keeps a fight with another writer slow.
        let failure = write::send(&session.api, &correction).await.err();
        sleep(failure.map_or(Duration::from_millis(500), |error| 10 * backoff.delay(&error))).await;
    }
}
