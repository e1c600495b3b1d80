//! The actors' writes. Each waits for quorum, retries after a conflict or a server restart, and
//! returns once the watch cache shows it.

use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::world::World;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;

const RETRY_PAUSE: Duration = Duration::from_millis(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

enum WriteResult {
    Done,
    /// The object exists already, or has changed.
    Conflict,
    Missing,
    Refused,
}

impl World {
    /// An object that is there already is left as it is.
    pub async fn create(&self, kind: Kind, mut object: Value) {
        object.put("apiVersion", kind.api_version());
        object.put("kind", kind.name());
        let key = object.key();
        match self.send(Method::POST, &kind.collection_path(&key.0), &object).await {
            WriteResult::Done if self.cached_version(kind).is_some() => {
                self.wait_for_cache(|| self.get(kind, &key).is_some()).await;
            }
            WriteResult::Missing => {
                self.note_refused_write(format!("nowhere to create {}", kind.path(&key)))
            }
            _ => {}
        }
    }

    /// Use this for a kind that has no watch cache.
    pub async fn merge_or_create(&self, kind: Kind, object: Value) {
        let path = kind.path(&object.key());
        if let WriteResult::Missing = self.send(Method::PATCH, &path, &object).await {
            self.create(kind, object).await;
        }
    }

    pub async fn update(&self, kind: Kind, object: &Value, change: impl Fn(&mut Value)) {
        self.replace(kind, object, "", change).await;
    }

    pub async fn update_status(&self, kind: Kind, object: &Value, change: impl Fn(&mut Value)) {
        self.replace(kind, object, "/status", change).await;
    }

    pub async fn bind_pod(&self, pod: &Value, node: &str) {
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding",
            "metadata": {"name": pod.name(), "uid": pod.uid()},
            "target": {"kind": "Node", "name": node},
        });
        let path = format!("{}/binding", Kind::Pod.path(&pod.key()));
        if let WriteResult::Done = self.send(Method::POST, &path, &binding).await {
            let bound = |pod: Arc<Value>| pod["spec"]["nodeName"].is_string();
            self.wait_for_cache(|| self.cached_copy(Kind::Pod, pod).is_none_or(bound)).await;
        }
    }

    /// Asks the pod's kubelet to stop it.
    pub async fn evict(&self, pod: &Value) {
        self.delete_pod(pod, None).await;
    }

    pub async fn delete_pod(&self, pod: &Value, grace: Option<u32>) {
        let options = json!({"gracePeriodSeconds": grace, "preconditions": {"uid": pod.uid()}});
        let path = Kind::Pod.path(&pod.key());
        if let WriteResult::Done = self.send(Method::DELETE, &path, &options).await {
            let terminating = |pod: Arc<Value>| grace.is_none() && pod.terminating();
            self.wait_for_cache(|| self.cached_copy(Kind::Pod, pod).is_none_or(terminating)).await;
        }
    }

    async fn replace(&self, kind: Kind, object: &Value, part: &str, change: impl Fn(&mut Value)) {
        while let Some(old) = self.cached_copy(kind, object) {
            let mut new = Value::clone(&old);
            change(&mut new);
            if new["status"] == old["status"] && new == *old {
                return;
            }
            match self.send(Method::PUT, &format!("{}{part}", kind.path(&old.key())), &new).await {
                WriteResult::Done => {
                    let moved = |latest: Arc<Value>| !Arc::ptr_eq(&latest, &old);
                    return self
                        .wait_for_cache(|| self.cached_copy(kind, object).is_none_or(moved))
                        .await;
                }
                WriteResult::Conflict | WriteResult::Missing => sleep(RETRY_PAUSE).await,
                WriteResult::Refused => return,
            }
        }
    }

    fn cached_copy(&self, kind: Kind, object: &Value) -> Option<Arc<Value>> {
        self.get(kind, &object.key()).filter(|latest| latest.uid() == object.uid())
    }

    /// Waits for a write to reach the cache, with a timeout because a no-op write never does.
    async fn wait_for_cache(&self, shows: impl Fn() -> bool) {
        if timeout(CALL_TIMEOUT, self.wait_until(shows)).await.is_err() {
            self.note_refused_write("a write never showed in its watch".into());
        }
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> WriteResult {
        *self.writes_sent.lock() += 1;
        let form = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let refusal = loop {
            self.wait_until(|| self.has_quorum()).await;
            let request = Request::builder()
                .method(&method)
                .uri(format!("{path}?fieldManager=simulator"))
                .header(CONTENT_TYPE, format!("application/{form}"))
                .body(serde_json::to_vec(body).unwrap_or_default());
            let response = match request {
                Ok(request) => timeout(CALL_TIMEOUT, self.client.request_text(request)).await,
                Err(error) => break error.to_string(),
            };
            match response {
                Ok(Ok(_)) => return WriteResult::Done,
                Ok(Err(kube::Error::Api(status))) if is_permanent(&status) => match status.code {
                    404 => return WriteResult::Missing,
                    409 => return WriteResult::Conflict,
                    _ => break status.message,
                },
                _ => sleep(RETRY_PAUSE * 5).await,
            }
        };
        self.note_refused_write(format!("{method} {path}: {refusal}"));
        WriteResult::Refused
    }
}

/// Whether retrying is pointless. Pods are briefly forbidden while a new namespace has no service
/// account, so that error is retried.
fn is_permanent(status: &kube::core::Status) -> bool {
    (400..429).contains(&status.code) && !status.message.contains("service account")
}
