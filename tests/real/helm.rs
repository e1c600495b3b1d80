//! `upgrade.helm`, with the real Helm and the real controller manager.

use rustix::process::{Pid, Signal, kill_process_group};

use crate::lab::*;

const UP_AND_BACK: [&str; 3] = ["shop-1.0.0", "shop-2.0.0", "shop-1.0.0"];

#[test]
#[ignore = "needs a control plane"]
fn a_chart_is_rolled_back_at_half_and_the_next_upgrade_works() {
    let cluster = Cluster::plain();
    let release = cluster.helm_release();
    let restored =
        format!("{AT_HALF}checks: [{{kind: restored, namespaces: [{}]}}]", release.namespace);
    release.drill("chart: ./v2, set: {tag: \"2\"}", &restored);
    let plan = release.start(DRY_RUN).exits(0);
    assert_says(&plan, &["from shop-1.0.0 (revision 1) to shop-2.0.0", "8 pods"]);
    assert!(!plan.contains("cannot be foreseen"), "it has no fault");
    assert_eq!(release.history().len(), 1);

    release.stop_at_half();
    let mut drill = release.start(RUN);
    release.end_hook("migrate", "Succeeded");
    drill.records(2, "requested");
    let settings = cluster.get(&release.path("/api/v1", "configmaps/settings"));
    assert_eq!([&settings["data"]["greeting"], &settings["data"]["tag"]], ["hello", "2 string"]);
    release.roll_back_from_half();
    drill.exits(0);

    assert_eq!(drill.round()["rollback"]["actualPercent"], 50.0);
    assert_eq!(release.history(), UP_AND_BACK);
    release.assert_is_as_it_was();
    assert_says(
        &drill.file("programs.log"),
        &["helm upgrade, attempt 1", "Rollback was a success"],
    );
    release.helm("upgrade shop v2 --no-hooks");
}

#[test]
#[ignore = "needs a control plane"]
fn a_broken_chart_fails_by_name_and_one_that_cannot_be_drilled_is_refused() {
    let cluster = Cluster::plain();
    let release = cluster.helm_release();
    for (keys, words) in [
        ("chart: ./v1", "changes nothing"),
        ("chart: ./v3", "./v3"),
        ("chart: ./v1, set: {greeting: other}", "no point half-way"),
    ] {
        release.drill(keys, AT_HALF);
        assert_says(&release.start(RUN).exits(3), &[words]);
    }
    assert_says(&cluster.exits(3, RUN), &["`upgrade.helm` needs helm"]);
    assert_eq!((cluster.writes().len(), release.history().len()), (0, 1));

    let crashing = format!("chart: ./v2, set: {{image: \"{CRASHING}\"}}, args: [--no-hooks]");
    release.drill(&crashing, "  timeout: 15s\n  onFailure: rollback\n");
    let mut drill = release.start(RUN);
    drill.exits(1);
    assert_says(
        &drill.failures(),
        &["/web", "CrashLoopBackOff", "/db-1", "upheaval deletes that pod"],
    );
    assert!(drill.checks_not_passed().contains(&"rollback-unaided: fail".to_owned()));
    release.assert_is_as_it_was();

    release.drill("chart: ./v2", &format!("  onFailure: leave\n{AT_HALF}"));
    let mut drill = release.start("run drill.yaml --yes --out hook");
    release.end_hook("migrate", "Failed");
    drill.exits(1);
    assert_says(&drill.failures(), &["helm upgrade", "hook", "migrate"]);
    assert_says(&release.start(DRY_RUN).exits(3), &["is failed, and not deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_rollback_hook_fails_the_drill_and_the_next_attempt_still_removes_what_was_added() {
    let cluster = Cluster::plain();
    let release = cluster.helm_release();
    release.drill("chart: ./v2", "rollback: {at: 100%}\n");
    let mut drill = release.start(RUN);
    release.end_hook("migrate", "Succeeded");
    release.end_hook("unmigrate", "Failed");
    release.end_hook("unmigrate", "Succeeded");
    drill.exits(1);
    assert_says(&drill.failures(), &["helm rollback had to be repeated", "unmigrate"]);
    assert_eq!(release.history(), UP_AND_BACK);
    release.assert_is_as_it_was();
}

#[test]
#[ignore = "needs a control plane"]
fn killed_while_helm_upgrades_and_again_while_it_rolls_back_the_drill_resumes_with_one_upgrade() {
    let cluster = Cluster::plain();
    let release = cluster.helm_release();
    release.drill("chart: ./v2", AT_HALF);
    release.stop_at_half();
    let mut drill = release.start(RUN);
    release.running_hook("migrate");
    drill.kill();

    let mut drill = release.start(RUN);
    drill.records(1, "resumed");
    release.end_hook("migrate", "Succeeded");
    drill.records(2, "requested");
    release.hook_pod("unmigrate", "Pending");
    drill.kill();

    let mut drill = release.start(RUN);
    drill.records(2, "resumed");
    release.roll_back_from_half();
    drill.exits(0);
    assert_eq!(release.history(), UP_AND_BACK);
    release.assert_is_as_it_was();
}

#[test]
#[ignore = "needs a control plane"]
fn a_helm_that_dies_with_the_drill_is_not_started_again_and_its_pending_release_is_rolled_back() {
    let cluster = Cluster::plain();
    let release = cluster.helm_release();
    release.drill("chart: ./v2", &format!("  timeout: 40s\n{AT_HALF}"));
    let mut drill = release.start(RUN);
    release.running_hook("migrate");
    let group = drill.records(1, "programStarted")["process"]["group"].as_i64().unwrap();
    drill.kill();
    kill_process_group(Pid::from_raw(group.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();

    let mut drill = release.start(RUN);
    release.end_hook("unmigrate", "Succeeded");
    assert_says(&drill.exits(4), &["went no further"]);
    assert_eq!(drill.round()["rollback"]["cause"], "interrupted");
    assert_eq!(release.history(), UP_AND_BACK);
    release.assert_is_as_it_was();
    release.helm("upgrade shop v2 --no-hooks");
}
