//! CPU of a drill that tracks many objects by an expression. This plays their operator.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use upheaval::cluster::objects::Collection;

use crate::lab::{Lab, Result};

const BATCH: usize = 10;

async fn wanted_version(lab: &Lab, maps: &Collection) -> Result<Value> {
    Ok(lab.admin.call::<Value>(maps.get("wanted")).await?["data"]["version"].take())
}

async fn set_versions(
    lab: &Lab,
    maps: &Collection,
    indices: std::ops::Range<usize>,
    version: &str,
) -> Result {
    let patch = json!({"data": {"version": version}});
    let set = |index| {
        lab.admin.call::<Value>(maps.merge_as("operator", &format!("item-{index}"), &patch))
    };
    Ok(stream::iter(indices).map(set).buffer_unordered(BATCH).map_ok(drop).try_collect().await?)
}

async fn roll_out_and_back(lab: &Lab, maps: &Collection, size: usize) -> Result {
    while wanted_version(lab, maps).await? != "2" {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let mut updated = 0;
    while wanted_version(lab, maps).await? == "2" {
        let next = (updated + BATCH).min(size);
        set_versions(lab, maps, updated..next, "2").await?;
        updated = next;
    }
    set_versions(lab, maps, 0..updated, "1").await
}

pub async fn measure() -> Result {
    for size in [100, 1000, 10_000] {
        let lab = Lab::start().await?;
        let maps = Collection::CONFIG_MAPS.within("default");
        let create = |metadata| {
            lab.admin.call::<Value>(
                maps.create(&json!({"metadata": metadata, "data": {"version": "1"}})),
            )
        };
        let items = (0..size)
            .map(|index| json!({"name": format!("item-{index}"), "labels": {"tracked": "yes"}}));
        let all = items.chain([json!({"name": "wanted"})]);
        stream::iter(all).map(create).buffer_unordered(32).map_ok(drop).try_collect::<()>().await?;
        let body = "upgrade:
  patch: {object: {kind: ConfigMap, namespace: default, name: wanted}, merge: {data: {version: '2'}}}
  track: [{kind: ConfigMap, namespace: default, selector: tracked, updated: self.data.version == '2', healthy: has(self.data.version)}]
  settle: 1s
rollback: {at: 50%}";
        let (usage, ()) =
            tokio::try_join!(lab.drill("track", body), roll_out_and_back(&lab, &maps, size))?;
        println!(
            "{size} objects: {:.2} s of CPU in {:.0} s, {:.1} MiB",
            usage.cpu_seconds, usage.seconds, usage.peak_mebibytes
        );
    }
    Ok(())
}
