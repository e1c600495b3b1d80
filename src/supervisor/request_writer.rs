//! Sends the driver's writes, and remembers why the last one did not go out.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::session::{Session, SessionState};
use super::write;
use crate::cluster::effect::Write;
use crate::cluster::snapshot::Source;
use crate::cluster::watch::SourceUpdate;
use crate::cluster::{ApiError, Backoff};
use crate::common::time::between;
use crate::drill::step::{WriteFailure, WriteFailureStreak};
use crate::journal::{Event, RepeatedError, deadline};

/// A rollback that was delayed for longer rests on a new read, if that can be had quickly.
const MAX_READ_AGE: Duration = Duration::from_secs(5);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct RequestWriter {
    pub blocked: Option<WriteFailureStreak>,
    backoff: Backoff,
    /// What a failed write was aimed at. The write may have landed, so it is read before the next.
    needs_reread: Option<Source>,
    caught_up: Option<Instant>,
    /// What has refused our writes, and since when. The one tried last comes last.
    refused: Vec<Refusal>,
}

struct Refusal {
    source: Source,
    since: Instant,
    error: RepeatedError,
}

impl RequestWriter {
    /// Lets the target turn to its other objects while this one refuses.
    fn track_refusal(&mut self, session: &Session, source: &Source, error: Option<&ApiError>) {
        let known = self.refused.iter().position(|refusal| refusal.source == *source);
        let earlier = known.map(|index| self.refused.remove(index));
        if let Some(error) = error {
            let since = earlier.as_ref().map_or_else(Instant::now, |refusal| refusal.since);
            let earlier = earlier.map(|refusal| refusal.error);
            let error = RepeatedError::after(earlier, &error.to_string(), session.now());
            self.refused.push(Refusal { source: source.clone(), since, error });
        }
        if error.is_some() || known.is_some() {
            let all = self
                .refused
                .iter()
                .map(|refusal| (refusal.source.clone(), refusal.since.elapsed()));
            session.update(|state| state.snapshot.refused_writes = all.collect());
        }
    }

    fn note_write_failure(&mut self, session: &Session, failure: WriteFailure, message: String) {
        // When several objects are tried in turn, each may be refused for a different reason.
        let same_block =
            |streak: &WriteFailureStreak| streak.failure == failure || self.refused.len() > 1;
        let since = self.blocked.take().filter(same_block).map(|streak| streak.since);
        if since.is_none() && failure != WriteFailure::Transient {
            let message = format!("the API refuses our request: {message}");
            session.record([Event::Notice { message }]);
        }
        let since = since.unwrap_or(session.now());
        let errors = self.refused.iter().map(|refusal| &refusal.error);
        let repeated = errors.min_by_key(|error| between(error.first, error.last)).cloned();
        self.blocked = Some(WriteFailureStreak { since, failure, message, repeated });
    }

    pub async fn note_blocked_and_pause(&mut self, session: &Session, why: String) {
        // If the reads are denied too, that is the cause to report.
        let denial = session.read(|state| {
            let error = deadline::worst_read_error(&state.snapshot);
            error.filter(|(_, error)| error.denied).map(deadline::describe_read_error)
        });
        match denial {
            Some(denial) => self.note_write_failure(session, WriteFailure::Denied, denial),
            None => self.note_write_failure(session, WriteFailure::Transient, why),
        }
        sleep(Duration::from_millis(250)).await;
    }

    /// After an outage the watches come back one by one, and a rollback records how far the upgrade had
    /// got. Returns whether it read anything. A failure does not keep the rollback back.
    pub async fn reread_target_if_stale(&mut self, session: &Session) -> bool {
        let (sources, failing) = session.read(|SessionState { snapshot, .. }| {
            let sources = session.drill().target_sources(snapshot);
            let failing = sources.iter().any(|source| snapshot.has_read_error(source));
            (sources, failing)
        });
        let blocked_for = self.blocked.as_ref().map(|streak| between(streak.since, session.now()));
        let delayed = blocked_for > Some(MAX_READ_AGE);
        let due =
            (failing || delayed) && self.caught_up.is_none_or(|at| at.elapsed() > MAX_READ_AGE);
        if due {
            // Only a watch shows whether old and new pods ever ran together.
            let recreates = session.read(|state| !state.status.pod_mixes.is_empty());
            let watch_wait = if recreates { CATCH_UP_TIMEOUT / 2 } else { Duration::ZERO };
            let _ =
                timeout(CATCH_UP_TIMEOUT + watch_wait, session.reread(sources, watch_wait)).await;
            self.caught_up = Some(Instant::now());
        }
        due
    }

    pub async fn send(&mut self, session: &Session, write: Write) {
        if let Some(source) = self.needs_reread.clone() {
            match session.reread(vec![source], Duration::ZERO).await {
                Ok(()) => self.needs_reread = None,
                Err(error) => {
                    // The trouble is the API's, and not any one object's.
                    self.refused.iter_mut().for_each(|refusal| refusal.since = Instant::now());
                    self.note_failure_and_back_off(session, error).await
                }
            }
            return;
        }
        let source = write.object().0.clone();
        match write::send(&session.api, &write).await {
            Ok(object) => {
                self.blocked = None;
                self.backoff.reset();
                self.track_refusal(session, &source, None);
                if let Some(object) = object {
                    let _ = session.apply_watch_event(&source.into(), SourceUpdate::Put(object));
                } else {
                    self.needs_reread = Some(source);
                }
            }
            Err(error) => {
                if !error.is_conflict() {
                    self.track_refusal(session, &source, Some(&error));
                }
                self.needs_reread = Some(source);
                self.note_failure_and_back_off(session, error).await;
            }
        }
    }

    async fn note_failure_and_back_off(&mut self, session: &Session, error: ApiError) {
        let first_conflict = error.is_conflict() && self.blocked.is_none();
        let failure = match error.code() {
            Some(401 | 403) => WriteFailure::Denied,
            Some(400 | 422) => WriteFailure::Rejected,
            _ => WriteFailure::Transient,
        };
        self.note_write_failure(session, failure, error.to_string());
        if !first_conflict {
            sleep(self.backoff.delay(&error)).await;
        }
    }
}
