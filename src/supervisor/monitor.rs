//! Fills the snapshot, and keeps it current by watches.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep, timeout},
};

use super::session::{Session, State};
use crate::{
    cluster::{
        Collection, Error,
        feed::{self, Change},
        permissions,
        read::{self, Freshness::Consistent, Listing},
    },
    config::Drill,
    drill::{
        deadline::{self, BLIND_GRACE},
        health, reboot,
        snapshot::{Object, Snapshot, Source},
        state::{Round, Signal},
        target::Target,
    },
};

/// For one source in a read of several, so that a flaky API does not void the others.
const PATIENCE: Duration = Duration::from_secs(1);
/// For a watch to bring what a list has shown. Until then, nothing counts as missed.
const TO_CATCH_UP: Duration = Duration::from_secs(2);

/// What a drill watches.
#[derive(Clone, Copy)]
pub struct Watched<'a> {
    pub drill: &'a Drill,
    pub target: &'a dyn Target,
    pub openshift: bool,
    pub unread: &'a BTreeSet<Signal>,
    pub round: Option<&'a Round>,
}

impl Watched<'_> {
    /// Some follow from what others hold, so ask again after reading.
    pub fn sources(self, known: &Snapshot) -> Vec<Source> {
        let mut sources = BTreeSet::from([Source::Control]);
        sources.extend(self.target.sources(known));
        sources.extend(health::sources::watched(
            self.openshift,
            self.drill.voters.as_deref(),
            known,
        ));
        sources.extend(
            self.drill.reboots.iter().flat_map(|it| reboot::sources(it, self.round, known)),
        );
        sources.into_iter().filter(|it| health::sources::is_readable(it, self.unread)).collect()
    }
}

impl Session {
    fn watched<'a>(
        &'a self,
        unread: &'a BTreeSet<Signal>,
        round: Option<&'a Round>,
    ) -> Watched<'a> {
        let (drill, target) = (&self.launch.drill, &*self.target);
        Watched { drill, target, openshift: self.openshift, unread, round }
    }

    pub fn sources(&self, State { journal, snapshot, .. }: &State) -> Vec<Source> {
        self.watched(&snapshot.unread, journal.run().current()).sources(snapshot)
    }

    /// Reads the cluster. Only the target's own sources are waited for.
    pub async fn load(&self) -> Result<(), String> {
        for source in [Source::Version, Source::Operators].iter().filter(|_| self.openshift) {
            self.api.expect_served(Collection::of(source).resource);
        }
        let started = Instant::now();
        loop {
            match self.try_to_load().await {
                Ok(snapshot) => {
                    self.update(|state| (state.snapshot, state.loaded) = (snapshot, true));
                    return Ok(());
                }
                Err(why) if started.elapsed() > 2 * BLIND_GRACE => return Err(why),
                Err(_) => sleep(PATIENCE).await,
            }
        }
    }

    async fn try_to_load(&self) -> Result<Snapshot, String> {
        let round = self.read(|state| state.journal.run().rounds.last().cloned());
        // What a run has begun to judge, it goes on judging.
        let unread = match round.as_ref().and_then(|round| round.plan.inventory.as_ref()) {
            Some(inventory) => inventory.unread.clone(),
            None => {
                permissions::unreadable(&self.api, &self.launch.drill, self.openshift, PATIENCE)
                    .await
                    .map_err(|error| format!("cannot ask the API for our rights: {error}"))?
            }
        };
        let watched = self.watched(&unread, round.as_ref().filter(|round| round.ended.is_none()));
        let wanted = |known: &Snapshot| watched.sources(known);
        let mut snapshot =
            read::snapshot(&self.api, wanted, Consistent, PATIENCE, self.now()).await;
        snapshot.unread = unread;
        match self.target.sources(&snapshot).iter().all(|source| snapshot.has_read(source)) {
            true => Ok(snapshot),
            false => {
                Err(deadline::worst_trouble(&snapshot).map(deadline::describe).unwrap_or_default())
            }
        }
    }

    /// Keeps a watch on each source that is wanted, and begins anew if the snapshot is thrown away.
    /// Returns only if it cannot go on.
    pub async fn watch(self: &Arc<Self>) -> String {
        let (mut tasks, mut feeds) = (JoinSet::new(), BTreeMap::new());
        loop {
            let changed = self.changed();
            if !self.read(|state| state.loaded) {
                tasks.shutdown().await;
                feeds.clear();
                if let Err(why) = self.load().await {
                    return why;
                }
            }
            self.adjust_feeds(&mut tasks, &mut feeds);
            let paced = async {
                changed.await;
                sleep(PATIENCE).await;
            };
            tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => if let Err(error) = ended && error.is_panic() {
                    return format!("a task of the drill failed: {error}");
                },
                () = paced => {}
            }
        }
    }

    fn adjust_feeds(
        self: &Arc<Self>,
        tasks: &mut JoinSet<()>,
        feeds: &mut BTreeMap<Source, AbortHandle>,
    ) {
        let wanted = self.read(|state| self.sources(state));
        if wanted.iter().eq(feeds.keys()) {
            return;
        }
        feeds
            .extract_if(.., |source, _| !wanted.contains(source))
            .for_each(|(_, feed)| feed.abort());
        self.update(|state| state.snapshot.retain(|source| wanted.contains(source)));
        for source in wanted {
            feeds.entry(source).or_insert_with_key(|source| {
                let (session, key) = (self.clone(), source.clone());
                let position = self.read(|state| state.snapshot.position(source));
                let sink = move |change| session.take_in(&key, change);
                tasks.spawn(feed::follow(self.api.clone(), source.clone(), position, sink))
            });
        }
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

    /// A list skips the states in between, so the watches get `patience` to bring those first.
    pub async fn reread(&self, sources: Vec<Source>, patience: Duration) -> Result<(), Error> {
        let lists = self.lists(sources).await;
        let behind = |State { snapshot, .. }: &mut State| {
            let mut read =
                lists.iter().filter_map(|(source, list)| Some((source, list.as_ref().ok()?)));
            read.any(|(source, it)| snapshot.is_behind(source, &it.items, &it.resource_version))
        };
        let caught_up = async {
            while let changed = self.changed()
                && !patience.is_zero()
                && self.read(behind)
            {
                changed.await;
            }
        };
        let _ = timeout(patience, caught_up).await;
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

    /// Reads every source and the `others`, so that a time limit can be judged. After a failure it pauses.
    pub async fn verify(&self, others: Vec<Source>) -> bool {
        let (began, sources) = self.read(|state| (self.now(), self.sources(state)));
        if self.reread([sources, others].concat(), TO_CATCH_UP).await.is_err() {
            sleep(PATIENCE).await;
            return false;
        }
        self.update(|state| {
            // What was read may name more to read.
            let whole = self.sources(state).iter().all(|source| state.snapshot.has_read(source));
            let verified = &mut state.snapshot.verified_at;
            *verified = (*verified).max(whole.then_some(began));
            whole
        })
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
