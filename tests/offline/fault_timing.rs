//! `at`, and the moments at which a fault counts, on the simulated cluster.

use std::path::Path;

use jiff::Timestamp;
use sim_controls::Sim;
use upheaval::drill::file::{DrillFileText, load_schedule};
use upheaval::journal::{PlannedLeg, Run, Verdict};
use upheaval::sim::setup::{Flavour, Setup};

use crate::harness::{Bench, Memory, parse};
use crate::shorthand::*;

const ALL_LEGS: &str = "rollback: {at: 100%, hold: 1s, then: upgrade}\n";

/// One fault with these keys at the start of each leg that asks for a change.
fn first_in_each_leg(keys: &str) -> String {
    let entry =
        |(leg, at)| format!("  - {{{keys}, name: {leg}, during: {leg}, at: {at}%, max: 1}}\n");
    let legs = [("upgrade", 0), ("rollback", 100), ("retry", 0)];
    format!("{APP}{ALL_LEGS}faults:\n{}", legs.map(entry).concat())
}

/// A node is seen to be down well before it is back.
fn real_times(setup: &mut Setup) {
    setup.pace = 1.0;
}

/// When each fault of ours was really in effect.
fn true_periods(sim: &Sim) -> Vec<(Timestamp, Timestamp)> {
    let truth = sim.truth();
    let reboots = truth.reboots.iter().map(|reboot| (reboot.began, reboot.up.unwrap()));
    reboots.chain(truth.faults.iter().map(|fault| (fault.began, fault.ended.unwrap()))).collect()
}

#[track_caller]
fn assert_each_request_was_under_a_fault(run: &Run, sim: &Sim) {
    assert_ended(run, Verdict::Pass, "");
    let periods = true_periods(sim);
    let requests = sim.truth().requests;
    assert_eq!((periods.len(), requests.len()), (3, 3));
    for ((from, to), request) in periods.into_iter().zip(requests) {
        assert!(from < request.at && request.at < to, "{request:?} is outside {from}..{to}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_at_the_start_of_a_leg_takes_hold_first_and_does_so_again_in_a_replay() {
    for keys in [
        "kind: reboot, mode: force",
        "kind: freeze, process: etcd",
        "kind: isolate",
        "kind: stop-kubelet",
        "kind: kill, process: kube-scheduler",
        "kind: command, inject: [a], proof: [b], heal: [c]",
    ] {
        let body = first_in_each_leg(keys);
        let (bench, folder) = (Bench::with(&body, real_times).await, Memory::default());
        println!("{keys}");
        assert_each_request_was_under_a_fault(&*bench.start(&folder).run().await, &bench.sim);

        let text = &folder.text("schedule.yaml").unwrap();
        assert!(text.contains("during: rollback, at: 100%, first: true"), "{text}");
        let mut bench = Bench::with(&body, real_times).await;
        let file = DrillFileText { name: "schedule.yaml", text, folder: Path::new("") };
        let schedule = load_schedule(file, &mut bench.drill).unwrap();
        bench.drill = bench.drill.clone().replaying(schedule);
        let replay = bench.start(&Memory::default()).run().await;
        assert_each_request_was_under_a_fault(&replay, &bench.sim);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_starts_when_its_leg_has_got_to_its_share() {
    let freeze = "kind: freeze, process: kube-scheduler, duration: 2s, max: 1";
    let (bench, run) = drilled(&format!(
        "{QUICK}rollback: {{at: 100%}}
faults: [{{{freeze}, name: up, at: 20%}}, {{{freeze}, name: down, during: rollback, at: 80%}}]"
    ))
    .await;
    assert_passed(&run, &bench.sim);
    let round = &run.rounds[0];
    for (fault, (leg, share)) in
        round.faults.iter().zip([(PlannedLeg::Upgrade, 20), (PlannedLeg::Rollback, 80)])
    {
        let reached =
            round.progress_milestones(leg).unwrap().time_percent_was_reached(share).unwrap();
        assert_eq!(fault.requested.duration_since(reached).as_secs(), 0);
        assert_eq!(round.legs_hit_by(fault), [leg].into());
    }
}

#[tokio::test(start_paused = true)]
async fn the_hold_lasts_until_the_first_fault_has_recovered() {
    let body = format!("{APP}rollback: {{at: 100%, hold: 1s}}\nreboots: {{at: 0%, max: 1}}");
    let bench = Bench::with(&body, |setup| (setup.pace, setup.pod_start) = (1.0, 1.0..2.0)).await;
    let run = bench.start(&Memory::default()).run().await;
    assert_passed(&run, &bench.sim);
    let (hold, recovered) = (&run.rounds[0].legs[1], run.rounds[0].faults[0].ended_at().unwrap());
    assert!(recovered.duration_since(hold.began()).as_secs() > 1);
    assert!(hold.completed_at().unwrap() >= recovered);
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_the_guard_holds_keeps_the_upgrade_waiting_only_for_a_time() {
    let bench =
        Bench::new(&format!("{APP}reboots: {{at: 0%, selector: kubernetes.io/hostname=worker-0}}"))
            .await;
    patch(&bench, "/api/v1/nodes/worker-0", serde_json::json!({"spec": {"unschedulable": true}}))
        .await;
    let run = bench.start(&Memory::default()).run().await;
    assert_ended(&run, Verdict::Inconclusive, "worker-0 is cordoned");
    let round = &run.rounds[0];
    assert_eq!(round.legs[0].began().duration_since(round.started).as_mins(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_reboot_is_over_when_the_api_server_serves_and_not_when_the_node_is_ready() {
    let body = "duration: 5s\nsettle: 1s\nreboots: {delay: 0s, max: 1}";
    let bench =
        Bench::with(body, |setup| (setup.pace, setup.flavour) = (1.0, Flavour::Kubeadm)).await;
    let process = bench.start(&Memory::default());
    process
        .until(|run| {
            run.rounds.iter().flat_map(|round| &round.faults).any(|fault| fault.end.is_some())
        })
        .await;
    let reboot = bench.sim.truth().reboots.remove(0);
    assert!(bench.sim.cluster.world.machine(&reboot.node).unwrap().api_serves());
    assert!(bench.sim.now().duration_since(reboot.up.unwrap()).as_secs() >= 3);
}

#[tokio::test(start_paused = true)]
async fn a_pod_of_the_new_version_is_killed_or_deleted() {
    for (kind, proof) in [("kill", "ready with a new container"), ("delete-pod", "is gone")] {
        let pods = "pods: {namespace: shop, selector: app=api, updated: true}";
        let fault = format!("faults: [{{kind: {kind}, {pods}, during: hold, at: 100%, max: 1}}]");
        let (bench, run) =
            drilled(&format!("{APP}rollback: {{at: 100%, hold: 0s}}\n{fault}")).await;
        assert_passed(&run, &bench.sim);
        let detail = &run.rounds[0].faults[0].end.as_ref().unwrap().value.detail;
        assert!(detail.contains(proof), "{detail}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_leg_waits_long_for_a_fault_that_has_no_victim() {
    let pods =
        |selector| format!("pods: {{namespace: shop, selector: '{selector}', updated: true}}");
    let noise = "{kind: delete-pod, pods: {namespace: shop, selector: app=api}, cooldown: 2m}";
    let (_, run) = drilled(&format!(
        "{APP}rollback: {{at: 100%, hold: 10s}}
faults: [{{kind: kill, {}, during: [upgrade, hold], at: 0%, max: 1}}, {noise}]",
        pods("app=api,!app")
    ))
    .await;
    assert_ended(&run, Verdict::Inconclusive, "kill");
    let round = &run.rounds[0];
    assert_eq!(round.legs[0].began().duration_since(round.started).as_mins(), 0);
    assert!(round.legs[2].began().duration_since(round.legs[1].began()).as_mins() < 7);
}

#[tokio::test(start_paused = true)]
async fn the_checks_go_on_writing_under_a_fault_that_goes_before_the_rollback() {
    let body = format!(
        "{APP}rollback: {{at: 100%, hold: 1s}}\nreboots: {{during: rollback, at: 100%, max: 1}}\nchecks: [{{kind: consistency}}]"
    );
    let bench = Bench::with(&body, real_times).await;
    let process = bench.start(&Memory::default());
    let waits = |run: &Run| {
        run.rounds.iter().any(|round| round.fault_goes_first.is_some() && !round.faults.is_empty())
    };
    process.until(waits).await;
    let path = "/api/v1/namespaces/upheaval/configmaps/upheaval-register-0";
    let register = async || patch(&bench, path, serde_json::json!({})).await["data"].clone();
    let before = register().await;
    tokio::time::sleep(seconds(2)).await;
    assert_ne!(before, register().await);
    assert_eq!(bench.sim.truth().requests.len(), 1);
}

#[test]
fn a_point_that_can_never_be_reached_is_refused() {
    let half_way = format!("{APP}{HALF_WAY}");
    let pods = "pods: {namespace: shop, selector: app}";
    for (head, fault, why) in [
        ("duration: 1m\n", "kind: reboot, at: 0%", "faults alone has no progress"),
        (&half_way, "kind: reboot, at: 0%, delay: 1s", "and `delay` cannot be combined"),
        (&half_way, "kind: reboot, at: 50%", "the upgrade is rolled back at 50%"),
        (&half_way, "kind: reboot, at: 0.5", "write it like 40%"),
        (&half_way, "kind: reboot, at: 10%, during: api", "`during` names Deployment/shop/api"),
        (&format!("{APP}{ALL_LEGS}"), "kind: reboot, at: 10%, during: hold", "write 100%"),
        (&half_way, "kind: reboot, at: 0%, during: rollback", "write 100% for its start"),
        (APP, "kind: reboot, at: 100%", "the upgrade is over at 100%"),
        (APP, &format!("kind: kill, {pods}, updated: true"), "faults.pods.updated"),
        (APP, "kind: kill", "`process` or `pods` is missing"),
        (APP, &format!("kind: kill, process: etcd, {pods}"), "`pods` already says"),
        (APP, &format!("kind: kill, target: master, {pods}"), "`pods` already says"),
    ] {
        let error = parse(&format!("name: test\n{head}faults: [{{{fault}}}]")).unwrap_err();
        assert!(error.to_string().contains(why), "{fault}: {error}");
    }
}
