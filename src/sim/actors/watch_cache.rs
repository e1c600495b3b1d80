//! The actors' copy of the cluster, kept by one watch for each kind.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use super::world::{ChangeTopic, WatchCache, World};
use crate::sim::json::{Key, ObjectJsonExt, key};
use crate::sim::kinds::Kind;

impl World {
    pub fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Value>> {
        self.caches.lock().get(&kind)?.objects.get(key).cloned()
    }

    /// Returns a cluster-scoped object.
    pub fn get_unscoped(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.get(kind, &key("", name))
    }

    pub fn list(&self, kind: Kind) -> Vec<Arc<Value>> {
        let caches = self.caches.lock();
        caches.get(&kind).map(|cache| cache.objects.values().cloned().collect()).unwrap_or_default()
    }

    pub fn owned_by(&self, kind: Kind, owner: &Value) -> Vec<Arc<Value>> {
        let caches = self.caches.lock();
        let owned = caches.get(&kind).and_then(|cache| cache.by_owner.get(owner.uid()));
        owned.into_iter().flat_map(|objects| objects.values().cloned()).collect()
    }

    /// `now` is `None` for an object that is gone.
    fn store(&self, kind: Kind, key: Key, now: Option<Arc<Value>>) {
        let mut caches = self.caches.lock();
        let WatchCache { objects, by_owner, .. } = caches.entry(kind).or_default();
        let before = objects.remove(&key);
        if let Some(uid) =
            before.as_ref().and_then(|object| owner_reference(object)["uid"].as_str())
            && let Some(owned) = by_owner.get_mut(uid)
        {
            owned.remove(&key);
            if owned.is_empty() {
                by_owner.remove(uid);
            }
        }
        if let Some(object) = &now {
            if let Some(uid) = owner_reference(object)["uid"].as_str() {
                by_owner.entry(uid.into()).or_default().insert(key.clone(), object.clone());
            }
            objects.insert(key.clone(), object.clone());
        }
        let queues = self.work_queues.lock();
        let queue = |kind, key: &Key| queues.iter().for_each(|queue| queue.add(kind, key));
        queue(kind, &key);
        for object in before.iter().chain(&now) {
            let owner = owner_key(&key.0, object);
            let set = owner.iter().find(|(kind, _)| *kind == Kind::ReplicaSet);
            let set = set.and_then(|(kind, key)| caches.get(kind)?.objects.get(key));
            let deployment = set.and_then(|set| owner_key(&key.0, set));
            owner.iter().chain(&deployment).for_each(|(kind, key)| queue(*kind, key));
        }
    }

    pub fn watched_kinds(&self) -> Vec<Kind> {
        let unread = [Kind::Namespace, Kind::ConfigMap, Kind::Event, Kind::Lease, Kind::Secret];
        let read = |kind: &Kind| !unread.contains(kind) && self.setup.serves_kind(*kind);
        Kind::all().filter(read).collect()
    }

    pub fn cached_version(&self, kind: Kind) -> Option<u64> {
        self.caches.lock().get(&kind).map(|cache| cache.version)
    }
}

pub async fn keep_cache_current(world: Arc<World>, kind: Kind) {
    loop {
        // Whatever ended the watch, such as a server restart, listing again recovers from it.
        let _ = list_and_watch(&world, kind).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn list_and_watch(world: &World, kind: Kind) -> Result<(), tower::BoxError> {
    let path = kind.collection_path("");
    let mut list: Value = world.client.request(http::Request::get(&path).body(vec![])?).await?;
    let version = resource_version(&list);
    let items: Vec<Value> = serde_json::from_value(list.take_field("items"))?;
    world.caches.lock().insert(kind, WatchCache { version, ..WatchCache::default() });

    items.into_iter().for_each(|object| world.store(kind, object.key(), Some(Arc::new(object))));
    // What was deleted meanwhile has queued nothing.
    world.fill_all_queues();
    world.wake_subscribers(ChangeTopic::Objects(kind));

    let watch = http::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
    let mut lines = pin!(world.client.request_stream(watch.body(vec![])?).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        let object = event.take_field("object");
        if event["type"] == "ERROR" {
            break;
        }
        world.caches.lock().entry(kind).or_default().version = resource_version(&object);
        world.store(kind, object.key(), (event["type"] != "DELETED").then(|| Arc::new(object)));
        world.wake_subscribers(ChangeTopic::Objects(kind));
    }
    Ok(())
}

fn owner_reference(object: &Value) -> &Value {
    &object["metadata"]["ownerReferences"][0]
}

fn owner_key(namespace: &str, object: &Value) -> Option<(Kind, Key)> {
    let owner = owner_reference(object);
    let kind = owner["kind"].as_str()?;
    let kind = Kind::all().find(|known| known.name() == kind)?;
    Some((kind, key(namespace, owner["name"].text())))
}

fn resource_version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
}
