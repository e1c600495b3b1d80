//! What the API server makes of our writes, and what is left of them afterwards.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::lab::*;

const DIGEST: &str = "@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";

/// Rewrites the image of the workload's container `app` in every write, for as long as the site lives.
fn webhook(cluster: &Cluster, workload: &Workload, rewrite: fn(&str) -> String) -> Site {
    let site = Site::start(Some(&cluster.server), move |visit| {
        let mut review: Value = serde_json::from_str(&visit.body).unwrap();
        let (request, path) = (review["request"].take(), "/spec/template/spec/containers/1/image");
        let image = rewrite(text(request["object"].pointer(path).unwrap()));
        let patch = json!([{"op": "replace", "path": path, "value": image}]).to_string();
        review["response"] = json!({
            "uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch),
        });
        (200, review.to_string().leak())
    });
    let hook = json!({
        "name": "images.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": site.url, "caBundle": BASE64_STANDARD.encode(cluster.server.read("pki/ca.crt"))},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": workload.namespace}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}],
    });
    let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    cluster.ok(
        "POST",
        hooks,
        json!({"metadata": {"name": workload.namespace}, "webhooks": [hook]}),
    );
    until("the webhook is in force", || {
        workload.kubectl("label", "tried=yes --dry-run=server");
        !site.visits().is_empty()
    });
    site
}

#[test]
#[ignore = "needs a control plane"]
fn images_that_a_webhook_pins_are_rolled_back_and_pass() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let _site =
        webhook(&cluster, &workload, |image| format!("{}{DIGEST}", image.trim_end_matches(DIGEST)));
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), AT_HALF]);
    workload.ration(format!("{NEW}{DIGEST}").leak(), PODS / 2);
    let mut drill = cluster.start(RUN);
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    workload.assert_runs(&format!("{OLD}{DIGEST}"), PODS);
    assert_eq!(
        (cluster.requests().len(), drill.round()["rollback"]["actualPercent"].as_f64()),
        (2, Some(50.0))
    );
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_that_a_webhook_undoes_is_no_pass() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let _site = webhook(&cluster, &workload, |_| NEW.to_owned());
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), "rollback: {at: 100%}\n"]);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["the API server kept registry.example/app:2"]);
}

#[test]
#[ignore = "needs a control plane"]
fn helm_can_upgrade_a_deployment_after_its_drill() {
    let cluster = Cluster::plain();
    let tools = tools_with("helm");
    let helm = |words: &str| {
        let mut helm = Command::new(tools.join("helm"));
        helm.env_clear().env("HOME", cluster.folder.path()).current_dir(&cluster.folder);
        succeed(
            helm.env("KUBECONFIG", cluster.server.dir.join("admin.kubeconfig"))
                .args(words.split(' ')),
        )
    };
    assert!(helm("version --short").starts_with("v4."), "only Helm 4 applies on the server's side");
    fs::create_dir_all(cluster.folder.path().join("chart/templates")).unwrap();
    cluster.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    let (labels, container) =
        (json!({"app": "web"}), json!({"name": "app", "image": "{{ .Values.image }}"}));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template},
    });
    cluster.write("chart/templates/web.yaml", format!("{deployment:#}"));
    cluster.add_namespace("helm");
    helm(&format!("install web chart -n helm --set image={OLD}"));
    cluster.kubectl("-n helm rollout status deployment/web");
    let owners = || {
        let mut web = cluster.get("/apis/apps/v1/namespaces/helm/deployments/web");
        let entries = web["metadata"]["managedFields"].take();
        let owners =
            items(&entries).iter().filter(|it| it["fieldsV1"].to_string().contains("f:image\""));
        owners.map(|it| it["manager"].clone()).collect::<Vec<_>>()
    };

    let entry =
        format!("    - {{kind: Deployment, namespace: helm, name: web, images: {{{TO_NEW}}}}}\n");
    cluster.drill(&[WORKLOAD_DRILL, &entry, "rollback: {at: 100%}\n"]);
    cluster.exits(0, RUN);
    assert_eq!(owners(), ["helm"]);
    helm("upgrade web chart -n helm --set image=registry.example/app:3");
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_that_is_deleted_fails_the_drill_and_the_other_is_rolled_back() {
    for finalizers in [json!([]), json!(["example.com/keep"])] {
        let cluster = Cluster::plain();
        let [db, api] =
            ["db", "api"].map(|name| cluster.workload_with(Kind::Rolling, name, json!({})));
        let entries = [&db, &api].map(|it| it.entry(TO_NEW)).concat();
        cluster.drill(&[WORKLOAD_DRILL, &entries, "rollback: {at: 90%}\n"]);
        cluster.merge(&api.path, json!({"metadata": {"finalizers": finalizers}}));
        api.ration(NEW, 1);
        let mut drill = cluster.start(RUN);
        cluster.gate.until_reached();
        db.assert_runs(NEW, PODS);
        cluster.ok("DELETE", &api.path, json!({}));
        drill.records(2, "requested");
        cluster.gate.open();
        drill.exits(1);
        assert_says(&drill.failures(), &["api was deleted"]);
        db.assert_is_as_it_was();
        cluster.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_that_refuses_its_rollback_keeps_no_other_from_theirs() {
    let cluster = Cluster::plain();
    let [db, api, web] =
        ["db", "api", "web"].map(|name| cluster.workload_with(Kind::Rolling, name, json!({})));
    let staged = |(it, stage): (&Workload, u8)| {
        it.entry(TO_NEW).replace("images:", &format!("stage: {stage}, images:"))
    };
    let (name, entries) = (&api.namespace, [(&db, 1), (&api, 2), (&web, 2)].map(staged).concat());
    let head = WORKLOAD_DRILL.replace("  workloads:", "  acceptTimeout: 10s\n  workloads:");
    cluster.drill(&[&head, &entries, "rollback: {at: 100%}\n"]);
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"], "resourceNames": ["api"]}],
        },
        "validations": [{"expression": format!("object.spec.template.spec.containers[1].image != '{OLD}' || object.spec == oldObject.spec"), "message": "no downgrades"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("policies", policy), ("policybindings", binding)] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{kind}");
        cluster.ok("POST", &path, json!({"metadata": {"name": name}, "spec": spec}));
    }
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["no downgrades", "by hand"]);
    api.assert_runs(NEW, PODS);
    web.assert_is_as_it_was();
    db.assert_is_as_it_was();
}

#[test]
#[ignore = "needs a control plane"]
fn a_drill_with_only_the_rights_that_it_cannot_do_without_passes_and_says_what_it_lacks() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::StatefulSet);
    let bind = |scope: &str, role: &str, rules: &[(&str, &str)]| {
        for (index, (verbs, resources)) in rules.iter().enumerate() {
            let name = format!("least-{index}");
            cluster.kubectl(&format!(
                "{scope}create {role} {name} --verb={verbs} --resource={resources}"
            ));
            cluster.kubectl(&format!(
                "{scope}create {role}binding {name} --{role}={name} --serviceaccount=default:least"
            ));
        }
    };
    if !cluster.exists(HOME) {
        cluster.add_namespace("upheaval");
    }
    cluster.kubectl("create serviceaccount least");
    bind("", "clusterrole", &[("get", "namespaces")]);
    bind(
        "-n upheaval ",
        "role",
        &[("get,list,watch,create,update,delete", "leases,configmaps,events")],
    );
    let rules = [("list,watch,patch", "statefulsets"), ("list,watch,delete", "pods,events")];
    bind(&format!("-n {} ", workload.namespace), "role", &rules);
    cluster.log_in("default", "least");
    let may = format!("{AS_ACCOUNT} -n {} auth can-i --list", workload.namespace);
    until("the roles are in force", || cluster.kubectl(&may).contains("pods"));

    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), "rollback: {at: 100%}\n"]);
    let not_judged = "is not judged, as we may not read the leases in kube-node-lease, the nodes";
    assert_says(
        &cluster.exits(0, &format!("{DRY_RUN} {AS_ACCOUNT}")),
        &[not_judged, "controllerrevisions"],
    );
    let mut drill = cluster.start(&format!("{RUN} {AS_ACCOUNT}"));
    assert_says(&drill.exits(0), &["WARN our annotation may stay on ControllerRevisions"]);
    assert_says(text(&drill.report()["reason"]), &[not_judged]);
    workload.assert_is_as_it_was();
}
