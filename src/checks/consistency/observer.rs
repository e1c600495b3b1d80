//! Clients that write, read and watch a few ConfigMaps, and feed their calls to a `RegisterHistory`.

use crate::cluster::access_review::AccessReview;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::judge::{HistoryCoverage, judge_history};
use super::{CLIENTS, REGISTERS, RegisterHistory, Version, register_name};
use crate::checks::{
    Baseline, LiveRound, Observer, PreflightView, RoundHost, RoundId, not_checked,
};
use crate::cluster::objects::{
    Collection, ConfigMap, OWN_NAMESPACE, Object, Permission, our_config_map,
};
use crate::cluster::snapshot::{Source, SourcePurpose};
use crate::cluster::watch::SourceUpdate;
use crate::cluster::{Api, ApiError, ApiResult, Backoff, retry_for, watch};
use crate::journal::{CheckId, Event};

const MEMORY: &str = "consistency";
const REGISTER_LABEL: &str = "upheaval.dev/register";
/// Each client's pause between a write and its next read. Writes matter most during a fault.
const PAUSE: Duration = Duration::from_secs(3);
const PAUSE_IN_A_FAULT: Duration = Duration::from_secs(1);
/// For the first and the last writes of a round.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the history is copied to the cluster, for a resume without the folder.
const COPY_INTERVAL: Duration = Duration::from_secs(20);
/// The baseline of a round in which we may not watch our ConfigMaps.
const DENIED: &str = "denied";

#[derive(Clone, Default, Serialize, Deserialize)]
struct RoundHistory {
    #[serde(skip)]
    round: RoundId,
    history: RegisterHistory,
    /// Why the history lacks some of the round's acknowledged writes.
    forgotten: Option<String>,
}

#[derive(Default)]
pub struct RegisterObserver(Mutex<RoundHistory>);

pub fn registers() -> Collection {
    config_maps().labelled(REGISTER_LABEL)
}

fn config_maps() -> Collection {
    Collection::CONFIG_MAPS.within(OWN_NAMESPACE)
}

/// Anything that we did not write reads as a register that has never been written.
fn version_in(map: &ConfigMap) -> Version {
    map.data.get("version").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn register_object(register: usize, version: Version) -> Value {
    let data = json!({"version": json!(version).to_string()});
    let mut map = our_config_map(&register_name(register), data);
    map["metadata"]["labels"][REGISTER_LABEL] = "true".into();
    map
}

impl RegisterObserver {
    /// Changes the history, and records the first anomaly of each kind in the round.
    fn update_and_judge<T>(
        &self,
        host: &dyn RoundHost,
        change: impl FnOnce(&mut RegisterHistory) -> T,
    ) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state.history);
        let anomalies = state.history.take_anomalies();
        drop(state);
        for anomaly in anomalies {
            let kind = CheckId::Listed(anomaly.broken.id().to_owned());
            let result = |live: LiveRound| anomaly.failed_check_result(live.round, live.now);
            let check = host.read(|live| (!live.round.failed(&kind)).then(|| result(live)));
            host.record(Vec::from_iter(check.flatten().map(Event::Checked)));
        }
        result
    }

    /// One read, and one compare-and-swap on what it found. Returns the version that it wrote.
    async fn read_and_swap(
        &self,
        host: &dyn RoundHost,
        api: &Api,
        client: usize,
        register: usize,
    ) -> ApiResult<Version> {
        let maps = config_maps();
        let name = register_name(register);
        let call = self.0.lock().history.begin_call(client, register, host.now());
        let found: Option<ConfigMap> = api.find(maps.get(&name)).await?;
        let base = found.as_ref().map(version_in).unwrap_or_default();
        self.update_and_judge(host, |history| history.note_read(call, base, host.now()));
        // Without the lease, a successor may have removed the registers for good.
        if !host.holds_lease() {
            return Err(ApiError::NoAnswer("the drill's lease has not been renewed".to_owned()));
        }
        let call = self.0.lock().history.begin_call(client, register, host.now());
        let next = self.0.lock().history.next_version_to_write(call, base);
        let mut map = register_object(register, next);
        let request = match &found {
            None => maps.create(&map),
            Some(found) => {
                map["metadata"]["resourceVersion"] =
                    found.metadata.resource_version.as_str().into();
                maps.replace(&name, &map)
            }
        };
        let written = api.call::<ConfigMap>(request).await;
        self.update_and_judge(host, |history| match &written {
            Ok(_) => history.note_acknowledged(call, next, host.now()),
            Err(error) if matches!(error.code(), Some(400..=407 | 409..=499)) => {
                history.note_refused(call, next)
            }
            Err(_) => history.unanswered_writes = history.unanswered_writes.saturating_add(1),
        });
        host.memory(MEMORY).save(&*self.0.lock());
        written.map(|_| next)
    }

    async fn write_each_register(&self, host: &dyn RoundHost) -> Result<Vec<Version>, String> {
        let api = host.new_client();
        let began = Instant::now();
        let mut written = Vec::new();
        let mut backoff = Backoff::default();
        while written.len() < REGISTERS {
            match self.read_and_swap(host, &api, 0, written.len()).await {
                Ok(version) => written.push(version),
                Err(error) if began.elapsed() > WRITE_TIMEOUT => return Err(error.to_string()),
                Err(error) => sleep(backoff.delay(&error)).await,
            }
        }
        Ok(written)
    }

    async fn copy_history_to_cluster(&self, host: &dyn RoundHost) -> Option<Event> {
        let copy = self.0.lock().clone();
        host.memory(MEMORY).save_durable(&copy).await
    }

    /// After a resume, takes up the history that was saved.
    async fn load_saved_history(&self, host: &dyn RoundHost) {
        let memory = host.memory(MEMORY);
        if self.0.lock().round == memory.round {
            return;
        }
        let mut saved = memory.load::<RoundHistory>();
        let mut forgotten = None;
        if saved.is_none() || memory.store.may_be_stale() {
            match memory.load_from_cluster::<RoundHistory>().await {
                Some(copy) => {
                    saved =
                        saved.into_iter().chain([copy]).max_by_key(|saved| saved.history.writes);
                    let what = "the last writes before the drill was resumed without its folder";
                    host.record(vec![not_checked(MEMORY, what)]);
                }
                None => {
                    forgotten = Some(
                        "the drill was resumed without the record of what had been acknowledged"
                            .to_owned(),
                    )
                }
            }
        }
        let saved = saved.unwrap_or_default();
        let recalled = RoundHistory {
            round: memory.round,
            history: saved.history,
            forgotten: forgotten.or(saved.forgotten),
        };
        // `during` and `at_stop` may both have asked.
        let mut current = self.0.lock();
        if current.round != recalled.round {
            *current = recalled;
        }
    }

    fn apply_watch_update(&self, host: &dyn RoundHost, update: SourceUpdate) {
        let parse = |object: &Object| {
            let register =
                (0..REGISTERS).find(|register| register_name(*register) == object.meta().name)?;
            Some((register, version_in(object.as_type()?), object.meta().resource_version.clone()))
        };
        self.update_and_judge(host, |history| match update {
            SourceUpdate::Listed(lists) => {
                for register in 0..REGISTERS {
                    history.note_watch_restart(register, Version::default(), "");
                }
                let objects = lists.iter().flat_map(|list| &list.items);
                for (register, version, at) in objects.filter_map(parse) {
                    history.note_watch_restart(register, version, &at);
                }
            }
            SourceUpdate::Put(object) if let Some((register, version, at)) = parse(&object) => {
                history.note_watch_event(register, version, &at, host.now());
            }
            SourceUpdate::Deleted(object) if let Some((register, _, at)) = parse(&object) => {
                history.note_watch_restart(register, Version::default(), &at);
            }
            _ => {}
        });
    }
}

#[async_trait]
impl Observer for RegisterObserver {
    async fn preflight(&self, cluster: PreflightView<'_>) -> Result<(), String> {
        let request = || config_maps().create_dry_run(&register_object(0, Version::default()));
        match retry_for(WATCH_TIMEOUT, || cluster.api.call::<Value>(request())).await {
            // Our namespace may not exist yet, and the register may exist already.
            Err(error) if !matches!(error.code(), Some(404 | 409)) => {
                Err(format!("its ConfigMaps cannot be created ({error})"))
            }
            _ => Ok(()),
        }
    }

    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        let round = host.memory(MEMORY).round;
        *self.0.lock() = RoundHistory { round, ..RoundHistory::default() };
        let review = AccessReview { api: host.api(), retry_limit: WRITE_TIMEOUT };
        let denied =
            review.denied_scopes(&[Permission::new(&["list", "watch"], config_maps())]).await;
        if let Some(scope) = denied.map_err(|error| error.to_string())?.first() {
            host.record(vec![not_checked(
                MEMORY,
                format!("anything, as we may not list and watch {scope}"),
            )]);
            return Ok(vec![DENIED.to_owned()]);
        }
        self.write_each_register(host).await?;
        host.record(Vec::from_iter(self.copy_history_to_cluster(host).await));
        Ok(Baseline::new())
    }

    async fn during(&self, host: &dyn RoundHost, baseline: &[String]) {
        if baseline == [DENIED] {
            return;
        }
        self.load_saved_history(host).await;
        let client = |client: usize| async move {
            let api = host.new_client();
            // The clients take turns, so that some write is never long ago.
            sleep(PAUSE_IN_A_FAULT.mul_f64(client as f64 / CLIENTS as f64)).await;
            for register in (0..REGISTERS).cycle().skip(client) {
                // A call that fails is part of the history, and no reason to stop.
                let _ = self.read_and_swap(host, &api, client, register).await;
                let in_a_fault = host.read(|live| live.round.fault_in_flight().is_some());
                sleep(if in_a_fault == Some(true) { PAUSE_IN_A_FAULT } else { PAUSE }).await;
            }
        };
        let source =
            Source::new::<ConfigMap>(SourcePurpose::Progress, registers(), "our registers");
        let sink = |update| {
            self.apply_watch_update(host, update);
            Ok(())
        };
        let keep_copying = async {
            loop {
                sleep(COPY_INTERVAL).await;
                // After a failure the cluster still has an earlier copy.
                self.copy_history_to_cluster(host).await;
            }
        };
        let watch = watch::follow(host.new_client(), source.into(), None, sink);
        tokio::join!(biased; watch, join_all((0..CLIENTS).map(client)), keep_copying);
    }

    async fn at_stop(&self, host: &dyn RoundHost, baseline: &[String]) -> Vec<Event> {
        if baseline == [DENIED] {
            return Vec::new();
        }
        self.load_saved_history(host).await;
        let mut coverage = HistoryCoverage::default();
        // A change that the watch drops shows only in the next, so the last writes are made twice.
        for _ in 0..2 {
            let written = self.write_each_register(host).await;
            let Ok(written) = written else {
                coverage.unwritten = written.err();
                break;
            };
            let caught_up = async {
                while written.iter().enumerate().any(|(register, version)| {
                    self.0.lock().history.last_watched_version(register).number < version.number
                }) {
                    sleep(Duration::from_millis(50)).await;
                }
            };
            coverage.watch_caught_up = timeout(WATCH_TIMEOUT, caught_up).await.is_ok();
        }
        let state = self.0.lock();
        coverage.forgotten.clone_from(&state.forgotten);
        judge_history(&state.history, &coverage).into_iter().map(Event::Checked).collect()
    }
}
