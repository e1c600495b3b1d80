//! The lab's own calls to its servers.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use http::{Method, header};
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta, Resource};
use kube::runtime::watcher;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{LabResult, cannot};
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiRequest, ApiResult, Connector, client_with_header, kubeconfig};

/// The user, user agent and field manager of the stand-ins.
pub const LAB_USER: &str = "lab";
/// For a write that nothing would ask for again.
pub const RETRY_LIMIT: Duration = Duration::from_secs(3600);
/// A whole page is in memory at once.
const PAGE_SIZE: u32 = 100;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The path of an object of the core group.
pub fn core_path(resource: &str, namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{resource}/{name}")
}

/// The time as the API has it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

struct LabConnector(kube::Config);

impl Connector for LabConnector {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async {
            let client = kubeconfig::client(self.0.clone()).map_err(|error| error.to_string())?;
            Ok(client_with_header(client, header::USER_AGENT, LAB_USER))
        })
    }
}

#[derive(Clone, derive_more::Deref)]
pub struct LabApi(Api);

impl LabApi {
    pub fn new(config: kube::Config) -> Self {
        Self(Api::new(Arc::new(LabConnector(config))))
    }

    pub fn at(url: &str, configure: impl FnOnce(&mut kube::Config)) -> LabResult<Self> {
        let mut config = kube::Config::new(url.parse().map_err(cannot(format!("use {url}")))?);
        configure(&mut config);
        Ok(Self::new(config))
    }

    pub async fn get(&self, path: &str) -> ApiResult<Value> {
        self.call(ApiRequest::get(path)).await
    }

    pub async fn get_if_exists(&self, path: &str) -> ApiResult<Option<Value>> {
        self.find(ApiRequest::get(path)).await
    }

    pub async fn create(&self, collection: &str, object: &Value) -> ApiResult<Value> {
        self.call(ApiRequest::with_body(Method::POST, collection, "application/json", object)).await
    }

    pub async fn create_if_missing(&self, collection: &str, object: &Value) -> ApiResult<()> {
        let request = ApiRequest::with_body(Method::POST, collection, "application/json", object);
        self.create_if_absent(request).await.map(|_| ())
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> ApiResult<Value> {
        let form = "application/merge-patch+json";
        self.call(ApiRequest::with_body(Method::PATCH, path, form, patch)).await
    }

    /// Keeps the conditions that others have added.
    pub async fn patch_status(&self, path: &str, uid: &str, status: &Value) -> ApiResult<()> {
        let form = "application/strategic-merge-patch+json";
        let patch = json!({"metadata": {"uid": uid}, "status": status});
        let request = ApiRequest::with_body(Method::PATCH, &format!("{path}/status"), form, &patch);
        self.call::<serde::de::IgnoredAny>(request).await.map(|_| ())
    }

    /// An object that is gone already, or has another UID, is left alone.
    pub async fn delete_now(&self, path: &str, uid: &str) -> ApiResult<()> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        let request = ApiRequest::with_body(Method::DELETE, path, "application/json", &options);
        match self.call::<serde::de::IgnoredAny>(request).await {
            Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether a health check passes within `limit`.
    pub async fn answers(&self, path: &str, limit: Duration) -> bool {
        let ask = async { self.open_checked(ApiRequest::get(path)).await?.read_body().await };
        match timeout(limit, ask).await {
            Ok(Ok(_)) => true,
            Ok(Err(error)) => error.code().is_some_and(|code| code < 400),
            Err(_) => false,
        }
    }

    /// Calls `on_change` with each object's UID and state, or `None` once it is gone. It never returns.
    pub async fn follow(&self, kind: &Collection, on_change: impl FnMut(&str, Option<&Value>)) {
        self.follow_as::<DynamicObject>(kind, on_change).await;
    }

    /// The same, with only the metadata.
    pub async fn follow_metadata(
        &self,
        kind: &Collection,
        on_change: impl FnMut(&str, Option<&Value>),
    ) {
        self.follow_as::<PartialObjectMeta<DynamicObject>>(kind, on_change).await;
    }

    async fn follow_as<K>(&self, kind: &Collection, mut on_change: impl FnMut(&str, Option<&Value>))
    where
        K: Resource<DynamicType = ApiResource> + Serialize + DeserializeOwned,
        K: Clone + Debug + Send + 'static,
    {
        let Ok(client) = self.client().await else { return };
        let objects = kube::Api::<K>::all_with(client, &kind.api_resource());
        let settings = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = std::pin::pin!(watcher(objects, settings));
        let mut known = BTreeSet::<String>::new();
        // Those that a new list has not shown yet.
        let mut unseen = BTreeSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => unseen.clone_from(&known),
                Ok(watcher::Event::Apply(mut object) | watcher::Event::InitApply(mut object)) => {
                    object.meta_mut().managed_fields = None;
                    let uid = object.meta().uid.clone().unwrap_or_default();
                    on_change(&uid, serde_json::to_value(object).ok().as_ref());
                    unseen.remove(&uid);
                    known.insert(uid);
                }
                Ok(watcher::Event::Delete(object)) => {
                    let uid = object.meta().uid.as_deref().unwrap_or_default();
                    known.remove(uid);
                    on_change(uid, None);
                }
                Ok(watcher::Event::InitDone) => {
                    for uid in std::mem::take(&mut unseen) {
                        known.remove(&uid);
                        on_change(&uid, None);
                    }
                }
                // The API is often away in a drill.
                Err(_) => sleep(Duration::from_millis(500)).await,
            }
        }
    }
}
