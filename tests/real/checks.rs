//! The listed checks and the evidence, against a real API server and a real Prometheus.

use std::fs;

use serde_json::json;
use upheaval::sim::actors::kubelet::CRASH_MESSAGE;

use crate::lab::*;

/// Starts a drill whose upgrade waits at the gate.
fn held(cluster: &Cluster, checks: &str, words: &str) -> Process {
    cluster.drill(&[PLAIN_UPGRADE, checks]);
    cluster.gate.hold(&[AT_91_PERCENT]);
    let mut drill = cluster.start(words);
    drill.records(1, "accepted");
    drill
}

#[test]
#[ignore = "needs a control plane"]
fn a_stale_read_and_a_dropped_event_each_fail_their_own_check_and_no_other() {
    for (tampering, id) in [
        (Tampering::StaleRead, "reads-are-fresh"),
        (Tampering::DroppedEvent, "watches-are-complete"),
    ] {
        let cluster = Cluster::openshift();
        let relay = TamperingRelay::before(&cluster, tampering);
        let mut drill = held(&cluster, "checks: [{kind: consistency}]", RELAYED);
        drill.until("the relay has tampered", |_| relay.has_tampered());
        cluster.gate.open();
        drill.exits(1);
        assert_eq!(drill.checks_not_passed(), [format!("{id}: fail")]);
        cluster.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn restored_refuses_an_api_that_does_not_answer_unless_that_is_ignored() {
    let cluster = Cluster::openshift();
    let service = json!({"namespace": "default", "name": "absent"});
    let spec = json!({"group": "example.com", "version": "v1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1});
    let api = json!({"metadata": {"name": "v1.example.com"}, "spec": spec});
    cluster.ok("POST", "/apis/apiregistration.k8s.io/v1/apiservices", api);
    cluster.drill(&[PLAIN_UPGRADE, "checks: [{kind: restored, namespaces: [default]}]"]);
    let refusal = cluster.exits(3, DRY_RUN);
    cluster.drill(&[PLAIN_UPGRADE, "checks: [{kind: restored, namespaces: [default], ignore: [{kind: APIService, name: v1.example.com}]}]"]);
    cluster.exits(0, DRY_RUN);
    cluster.kubectl("delete apiservice v1.example.com");
    assert_says(&refusal, &["example.com/v1 does not answer"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_breach_in_prometheus_fails_and_rolls_back_and_one_from_before_is_refused() {
    let (cluster, prometheus) = (Cluster::openshift(), Prometheus::start());
    let mut drill = held(
        &cluster,
        &format!("rollback: {{onBudgetBreach: true}}\n{}", prometheus.checks()),
        RUN,
    );
    cluster.gate.until_reached();
    prometheus.break_target();
    drill.records(2, "requested");
    drill.until("the alert fires", |it| it.said().contains("ShopDown"));
    cluster.gate.open();
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), ["alerts: fail", "errors: fail"]);
    assert!(!drill.failures().contains("Watchdog"));
    assert_says(
        &cluster.exits(3, "run drill.yaml --yes --out again"),
        &["check errors cannot pass", "fails before the drill"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_prometheus_that_is_down_or_has_nothing_passes_no_check() {
    let mut prometheus = Prometheus::start();
    for is_empty in [true, false] {
        let cluster = Cluster::openshift();
        if !is_empty {
            prometheus = Prometheus::start();
        }
        let only_one = prometheus.checks().split("  - {kind: alerts").next().unwrap().to_owned();
        let mut drill = held(&cluster, &only_one, RUN);
        if is_empty {
            prometheus.restart_empty(false)
        } else {
            prometheus.stop()
        }
        cluster.gate.open();
        assert_says(
            &drill.exits(4),
            &[if is_empty { "no fresh samples of `up`" } else { "gave no answer" }],
        );
        assert_eq!(drill.checks_not_passed(), ["errors: inconclusive"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_command_is_judged_by_its_exit_and_its_output_before_during_and_after() {
    let cluster = Cluster::openshift();
    let checks = "checks:\n  - {kind: command, name: orders, run: [cat, orders], sameOutput: true}\n  \
        - {kind: command, name: open, run: [test, \"!\", -e, closed], when: during, every: 1s}\n  \
        - {kind: command, name: fine, run: [sh, -c, 'test -e \"$KUBECONFIG\"']}\n";
    cluster.drill(&[PLAIN_UPGRADE, checks]);
    assert_says(&cluster.exits(3, RUN), &["check orders cannot pass", "No such file"]);
    cluster.write("orders", "12");
    let mut drill = held(&cluster, checks, RUN);
    cluster.write("orders", "11");
    cluster.write("closed", "");
    drill.until("the check fails", |it| it.said().contains("open, during the drill"));
    cluster.gate.open();
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), ["open: fail", "orders: fail"]);
    assert_says(&drill.failures(), &["printed \"12\" before, and \"11\" afterwards"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_crashing_pods_message_is_in_the_summary_and_the_evidence_after_the_rollback_has_removed_it() {
    let cluster = Cluster::plain();
    let workload =
        cluster.workload_with(Kind::Rolling, "app", json!({"progressDeadlineSeconds": 3}));
    cluster
        .kubectl(&format!("-n {} set env deployment/app TOP=hunter2-in-env", workload.namespace));
    until("that is rolled out", || workload.kubectl_says_done() && workload.pods().len() == PODS);
    let collect =
        "  onFailure: rollback\nevidence: {collect: [sh, -c, 'echo mine >$0/own.txt', \"{dir}\"]}";
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(&format!("app: {CRASHING}")), collect]);
    let mut drill = cluster.start(RUN);
    let said = drill.exits(1);
    workload.assert_runs(OLD, PODS);
    let summary =
        Vec::from_iter(said.split_once("\nFAIL: ").unwrap().1.split_whitespace()).join(" ");
    assert_says(&summary, &[CRASH_MESSAGE, "evidence/round-1"]);
    assert_says(&drill.file("evidence/round-1/failure.txt"), &[CRASH_MESSAGE, "CrashLoopBackOff"]);
    assert_says(
        &drill.file(&format!("evidence/round-1/events.{}.txt", workload.namespace)),
        &["ScalingReplicaSet"],
    );
    assert_eq!(drill.file("evidence/round-1/own.txt"), "mine\n");
    for file in fs::read_dir(drill.out.join("evidence/round-1")).unwrap() {
        assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains("hunter2"));
    }
}
