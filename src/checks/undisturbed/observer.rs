//! Watches every workload and autoscaler that it may, and feeds them to a `RoundHistory`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::history::{CAPACITY, RESTARTS, RoundHistory, Stage};
use super::objects::{Autoscaler, WorkloadSample};
use crate::checks::{
    Baseline, IgnoredObjects, LiveRound, Observer, RoundHost, listed_result, not_checked,
    object_label,
};
use crate::cluster::access_review::AccessReview;
use crate::cluster::objects::{Collection, Object, Permission, WorkloadKind};
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::snapshot::{Source, SourcePurpose};
use crate::cluster::watch::SourceUpdate;
use crate::cluster::{ApiResult, read, retry_for, watch};
use crate::common::text::join_first;
use crate::common::time::{between, format_duration};
use crate::journal::{CheckId, Direction, Event, Verdict};
use crate::targets::UpgradeScope;

const MEMORY: &str = "undisturbed";
const AUTOSCALERS: Collection =
    Collection::new(["autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"]);
const RETRY_LIMIT: Duration = Duration::from_secs(5 * 60);
/// For an operator to act on a request, and for our watch to show that.
const LAG: Duration = Duration::from_secs(2);
const STAGE_INTERVAL: Duration = Duration::from_secs(1);
/// A check's message grows with each failure.
const MAX_FAILURES_SHOWN: usize = 10;

#[derive(Default)]
struct Watched {
    round: u64,
    history: RoundHistory,
    /// Each source, and the resource version up to which it has been seen.
    positions: BTreeMap<Source, Option<String>>,
    /// The sources whose watch is failing.
    broken: Vec<Source>,
    has_gap: bool,
    failures_shown: usize,
}

pub struct UndisturbedObserver {
    ignore: Arc<[IgnoredObjects]>,
    watched: Mutex<Watched>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sighting {
    BeforeRound,
    ByWatch,
    AfterGap,
}

fn source_for(collection: Collection) -> Source {
    let label = "each {kind}";
    if collection.resource == AUTOSCALERS.resource {
        Source::new::<Autoscaler>(SourcePurpose::Availability, collection, label)
    } else {
        Source::new::<WorkloadSample>(SourcePurpose::Availability, collection, label)
    }
}

/// Each kind in the whole cluster, or else in those of the drill's namespaces where we may watch it. Also
/// returns the resources that we may not watch everywhere.
async fn readable_sources(host: &dyn RoundHost) -> ApiResult<(Vec<Source>, Vec<String>)> {
    let review = AccessReview { api: host.api(), retry_limit: RETRY_LIMIT };
    let allowed = async |mut collections: Vec<Collection>| {
        let wanted = collections
            .iter()
            .map(|collection| Permission::new(&["list", "watch"], collection.clone()));
        let denied = review.denied_scopes(&Vec::from_iter(wanted)).await?;
        collections.retain(|collection| !denied.contains(&collection.scope()));
        ApiResult::Ok(collections)
    };
    let kinds = Vec::from_iter(
        WorkloadKind::ALL.map(WorkloadKind::collection).into_iter().chain([AUTOSCALERS]),
    );
    let everywhere = allowed(kinds.clone()).await?;
    let limited = Vec::from_iter(kinds.into_iter().filter(|kind| !everywhere.contains(kind)));
    let namespaces = host.upgrade_scope().namespaces;
    let in_namespaces =
        limited.iter().flat_map(|kind| namespaces.names().map(|name| kind.clone().within(name)));
    let in_namespaces = allowed(in_namespaces.collect()).await?;
    let sources = everywhere.into_iter().chain(in_namespaces).map(source_for).collect();
    Ok((sources, limited.iter().map(Collection::scope).collect()))
}

fn current_stage(LiveRound { round, now, .. }: LiveRound) -> Stage {
    let has_passed = |at: Timestamp| between(at, now) >= LAG;
    let Some(leg) = round.last_request_leg() else {
        return if round.plan.faults_alone { Stage::Idle } else { Stage::Upgrade };
    };
    match leg.request.direction {
        _ if leg.rollback_due.is_some() => Stage::Turning,
        _ if leg.reached().is_some_and(has_passed) || leg.settled_at().is_some() => Stage::Idle,
        Direction::Upgrade => Stage::Upgrade,
        // An undo starts only once the upgrade's program has ended.
        _ if leg.program.is_some() || has_passed(leg.request.requested_at) => Stage::Rollback,
        _ => Stage::Turning,
    }
}

impl UndisturbedObserver {
    pub fn new(ignore: Arc<[IgnoredObjects]>) -> Self {
        Self { ignore, watched: Mutex::default() }
    }

    fn observe(
        &self,
        history: &mut RoundHistory,
        source: &Source,
        object: &Object,
        upgrade: &UpgradeScope,
        sighting: Sighting,
    ) {
        let kind = &source.collection.kind;
        let (namespace, name) = (&object.meta().namespace, &object.meta().name);
        if let Some(autoscaler) = object.as_type::<Autoscaler>() {
            history.observe_autoscaler(autoscaler, sighting == Sighting::BeforeRound);
        } else if let Some(sample) = object.as_type::<WorkloadSample>()
            && !self.ignore.iter().any(|rule| rule.matches(kind, namespace, Some(name)))
        {
            history.observe_workload(
                object_label(kind, namespace, name),
                sample,
                upgrade,
                sighting == Sighting::AfterGap,
            );
        }
    }

    /// Changes the history in the present stage, and records what that shows.
    fn update<T>(&self, host: &dyn RoundHost, change: impl FnOnce(&mut Watched) -> T) -> T {
        let stage = host.read(current_stage).unwrap_or(Stage::Idle);
        let mut watched = self.watched.lock();
        watched.history.enter_stage(stage);
        let result = change(&mut watched);
        let mut failures = std::mem::take(&mut watched.history.failures);
        // The limit is for each check, so that one does not hide the other.
        failures.retain(|(id, _)| {
            watched.failures_shown += 1;
            watched.failures_shown <= MAX_FAILURES_SHOWN
                || host.read(|live| live.round.failed(&CheckId::Listed((*id).to_owned())))
                    == Some(false)
        });
        drop(watched);
        host.record(Vec::from_iter(
            failures
                .into_iter()
                .map(|(id, message)| Event::Checked(listed_result(id, Verdict::Fail, message))),
        ));
        result
    }

    async fn list(
        &self,
        host: &dyn RoundHost,
        source: &Source,
        sighting: Sighting,
    ) -> ApiResult<()> {
        let shared = source.clone().into();
        let lists =
            retry_for(RETRY_LIMIT, || read::list_shared(host.api(), &shared, Consistent)).await?;
        self.apply(host, source, SourceUpdate::Listed(lists), &host.upgrade_scope(), sighting);
        Ok(())
    }

    /// `sighting` is that of a list.
    fn apply(
        &self,
        host: &dyn RoundHost,
        source: &Source,
        update: SourceUpdate,
        upgrade: &UpgradeScope,
        sighting: Sighting,
    ) {
        self.update(host, |watched| {
            watched.broken.retain(|broken| broken != source);
            let version = match &update {
                SourceUpdate::Listed(lists) => {
                    watched.has_gap |= sighting == Sighting::AfterGap;
                    for object in lists.iter().flat_map(|list| &list.items) {
                        self.observe(&mut watched.history, source, object, upgrade, sighting);
                    }
                    lists.first().map(|list| &list.resource_version)
                }
                SourceUpdate::Put(object) => {
                    self.observe(&mut watched.history, source, object, upgrade, Sighting::ByWatch);
                    Some(&object.meta().resource_version)
                }
                SourceUpdate::Deleted(object) => {
                    let meta = object.meta();
                    match object.as_type::<Autoscaler>() {
                        Some(autoscaler) => watched.history.forget_autoscaler(autoscaler),
                        None => watched.history.forget_workload(&object_label(
                            &source.collection.kind,
                            &meta.namespace,
                            &meta.name,
                        )),
                    }
                    Some(&meta.resource_version)
                }
                SourceUpdate::Failed(_) => return watched.broken.push(source.clone()),
                SourceUpdate::Watching | SourceUpdate::Gap => None,
            };
            match version {
                // The cluster does not serve the kind.
                Some(version) if version.is_empty() => _ = watched.positions.remove(source),
                Some(version) => {
                    _ = watched.positions.insert(source.clone(), Some(version.clone()))
                }
                None => {}
            }
        });
    }

    /// After a resume, takes up the workloads as they were before the round.
    async fn resume(&self, host: &dyn RoundHost) -> ApiResult<()> {
        let memory = host.memory(MEMORY);
        let round = memory.round.round;
        if self.watched.lock().round == round {
            return Ok(());
        }
        let history = memory.load_durable().await.unwrap_or_default();
        let (sources, _) = readable_sources(host).await?;
        let positions = sources.iter().map(|source| (source.clone(), None)).collect();
        // `during` and `at_stop` may both have asked.
        let mut watched = self.watched.lock();
        if watched.round != round {
            *watched = Watched {
                round,
                history,
                positions,
                broken: sources,
                has_gap: true,
                failures_shown: 0,
            };
        }
        Ok(())
    }

    async fn catch_up(&self, host: &dyn RoundHost) -> ApiResult<()> {
        self.resume(host).await?;
        let broken = self.watched.lock().broken.clone();
        for source in &broken {
            self.list(host, source, Sighting::AfterGap).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Observer for UndisturbedObserver {
    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        let memory = host.memory(MEMORY);
        *self.watched.lock() = Watched { round: memory.round.round, ..Watched::default() };
        let failed = |error| format!("the workloads cannot be listed ({error})");
        let (sources, limited) = readable_sources(host).await.map_err(failed)?;
        for source in &sources {
            self.list(host, source, Sighting::BeforeRound).await.map_err(failed)?;
        }
        if !limited.is_empty() {
            let what = format!(
                "{}, wherever we may not list and watch them",
                join_first(&limited, 4, ", ")
            );
            host.record(vec![not_checked("undisturbed", what)]);
        }
        let history = std::mem::take(&mut self.watched.lock().history);
        host.record(Vec::from_iter(memory.save_durable(&history).await));
        self.watched.lock().history = history;
        Ok(Baseline::new())
    }

    async fn during(&self, host: &dyn RoundHost, _: &[String]) {
        // `at_stop` tries again, and reports the error.
        if self.resume(host).await.is_err() {
            return;
        }
        let (api, upgrade) = (host.new_client(), &host.upgrade_scope());
        let positions = self.watched.lock().positions.clone();
        let watches = positions.into_iter().map(|(source, position)| {
            watch::follow(api.clone(), source.clone().into(), position, move |update| {
                self.apply(host, &source, update, upgrade, Sighting::AfterGap);
                Ok(())
            })
        });
        let follow_stages = async {
            loop {
                self.update(host, |_| ());
                sleep(STAGE_INTERVAL).await;
            }
        };
        tokio::join!(biased; join_all(watches), follow_stages);
    }

    async fn at_stop(&self, host: &dyn RoundHost, _: &[String]) -> Vec<Event> {
        let caught_up = self.catch_up(host).await;
        let facts = host.read(|LiveRound { round, .. }| {
            (
                round.has_settled() && round.is_going_back(),
                round.plan.faults_alone,
                round.unobserved_time(),
            )
        });
        let (is_rolled_back, is_faults_alone, away) = facts.unwrap_or_default();
        let ([all, in_scope], has_gap) = self.update(host, |watched| {
            watched.history.enter_stage(Stage::Idle);
            if is_rolled_back {
                watched.history.judge_final_sizes();
            }
            (watched.history.counts(), watched.has_gap)
        });
        let unobserved = match caught_up {
            Err(error) => {
                Some(format!("the end of the round, as the workloads cannot be listed ({error})"))
            }
            Ok(()) if !has_gap => None,
            Ok(()) if away.is_zero() => {
                Some("brief restarts or scaling while the API could not be watched".to_owned())
            }
            Ok(()) => Some(format!(
                "what happened during {} that upheaval did not observe",
                format_duration(away)
            )),
        };
        let passes = [
            (all > 0)
                .then(|| (RESTARTS, format!("none of {all} workloads was restarted for nothing"))),
            (in_scope > 0 && !is_faults_alone)
                .then(|| (CAPACITY, format!("none of {in_scope} workloads was scaled too low"))),
        ];
        let passes = passes
            .into_iter()
            .flatten()
            .map(|(id, message)| Event::Checked(listed_result(id, Verdict::Pass, message)));
        unobserved.map(|what| not_checked("undisturbed", what)).into_iter().chain(passes).collect()
    }
}
