//! `restored`, and what Helm does.

use super::*;

fn web(image: &str) -> Value {
    deployment("web", 1, image)
}

#[test]
#[ignore = "needs a control plane"]
fn a_renamed_claim_and_a_crd_that_moves_out_of_the_templates_are_lost_though_the_rollback_makes_them_anew()
 {
    let cluster = Cluster::plain();
    let [used, unused] = ["Widget", "Gadget"].map(|kind| CustomKind::new(kind, "Namespaced"));
    let old = [web(OLD), claim("data"), used.definition.clone(), unused.definition.clone()];
    let release = install(&cluster, "helm", &old, &[web(NEW), claim("storage")]);
    used.wait_until_served(&cluster);
    let elsewhere = other_namespace(&cluster, &release.namespace);
    create(&cluster, &elsewhere, &used.object("theirs"));
    release.drill("chart: ./v2", AT_THE_END);
    let mut drill = release.start(RUN);
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), [RESTORED]);
    let failures = drill.failures();
    assert_says(
        &failures,
        &[
            &format!("PersistentVolumeClaim/{}/data was deleted and made anew", release.namespace),
            &format!("{} was deleted and made anew, with all its objects", used.name()),
            &format!("Widget/{elsewhere}/theirs is lost"),
        ],
    );
    assert!(!failures.contains(unused.name()), "{failures}");
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_chart_drops_or_the_rollback_makes_anew_is_no_loss_and_a_hook_that_stays_is_named() {
    let cluster = Cluster::plain();
    let job = |name| merged(chart_hook(name, ""), json!({"metadata": {"annotations": null}}));
    let hook = |greeting| {
        let annotations = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
        merged(
            config_map("hooked", json!({"greeting": greeting})),
            json!({"metadata": {"annotations": annotations}}),
        )
    };
    let ports = json!({"spec": {"type": "NodePort", "ports": [{"name": "http", "port": 80}]}});
    let old = [
        web(OLD),
        job("seed-1"),
        hook("old"),
        secret("dropped", json!({"key": "a"})),
        object("v1", "Service", "dropped", ports),
        config_map("settings", json!({"kept": "a", "dropped": "b"})),
    ];
    let new = [web(NEW), job("seed-2"), hook("new"), config_map("settings", json!({"kept": "c"}))];
    let release = install(&cluster, "helm", &old, &new);
    release.drill("chart: ./v2", AT_THE_END);
    let mut drill = release.start(RUN);
    drill.exits(0);
    let named =
        format!("keep their new content: ConfigMap/{}/hooked (data.greeting)", release.namespace);
    assert_says(&lines_of(&drill, "notes"), &[&named]);

    release.drill("chart: ./v2", "");
    let mut standing = release.start(&run_into("stands"));
    standing.exits(0);
    assert_says(
        &lines_of(&standing, "notes"),
        &["removed by the upgrade", "/dropped", "(data.dropped, data.kept)"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_loses_its_keys_fails_an_upgrade_that_stands_since_no_chart_asked_for_that() {
    let cluster = Cluster::plain();
    let chart = |image| {
        [web(image), secret("db", json!({"password": "a"})), chart_hook("wait", "post-upgrade")]
    };
    let release = install(&cluster, "helm", &chart(OLD), &chart(NEW));
    release.drill("chart: ./v2", "");
    let mut drill = release.start(RUN);
    release.running_hook("wait");
    cluster.merge(&release.path("/api/v1", "secrets/db"), json!({"data": null}));
    release.end_hook("wait", "Succeeded");
    drill.exits(1);
    assert_eq!(
        drill.failures(),
        format!("Secret/{}/db has lost data.password\n", release.namespace)
    );
}

/// helm#31516.
#[test]
#[ignore = "needs a control plane"]
fn helm_4_0_makes_a_dropped_object_anew_under_another_owner_and_4_2_does_not() {
    for (helm, code) in [("helm@4.0", 1), ("helm", 0)] {
        let cluster = Cluster::plain();
        let old = [web(OLD), config_map("dropped", json!({"key": "a"}))];
        let release = install(&cluster, helm, &old, &[web(NEW)]);
        release.drill("chart: ./v2", AT_THE_END);
        let mut drill = release.start(RUN);
        drill.exits(code);
        if code == 1 {
            assert_eq!(drill.checks_not_passed(), [RESTORED]);
            assert_says(&drill.failures(), &["data.key", "from helm (Apply) to helm (Update)"]);
        }
    }
}

/// helm#10010.
#[test]
#[ignore = "needs a control plane"]
fn a_key_that_the_upgrade_adds_to_string_data_survives_the_rollback() {
    let cluster = Cluster::plain();
    let old = [web(OLD), secret("db", json!({"a": "1"}))];
    let release =
        install(&cluster, "helm", &old, &[web(NEW), secret("db", json!({"a": "1", "b": "2"}))]);
    release.drill("chart: ./v2", AT_THE_END);
    let mut drill = release.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["/db differs in data.b"]);
}
