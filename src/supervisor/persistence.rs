//! Keeps the disk and the checkpoint up to date with the journal in memory.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::session::{Session, SessionState};
use crate::cluster::ApiResult;
use crate::journal::checkpoint::Checkpoint;
use crate::journal::{checkpoint, checkpoint_entries, storage};

/// Lets a burst of entries, and a rollback request, go first.
const BATCH_DELAY: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(2);
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn persist_changes(session: Arc<Session>) {
    loop {
        session.wait_until(|state| !state.is_persisted()).await;
        sleep(BATCH_DELAY).await;
        if session.persist().await.is_err() {
            sleep(RETRY_DELAY).await;
        }
    }
}

impl Session {
    /// Returns once every essential entry so far is on the disk and in the checkpoint.
    pub async fn persist(&self) -> Result<(), String> {
        let (synced, saved) = tokio::join!(biased; self.sync_journal(), self.write_checkpoint());
        synced.and(saved.map_err(|error| format!("cannot write the checkpoint: {error}")))
    }

    pub async fn sync_journal(&self) -> Result<(), String> {
        let (seq, done) = self.update_quietly(|state| {
            if state.journal.write_error().is_some() {
                state.journal.rewrite_file();
                state.synced_seq = 0;
            }
            let seq = state.journal.last_seq_needed_for_resume();
            let error = state.journal.write_error();
            error.map_or(Ok((seq, state.synced_seq >= seq)), |error| Err(error.to_owned()))
        })?;
        if done {
            return Ok(());
        }
        let synced = timeout(SYNC_TIMEOUT, self.context.disk.sync(storage::FILE)).await;
        self.update_quietly(|state| match synced.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(()) => {
                state.synced_seq = state.synced_seq.max(seq);
                Ok(())
            }
            Err(error) => {
                state.journal.note_write_error(&error);
                self.report_journal_error(state);
                Err(error.to_string())
            }
        })
    }

    /// Writes the checkpoint over exactly the resource version that this process last wrote.
    pub async fn write_checkpoint(&self) -> ApiResult<()> {
        let api = &self.api;
        let mut version = self.checkpoint_version.lock().await;
        let due = self.read(|state| {
            let journal = &state.journal;
            let repeats = self.context.drill.repeat.is_some();
            (!state.is_checkpointed() && state.lease.other_holder.is_none()).then(|| {
                let entries = checkpoint_entries(journal.run(), journal.entries(), repeats);
                Checkpoint::new(&self.holder, journal.last_seq_needed_for_resume(), entries)
            })
        });
        let Some(checkpoint) = due else { return Ok(()) };
        let restored =
            |state: &SessionState| state.run().went_backwards.is_some() && state.lease.is_certain();
        *version = match checkpoint::write(api, &checkpoint, Some(&version)).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                match checkpoint::read(api).await? {
                    // An earlier write of ours, whose reply was lost, or any that a restore brought back.
                    Some((found, newer)) if found.writer == self.holder || self.read(restored) => {
                        checkpoint::write(api, &checkpoint, Some(&newer)).await?
                    }
                    None if self.holds_lease() => checkpoint::write(api, &checkpoint, None).await?,
                    // Only the lease says who holds the run.
                    _ => return Err(error),
                }
            }
            written => written?,
        };
        self.update_quietly(|state| state.checkpoint_seq = checkpoint.seq);
        Ok(())
    }
}
