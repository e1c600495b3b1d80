//! Ordinary upgrades that must pass, each beside a broken one like it that must fail.

pub mod charts;
mod dry_runs;
mod normal_life;
mod templates;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::*;

pub const AT_THE_END: &str = "rollback: {at: 100%}\n";

/// For a second drill in one test.
pub fn run_into(out: &str) -> String {
    format!("run drill.yaml --yes --out {out}")
}

pub fn merged(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = items(&pod["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// Lets `most` pods of `app` with the new image become ready, and holds the kubelets at the next.
fn ration_new_pods(cluster: &Cluster, app: &'static str, most: usize) {
    let mut ready = BTreeSet::new();
    cluster.gate.hold_if(move |_, pod| {
        let counts = pod["metadata"]["labels"]["app"] == app
            && pod["spec"]["containers"].to_string().contains(NEW)
            && is_ready(pod);
        let uid = pod["metadata"]["uid"].to_string();
        if counts && ready.len() < most {
            ready.insert(uid.clone());
        }
        counts && !ready.contains(&uid)
    });
}

/// Makes a copy of `pod` that stays Terminating, as on a node that is gone. Returns its path.
fn add_stuck_copy(cluster: &Cluster, pod: &Value, name: &str) -> String {
    let metadata = &pod["metadata"];
    let metadata = json!({
        "name": name, "labels": metadata["labels"], "ownerReferences": metadata["ownerReferences"],
        "finalizers": ["example.com/keep"],
    });
    let spec = merged(pod["spec"].clone(), json!({"nodeName": "gone"}));
    let pods = format!("/api/v1/namespaces/{}/pods", text(&pod["metadata"]["namespace"]));
    cluster.ok("POST", &pods, json!({"metadata": metadata, "spec": spec}));
    let path = format!("{pods}/{name}");
    cluster.ok("DELETE", &path, json!({}));
    path
}

fn remove_stuck_pod(cluster: &Cluster, path: &str) {
    cluster.ok("DELETE", path, json!({"gracePeriodSeconds": 0}));
    cluster.merge(path, json!({"metadata": {"finalizers": null}}));
}

/// Calls `reconcile` over and over, as a controller would, for as long as `test` runs.
pub fn with_controller(mut reconcile: impl FnMut() + Send, test: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                reconcile();
                thread::sleep(Duration::from_millis(50));
            }
        });
        let _stop = StopOnDrop(&is_over);
        test();
    });
}

/// Writes a `command` drill. Its scripts have `k`, which is kubectl in `namespace`.
pub fn command_drill(
    cluster: &Cluster,
    namespace: &str,
    [run, undo]: [&str; 2],
    keys: Value,
    rest: &str,
) {
    let kubectl = cluster.server.dir.join("bin/kubectl");
    let start = format!(
        "#!/bin/bash\nset -e\nk() {{ HOME=$PWD {} -n {namespace} \"$@\"; }}\n",
        kubectl.display()
    );
    for (name, script) in [("run", run), ("undo", undo)] {
        let path = cluster.write(name, format!("{start}{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let upgrade = json!({"command": {"run": ["./run"], "undo": ["./undo"]}, "settle": "1s", "timeout": "60s"});
    cluster.drill(&[&format!("name: test\nupgrade: {}\n", merged(upgrade, keys)), rest]);
}

fn result_of(drill: &Process, id_start: &str) -> Option<String> {
    let round = drill.round();
    let check =
        items(&round["checks"]).iter().find(|check| text(&check["id"]).starts_with(id_start));
    check.map(|check| text(&check["result"]).to_owned())
}
