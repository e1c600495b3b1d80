//! Routes, controls, webhooks and the drill's own ClusterOperator.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::lab::*;

/// The body of a 200.
#[track_caller]
fn fetch(address: &str, path: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{path}: {reply}");
    reply.split_once("\r\n\r\n").unwrap().1.to_owned()
}

#[test]
#[ignore = "needs a control plane"]
fn live_metrics_pass_promtool_and_healthz_stays_up_while_the_api_is_down() {
    let cluster = Cluster::openshift();
    let (relay, address) = (Relay::before(&cluster), free_address());
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(&format!("{RELAYED} --listen {address}"));
    drill.records(1, "reboot ended");
    relay.set(Mode::Cut);
    drill.records(2, "outageBegan");
    assert_eq!(fetch(&address, "/healthz"), "ok\n");
    assert_says(&fetch(&address, "/"), &["<html", "master-"]);
    let metrics = fetch(&address, "/metrics");
    assert_says(&metrics, &["upheaval_rounds_total{", r#"outcome="confirmed"} 1"#]);
    let scraped = File::open(cluster.write("metrics", metrics)).unwrap();
    let promtool = cluster.server.dir.join("bin/promtool");
    succeed(Command::new(promtool).args(["check", "metrics"]).stdin(scraped));
}

#[test]
#[ignore = "needs a control plane"]
fn pause_holds_reboots_across_a_restart_and_abort_rolls_back_at_once() {
    let cluster = Cluster::openshift();
    assert_says(&cluster.exits(3, "pause"), &["no drill is under way"]);
    cluster.drill(&[PLAIN_UPGRADE, ONE_REBOOT]);
    cluster.gate.hold(&[VERSION, AT_24_PERCENT]);
    let mut drill = cluster.start(RUN);
    drill.records(1, "requested");
    cluster.exits(0, "pause");
    drill.records(1, "paused");
    drill.kill();

    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(RUN);
    drill.until("it holds", |it| each(&it.entries("hold"), "/reason").contains(&"paused"));
    cluster.gate.until_reached();
    assert!(drill.entries("reboot requested").is_empty());
    cluster.exits(0, "unpause");
    assert_eq!(drill.records(1, "reboot ended")["outcome"], "confirmed");

    cluster.exits(0, "abort");
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(4);
    assert_eq!(drill.report()["verdict"], "inconclusive");
    assert_eq!(drill.round()["rollback"]["cause"], "abort");
    cluster.assert_went_there_and_back();
}

#[test]
#[ignore = "needs a control plane"]
fn webhooks_tell_of_start_rollback_and_verdict_whatever_other_receivers_do() {
    const SECRET: &str = "T0/B0/hook-secret";
    let cluster = Cluster::openshift();
    let [json, slack] = [(); 2].map(|()| Site::start(None, |_| (200, "ok")));
    let rude = Site::start(None, |_| (404, SECRET));
    let slow = Site::start(None, |_| {
        loop {
            thread::park()
        }
    });
    let dead = format!("http://{}", free_address());
    let urls =
        [&slow.url, &dead, &rude.url, &json.url, &slack.url].map(|url| format!("{url}/{SECRET}"));
    let names = ["SLOW", "DEAD", "RUDE", "JSON", "SLACK"];
    let variables: Vec<_> = names.into_iter().zip(urls.iter().map(String::as_str)).collect();
    let notify = "notify: [{urlFrom: SLOW}, {urlFrom: DEAD}, {urlFrom: RUDE}, {urlFrom: JSON}, \
                  {urlFrom: SLACK, format: slack}]\n";
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, notify]);
    cluster.gate.hold_past_half();
    let mut drill = cluster.start_with(RUN, &variables);
    drill.records(1, "requested");
    drill.until("the slow one is called", |_| !slow.visits().is_empty());
    assert!(!drill.said().contains("SLOW could not"), "the request waited for the receiver");
    drill.records(2, "requested");
    cluster.gate.open();
    let said = drill.exits(0);

    let bodies = |site: &Site| -> Vec<Value> {
        assert!(site.visits().iter().all(|it| it.head.starts_with(&format!("POST /{SECRET} "))));
        site.visits().iter().map(|visit| serde_json::from_str(&visit.body).unwrap()).collect()
    };
    assert_eq!(each(&bodies(&json), "/event"), ["start", "rollback", "verdict"]);
    assert_eq!(each(&bodies(&json), "/verdict"), ["", "", "pass"]);
    let posts = bodies(&slack);
    assert_eq!(posts.len(), 3);
    assert_says(text(&posts[2]["text"]), &["upheaval drill test", "pass"]);
    assert_says(&said, &["DEAD could not be reached", "RUDE answered 404"]);
    cluster.assert_keeps_secret(&said, "hook-secret");
}

#[test]
#[ignore = "needs a control plane"]
fn the_drills_own_operator_is_kept_true_is_not_counted_and_goes_at_the_end() {
    const LONG_AGO: &str = "2020-01-01T00:00:00Z";
    let cluster = Cluster::openshift();
    let path = format!("{OPERATORS}/upheaval/status");
    let condition = |kind, status| json!({"type": kind, "status": status, "reason": "Old", "message": "old", "lastTransitionTime": LONG_AGO});
    let stale = json!({"status": {
        "conditions": [condition("Available", "True"), condition("Degraded", "True"), condition("Odd", "True")],
        "versions": [{"name": "operator", "version": "4.20.1"}, {"name": "operand", "version": "1"}],
        "relatedObjects": [{"group": "", "resource": "secrets", "name": "old"}],
        "extension": {"old": true},
    }});
    cluster.ok(
        "POST",
        OPERATORS,
        json!({
            "apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator",
            "metadata": {"name": "upheaval"}, "spec": {},
        }),
    );
    cluster.merge(&path, stale);
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, "publishOperator: true\n"]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start_with(RUN, &[("RELEASE_VERSION", "4.20.2")]);
    let versions = json!([{"name": "operator", "version": "4.20.2"}]);
    let is_true =
        |_: &Process| cluster.exists(&path) && cluster.get(&path)["status"]["versions"] == versions;
    drill.until("it is put right", is_true);

    let mut status = cluster.get(&path)["status"].take();
    let conditions = status["conditions"].take();
    let conditions = items(&conditions);
    assert_eq!(each(conditions, "/type"), ["Available", "Degraded", "Progressing", "Upgradeable"]);
    assert_eq!(each(conditions, "/status"), ["True", "False", "False", "True"]);
    assert_eq!(each(conditions, "/reason"), ["AsExpected"; 4]);
    assert_eq!(each(conditions, "/message"), [""; 4]);
    let unmoved: Vec<_> =
        conditions.iter().map(|it| it["lastTransitionTime"] == LONG_AGO).collect();
    assert_eq!(unmoved, [true, false, false, false]);
    status.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let related = json!([{"group": "", "resource": "namespaces", "name": "upheaval"}]);
    assert_eq!(status, json!({"versions": versions, "relatedObjects": related}));

    cluster.ok("DELETE", &format!("{OPERATORS}/upheaval"), json!({}));
    drill.until("it is made again", is_true);
    cluster.gate.hold_past_half();
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    let progress = drill.entries("progress");
    assert!(progress[0]["updated"] == 0 && progress.iter().all(|it| it["total"] == 33));
    let mut writes = cluster.writes();
    writes.retain(|call| call["objectRef"]["resource"] == "clusteroperators");
    assert_eq!(each(&writes, "/verb"), ["update", "create", "update", "delete"]);
    cluster.assert_went_there_and_back();
}
