//! Plants secrets in every input of the built binary, and searches all that it writes, prints or sends.
//!
//! `UPHEAVAL_SECRET_SEED` picks other values and spellings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::*;
use crate::planted_secrets::Planter;

const WIDGETS: &str = "/apis/secrets.example/v1/namespaces/planted/widgets";
const PODS_OF_APP: &str = "/api/v1/namespaces/planted/pods";
const TRACK_WIDGET: &str =
    "apiVersion: secrets.example/v1, kind: Widget, namespace: planted, name: db";

fn planter(test: u64) -> Planter {
    let seed = std::env::var("UPHEAVAL_SECRET_SEED").map_or(1, |seed| seed.parse().unwrap());
    Planter::new(100 * seed + test)
}

/// The log, every file of the run, and all that it has written to the cluster.
fn outputs(cluster: &Cluster, drill: &Process) -> String {
    let files = Command::new("grep").args(["-r", ""]).arg(&drill.out).output().unwrap().stdout;
    let ours = ["configmaps", "events"].map(|kind| cluster.list(&format!("{HOME}/{kind}")));
    let writes =
        Vec::from_iter(cluster.audit().into_iter().map(|mut call| call["requestObject"].take()));
    format!("{}\n{}\n{}", drill.said(), String::from_utf8_lossy(&files), json!([ours, writes]))
}

/// A command that prints what this input says. Its arguments hold none of that.
fn printing(cluster: &Cluster, planter: &mut Planter, input: &str, then: &str) -> Value {
    cluster.write(input, planter.text(input) + "\n");
    json!(["sh", "-c", format!("cat {input} {then}")])
}

fn add_widget(cluster: &Cluster, widget: Value) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "secrets.example", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    if !cluster.exists(&format!("{definitions}/widgets.secrets.example")) {
        cluster.ok(
            "POST",
            definitions,
            json!({"metadata": {"name": "widgets.secrets.example"}, "spec": spec}),
        );
    }
    cluster.add_namespace("planted");
    until("widgets are served", || cluster.exists(WIDGETS));
    cluster.ok("DELETE", WIDGETS, json!({}));
    let mut whole = json!({
        "apiVersion": "secrets.example/v1", "kind": "Widget", "metadata": {"name": "db"},
        "status": {"version": "1", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    json_patch::merge(&mut whole, &widget);
    cluster.ok("POST", WIDGETS, whole);
}

/// A Deployment of one pod, on a node whose kubelet is `kubelet`. Returns the path of the pod's status.
fn add_pod(cluster: &Cluster, planter: &mut Planter, kubelet: &Site, mut env: Value) -> String {
    let port: u16 = kubelet.url.rsplit(':').next().unwrap().parse().unwrap();
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    });
    cluster.ok("POST", "/api/v1/nodes", json!({"metadata": {"name": "own"}, "status": status}));
    let mut unnamed = || planter.word("a field of the Deployment");
    env.as_array_mut().unwrap().push(json!({"name": "A", "value": unnamed()}));
    let container = json!({
        "name": "app", "image": OLD, "args": [unnamed()], "env": env,
        "lifecycle": {"preStop": {"httpGet": {"port": 80, "path": unnamed()}}},
    });
    let volume =
        json!({"name": "a", "csi": {"driver": "a.example", "volumeAttributes": {"a": unnamed()}}});
    let metadata =
        json!({"name": "app", "labels": {"app": "app"}, "annotations": {"a": unnamed()}});
    let pod = json!({"nodeName": "own", "tolerations": [{"operator": "Exists"}], "containers": [container], "volumes": [volume]});
    let spec = json!({"selector": {"matchLabels": {"app": "app"}}, "template": {"metadata": metadata, "spec": pod}});
    cluster.ok(
        "POST",
        "/apis/apps/v1/namespaces/planted/deployments",
        json!({"metadata": metadata, "spec": spec}),
    );
    until("there is a pod", || !cluster.list(PODS_OF_APP).is_empty());
    let status =
        format!("{PODS_OF_APP}/{}/status", text(&cluster.list(PODS_OF_APP)[0]["metadata"]["name"]));
    let ready = json!([{"type": "Ready", "status": "True"}]);
    cluster.merge(&status, json!({"status": {"phase": "Running", "conditions": ready}}));
    cluster.kubectl("-n planted rollout status deployment/app");
    status
}

/// Once the file `failing` exists, the query `errors` has a result, and `partial` gets a warning.
fn prometheus(cluster: &Cluster, label: String, warning: String) -> Site {
    let failing = cluster.folder.path().join("failing");
    Site::start(None, move |visit| {
        let series = json!([{"metric": {"detail": label}, "value": [1, "1"]}]);
        let asks = |query| visit.head.contains(&format!("query={query}"));
        let is_empty = asks("partial") || asks("errors") && !failing.exists();
        let result = if asks("time") {
            json!([1000, "1000"])
        } else if is_empty {
            json!([])
        } else {
            series
        };
        let warnings = Vec::from_iter((asks("partial") && failing.exists()).then_some(&warning));
        (
            200,
            json!({"status": "success", "data": {"result": result}, "warnings": warnings})
                .to_string()
                .leak(),
        )
    })
}

#[test]
#[ignore = "needs a control plane"]
fn a_failing_drill_keeps_no_secret_of_its_cluster_its_programs_or_its_environment() {
    let (cluster, planter) = (Cluster::plain(), &mut planter(1));
    let [password, in_url, bearer, other_user, argument] = [
        planter.value("the environment"),
        planter.word("a URL in the environment"),
        planter.word("tokenFrom"),
        planter.word("the kubeconfig"),
        planter.value("an argument"),
    ]
    .map(|value| planter.known(value));
    cluster.write("config", cluster.server.read("kubeconfig"));
    cluster
        .kubectl(&format!("--kubeconfig config config set-credentials other --token {other_user}"));

    let [in_spec, in_template] =
        ["a Widget's `env`", "the Deployment's `env`"].map(|place| planter.value(place));
    let env = |value| json!([{"name": "DB_PASSWORD", "value": value}]);
    let spec = json!({"a": planter.value("a Widget's spec"), "env": env(planter.known(in_spec))});
    let env = env(planter.known(in_template));
    add_widget(
        &cluster,
        json!({"spec": spec, "metadata": {"annotations": {"a": planter.value("an annotation")}}}),
    );
    // Nothing but the health rule reads this one.
    let of_add_on = planter.value("an add-on's `env`");
    let of_add_on = json!([{"name": "DB_PASSWORD", "value": planter.known(of_add_on)}]);
    let containers = json!([{"name": "app", "image": OLD, "env": of_add_on}]);
    let changes = json!({"template": {"spec": {"containers": containers}}});
    let _add_on = cluster.workload_in("kube-system", Kind::Rolling, "add-on", changes);
    let log = &*planter.text("log").leak();
    let kubelet = Site::start(Some(&cluster.server), move |_| (200, log));
    let pod_status = add_pod(&cluster, planter, &kubelet, env);
    let prometheus = prometheus(&cluster, planter.text("prometheus"), planter.text("warning"));
    let webhook = Site::start(None, |_| (200, ""));

    cluster.write("run", planter.text("run") + "\n");
    let run =
        json!(["sh", "-c", "until [ -e go ]; do sleep 0.1; done; cat run; exit 1", "-P", argument]);
    let collect = printing(&cluster, planter, "collector", "");
    let on_stdout = printing(&cluster, planter, "check-stdout", "; exit 1");
    let on_stderr = printing(&cluster, planter, "check-stderr", ">&2; exit 1");
    cluster.write("output", "the same");
    cluster.drill(&[&format!(
        "name: test
upgrade:
  command: {{run: {run}}}
  track:
    - {{{TRACK_WIDGET}, updated: self.status.version == \"2\"}}
    - {{kind: Deployment, namespace: planted}}
evidence: {{collect: {collect}}}
notify: [{{urlFrom: HOOK, on: [failure, verdict]}}]
prometheus: {{url: \"{}\", tokenFrom: FOR_PROMETHEUS}}
checks:
  - {{kind: command, name: stdout, run: {on_stdout}, when: after}}
  - {{kind: command, name: stderr, run: {on_stderr}, when: after}}
  - {{kind: command, name: same, run: [cat, output], sameOutput: true}}
  - {{kind: promql, name: errors, query: errors, every: 1s}}
  - {{kind: promql, name: partial, query: partial}}
",
        prometheus.url
    )]);
    let variables = [
        ("DB_PASSWORD", &*password),
        ("DATABASE", &format!("postgres://shop:{in_url}@db")),
        ("FOR_PROMETHEUS", &bearer),
        ("HOOK", &webhook.url),
    ];
    let mut drill = cluster.start_with(&format!("{RUN} --kubeconfig config"), &variables);
    drill.records(1, "accepted");

    let condition = json!({"type": "Ready", "status": "False", "reason": planter.text("reason"), "message": planter.text("condition")});
    let related = json!({"metadata": {"generateName": "related-"}, "data": {"a": planter.word("a related object")}});
    let related = cluster.ok("POST", "/api/v1/namespaces/planted/configmaps", related)["metadata"]
        ["name"]
        .take();
    let status = json!({
        "relatedObjects": [{"group": "", "resource": "configmaps", "namespace": "planted", "name": related}],
        "conditions": [condition], "detail": planter.text("status"), "passphrase": planter.value("a Widget's status"),
        "env": [{"name": "DB_PASSWORD", "value": planter.lines("a Widget's status")}],
    });
    cluster.merge(&format!("{WIDGETS}/db"), json!({"status": status}));
    let container = json!({
        "name": "app", "image": OLD, "imageID": "", "ready": false, "restartCount": 1,
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": planter.text("waiting")}},
        "lastState": {"terminated": {"exitCode": 1, "message": planter.text("termination")}},
    });
    let unready = json!([{"type": "Ready", "status": "False"}]);
    cluster.merge(
        &pod_status,
        json!({"status": {"conditions": unready, "containerStatuses": [container]}}),
    );
    let about = json!({"kind": "Pod", "namespace": "planted", "name": "app"});
    let event = json!({"metadata": {"generateName": "planted-"}, "involvedObject": about, "message": planter.text("event")});
    cluster.ok("POST", "/api/v1/namespaces/planted/events", event);
    drill.until("it has seen both", |drill| {
        let components = Value::from(drill.entries("component")).to_string();
        components.contains("from-reason") && components.contains("CrashLoopBackOff")
    });
    cluster.write("output", planter.text("same-output"));
    cluster.write("failing", "");
    drill.until("the query has a result", |drill| drill.said().contains("is breached"));
    cluster.write("go", "");
    drill.exits(1);

    drill.file(&format!("evidence/round-1/ConfigMap.planted.{}.yaml", text(&related)));
    let posted = String::from_iter(webhook.visits().into_iter().map(|visit| visit.body));
    assert_says(&posted, &["from-"]);
    planter.assert_all_hidden(&(outputs(&cluster, &drill) + &posted));
}

#[test]
#[ignore = "needs a control plane"]
fn refusals_and_the_programs_of_faults_keep_no_secret() {
    let (cluster, planter) = (Cluster::plain(), &mut planter(2));
    let password = planter.value("the environment");
    let variables = [("DB_PASSWORD", &*planter.known(password))];
    let refuses = |planter: &mut Planter, flags: &str, drill: &str| {
        cluster.drill(&["name: test\n", drill]);
        let mut drill = cluster.start_with(format!("{RUN} {flags}").trim(), &variables);
        drill.until("it has said why", |drill| drill.said().contains("from-"));
        drill.ends();
        planter.assert_all_hidden(&outputs(&cluster, &drill));
    };

    for (input, updated) in
        [("value", "self.status.detail != ''"), ("expression", "int(self.status.detail) > 0")]
    {
        add_widget(&cluster, json!({"status": {"detail": planter.text(input)}}));
        let track = format!("[{{{TRACK_WIDGET}, updated: \"{updated}\"}}]");
        refuses(planter, "", &format!("upgrade: {{command: {{run: ['true']}}, track: {track}}}"));
    }
    let leader = printing(&cluster, planter, "leader", "");
    refuses(
        planter,
        "",
        &format!(
            "duration: 1s\netcd: {{leader: {leader}}}\nfaults: [{{kind: isolate, target: etcd-leader}}]"
        ),
    );
    let lease = json!({"metadata": {"generateName": "held-"}, "spec": {"holderIdentity": planter.text("holder")}});
    let lease = cluster.ok("POST", "/apis/coordination.k8s.io/v1/namespaces/default/leases", lease);
    let target = format!("{{lease: default/{}}}", text(&lease["metadata"]["name"]));
    refuses(planter, "", &format!("duration: 1s\nfaults: [{{kind: isolate, target: {target}}}]"));

    // A server quotes the token that it refuses, wherever that came from.
    for source in ["plugin", "token-file", "failing-plugin"] {
        let token = planter.word(source);
        cluster.write("credential", json!({"status": {"token": token}}).to_string());
        let plugin = |script| json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}});
        let (user, said) = match source {
            "plugin" => (plugin("cat credential"), format!("{} {token}", planter.text(source))),
            "token-file" => (
                json!({"tokenFile": cluster.write("token", &token)}),
                format!("{} {token}", planter.text(source)),
            ),
            _ => (plugin("cat errors >&2; exit 1"), planter.text(source)),
        };
        cluster.write("errors", &said);
        let said = &*said.leak();
        let server = Site::start(None, move |_| (403, said));
        let config = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server.url}}], "users": [{"name": "a", "user": user}],
        });
        cluster.write("config", config.to_string());
        refuses(planter, "--kubeconfig config", "upgrade: {to: 4.20.2}");
    }

    let script = cluster.write("reboot", "#!/bin/sh\ncat said");
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    cluster.write("said", planter.text("reboot-command"));
    cluster
        .drill(&["name: test\nduration: 1m\nreboots: {command: [./reboot, '{node}'], delay: 0s}"]);
    let mut drill = cluster.start_with(RUN, &variables);
    drill.until("the command has ended", |drill| drill.said().contains("from-reboot-command"));
    drill.signal(Signal::TERM);
    drill.exits(143);
    planter.assert_all_hidden(&outputs(&cluster, &drill));
}

#[test]
#[ignore = "needs a control plane"]
fn helm_3_quotes_a_secret_that_it_cannot_patch_and_no_value_of_the_release_gets_out() {
    let (cluster, planter) = (Cluster::plain(), &mut planter(3));
    let [given, default, old, changed, in_file, set, new] = [
        planter.value("the release's values"),
        planter.value("the chart's defaults"),
        planter.lines("the old chart's Secret"),
        planter.value("a Secret that was changed by hand"),
        planter.value("a file of values"),
        planter.word("`set`"),
        planter.value("the new chart's Secret"),
    ];
    let secret = |name, value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"a": BASE64_STANDARD.encode(value)}});
    // A Secret's type cannot be changed.
    let mut retyped = secret("db", &new);
    retyped["type"] = "example.com/other".into();
    retyped["data"]["drawn"] = "{{ randAlphaNum 24 | b64enc }}".into();
    cluster.write_chart("v1", "1.0.0", &[secret("db", &old), secret("other", "short")]);
    // The preflight lets that pass only because a hook might delete the Secret.
    let hook = chart_hook("migrate", "pre-upgrade");
    cluster.write_chart("v2", "2.0.0", &[retyped, secret("other", "short"), hook]);
    cluster.write("v1/values.yaml", json!({"auth": {"password": default}}).to_string());
    cluster.write("given.yaml", json!({"db": {"adminToken": given}}).to_string());
    cluster.write("new.yaml", json!({"credentials": {"db": in_file}}).to_string());
    let from_file = planter.value("--set-file");
    cluster.write("password.txt", planter.known(from_file));
    let release = cluster.install_chart("helm@3.19", "--values given.yaml");
    cluster.merge(&release.path("/api/v1", "secrets/other"), secret("other", &changed));
    let keys = format!(
        "chart: ./v2, values: [new.yaml], set: {{apiKey: {set}}}, args: [--set-file, db.password=password.txt]"
    );

    // The first dry run fails, so all of these have to be known before it.
    for value in [given, default, old, changed, in_file, set] {
        planter.known(value);
    }
    cluster.write("v2/said", planter.text("dry-run").replace('\n', " "));
    let fails = cluster.write("v2/templates/fail.yaml", r#"{{ fail (.Files.Get "said") }}"#);
    release.drill(&keys, "");
    let mut drill = release.start(RUN);
    drill.exits(3);
    planter.assert_all_hidden(&outputs(&cluster, &drill));

    fs::remove_file(fails).unwrap();
    // A message cuts long lines, so this one gets a line of its own.
    cluster.write("new", format!("\n{}", planter.known(new)));
    let check = printing(&cluster, planter, "before-the-upgrade", ">&2; cat new >&2; exit 1");
    release.drill(&keys, &format!("checks: [{{kind: command, name: fails, run: {check}}}]"));
    let mut drill = release.start(RUN);
    drill.exits(3);
    planter.assert_all_hidden(&outputs(&cluster, &drill));

    // Only the new revision knows what the chart drew.
    let drawn = "helm get manifest shop -n $0 | sed -n 's/.*\"drawn\": \"\\(.*\\)\"/\\1/p' | base64 -d | tee drawn >&2; exit 1";
    let check = json!(["sh", "-c", drawn, release.namespace]);
    release.drill(
        &keys,
        &format!("checks: [{{kind: command, name: drawn, run: {check}, when: after}}]"),
    );
    let mut drill = release.start(RUN);
    release.end_hook("migrate", "Succeeded");
    drill.exits(1);
    assert_says(
        &drill.failures(),
        &["cannot patch", "field is immutable", "exit status: 1 ([redacted])"],
    );
    let outputs = outputs(&cluster, &drill);
    planter.assert_all_hidden(&outputs);
    let drawn = fs::read_to_string(cluster.folder.path().join("drawn")).unwrap();
    assert!(
        drawn.len() == 24
            && !outputs.contains(&drawn)
            && !outputs.contains(&BASE64_STANDARD.encode(&drawn))
    );
}
