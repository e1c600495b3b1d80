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

/// Each returns once `count` operators are at `version`.
pub async fn poll_until(client: &kube::Client, version: &str, count: usize) -> Result {
    loop {
        let list = poll(client).await?;
        if list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| operator_version(it) == Some(version))
            .count()
            >= count
        {
            return Ok(());
        }
        tokio::time::sleep(PERIOD).await;
    }
}

pub async fn watch_until(client: &kube::Client, version: &str, count: usize) -> Result {
    // On the lab's etcd, a watch with no version can end with 504.
    let watch = Request::get(format!("{OPERATORS}?watch=1&resourceVersion=0")).body(Vec::new())?;
    let mut events = std::pin::pin!(client.request_stream(watch).await?.lines());
    // Leaves a connection ready for the patch, as the drill has one.
    client.request::<Value>(Request::get(VERSION).body(Vec::new())?).await?;
    let mut updated = 0;
    while let Some(line) = events.try_next().await? {
        updated += usize::from(
            operator_version(&serde_json::from_str::<Value>(&line)?["object"]) == Some(version),
        );
        if updated >= count {
            return Ok(());
        }
    }
    Err("the watch ended".into())
}
