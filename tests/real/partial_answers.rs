//! Answers that prove nothing, and verdicts that rest on what happened.

use std::fs;

use serde_json::json;

use crate::lab::*;

const STORE_IS_AWAY: &str =
    "receive series from Addr: 10.128.2.9:10901: rpc error: code = Unavailable";
const REMARK: &str =
    "PromQL info: metric might not be a counter, name does not end in _total: \"up\" (1:6)";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// Starts a drill whose upgrade lasts until `finish` is called.
pub fn held(cluster: &Cluster, checks: &str, out: &str) -> Process {
    let metadata = json!({"name": "held"});
    if cluster.exists(&format!("{MAPS}/held")) {
        cluster.ok("DELETE", &format!("{MAPS}/held"), json!({}));
    }
    cluster.ok("POST", MAPS, json!({"metadata": metadata, "data": {"version": "1"}}));
    let entry = json!({"kind": "ConfigMap", "namespace": "default", "name": "held", "updated": "self.data.version == '2'", "healthy": "has(self.data)"});
    let upgrade = format!(
        "name: test\nupgrade: {{command: {{run: [\"true\"]}}, track: [{entry}], settle: 1s}}\n"
    );
    cluster.drill(&[&upgrade, checks]);
    let mut drill = cluster.start(&format!("run drill.yaml --yes --out {out}"));
    drill.records(1, "requested");
    drill
}

pub fn finish(cluster: &Cluster) {
    cluster.merge(&format!("{MAPS}/held"), json!({"data": {"version": "2"}}));
}

#[test]
#[ignore = "needs a control plane"]
fn a_partial_answer_is_none_though_a_breach_in_it_counts_and_a_remark_is_harmless() {
    let cluster = Cluster::plain();
    let prometheus = Prometheus::start();
    let thanos = Thanos::before(&prometheus);
    let checks = prometheus.checks_at(&format!("{}/?namespace=shop%2Fa&time=1", thanos.address));

    thanos.warn(REMARK);
    let mut drill = held(&cluster, &checks, "remark");
    finish(&cluster);
    drill.exits(0);
    let asked = thanos.asked();
    assert!(
        asked.iter().all(|path| path.contains("?namespace=shop%2Fa&") && !path.contains("time=1"))
    );

    thanos.warn(STORE_IS_AWAY);
    let mut drill = held(&cluster, &checks, "partial");
    finish(&cluster);
    assert_says(&drill.exits(4), &["answered only in part", "10.128.2.9"]);
    assert_eq!(drill.checks_not_passed(), ["alerts: inconclusive", "errors: inconclusive"]);

    let mut drill = held(&cluster, &checks, "breach");
    prometheus.break_target();
    drill.until("the alert fires", |drill| drill.said().contains("ShopDown"));
    finish(&cluster);
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), ["alerts: fail", "errors: fail"]);
}

#[test]
#[ignore = "needs a control plane"]
fn alerts_need_a_rule_that_is_evaluated_before_and_all_through_the_round() {
    let cluster = Cluster::plain();
    let prometheus = Prometheus::start();
    let mut drill = held(&cluster, &prometheus.checks(), "lapse");
    prometheus.load_rules(&["Watchdog"]);
    drill.until("the lapse is seen", |drill| {
        drill.file("journal.jsonl").contains("evaluates no rule")
    });
    prometheus.load_rules(&["Watchdog", "ShopDown"]);
    finish(&cluster);
    drill.exits(4);
    assert_eq!(drill.checks_not_passed(), ["alerts: inconclusive"]);

    // A Thanos that shows no rules still has the alert that always fires.
    let thanos = Thanos::before(&prometheus);
    thanos.hide_rules();
    let mut drill = held(&cluster, &prometheus.checks_at(&thanos.address), "hidden");
    finish(&cluster);
    drill.exits(0);

    cluster.merge(&format!("{MAPS}/held"), json!({"data": {"version": "1"}}));
    let drill = fs::read_to_string(cluster.folder.path().join("drill.yaml")).unwrap();
    prometheus.load_rules(&[]);
    until("the last alert is stale", || {
        !prometheus.get("/api/v1/query?query=ALERTS").contains("Watchdog")
    });
    for address in [&thanos.address, &prometheus.address] {
        cluster.write("drill.yaml", drill.replace(&thanos.address, address));
        assert_says(&cluster.exits(3, RUN), &["check alerts cannot pass", "evaluates no rule"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn pods_that_the_undo_takes_to_a_third_version_are_not_back() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let kubectl = cluster.server.dir.join("bin/kubectl");
    let set = |image: &str| {
        json!([
            kubectl,
            "--cache-dir=cache",
            "-n",
            workload.namespace,
            "set",
            "image",
            "deployment/app",
            format!("app={image}")
        ])
    };
    let entry = json!({"kind": "Pod", "namespace": workload.namespace, "updated": "self.spec.containers[1].image.endsWith(':2')"});
    for (back, code) in [(OLD, 0), ("registry.example/app:3", 1)] {
        let command = json!({"run": set(NEW), "undo": set(back)});
        let timeout = if code == 0 { "1m" } else { "10s" };
        let upgrade =
            json!({"command": command, "track": [entry], "settle": "1s", "timeout": timeout});
        cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\nrollback: {{at: 100%}}\n")]);
        let mut drill = cluster.start(&format!("run drill.yaml --yes --out out-{code}"));
        drill.exits(code);
        workload.assert_runs(back, PODS);
        assert_eq!(
            drill.failures().contains("is registry.example/app:3, and was registry.example/app:1"),
            code == 1
        );
    }
}

/// Judging them all once would take longer than the test waits.
#[test]
#[ignore = "needs a control plane"]
fn the_rollback_does_not_wait_for_a_costly_healthy_on_objects_that_have_grown() {
    let cluster = Cluster::plain();
    cluster.add_namespace("costly");
    let maps = "/api/v1/namespaces/costly/configmaps";
    let names = Vec::from_iter((0..200).map(|number| format!("load-{number}")));
    for (name, role) in
        names.iter().map(|name| (&**name, "load")).chain([("a", "part"), ("b", "part")])
    {
        let metadata = json!({"name": name, "labels": {"role": role}});
        cluster.ok(
            "POST",
            maps,
            json!({"metadata": metadata, "data": {"version": "1", "items": "1"}}),
        );
    }
    let healthy =
        "[self.data.items.split(',')].all(l, l.all(a, l.all(b, (a + b).matches('^[0-9]{1,40}$'))))";
    let track = json!([
        {"kind": "ConfigMap", "namespace": "costly", "selector": "role=load", "healthy": healthy},
        {"kind": "ConfigMap", "namespace": "costly", "selector": "role=part", "healthy": "has(self.data)", "updated": "self.data.version == '2'"},
    ]);
    let upgrade =
        json!({"command": {"run": ["true"], "undo": ["true"]}, "track": track, "settle": "1s"});
    cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\n"), AT_HALF]);
    let mut drill = cluster.start(RUN);
    drill.records(1, "requested");
    let set = |name: &str, data| cluster.merge(&format!("{maps}/{name}"), json!({"data": data}));
    for name in &names {
        set(name, json!({"items": vec!["12"; 170].join(",")}));
    }
    set("a", json!({"version": "2"}));
    drill.records(2, "requested");
    set("a", json!({"version": "1"}));
    for name in &names {
        set(name, json!({"items": "1"}));
    }
    drill.exits(0);
    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
}
