//! Listed faults on the simulated cluster.

use std::sync::Arc;

use serde_json::{Value, json};
use sim_controls::Mishap;
use tokio::time::sleep;
use upheaval::cluster::control;
use upheaval::journal::{CheckId, FaultOutcome, FaultRecord, Phase, Run, Verdict};
use upheaval::sim::hooks::Impaired;
use upheaval::sim::setup::Flavour;

use crate::harness::{Bench, Memory, Process, eventually};
use crate::shorthand::*;

const ALONE: &str = "duration: 4m\nsettle: 10s\nsettleTimeout: 2m\n";
const CABLE: &str = "kind: command, name: cable, inject: [a], proof: [b], heal: [c]";

/// Each fault happens once, as soon as it may.
fn once(faults: &[&str]) -> String {
    let entries =
        faults.iter().map(|it| format!("  - {{{it}, delay: 0s, max: 1, recoveryTimeout: 3m}}\n"));
    format!("faults:\n{}", String::from_iter(entries))
}

fn in_flight(run: &Run) -> Option<&FaultRecord> {
    run.current_round()?.fault_in_flight()
}

/// Returns its node, once the fault really holds and the drill has had a moment to see that.
async fn holding(bench: &Bench) -> String {
    eventually(async {
        while bench.sim.truth().faults.is_empty() {
            sleep(seconds(1)).await;
        }
    })
    .await;
    sleep(seconds(2)).await;
    bench.sim.truth().faults[0].node.clone()
}

/// How long the first fault really held.
fn lasted(bench: &Bench) -> Option<i64> {
    let fault = bench.sim.truth().faults.remove(0);
    Some(fault.ended?.duration_since(fault.began).as_secs())
}

async fn pause(bench: &Bench, process: &Process) {
    let uid = process.view.with_run(|run| run.header.uid.clone());
    control::set_control_key(&admin(&bench.sim), "pause", uid.as_deref()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn every_kind_is_proven_in_turn_and_shown_in_each_report() {
    let kinds = [
        "kind: freeze, process: etcd, target: etcd-leader, duration: 20s",
        "kind: kill, process: kube-scheduler, target: {lease: kube-system/kube-scheduler}",
        "kind: isolate, target: etcd-follower, duration: 30s",
        "kind: stop-kubelet, target: {selector: node-role.kubernetes.io/worker}, duration: 40s",
        "kind: delete-pod, pods: {namespace: shop, selector: 'tier in (web), app'}",
        CABLE,
    ];
    let (bench, folder) =
        (Bench::new(&(ALONE.replace("4m", "10m") + &once(&kinds))).await, Memory::default());
    let run = bench.start(&folder).run().await;
    assert_ended(&run, Verdict::Pass, "");
    assert_eq!((requests(&bench.sim), leftovers(&bench.sim)), (vec![], vec![]));
    let (truth, report) = (bench.sim.truth(), folder.report());
    let faults = report["rounds"][0]["faults"].as_array().unwrap();
    let named = |name: &str| faults.iter().find(|it| it["name"] == name).unwrap();
    let hit = |part| Value::from(&*truth.faults.iter().find(|it| it.part == part).unwrap().node);
    assert_eq!(
        report["totals"]["faults"],
        json!({"confirmed": 6, "not-fired": 0, "not-recovered": 0})
    );
    assert_eq!(
        [&named("freeze")["node"], &named("freeze")["leaderBefore"], &hit(Impaired::Etcd)],
        ["master-0"; 3]
    );
    assert_eq!(named("freeze")["leaderAfter"], "master-2");
    assert_eq!(named("kill")["leaderBefore"], hit(Impaired::Controller));
    assert_ne!(named("kill")["leaderAfter"], hit(Impaired::Controller));
    assert_ne!(named("isolate")["leaderBefore"], hit(Impaired::PeerNetwork));
    assert!(hit(Impaired::Kubelet).as_str().unwrap().starts_with("worker"));
    assert!(truth.faults.windows(2).all(|pair| pair[0].ended < Some(pair[1].began)));
    assert!(report["rounds"][0]["outages"].to_string().contains("our fault freeze on master-0"));

    let metrics = upheaval::report::metrics::encode(Some(Run::clone(&run))).unwrap();
    let [page, junit] = ["report.html", "junit.xml"].map(|it| folder.text(it).unwrap());
    for fault in faults {
        let [kind, name] = ["kind", "name"].map(|it| fault[it].as_str().unwrap());
        assert!(
            metrics.contains(&format!(
                "upheaval_faults_total{{kind=\"{kind}\",outcome=\"confirmed\"}} 1"
            )),
            "{metrics}"
        );
        assert!(
            page.contains(&format!("our fault {name}"))
                && junit.contains(&format!("Fault {name} is proven")),
            "{name}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn during_keeps_faults_and_reboots_to_their_leg() {
    let reboots = "reboots: {during: upgrade, delay: 0s, max: 1}\n";
    let (bench, run) = drilled(
        &[QUICK, HALF_WAY, reboots, &once(&["kind: isolate, duration: 5s, during: rollback"])]
            .concat(),
    )
    .await;
    assert_passed(&run, &bench.sim);
    let round = &run.rounds[0];
    let legs = round.faults.iter().map(|it| {
        (&*it.name, it.requested > round.legs[1].as_request().unwrap().request.requested_at)
    });
    assert_eq!(Vec::from_iter(legs), [("reboot", false), ("isolate", true)]);
}

#[tokio::test(start_paused = true)]
async fn neither_a_frequent_fault_nor_a_held_one_starves_another() {
    let faults = "faults:
  - {kind: delete-pod, pods: {namespace: shop, selector: tier=web}, delay: 0s, cooldown: 0s}
  - {kind: kill, name: held, process: kube-scheduler, target: {lease: kube-system/gone}, delay: 1s}
  - {kind: freeze, process: etcd, delay: 60s}";
    let bench = Bench::new(&[ALONE, faults].concat()).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.current_round().is_some()).await;
    patch(
        &bench,
        "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/gone",
        json!({"spec": {"holderIdentity": "x"}}),
    )
    .await;

    let run = process.run().await;
    assert!(run.rounds[0].faults_named("freeze").any(FaultRecord::is_confirmed));
    assert_ended(&run, Verdict::Inconclusive, "no fault held was proven");
}

#[tokio::test(start_paused = true)]
async fn a_script_that_refuses_earns_no_credit() {
    // The masters come first by name, so the look at the nodes finds one that has etcd.
    let freeze = "kind: freeze, process: etcd, target: {selector: 'kubernetes.io/hostname in (master-0, worker-0)'}";
    let faults = once(&[freeze]).replace("max: 1", "max: 2, cooldown: 0s");
    let (bench, run) = drilled(&[ALONE, &faults].concat()).await;
    let refused =
        run.rounds[0].faults.iter().find(|fault| fault.intent.node == "worker-0").unwrap();
    assert_eq!(refused.outcome(), Some(FaultOutcome::NotFired));
    assert!(refused.end.as_ref().unwrap().value.detail.contains("refused: no such process"));
    assert!(message(&run, CheckId::Named("fault-proven/freeze".into())).starts_with("1 of 2"));
    assert_eq!(bench.sim.truth().faults.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_does_not_recover_fails_the_drill_and_ends_all_faults() {
    let body = [ALONE, &once(&["kind: freeze, process: etcd", CABLE])].concat();
    let bench = Bench::with(&body, |setup| setup.flavour = Flavour::Kubeadm).await;
    let process = bench.start(&Memory::default());
    let node = holding(&bench).await;
    bench.sim.cause(&Mishap::HangMember(node.clone()));
    let run = process.run().await;
    assert_ended(
        &run,
        Verdict::Fail,
        &format!(
            "{node} did not come back from fault freeze: 3m after the fault was over, it has an"
        ),
    );
    assert_eq!(bench.sim.truth().fault_requests.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn no_fault_on_a_master_starts_while_another_member_hangs() {
    let faults = once(&[
        "kind: freeze, process: etcd",
        "kind: kill, process: kube-apiserver",
        "kind: isolate",
        "kind: stop-kubelet",
        CABLE,
    ]);
    let bench =
        Bench::with(&[ALONE, &faults.replace("delay: 0s", "delay: 30s")].concat(), |setup| {
            setup.flavour = Flavour::Kubeadm
        })
        .await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::InjectingFaults).await;
    bench.sim.cause(&Mishap::HangMember("master-1".into()));
    assert_ended(
        &*process.run().await,
        Verdict::Fail,
        "master-1 has an etcd pod that is not ready",
    );
    assert_eq!(bench.sim.truth().fault_requests, []);
}

#[tokio::test(start_paused = true)]
async fn a_pause_and_a_signal_end_a_fault_early_unless_the_kubelet_is_what_it_stopped() {
    for (fault, is_reached) in
        [("kind: isolate", true), (CABLE, true), ("kind: stop-kubelet", false)]
    {
        for by_signal in [false, true] {
            let (bench, folder) = (
                Bench::new(&[ALONE, &once(&[&format!("{fault}, duration: 2m")])].concat()).await,
                Memory::default(),
            );
            let mut process = bench.start(&folder);
            holding(&bench).await;
            sleep(seconds(25)).await;
            if by_signal {
                process.stop.request("SIGTERM");
                process.run().await;
                sleep(seconds(100)).await;
                assert!(lasted(&bench).is_some(), "{fault}");
                process = bench.start(&folder);
            } else {
                pause(&bench, &process).await;
            }
            assert_ended(&*process.run().await, Verdict::Pass, "");
            assert_eq!(lasted(&bench).map(|it| it < 40), Some(is_reached), "{fault}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_is_healed_from_the_checkpoint_alone_and_from_the_folder_without_the_api() {
    for has_api in [true, false] {
        let (bench, folder) = (
            Bench::new(&[ALONE, &once(&[&format!("{CABLE}, duration: 1h")])].concat()).await,
            Memory::default(),
        );
        let process = bench.start(&folder);
        holding(&bench).await;
        sleep(seconds(10)).await;
        drop(process);
        sleep(seconds(60)).await;
        assert_eq!(lasted(&bench), None);
        if !has_api {
            bench.sim.outage(seconds(300), true);
        }
        let process = bench.start(&if has_api { Memory::default() } else { folder });
        sleep(seconds(60)).await;
        assert!(lasted(&bench).is_some());
        let run: Arc<Run> = process.run().await;
        assert_eq!(
            (run.verdict(), run.rounds[0].faults[0].outcome()),
            (Verdict::Pass, Some(FaultOutcome::Confirmed))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_refusal_that_leaves_a_command_in_effect_says_which_heal_to_run() {
    let cable = CABLE.replace("[c]", "[./plug, in, '{node}', -P, tiger, weak-password]");
    let body = [ALONE, &once(&[&format!("{cable}, duration: 1h")])].concat();
    let (bench, folder) = (Bench::new(&body).await, Memory::default());
    let process = bench.start(&folder);
    let node = holding(&bench).await;
    drop(process);
    sleep(seconds(60)).await;

    let elsewhere = Bench::with(&body, |setup| setup.cluster_id = "another".to_owned()).await;
    let from_file = format!("`./plug in {node} -P … …`");
    let from_record = "./plug with the arguments that `heal` had";
    for (bench, folder, body, command) in [
        (&bench, &folder, body.replace("10s", "11s"), &*from_file),
        (&bench, &Memory::default(), body.replace("10s", "11s"), &from_file),
        (&bench, &Memory::default(), format!("{body}cluster: {{id: another}}"), &from_file),
        (&elsewhere, &folder, body.clone(), &from_file),
        (&bench, &folder, body.replace("./plug, in", "./other, in"), from_record),
        (&bench, &Memory::default(), body.replace("cable", "wire"), from_record),
    ] {
        let refused =
            bench.start_with(folder, |context| context.drill = crate::harness::drill(&body));
        let refusal = refused.refusal().await;
        let owed = format!("`heal` is still owed for fault cable on {node}");
        assert!(refusal.matches(&owed).count() == 1 && refusal.contains(command), "{refusal}");
    }
    assert_eq!(lasted(&bench), None);
}

#[tokio::test(start_paused = true)]
async fn a_proof_that_is_true_beforehand_holds_the_fault() {
    // At this pace the node stays Ready for a while.
    let bench = Bench::with(
        &[
            ALONE,
            &once(&[&format!("{CABLE}, target: {{selector: kubernetes.io/hostname=worker-0}}")]),
        ]
        .concat(),
        |it| (it.pace, it.flavour) = (1.0, Flavour::Kubeadm),
    )
    .await;
    bench.sim.unplug("worker-0");
    let run = bench.start(&Memory::default()).run().await;
    assert!(run.rounds[0].holds[0].message.contains("is true before `inject` has run"));
    assert_eq!(run.rounds[0].faults.len(), 0);
    assert_ended(&run, Verdict::Fail, "node worker-0 is not Ready");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_nothing_replaces_fails_the_drill() {
    let bench = Bench::new(
        &[
            ALONE,
            &once(&["kind: delete-pod, pods: {namespace: shop, selector: tier=web}"])
                .replace("0s", "5s"),
        ]
        .concat(),
    )
    .await;
    let process = bench.start(&Memory::default());
    process.until(|run| in_flight(run).is_some_and(|it| it.acted.is_some())).await;
    patch(
        &bench,
        "/apis/apps/v1/namespaces/shop/deployments/selected-0",
        json!({"spec": {"replicas": 2}}),
    )
    .await;
    assert_ended(&*process.run().await, Verdict::Fail, "no replacement is ready");
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_that_has_stalled_fails_soon_in_spite_of_what_reboots_stir_up() {
    let body =
        APP.replace("api:2", "crash:2").replace("timeout: 3m", "timeout: 2h, stallTimeout: 50s")
            + "reboots: {delay: 0s, cooldown: 0s, selector: kubernetes.io/os}";
    let bench =
        Bench::with(&body, |setup| setup.workloads[0].progress_deadline_seconds = 100_000).await;
    let run = bench.start(&Memory::default()).run().await;
    assert!(message(&run, CheckId::Completed).contains("has stalled: nothing has moved for 50s"));
    let round = &run.rounds[0];
    assert!(
        round.halted.unwrap().duration_since(round.started).as_secs() < 70
            && !round.faults.is_empty()
    );

    let (bench, run) =
        drilled(&[&QUICK.replace("timeout:", "stallTimeout: 3m, timeout:"), HALF_WAY].concat())
            .await;
    assert_passed(&run, &bench.sim);
}

#[test]
fn slips_in_faults_are_refused_with_their_fix() {
    for (body, words) in [
        ("duration: 1m\nupgrade: {to: 4.20.2}", "`duration` is given as well as `upgrade`"),
        ("duration: 1m\nrollback: {at: 50%}", "nothing to roll back"),
        ("duration: 1m\nsettle: 2m\nsettleTimeout: 1m", "too short for a `settle` of 2m"),
        ("upgrade: {to: 4.20.2}\nsettle: 1m", "it belongs at upgrade.settle"),
        ("duration: 1m\nfaults: [{kind: isolate, during: upgrade}]", "no upgrade to wait for"),
        ("upgrade: {to: 4.20.2}\nfaults: [{kind: isolate, during: rollback}]", "plans no rollback"),
        ("duration: 1m\nfaults: [{kind: isolate}, {kind: isolate}]", "already called `isolate`"),
        ("duration: 1m\nfaults: [{kind: isolate, name: reboot}]", "may be called `reboot`"),
        ("duration: 1m\nfaults: [{kind: freez}]", "did you mean `freeze`"),
        ("duration: 1m\nfaults: [{kind: freeze}]", "`process` is missing"),
        (
            "duration: 1m\nfaults: [{kind: kill, process: etcd, duration: 1s}]",
            "faults[0].duration: unknown key",
        ),
        ("duration: 1m\nfaults: [{kind: isolate, duration: 2d}]", "at most 24h"),
        ("duration: 1m\nfaults: [{kind: stop-kubelet, duration: 10s..1m}]", "30s or more"),
        (
            "duration: 1m\nfaults: [{kind: isolate, target: leader}]",
            "not one of: master, etcd-leader",
        ),
        ("duration: 1m\nfaults: [{kind: isolate, target: {lease: a}}]", "has no namespace"),
        (
            "duration: 1m\nfaults: [{kind: isolate, target: {lease: a/b, selector: c}}]",
            "does not name one target",
        ),
        (
            "duration: 1m\nfaults: [{kind: isolate, target: {selector: ''}}]",
            "does not name one target",
        ),
        (
            "duration: 1m\nfaults: [{kind: delete-pod, pods: {namespace: a, selector: ''}}]",
            "matches every pod",
        ),
        ("duration: 1m\nfaults: [{kind: command, inject: [a], proof: [b]}]", "`heal` is missing"),
        (
            "duration: 1m\nfaults: [{kind: command, inject: [a, '{nod}'], proof: [b], heal: [c]}]",
            "did you mean `{node}`",
        ),
    ] {
        let error = crate::harness::parse(&format!("name: test\n{body}")).unwrap_err().to_string();
        assert!(error.contains(words), "{body}: {error}");
    }
}
