//! What the real controller manager and API server can do to a settle period.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::lab::*;

/// A drill that has rolled back, and has just begun to settle.
fn settling(cluster: &Cluster, workload: &Workload, limits: &str) -> Process {
    let head = WORKLOAD_DRILL.replace("settle: 1s", limits);
    cluster.drill(&[&head, &workload.entry(TO_NEW), "rollback: {at: 100%}\n"]);
    let mut drill = cluster.start(&format!("run drill.yaml --yes --out {}", workload.namespace));
    drill.records(1, "health");
    drill
}

const SHORT: &str = "settle: 5s\n  settleTimeout: 6s";

fn problems(drill: &Process) -> String {
    each(&drill.entries("health"), "/problem").concat()
}

/// Goes on when this is dropped.
struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn pods_outrank_the_status_that_a_dead_controller_manager_leaves() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let mut drill = settling(&cluster, &workload, SHORT);
    let pid = cluster.server.node_file("master-0", "kube-controller-manager.pid");
    let manager = Frozen(Pid::from_raw(pid.split(' ').next().unwrap().parse().unwrap()).unwrap());
    kill_process(manager.0, Signal::STOP).unwrap();
    let pods = format!("/api/v1/namespaces/{}/pods", workload.namespace);
    cluster.ok("DELETE", &pods, json!({"gracePeriodSeconds": 0}));
    drill.exits(1);
    assert_eq!(cluster.get(&workload.path)["status"]["availableReplicas"], PODS);
    assert_says(&drill.failures(), &["0 of 4 pods are ready"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_scaled_to_zero_and_a_deleted_master_have_not_come_back() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let mut drill = settling(&cluster, &workload, SHORT);
    cluster.merge(&workload.path, json!({"spec": {"replicas": 0}}));
    cluster.ok("DELETE", "/api/v1/nodes/master-1", json!({}));
    drill.exits(1);
    assert_says(&drill.failures(), &["scaled to zero", "masters missing (master-1)"]);
}

#[test]
#[ignore = "needs a control plane"]
fn pods_that_an_autoscaler_adds_break_no_settle_period_while_they_start() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let mut drill = settling(&cluster, &workload, "settle: 8s");
    let scale = |replicas| cluster.merge(&workload.path, json!({"spec": {"replicas": replicas}}));
    workload.ration(OLD, 0);
    scale(9);
    let available = || {
        workload
            .kubectl("get", r#"-o jsonpath={.status.conditions[?(@.type=="Available")].status}"#)
    };
    until("the controller calls it unavailable", || available() == "False");
    cluster.gate.open();
    for replicas in [5, 7, 3, 8]
        .into_iter()
        .cycle()
        .take_while(|_| drill.entries("settled").is_empty())
        .take(60)
    {
        sleep(Duration::from_millis(1200));
        scale(replicas);
    }
    drill.exits(0);
    assert_eq!(problems(&drill), "");
}

#[test]
#[ignore = "needs a control plane"]
fn a_pod_that_an_autoscaler_adds_breaks_the_period_if_it_is_not_ready_in_time() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let mut drill = settling(&cluster, &workload, "settle: 8s\n  settleTimeout: 9s");
    workload.ration(OLD, 0);
    cluster.merge(&workload.path, json!({"spec": {"replicas": 5, "progressDeadlineSeconds": 1}}));
    drill.exits(1);
    assert_says(&drill.failures(), &["was not ready within 1s"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_settle_period_starts_again_if_its_watch_ends_with_410() {
    let cluster = Cluster::openshift();
    let relay = Relay::before(&cluster);
    cluster.drill(&[&PLAIN_UPGRADE.replace("1s", "15s")]);
    let mut drill = cluster.start(RELAYED);
    drill.until("it is healthy", |it| {
        it.entries("health").last().is_some_and(|it| it["problem"].is_null())
    });
    relay.set(Mode::Cut);
    let console = format!("{OPERATORS}/console/status");
    let healthy = cluster.get(&console)["status"].take();
    cluster.merge(
        &console,
        json!({"status": {"conditions": [{
            "type": "Degraded", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]}}),
    );
    cluster.merge(&console, json!({"status": healthy}));
    // A new server's history begins after that.
    cluster.server.kill_api_server();
    cluster.server.start_api_server();
    let returned = Timestamp::now();
    relay.set(Mode::Open);
    drill.exits(0);
    // The version operator's stand-in may have seen it, and report that late.
    let is_news_of_it =
        |line: &str| line.contains("console is degraded") && !line.contains("ClusterVersion");
    assert!(!drill.said().lines().any(is_news_of_it));
    let settled: Timestamp = text(&drill.records(1, "settled")["at"]).parse().unwrap();
    assert!(settled.duration_since(returned).as_secs() >= 15, "{}", problems(&drill));
}
