//! Clients that write, read and watch a few ConfigMaps, and feed their calls to a `History`.

use std::time::Duration;

use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::checks::consistency::{CLIENTS, Coverage, History, REGISTERS, Version, results};
use crate::cluster::objects::{ConfigMap, Object, REGISTER_LABEL, our_metadata};
use crate::cluster::snapshot::{Source, SourcePurpose};
use crate::cluster::watch::{self, SourceUpdate};
use crate::cluster::{Api, ApiError, ApiResult, Backoff, retry_for};
use crate::journal::checkpoint;
use crate::journal::{CheckId, Event};
use crate::supervisor::session::Session;

const FILE: &str = ".checks/consistency.json";
/// Each client's pause between a write and its next read. Writes matter most during a fault.
const PAUSE: Duration = Duration::from_secs(3);
const PAUSE_IN_A_FAULT: Duration = Duration::from_secs(1);
/// For the first and the last writes of a round.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize)]
struct RoundHistory {
    run: String,
    round: u64,
    history: History,
    forgotten: Option<String>,
}

#[derive(Default)]
pub struct RegisterObserver(Mutex<RoundHistory>);

fn name(register: usize) -> String {
    format!("upheaval-register-{register}")
}

/// Anything that we did not write reads as a register that has never been written.
fn version_in(map: &ConfigMap) -> Version {
    map.data.get("version").and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default()
}

fn config_map(register: usize, version: Version) -> Value {
    let mut metadata = json!(our_metadata(&name(register)));
    metadata["labels"][REGISTER_LABEL] = "true".into();
    let data = json!({"version": json!(version).to_string()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

pub async fn preflight(api: &Api) -> Result<(), String> {
    let request = || checkpoint::collection().create_dry_run(&config_map(0, Version::default()));
    match retry_for(WATCH_TIMEOUT, || api.call::<Value>(request())).await {
        // Our namespace may not exist yet, and the register may exist already.
        Err(error) if !matches!(error.code(), Some(404 | 409)) => {
            Err(format!("its ConfigMaps cannot be created ({error})"))
        }
        _ => Ok(()),
    }
}

impl RegisterObserver {
    fn lock(&self) -> MutexGuard<'_, RoundHistory> {
        self.0.lock()
    }

    /// Changes the history, and records the first anomaly of each kind in the round.
    fn update<T>(&self, session: &Session, change: impl FnOnce(&mut History) -> T) -> T {
        let mut state = self.lock();
        let (result, anomalies) = (change(&mut state.history), state.history.take_anomalies());
        drop(state);
        for anomaly in anomalies {
            let kind = CheckId::Listed(anomaly.broken.id().to_owned());
            let check = session.read(|state| {
                let round = state.run().current().filter(|it| !it.failed(&kind))?;
                Some(Event::Checked(anomaly.result(round, session.now())))
            });
            check.into_iter().for_each(|check| session.record([check]));
        }
        result
    }

    fn save(&self, session: &Session) {
        let disk = &session.context.disk;
        if disk.is_resumable() {
            disk.replace_later(FILE, serde_json::to_vec(&*self.lock()).unwrap_or_default());
        }
    }

    /// One read, and one compare-and-swap on what it found. Returns the version that it wrote.
    async fn swap(
        &self,
        session: &Session,
        api: &Api,
        client: usize,
        register: usize,
    ) -> ApiResult<Version> {
        let (maps, name) = (checkpoint::collection(), name(register));
        let call = self.lock().history.begin(client, register, session.now());
        let found: Option<ConfigMap> = api.find(maps.get(&name)).await?;
        let base = found.as_ref().map(version_in).unwrap_or_default();
        self.update(session, |history| history.read(call, base, session.now()));
        // Without the lease, a successor may have removed the registers for good.
        if !session.holds_lease() {
            return Err(ApiError::NoAnswer("the drill's lease has not been renewed".to_owned()));
        }
        let call = self.lock().history.begin(client, register, session.now());
        let next = self.lock().history.propose(call, base);
        let mut map = config_map(register, next);
        let request = match &found {
            None => maps.create(&map),
            Some(found) => {
                map["metadata"]["resourceVersion"] =
                    found.metadata.resource_version.as_str().into();
                maps.replace(&name, &map)
            }
        };
        let written = api.call::<ConfigMap>(request).await;
        self.update(session, |history| match &written {
            Ok(_) => history.acknowledged(call, next, session.now()),
            Err(error) if matches!(error.code(), Some(400..=407 | 409..=499)) => {
                history.refused(call, next)
            }
            Err(_) => history.unanswered_writes = history.unanswered_writes.saturating_add(1),
        });
        self.save(session);
        written.map(|_| next)
    }

    /// Writes each register, and returns the versions.
    async fn write_all(&self, session: &Session) -> Result<Vec<Version>, String> {
        let (api, began, mut written) =
            (Api::new(session.context.world.api()), Instant::now(), Vec::new());
        let mut backoff = Backoff::default();
        while written.len() < REGISTERS {
            match self.swap(session, &api, 0, written.len()).await {
                Ok(version) => written.push(version),
                Err(error) if began.elapsed() > WRITE_TIMEOUT => return Err(error.to_string()),
                Err(error) => sleep(backoff.delay(&error)).await,
            }
        }
        Ok(written)
    }

    pub async fn before(&self, session: &Session) -> Result<(), String> {
        let (run, round) =
            (session.read(|state| state.run().header.uid.clone()), session.round_number());
        *self.lock() = RoundHistory { run, round, ..RoundHistory::default() };
        self.write_all(session).await.map(drop)
    }

    /// After a resume, takes up the history that the folder holds.
    fn take_up(&self, session: &Session) {
        let (run, round) =
            (session.read(|state| state.run().header.uid.clone()), session.round_number());
        let is_this_round = |it: &RoundHistory| it.run == run && it.round == round;
        if is_this_round(&self.lock()) {
            return;
        }
        let saved = session.context.disk.read(FILE).ok().flatten();
        let saved = saved.and_then(|it| serde_json::from_slice(&it).ok()).filter(is_this_round);
        // The folder's history is not whole if another process has had the round since.
        let is_whole = saved.is_some()
            && session.read(|state| state.run().current().is_some_and(|it| !it.left_its_folder));
        let mut taken = saved.unwrap_or(RoundHistory { run, round, ..RoundHistory::default() });
        if !is_whole {
            taken.forgotten = Some(
                "the drill was resumed without the record of what had been acknowledged".to_owned(),
            );
        }
        *self.lock() = taken;
    }

    fn watched(&self, session: &Session, update: SourceUpdate) {
        let parse = |object: &Object| {
            let register = (0..REGISTERS).find(|it| name(*it) == object.meta().name)?;
            Some((register, version_in(object.as_type()?), object.meta().resource_version.clone()))
        };
        self.update(session, |history| match update {
            SourceUpdate::Listed(lists) => {
                (0..REGISTERS)
                    .for_each(|register| history.watch_restarts(register, Version::default(), ""));
                lists.iter().flat_map(|list| &list.items).filter_map(parse).for_each(
                    |(register, version, at)| history.watch_restarts(register, version, &at),
                );
            }
            SourceUpdate::Put(object) if let Some((register, version, at)) = parse(&object) => {
                history.watch_event(register, version, &at, session.now());
            }
            SourceUpdate::Deleted(object) if let Some((register, _, at)) = parse(&object) => {
                history.watch_restarts(register, Version::default(), &at);
            }
            _ => {}
        });
    }

    pub async fn during(&self, session: &Session) {
        self.take_up(session);
        let connect = || Api::new(session.context.world.api());
        let client = async |client: usize| {
            let api = connect();
            // The clients take turns, so that some write is never long ago.
            sleep(PAUSE_IN_A_FAULT.mul_f64(client as f64 / CLIENTS as f64)).await;
            for register in (0..REGISTERS).cycle().skip(client) {
                // A call that fails is part of the history, and no reason to stop.
                let _ = self.swap(session, &api, client, register).await;
                let in_a_fault = session.read(|state| {
                    state.run().current().is_some_and(|it| it.fault_in_flight().is_some())
                });
                sleep(if in_a_fault { PAUSE_IN_A_FAULT } else { PAUSE }).await;
            }
        };
        let registers = checkpoint::collection().labelled(REGISTER_LABEL);
        let source = Source::new::<ConfigMap>(SourcePurpose::Progress, registers, "our registers");
        let sink = |update| {
            self.watched(session, update);
            Ok(())
        };
        tokio::join!(biased; watch::follow(connect(), source.into(), None, sink), join_all((0..CLIENTS).map(client)));
    }

    pub async fn after(&self, session: &Session) -> Vec<Event> {
        self.take_up(session);
        let mut coverage = Coverage::default();
        // A change that the watch drops shows only in the next, so the last writes are made twice.
        for _ in 0..2 {
            let written = match self.write_all(session).await {
                Ok(written) => written,
                Err(why) => {
                    coverage.unwritten = Some(why);
                    break;
                }
            };
            let caught_up =
                async {
                    while written.iter().enumerate().any(|(register, it)| {
                        self.lock().history.watched(register).number < it.number
                    }) {
                        sleep(Duration::from_millis(50)).await;
                    }
                };
            coverage.watch_caught_up = timeout(WATCH_TIMEOUT, caught_up).await.is_ok();
        }
        let state = self.lock();
        coverage.forgotten.clone_from(&state.forgotten);
        results(&state.history, &coverage).into_iter().map(Event::Checked).collect()
    }
}
