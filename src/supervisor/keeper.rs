//! Keeps the lease renewed, and the disk and the checkpoint abreast of the journal.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::session::{Session, State};
use crate::{
    cluster::{
        Backoff, Error, HOME,
        checkpoint::{self, Checkpoint},
        lease,
        read::{self, Freshness},
        write,
    },
    drill::{
        objects::Lease,
        snapshot::Snapshot,
        state::{Event, checkpoint_entries},
    },
    journal,
};

/// Lets a burst of entries, and a rollback request, go first.
const GATHER: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);

pub struct Tenure {
    /// As this process took it, or took it back after a restore.
    pub lease: Lease,
    pub trusted_until: Instant,
    /// When the server last refused a renewal for a reason other than a rival.
    pub refused: Option<Instant>,
    pub rival: String,
    /// The essential entries up to here are in the checkpoint, and up to here on the disk.
    pub saved: u64,
    pub synced: u64,
}

impl Tenure {
    pub fn may_start_a_fault(&self) -> bool {
        Instant::now() < self.trusted_until
    }

    /// A lease that cannot be written must not strand the cluster. But after silence, one renewal is
    /// heard out first, in case a standby took over meanwhile.
    pub fn may_reverse(&self) -> bool {
        self.may_start_a_fault()
            || self.refused.is_some_and(|refused| refused.elapsed() < lease::RENEW_EVERY)
    }
}

impl State {
    pub fn is_in_the_checkpoint(&self) -> bool {
        self.tenure.saved >= self.journal.essential_seq()
    }

    pub fn is_persisted(&self) -> bool {
        self.tenure.saved.min(self.tenure.synced) >= self.journal.essential_seq()
            && self.journal.trouble().is_none()
    }
}

impl Session {
    fn yield_to(&self, rival: &str) {
        self.update(|state| {
            (state.tenure.trusted_until, state.tenure.refused, state.tenure.rival) =
                (Instant::now(), None, rival.to_owned())
        });
        self.superseded.cancel();
    }

    /// Returns once every essential entry so far is on the disk and in the checkpoint.
    pub async fn persist(&self) -> Result<(), String> {
        let (synced, saved) = tokio::join!(biased; self.sync(), self.save());
        synced.and(saved.map_err(|error| format!("cannot write the checkpoint: {error}")))
    }

    async fn sync(&self) -> Result<(), String> {
        let (seq, done) = self.read(|state| {
            if state.journal.trouble().is_some() {
                state.journal.rewrite();
                state.tenure.synced = 0;
            }
            let seq = state.journal.essential_seq();
            state
                .journal
                .trouble()
                .map_or(Ok((seq, state.tenure.synced >= seq)), |trouble| Err(trouble.to_owned()))
        })?;
        if done {
            return Ok(());
        }
        let synced =
            tokio::time::timeout(Duration::from_secs(10), self.launch.disk.sync(journal::FILE))
                .await;
        self.read(|state| match synced.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(()) => {
                state.tenure.synced = state.tenure.synced.max(seq);
                Ok(())
            }
            Err(error) => {
                state.journal.fall_behind(&error);
                self.mention_disk(state);
                Err(error.to_string())
            }
        })
    }

    pub async fn save(&self) -> Result<(), Error> {
        let mut version = self.checkpoint.lock().await;
        let Some(checkpoint) = self.read(|State { journal, tenure, .. }| {
            let entries = || {
                checkpoint_entries(
                    journal.run(),
                    journal.entries(),
                    self.launch.drill.repeat.is_some(),
                )
            };
            let seq = journal.essential_seq();
            (tenure.saved < seq && tenure.rival.is_empty())
                .then(|| Checkpoint::new(&self.holder, seq, entries()))
        }) else {
            return Ok(());
        };
        *version = match checkpoint::write(&self.api, &checkpoint, Some(&version)).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                match checkpoint::read(&self.api).await? {
                    // An earlier write of ours, whose reply was lost, or any that a restore brought back.
                    Some((found, newer))
                        if found.writer == self.holder || self.holds_a_restored_cluster() =>
                    {
                        checkpoint::write(&self.api, &checkpoint, Some(&newer)).await?
                    }
                    None if self.read(|state| state.tenure.may_start_a_fault()) => {
                        checkpoint::write(&self.api, &checkpoint, None).await?
                    }
                    // Who holds the run is for the lease to say.
                    _ => return Err(error),
                }
            }
            written => written?,
        };
        self.read(|state| state.tenure.saved = checkpoint.seq);
        Ok(())
    }

    pub async fn give_up_lease(&self, delete: bool) -> Result<(), Error> {
        let known = self.read(|state| state.tenure.lease.clone());
        lease::give_up(&self.api, &known, delete, self.now()).await
    }

    fn holds_a_restored_cluster(&self) -> bool {
        self.read(|it| it.journal.run().went_backwards.is_some() && it.tenure.may_start_a_fault())
    }

    /// Writes over a lease that is older than ours, or missing. A replica that is merely behind refuses
    /// that, so success proves that the cluster has lost our writes.
    async fn retake(&self, found: Option<&Lease>, evidence: &str) -> Result<Option<Lease>, Error> {
        let seq = self.read(|state| state.journal.essential_seq());
        let lease = lease::renew(&self.api, found, &self.holder, self.now(), seq).await?;
        self.update(|state| {
            state.tenure.lease = lease.clone();
            let event = Event::WentBackwards { evidence: evidence.to_owned() };
            self.append(state, state.is_running().then_some(event))
        });
        Ok(Some(lease))
    }

    /// Neither a standby that finished the run nor a clean-up leaves the target older than our request.
    async fn request_is_undone(&self) -> Result<bool, Error> {
        let (sources, mark) = self.read(|State { journal, snapshot, .. }| {
            let leg = journal.run().current().and_then(|round| round.leg());
            (self.target.sources(snapshot), leg.map(|leg| leg.mark.clone()))
        });
        let Some(mark) = mark else { return Ok(false) };
        let mut fresh = Snapshot::default();
        for (source, list) in read::lists(&self.api, sources, Freshness::Consistent, RETRY).await {
            read::absorb(&mut fresh, &source, list, self.now())?;
        }
        Ok(self.target.marked(&fresh).into_iter().any(|object| mark.is_newer_than(object)))
    }

    /// After a renewal was refused: the lease to renew next, or nothing if it has to be made anew.
    async fn look_for_a_rival(&self, ours: Option<&Lease>) -> Result<Option<Lease>, Error> {
        match lease::read(&self.api).await? {
            Some(found)
                if ours.is_some_and(|ours| {
                    found.metadata.no_newer_than(&ours.metadata.resource_version)
                }) =>
            {
                match ours.is_some_and(|it| {
                    it.metadata.resource_version == found.metadata.resource_version
                }) {
                    true => Ok(ours.cloned()),
                    false => {
                        self.retake(
                            Some(&found),
                            "the drill's lease is older than our last renewal",
                        )
                        .await
                    }
                }
            }
            Some(found) => {
                match found.spec.holder_identity.as_str() {
                    holder if holder == self.holder => {}
                    "" => self.yield_to("a process that has since stopped"),
                    holder => self.yield_to(holder),
                }
                Ok(Some(found))
            }
            None => {
                if checkpoint::read(&self.api)
                    .await?
                    .is_none_or(|(found, _)| found.writer != self.holder)
                {
                    if self.request_is_undone().await? {
                        write::ensure_namespace(&self.api, HOME).await?;
                        return self
                            .retake(None, "the drill's lease and its request are gone")
                            .await;
                    }
                    self.yield_to("another copy, or `upheaval cleanup`,");
                }
                Ok(None)
            }
        }
    }
}

pub async fn renew(session: Arc<Session>) {
    let mut held = Some(session.read(|state| state.tenure.lease.clone()));
    let (mut backoff, mut delay) = (Backoff::default(), lease::RENEW_EVERY);
    while !session.superseded.is_cancelled() {
        sleep(delay).await;
        let (sent, seq) = (Instant::now(), session.read(|state| state.journal.essential_seq()));
        match lease::renew(&session.api, held.as_ref(), &session.holder, session.now(), seq).await {
            Ok(renewed) => {
                let lapsed = session.read(|state| {
                    std::mem::replace(&mut state.tenure.trusted_until, sent + lease::TRUSTED_FOR)
                        <= Instant::now()
                });
                if lapsed {
                    session.changes.notify_waiters();
                }
                (held, delay) = (Some(renewed), lease::RENEW_EVERY);
                backoff.reset();
            }
            Err(error) => {
                delay = backoff.delay(&error);
                if error.is_conflict() || error.is_not_found() {
                    held = session.look_for_a_rival(held.as_ref()).await.unwrap_or(held);
                } else if error.code().is_some() {
                    session.read(|state| state.tenure.refused = Some(Instant::now()));
                }
            }
        }
    }
}

pub async fn keep_up(session: Arc<Session>) {
    loop {
        let changed = session.changed();
        if session.read(|state| state.is_persisted()) {
            changed.await;
            continue;
        }
        sleep(GATHER).await;
        if session.persist().await.is_err() {
            sleep(RETRY).await;
        }
    }
}
