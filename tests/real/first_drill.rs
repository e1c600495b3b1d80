//! `init`, the plan, and a refusal, on real servers.

use serde_json::{Value, json};

use crate::lab::*;

#[test]
#[ignore = "needs a control plane"]
fn init_on_openshift_only_reads_and_its_drill_passes_the_preflight_but_gives_no_consent() {
    let cluster = Cluster::openshift();
    let drill = cluster.exits(0, "init -q");
    let id = &cluster.get(CLUSTER_VERSION)["spec"]["clusterID"];
    assert_says(
        &drill,
        &[&format!("# cluster: {{id: {id}}}"), "to: \"4.20.", "going-up", "coming-back"],
    );
    assert!(
        drill.lines().count() < 30
            && cluster.audit().iter().all(|it| matches!(text(&it["verb"]), "get" | "list"))
    );

    cluster.drill(&[&drill]);
    assert_says(&cluster.exits(2, "run drill.yaml"), &["give --yes"]);
    assert_says(
        &cluster.exits(0, DRY_RUN),
        &["may hit   master-0, master-1, master-2", "at worst  "],
    );
    cluster.drill(&[&drill.replace("# cluster:", "cluster:")]);
    cluster.exits(0, DRY_RUN);

    let _proxy = Relay::before_plain_http(&cluster);
    let relayed = std::fs::read_to_string(cluster.folder.path().join("relayed")).unwrap();
    let address = relayed
        .split("http://")
        .nth(1)
        .unwrap()
        .split(|c: char| !c.is_ascii_digit() && !".:".contains(c))
        .next()
        .unwrap();
    cluster.write("dummy", json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "u", "user": {"username": "none", "password": "none"}}],
    }).to_string());
    assert_says(&cluster.exits(0, "init --kubeconfig dummy"), &[&id.to_string()]);
    assert_eq!(cluster.writes().len(), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn init_marks_the_image_that_it_cannot_know_and_the_plan_names_who_else_owns_it() {
    let cluster = Cluster::plain();
    let app = cluster.workload(Kind::Rolling);
    let drill = cluster.exits(0, "init -q");
    assert_eq!(drill, cluster.exits(0, &format!("init -q --namespace {}", app.namespace)));
    assert_says(&cluster.exits(2, "init --namespace absent"), &["absent has no workload"]);
    cluster.drill(&[&drill]);
    assert_says(
        &cluster.exits(2, RUN),
        &["upgrade.workloads[0].images.sidecar", "replace FILL-ME-IN"],
    );

    let drill = drill.replace(":FILL-ME-IN", ":2");
    cluster.drill(&[&drill]);
    assert!(!cluster.exits(0, DRY_RUN).contains("Argo CD"));
    cluster.merge(&app.path, json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/app"}}}));
    until("the controller has seen that", || app.kubectl_says_done());
    let name = format!("Deployment/{}/app", app.namespace);
    assert_says(&cluster.exits(0, DRY_RUN), &[&format!("Argo CD manages {name}"), "field manager"]);

    cluster.drill(&[&drill.replace("name: \"app\"", "name: absent")]);
    let mut refused = cluster.start(&format!("{RUN} --junit-dir ci"));
    refused.exits(3);
    assert_eq!(
        (&refused.report()["verdict"], refused.out.join("journal.jsonl").exists()),
        (&Value::from("inconclusive"), false)
    );
    assert_says(
        &refused.file("../ci/junit_upheaval.xml"),
        &["The preflight passes", "absent does not exist"],
    );
    assert_eq!(cluster.writes().len(), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn init_finds_a_helm_release() {
    let cluster = Cluster::plain();
    let release = cluster.helm_release();
    let drill = cluster.exits(0, &format!("init -q --helm {}/shop", release.namespace));
    assert_eq!(drill, cluster.exits(0, "init -q"));
    assert_says(
        &cluster.exits(2, &format!("init --helm {}/shoe", release.namespace)),
        &["name one of shop"],
    );
    cluster.drill(&[&drill.replace("chart: FILL-ME-IN", "chart: ./v2")]);
    assert_says(&release.start(DRY_RUN).exits(0), &["to shop-2.0.0", "field manager helm"]);
}
