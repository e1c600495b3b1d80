//! Keeps the ledger through a round, and gives each manifest its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

use super::churn::Churn;
use super::client::{CanaryClient, own_namespace};
use super::first_canaries::{make_first_canaries, make_namespace};
use super::judge::{Findings, ID};
use super::ledger::Ledger;
use super::manifest::Manifest;
use super::stop::{Examination, StopFacts};
use crate::checks::{
    Baseline, LiveRound, Observer, PreflightView, RoundHost, listed_result, not_checked,
};
use crate::cluster::objects::{CANARY_NAMESPACE, MetadataOnly, OWNER_LABEL};
use crate::cluster::{discovery, read, retry_for};
use crate::journal::{Event, Verdict};

const MEMORY: &str = "canaries";
const TURN_INTERVAL: Duration = Duration::from_secs(1);
/// A list may have met an API server that was still starting.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(3);
const RETRY_LIMIT: Duration = Duration::from_secs(60);
const OUTAGE_LIMIT: Duration = Duration::from_secs(5 * 60);

pub struct CanaryObserver {
    manifests: Arc<[Manifest]>,
    timeout: Duration,
    /// With the number of its round. A stop holds it throughout, so that no churn goes on.
    ledger: Mutex<Option<(u64, Ledger)>>,
    serial: AtomicU64,
}

impl CanaryObserver {
    pub fn new(manifests: Arc<[Manifest]>, timeout: Duration) -> Self {
        Self { manifests, timeout, ledger: Mutex::default(), serial: AtomicU64::default() }
    }

    /// `None` if the drill was resumed without it.
    async fn lock_ledger(&self, host: &dyn RoundHost) -> Option<MappedMutexGuard<'_, Ledger>> {
        let memory = host.memory(MEMORY);
        let round = memory.round.round;
        let mut known = self.ledger.lock().await;
        if known.as_ref().is_none_or(|(of, _)| *of != round) {
            *known = Some((round, memory.load_durable().await?));
            host.record(vec![not_checked(
                ID,
                "the canaries of the last seconds before the resume",
            )]);
        }
        MutexGuard::try_map(known, |known| known.as_mut().map(|(_, ledger)| ledger)).ok()
    }

    async fn give_each_a_turn(&self, client: &mut CanaryClient<'_>) -> Option<()> {
        // A few manifests get more canaries each, so that each lives for some seconds.
        let most_passing = (30 / self.manifests.len().max(1)).clamp(1, 10);
        for manifest in self.manifests.iter() {
            let mut ledger = self.lock_ledger(client.host).await?;
            let Some(copies) = ledger.manifests.get_mut(&manifest.label()) else { continue };
            let turn = match client.collection(manifest).await {
                Ok(Some(collection)) => {
                    Churn { client, collection: &collection, manifest, most_passing }
                        .take_turn(copies)
                        .await
                }
                unserved => unserved.map(drop),
            };
            drop(ledger);
            if let Err(error) = turn {
                tracing::debug!("a canary of {} has to wait: {error}", manifest.label());
                sleep(TURN_INTERVAL / 4).await;
            }
        }
        Some(())
    }

    async fn examine_all(
        &self,
        host: &dyn RoundHost,
        stop: StopFacts,
    ) -> Result<Vec<Event>, &'static str> {
        let mut ledger =
            self.lock_ledger(host).await.ok_or("the drill was resumed without its record")?;
        let manifest_of =
            |label: &str| self.manifests.iter().find(|manifest| manifest.label() == label);
        let all = ledger.manifests.iter_mut();
        let all = all.filter_map(|(label, copies)| {
            Some(Examination::new(manifest_of(label)?, copies, stop))
        });
        let mut all = Vec::from_iter(all);
        let api = host.new_client();
        let began = Instant::now();
        let mut answers_since = began;
        let mut first_look = None;
        let client = loop {
            let mut client = CanaryClient::new(host, api.clone(), &self.serial);
            let look = Instant::now();
            for examination in all.iter_mut().filter(|one| one.is_waiting() || one.has_problem()) {
                examination.look(&mut client).await;
            }
            let is_sure = look >= *first_look.get_or_insert(Instant::now()) + SECOND_LOOK_AFTER;
            let is_done = !all.iter().any(|one| one.is_waiting() || one.has_problem() && !is_sure);
            if !client.does_api_answer().await {
                if began.elapsed() > OUTAGE_LIMIT {
                    return Err("the API does not answer");
                }
                answers_since = Instant::now();
            } else if is_done || is_sure && look >= answers_since + self.timeout {
                break client;
            }
            sleep(TURN_INTERVAL).await;
        };
        let mut found = Findings::default();
        for examination in all {
            examination.conclude(&client, &mut found).await;
        }
        let note = host.memory(MEMORY).save_durable(&ledger.lasting_part()).await;
        Ok(note.into_iter().chain(found.into_events()).collect())
    }
}

#[async_trait]
impl Observer for CanaryObserver {
    async fn preflight(&self, PreflightView { api, .. }: PreflightView<'_>) -> Result<(), String> {
        let namespace = own_namespace();
        let found =
            retry_for(RETRY_LIMIT, || read::list_all::<MetadataOnly>(api, &namespace)).await;
        let found = found.map_err(|error| format!("namespaces cannot be listed ({error})"))?;
        if found.iter().any(|found| found.metadata.label(OWNER_LABEL.0) != Some(OWNER_LABEL.1)) {
            return Err(format!(
                "the namespace {CANARY_NAMESPACE} exists and is not upheaval's, but this check would delete it: remove that namespace first"
            ));
        }
        for manifest in self.manifests.iter().filter(|manifest| !manifest.is_built_in) {
            let kinds = discovery::kinds(api, manifest.api_version()).await.unwrap_or_default();
            if kinds.iter().any(|kind| kind.collection.kind == manifest.kind() && !kind.namespaced)
            {
                return Err(format!(
                    "{} is cluster-scoped, and canaries must be namespaced: remove it from `manifests`",
                    manifest.label()
                ));
            }
        }
        Ok(())
    }

    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        self.serial.store(0, Ordering::Relaxed);
        let mut client = CanaryClient::new(host, host.new_client(), &self.serial);
        make_namespace(&client, self.timeout).await?;
        let ledger = make_first_canaries(&mut client, &self.manifests, self.timeout).await?;
        let memory = host.memory(MEMORY);
        host.record(Vec::from_iter(memory.save_durable(&ledger).await));
        *self.ledger.lock().await = Some((memory.round.round, ledger));
        Ok(Baseline::new())
    }

    async fn during(&self, host: &dyn RoundHost, _: &[String]) {
        let api = host.new_client();
        let mut saved = 0;
        loop {
            let next = Instant::now() + TURN_INTERVAL;
            self.give_each_a_turn(&mut CanaryClient::new(host, api.clone(), &self.serial)).await;
            let Some(lasting) = self.lock_ledger(host).await.map(|ledger| ledger.lasting_part())
            else {
                return;
            };
            if std::mem::replace(&mut saved, lasting.count_lasting()) != saved {
                // An older record has fewer canaries, and is still true. A stop notes a failure.
                host.memory(MEMORY).save_durable(&lasting).await;
            }
            sleep_until(next).await;
        }
    }

    async fn at_stop(&self, host: &dyn RoundHost, _: &[String]) -> Vec<Event> {
        let stop = host.read(|LiveRound { round, .. }| {
            round.has_settled().then(|| StopFacts {
                is_on_first_version: !round.is_last_leg_an_upgrade(),
                is_last: round.next_planned_leg().is_none() || round.is_cut_short(),
            })
        });
        let examined = match stop.flatten() {
            Some(stop) => self.examine_all(host, stop).await,
            None => Err("the cluster did not settle"),
        };
        examined.unwrap_or_else(|why| {
            let message = format!("{ID} could not be judged, as {why}");
            vec![Event::Checked(listed_result(ID, Verdict::Inconclusive, message))]
        })
    }
}
