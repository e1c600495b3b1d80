//! Peak memory of a drill with the check `restored`, as its namespace grows.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};
use upheaval::cluster::objects::Collection;

use crate::lab::{Lab, Result};

const DRILL: &str = "upgrade: {to: 4.20.2, settle: 1s}\nrollback: {at: 50%}\nchecks: [{kind: restored, namespaces: [default]}]";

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
    for size in [500, 50_000] {
        let create = async |index| -> Result {
            lab.admin.call::<Value>(maps.create(&config_map(index))).await?;
            Ok(())
        };
        stream::iter(created..size).map(create).buffer_unordered(32).try_collect::<()>().await?;
        created = size;
        let usage = lab.drill(&format!("objects-{size}"), DRILL).await?;
        println!("{size} objects: {:.1} MiB, in {:.0} s", usage.peak_mebibytes, usage.seconds);
    }
    Ok(())
}
