//! `upheaval status --from`.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::place::{stdout, upheaval, write};
use crate::report_story::{HOSTILE, Story, assert_inert};

/// As text and as JSON.
fn status(from: &Path) -> (String, Value) {
    let [text, json] = ["text", "json"].map(|format| {
        let output = upheaval(&["status", "--from", from.to_str().unwrap(), "-o", format]);
        assert!(output.status.success(), "{output:?}");
        assert_inert(&stdout(&output));
        stdout(&output)
    });
    (text, serde_json::from_str(&json).unwrap())
}

fn status_of(objects: &[Value]) -> (String, Value) {
    let folder = tempdir().unwrap();
    status(&write(folder.path(), "objects.json", json!(objects).to_string()))
}

fn version() -> Value {
    let history =
        json!([{"state": "Partial", "version": "2"}, {"state": "Completed", "version": "1"}]);
    json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "metadata": {"name": "version"},
        "status": {"desired": {"version": "2"}, "history": history}})
}

fn operator(name: &str, version: &str, degraded: Option<&str>) -> Value {
    let status = if degraded.is_some() { "True" } else { "False" };
    let conditions = json!([{"type": "Available", "status": "True"},
        {"type": "Degraded", "status": status, "message": degraded}]);
    json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": name},
        "status": {"versions": [{"name": "operator", "version": version}], "conditions": conditions}})
}

fn masters() -> Vec<Value> {
    let master = |index| {
        json!({"apiVersion": "v1", "kind": "Node",
            "metadata": {"name": format!("master-{index}"), "labels": {"node-role.kubernetes.io/master": ""}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": "a"}}})
    };
    (0..3).map(master).collect()
}

fn holds(status: &Value) -> Vec<Option<&str>> {
    status["masters"].as_array().unwrap().iter().map(|it| it["hold"]["reason"].as_str()).collect()
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn every_dump_of_a_real_cluster_gives_its_known_counts() {
    let dumps = Path::new(&std::env::var("UPHEAVAL_TEST_DATA").unwrap()).join("dumps");
    let known = [
        ("not-upgrading", Some((33, 33)), 0, 0),
        ("4.15.0-ec2-early", Some((1, 33)), 0, 0),
        ("4.16.0-single-node", Some((2, 33)), 0, 1),
        ("4.14.1-paused-worker-pool", Some((4, 33)), 0, 0),
        ("4.16.0-compact", Some((30, 33)), 0, 0),
        ("4.14.1-degraded", Some((32, 33)), 1, 4),
        ("4.16.0-drain-blocked", Some((36, 36)), 0, 1),
        ("to-multi-arch", None, 0, 0),
    ];
    assert_eq!(dumps.read_dir().unwrap().count(), known.len());
    for (dump, progress, unavailable, degraded) in known {
        let (text, status) = status(&dumps.join(dump));
        let expected = progress.map(|(updated, total)| json!({"updated": updated, "total": total}));
        assert_eq!(status["progress"], json!(expected), "{dump}");
        let operators = status["operators"].as_array().unwrap();
        let with = |key: &str, value: bool| operators.iter().filter(|it| it[key] == value).count();
        assert_eq!((with("available", false), with("degraded", true)), (unavailable, degraded));
        let count =
            progress.map_or("no percentage".into(), |(n, total)| format!("{n} of {total} updated"));
        let health = format!("{unavailable} unavailable, {degraded} degraded");
        assert!(text.lines().any(|line| line.contains(&count) && line.contains(&health)), "{text}");
    }
}

#[test]
fn it_names_what_the_upgrade_waits_for_in_plain_text() {
    let operators = [
        operator("etcd", "2", None),
        operator("dns", "1", Some(HOSTILE)),
        operator("vendor", "9", None),
    ];
    let (text, status) = status_of(&[&operators[..], &[version()]].concat());
    assert_eq!(status["progress"], json!({"updated": 1, "total": 2}));
    assert_eq!(status["operators"][0]["message"], HOSTILE);
    assert!(text.starts_with("Moving from 1 to 2\n"), "{text}");
    assert!(text.contains("Pending     dns is not at the expected version"), "{text}");
    assert!(text.contains("last-word") && text.contains("9 (not counted)"), "{text}");
}

#[test]
fn it_shows_what_it_can_and_says_which_kinds_are_missing() {
    let (text, status) = status_of(&[operator("dns", "1", Some("no pods"))]);
    assert_eq!(status["progress"], Value::Null);
    assert!(text.contains("no pods"), "{text}");
    for missing in ["the ClusterVersion", "the nodes"] {
        assert!(status["unknown"].as_array().unwrap().contains(&json!(missing)), "{status}");
    }
}

#[test]
fn it_says_whether_a_master_could_be_rebooted_and_why_not() {
    let mut objects = masters();
    assert_eq!(holds(&status_of(&objects).1), [None; 3]);
    objects[1]["spec"] = json!({"unschedulable": true});
    let (text, status) = status_of(&objects);
    assert_eq!(holds(&status), [Some("master-down"); 3]);
    assert!(text.contains("master master-1 is cordoned"), "{text}");
}

#[test]
fn the_drill_under_way_is_shown_and_its_reboot_counts_as_a_node_that_is_down() {
    let entries = Story::new(None).begin(50, false).start_reboot("a").entries.clone();
    let checkpoint = json!({"format": 1, "writer": "runner", "seq": 9, "entries": entries});
    let mut objects = masters();
    objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "upheaval", "name": "upheaval-checkpoint"},
        "data": {"checkpoint.json": checkpoint.to_string()}}));
    let (text, status) = status_of(&objects);
    assert_eq!([&status["drill"]["name"], &status["drill"]["phase"]], ["story", "upgrading"]);
    assert_eq!(holds(&status), [Some("reboot-unfinished"); 3]);
    assert!(text.contains("rebooting master-0"), "{text}");
}

#[test]
fn files_with_nothing_to_report_on_are_an_error() {
    let folder = tempdir().unwrap();
    write(folder.path(), "secret.yaml", "apiVersion: v1\nkind: Secret\n");
    for path in [folder.path().to_owned(), folder.path().join("absent")] {
        let output = upheaval(&["status", "--from", path.to_str().unwrap()]);
        assert_eq!((output.status.code(), stdout(&output).as_str()), (Some(2), ""));
    }
}
