//! What charts commonly do.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

fn with_spec(workload: Value, spec: Value) -> Value {
    merged(workload, json!({"spec": spec}))
}

pub fn deployment(name: &str, replicas: u32, image: &str) -> Value {
    chart_workload("Deployment", name, replicas, image)
}

fn daemon_set_for_no_node(name: &str, image: &str) -> Value {
    let template = json!({"spec": {"nodeSelector": {"gpu": "yes"}}});
    with_spec(
        chart_workload("DaemonSet", name, 0, image),
        json!({"replicas": null, "template": template}),
    )
}

pub fn install<'a>(
    cluster: &'a Cluster,
    helm: &str,
    old: &[Value],
    new: &[Value],
) -> HelmRelease<'a> {
    cluster.write_chart("v1", "1.0.0", old);
    cluster.write_chart("v2", "2.0.0", new);
    let release = cluster.install_chart(helm, "");
    let is_available = |workload: &Value| {
        workload["status"]["availableReplicas"].as_u64().unwrap_or(0)
            == workload["spec"]["replicas"]
    };
    for kind in ["deployments", "statefulsets"] {
        let path = release.path("/apis/apps/v1", kind);
        until("the release is available", || cluster.list(&path).iter().all(is_available));
    }
    release
}

/// Holds `web` at two of its four pods until Helm has put its template back.
fn passes_with_a_rollback_at_half(cluster: &Cluster, release: &HelmRelease) {
    ration_new_pods(cluster, "web", 2);
    finish_rollback_at_half(cluster, release, release.start(RUN));
}

fn finish_rollback_at_half(cluster: &Cluster, release: &HelmRelease, mut drill: Process) {
    drill.records(2, "requested");
    let web = release.path("/apis/apps/v1", "deployments/web");
    until("the template is back", || !cluster.get(&web)["spec"].to_string().contains(NEW));
    cluster.gate.open();
    if cluster.get(&web)["spec"]["strategy"]["type"] == "Recreate" {
        wake_deployment_controller(cluster, release);
    }
    drill.exits(0);
    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
    release.assert_is_on_the_old_chart();
}

/// Under `Recreate`, a pod's deletion wakes the controller only if no pod at all is left. An old pod that a
/// rolling update has spared can therefore leave the Deployment stuck, which the drill rightly fails.
fn wake_deployment_controller(cluster: &Cluster, release: &HelmRelease) {
    let pods = release.path("/api/v1", "pods?labelSelector=app%3Dweb");
    until("the new pods are gone", || !Value::from(cluster.list(&pods)).to_string().contains(NEW));
    let sets = release.path("/apis/apps/v1", "replicasets");
    for name in each(&cluster.list(&sets), "/metadata/name") {
        cluster.merge(
            &format!("{sets}/{name}"),
            json!({"metadata": {"annotations": {"woken": "yes"}}}),
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_workloads_that_will_get_new_pods_are_waited_for() {
    let cluster = Cluster::plain();
    let api = |container: Value, pod: Value| {
        let container = merged(json!({"name": "app", "image": OLD}), container);
        let pod = merged(json!({"containers": [container]}), pod);
        let mut api = deployment("api", 1, OLD);
        api["spec"]["template"]["spec"] = pod;
        api
    };
    let set = |name, image, strategy| {
        with_spec(
            chart_workload("StatefulSet", name, 2, image),
            json!({"updateStrategy": strategy}),
        )
    };
    let partition = json!({"rollingUpdate": {"partition": 2}});
    let old = [
        deployment("web", 4, OLD),
        api(
            json!({
                "resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": 0.5}},
                "ports": [{"containerPort": 80}], "readinessProbe": {"tcpSocket": {"port": 80}},
            }),
            json!({"serviceAccount": "default"}),
        ),
        deployment("worker", 2, OLD),
        deployment("idle", 0, OLD),
        daemon_set_for_no_node("gpu", OLD),
        set("manual", OLD, json!({"type": "RollingUpdate"})),
        set("canary", OLD, partition.clone()),
    ];
    let new = [
        deployment("web", 4, NEW),
        api(
            json!({
                "resources": {"limits": {"cpu": 1, "memory": "1Gi"}, "requests": {"cpu": "500m"}},
                "ports": [{"containerPort": 80, "protocol": "TCP"}], "imagePullPolicy": "IfNotPresent",
                "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 10}, "env": [],
            }),
            json!({"serviceAccountName": "default", "dnsPolicy": "ClusterFirst", "nodeSelector": {}}),
        ),
        deployment("worker", 0, NEW),
        deployment("idle", 0, NEW),
        daemon_set_for_no_node("gpu", NEW),
        daemon_set_for_no_node("added", NEW),
        set("manual", NEW, json!({"type": "OnDelete"})),
        set("canary", NEW, partition),
    ];
    let release = install(&cluster, "helm@3.19", &old, &new);
    release.drill("chart: ./v2", &format!("  timeout: 60s\n{AT_HALF}"));
    passes_with_a_rollback_at_half(&cluster, &release);
    let worker = cluster.get(&release.path("/apis/apps/v1", "deployments/worker"));
    assert_eq!(worker["status"]["readyReplicas"], 2);
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_may_switch_a_component_off_or_on_and_nobody_else_may_switch_one_off() {
    let cluster = Cluster::plain();
    let chart = |worker, woken, api| {
        [
            deployment("worker", worker, OLD),
            deployment("woken", woken, OLD),
            deployment("api", api, OLD),
        ]
    };
    let release = install(&cluster, "helm", &chart(2, 0, 2), &chart(0, 1, 3));
    let available = format!("checks: [{{kind: available, namespaces: [{}]}}]", release.namespace);
    release.drill("chart: ./v2", &available);
    assert_says(&release.start(RUN).exits(0), &["worker was scaled from 2 to 0"]);

    cluster.write_chart("v3", "3.0.0", &chart(0, 0, 3));
    let helm = json!({"release": "shop", "namespace": release.namespace, "chart": "./v3"});
    let upgrade = json!({"helm": helm, "settle": "3s", "settleTimeout": "4s"});
    cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\n")]);
    let mut drill = release.start(&run_into("broken"));
    drill.records(1, "reached");
    cluster.kubectl(&format!("-n {} scale deployment/api --replicas 0", release.namespace));
    drill.exits(1);
    assert_says(&drill.failures(), &["api: it is scaled to zero"]);
    assert!(!drill.failures().contains("woken"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_component_that_a_chart_starts_has_to_run_before_the_upgrade_is_complete() {
    let cluster = Cluster::plain();
    let [off, on] = [deployment("web", 0, OLD), deployment("web", 2, NEW)];
    let api = deployment("api", 1, OLD);
    for (out, old) in [("woken", vec![api.clone(), off]), ("added", vec![api.clone()])] {
        let release = install(&cluster, "helm", &old, &[api.clone(), on.clone()]);
        release.drill("chart: ./v2", &format!("  timeout: 3s\n  onFailure: leave\n{AT_THE_END}"));
        ration_new_pods(&cluster, "web", 0);
        let mut drill = release.start(&run_into(out));
        cluster.gate.until_reached();
        cluster.kubectl(&format!("-n {} scale deployment/web --replicas 0", release.namespace));
        cluster.gate.open();
        drill.exits(1);
        assert_says(&drill.failures(), &["the upgrade to", "it is scaled to zero"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_hash_that_a_reloader_puts_in_the_template_makes_no_pod_new() {
    let cluster = Cluster::plain();
    let chart = |image, level| {
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"level": level}});
        [settings, deployment("web", 4, image)]
    };
    let release = install(&cluster, "helm", &chart(OLD, "one"), &chart(NEW, "two"));
    let namespace = &release.namespace;
    let restored = format!("checks: [{{kind: restored, namespaces: [{namespace}]}}]");
    release.drill("chart: ./v2", &format!("  timeout: 60s\n{AT_HALF}{restored}"));
    let mut known = json!("one");
    let reloader = || {
        let level =
            cluster.get(&release.path("/api/v1", "configmaps/settings"))["data"]["level"].take();
        if level != known {
            let container = json!({"name": "app", "env": [{"name": "STAKATER_SETTINGS_CONFIGMAP", "value": level}]});
            let template = json!({"metadata": {"annotations": {"example.com/config-hash": level}}, "spec": {"containers": [container]}});
            let patch = json!({"spec": {"template": template}});
            cluster.kubectl(&format!(
                "-n {namespace} patch deployment/web --field-manager reloader -p {patch}"
            ));
            known = level;
        }
    };
    with_controller(reloader, || {
        // The controller would replace the pods that were made before the hash came.
        cluster.gate.hold(&["/pods/"]);
        let drill = release.start(RUN);
        until("each new pod has the hash", || {
            let mut pods = cluster.list(&release.path("/api/v1", "pods"));
            pods.retain(|pod| pod["spec"]["containers"][0]["image"] == NEW);
            !pods.is_empty() && pods.iter().all(|pod| pod["metadata"]["annotations"].is_object())
        });
        ration_new_pods(&cluster, "web", 2);
        finish_rollback_at_half(&cluster, &release, drill);
    });
    let web = cluster.get(&release.path("/apis/apps/v1", "deployments/web"));
    assert_eq!(
        web["spec"]["template"]["metadata"]["annotations"]["example.com/config-hash"],
        "one"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_sidecar_and_a_digest_that_a_webhook_adds_stay_after_a_good_rollback() {
    let cluster = Cluster::plain();
    let release =
        install(&cluster, "helm@3.19", &[deployment("web", 4, OLD)], &[deployment("web", 4, NEW)]);
    let site = Site::start(Some(&cluster.server), |visit| {
        let mut review: Value = serde_json::from_str(&visit.body).unwrap();
        let request = review["request"].take();
        let mut app = request["object"]["spec"]["template"]["spec"]["containers"][0].clone();
        let tagged = text(&app["image"]).split('@').next().unwrap();
        app["image"] = format!("{tagged}@sha256:{}", "a".repeat(64)).into();
        let containers = json!([app, {"name": "proxy", "image": "registry.example/proxy:1"}]);
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers", "value": containers}]);
        let patch = BASE64_STANDARD.encode(patch.to_string());
        review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        (200, review.to_string().leak())
    });
    let namespace = &release.namespace;
    let hook = json!({
        "name": "sidecars.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": site.url, "caBundle": BASE64_STANDARD.encode(cluster.server.read("pki/ca.crt"))},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}],
    });
    let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    cluster.ok("POST", hooks, json!({"metadata": {"name": namespace}, "webhooks": [hook]}));
    until("the webhook is in force", || {
        cluster.kubectl(&format!("-n {namespace} label deployment/web tried=yes --dry-run=server"));
        !site.visits().is_empty()
    });
    release.drill("chart: ./v2", &format!("  timeout: 60s\n{AT_HALF}"));
    passes_with_a_rollback_at_half(&cluster, &release);
    let pods = cluster.list(&release.path("/api/v1", "pods"));
    assert_eq!(each(&pods, "/spec/containers/1/name"), ["proxy"; 4]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_changes_the_strategy_is_judged_by_the_one_in_force() {
    let cluster = Cluster::plain();
    let with_strategy = |name, image, strategy| {
        with_spec(deployment(name, 4, image), json!({"strategy": {"type": strategy}}))
    };
    let old = [with_strategy("web", OLD, "Recreate")];
    let release =
        install(&cluster, "helm@3.19", &old, &[with_strategy("web", NEW, "RollingUpdate")]);
    release.drill("chart: ./v2", &format!("  timeout: 60s\n{AT_HALF}"));
    passes_with_a_rollback_at_half(&cluster, &release);

    let restored = format!("checks: [{{kind: restored, namespaces: [{}]}}]", release.namespace);
    release.drill("chart: ./v2", &format!("  timeout: 60s\n{AT_THE_END}{restored}"));
    let mut drill = release.start(&run_into("to-the-end"));
    drill.exits(0);
    assert_eq!(result_of(&drill, "recreate").as_deref(), Some("pass"));

    let old = [with_strategy("web", OLD, "RollingUpdate")];
    let release = install(&cluster, "helm@3.19", &old, &[with_strategy("web", NEW, "Recreate")]);
    release.drill("chart: ./v2", &format!("  timeout: 60s\n{AT_THE_END}"));
    release.start(&run_into("other-way")).exits(0);
    release.assert_is_on_the_old_chart();

    // An old pod turns up beside the new ones while `Recreate` is in force.
    let old_pod = cluster.list(&release.path("/api/v1", "pods")).remove(0);
    release.drill("chart: ./v2", "  timeout: 60s\n");
    ration_new_pods(&cluster, "web", 0);
    let mut drill = release.start(&run_into("broken"));
    cluster.gate.until_reached();
    let stray = add_stuck_copy(&cluster, &old_pod, "stray");
    drill.until("both are seen", |drill| {
        drill
            .entries("podMix")
            .iter()
            .any(|entry| entry["mix"]["original"] == true && entry["mix"]["updated"] == true)
    });
    remove_stuck_pod(&cluster, &stray);
    cluster.gate.open();
    drill.exits(1);
    assert_says(&drill.failures(), &["ran together"]);
}
