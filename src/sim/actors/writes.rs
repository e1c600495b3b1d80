//! The actors' writes. Each waits for quorum, outlasts conflicts and a restarting server, and
//! returns once the mirror shows it.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::world::World;
use crate::sim::{json::Json, kinds::Kind};

const RETRY_PAUSE: Duration = Duration::from_millis(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

enum Sent {
    Done,
    /// The object exists already, or has changed.
    Conflict,
    Missing,
    Refused,
}

impl World {
    /// An object that is there already is left as it is.
    pub(super) async fn create(&self, kind: Kind, mut object: Value) {
        object.put("apiVersion", kind.api_version().into());
        object.put("kind", kind.name().into());
        let key = object.key();
        match self.send(Method::POST, &kind.collection(&key.0), &object).await {
            Sent::Done if self.mirrored_version(kind).is_some() => {
                self.seen(|| self.get(kind, &key).is_some()).await;
            }
            Sent::Missing => self.complain(format!("nowhere to create {}", kind.path(&key))),
            _ => {}
        }
    }

    /// For a kind that is not mirrored.
    pub(super) async fn merge_or_create(&self, kind: Kind, object: Value) {
        if let Sent::Missing = self.send(Method::PATCH, &kind.path(&object.key()), &object).await {
            self.create(kind, object).await;
        }
    }

    pub(super) async fn edit(&self, kind: Kind, object: &Value, change: impl Fn(&mut Value)) {
        self.replace(kind, object, "", change).await;
    }

    pub(super) async fn report(&self, kind: Kind, object: &Value, change: impl Fn(&mut Value)) {
        self.replace(kind, object, "/status", change).await;
    }

    pub(super) async fn bind(&self, pod: &Value, node: &str) {
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding",
            "metadata": {"name": pod.name(), "uid": pod.uid()},
            "target": {"kind": "Node", "name": node},
        });
        let path = format!("{}/binding", Kind::Pod.path(&pod.key()));
        if let Sent::Done = self.send(Method::POST, &path, &binding).await {
            let bound = |pod: Arc<Value>| pod["spec"]["nodeName"].is_string();
            self.seen(|| self.latest(Kind::Pod, pod).is_none_or(bound)).await;
        }
    }

    /// Asks the pod's kubelet to stop it.
    pub(super) async fn evict(&self, pod: &Value) {
        self.delete_pod(pod, None).await;
    }

    pub(super) async fn delete_pod(&self, pod: &Value, grace: Option<u32>) {
        let options = json!({"gracePeriodSeconds": grace, "preconditions": {"uid": pod.uid()}});
        if let Sent::Done = self.send(Method::DELETE, &Kind::Pod.path(&pod.key()), &options).await {
            let on_its_way = |pod: Arc<Value>| grace.is_none() && pod.terminating();
            self.seen(|| self.latest(Kind::Pod, pod).is_none_or(on_its_way)).await;
        }
    }

    async fn replace(&self, kind: Kind, object: &Value, part: &str, change: impl Fn(&mut Value)) {
        while let Some(old) = self.latest(kind, object) {
            let mut new = Value::clone(&old);
            change(&mut new);
            if new == *old {
                return;
            }
            match self.send(Method::PUT, &format!("{}{part}", kind.path(&old.key())), &new).await {
                Sent::Done => {
                    let moved = |latest: Arc<Value>| !Arc::ptr_eq(&latest, &old);
                    return self.seen(|| self.latest(kind, object).is_none_or(moved)).await;
                }
                Sent::Conflict | Sent::Missing => sleep(RETRY_PAUSE).await,
                Sent::Refused => return,
            }
        }
    }

    fn latest(&self, kind: Kind, object: &Value) -> Option<Arc<Value>> {
        self.get(kind, &object.key()).filter(|latest| latest.uid() == object.uid())
    }

    /// Bounded, because a write that changes nothing never shows.
    async fn seen(&self, shows: impl Fn() -> bool) {
        if timeout(CALL_TIMEOUT, self.until(shows)).await.is_err() {
            self.complain("a write never showed in its watch".into());
        }
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Sent {
        loop {
            self.until(|| self.has_quorum()).await;
            let form = if method == Method::PATCH { "merge-patch+json" } else { "json" };
            let request = Request::builder()
                .method(&method)
                .uri(format!("{path}?fieldManager=simulator"))
                .header(CONTENT_TYPE, format!("application/{form}"))
                .body(serde_json::to_vec(body).unwrap_or_default());
            let refusal = match request {
                Err(error) => error.to_string(),
                Ok(request) => match timeout(CALL_TIMEOUT, self.client.request_text(request)).await
                {
                    Ok(Ok(_)) => return Sent::Done,
                    Ok(Err(kube::Error::Api(status))) if is_final(&status) => match status.code {
                        404 => return Sent::Missing,
                        409 => return Sent::Conflict,
                        _ => status.message,
                    },
                    _ => {
                        sleep(RETRY_PAUSE * 5).await;
                        continue;
                    }
                },
            };
            self.complain(format!("{method} {path}: {refusal}"));
            return Sent::Refused;
        }
    }
}

/// A pod is forbidden for the moment that its new namespace has no service account.
fn is_final(status: &kube::core::Status) -> bool {
    (400..429).contains(&status.code) && !status.message.contains("service account")
}
