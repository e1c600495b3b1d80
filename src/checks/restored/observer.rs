//! Records a cluster's objects before a round, and compares them at each stop.

use super::DETAILS_FILE;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::sleep;

use super::RestoredSettings;
use super::compare::{Observed, StateComparer};
use super::format2::Format2Memory;
use super::judge::{Differences, ID, RecordComparison};
use super::preflight::refuse_unreadable_namespaces;
use super::record::{RecordScope, StateRecord, StateRecorder};
use crate::checks::{
    ObjectCheck, ObjectReader, Observer, PreflightView, RoundHost, describe_unread, not_checked,
};
use crate::cluster::discovery::ServedKind;
use crate::cluster::objects::{KEY_SECRET, OWN_NAMESPACE};
use crate::cluster::retry_for;
use crate::cluster::scan::{ClusterScan, ObjectVisitor, ScanResult};
use crate::journal::Event;
use crate::targets::helm::DroppedByCharts;
use crate::targets::patch::patched_object;

const MEMORY: &str = "restored";
/// A controller may be about to make again what is missing, and a list may have met an API server
/// that was still starting. So a failure counts if a second listing, this much later, has one too.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(3);
const RETRY_LIMIT: Duration = Duration::from_secs(2 * 60);

pub struct RestoredObserver {
    settings: Arc<RestoredSettings>,
    /// Of the current round, if this process has recorded or loaded it.
    record: Mutex<Option<(u64, Arc<StateRecord>)>>,
    key: OnceCell<String>,
}

impl RestoredObserver {
    pub fn new(settings: Arc<RestoredSettings>) -> Self {
        Self { settings, record: Mutex::default(), key: OnceCell::new() }
    }

    async fn scope(&self, host: &dyn RoundHost) -> RecordScope<'_> {
        // Without the right to our Secret, the key lasts as long as this process.
        let key = self
            .key
            .get_or_init(async || host.hash_key().await.unwrap_or_else(|_| host.random_key()));
        let upgrade = host.upgrade_scope();
        RecordScope {
            settings: &self.settings,
            upgrades_platform: upgrade.is_platform(),
            namespaces: self.settings.listed_namespaces().unwrap_or(upgrade.namespaces),
            key: key.await,
        }
    }

    async fn load_record(&self, host: &dyn RoundHost) -> Option<Arc<StateRecord>> {
        let memory = host.memory(MEMORY);
        let round = memory.round.round;
        if let Some((_, record)) = self.record.lock().clone().filter(|(of, _)| *of == round) {
            return Some(record);
        }
        let record = match memory.load_durable().await {
            Some(record) => record,
            None => memory.load::<Format2Memory>()?.into(),
        };
        Some(self.record.lock().insert((round, Arc::new(record))).1.clone())
    }
}

#[async_trait]
impl Observer for RestoredObserver {
    async fn preflight(&self, cluster: PreflightView<'_>) -> Result<(), String> {
        refuse_unreadable_namespaces(cluster.api, &self.settings).await
    }

    fn as_object_check(&self) -> Option<&dyn ObjectCheck> {
        Some(self)
    }
}

#[async_trait]
impl ObjectCheck for RestoredObserver {
    async fn begin_baseline(
        &self,
        host: &dyn RoundHost,
    ) -> Result<Box<dyn ObjectReader + '_>, String> {
        *self.record.lock() = None;
        let recorder = StateRecorder::new(self.scope(host).await);
        Ok(Box::new(BaselineReader { observer: self, recorder, tracked: host.tracked_health() }))
    }

    async fn begin_comparison(
        &self,
        host: &dyn RoundHost,
    ) -> Result<Box<dyn ObjectReader + '_>, String> {
        let before =
            self.load_record(host).await.ok_or("the drill was resumed without its record")?;
        Ok(Box::new(StateComparer::new(self.scope(host).await, before)))
    }
}

struct BaselineReader<'a> {
    observer: &'a RestoredObserver,
    recorder: StateRecorder<'a>,
    /// As it was when the listing began.
    tracked: BTreeMap<String, bool>,
}

impl ObjectVisitor for BaselineReader<'_> {
    fn visit(&mut self, kind: &ServedKind, object: &Value) {
        self.recorder.add_object(kind, object);
    }

    fn namespaces(&self) -> Vec<String> {
        self.recorder.scope.namespaces.names().cloned().collect()
    }
}

#[async_trait]
impl ObjectReader for BaselineReader<'_> {
    async fn finish(
        self: Box<Self>,
        host: &dyn RoundHost,
        _: &ClusterScan<'_>,
        listed: &ScanResult,
    ) -> Result<Vec<Event>, String> {
        let mut record = self.recorder.into_record(listed);
        let tracked = host.tracked_health().into_keys();
        record.mark_as_starting(tracked.filter(|uid| self.tracked.get(uid) != Some(&true)));
        let record = Arc::new(record);
        let memory = host.memory(MEMORY);
        *self.observer.record.lock() = Some((memory.round.round, record.clone()));
        let unread = describe_unread(listed).into_iter().map(|what| not_checked(ID, what));
        Ok(memory.save_durable(&record).await.into_iter().chain(unread).collect())
    }
}

async fn find_differences(
    comparer: &StateComparer<'_>,
    host: &dyn RoundHost,
    listed: &ScanResult,
    is_rolled_back: bool,
) -> Result<Differences, String> {
    let patched = host.read(|live| patched_object(&live.round.plan).cloned()).flatten();
    let StateComparer { scope, before, observed, .. } = comparer;
    let judge = |dropped| {
        RecordComparison {
            scope,
            before,
            observed,
            listed,
            is_rolled_back,
            dropped,
            patched: patched.as_ref(),
        }
        .differences()
    };
    let nothing = DroppedByCharts::default();
    let differences = judge(&nothing);
    if is_rolled_back || !differences.has_failure() {
        return Ok(differences);
    }
    let namespaces = host.upgrade_scope().namespaces;
    let dropped = retry_for(RETRY_LIMIT, || DroppedByCharts::read(host.api(), &namespaces)).await;
    let dropped = dropped.map_err(|error| format!("Helm's releases cannot be read ({error})"))?;
    Ok(judge(&dropped))
}

#[async_trait]
impl ObjectReader for StateComparer<'_> {
    async fn finish(
        mut self: Box<Self>,
        host: &dyn RoundHost,
        scan: &ClusterScan<'_>,
        listed: &ScanResult,
    ) -> Result<Vec<Event>, String> {
        let is_rolled_back =
            host.read(|live| !live.round.is_last_leg_an_upgrade()).unwrap_or_default();
        let mut differences = find_differences(&self, host, listed, is_rolled_back).await?;
        // The listing itself has waited for a kind that cannot be read.
        if differences.has_failure() && !differences.has_unreadable_kind {
            sleep(SECOND_LOOK_AFTER).await;
            self.observed = Observed::default();
            let listed = scan.run(vec![&mut *self]).await?;
            differences = find_differences(&self, host, &listed, is_rolled_back).await?;
        }
        host.write_file(DETAILS_FILE, differences.as_text_lines());
        let mut events = differences.to_journal_events(is_rolled_back);
        if !self.has_records_key() {
            let key = format!("Secret {OWN_NAMESPACE}/{KEY_SECRET}");
            events.push(not_checked(
                ID,
                format!(
                    "the content of objects, as the drill was resumed without the key in {key}"
                ),
            ));
        }
        Ok(events)
    }
}
