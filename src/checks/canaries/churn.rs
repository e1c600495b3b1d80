//! Makes, changes and deletes the canaries of one manifest while a leg is under way.
//!
//! Nothing is judged here, since a cluster in mid-upgrade may answer in any way. A canary that
//! looks wrong is kept for the next stop.

use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::client::CanaryClient;
use super::judge::inspect;
use super::ledger::{Copies, Role};
use super::manifest::Manifest;
use crate::cluster::ApiResult;
use crate::cluster::objects::Collection;

pub const CALLS_PER_SECOND: u32 = 10;
/// With this many that stay, a manifest has given enough evidence.
const MAX_CHANGED: usize = 10;

pub struct Churn<'a> {
    pub client: &'a CanaryClient<'a>,
    pub collection: &'a Collection,
    pub manifest: &'a Manifest,
    /// How many passing canaries there are at a time.
    pub most_passing: usize,
}

async fn wait_for_turn() {
    sleep(Duration::from_secs(1) / CALLS_PER_SECOND).await;
}

impl Churn<'_> {
    async fn get(&self, name: &str) -> ApiResult<Option<Value>> {
        wait_for_turn().await;
        self.client.api.find(self.collection.get(name)).await
    }

    async fn follow_deletions(&self, copies: &mut Copies) -> ApiResult<()> {
        let mut gone = Vec::new();
        for canary in copies.canaries.iter_mut().filter(|canary| canary.role == Role::Deleting) {
            match self.get(&canary.name).await? {
                None => gone.push(canary.uid.clone()),
                Some(live) if live["metadata"]["deletionTimestamp"].is_null() => {
                    wait_for_turn().await;
                    self.client.delete(self.collection, canary).await?
                }
                Some(_) => {}
            }
        }
        copies.canaries.retain(|canary| !gone.contains(&canary.uid));
        Ok(())
    }

    async fn change_one(&self, copies: &mut Copies) -> ApiResult<()> {
        let mut passing = copies.canaries.iter_mut().filter(|canary| canary.role == Role::Passing);
        let Some(canary) = passing.find(|canary| canary.changes == 0) else { return Ok(()) };
        wait_for_turn().await;
        match self.client.change(self.collection, self.manifest, canary).await {
            Err(error) if !error.is_transient() => canary.role = Role::Changed,
            outcome => outcome?,
        }
        Ok(())
    }

    async fn delete_oldest(&self, copies: &mut Copies) -> ApiResult<()> {
        let Copies { first, canaries, .. } = copies;
        let Some(canary) = canaries.iter_mut().find(|canary| canary.role == Role::Passing) else {
            return Ok(());
        };
        let live = self.get(&canary.name).await?;
        if inspect(self.manifest, first.as_ref(), canary, live.as_ref()).is_some() {
            canary.role = Role::Changed;
            return Ok(());
        }
        wait_for_turn().await;
        self.client.delete(self.collection, canary).await
    }

    /// An error ends the manifest's turn. What was not done is tried in the next.
    pub async fn take_turn(&self, copies: &mut Copies) -> ApiResult<()> {
        if let Some(role) = copies.missing_role(self.client.current_leg()) {
            wait_for_turn().await;
            match self.client.create(self.collection, self.manifest, copies, role).await {
                // This version does not take the manifest, and its earlier canaries go on.
                Err(error) if !error.is_transient() => {}
                outcome => return outcome.map(drop),
            }
        }
        self.follow_deletions(copies).await?;
        self.change_one(copies).await?;
        if copies.count(Role::Passing) >= self.most_passing {
            self.delete_oldest(copies).await?;
        }
        let has_room = copies.count(Role::Passing) < self.most_passing
            && copies.count(Role::Deleting) < self.most_passing
            && copies.count(Role::Changed) < MAX_CHANGED;
        if has_room && copies.missing_role(self.client.current_leg()).is_none() {
            wait_for_turn().await;
            self.client.create(self.collection, self.manifest, copies, Role::Passing).await?;
        }
        Ok(())
    }
}
