//! What a drill keeps in the cluster, and what it leaves there: a patch's record and old values, and the
//! request in a ClusterVersion.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use regex::{Captures, Regex};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::*;
use crate::patch::{APPLY, DRILL, MAIN, MANIFEST, MEMBERS, owners, reconcile, with_database};

const SECRET: &str = "/api/v1/namespaces/upheaval/secrets/upheaval-old-values";
const CHECKPOINT: &str = "/api/v1/namespaces/upheaval/configmaps/upheaval-checkpoint";
const ELSEWHERE: &str = "run drill.yaml --yes --out elsewhere";

/// No rule of redaction knows these by their name or their shape.
const OLD_SECRET: &str = "old-Zq7w";
const NEW_SECRET: &str = "new-Kx3v";

fn drill_with(merge: &str) -> String {
    DRILL.replace(r#"{spec: {version: "16.4", tuning: {workers: 8}, legacy: null}}"#, merge)
}

/// `main` has a block with a secret, of which two field managers own a part each.
fn with_secret_block() -> Cluster {
    let cluster = with_database();
    let block = format!("size: 4, tuning: {{login: {{phrase: {OLD_SECRET}}}}}");
    cluster.write("main.yaml", format!("---\n{}", MANIFEST.replace("size: 4", &block)));
    cluster.kubectl(APPLY);
    cluster.kubectl(r#"patch database main --type merge --field-manager dba -p {"spec":{"tuning":{"login":{"user":"shop"}}}}"#);
    cluster
}

fn report_version(cluster: &Cluster, version: &str, members: &[&str]) {
    for member in members {
        let status = MAIN.replace("main", &format!("{member}/status"));
        cluster.merge(&status, json!({"status": {"version": version}}));
    }
}

/// Stops the process once it has made its `nth` request.
fn stop_after_request(drill: &mut Process, nth: usize) -> String {
    drill.records(nth, "accepted");
    drill.signal(Signal::TERM);
    drill.exits(143)
}

/// Leaves the checkpoint as a process does that is killed before it can store this event.
fn forget_from(cluster: &Cluster, event: &str) {
    let stored = cluster.get(CHECKPOINT);
    let mut checkpoint: Value =
        serde_json::from_str(text(&stored["data"]["checkpoint.json"])).unwrap();
    let entries = checkpoint["entries"].as_array_mut().unwrap();
    entries.truncate(entries.iter().position(|entry| entry["event"] == event).unwrap());
    checkpoint["seq"] = entries.last().unwrap()["seq"].clone();
    cluster.merge(CHECKPOINT, json!({"data": {"checkpoint.json": checkpoint.to_string()}}));
}

/// Only the patched object and our Secret were sent these values.
#[track_caller]
fn assert_values_are_nowhere_else(cluster: &Cluster, said: &str) {
    let mut calls = cluster.writes();
    calls.retain(|call| call["objectRef"]["resource"] != "secrets");
    for call in calls.iter_mut().filter(|call| call["objectRef"]["resource"] == "databases") {
        *call = call["requestObject"]["metadata"].take();
    }
    let mut grep = Command::new("grep");
    grep.args(["-r", "", ".", "--exclude=main.yaml", "--exclude=drill.yaml"]);
    let files = succeed(grep.current_dir(&cluster.folder));
    for place in [said, &files, &Value::from(calls).to_string()] {
        let leaks = |line: &&str| line.contains(OLD_SECRET) || line.contains(NEW_SECRET);
        assert_eq!(place.lines().find(leaks), None);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn an_operator_that_copies_annotations_to_its_pods_restarts_none_for_our_record() {
    let cluster = with_database();
    let workload = cluster.workload(Kind::Rolling);
    let operate = || {
        let main = cluster.get(MAIN);
        let image = if main["spec"]["version"] == "16.4" { NEW } else { OLD };
        let mut deployment = cluster.get(&workload.path);
        let template = &mut deployment["spec"]["template"];
        template["metadata"]["annotations"] = main["metadata"]["annotations"].clone();
        template["spec"]["containers"][1]["image"] = image.into();
        cluster.merge(&workload.path, json!({"spec": {"template": template}}));
    };
    let head = &DRILL[..DRILL.find("  track:").unwrap()];
    let track = format!("  track: [{{kind: Deployment, namespace: {}}}]\n", workload.namespace);
    cluster.drill(&[head, &track, "  settle: 1s\n", AT_HALF]);
    workload.ration(NEW, PODS / 2);
    let mut drill = cluster.start(RUN);
    drill.until("the rollback is requested", |drill| {
        operate();
        drill.entries("requested").len() == 2
    });
    operate();
    cluster.gate.open();
    drill.exits(0);

    operate();
    workload.assert_is_as_it_was();
    let sets = format!("/apis/apps/v1/namespaces/{}/replicasets", workload.namespace);
    assert_eq!(cluster.list(&sets).len(), 2, "there was a template besides the old and the new");
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn the_record_on_a_workload_reaches_no_pod_and_its_removal_replaces_none() {
    let cluster = Cluster::plain();
    let workloads =
        [Kind::Rolling, Kind::StatefulSet, Kind::DaemonSet].map(|kind| cluster.workload(kind));
    let entries = String::from_iter(workloads.iter().map(|workload| workload.entry(TO_NEW)));
    cluster.drill(&[WORKLOAD_DRILL, &entries]);
    let pods = || Vec::from_iter(workloads.iter().flat_map(Workload::pods));
    let mut drill = cluster.start(RUN);
    drill.records(1, "reached");
    let upgraded = pods();
    drill.exits(0);
    until("the controllers have seen the clean-up", || {
        workloads.iter().all(Workload::kubectl_says_done)
    });
    assert_eq!(each(&pods(), "/metadata/uid"), each(&upgraded, "/metadata/uid"));
    assert!(!Value::from(upgraded).to_string().contains("upheaval.dev/"));
}

#[test]
#[ignore = "needs a control plane"]
fn each_request_is_made_once_when_only_the_object_records_it_and_its_values_stay_secret() {
    let added = format!("{{spec: {{tuning: {{phrase: {NEW_SECRET}}}}}}}");
    // The first upgrade only removes a field, and so does the second's rollback.
    for merge in ["{spec: {tuning: {login: null}}}", &added] {
        let cluster = with_secret_block();
        let before = cluster.get(MAIN);
        cluster.drill(&[&drill_with(merge), AT_HALF]);
        let mut said = stop_after_request(&mut cluster.start(RUN), 1);
        forget_from(&cluster, "requested");

        let mut second = cluster.start(ELSEWHERE);
        second.records(1, "accepted");
        report_version(&cluster, "16.4", &MEMBERS[..2]);
        said += &stop_after_request(&mut second, 2);
        assert_eq!(cluster.get(MAIN)["spec"], before["spec"]);
        forget_from(&cluster, "rollbackDue");

        let mut third = cluster.start("run drill.yaml --yes --out third");
        third.records(2, "requested");
        report_version(&cluster, "16.3", &MEMBERS);
        said += &third.exits(0);
        assert_eq!(third.round()["rollback"]["actualPercent"].as_f64(), Some(50.0));
        assert_eq!(cluster.requests().len(), 2);
        assert_eq!(owners(&cluster.get(MAIN)), owners(&before));
        assert_values_are_nowhere_else(&cluster, &said);
        cluster.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_values_are_the_record_where_a_webhook_strips_field_managers() {
    let cluster = with_secret_block();
    let site = Site::start(Some(&cluster.server), |visit| {
        let mut review: Value = serde_json::from_str(&visit.body).unwrap();
        let patch = json!([{"op": "add", "path": "/metadata/managedFields", "value": []}]);
        review["response"] = json!({
            "uid": review["request"].take()["uid"], "allowed": true, "patchType": "JSONPatch",
            "patch": BASE64_STANDARD.encode(patch.to_string()),
        });
        (200, review.to_string().leak())
    });
    let hook = json!({
        "name": "strip.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": site.url, "caBundle": BASE64_STANDARD.encode(cluster.server.read("pki/ca.crt"))},
        "objectSelector": {"matchLabels": {"strip": "yes"}},
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["databases"]}],
    });
    let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    cluster.ok("POST", hooks, json!({"metadata": {"name": "strip"}, "webhooks": [hook]}));
    let label = json!({"metadata": {"labels": {"strip": "yes"}}});
    until("the webhook is in force", || owners(&cluster.merge(MAIN, label.clone())).is_empty());
    let before = cluster.get(MAIN);

    cluster.drill(&[&drill_with("{spec: {versoin: '16.4'}}")]);
    assert_says(&cluster.exits(3, "run drill.yaml --yes --out typo"), &["spec.versoin"]);

    cluster.drill(&[&drill_with("{spec: {tuning: null}}"), AT_HALF]);
    stop_after_request(&mut cluster.start(RUN), 1);
    forget_from(&cluster, "requested");
    let mut drill = cluster.start(ELSEWHERE);
    drill.records(1, "accepted");
    report_version(&cluster, "16.4", &MEMBERS[..2]);
    drill.records(2, "requested");
    report_version(&cluster, "16.3", &MEMBERS);
    drill.exits(0);
    assert_eq!(cluster.get(MAIN)["spec"], before["spec"]);
    assert_eq!(cluster.requests().len(), 2);
}

#[test]
#[ignore = "needs a control plane"]
fn no_value_is_quoted_when_someone_else_changes_it_or_the_server_refuses_it() {
    let cluster = with_secret_block();
    let refused = format!("{{spec: {{mode: {NEW_SECRET}}}}}");
    cluster.drill(&[&drill_with(&refused)]);
    let mut said = cluster.exits(3, ELSEWHERE);
    assert_says(&said, &["spec.mode: Unsupported value"]);

    let merge = format!("{{spec: {{tuning: {{login: {{phrase: {NEW_SECRET}}}}}}}}}");
    cluster.drill(&[&drill_with(&merge), AT_HALF]);
    let mut drill = cluster.start(RUN);
    drill.records(1, "accepted");
    cluster.kubectl(&format!("{APPLY} --force-conflicts"));
    said += &drill.exits(1);
    assert_says(&drill.failures(), &["field manager gitops changed spec.tuning.login.phrase"]);
    assert_eq!(cluster.requests().len(), 1);
    assert_values_are_nowhere_else(&cluster, &said);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn cleanup_keeps_the_only_copy_of_the_old_values_until_its_own_advice_has_been_followed() {
    let cluster = with_secret_block();
    let before = cluster.get(MAIN);
    cluster.drill(&[&drill_with("{spec: {version: '16.4', tuning: null}}"), AT_HALF]);
    stop_after_request(&mut cluster.start(RUN), 1);
    // The Secret alone says which object was patched.
    cluster.ok("DELETE", CHECKPOINT, json!({}));
    let said = cluster.exits(0, "cleanup");
    assert_says(&said, &["removed our field manager of Database/main in default"]);
    let advice = "Database/default/main was not rolled back";
    assert_says(&cluster.exits(0, "cleanup"), &[advice]);
    cluster.drill(&[&drill_with("{spec: {size: 5}}")]);
    assert_says(&cluster.exits(3, ELSEWHERE), &[advice]);

    let command = said.split('`').find(|part| part.starts_with("kubectl get")).unwrap();
    let path = format!("{}:/usr/bin:/bin", cluster.server.dir.join("bin").display());
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env_clear().env("PATH", path).env("HOME", &cluster.server.dir);
    succeed(shell.env("KUBECONFIG", cluster.server.dir.join("admin.kubeconfig")));
    assert_eq!(cluster.get(MAIN)["spec"], before["spec"]);
    assert_says(&cluster.exits(0, "cleanup"), &["removed secrets/upheaval-old-values"]);
    assert!(!cluster.exists(SECRET));
    assert_values_are_nowhere_else(&cluster, &said);
}

#[test]
#[ignore = "needs a control plane"]
fn a_later_round_still_knows_the_first_owners() {
    let cluster = with_secret_block();
    let before = cluster.get(MAIN);
    let repeat = "repeat: {times: 2, pause: 0s}";
    cluster.drill(&[&drill_with("{spec: {version: '16.4', tuning: null}}"), AT_HALF, repeat]);
    let mut drill = cluster.start(RUN);
    for _ in 0..2 {
        reconcile(&cluster, "16.4", &MEMBERS[..2]);
        reconcile(&cluster, "16.3", &MEMBERS);
    }
    drill.exits(0);
    assert_eq!(owners(&cluster.get(MAIN)), owners(&before));
    let manifest = fs::read_to_string(cluster.folder.path().join("main.yaml")).unwrap();
    cluster.write("main.yaml", manifest.replace("16.3", "17").replace(OLD_SECRET, "next"));
    cluster.kubectl(APPLY);
}

/// A file of the sample, as if it had been written on this cluster a moment ago.
fn sample_of_format_2(cluster: &Cluster, name: &str) -> String {
    let read =
        |name| fs::read_to_string(format!("{ROOT}/tests/samples/format-2/patch/{name}")).unwrap();
    let journal = read("journal.jsonl");
    let entries = Vec::from_iter(journal.lines().map(|line| line.parse::<Value>().unwrap()));
    let request = entries.iter().find(|entry| entry["event"] == "requested").unwrap();
    let created =
        |object: &Value| text(&object["metadata"]["creationTimestamp"]).parse::<Timestamp>();
    let main = cluster.get(MAIN);
    let ended: Timestamp = text(&entries.last().unwrap()["at"]).parse().unwrap();
    let shift = created(&main).unwrap().duration_since(ended);
    let times = Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
    let shifted = |time: &Captures| (time[0].parse::<Timestamp>().unwrap() + shift).to_string();
    let system = cluster.get("/api/v1/namespaces/kube-system");
    let based_on = Regex::new(r#"(basedOn\\*":\\*")\d+"#).unwrap();
    let sample = times
        .replace_all(&read(name), shifted)
        .replace(text(&entries[0]["clusterId"]), text(&system["metadata"]["uid"]))
        .replace(text(&entries[0]["server"]), &cluster.server.read("url"))
        .replace(text(&request["objectUid"]), text(&main["metadata"]["uid"]));
    based_on.replace_all(&sample, "${1}1").into_owned()
}

#[test]
#[ignore = "needs a control plane"]
fn a_patch_of_format_2_is_resumed_and_rolled_back_from_the_folder_and_from_the_checkpoint() {
    for from_checkpoint in [false, true] {
        let cluster = with_database();
        let before = cluster.get(MAIN);
        let sample = |name| sample_of_format_2(&cluster, name);
        cluster.add_namespace("upheaval");
        cluster.write("drill.yaml", sample("drill.yaml"));
        let data = json!({"checkpoint.json": sample("checkpoint.json")});
        let checkpoint = json!({"metadata": {"name": "upheaval-checkpoint"}, "data": data});
        cluster.ok("POST", &format!("{HOME}/configmaps"), checkpoint);
        cluster.merge(
            &format!("{MAIN}?fieldManager=upheaval"),
            sample("request.json").parse().unwrap(),
        );
        if !from_checkpoint {
            fs::create_dir(cluster.folder.path().join("out")).unwrap();
            cluster.write("out/journal.jsonl", sample("journal.jsonl"));
        }
        let mut drill = cluster.start(RUN);
        assert_eq!(drill.records(1, "resumed")["fromCheckpoint"], from_checkpoint);
        reconcile(&cluster, "16.4", &MEMBERS[..2]);
        drill.records(2, "requested");
        // An operator that had copied the annotation is back at its first template with the rollback.
        assert_eq!(cluster.get(MAIN)["metadata"]["annotations"], Value::Null);
        reconcile(&cluster, "16.3", &MEMBERS);
        drill.exits(0);
        let after = cluster.get(MAIN);
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(owners(&after), owners(&before));
        assert_eq!(cluster.requests().len(), 1);
        cluster.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn force_stays_until_the_release_has_completed_and_the_next_upgrade_is_verified() {
    let cluster = Cluster::openshift();
    let asked = || cluster.get(CLUSTER_VERSION)["spec"]["desiredUpdate"].take();
    let latest = || cluster.get(CLUSTER_VERSION)["status"]["history"][0].take();
    cluster.drill(&["name: test\nupgrade: {to: 4.20.2, force: true, settle: 1s}\n"]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    stop_after_request(&mut cluster.start(RUN), 1);
    assert_says(&cluster.exits(0, "cleanup"), &["4.20.2 has not completed", "`force: true`"]);
    assert_eq!(asked()["force"], true);

    cluster.gate.open();
    until("the release has completed", || latest()["state"] == "Completed");
    assert_says(&cluster.exits(0, "cleanup"), &["removed our request in spec.desiredUpdate"]);
    let image = format!("registry.example/release@sha256:{}", "c".repeat(64));
    cluster.merge(CLUSTER_VERSION, json!({"spec": {"desiredUpdate": {"image": image}}}));
    assert_eq!(asked(), json!({"image": image}));
}

#[test]
#[ignore = "needs a control plane"]
fn cleanup_clears_our_force_beside_someone_elses_release_and_leaves_their_own() {
    for their_force in [false, true] {
        let cluster = Cluster::openshift();
        let running = cluster.get(CLUSTER_VERSION)["status"]["desired"].take();
        let ask = |manager: &str, update: Value| {
            let path = format!("{CLUSTER_VERSION}?fieldManager={manager}");
            cluster.merge(&path, json!({"spec": {"desiredUpdate": update}}));
        };
        ask(if their_force { "admin" } else { "upheaval" }, json!({"force": true}));
        ask("admin", json!({"image": running["image"]}));
        cluster.exits(0, "cleanup");
        let left = cluster.get(CLUSTER_VERSION)["spec"]["desiredUpdate"].take();
        assert_eq!(left["image"], running["image"]);
        assert_eq!(left["force"] == true, their_force);
    }
}
