//! Reads the records that a target's programs keep in the cluster, and writes what the target decides.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::Value;

use crate::cluster::effect::Write;
use crate::cluster::{ApiError, ApiResult, discovery, read, retry_for};
use crate::journal::Round;
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::supervisor::session::Session;
use crate::supervisor::write;
use crate::targets::{ProgramRecords, RecordsRead};

#[derive(Clone, Copy)]
pub struct RecordKeeper<'a> {
    pub session: &'a Session,
    pub records: &'a dyn ProgramRecords,
}

impl RecordKeeper<'_> {
    fn decide<T>(self, decide: impl FnOnce(&Round) -> Result<T, String>) -> ApiResult<T> {
        let decision = self.session.read(|state| state.run().current_round().map(decide));
        decision.unwrap_or_else(|| Err("the round is over".to_owned())).map_err(ApiError::Malformed)
    }

    async fn read_records(self) -> ApiResult<RecordsRead> {
        let api = &self.session.api;
        let records = read::list_all::<Value>(api, &self.records.collection()).await?;
        let mut served = BTreeMap::new();
        let mut objects = Vec::new();
        for object in self.decide(|round| self.records.objects(&records, round))? {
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
        Ok(RecordsRead { records, objects })
    }

    async fn send(self, write: &Write) -> ApiResult<()> {
        if !self.session.read(|state| state.lease.may_reverse()) {
            return Err(ApiError::Local("the drill's lease cannot be renewed".to_owned()));
        }
        write::send(&self.session.api, write).await.map(drop).map_err(ApiError::retry_conflict)
    }

    async fn prune(self, deletions: &[Write]) {
        for deletion in deletions {
            if let Err(error) = self.send(deletion).await {
                tracing::debug!("the record of a failed undo stays: {error}");
            }
        }
    }

    /// An error that is not transient means that the undo has to do without help.
    pub async fn before_repeat(self) -> ApiResult<()> {
        let read = self.read_records().await?;
        let plan = self.decide(|round| self.records.before_repeat(&read, round))?;
        self.session.record(plan.events);
        if let Some(help) = &plan.write {
            // Every resume reads the checkpoint, so a disk that fails need not hold the help back.
            if self.session.persist().await.is_err() {
                self.session.write_checkpoint().await?;
            }
            self.send(help).await?;
        }
        self.prune(&plan.pruning).await;
        Ok(())
    }

    /// Outlasts the outage that may have ended the program.
    pub async fn review(self) {
        let review = || async move {
            let read = self.read_records().await?;
            let plan = self.decide(|round| self.records.review(&read, round))?;
            if let Some(write) = &plan.write {
                self.send(write).await?;
            }
            self.prune(&plan.pruning).await;
            Ok(plan.events)
        };
        match retry_for(API_OUTAGE_GRACE, review).await {
            Ok(events) => self.session.record(events),
            Err(error) => self.session.record([self.records.review_failed(&error.to_string())]),
        }
    }
}
