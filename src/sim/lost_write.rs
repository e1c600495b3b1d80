//! The scenario in which the cluster forgets writes that it had acknowledged.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::api::store::Caller;
use super::cluster::SimCluster;
use super::json::ObjectJsonExt;
use super::kinds::Kind;

/// Takes the drill's registers back by ten seconds, once.
pub async fn forget_writes(sim: Arc<SimCluster>) {
    let mut earlier = Vec::new();
    while earlier.is_empty() {
        sleep(Duration::from_secs(30)).await;
        let store = sim.api.store.lock();
        let maps = store.table(Kind::ConfigMap).entries.values().map(|entry| &entry.object);
        earlier.extend(maps.filter(|map| map.name().starts_with("upheaval-register-")).cloned());
    }
    sleep(Duration::from_secs(10)).await;
    for map in earlier {
        sim.api.store.lock().save(Kind::ConfigMap, map, Caller::Product);
    }
}
