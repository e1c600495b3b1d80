//! A cluster in which controllers and other teams are at work.

use super::*;

#[test]
#[ignore = "needs a control plane"]
fn what_controllers_and_other_teams_do_is_at_most_reported() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let here = &operator.namespace;
    let theirs = cluster.workload(Kind::Rolling);
    let there = &theirs.namespace;
    let reports = CustomKind::installed(&cluster, "PolicyReport", "Namespaced");
    let widgets = CustomKind::installed(&cluster, "Widget", "Namespaced");
    let pod = cluster.get(&format!(
        "/api/v1/namespaces/{here}/pods/{}",
        text(&operator.pods()[0]["metadata"]["name"])
    ));
    let deployment = cluster.get(&operator.path);
    let data = json!({"key": "a"});
    let renewed = json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "tls"}}});
    for object in [
        owned_by(reports.object("of-pod"), &pod, false),
        owned_by(reports.object("of-deployment"), &deployment, false),
        owned_by(widgets.object("of-pod"), &pod, false),
        owned_by(claim("scratch"), &pod, true),
        owned_by(secret("own", data.clone()), &deployment, true),
        merged(secret("tls", data.clone()), renewed),
        config_map("settings", data.clone()),
    ] {
        create(&cluster, here, &object);
    }
    for object in [
        config_map("settings", data.clone()),
        config_map("old", data.clone()),
        secret("tls", data),
        widgets.object("old"),
    ] {
        create(&cluster, there, &object);
    }
    let (report, widget) = (reports.name(), widgets.name());
    let rewrite = r#"--type=merge -p '{"data":{"key":"Yg=="}}'"#;
    let life = format!(
        r#"k patch secret own tls {rewrite}
k patch {report} of-deployment --type=merge -p '{{"spec":{{"size":4}}}}'
k annotate configmap settings seen=yes --field-manager=scanner
k delete --ignore-not-found {report}/of-pod {widget}/of-pod pvc/scratch
k -n {there} patch configmap/settings secret/tls {rewrite}
k -n {there} delete configmap/old {widget}/old
k -n {there} rollout restart deployment/app
k -n {there} scale deployment/app --replicas=1"#
    );
    operator_drill(&cluster, &operator, &life, &format!("{AT_THE_END}{ALL_CHECKS}"));
    let mut drill = cluster.start(RUN);
    drill.exits(0);
    let defaults = "writes-survive reads-are-fresh watches-are-complete state-is-restored objects-are-writable \
        no-needless-restarts capacity-is-kept";
    assert_says(&passed_ids(&drill), &[defaults]);
    assert_says(
        &drill.file("restored.txt"),
        &[
            &format!("changed: ConfigMap/{here}/settings (metadata.annotations.seen)"),
            &format!("changed: ConfigMap/{there}/settings (data)"),
            &format!("removed: Widget/{there}/old"),
        ],
    );
    // Nothing was written but our own objects.
    let own = |call: &Value| {
        call["objectRef"]["namespace"] == "upheaval"
            || call["objectRef"]["resource"] == "namespaces"
    };
    assert_eq!(cluster.writes().iter().find(|call| !own(call)), None);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn an_api_that_is_away_at_the_end_is_passed_over_if_it_has_only_metrics_and_else_waited_for() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    // It is stored in another version than it is listed in, so listing it needs a conversion.
    let mut widgets = CustomKind::new("Widget", "Namespaced");
    let versions = &mut widgets.definition["spec"]["versions"];
    let changes = [json!({"storage": false}), json!({"name": "v1beta1"})];
    *versions = changes.map(|change| merged(versions[0].clone(), change)).to_vec().into();
    create(&cluster, "default", &widgets.definition);
    widgets.wait_until_served(&cluster);
    create(&cluster, &operator.namespace, &widgets.object("kept"));
    let absent = json!({"namespace": "default", "name": "absent"});
    let spec = json!({"group": "metrics.k8s.io", "version": "v1beta1", "service": absent, "groupPriorityMinimum": 1, "versionPriority": 1});
    let metrics = object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1beta1.metrics.k8s.io",
        json!({"spec": spec}),
    );
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/"}});
    let broken = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let path =
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", widgets.name());
    operator_drill(&cluster, &operator, "", AT_THE_END);
    let mut drill = cluster.start(RUN);
    drill.records(2, "requested");
    create(&cluster, "default", &metrics);
    cluster.merge(&path, broken);
    drill.records(1, "settled");
    std::thread::sleep(std::time::Duration::from_secs(5));
    let is_waiting = drill.entries("checksEnded").is_empty();
    cluster.merge(&path, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
    drill.ends();
    cluster.kubectl("delete apiservice v1beta1.metrics.k8s.io");
    drill.exits(0);
    assert!(is_waiting);
}
