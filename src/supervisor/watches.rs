//! Fills the snapshot, and keeps it current by watches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::session::{Session, SessionState};
use crate::cluster::access_review::AccessReview;
use crate::cluster::objects::Object;
use crate::cluster::read::ObjectList;
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::snapshot::{SharedSource, Snapshot, Source, SourcePurpose};
use crate::cluster::watch::SourceUpdate;
use crate::cluster::{ApiResult, read, watch};
use crate::drill::sources::{DrillSources, optional_permissions, permissions_new_in_format_3};
use crate::health::sources::heartbeat_lease_sources;
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::journal::{Phase, deadline};

/// For one source in a read of several, so that a flaky API does not void the others.
const RETRY_LIMIT: Duration = Duration::from_secs(1);
/// For a watch to bring what a list has shown. Until then, nothing counts as missed.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

type ListResult = ApiResult<ObjectList<Object>>;

impl Session {
    /// The sources that the drill should be watching now.
    pub fn wanted_sources(&self, state: &SessionState) -> Vec<Source> {
        let unread = &state.snapshot.unread;
        let round = state.run().current_round();
        DrillSources { drill: self.drill(), platform: self.platform, unread, round }
            .wanted_sources(&state.snapshot)
    }

    /// Reads the cluster. Only the target's own sources are waited for, and those that grow with the
    /// nodes are left to their watches, since a rollback may be due.
    pub async fn load_snapshot(&self) -> Result<(), String> {
        let of_platform = self.platform.iter().flat_map(|api| &api.details().sources);
        let progress = of_platform.filter(|source| source.purpose == SourcePurpose::Progress);
        progress.for_each(|source| self.api.mark_resource_served(&source.collection.resource));
        let started = Instant::now();
        loop {
            match self.try_to_load_snapshot().await {
                Ok(snapshot) => {
                    self.update(|state| {
                        state.snapshot = snapshot;
                        state.loaded = true;
                    });
                    return Ok(());
                }
                Err(why) if started.elapsed() > 2 * API_OUTAGE_GRACE => return Err(why),
                Err(_) => sleep(RETRY_LIMIT).await,
            }
        }
    }

    async fn try_to_load_snapshot(&self) -> Result<Snapshot, String> {
        let Self { ref api, platform, .. } = *self;
        let drill = self.drill();
        let round = self.read(|state| state.run().rounds.last().cloned());
        // A resumed run keeps the scope that it began with, even if its permissions have changed.
        let inventory = round.as_ref().and_then(|round| round.plan.inventory.as_ref());
        let mut optional =
            if inventory.is_none() { optional_permissions(drill, platform) } else { Vec::new() };
        if round.is_some() && inventory.is_none_or(|inventory| inventory.kube_system.is_none()) {
            optional.extend(permissions_new_in_format_3(platform));
        }
        let cannot_ask = |error| format!("cannot ask the API for our rights: {error}");
        let review = AccessReview { api, retry_limit: RETRY_LIMIT };
        let mut unread = review.denied_scopes(&optional).await.map_err(cannot_ask)?;
        unread.extend(inventory.iter().flat_map(|inventory| inventory.unread.clone()));
        let of_target = drill.target_sources(&Snapshot::default());
        review.note_by_name_only_access(of_target).await.map_err(cannot_ask)?;
        let round = round.as_ref().filter(|round| round.ended.is_none());
        let sources = DrillSources { drill, platform, unread: &unread, round };
        let wanted = |known: &Snapshot| {
            let mut wanted = sources.wanted_sources(known);
            wanted.retain(|source| !source.scales_with_node_count());
            wanted
        };
        let mut snapshot = read::snapshot(api, wanted, Consistent, RETRY_LIMIT, self.now()).await;
        snapshot.unread = unread;
        if drill.target_sources(&snapshot).iter().all(|source| snapshot.has_read(source)) {
            return Ok(snapshot);
        }
        Err(deadline::worst_read_error(&snapshot)
            .map(deadline::describe_read_error)
            .unwrap_or_default())
    }

    /// Keeps a watch on each source that is wanted, and begins anew if the snapshot is thrown away.
    /// Returns only if it cannot go on.
    pub async fn keep_watching(self: &Arc<Self>) -> String {
        let mut tasks = JoinSet::new();
        let mut watches = BTreeMap::new();
        let mut watched = Vec::new();
        loop {
            let changed = self.next_change();
            if !self.read(|state| state.loaded) {
                tasks.shutdown().await;
                watches.clear();
                watched.clear();
                if let Err(why) = self.load_snapshot().await {
                    return why;
                }
            }
            let wanted = self.read(|state| self.wanted_sources(state));
            if wanted != watched {
                self.adjust_watches(&wanted, &mut tasks, &mut watches);
                watched = wanted;
            }
            // Working out hundreds of sources is worth doing less often.
            let pause = RETRY_LIMIT
                * u32::try_from(watched.len() / 50).map_or(5, |factor| factor.clamp(1, 5));
            let paced = async {
                changed.await;
                sleep(pause).await;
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

    /// `wanted` is in order.
    fn adjust_watches(
        self: &Arc<Self>,
        wanted: &[Source],
        tasks: &mut JoinSet<()>,
        watches: &mut BTreeMap<SharedSource, AbortHandle>,
    ) {
        let requests = self.api.group_into_requests(wanted.to_vec());
        let unwanted = watches.extract_if(.., |shared, _| !requests.contains(shared));
        unwanted.for_each(|(_, watch)| watch.abort());
        self.update(|state| state.snapshot.retain(|source| wanted.binary_search(source).is_ok()));
        for shared in requests {
            watches.entry(shared).or_insert_with_key(|shared| {
                let session = self.clone();
                let key = shared.clone();
                let position =
                    self.read(|state| state.snapshot.watch_start_version(&shared.members));
                let sink = move |change| session.apply_watch_event(&key, change);
                tasks.spawn(watch::follow(self.api.clone(), shared.clone(), position, sink))
            });
        }
    }

    pub fn apply_watch_event(&self, source: &SharedSource, change: SourceUpdate) -> ApiResult<()> {
        let is_of_one_object = matches!(change, SourceUpdate::Put(_) | SourceUpdate::Deleted(_));
        let applied =
            self.update_quietly(|state| change.apply(&mut state.snapshot, source, self.now()));
        if is_of_one_object && self.update_quietly(|state| state.add_to_batch(&source.request)) {
            self.batch_begun.notify_one();
        } else if applied != Ok(false) {
            self.update(|_| ());
        }
        applied.map(drop)
    }

    /// A watch may overtake a list that is on its way. That list is no news, but it is stale only if it
    /// is older than what was known when it was asked for.
    async fn list_sources(&self, sources: Vec<Source>) -> Vec<(Source, ListResult)> {
        let known: BTreeMap<_, _> = self.read(|state| {
            sources.iter().map(|source| (source.clone(), state.snapshot.newest(source))).collect()
        });
        let lists = read::list_sources(&self.api, sources, Consistent, RETRY_LIMIT).await;
        let reject_stale = |(source, list): (Source, ListResult)| {
            let known = known.get(&source).copied().flatten();
            (source, list.and_then(|list| list.refuse_if_older(known)))
        };
        lists.into_iter().map(reject_stale).collect()
    }

    /// A list skips the states in between, so the watches get `watch_wait` to bring those first.
    pub async fn reread(&self, sources: Vec<Source>, watch_wait: Duration) -> ApiResult<()> {
        let lists = self.list_sources(sources).await;
        let has_caught_up = |SessionState { snapshot, .. }: &SessionState| {
            lists.iter().all(|(source, list)| match list {
                Ok(list) => !snapshot.is_behind_list(source, &list.items, &list.resource_version),
                Err(_) => true,
            })
        };
        if !watch_wait.is_zero() {
            let _ = timeout(watch_wait, self.wait_until(has_caught_up)).await;
        }
        self.update(|state| {
            let mut outcome = Ok(());
            for (source, list) in lists {
                let newest = state.snapshot.newest(&source);
                if !list.as_ref().is_ok_and(|listing| listing.is_older_than(newest)) {
                    let applied = read::apply_list(&mut state.snapshot, &source, list, self.now());
                    outcome = outcome.and(applied);
                }
            }
            outcome
        })
    }

    /// Until the settle period, no time limit depends on the sources that grow with the nodes.
    fn sources_to_verify(&self, state: &SessionState) -> Vec<Source> {
        let round = state.run().current_round();
        let judges_the_nodes = round
            .is_none_or(|round| round.plan.inventory.is_none() || round.phase() == Phase::Settling);
        let mut sources = self.wanted_sources(state);
        sources.retain(|source| judges_the_nodes || !source.scales_with_node_count());
        sources
    }

    /// Reads every source and the `others`, so that a time limit can be judged. After a failure it pauses.
    pub async fn relist_all_sources(&self, others: Vec<Source>) -> bool {
        let began = self.now();
        let needed = self.read(|state| self.sources_to_verify(state));
        let (large, mut small): (Vec<_>, Vec<_>) =
            needed.into_iter().partition(Source::scales_with_node_count);
        if self.read(|state| state.run().phase() == Phase::Settling) {
            small.extend(self.read(|state| heartbeat_lease_sources(&state.snapshot)));
        }
        // The leases come last, or they would look as old as the large lists are slow.
        for sources in [large, [small, others].concat()] {
            if !sources.is_empty() && self.reread(sources, CATCH_UP_TIMEOUT).await.is_err() {
                sleep(RETRY_LIMIT).await;
                return false;
            }
        }
        self.update(|state| {
            // What was read may name more to read.
            let whole =
                self.sources_to_verify(state).iter().all(|source| state.snapshot.has_read(source));
            let verified = &mut state.snapshot.verified_at;
            *verified = (*verified).max(whole.then_some(began));
            whole
        })
    }

    /// A snapshot of just these sources, read just now. What it shows is journalled as well. It
    /// must be quick, so it leaves out the sources that serve only the verdict on the whole cluster.
    pub async fn read_fresh_snapshot(&self, mut sources: Vec<Source>) -> Snapshot {
        sources.retain(|source| {
            !source.scales_with_node_count() && source.purpose != SourcePurpose::SystemWorkloads
        });
        let mut fresh = Snapshot::default();
        let lists = self.list_sources(sources).await;
        self.update(|state| {
            for (source, list) in lists {
                if let Ok(ObjectList { items, resource_version, .. }) = &list
                    && state.snapshot.has_read(&source)
                {
                    state.snapshot.replace(&source, items.clone(), resource_version);
                }
                // A failure stays in the snapshot, where it makes the guard hold.
                let _ = read::apply_list(&mut fresh, &source, list, self.now());
            }
        });
        fresh
    }
}
