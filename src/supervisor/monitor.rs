//! Fills the snapshot, and keeps it current by watches.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::session::Session;
use crate::{
    cluster::{
        Backoff, Collection, Error,
        feed::{self, Change},
        own_operator,
        read::{self, Freshness::Consistent, Listing},
    },
    config::Drill,
    drill::{
        deadline::{self, BLIND_GRACE},
        reboot,
        release::OWN_OPERATOR,
        snapshot::{Object, Snapshot, Source},
        target::Target,
    },
};

/// For one source in a read of several, so that a flaky API does not void the others.
const PATIENCE: Duration = Duration::from_secs(1);

/// Everything that a drill watches.
pub fn sources(
    drill: &Drill,
    target: &dyn Target,
    openshift: bool,
    known: &Snapshot,
) -> Vec<Source> {
    let mut sources: BTreeSet<_> =
        target.sources(known).into_iter().chain([Source::Control]).collect();
    sources.extend(drill.reboots.iter().flat_map(|settings| reboot::sources(settings, openshift)));
    if openshift {
        sources.extend([Source::Version, Source::Infrastructure]);
        sources.extend(drill.publish_operator.then_some(Source::Operators));
    }
    sources.into_iter().collect()
}

impl Session {
    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        sources(&self.launch.drill, &*self.target, self.openshift, known)
    }

    /// Reads the cluster and starts the watches. Only the target's own sources are waited for.
    pub async fn start_watching(self: &Arc<Self>, tasks: &mut JoinSet<()>) -> Result<(), String> {
        for source in [Source::Version, Source::Operators].iter().filter(|_| self.openshift) {
            self.api.expect_served(Collection::of(source).resource);
        }
        let started = tokio::time::Instant::now();
        let snapshot = loop {
            let snapshot = read::snapshot(
                &self.api,
                |known| self.sources(known),
                Consistent,
                PATIENCE,
                self.now(),
            )
            .await;
            if self.target.sources(&snapshot).iter().all(|source| snapshot.has_read(source)) {
                break snapshot;
            }
            if started.elapsed() > 2 * BLIND_GRACE {
                return Err(deadline::worst_trouble(&snapshot)
                    .map(deadline::describe)
                    .unwrap_or_default());
            }
            tokio::time::sleep(PATIENCE).await;
        };
        for source in self.sources(&snapshot) {
            let (session, key) = (self.clone(), source.clone());
            let position = snapshot.position(&source);
            tasks.spawn(feed::follow(self.api.clone(), source, position, move |change| {
                session.take_in(&key, change)
            }));
        }
        self.update(|state| (state.snapshot, state.loaded) = (snapshot, true));
        Ok(())
    }

    pub fn take_in(&self, source: &Source, change: Change) -> Result<(), Error> {
        let applied = self.read(|state| change.apply(&mut state.snapshot, source, self.now()));
        if applied != Ok(false) {
            self.update(|_| ());
        }
        applied.map(drop)
    }

    /// A watch may overtake a list that is on its way. That list is no news, but it is stale only if it
    /// is older than what was known when it was asked for.
    async fn lists(&self, sources: Vec<Source>) -> Vec<(Source, Result<Listing<Object>, Error>)> {
        let known: Vec<_> =
            self.read(|state| sources.iter().map(|it| state.snapshot.newest(it)).collect());
        let lists =
            read::lists(&self.api, sources, Consistent, PATIENCE).await.into_iter().zip(known);
        lists
            .map(|((source, list), known)| (source, list.and_then(|it| it.no_older_than(known))))
            .collect()
    }

    pub async fn reread(&self, sources: Vec<Source>) -> Result<(), Error> {
        let lists = self.lists(sources).await;
        self.update(|state| {
            let mut outcome = Ok(());
            for (source, list) in lists {
                let newest = state.snapshot.newest(&source);
                if !list.as_ref().is_ok_and(|listing| listing.is_older_than(newest)) {
                    outcome =
                        outcome.and(read::absorb(&mut state.snapshot, &source, list, self.now()));
                }
            }
            outcome
        })
    }

    /// Reads every source, so that a time limit can be judged. After a failure it pauses.
    pub async fn verify(&self) -> bool {
        let (began, sources) = (self.now(), self.read(|state| self.sources(&state.snapshot)));
        let verified = self.reread(sources).await.is_ok();
        match verified {
            true => self.update(|state| {
                state.snapshot.verified_at = state.snapshot.verified_at.max(Some(began))
            }),
            false => tokio::time::sleep(PATIENCE).await,
        }
        verified
    }

    /// A snapshot of just these sources, read just now. What it shows is journalled as well.
    pub async fn read_afresh(&self, sources: Vec<Source>) -> Snapshot {
        let (mut fresh, lists) = (Snapshot::default(), self.lists(sources).await);
        self.update(|state| {
            for (source, list) in lists {
                if let Ok(Listing { items, resource_version, .. }) = &list
                    && state.snapshot.has_read(&source)
                {
                    state.snapshot.replace(&source, items.clone(), resource_version);
                }
                // A failure stays in the snapshot, where it makes the guard hold.
                let _ = read::absorb(&mut fresh, &source, list, self.now());
            }
        });
        fresh
    }
}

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
                session.now(),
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
