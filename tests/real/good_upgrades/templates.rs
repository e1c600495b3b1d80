//! Pod templates that others touch while a command or a patch upgrades them.

use super::*;

const RESTART: &str = r#"k patch deployment/app --field-manager restarter -p '{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"'$(date -u +%FT%T.%NZ)'"}}}}}'"#;
const WAIT: &str = "k rollout status deployment/app";

fn tracking(workload: &Workload) -> Value {
    json!({"track": [{"kind": "Deployment", "namespace": workload.namespace}]})
}

#[test]
#[ignore = "needs a control plane"]
fn restarts_before_during_and_after_each_leg_change_no_pods_age() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let run = format!(
        "{RESTART}; {WAIT}; touch restarted; until [ -e go ]; do sleep 0.1; done
k set image deployment/app app={NEW}; sleep 100"
    );
    let undo = format!("{RESTART}; k set image deployment/app app={OLD}; {RESTART}");
    command_drill(&cluster, &workload.namespace, [&run, &undo], tracking(&workload), AT_HALF);
    workload.ration(NEW, PODS / 2);
    let mut drill = cluster.start(RUN);
    drill.until("the old pods are replaced", |_| cluster.folder.path().join("restarted").exists());
    assert!(drill.entries("progress").iter().all(|progress| progress["updated"] == 0));
    cluster.write("go", "");
    drill.records(2, "programEnded");
    cluster.gate.open();
    drill.records(1, "reached");
    workload.kubectl("rollout restart", "--field-manager admin");
    drill.exits(0);
    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
    until("the last restart is over", || {
        workload.kubectl_says_done() && workload.pods().len() == PODS
    });
    workload.assert_runs(OLD, PODS);
}

#[test]
#[ignore = "needs a control plane"]
fn a_restart_does_not_pass_for_an_undo_that_leaves_a_variable() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let keys = merged(tracking(&workload), json!({"timeout": "6s"}));
    let set_image = |image| format!("k set image deployment/app app={image}");
    let run = format!("k set env deployment/app ADMIN_PASSWORD_HASH=new; {}", set_image(NEW));
    let undo = format!("{}; {RESTART}", set_image(OLD));
    command_drill(&cluster, &workload.namespace, [&run, &undo], keys, AT_THE_END);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["the rollback", "did not complete"]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn an_upgrade_that_only_restarts_pods_is_back_once_its_undo_has_restarted_them_too() {
        let cluster = Cluster::plain();
        let workload = cluster.workload(Kind::Rolling);
        command_drill(
            &cluster,
            &workload.namespace,
            [RESTART, RESTART],
            tracking(&workload),
            AT_THE_END,
        );
        cluster.start(RUN).exits(0);

        let keys = merged(tracking(&workload), json!({"timeout": "6s"}));
        command_drill(&cluster, &workload.namespace, [RESTART, "true"], keys, AT_THE_END);
        let mut drill = cluster.start(&run_into("broken"));
        drill.exits(1);
        assert_says(&drill.failures(), &["the rollback", "did not complete"]);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_patched_config_map_is_followed_by_the_hash_that_a_reloader_gives_its_pods() {
        let cluster = Cluster::plain();
        let workload = cluster.workload(Kind::Rolling);
        let namespace = &workload.namespace;
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        cluster.ok(
            "POST",
            &maps,
            json!({"metadata": {"name": "settings"}, "data": {"level": "one"}}),
        );
        let object = json!({"kind": "ConfigMap", "namespace": namespace, "name": "settings"});
        let patch = json!({"object": object, "merge": {"data": {"level": "two"}}});
        let upgrade =
            merged(tracking(&workload), json!({"patch": patch, "settle": "1s", "timeout": "60s"}));
        cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\n"), AT_THE_END]);
        let mut drill = cluster.start(RUN);
        for (leg, level) in [(1, "two"), (2, "one")] {
            drill.records(leg, "requested");
            assert_eq!(drill.entries("reached").len(), leg - 1);
            let template = json!({"metadata": {"annotations": {"example.com/config-hash": level}}});
            let patch = json!({"spec": {"template": template}});
            workload.kubectl("patch", &format!("--field-manager reloader -p {patch}"));
        }
        drill.exits(0);
    }
}
