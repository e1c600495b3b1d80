//! After a drill, nothing of ours changes how the next upgrade goes, and a patch's old values are there
//! for as long as someone needs them.

use std::sync::Arc;

use serde_json::{Value, json};
use sim_controls::Direction::{Rollback, Upgrade, Withdrawal};
use tokio::time::sleep;
use upheaval::cluster::objects::{Collection, OLD_VALUES_SECRET, OWN_NAMESPACE};
use upheaval::journal::{CheckId, Phase, Run, Verdict};
use upheaval::platforms::openshift::CLUSTER_VERSIONS;
use upheaval::sim::request_failures::RequestFailure;
use upheaval::supervisor::cleanup::{self, CleanupScope};
use upheaval::targets::release::leftover::{UpdateLeftover, plan_request_cleanup};

use crate::harness::{Bench, Memory, eventually};
use crate::shorthand::*;

const PATCH: &str = "upgrade:
  patch:
    object: {apiVersion: simulated.example/v1, kind: StandIn, name: main}
    merge: {spec: {image: 'registry.example/app:new'}}
  track: [{kind: Deployment, namespace: default}]
  settle: 5s
  acceptTimeout: 1m
rollback: {at: 50%}
";

/// The rollout leaves a successor the time to take over before the rollback is due.
async fn slow_patch(body: &str) -> Bench {
    Bench::with(body, |setup| setup.pod_start = 400.0..500.0).await
}

fn desired_update(bench: &Bench) -> Value {
    bench.sim.truth().state.desired_update
}

async fn status(bench: &Bench) -> Value {
    meddle(bench, CLUSTER_VERSIONS.get("version")).await["status"].take()
}

async fn delete_the_secret(bench: &Bench) {
    meddle(bench, Collection::SECRETS.within(OWN_NAMESPACE).delete(OLD_VALUES_SECRET)).await;
}

async fn next_patch(bench: &Bench) {
    let is_request = |write: &sim_controls::Write| write.path.ends_with("/standins/main");
    eventually(bench.sim.next_write(is_request)).await;
}

/// Runs the drill to its end, and never lets it write to the patched object after the upgrade.
async fn with_a_refused_rollback(bench: &Bench) -> Arc<Run> {
    let process = bench.start(&Memory::default());
    next_patch(bench).await;
    bench.sim.forbid("patch", "standins");
    process.until(|run| run.rounds[0].failed(&CheckId::Access)).await;
    bench.sim.allow();
    process.run().await
}

#[tokio::test(start_paused = true)]
async fn no_request_is_left_in_the_cluster_version_and_clearing_it_starts_nothing() {
    let forced = "upgrade: {to: 4.20.2, force: true, settle: 5s}\n";
    let two_hops = "upgrade: {to: [4.20.2, 4.20.3], force: true, settle: 5s}\n";
    for body in [format!("{QUICK}{HALF_WAY}"), forced.into(), format!("{two_hops}{HALF_WAY}")] {
        let (bench, run) = drilled(&body).await;
        assert_ended(&run, Verdict::Pass, "");
        assert_eq!(desired_update(&bench), Value::Null);
        let before = status(&bench).await;
        sleep(seconds(60)).await;
        assert_eq!(status(&bench).await["history"], before["history"]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_cluster_version_asked_for_before_all_rounds_is_put_back() {
    let bench = Bench::new(&format!("{QUICK}{HALF_WAY}repeat: {{times: 2, pause: 0s}}")).await;
    let image = status(&bench).await["desired"]["image"].take();
    let theirs = json!({"architecture": "", "version": "", "image": image, "force": false});
    patch(&bench, VERSION, json!({"spec": {"desiredUpdate": theirs}})).await;
    assert_ended(&*bench.start(&Memory::default()).run().await, Verdict::Pass, "");
    assert_eq!(desired_update(&bench), theirs);
    assert_eq!(requests(&bench.sim), [Upgrade, Rollback, Upgrade, Rollback]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_forced_while_a_soak_waits_for_its_next_round() {
    let bench = Bench::new(&format!("{QUICK}{HALF_WAY}repeat: {{times: 2, pause: 10m}}")).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.rounds.first().is_some_and(|round| round.ended.is_some())).await;
    sleep(seconds(10)).await;
    assert_eq!(desired_update(&bench), Value::Null);
    drop(process);
    assert_ended(&*bench.start(&Memory::default()).run().await, Verdict::Pass, "");
    assert_eq!(requests(&bench.sim), [Upgrade, Rollback, Upgrade, Rollback]);
}

#[tokio::test(start_paused = true)]
async fn our_earlier_force_that_a_withdrawal_puts_back_is_cleared_too() {
    let bench =
        Bench::new("upgrade: {to: [4.20.2, 4.20.3], force: true, settle: 5s, acceptTimeout: 30s}")
            .await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    // The version operator refuses an image that is not the version asked for.
    let offer = json!({"version": "4.20.3", "image": "registry.example/release:other"});
    patch(&bench, &format!("{VERSION}/status"), json!({"status": {"availableUpdates": [offer]}}))
        .await;
    assert_ended(&*process.run().await, Verdict::Fail, "withdrawn");
    assert_eq!(requests(&bench.sim), [Upgrade, Upgrade, Withdrawal]);
    assert_eq!(desired_update(&bench), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn cleanup_clears_a_killed_drills_rollback_only_once_it_has_completed() {
    for has_completed in [false, true] {
        let bench = Bench::new(&format!("{QUICK}{HALF_WAY}")).await;
        let process = bench.start(&Memory::default());
        let phase = if has_completed { Phase::Settling } else { Phase::RollingBack };
        process.until(|run| run.phase() == phase).await;
        drop(process);
        let api = admin(&bench.sim);
        let scope = CleanupScope::for_cluster(&api).await.unwrap();
        let warnings = cleanup::clean_up(&api, &scope, seconds(10)).await.warnings.concat();
        assert_eq!(desired_update(&bench)["force"] == true, !has_completed);
        assert_eq!(warnings.contains("oc patch clusterversion"), !has_completed, "{warnings}");
    }
}

#[test]
fn the_users_accepted_risks_stay_in_the_cluster_version() {
    let release = json!({"version": "4.20.1", "image": "registry.example/release@sha256:1"});
    let mut completed = release.clone();
    completed["state"] = "Completed".into();
    let mut update = release.clone();
    json_patch::merge(&mut update, &json!({"force": true, "acceptRisks": [{"name": "Known"}]}));
    let mut version = json!({
        "metadata": {"managedFields": []}, "spec": {"desiredUpdate": update},
        "status": {"desired": release, "history": [completed]},
    });
    let Some(UpdateLeftover::Clear(clearing)) = plan_request_cleanup(&version) else { panic!() };
    json_patch::merge(&mut version, &clearing);
    assert_eq!(version["spec"]["desiredUpdate"], json!({"acceptRisks": [{"name": "Known"}]}));
}

#[tokio::test(start_paused = true)]
async fn a_patch_and_its_rollback_go_out_once_though_each_process_dies_before_the_reply() {
    let bench = slow_patch(PATCH).await;
    for _ in 0..2 {
        let process = bench.start(&Memory::default());
        next_patch(&bench).await;
        drop(process);
    }
    assert_passed(&*bench.start(&Memory::default()).run().await, &bench.sim);
    let paths = Vec::from_iter(bench.sim.truth().writes.into_iter().map(|write| write.path));
    let first = |end| paths.iter().position(|path| path.ends_with(end)).unwrap();
    assert!(first("/secrets") < first("/standins/main"));
}

#[tokio::test(start_paused = true)]
async fn a_patch_goes_out_once_though_replies_are_lost_or_writes_land_late() {
    for failure in [RequestFailure::LostReply, RequestFailure::LateWrite] {
        let bench = slow_patch(PATCH).await;
        bench.sim.fail_next(RequestFailure::LostReply, "create", "/secrets");
        bench.sim.fail_next(failure, "patch", "/standins");
        let process = bench.start(&Memory::default());
        process.until(upgrading).await;
        bench.sim.fail_next(failure, "patch", "/standins");
        assert_passed(&*process.run().await, &bench.sim);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_only_the_rollbacks_record_has_still_fails_the_drill() {
    let probes = "probes: [{name: kube-api-new-connections, budget: 1s}]\n";
    let body = PATCH.replace("{at: 50%}", "{at: 100%, onBudgetBreach: true}");
    let bench = slow_patch(&format!("{body}{probes}")).await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    sleep(seconds(1)).await;
    bench.sim.forbid("update", "configmaps");
    bench.sim.outage(seconds(3), false);
    next_patch(&bench).await;
    drop(process);
    bench.sim.allow();
    let run = bench.start(&Memory::default()).run().await;
    assert_ended(&run, Verdict::Fail, "a check had failed when the rollback was requested");
    assert_eq!(requests(&bench.sim), [Upgrade, Rollback]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_patched_while_the_old_values_cannot_be_stored() {
    let bench = slow_patch(PATCH).await;
    let process = bench.start(&Memory::default());
    eventually(bench.sim.next_write(|write| write.path.ends_with("/leases"))).await;
    bench.sim.forbid("create", "secrets");
    assert_ended(&*process.run().await, Verdict::Fail, "403");
    assert_eq!(requests(&bench.sim), []);
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_is_deleted_under_a_running_drill_is_stored_again() {
    let bench = slow_patch(PATCH).await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    delete_the_secret(&bench).await;
    eventually(bench.sim.next_write(|write| write.path.ends_with("/secrets"))).await;
    drop(process);
    assert_passed(&*bench.start(&Memory::default()).run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_drill_without_its_secret_says_so_and_changes_nothing() {
    let cases = [
        (Phase::Upgrading, Verdict::Fail, &[Upgrade][..]),
        (Phase::RollingBack, Verdict::Inconclusive, &[Upgrade, Rollback]),
    ];
    for (phase, verdict, expected) in cases {
        let bench = slow_patch(PATCH).await;
        let folder = Memory::default();
        let process = bench.start(&folder);
        process.until(|run| run.phase() == phase).await;
        drop(process);
        delete_the_secret(&bench).await;
        let run = bench.start(&folder).run().await;
        assert_ended(&run, verdict, "Secret upheaval/upheaval-old-values was deleted");
        assert_eq!(requests(&bench.sim), expected);
        assert_eq!(leftovers(&bench.sim), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_old_values_outlast_a_failed_rollback_and_not_an_upgrade_that_is_meant_to_stand() {
    let bench = slow_patch(PATCH).await;
    assert_ended(&*with_a_refused_rollback(&bench).await, Verdict::Fail, "by hand");
    assert_eq!(leftovers(&bench.sim), [OLD_VALUES_SECRET]);

    let (bench, run) = drilled(&PATCH.replace(HALF_WAY, "")).await;
    assert_ended(&run, Verdict::Pass, "");
    assert_eq!(leftovers(&bench.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_patch_whose_checkpoint_is_lost_is_rolled_back_from_its_folder() {
    let bench = slow_patch(PATCH).await;
    let folder = Memory::default();
    let process = bench.start(&folder);
    process.until(upgrading).await;
    drop(process);
    meddle(&bench, Collection::CONFIG_MAPS.within(OWN_NAMESPACE).delete("upheaval-checkpoint"))
        .await;
    assert_passed(&*bench.start(&folder).run().await, &bench.sim);
}
