//! The calls on canaries.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::fields::differences;
use super::ledger::{Canary, Copies, Role};
use super::manifest::Manifest;
use crate::checks::RoundHost;
use crate::cluster::objects::{CANARY_NAMESPACE, Collection};
use crate::cluster::{Api, ApiError, ApiRequest, ApiResult, discovery};
use crate::common::time::between;
use crate::journal::{Leg, PlannedLeg};

pub fn own_namespace() -> Collection {
    Collection::NAMESPACES.named(CANARY_NAMESPACE)
}

pub struct CanaryClient<'a> {
    pub host: &'a dyn RoundHost,
    pub api: Api,
    serial: &'a AtomicU64,
    /// The kinds in each API version. An upgrade changes them, so a client is not kept for long.
    served: BTreeMap<String, Vec<discovery::ServedKind>>,
}

impl<'a> CanaryClient<'a> {
    pub fn new(host: &'a dyn RoundHost, api: Api, serial: &'a AtomicU64) -> Self {
        Self { host, api, serial, served: BTreeMap::new() }
    }

    pub fn current_leg(&self) -> Option<PlannedLeg> {
        self.host.read(|live| live.round.legs.last().map(Leg::role)).flatten()
    }

    async fn collection_in(&mut self, version: &str, kind: &str) -> ApiResult<Option<Collection>> {
        if !self.served.contains_key(version) {
            self.served.insert(version.to_owned(), discovery::kinds(&self.api, version).await?);
        }
        let mut kinds = self.served.get(version).into_iter().flatten();
        let found = kinds.find(|served| served.collection.kind == kind && served.namespaced);
        Ok(found.map(|served| served.collection.clone().within(CANARY_NAMESPACE)))
    }

    /// `None` if the cluster has no such kind in a namespace.
    pub async fn collection(&mut self, manifest: &Manifest) -> ApiResult<Option<Collection>> {
        self.collection_in(manifest.api_version(), manifest.kind()).await
    }

    /// The same, or else the kind in another version of its group.
    pub async fn collection_in_any_version(
        &mut self,
        manifest: &Manifest,
    ) -> ApiResult<Option<Collection>> {
        if let Some(own) = self.collection(manifest).await? {
            return Ok(Some(own));
        }
        for version in discovery::api_versions(&self.api).await? {
            if version.split_once('/').unwrap_or_default().0 == manifest.group()
                && let Some(other) = self.collection_in(&version, manifest.kind()).await?
            {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    async fn write(&self, request: ApiRequest) -> ApiResult<Value> {
        if !self.host.holds_lease() {
            return Err(ApiError::Local("the drill's lease cannot be renewed".to_owned()));
        }
        self.api.call(request).await
    }

    /// It follows the round's clock, so a process that resumes the round uses no name again.
    fn next_serial(&self) -> u64 {
        let age = self.host.read(|live| between(live.round.started, live.now)).unwrap_or_default();
        self.serial.fetch_max(u64::try_from(age.as_millis()).unwrap_or(0), Ordering::Relaxed);
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns the object as it was stored. One that got no answer may exist, and goes with the namespace.
    pub async fn create(
        &self,
        collection: &Collection,
        manifest: &Manifest,
        copies: &mut Copies,
        role: Role,
    ) -> ApiResult<Value> {
        let name = manifest.fresh_name(self.next_serial());
        let sent = manifest.copy_named(&name);
        let made_in = self.current_leg();
        let stored = self.write(collection.create(&sent).refusing_unknown_fields()).await?;
        let uid = stored["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        let altered = differences(&sent, &stored).into_iter().map(|field| field.path).collect();
        copies.canaries.push(Canary { name, uid, role, made_in, changes: 0, altered });
        copies.acknowledged += 1;
        Ok(stored)
    }

    /// One that is to stay unchanged is only tried, by a dry run.
    pub async fn change(
        &self,
        collection: &Collection,
        manifest: &Manifest,
        canary: &mut Canary,
    ) -> ApiResult<()> {
        if canary.role == Role::Unchanged {
            return self
                .write(collection.merge(&canary.name, &json!({})).into_dry_run())
                .await
                .map(drop);
        }
        let count = canary.changes.saturating_add(1);
        self.write(collection.merge(&canary.name, &manifest.change(&canary.uid, count))).await?;
        canary.changes = count;
        Ok(())
    }

    /// The object stays until all that it owns is gone, so one look shows whether the deletion has completed.
    pub async fn delete(&self, collection: &Collection, canary: &mut Canary) -> ApiResult<()> {
        canary.role = Role::Deleting;
        match self.write(collection.delete_in_foreground(&canary.name, &canary.uid)).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn does_api_answer(&self) -> bool {
        self.api.call::<IgnoredAny>(Collection::NAMESPACES.get("default")).await.is_ok()
    }
}
