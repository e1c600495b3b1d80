//! The actors' copy of the cluster, kept by one watch for each kind.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use super::world::{Topic, World};
use crate::sim::{
    json::{Json, Key},
    kinds::Kind,
};

#[derive(Default)]
pub struct Mirror {
    objects: BTreeMap<Key, Arc<Value>>,
    version: u64,
}

impl World {
    pub fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Value>> {
        self.mirrors.lock().get(&kind)?.objects.get(key).cloned()
    }

    pub fn list(&self, kind: Kind) -> Vec<Arc<Value>> {
        let mirrors = self.mirrors.lock();
        mirrors.get(&kind).map(|m| m.objects.values().cloned().collect()).unwrap_or_default()
    }

    pub(super) fn owned_by(&self, kind: Kind, owner: &Value) -> Vec<Arc<Value>> {
        let (mut objects, owner) = (self.list(kind), owner.uid());
        objects.retain(|object| object["metadata"]["ownerReferences"][0]["uid"] == owner);
        objects
    }

    pub(super) fn mirrored_kinds(&self) -> Vec<Kind> {
        let unread = [Kind::Namespace, Kind::ConfigMap, Kind::Event, Kind::Lease];
        let read = |kind: &Kind| !unread.contains(kind) && (self.openshift() || !kind.custom());
        Kind::ALL.into_iter().filter(read).collect()
    }

    pub(super) fn mirrored_version(&self, kind: Kind) -> Option<u64> {
        self.mirrors.lock().get(&kind).map(|mirror| mirror.version)
    }
}

pub async fn follow(world: Arc<World>, kind: Kind) {
    loop {
        // Whatever ended the watch, a server's restart for one, a new list mends it.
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
    world.mirrors.lock().insert(kind, Mirror { objects, version });
    world.ring(Topic::Objects(kind));

    let watch = http::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
    let mut lines = pin!(world.client.request_stream(watch.body(vec![])?).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        let object = event.pluck("object");
        if event["type"] == "ERROR" {
            break;
        }
        let mut mirrors = world.mirrors.lock();
        let mirror = mirrors.entry(kind).or_default();
        mirror.version = version_of(&object);
        match event["type"].text() {
            "DELETED" => mirror.objects.remove(&object.key()),
            _ => mirror.objects.insert(object.key(), Arc::new(object)),
        };
        world.ring(Topic::Objects(kind));
    }
    Ok(())
}

fn version_of(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
}
