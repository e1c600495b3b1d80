//! Rollbacks after a failure, by each release of Helm and by `undo`.

use serde_json::{Value, json};

use crate::lab::*;
use crate::patch::{DRILL, MAIN, with_database};

const AT_THE_END: &str = "rollback: {at: 100%}\n";

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn kept(name: &str) -> Value {
    let mut object = config_map(name, json!({}));
    object["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    object
}

fn config_maps(cluster: &Cluster, release: &HelmRelease) -> Vec<String> {
    let all = cluster.list(&release.path("/api/v1", "configmaps"));
    let names = each(&all, "/metadata/name").into_iter();
    names.filter(|name| *name != "kube-root-ca.crt").map(str::to_owned).collect()
}

/// Before 4.2, Helm's first rollback fails over the object that it has kept.
fn drops_a_kept_object(helm: &str, checks_not_passed: &[&str]) {
    let cluster = Cluster::plain();
    let mut web = chart_workload("Deployment", "web", 1, OLD);
    let container = "/spec/template/spec/containers/0";
    web.pointer_mut(container).unwrap()["env"] = json!([{"name": "A", "value": "1"}]);
    cluster.write_chart("v1", "1.0.0", &[kept("dropped"), web.clone()]);
    web.pointer_mut(container).unwrap()["env"] =
        json!([{"name": "A", "value": "2"}, {"name": "B", "value": "2"}]);
    cluster.write_chart(
        "v2",
        "2.0.0",
        &[config_map("added", json!({})), kept("added-and-kept"), web],
    );
    let release = cluster.install_chart(helm, "--wait");
    let web = release.path("/apis/apps/v1", "deployments/web");
    let before = cluster.get(&web)["spec"].take();

    release.drill("chart: ./v2", AT_THE_END);
    let mut drill = release.start(RUN);
    drill.exits(i32::from(!checks_not_passed.is_empty()));
    assert_eq!(drill.checks_not_passed(), checks_not_passed);
    if !checks_not_passed.is_empty() {
        assert_says(&drill.failures(), &["did to ConfigMap/added"]);
        // Server-side apply removes the new variable with no help.
        assert_eq!(drill.failures().contains("Deployment/web"), helm.starts_with("helm@3"));
        assert_says(text(&drill.report()["reason"]), &["had to be repeated", "dropped"]);
    }
    release.assert_is_on_the_old_chart();
    assert_eq!(release.history(), ["shop-1.0.0", "shop-2.0.0", "shop-1.0.0"]);
    assert_eq!(cluster.get(&web)["spec"], before);
    assert_eq!(config_maps(&cluster, &release), ["added-and-kept", "dropped"]);
    assert_says(&drill.round()["notes"].to_string(), &["ConfigMap/added-and-kept"]);
    release.helm("upgrade shop v2");
}

const REPEATED_AND_HELPED: &[&str] = &["rollback-unaided: fail", "undone: fail"];

#[test]
#[ignore = "needs a control plane"]
fn helm_3_19_gets_back_over_a_kept_object_and_leaves_nothing_of_the_upgrade() {
    drops_a_kept_object("helm@3.19", REPEATED_AND_HELPED);
}

#[test]
#[ignore = "needs a control plane"]
fn helm_4_gets_back_over_a_deployment_that_someone_has_scaled() {
    let cluster = Cluster::plain();
    cluster.write_chart("v1", "1.0.0", &[chart_workload("Deployment", "web", 2, OLD)]);
    let mut new = vec![config_map("added", json!({})), chart_workload("Deployment", "web", 2, NEW)];
    cluster.write_chart("v2", "2.0.0", &new);
    let release = cluster.install_chart("helm", "--wait");
    cluster.kubectl(&format!("-n {} scale deployment web --replicas 3", release.namespace));
    cluster.kubectl(&format!("-n {} rollout status deployment/web", release.namespace));
    release.drill("chart: ./v2", AT_THE_END);
    assert_says(&release.start(RUN).exits(3), &["conflict", ".spec.replicas"]);

    // With a hook, the preflight cannot know what Helm will meet.
    new.push(chart_hook("migrate", "pre-upgrade"));
    cluster.write_chart("v2", "2.0.0", &new);
    let mut drill = release.start(RUN);
    release.end_hook("migrate", "Succeeded");
    drill.exits(1);
    assert_says(&drill.failures(), &["adds --force-conflicts"]);
    release.assert_is_on_the_old_chart();
    assert_eq!(config_maps(&cluster, &release), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_removes_what_the_server_filled_in_because_of_the_patch() {
    let cluster = Cluster::plain();
    let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    let workload = cluster.workload(Kind::Rolling);
    cluster.merge(&workload.path, recreate);
    let namespace = &workload.namespace;
    cluster.kubectl(&format!("-n {namespace} create serviceaccount other"));
    let before = cluster.get(&workload.path);
    let object =
        json!({"kind": "Deployment", "namespace": namespace, "name": before["metadata"]["name"]});
    let template = json!({"spec": {"serviceAccountName": "other"}});
    let merge = json!({"spec": {"strategy": {"type": "RollingUpdate"}, "template": template}});
    let patch = json!({"object": object, "merge": merge});
    let upgrade = json!({"patch": patch, "track": [object], "settle": "1s", "timeout": "30s"});
    cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\n"), AT_THE_END]);
    cluster.start(RUN).exits(0);
    assert_eq!(cluster.get(&workload.path)["spec"], before["spec"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_removes_the_default_that_took_the_place_of_a_removed_mapping() {
    let cluster = with_database();
    let auth = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "default": {"mode": "none"}});
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/auth";
    cluster.write("auth.json", json!([{"op": "add", "path": path, "value": auth}]).to_string());
    cluster.kubectl("patch crd databases.example.com --type json --patch-file auth.json");
    let login = json!({"mode": null, "user": "shop"});
    until("the field is served", || {
        cluster.merge(MAIN, json!({"spec": {"auth": login}}));
        cluster.get(MAIN)["spec"]["auth"] == json!({"user": "shop"})
    });
    let before = cluster.get(MAIN)["spec"].take();
    cluster.drill(&[&DRILL.replace("legacy: null", "auth: null"), "rollback: {at: 50%}\n"]);
    let report = |version: &str| {
        for member in ["m0", "m1"] {
            let status = MAIN.replace("main", &format!("{member}/status"));
            cluster.merge(&status, json!({"status": {"version": version}}));
        }
    };
    let mut drill = cluster.start(RUN);
    drill.records(1, "requested");
    assert_eq!(cluster.get(MAIN)["spec"]["auth"], json!({"mode": "none"}));
    report("16.4");
    drill.records(2, "requested");
    report("16.3");
    drill.exits(0);
    assert_eq!(cluster.get(MAIN)["spec"], before);
}

#[test]
#[ignore = "needs a control plane"]
fn an_undo_that_has_to_wait_while_the_upgrade_goes_on_is_late() {
    let cluster = Cluster::plain();
    cluster.add_namespace("late-undo");
    let maps = "/api/v1/namespaces/late-undo/configmaps";
    let parts = ["a", "b", "c", "d", "e", "f"];
    for name in parts {
        let mut part = config_map(name, json!({"version": "1"}));
        part["metadata"]["labels"] = json!({"part": name});
        cluster.ok("POST", maps, part);
    }
    cluster.drill(&[r#"name: test
upgrade:
  command: {run: [sh, -c, "trap '' TERM; touch began; sleep 60"], undo: ["true"], stopGrace: 4s}
  track: [{kind: ConfigMap, namespace: late-undo, selector: part, updated: self.data.version == "2", healthy: has(self.data)}]
  settle: 1s
rollback: {at: 10%}
"#]);
    let set = |names: &[&str], version: &str| {
        for name in names {
            cluster.merge(&format!("{maps}/{name}"), json!({"data": {"version": version}}));
        }
    };
    let mut drill = cluster.start(RUN);
    drill.until("the upgrade runs", |_| cluster.folder.path().join("began").exists());
    set(&parts[..1], "2");
    drill.records(2, "requested");
    set(&parts[1..5], "2");
    drill.records(2, "programStarted");
    set(&parts, "1");
    assert_says(&drill.exits(4), &["its undo could start only with 5 of 6"]);
}

/// Returns once the drill has ended with a failure.
fn lose_the_api_in_mid_upgrade<'a>(
    cluster: &'a Cluster,
    helm: &str,
    rest: &str,
) -> (HelmRelease<'a>, Process) {
    let objects = |count, version| {
        Vec::from_iter(
            (0..count).map(|n| config_map(&format!("part-{n:03}"), json!({"version": version}))),
        )
    };
    cluster.write_chart("v1", "1.0.0", &objects(2, "1"));
    cluster.write_chart("v2", "2.0.0", &objects(100, "2"));
    let release = cluster.install_chart(helm, "");
    // Without a burst, Helm needs seconds for these objects.
    release.drill("chart: ./v2, args: [--burst-limit=5, --qps=20]", rest);
    let relay = Relay::before(cluster);
    let mut drill = release.start(RELAYED);
    let added = release.path("/api/v1", "configmaps/part-003");
    drill.until("Helm is applying", |_| cluster.exists(&added));
    relay.set(Mode::Cut);
    drill.records(1, "programEnded");
    release.assert_has_status("pending-upgrade");
    relay.set(Mode::Open);
    drill.exits(1);
    (release, drill)
}

fn is_rolled_back_after_an_outage(helm: &str) {
    let cluster = Cluster::plain();
    let (release, _) = lose_the_api_in_mid_upgrade(&cluster, helm, AT_THE_END);
    release.assert_is_on_the_old_chart();
    assert_eq!(config_maps(&cluster, &release), ["part-000", "part-001"]);
    assert_eq!(
        cluster.get(&release.path("/api/v1", "configmaps/part-000"))["data"]["version"],
        "1"
    );
    release.helm("upgrade shop v2");
}

fn is_unblocked_after_an_outage(helm: &str) {
    let cluster = Cluster::plain();
    let (release, drill) = lose_the_api_in_mid_upgrade(&cluster, helm, "");
    release.assert_has_status("failed");
    assert_eq!(release.history(), ["shop-1.0.0", "shop-2.0.0"]);
    assert_says(
        &drill.round()["notes"].to_string(),
        &["revision 2 pending-upgrade", "marked it failed"],
    );
    let secret = cluster.get(&release.path("/api/v1", "secrets/sh.helm.release.v1.shop.v2"));
    assert!(!secret["metadata"].to_string().contains("upheaval"));
    release.helm("upgrade shop v2");
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_loses_the_api_is_rolled_back_and_the_next_one_works() {
    is_rolled_back_after_an_outage("helm");
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_loses_the_api_and_is_left_does_not_block_the_next_one() {
    is_unblocked_after_an_outage("helm@3.19");
}

fn keeps_large_numbers_as_they_were(helm: &str) {
    let cluster = Cluster::plain();
    let numbers = json!({
        "set": "{{ .Values.a.set }}", "file": "{{ .Values.file }}", "replaced": "{{ .Values.replaced }}",
    });
    cluster.write_chart("v1", "1.0.0", &[config_map("numbers", numbers.clone())]);
    cluster.write_chart(
        "v2",
        "2.0.0",
        &[config_map("numbers", numbers), config_map("added", json!({}))],
    );
    cluster.write("first.yaml", "file: 23456789");
    cluster.write("second.yaml", "replaced: 7");
    let release =
        cluster.install_chart(helm, "--set a.set=12345678,replaced=34567890 -f first.yaml");
    let numbers = release.path("/api/v1", "configmaps/numbers");
    let mut expected = cluster.get(&numbers)["data"].take();
    assert_eq!(expected["set"], "12345678");
    expected["replaced"] = "7".into();

    release.drill("chart: ./v2, values: [second.yaml]", "");
    release.start(RUN).exits(0);
    assert_eq!(cluster.get(&numbers)["data"], expected);
}

#[test]
#[ignore = "needs a control plane"]
fn a_large_number_among_the_reused_values_is_rendered_as_before() {
    keeps_large_numbers_as_they_were("helm");
}

#[test]
#[ignore = "needs a control plane"]
fn an_upgrade_that_ends_while_the_rollback_hook_runs_is_inconclusive_also_from_the_checkpoint() {
    let cluster = Cluster::plain();
    for (folder, version, image) in [("v1", "1.0.0", OLD), ("v2", "2.0.0", NEW)] {
        let objects = [
            chart_workload("StatefulSet", "db", 6, image),
            chart_hook("unmigrate", "pre-rollback"),
        ];
        cluster.write_chart(folder, version, &objects);
    }
    let release = cluster.install_chart("helm", "");
    cluster.kubectl(&format!("-n {} rollout status statefulset/db", release.namespace));
    release.drill("chart: ./v2", AT_HALF);
    release.stop_at_half();
    let mut drill = release.start(RUN);
    drill.records(2, "requested");
    cluster.gate.open();
    release.running_hook("unmigrate");
    drill.until("the result is in the checkpoint", |_| {
        let checkpoint = cluster.get(&format!("{HOME}/configmaps/upheaval-checkpoint"));
        checkpoint.to_string().contains("completed before the rollback took effect")
    });
    drill.kill();
    release.end_hook("unmigrate", "Succeeded");

    let mut drill = release.start("run drill.yaml --yes --out elsewhere");
    assert_says(&drill.exits(4), &["completed before the rollback took effect"]);
    assert_eq!(drill.checks_not_passed(), ["rollback-point: inconclusive"]);
    release.assert_is_on_the_old_chart();
}

#[test]
#[ignore = "needs a control plane"]
fn an_operator_that_finishes_before_it_reads_the_rollback_makes_the_drill_inconclusive() {
    let cluster = Cluster::plain();
    cluster.add_namespace("late-operator");
    let maps = "/api/v1/namespaces/late-operator/configmaps";
    let parts = ["a", "b", "c", "d", "e", "f"];
    cluster.ok("POST", maps, config_map("main", json!({"version": "1"})));
    for name in parts {
        let mut part = config_map(name, json!({"version": "1"}));
        part["metadata"]["labels"] = json!({"part": name});
        cluster.ok("POST", maps, part);
    }
    cluster.drill(&[r#"name: test
upgrade:
  patch:
    object: {kind: ConfigMap, namespace: late-operator, name: main}
    merge: {data: {version: "2"}}
  track: [{kind: ConfigMap, namespace: late-operator, selector: part, updated: self.data.version == "2", healthy: has(self.data)}]
  settle: 1s
rollback: {at: 10%}
"#]);
    let is_asked =
        |version: &str| cluster.get(&format!("{maps}/main"))["data"]["version"] == version;
    let set = |names: &[&str], version: &str| {
        for name in names {
            cluster.merge(&format!("{maps}/{name}"), json!({"data": {"version": version}}));
        }
    };
    let mut drill = cluster.start(RUN);
    drill.until("the upgrade is asked for", |_| is_asked("2"));
    set(&parts[..1], "2");
    drill.until("the rollback is asked for", |_| is_asked("1"));
    set(&parts[1..], "2");
    drill.until("all six are seen", |drill| {
        drill.entries("progress").iter().any(|step| step["updated"] == 6)
    });
    set(&parts, "1");
    assert_says(&drill.exits(4), &["due at 10%", "completed before the rollback took effect"]);
}

mod slow {
    use super::*;

    const OTHER_HELMS: [&str; 3] = ["helm@3.14", "helm@3.19", "helm@4.0"];

    #[test]
    #[ignore = "needs a control plane"]
    fn every_helm_gets_back_over_a_kept_object() {
        drops_a_kept_object("helm@3.14", REPEATED_AND_HELPED);
        drops_a_kept_object("helm@4.0", REPEATED_AND_HELPED);
        drops_a_kept_object("helm", &[]);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn every_helm_gets_over_an_outage_in_mid_upgrade() {
        OTHER_HELMS.into_iter().for_each(is_rolled_back_after_an_outage);
        ["helm@3.14", "helm@4.0", "helm"].into_iter().for_each(is_unblocked_after_an_outage);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn every_helm_renders_a_large_number_as_before() {
        OTHER_HELMS.into_iter().for_each(keeps_large_numbers_as_they_were);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_helm_rollback_that_always_hangs_is_tried_again_and_is_not_left_pending() {
        let cluster = Cluster::plain();
        for (folder, version) in [("v1", "1.0.0"), ("v2", "2.0.0")] {
            let settings = config_map("settings", json!({"version": version}));
            cluster.write_chart(
                folder,
                version,
                &[settings, chart_hook("unmigrate", "pre-rollback")],
            );
        }
        let release = cluster.install_chart("helm@3.19", "");
        release.drill("chart: ./v2", &format!("  timeout: 12s\n{AT_THE_END}"));
        let mut drill = release.start(RUN);
        assert_says(&drill.exits(1), &["nothing had moved for 4s"]);
        assert_says(&drill.file("programs.log"), &["helm rollback, attempt 2"]);
        release.assert_has_status("failed");
        release.helm("upgrade shop v2");
    }
}
