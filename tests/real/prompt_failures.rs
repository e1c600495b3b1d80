//! A rollback that can never work fails soon, and says why.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::lab::*;

/// With the default `timeout` of 150 minutes, which no test waits out.
const AT_THE_END: &str = "rollback: {at: 100%}\n";

/// Returns the drill's reason, after a rollback that Helm was given five tries at.
fn fails_for_good(release: &HelmRelease) -> String {
    release.drill("chart: ./v2", AT_THE_END);
    let mut drill = release.start(RUN);
    drill.exits(1);
    assert!(drill.entries("programStarted").len() <= 6);
    assert_says(&drill.failures(), &["while no fault was active", "roll back by hand"]);
    release.assert_has_status("failed");
    text(&drill.report()["reason"]).to_owned()
}

/// The upgrade makes the Job anew. The server quotes its whole template before it says what is wrong.
fn names_an_immutable_field_after_a_long_dump(helm: &str) {
    let cluster = Cluster::plain();
    for (folder, version, image) in [("v1", "1.0.0", OLD), ("v2", "2.0.0", NEW)] {
        let variables = (0..100).map(|n| json!({"name": format!("SETTING_{n}"), "value": "on"}));
        let container = json!({"name": "job", "image": image, "env": Vec::from_iter(variables)});
        let pod = json!({"restartPolicy": "Never", "containers": [container]});
        let spec = json!({"suspend": true, "template": {"spec": pod}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}, "spec": spec});
        cluster.write_chart(folder, version, &[job]);
    }
    let release = cluster.install_chart(helm, "");
    cluster.kubectl(&format!("-n {} delete job migrate", release.namespace));
    let reason = fails_for_good(&release);
    let start = String::from_iter(reason.chars().take(320));
    assert_says(&start, &["helm rollback", "migrate", "field is immutable"]);
}

#[test]
#[ignore = "needs a control plane"]
fn helm_4_cannot_roll_back_to_recreate_and_the_drill_says_so_in_its_words() {
    let cluster = Cluster::plain();
    for (folder, version, image, strategy) in
        [("v1", "1.0.0", OLD, "Recreate"), ("v2", "2.0.0", NEW, "RollingUpdate")]
    {
        let mut web = chart_workload("Deployment", "web", 2, image);
        web["spec"]["strategy"] = json!({"type": strategy});
        cluster.write_chart(folder, version, &[web]);
    }
    let release = cluster.install_chart("helm", "--wait");
    let words = "may not be specified when strategy `type` is 'Recreate'";
    let began = Instant::now();
    assert_says(&fails_for_good(&release), &["helm rollback", words]);
    assert!(began.elapsed() < Duration::from_secs(60), "{:?}", began.elapsed());
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn helm_3_is_given_up_on_an_immutable_field() {
        names_an_immutable_field_after_a_long_dump("helm@3.19");
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn helm_4_is_given_up_on_an_immutable_field() {
        names_an_immutable_field_after_a_long_dump("helm");
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_stage_whose_rollback_is_always_refused_is_given_up_and_the_others_go_back() {
        let cluster = Cluster::plain();
        let first = cluster.workload_with(Kind::Rolling, "first", json!({}));
        let second = cluster.workload_with(Kind::Rolling, "second", json!({}));
        let rule = format!(
            "object.spec.template.spec.containers[1].image != '{OLD}' || object.spec == oldObject.spec"
        );
        let _policy = crate::early_refusals::Policy::on(&cluster, &second.path, &rule);

        cluster.drill(&[WORKLOAD_DRILL, &first.entry(TO_NEW), &second.entry(TO_NEW), AT_THE_END]);
        let mut drill = cluster.start(RUN);
        drill.exits(1);
        assert_says(text(&drill.report()["reason"]), &["not on our list", "by hand"]);
        until("the first stage is back", || first.kubectl_says_done());
        let stored = cluster.get(&first.path);
        assert_eq!(stored["spec"]["template"]["spec"]["containers"][1]["image"], OLD);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn an_undo_that_takes_the_api_away_for_good_gets_a_verdict_that_says_what_last_happened() {
        let cluster = Cluster::plain();
        let workload = cluster.workload(Kind::Rolling);
        let undo = "touch undone; until test -e cut; do sleep 0.1; done; echo cluster cannot be downgraded; exit 1";
        let upgrade = json!({
            "command": {"run": ["true"], "undo": ["sh", "-c", undo]}, "timeout": "30s", "settle": "1s",
            "track": [{"kind": "Deployment", "namespace": workload.namespace}],
        });
        let checks = "checks: [{kind: consistency}, {kind: restored, namespaces: [default]}]\n";
        cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\n"), AT_THE_END, checks]);
        let relay = Relay::before(&cluster);
        let mut drill = cluster.start(RELAYED);
        drill.records(1, "programEnded");
        workload.kubectl("set image", &format!("app={NEW}"));
        drill.until("the undo runs", |_| cluster.folder.path().join("undone").exists());
        relay.set(Mode::Cut);
        cluster.write("cut", "");
        drill.exits(1);
        assert_says(
            text(&drill.report()["reason"]),
            &["the API has not answered", "the rollback to", "`undo` (sh)", "cannot be downgraded"],
        );
    }
}
