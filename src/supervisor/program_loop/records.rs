//! Reads the records that a target's programs keep in the cluster, and writes what the target decides.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::Value;

use crate::cluster::effect::Write;
use crate::cluster::{ApiError, ApiResult, discovery, read, retry_for};
use crate::journal::Round;
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::supervisor::api_loss::API_IS_LOST;
use crate::supervisor::session::Session;
use crate::supervisor::write;
use crate::targets::{ProgramRecords, RecordsAsRead};

#[derive(Clone, Copy)]
pub struct RecordEditor<'a> {
    pub session: &'a Session,
    pub records: &'a dyn ProgramRecords,
}

impl RecordEditor<'_> {
    fn with_round<T>(self, decide: impl FnOnce(&Round) -> Result<T, String>) -> ApiResult<T> {
        let decision = self.session.read(|state| state.run().current_round().map(decide));
        decision.unwrap_or_else(|| Err("the round is over".to_owned())).map_err(ApiError::Malformed)
    }

    async fn read_records(self) -> ApiResult<RecordsAsRead> {
        let api = &self.session.api;
        let records = read::list_all::<Value>(api, &self.records.record_collection()).await?;
        let mut served = BTreeMap::new();
        let mut objects = Vec::new();
        for object in self.with_round(|round| self.records.to_read(&records, round))? {
            let kinds = match served.entry(object.api_version.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(discovery::kinds(api, &object.api_version).await?),
            };
            // The objects of a kind that is no longer served went with its definition.
            let Some(kind) = kinds.iter().find(|kind| kind.collection.kind == object.kind) else {
                continue;
            };
            let namespace = if kind.namespaced { &object.namespace } else { "" };
            let get = kind.collection.clone().within(namespace).get(&object.name);
            objects.extend(api.find::<Value>(get).await?.map(|live| (object, live)));
        }
        Ok(RecordsAsRead { records, objects })
    }

    async fn write_under_lease(self, write: &Write) -> ApiResult<()> {
        if !self.session.read(|state| state.lease.allows_rollback()) {
            return Err(ApiError::Local("the drill's lease cannot be renewed".to_owned()));
        }
        write::send(&self.session.api, write).await.map(drop).map_err(ApiError::retry_conflict)
    }

    async fn delete_failed_undo_records(self, deletions: &[Write]) {
        for deletion in deletions {
            if let Err(error) = self.write_under_lease(deletion).await {
                tracing::debug!("the record of a failed undo stays: {error}");
            }
        }
    }

    /// An error that is not transient means that the undo has to do without help.
    pub async fn before_retry(self) -> ApiResult<()> {
        let read = self.read_records().await?;
        let plan = self.with_round(|round| self.records.before_retry(&read, round))?;
        self.session.record(plan.events);
        if let Some(help) = &plan.write {
            // Every resume reads the checkpoint, so a disk that fails need not hold the help back.
            if self.session.persist().await.is_err() {
                self.session.write_checkpoint().await?;
            }
            self.write_under_lease(help).await?;
        }
        self.delete_failed_undo_records(&plan.pruning).await;
        Ok(())
    }

    /// Outlasts the outage that may have ended the program.
    pub async fn review_records(self) {
        let review = || async move {
            let read = self.read_records().await?;
            let plan = self.with_round(|round| self.records.review_leftovers(&read, round))?;
            if let Some(write) = &plan.write {
                self.write_under_lease(write).await?;
            }
            self.delete_failed_undo_records(&plan.pruning).await;
            Ok(plan.events)
        };
        let reviewed = self.session.unless_api_is_lost(retry_for(API_OUTAGE_GRACE, review)).await;
        match reviewed.unwrap_or_else(|| Err(ApiError::NoAnswer(API_IS_LOST.to_owned()))) {
            Ok(events) => self.session.record(events),
            Err(error) => self.session.record([self.records.review_failed(&error.to_string())]),
        }
    }
}
