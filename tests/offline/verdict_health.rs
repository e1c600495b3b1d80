//! A cluster has come back only if all that it had is there and well.

use std::time::Duration;

use serde_json::{Value, json};
use sim_controls::Mishap;
use tokio::time::sleep;
use upheaval::cluster::objects::Collection;
use upheaval::journal::{Phase, Run, Verdict};
use upheaval::platforms::openshift::CLUSTER_OPERATORS;
use upheaval::sim::setup::{Flavour, Setup};
use upheaval::supervisor::{Consent, RunOutcome};

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

async fn bench(head: &str, more: &str) -> Bench {
    Bench::with(&format!("{head}{HALF_WAY}{more}"), quickly).await
}

fn quickly(setup: &mut Setup) {
    setup.work_pace = 0.2;
}

fn rolling_back(run: &Run) -> bool {
    run.phase() == Phase::RollingBack
}

const SHORT_APP: &str = "upgrade: {settle: 5s, settleTimeout: 1m, workloads: [{kind: Deployment, namespace: shop, name: api, images: {api: 'api:2'}}]}\n";
const SHORT_POOLS: &str =
    "upgrade: {to: 4.20.2, settle: 20s, settleTimeout: 2m, poolTimeout: 3m}\n";

async fn plan_of(bench: &Bench) -> String {
    match bench.start_with(&Memory::default(), |it| it.consent = Consent::DryRun).outcome().await {
        Ok(RunOutcome::Planned(plan)) => plan,
        _ => panic!("there is no plan"),
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_lost_or_sick_at_the_end_fails_a_drill_without_reboots() {
    let name = str::to_owned;
    for (head, mishaps, words) in [
        (
            QUICK,
            vec![Mishap::StickOperator(name("kube-apiserver"))],
            "kube-apiserver is still progressing",
        ),
        (
            SHORT_APP,
            vec![Mishap::HangMember(name("master-1"))],
            "master-1 has an etcd pod that is not ready",
        ),
        (
            SHORT_APP,
            vec![Mishap::DeleteNode(name("master-1"))],
            "1 of the masters missing (master-1)",
        ),
        (
            QUICK,
            vec![Mishap::DeleteNode(name("master-0")), Mishap::DeleteNode(name("master-2"))],
            "2 of the masters",
        ),
        (SHORT_APP, vec![Mishap::Scale(name("api"), 0)], "it is scaled to zero"),
    ] {
        let bench = bench(head, "").await;
        let process = bench.start(&Memory::default());
        process.until(rolling_back).await;
        mishaps.iter().for_each(|mishap| bench.sim.cause(mishap));
        assert_ended(&*process.run().await, Verdict::Fail, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_stays_degraded_after_our_reboot_fails_although_its_node_is_ready() {
    let bench = bench(QUICK, "reboots: {delay: 0s, max: 1, mode: force}").await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    let node = bench.sim.truth().reboots[0].node.clone();
    bench.sim.cause(&Mishap::HangMember(node.clone()));
    let run = process.run().await;
    assert!(run.rounds[0].faults[0].is_confirmed());
    assert_ended(&run, Verdict::Fail, &format!("{node} is unhealthy"));
}

#[tokio::test(start_paused = true)]
async fn a_degraded_master_pool_is_not_mended_by_pausing_it() {
    let bench = bench(SHORT_POOLS, "").await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    let degraded = json!([{"type": "Degraded", "status": "True"}]);
    patch(&bench, &format!("{POOLS}/master/status"), json!({"status": {"conditions": degraded}}))
        .await;
    bench.sim.cause(&Mishap::PausePool("master".into()));
    assert_ended(&*process.run().await, Verdict::Fail, "pool master is paused");
}

#[tokio::test(start_paused = true)]
async fn each_new_boot_id_breaks_the_settle_period() {
    let bench = bench(QUICK, "").await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    for boot in (0..).take_while(|_| !process.has_exited()) {
        let status = json!({"status": {"nodeInfo": {"bootID": format!("boot-{boot}")}}});
        patch(&bench, "/api/v1/nodes/master-1/status", status).await;
        sleep(seconds(15)).await;
    }
    assert_ended(&*process.run().await, Verdict::Fail, "node master-1 has a new boot ID");
}

#[tokio::test(start_paused = true)]
async fn a_master_that_has_stopped_and_still_says_ready_is_no_pass() {
    let body = SHORT_APP.replace("settle: 5s", "settle: 30s");
    let bench = Bench::with(&format!("{body}{HALF_WAY}"), |setup| {
        (setup.pace, setup.flavour) = (1.0, Flavour::K3s)
    })
    .await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    bench.sim.accident("master-1", Duration::from_hours(1));
    assert_ended(&*process.run().await, Verdict::Fail, "master-1");
}

#[tokio::test(start_paused = true)]
async fn a_master_that_is_replaced_by_a_healthy_one_is_whole() {
    let bench =
        Bench::with(&format!("{SHORT_APP}{HALF_WAY}"), |setup| setup.flavour = Flavour::K3s).await;
    let process = bench.start(&Memory::default());
    process.until(rolling_back).await;
    let mut node = meddle(&bench, Collection::NODES.get("master-1")).await;
    bench.sim.cause(&Mishap::DeleteNode("master-1".into()));
    node["metadata"]["name"] = "master-3".into();
    meddle(&bench, Collection::NODES.create(&node)).await;
    let run = process.run().await;
    assert_passed(&run, &bench.sim);
    assert_eq!(run.rounds[0].notes, ["master master-3 is new"]);
}

#[tokio::test(start_paused = true)]
async fn trouble_from_before_the_drill_is_shown_and_excuses_no_other() {
    for (mishap, verdict) in [(None, Verdict::Pass), (Some("master-2"), Verdict::Fail)] {
        let (bench, folder) = (bench(SHORT_APP, "").await, Memory::default());
        patch(&bench, "/api/v1/nodes/master-1", json!({"spec": {"unschedulable": true}})).await;
        let note = "before the drill, and not held against it: master master-1 is cordoned";
        assert!(plan_of(&bench).await.contains(note));
        let process = bench.start(&folder);
        process.until(upgrading).await;
        mishap.inspect(|node| bench.sim.cause(&Mishap::HangMember(node.to_string())));
        assert_eq!(process.run().await.verdict(), verdict);
        assert_eq!(folder.report()["rounds"][0]["notes"], json!([note]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_cannot_be_seen_is_said_not_to_be_judged() {
    for (flavour, why) in
        [(Flavour::Kubeadm, "we may not read the nodes"), (Flavour::Managed, "shows no masters")]
    {
        let bench = Bench::with(&format!("{APP}{HALF_WAY}"), |it| it.flavour = flavour).await;
        if flavour == Flavour::Kubeadm {
            bench.sim.forbid("list", "nodes");
        }
        let folder = Memory::default();
        let plan = plan_of(&bench).await;
        assert_passed(&*bench.start(&folder).run().await, &bench.sim);
        let report = folder.report();
        for said in [plan, report["reason"].to_string(), report["rounds"][0]["notes"].to_string()] {
            assert!(
                said.contains("the control plane is not judged") && said.contains(why),
                "{said}"
            );
        }
    }
}

async fn add_operator(bench: &Bench, name: &str, version: &str) {
    let annotations =
        json!({"include.release.openshift.io/self-managed-high-availability": "true"});
    meddle(
        bench,
        CLUSTER_OPERATORS
            .collection
            .create(&json!({"metadata": {"name": name, "annotations": annotations}})),
    )
    .await;
    let condition = |kind, status| json!({"type": kind, "status": status});
    let status = json!({
        "versions": [{"name": "operator", "version": version}],
        "conditions": [condition("Available", "True"), condition("Degraded", "False"), condition("Progressing", "False")],
    });
    patch(bench, &format!("{OPERATORS}/{name}/status"), json!({"status": status})).await;
}

#[tokio::test(start_paused = true)]
async fn an_operator_that_an_older_release_left_is_shown_and_neither_counted_nor_judged() {
    let (bench, folder) = (bench(QUICK, "").await, Memory::default());
    add_operator(&bench, "service-catalog", "4.4.33").await;
    let run = bench.start(&folder).run().await;
    assert_passed(&run, &bench.sim);
    assert!(run.rounds[0].progress.iter().all(|it| it.value.total == 33));
    let round = &folder.report()["rounds"][0];
    let shown =
        round["operators"].as_array().unwrap().iter().find(|it| it["name"] == "service-catalog");
    assert_eq!(shown.unwrap()["counted"], Value::Bool(false));
    assert!(round["notes"].to_string().contains("left over from 4.4.33"));
}

#[tokio::test(start_paused = true)]
async fn an_operator_may_go_with_the_upgrade_and_not_after_it() {
    for (when, verdict, words) in [
        (upgrading as fn(&Run) -> bool, Verdict::Pass, "converged"),
        (settling, Verdict::Fail, "operator insights is gone"),
    ] {
        let bench = Bench::with(QUICK, quickly).await;
        let process = bench.start(&Memory::default());
        process.until(when).await;
        meddle(&bench, CLUSTER_OPERATORS.collection.delete("insights")).await;
        assert_ended(&*process.run().await, verdict, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_master_pool_and_an_unmanaged_override_are_named_before_the_request() {
    let bench = bench(QUICK, "").await;
    let dns = json!({"kind": "Deployment", "namespace": "openshift-dns", "name": "dns-operator", "unmanaged": true});
    patch(&bench, VERSION, json!({"spec": {"overrides": [dns]}})).await;
    bench.sim.cause(&Mishap::PausePool("master".into()));
    sleep(seconds(5)).await;
    let refusal = bench.start(&Memory::default()).refusal().await;
    for words in ["pool master is paused", "leaves Deployment openshift-dns/dns-operator unmanaged"]
    {
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(bench.sim.truth().writes, []);
}

#[tokio::test(start_paused = true)]
async fn pools_may_take_longer_than_their_timeout_while_nodes_keep_finishing() {
    let body = "upgrade: {to: 4.20.2, settle: 5s, poolTimeout: 90s}";
    let bench = Bench::new(body).await;
    let pause = |paused| json!({"spec": {"paused": paused}});
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    patch(&bench, &format!("{POOLS}/worker"), pause(true)).await;
    process.until(|run| run.phase() == Phase::Pools).await;
    patch(&bench, &format!("{POOLS}/worker"), pause(false)).await;
    let run = process.run().await;
    assert_ended(&run, Verdict::Pass, "");
    let leg = &run.rounds[0].legs[0].as_request().unwrap();
    assert!(leg.pools_done_at().unwrap().duration_since(leg.reached().unwrap()).as_secs() > 90);
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_worker_whose_node_is_deleted_has_not_come_back() {
    let reboots = "reboots: {delay: 0s, max: 1, selector: kubernetes.io/hostname=worker-0}";
    let bench = bench(SHORT_APP, reboots).await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    bench.sim.cause(&Mishap::DeleteNode("worker-0".into()));
    assert_ended(&*process.run().await, Verdict::Fail, "node worker-0 is gone");
}

#[tokio::test(start_paused = true)]
async fn an_operator_that_goes_in_mid_upgrade_was_dropped_only_if_that_was_seen() {
    let path = "/apis/config.openshift.io/v1/clusteroperators";
    for (watched, verdict, words) in [
        (true, Verdict::Pass, ""),
        (false, Verdict::Inconclusive, "retired went while upheaval was not watching"),
    ] {
        let (bench, folder) = (Bench::new(QUICK).await, Memory::default());
        let operators = &CLUSTER_OPERATORS.collection;
        let mut retired = meddle(&bench, operators.get("dns")).await;
        retired["metadata"] = json!({"name": "retired"});
        meddle(&bench, operators.create(&retired)).await;
        patch(&bench, &format!("{path}/retired/status"), json!({"status": retired["status"]}))
            .await;
        let mut process = bench.start(&folder);
        process.until(upgrading).await;
        if !watched {
            drop(process);
            meddle(&bench, operators.delete("retired")).await;
            process = bench.start(&folder);
        } else {
            meddle(&bench, operators.delete("retired")).await;
        }
        assert_ended(&*process.run().await, verdict, words);
        let notes = folder.report()["rounds"][0]["notes"].to_string();
        assert_eq!(notes.contains("the upgrade dropped operator retired"), watched);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_pool_that_is_kept_paused_is_not_judged() {
    let bench = bench(SHORT_POOLS, "").await;
    bench.sim.cause(&Mishap::PausePool("worker".into()));
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    let degraded = json!({"status": {"conditions": [{"type": "Degraded", "status": "True"}]}});
    patch(&bench, &format!("{POOLS}/worker/status"), degraded).await;
    assert_passed(&*process.run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_was_late_before_the_drill_excuses_no_later_silence() {
    let body = SHORT_APP.replace("settle: 5s", "settle: 30s");
    let bench = Bench::with(&format!("{body}{HALF_WAY}"), |setup| {
        (setup.pace, setup.flavour) = (1.0, Flavour::K3s)
    })
    .await;
    let late = json!({"spec": {"renewTime": "2026-01-05T08:00:00.000000Z"}});
    let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/master-1";
    sleep(seconds(1)).await;
    patch(&bench, lease, late).await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    bench.sim.accident("master-1", Duration::from_hours(1));
    let run = process.run().await;
    assert!(run.rounds[0].plan.inventory.as_ref().unwrap().notes()[0].contains("master-1"));
    assert_ended(&run, Verdict::Fail, "master-1");
}

#[tokio::test(start_paused = true)]
async fn a_rebooted_worker_that_loses_its_label_is_still_followed() {
    let bench = bench(APP, "reboots: {delay: 0s, max: 1, mode: force, selector: chaos}").await;
    let label = |value: Value| json!({"metadata": {"labels": {"chaos": value}}});
    patch(&bench, "/api/v1/nodes/worker-0", label("yes".into())).await;
    let process = bench.start(&Memory::default());
    process.until(|_| !bench.sim.truth().reboots.is_empty()).await;
    patch(&bench, "/api/v1/nodes/worker-0", label(Value::Null)).await;
    let run = process.run().await;
    assert_passed(&run, &bench.sim);
    assert!(run.rounds[0].faults[0].recovery_time().unwrap() < seconds(30));
}
