//! The time and the memory that the default checks add to a drill, as the cluster grows.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};
use upheaval::cluster::objects::Collection;

use crate::lab::{Lab, NO_DEFAULT_CHECKS, Result};

const DRILL: &str = "upgrade: {to: 4.20.2, settle: 1s}\nrollback: {at: 50%}";

fn config_map(index: usize) -> Value {
    let entry = |key| (format!("key-{key}"), Value::from(format!("{index:0>50}-{key:0>49}")));
    let data: Map<_, _> = (0..10).map(entry).collect();
    let labels = json!({"app": "shop", "tenant": index.to_string()});
    json!({"metadata": {"name": format!("settings-{index}"), "labels": labels}, "data": data})
}

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    let _actors = lab.actors(0.004).await;
    let (maps, mut created) = (Collection::CONFIG_MAPS.within("default"), 0);
    for size in [1000, 10_000, 100_000] {
        let create = async |index| -> Result {
            lab.admin.call::<Value>(maps.create(&config_map(index))).await?;
            Ok(())
        };
        stream::iter(created..size).map(create).buffer_unordered(32).try_collect::<()>().await?;
        created = size;
        let without =
            lab.drill(&format!("without-{size}"), &format!("{DRILL}{NO_DEFAULT_CHECKS}")).await?;
        let with = lab.drill(&format!("with-{size}"), DRILL).await?;
        println!(
            "{size} objects: {:.1} s longer, {:.1} s more CPU, {:.1} MiB in place of {:.1}",
            with.seconds - without.seconds,
            with.cpu_seconds - without.cpu_seconds,
            with.peak_mebibytes,
            without.peak_mebibytes
        );
    }
    Ok(())
}
