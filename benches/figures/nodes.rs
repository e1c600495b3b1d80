//! Peak memory of a drill that reboots masters, with every kind of check, as the cluster grows.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::lab::{self, BYSTANDER, Lab, Result};

const DRILL: &str = "upgrade: {to: 4.20.2, settle: 1s}\nrollback: {at: 50%}\nreboots: {mode: mixed, delay: 0s, cooldown: 2s, recoveryTimeout: 30s}";

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    let _actors = lab.actors(0.004).await;
    let real = lab::dump("4.16.0-compact")?
        .into_iter()
        .find(|(kind, _)| kind == "Node")
        .ok_or("the dump has no node")?
        .1;
    let (mut nodes, drill) = (6, DRILL.to_owned() + &crate::all_checks::keys().await?);
    for size in [6, 500, 5000] {
        let workers = (nodes..size).map(|index| {
            let labels = json!({"node-role.kubernetes.io/worker": "", BYSTANDER: ""});
            let metadata = json!({"name": format!("extra-{index}"), "labels": labels});
            lab.load(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": real["status"]}))
        });
        stream::iter(workers).buffer_unordered(8).try_collect::<()>().await?;
        nodes = size;
        println!(
            "{size} nodes: {:.1} MiB",
            lab.drill(&format!("nodes-{size}"), &drill).await?.peak_mebibytes
        );
    }
    Ok(())
}
