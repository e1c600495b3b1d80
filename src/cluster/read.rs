//! Lists, and snapshots made of them.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{Api, Collection, Error, patiently};
use crate::drill::{
    objects::ordinal,
    snapshot::{Object, Snapshot, Source, Trouble},
};

/// Keeps memory flat on large clusters.
const PAGE: &str = "250";
const READS_AT_ONCE: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// As new as a quorum of etcd has it.
    Consistent,
    /// From an API server's cache, if that is ready. Faster, and never for a decision.
    Cached,
}

#[derive(Debug, Clone)]
pub struct Listing<T> {
    pub items: Vec<T>,
    /// Empty when the cluster does not serve the resource.
    pub resource_version: String,
    pub server_time: Option<Timestamp>,
}

impl<T> Listing<T> {
    pub fn is_older_than(&self, version: Option<u64>) -> bool {
        ordinal(&self.resource_version).is_some_and(|own| Some(own) < version)
    }

    pub fn no_older_than(self, version: Option<u64>) -> Result<Self, Error> {
        if self.is_older_than(version) { Err(stale()) } else { Ok(self) }
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    #[serde(default)]
    resource_version: String,
    #[serde(rename = "continue")]
    more: Option<String>,
}

async fn pages<T>(
    api: &Api,
    collection: &Collection,
    freshness: Freshness,
    mut parse: impl FnMut(&RawValue) -> serde_json::Result<T>,
) -> Result<Listing<T>, Error> {
    let malformed =
        |error| Error::Malformed(format!("cannot read {}: {error}", collection.resource));
    let mut listing =
        Listing { items: Vec::new(), resource_version: String::new(), server_time: None };
    let mut position = String::new();
    loop {
        let version = if freshness == Freshness::Cached && position.is_empty() { "0" } else { "" };
        let parameters = [("limit", PAGE), ("continue", &position), ("resourceVersion", version)];
        let mut reply = match api.open(collection.select(&parameters)).await {
            Err(error) if error.is_not_found() && !api.is_served(collection.resource) => {
                return Ok(listing);
            }
            reply => reply?,
        };
        api.expect_served(collection.resource);
        listing.server_time = reply.server_time();
        let body = reply.whole().await?;
        let page: Page = serde_json::from_slice(&body).map_err(malformed)?;
        for item in page.items.unwrap_or_default() {
            listing.items.push(parse(item).map_err(malformed)?);
        }
        listing.resource_version = page.metadata.resource_version;
        position = page.metadata.more.unwrap_or_default();
        if position.is_empty() {
            return Ok(listing);
        }
    }
}

/// A resource that the cluster does not have is an empty list.
pub async fn all<T: DeserializeOwned>(api: &Api, collection: &Collection) -> Result<Vec<T>, Error> {
    Ok(pages(api, collection, Freshness::Consistent, |item| serde_json::from_str(item.get()))
        .await?
        .items)
}

pub(super) fn parse(source: &Source, wire: &RawValue) -> serde_json::Result<Object> {
    let mut object = Object::parse(source, &mut serde_json::Deserializer::from_str(wire.get()))?;
    if source.saved_as().is_some() {
        object.meta_mut().wire = Some(wire.get().into());
    }
    Ok(object)
}

pub async fn list(
    api: &Api,
    source: &Source,
    freshness: Freshness,
) -> Result<Listing<Object>, Error> {
    let collection = Collection::of(source);
    let read = |freshness| pages(api, &collection, freshness, |item| parse(source, item));
    match read(freshness).await {
        Err(Error::Status { code: 429 | 500.., .. }) if freshness == Freshness::Cached => {
            read(Freshness::Consistent).await
        }
        listing => listing,
    }
}

/// Reads the sources side by side, each with `patience` for a failure that may pass.
pub async fn lists(
    api: &Api,
    sources: Vec<Source>,
    freshness: Freshness,
    patience: Duration,
) -> Vec<(Source, Result<Listing<Object>, Error>)> {
    let read = |source: Source| async move {
        let listing = patiently(patience, || list(api, &source, freshness)).await;
        (source, listing)
    };
    stream::iter(sources).map(read).buffered(READS_AT_ONCE).collect().await
}

fn stale() -> Error {
    Error::NoAnswer("the answer is older than what is already known".to_owned())
}

pub fn trouble(error: &Error, now: Timestamp) -> Trouble {
    Trouble {
        since: now,
        denied: error.is_denial(),
        ours: error.is_ours(),
        message: error.to_string(),
    }
}

/// Puts what was read into the snapshot, and what could not be among its troubles.
pub fn absorb(
    snapshot: &mut Snapshot,
    source: &Source,
    read: Result<Listing<Object>, Error>,
    now: Timestamp,
) -> Result<(), Error> {
    let absorbed = read.and_then(|Listing { items, resource_version, server_time }| {
        (snapshot.server_time, snapshot.now) = (server_time.or(snapshot.server_time), now);
        match snapshot.replace(source, items, &resource_version) {
            true => Ok(()),
            false => Err(stale()),
        }
    });
    absorbed.inspect_err(|error| snapshot.set_trouble(source, trouble(error, now)))
}

/// Reads what `wanted` names, and again what it names once those are known.
pub async fn snapshot(
    api: &Api,
    wanted: impl Fn(&Snapshot) -> Vec<Source>,
    freshness: Freshness,
    patience: Duration,
    now: Timestamp,
) -> Snapshot {
    let (mut snapshot, mut tried) = (Snapshot::default(), std::collections::BTreeSet::new());
    loop {
        let new: Vec<_> =
            wanted(&snapshot).into_iter().filter(|source| tried.insert(source.clone())).collect();
        if new.is_empty() {
            return snapshot;
        }
        for (source, read) in lists(api, new, freshness, patience).await {
            // A failure stays in the snapshot, for the caller to weigh.
            let _ = absorb(&mut snapshot, &source, read, now);
        }
    }
}
