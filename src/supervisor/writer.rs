//! Sends the driver's writes, and remembers why the last one did not go out.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::session::{Session, State};
use crate::{
    cluster::{Backoff, Error, feed::Change, write},
    drill::{
        deadline,
        snapshot::Source,
        state::Event,
        step::{Blocked, Obstacle},
        target::Write,
        time::between,
    },
};

/// A rollback that was delayed for longer rests on a new read, if that can be had quickly.
const CURRENT_FOR: Duration = Duration::from_secs(5);
const TO_CATCH_UP: Duration = Duration::from_secs(2);

pub struct Writer<'a> {
    session: &'a Session,
    pub blocked: Option<Blocked>,
    backoff: Backoff,
    /// What a failed write was aimed at. The write may have landed, so it is read before the next.
    unsure_of: Option<Source>,
    caught_up: Option<Instant>,
    /// What has refused our writes, and since when. The one tried last comes last.
    refused: Vec<(Source, Instant)>,
}

impl<'a> Writer<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            blocked: None,
            backoff: Backoff::default(),
            unsure_of: None,
            caught_up: None,
            refused: Vec::new(),
        }
    }

    /// Lets the target turn to its other objects while this one refuses.
    fn note_answer(&mut self, source: &Source, refused: bool) {
        let known = self.refused.iter().position(|(it, _)| it == source);
        let since = known.map(|index| self.refused.remove(index).1);
        if refused {
            self.refused.push((source.clone(), since.unwrap_or_else(Instant::now)));
        }
        if refused || since.is_some() {
            let all = self.refused.iter().map(|(it, since)| (it.clone(), since.elapsed()));
            self.session.update(|state| state.snapshot.refused_writes = all.collect());
        }
    }

    fn block(&mut self, obstacle: Obstacle, message: String) {
        let since = self
            .blocked
            .take()
            // Several objects that are tried in turn may each refuse in their own way.
            .filter(|blocked| blocked.obstacle == obstacle || self.refused.len() > 1)
            .map(|blocked| blocked.since);
        if since.is_none() && obstacle != Obstacle::Passing {
            self.session.record([Event::Notice {
                message: format!("the API refuses our request: {message}"),
            }]);
        }
        self.blocked =
            Some(Blocked { since: since.unwrap_or(self.session.now()), obstacle, message });
    }

    pub async fn hold_back(&mut self, why: String) {
        // If the reads are denied too, that is the cause to report.
        let denial = self.session.read(|it| {
            deadline::worst_trouble(&it.snapshot)
                .filter(|(_, it)| it.denied)
                .map(deadline::describe)
        });
        match denial {
            Some(denial) => self.block(Obstacle::Denied, denial),
            None => self.block(Obstacle::Passing, why),
        }
        sleep(Duration::from_millis(250)).await;
    }

    /// After an outage the watches come back one by one, and a rollback records how far the upgrade had
    /// got. Returns whether it read anything. A failure does not keep the rollback back.
    pub async fn catch_up(&mut self) -> bool {
        let session = self.session;
        let (sources, troubled) = session.read(|State { snapshot, .. }| {
            let sources = session.target.sources(snapshot);
            let troubled = sources.iter().any(|source| snapshot.has_trouble(source));
            (sources, troubled)
        });
        let delayed =
            self.blocked.as_ref().is_some_and(|it| between(it.since, session.now()) > CURRENT_FOR);
        let due =
            (troubled || delayed) && self.caught_up.is_none_or(|at| at.elapsed() > CURRENT_FOR);
        if due {
            // Only a watch shows whether old and new pods ever ran together.
            let recreates = session.read(|state| !state.reading.pod_mixes.is_empty());
            let patience = if recreates { TO_CATCH_UP / 2 } else { Duration::ZERO };
            let _ = timeout(TO_CATCH_UP + patience, session.reread(sources, patience)).await;
            self.caught_up = Some(Instant::now());
        }
        due
    }

    pub async fn send(&mut self, write: Write) {
        let session = self.session;
        if let Some(source) = self.unsure_of.clone() {
            match session.reread(vec![source], Duration::ZERO).await {
                Ok(()) => self.unsure_of = None,
                Err(error) => {
                    // The trouble is the API's, and not any one object's.
                    self.refused.iter_mut().for_each(|(_, since)| *since = Instant::now());
                    self.failed(error).await
                }
            }
            return;
        }
        let source = write.source().clone();
        match write::send(&session.api, &write).await {
            Ok(object) => {
                self.blocked = None;
                self.backoff.reset();
                self.note_answer(&source, false);
                match object {
                    Some(object) => drop(session.take_in(&source, Change::Put(object))),
                    None => self.unsure_of = Some(source),
                }
            }
            Err(error) => {
                if !error.is_conflict() {
                    self.note_answer(&source, true);
                }
                self.unsure_of = Some(source);
                self.failed(error).await;
            }
        }
    }

    async fn failed(&mut self, error: Error) {
        let first_conflict = error.is_conflict() && self.blocked.is_none();
        let obstacle = match error.code() {
            Some(401 | 403) => Obstacle::Denied,
            Some(400 | 422) => Obstacle::Rejected,
            _ => Obstacle::Passing,
        };
        self.block(obstacle, error.to_string());
        if !first_conflict {
            sleep(self.backoff.delay(&error)).await;
        }
    }
}
