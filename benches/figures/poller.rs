//! The yardsticks: a loop that polls as openshift-tests does, and the barest client that watches.

use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use http::Request;
use serde_json::{Value, json};

use crate::lab::Result;

pub const PERIOD: Duration = Duration::from_secs(10);
const VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";
const OPERATORS: &str = "/apis/config.openshift.io/v1/clusteroperators";

pub fn operator_version(operator: &Value) -> Option<&str> {
    operator["status"]["versions"].as_array()?.iter().find(|it| it["name"] == "operator")?["version"].as_str()
}

/// One turn of the loop: the operators.
pub async fn poll(client: &kube::Client) -> Result<Value> {
    client.request::<Value>(Request::get(VERSION).body(Vec::new())?).await?;
    Ok(client.request(Request::get(OPERATORS).body(Vec::new())?).await?)
}

pub async fn request(client: &kube::Client, image: &str) -> Result {
    let body = json!({"spec": {"desiredUpdate": {"architecture": "", "version": "", "image": image, "force": true}}});
    let patch = Request::patch(VERSION).header("content-type", "application/merge-patch+json");
    client.request::<Value>(patch.body(body.to_string().into_bytes())?).await?;
    Ok(())
}

fn count_at(list: &Value, version: &str) -> usize {
    let operators = list["items"].as_array().into_iter().flatten();
    operators.filter(|it| operator_version(it) == Some(version)).count()
}

/// Each returns once `count` operators are at `version`.
pub async fn poll_until(client: &kube::Client, version: &str, count: usize) -> Result {
    while count_at(&poll(client).await?, version) < count {
        tokio::time::sleep(PERIOD).await;
    }
    Ok(())
}

pub async fn watch_until(client: &kube::Client, version: &str, count: usize) -> Result {
    // On the lab's etcd, a watch with no version can end with 504.
    let list = poll(client).await?;
    let listed = list["metadata"]["resourceVersion"].as_str().ok_or("the list has no version")?;
    let watch = Request::get(format!("{OPERATORS}?watch=1&resourceVersion={listed}"));
    let mut events = std::pin::pin!(client.request_stream(watch.body(Vec::new())?).await?.lines());
    // Leaves a connection ready for the patch, as the drill has one.
    client.request::<Value>(Request::get(VERSION).body(Vec::new())?).await?;
    let mut updated = count_at(&list, version);
    while updated < count {
        let line = events.try_next().await?.ok_or("the watch ended")?;
        let event: Value = serde_json::from_str(&line)?;
        updated += usize::from(operator_version(&event["object"]) == Some(version));
    }
    Ok(())
}
