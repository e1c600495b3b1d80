//! Records a cluster's objects before a round, and compares them at each stop.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::RecordScope;
use super::judge::{ID, RecordComparison};
use super::listing::{record_baseline, record_cluster_state};
use super::record::StateRecord;
use crate::checks::{Baseline, Observer, PreflightView, RoundHost, listed_result};
use crate::cluster::objects::{KEY_SECRET, OWN_NAMESPACE};
use crate::journal::{Event, Verdict};
use crate::targets::track::removed_objects;

const MEMORY: &str = "restored";

#[derive(Serialize, Deserialize)]
struct FirstRecord {
    record: StateRecord,
}

pub struct RestoredObserver {
    scope: Arc<RecordScope>,
    /// Of the current round, if this process began it.
    first: Mutex<Option<Arc<FirstRecord>>>,
    key: OnceCell<String>,
}

impl RestoredObserver {
    pub fn new(scope: Arc<RecordScope>) -> Self {
        Self { scope, first: Mutex::default(), key: OnceCell::new() }
    }

    async fn compare_with_baseline(&self, host: &dyn RoundHost) -> Result<Vec<Event>, String> {
        let settled = host.read(|live| {
            let removed = removed_objects(&live.round.plan).to_vec();
            live.round.has_settled().then(|| (!live.round.is_last_leg_an_upgrade(), removed))
        });
        let (rolled_back, removed) = settled.flatten().ok_or("the cluster did not settle")?;
        let mut first = self.first.lock().clone();
        if first.is_none() {
            first = host.memory(MEMORY).load().await.map(Arc::new);
        }
        let first = first.ok_or("the drill was resumed without the folder that held its record")?;
        let before = &first.record;
        let key = self.key.get_or_try_init(|| host.hash_key()).await?;
        let after = record_cluster_state(host.api(), &self.scope, key, Some(before)).await?;
        if after.key_hash != before.key_hash {
            return Err(format!("its key, in Secret {OWN_NAMESPACE}/{KEY_SECRET}, was lost"));
        }
        let comparison =
            RecordComparison { before, after: &after, rolled_back, removed_by_upgrade: &removed };
        let differences = comparison.differences();
        host.write_file("restored.txt", differences.as_text_lines());
        Ok(differences.to_journal_events(rolled_back))
    }
}

#[async_trait]
impl Observer for RestoredObserver {
    async fn preflight(&self, cluster: PreflightView<'_>) -> Result<(), String> {
        record_baseline(cluster.api, &self.scope, "").await.map(drop)
    }

    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        *self.first.lock() = None;
        let key = self.key.get_or_try_init(|| host.hash_key()).await?;
        let first = FirstRecord { record: record_baseline(host.api(), &self.scope, key).await? };
        host.memory(MEMORY).save(&first);
        *self.first.lock() = Some(Arc::new(first));
        Ok(Baseline::new())
    }

    async fn at_stop(&self, host: &dyn RoundHost, _: &[String]) -> Vec<Event> {
        self.compare_with_baseline(host).await.unwrap_or_else(|why| {
            let message = format!("nothing was compared, as {why}");
            vec![Event::Checked(listed_result(ID, Verdict::Inconclusive, message))]
        })
    }
}
