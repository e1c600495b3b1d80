//! The actors' copy of the cluster, kept by one watch for each kind.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use super::world::{ChangeTopic, WatchCache, World};
use crate::sim::json::{Json, Key, key};
use crate::sim::kinds::Kind;

impl World {
    pub fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Value>> {
        self.caches.lock().get(&kind)?.objects.get(key).cloned()
    }

    /// Returns a cluster-scoped object.
    pub fn named(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.get(kind, &key("", name))
    }

    pub fn list(&self, kind: Kind) -> Vec<Arc<Value>> {
        let caches = self.caches.lock();
        caches.get(&kind).map(|m| m.objects.values().cloned().collect()).unwrap_or_default()
    }

    pub fn owned_by(&self, kind: Kind, owner: &Value) -> Vec<Arc<Value>> {
        let (mut objects, owner) = (self.list(kind), owner.uid());
        objects.retain(|object| object["metadata"]["ownerReferences"][0]["uid"] == owner);
        objects
    }

    pub fn watched_kinds(&self) -> Vec<Kind> {
        let unread = [Kind::Namespace, Kind::ConfigMap, Kind::Event, Kind::Lease, Kind::Secret];
        let read = |kind: &Kind| !unread.contains(kind) && self.setup.serves(*kind);
        Kind::ALL.into_iter().filter(read).collect()
    }

    pub fn cached_version(&self, kind: Kind) -> Option<u64> {
        self.caches.lock().get(&kind).map(|cache| cache.version)
    }
}

pub async fn follow(world: Arc<World>, kind: Kind) {
    loop {
        // Whatever ended the watch, such as a server restart, listing again recovers from it.
        let _ = list_and_watch(&world, kind).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn list_and_watch(world: &World, kind: Kind) -> Result<(), tower::BoxError> {
    let path = kind.collection("");
    let mut list: Value = world.client.request(http::Request::get(&path).body(vec![])?).await?;
    let version = version_of(&list);
    let items: Vec<Value> = serde_json::from_value(list.pluck("items"))?;
    let objects = items.into_iter().map(|object| (object.key(), Arc::new(object))).collect();
    world.caches.lock().insert(kind, WatchCache { objects, version });
    world.notify(ChangeTopic::Objects(kind));

    let watch = http::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
    let mut lines = pin!(world.client.request_stream(watch.body(vec![])?).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        let object = event.pluck("object");
        if event["type"] == "ERROR" {
            break;
        }
        let mut caches = world.caches.lock();
        let cache = caches.entry(kind).or_default();
        cache.version = version_of(&object);
        match event["type"].text() {
            "DELETED" => cache.objects.remove(&object.key()),
            _ => cache.objects.insert(object.key(), Arc::new(object)),
        };
        world.notify(ChangeTopic::Objects(kind));
    }
    Ok(())
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
}
