//! Keeps each webhook and APIService called or not, as programs come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::backends::{Backend, Caller};
use crate::cluster::objects::Collection;
use crate::cluster::{ApiRequest, ApiResult, retry_for};
use crate::lab::api::{LAB_USER, items, text};
use crate::lab::cluster::{Cluster, STAND_IN_HOST, STAND_IN_SERVICE};

const ADMISSION: &str = "admissionregistration.k8s.io";
pub static KINDS: [Collection; 4] = [
    Collection::new([
        ADMISSION,
        "v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    ]),
    Collection::new([
        ADMISSION,
        "v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ]),
    Collection::new([
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    ]),
    Collection::new(["apiregistration.k8s.io", "v1", "APIService", "apiservices"]),
];
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A CRD's controllers write to it just after it is made.
const CONFLICT_PATIENCE: Duration = Duration::from_secs(2);

pub fn object_path(kind: &Collection, name: &str) -> String {
    format!("/apis/{}/v1/{}/{name}", kind.group, kind.resource)
}

/// Objects are known by their paths.
#[derive(Default)]
pub struct Unserved {
    backends: Mutex<BTreeMap<String, Vec<Backend>>>,
    changed: Mutex<BTreeSet<String>>,
    wake: Notify,
}

impl Unserved {
    pub async fn add_stand_in_service(cluster: &Cluster) -> ApiResult<()> {
        let [namespace, name] = STAND_IN_SERVICE;
        let spec = json!({"type": "ExternalName", "externalName": STAND_IN_HOST});
        let service = json!({"metadata": {"name": name}, "spec": spec});
        cluster
            .api
            .create_if_missing(&format!("/api/v1/namespaces/{namespace}/services"), &service)
            .await
    }

    pub async fn serve(&self, cluster: &Cluster) {
        let follow = async |kind: &Collection| {
            let on_change = |_: &str, object: Option<&Value>| {
                let Some(metadata) = object.map(|object| &object["metadata"]) else { return };
                if metadata["labels"].get("kube-aggregator.kubernetes.io/automanaged").is_none() {
                    self.changed.lock().insert(object_path(kind, text(&metadata["name"])));
                    self.wake.notify_one();
                }
            };
            cluster.api.follow_metadata(kind, on_change).await;
        };
        let work = async {
            loop {
                self.reconcile_changed(cluster).await;
                // Either way it is time to look again.
                let _ = timeout(LOOK_EVERY, self.wake.notified()).await;
            }
        };
        tokio::join!(join_all(KINDS.iter().map(follow)), work);
    }

    pub async fn reconcile_changed(&self, cluster: &Cluster) {
        let mut paths = std::mem::take(&mut *self.changed.lock());
        for (path, backends) in &*self.backends.lock() {
            if backends.iter().any(|backend| backend.is_outdated(cluster)) {
                paths.insert(path.clone());
            }
        }
        for path in paths {
            self.reconcile(cluster, &path).await;
        }
    }

    /// Returns whether it changed the object.
    pub async fn reconcile(&self, cluster: &Cluster, path: &str) -> bool {
        let attempt = async || {
            self.try_reconcile(cluster, path).await.map_err(|error| error.retry_conflict())
        };
        retry_for(CONFLICT_PATIENCE, attempt).await.unwrap_or_else(|error| {
            tracing::warn!("cannot update {path}: {error}");
            if error.is_transient() {
                self.changed.lock().insert(path.to_owned());
            }
            false
        })
    }

    async fn try_reconcile(&self, cluster: &Cluster, path: &str) -> ApiResult<bool> {
        let caller: Caller = cluster.api.find(ApiRequest::get(path)).await?.unwrap_or_default();
        let before = self.backends.lock().get(path).cloned().unwrap_or_default();
        let plan = caller.plan(cluster, &before);
        let patch = |version: &Value, mut patch: Value| {
            patch["metadata"]["resourceVersion"] = version.clone();
            ApiRequest::with_body(Method::PATCH, path, "application/merge-patch+json", &patch)
        };
        let has_patch = plan.merge_patch.is_some();
        let mut metadata = caller.metadata;
        if let Some(change) = plan.merge_patch {
            metadata = cluster
                .api
                .call::<Caller>(patch(&metadata["resourceVersion"], change))
                .await?
                .metadata;
            let called = plan.backends.iter().filter(|backend| backend.is_called).count();
            tracing::info!(
                "{path}: {called} of its {} servers are called",
                plan.backends.len().max(1)
            );
        }
        if plan.backends.is_empty() {
            self.backends.lock().remove(path);
        } else {
            self.backends.lock().insert(path.to_owned(), plan.backends);
        }
        // A field that the lab owned would make the user's next apply conflict.
        let (ours, mut others): (Vec<_>, Vec<_>) = items(&metadata["managedFields"])
            .iter()
            .cloned()
            .partition(|entry| entry["manager"] == LAB_USER);
        if !ours.is_empty() {
            // An empty list would mean no change.
            others.extend(others.is_empty().then(|| json!({})));
            let disown = json!({"metadata": {"managedFields": others}});
            cluster.api.call::<IgnoredAny>(patch(&metadata["resourceVersion"], disown)).await?;
        }
        Ok(has_patch)
    }
}
