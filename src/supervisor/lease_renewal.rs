//! Renews the lease, and finds out why when that is refused.

use std::mem::replace;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::session::{Session, SessionState};
use super::write;
use crate::cluster::objects::{Lease, OWN_NAMESPACE};
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{ApiResult, Backoff, lease, read};
use crate::journal::{Event, checkpoint};

const RETRY_LIMIT: Duration = Duration::from_secs(2);

impl Session {
    fn note_lease_lost(&self, new_holder: &str) {
        self.update(|SessionState { lease, .. }| {
            lease.trusted_until = Instant::now();
            lease.refused = None;
            lease.other_holder = Some(new_holder.to_owned());
        });
        self.superseded.cancel();
    }

    pub async fn give_up_lease(&self, delete: bool) -> ApiResult<()> {
        let known = self.read(|state| state.lease.object.clone());
        lease::give_up(&self.api, &known, delete, self.now()).await
    }

    /// Writes over a lease that is older than ours, or missing. A replica that is merely behind refuses
    /// that, so success proves that the cluster has lost our writes.
    async fn retake_lease(&self, found: Option<&Lease>, evidence: &str) -> ApiResult<Lease> {
        let seq = self.read(|state| state.journal.last_seq_needed_for_resume());
        let lease = lease::write(&self.api, found, &self.holder, self.now(), seq).await?;
        self.update(|state| {
            state.lease.object = lease.clone();
            let event = Event::WentBackwards { evidence: evidence.to_owned() };
            self.append(state, state.is_running().then_some(event))
        });
        Ok(lease)
    }

    /// Neither a standby that finished the run nor a clean-up leaves the target older than our request.
    async fn is_request_lost(&self) -> ApiResult<bool> {
        let (sources, request) = self.read(|SessionState { journal, snapshot, .. }| {
            let leg = journal.run().current_round().and_then(|round| round.last_request_leg());
            (self.drill().target_sources(snapshot), leg.map(|leg| leg.request.clone()))
        });
        let Some(request) = request else { return Ok(false) };
        let mut fresh = Snapshot::default();
        for (source, list) in read::list_sources(&self.api, sources, Consistent, RETRY_LIMIT).await
        {
            read::apply_list(&mut fresh, &source, list, self.now())?;
        }
        let mut objects =
            self.drill().target.iter().flat_map(|target| target.annotated_objects(&fresh));
        Ok(objects.any(|object| request.is_newer_than(object)))
    }

    /// After a renewal was refused: the lease to renew next, or nothing if it has to be made anew.
    async fn resolve_refused_renewal(&self, ours: Option<&Lease>) -> ApiResult<Option<Lease>> {
        let version = ours.map(|lease| &lease.metadata.resource_version);
        match lease::read(&self.api).await? {
            Some(found) if version == Some(&found.metadata.resource_version) => Ok(ours.cloned()),
            Some(found) if version.is_some_and(|ours| found.metadata.no_newer_than(ours)) => {
                let evidence = "the drill's lease is older than our last renewal";
                self.retake_lease(Some(&found), evidence).await.map(Some)
            }
            Some(found) => {
                match found.spec.holder_identity.as_str() {
                    holder if holder == self.holder => {}
                    "" => self.note_lease_lost("a process that has since stopped"),
                    holder => self.note_lease_lost(holder),
                }
                Ok(Some(found))
            }
            None => {
                let checkpoint = checkpoint::read(&self.api).await?;
                if checkpoint.is_none_or(|(found, _)| found.writer != self.holder) {
                    if self.is_request_lost().await? {
                        write::ensure_namespace(&self.api, OWN_NAMESPACE).await?;
                        let evidence = "the drill's lease and its request are gone";
                        return self.retake_lease(None, evidence).await.map(Some);
                    }
                    self.note_lease_lost("another copy, or `upheaval cleanup`,");
                }
                Ok(None)
            }
        }
    }
}

pub async fn keep_renewing(session: Arc<Session>) {
    let mut held = Some(session.read(|state| state.lease.object.clone()));
    let mut backoff = Backoff::default();
    let mut delay = lease::RENEW_EVERY;
    while !session.superseded.is_cancelled() {
        sleep(delay).await;
        let sent = Instant::now();
        let seq = session.read(|state| state.journal.last_seq_needed_for_resume());
        match lease::write(&session.api, held.as_ref(), &session.holder, session.now(), seq).await {
            Ok(renewed) => {
                let until = sent + lease::TRUSTED_FOR;
                let old_until =
                    session.update_quietly(|state| replace(&mut state.lease.trusted_until, until));
                if old_until <= Instant::now() {
                    session.changes.notify_waiters();
                }
                held = Some(renewed);
                delay = lease::RENEW_EVERY;
                backoff.reset();
            }
            Err(error) => {
                delay = backoff.delay(&error);
                // A lease that `reset` has taken with the old cluster says nothing of another holder.
                let is_resetting = session.read(|state| state.run().is_resetting());
                if (error.is_conflict() || error.is_not_found()) && !is_resetting {
                    held = session.resolve_refused_renewal(held.as_ref()).await.unwrap_or(held);
                } else if error.code().is_some() {
                    session.update_quietly(|state| state.lease.refused = Some(Instant::now()));
                }
            }
        }
    }
}
