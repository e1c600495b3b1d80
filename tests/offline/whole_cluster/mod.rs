//! The cluster is more than its masters: every node and kube-system must come back too.

mod api_servers;
mod kube_system;
mod nodes;
mod scale;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;
use upheaval::cluster::objects::Collection;
use upheaval::journal::{Phase, Run, Verdict};

use crate::harness::{Bench, Memory};
use crate::quorum::condition;
use crate::shorthand::*;

const UPGRADE: &str = "upgrade:
  command: {run: [up], undo: [down]}
  track: [{kind: Deployment, namespace: default}]
  settle: 30s
  settleTimeout: 3m
";
const SCALE_DOWN: &str = "ToBeDeletedByClusterAutoscaler";

/// What a test does to the cluster. No kubelet plays the nodes that it adds, so they stay as it leaves them.
#[derive(Clone, Debug)]
enum Act {
    AddNode(&'static str),
    Ready(&'static str, bool),
    Cordon(&'static str, bool),
    Taint(&'static str, &'static str),
    DeleteNode(&'static str),
    Create(Collection, Value),
    Patch(String, Value),
    Delete(Collection, &'static str),
    Wait(u64),
}

async fn act(bench: &Bench, acts: &[Act]) {
    let node = |name: &str| format!("/api/v1/nodes/{name}");
    let keep_out = json!({"key": "reserved", "effect": "NoSchedule"});
    for act in acts {
        match act {
            Act::AddNode(name) => {
                let metadata = json!({"name": name, "labels": {"added": "yes"}});
                let new = json!({"metadata": metadata, "spec": {"taints": [keep_out]}});
                meddle(bench, Collection::NODES.create(&new)).await
            }
            Act::Ready(name, ready) => {
                let status = json!({"conditions": [condition("Ready", *ready)]});
                patch(bench, &(node(name) + "/status"), json!({"status": status})).await
            }
            Act::Cordon(name, cordoned) => {
                patch(bench, &node(name), json!({"spec": {"unschedulable": cordoned}})).await
            }
            Act::Taint(name, key) => {
                let taints = json!([keep_out, {"key": key, "effect": "NoSchedule"}]);
                patch(bench, &node(name), json!({"spec": {"taints": taints}})).await
            }
            Act::DeleteNode(name) => meddle(bench, Collection::NODES.delete(name)).await,
            Act::Create(collection, object) => meddle(bench, collection.create(object)).await,
            Act::Patch(path, change) => patch(bench, path, change.clone()).await,
            Act::Delete(collection, name) => meddle(bench, collection.delete(name)).await,
            Act::Wait(count) => {
                sleep(seconds(*count)).await;
                Value::Null
            }
        };
        sleep(seconds(1) / 5).await;
    }
}

fn rolling_back(run: &Run) -> bool {
    run.phase() == Phase::RollingBack
}

/// A cluster with the Ready nodes `a` and `b` beside its own, after these acts.
async fn cluster(body: &str, before: &[Act]) -> Bench {
    let bench = Bench::new(body).await;
    for name in ["a", "b"] {
        act(&bench, &[Act::AddNode(name), Act::Ready(name, true)]).await;
    }
    act(&bench, before).await;
    sleep(seconds(30)).await;
    bench
}

/// A drill with these acts `before` it, and those of `during` from the moment `when`.
async fn drill_with(
    body: &str,
    before: &[Act],
    when: fn(&Run) -> bool,
    during: &[Act],
) -> Arc<Run> {
    let bench = cluster(body, before).await;
    let process = bench.start(&Memory::default());
    process.until(when).await;
    act(&bench, during).await;
    process.run().await
}

fn there_and_back() -> String {
    format!("{UPGRADE}{HALF_WAY}")
}

#[track_caller]
fn assert_passed_with_note(run: &Run, words: &str) {
    assert_ended(run, Verdict::Pass, "");
    let notes = run.rounds.last().unwrap().notes.join("\n");
    assert!(notes.contains(words), "{words:?} is not in {notes:?}");
}
