//! Lists objects, and builds snapshots from the lists.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use self::ReadConsistency::{Cached, Consistent};
use super::objects::{Collection, Object, parse_resource_version};
use super::snapshot::{ReadError, SharedSource, Snapshot, Source};
use super::{Api, ApiError, ApiResult, discovery, retry_for};

/// Keeps memory flat on large clusters.
const PAGE_SIZE: u32 = 250;
/// For objects that may be large, and of which there may be many.
const SMALL_PAGE_SIZE: u32 = 100;
const CONCURRENT_READS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadConsistency {
    /// A quorum read from etcd, which is never stale.
    Consistent,
    /// From an API server's cache, if that is ready. This is faster, but never used to decide.
    Cached,
}

#[derive(Debug, Clone)]
pub struct ObjectList<T> {
    pub items: Vec<T>,
    /// Empty when the cluster does not serve the resource.
    pub resource_version: String,
    pub server_time: Option<Timestamp>,
}

impl<T> ObjectList<T> {
    pub fn is_older_than(&self, version: Option<u64>) -> bool {
        parse_resource_version(&self.resource_version).is_some_and(|own| Some(own) < version)
    }

    pub fn refuse_if_older(self, version: Option<u64>) -> ApiResult<Self> {
        if self.is_older_than(version) { Err(stale_error()) } else { Ok(self) }
    }
}

#[derive(Deserialize)]
pub(super) struct Page<'a> {
    pub metadata: PageMeta,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageMeta {
    #[serde(default)]
    resource_version: String,
    #[serde(rename = "continue")]
    pub continue_token: Option<String>,
}

async fn list_pages<T>(
    api: &Api,
    collection: &Collection,
    consistency: ReadConsistency,
    page_size: u32,
    mut parse: impl FnMut(&RawValue) -> serde_json::Result<Option<T>>,
) -> ApiResult<ObjectList<T>> {
    let collection = &discovery::resolve_plural(api, collection).await?;
    let malformed = |error| ApiError::unparsable(&collection.resource, error);
    let mut listing =
        ObjectList { items: Vec::new(), resource_version: String::new(), server_time: None };
    let is_served = || api.state.lock().served.contains(&*collection.resource);
    let mut token = String::new();
    tracing::trace!("listing {}", collection.scope());
    loop {
        let page = match consistency {
            Cached if token.is_empty() => ListParams::default().at("0"),
            _ => ListParams::default().limit(page_size).continue_token(&token),
        };
        let mut reply = match api.open_checked(collection.list(page)).await {
            Err(error) if error.is_not_found() && !is_served() => return Ok(listing),
            reply => reply?,
        };
        api.mark_resource_served(&collection.resource);
        listing.server_time = reply.server_time();
        let body = reply.read_body().await?;
        let page: Page = serde_json::from_slice(&body).map_err(malformed)?;
        for item in page.items.unwrap_or_default() {
            listing.items.extend(parse(item).map_err(malformed)?);
        }
        listing.resource_version = page.metadata.resource_version;
        token = page.metadata.continue_token.unwrap_or_default();
        if token.is_empty() {
            return Ok(listing);
        }
    }
}

/// A resource that the cluster does not have is an empty list.
pub async fn list_all<T: DeserializeOwned>(
    api: &Api,
    collection: &Collection,
) -> ApiResult<Vec<T>> {
    filter_map(api, collection, Some).await
}

/// Keeps what `keep` returns. At most one page of whole objects is in memory at a time.
pub async fn filter_map<T: DeserializeOwned, U>(
    api: &Api,
    collection: &Collection,
    keep: impl Fn(T) -> Option<U>,
) -> ApiResult<Vec<U>> {
    let parse = move |item: &RawValue| serde_json::from_str(item.get()).map(&keep);
    Ok(list_pages(api, collection, Consistent, PAGE_SIZE, parse).await?.items)
}

/// Maps each object with `keep`. The pages are small, since an object of an unknown kind may be large.
pub async fn list_mapped<T>(
    api: &Api,
    collection: &Collection,
    mut keep: impl FnMut(serde_json::Value) -> T,
) -> ApiResult<Vec<T>> {
    let parse = |item: &RawValue| serde_json::from_str(item.get()).map(&mut keep).map(Some);
    Ok(list_pages(api, collection, Consistent, SMALL_PAGE_SIZE, parse).await?.items)
}

/// Returns one list for each member, in the order of the members.
pub async fn list_shared(
    api: &Api,
    shared: &SharedSource,
    consistency: ReadConsistency,
) -> ApiResult<Vec<ObjectList<Object>>> {
    let source = &shared.request;
    let is_member = |object: &Object| shared.member_index(object).is_some();
    let parse = |item: &RawValue| Ok(Some(source.parse(item.get())?).filter(is_member));
    let read = |consistency, size| list_pages(api, &source.collection, consistency, size, parse);
    let mut all = if source.scales_with_node_count() {
        // The API server's cache ignores the page size, and this list may be huge.
        read(Consistent, SMALL_PAGE_SIZE).await?
    } else {
        match read(consistency, PAGE_SIZE).await {
            Err(ApiError::Status { code: 429 | 500.., .. }) if consistency == Cached => {
                read(Consistent, PAGE_SIZE).await?
            }
            listing => listing?,
        }
    };
    let objects = std::mem::take(&mut all.items);
    let mut lists = vec![all; shared.members.len()];
    for object in objects {
        if let Some(list) = shared.member_index(&object).and_then(|index| lists.get_mut(index)) {
            list.items.push(object);
        }
    }
    Ok(lists)
}

/// Lists the sources concurrently, and retries transient errors for up to `retry_limit`.
pub async fn list_sources(
    api: &Api,
    sources: Vec<Source>,
    consistency: ReadConsistency,
    retry_limit: Duration,
) -> Vec<(Source, ApiResult<ObjectList<Object>>)> {
    let read = |shared: SharedSource| async move {
        let members = shared.members.iter().cloned();
        match retry_for(retry_limit, || list_shared(api, &shared, consistency)).await {
            Ok(lists) => Vec::from_iter(members.zip(lists.into_iter().map(Ok))),
            Err(error) => members.map(|source| (source, Err(error.clone()))).collect(),
        }
    };
    let requests = api.group_into_requests(sources);
    stream::iter(requests).map(read).buffered(CONCURRENT_READS).concat().await
}

fn stale_error() -> ApiError {
    ApiError::NoAnswer("the answer is older than what is already known".to_owned())
}

pub(super) fn to_read_error(error: &ApiError, since: Timestamp) -> ReadError {
    ReadError {
        since,
        denied: error.is_denial(),
        ours: error.is_client_side(),
        message: error.to_string(),
    }
}

/// Stores the list in the snapshot. A failed or stale read is stored as the source's read error.
pub fn apply_list(
    snapshot: &mut Snapshot,
    source: &Source,
    read: ApiResult<ObjectList<Object>>,
    now: Timestamp,
) -> ApiResult<()> {
    let stored = read.and_then(|ObjectList { items, resource_version, server_time }| {
        snapshot.server_time = server_time.or(snapshot.server_time);
        snapshot.now = now;
        snapshot.replace(source, items, &resource_version).then_some(()).ok_or_else(stale_error)
    });
    stored.inspect_err(|error| snapshot.set_read_error(source, to_read_error(error, now)))
}

/// Lists the sources that `wanted` returns, and repeats until the results lead to no new source.
pub async fn snapshot(
    api: &Api,
    wanted: impl Fn(&Snapshot) -> Vec<Source>,
    consistency: ReadConsistency,
    retry_limit: Duration,
    now: Timestamp,
) -> Snapshot {
    extend_snapshot(Snapshot::default(), api, wanted, consistency, retry_limit, now).await
}

/// [`snapshot`], starting from what is known without reading.
pub async fn extend_snapshot(
    mut snapshot: Snapshot,
    api: &Api,
    wanted: impl Fn(&Snapshot) -> Vec<Source>,
    consistency: ReadConsistency,
    retry_limit: Duration,
    now: Timestamp,
) -> Snapshot {
    let mut tried = BTreeSet::new();
    loop {
        let mut new = wanted(&snapshot);
        new.retain(|source| tried.insert(source.clone()));
        if new.is_empty() {
            return snapshot;
        }
        for (source, read) in list_sources(api, new, consistency, retry_limit).await {
            // A failure stays in the snapshot, where the caller finds it.
            let _ = apply_list(&mut snapshot, &source, read, now);
        }
    }
}
