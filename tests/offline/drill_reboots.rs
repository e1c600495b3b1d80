//! The reboot loop on the simulated cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use upheaval::cluster::objects::{Collection, OWN_NAMESPACE};
use upheaval::drill::file::{DrillFileText, FlagOverrides, load};
use upheaval::journal::{CheckId, FaultOutcome, Run, Verdict};
use upheaval::sim::hooks::RebootCause;
use upheaval::sim::request_failures::RequestFailure;
use upheaval::sim::setup::{Flavour, Setup, Topology};

use crate::harness::{Bench, Memory, eventually};
use crate::shorthand::{APP, QUICK, drilled, meddle, message, updated};

fn rebooting(settings: &str) -> String {
    format!(
        "{QUICK}reboots: {{delay: 1s, cooldown: 20s, startTimeout: 10s, recoveryTimeout: 3m, {settings}}}\n"
    )
}

async fn pods(bench: &Bench) -> Vec<Value> {
    meddle(
        bench,
        Collection::PODS.within(OWN_NAMESPACE).labelled("!upheaval.dev/look").list(<_>::default()),
    )
    .await["items"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

/// Returns at the first moment that a reboot pod exists.
async fn armed(bench: &Bench) -> Value {
    eventually(async {
        loop {
            if let Some(pod) = pods(bench).await.pop() {
                return pod;
            }
        }
    })
    .await
}

fn outcomes(run: &Run) -> Vec<FaultOutcome> {
    run.rounds[0].faults.iter().map(|reboot| reboot.outcome().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn three_reboots_take_three_masters_and_both_modes_and_none_of_the_upgrades_is_claimed() {
    let (bench, run) = drilled(&rebooting("mode: mixed, max: 3")).await;
    let (ours, truth) = (&run.rounds[0].faults, bench.sim.truth());
    assert_eq!((run.verdict(), outcomes(&run)), (Verdict::Pass, vec![FaultOutcome::Confirmed; 3]));
    assert_eq!(ours.iter().map(|reboot| &reboot.intent.node).collect::<BTreeSet<_>>().len(), 3);
    assert_eq!(
        ours.iter().map(|reboot| reboot.intent.mode.clone()).collect::<BTreeSet<_>>().len(),
        2
    );
    let reported = ours.iter().map(|it| {
        (it.end.as_ref().unwrap().value.boot_id_after.clone(), it.intent.mode == "graceful")
    });
    let real = truth
        .reboots
        .iter()
        .filter(|it| it.cause == RebootCause::Pod)
        .map(|it| (it.boot_id_after.clone(), it.graceful));
    assert_eq!(reported.collect::<Vec<_>>(), real.collect::<Vec<_>>());
    assert_eq!(
        truth.reboots.iter().filter(|reboot| reboot.cause == RebootCause::Upgrade).count(),
        6
    );
}

#[tokio::test(start_paused = true)]
async fn the_window_of_during_starts_the_delay_and_a_selector_reaches_workers() {
    let body = format!(
        "{QUICK}reboots: {{during: [kube-apiserver], delay: 7s, cooldown: 0s, selector: node-role.kubernetes.io/worker}}"
    );
    let (_, run) = drilled(&body).await;
    let round = &run.rounds[0];
    let states = &round.components["kube-apiserver"];
    let opened = states.iter().find(|state| state.value.updating).unwrap().at;
    let closed = states.iter().find(|state| state.value.updated).unwrap().at;
    assert_eq!(round.faults[0].requested.duration_since(opened).as_secs(), 7);
    assert!(
        round
            .faults
            .iter()
            .all(|reboot| reboot.requested < closed && reboot.intent.node.starts_with("worker"))
    );
}

#[tokio::test(start_paused = true)]
async fn the_guard_holds_while_a_master_is_away_and_while_machine_config_is_at_work() {
    let bench = Bench::new(&rebooting("").replace("delay: 1s", "delay: 30s")).await;
    let folder = Memory::default();
    let process = bench.start(&folder);
    process
        .until(|run| run.current_round().is_some_and(|round| round.last_request_leg().is_some()))
        .await;
    bench.sim.accident("master-0", Duration::from_secs(900));
    let (run, truth) = (process.run().await, bench.sim.truth());
    let holds = folder.report()["rounds"][0]["holds"].to_string();
    assert!(holds.contains("master master-0 is not Ready"), "{holds}");
    assert!(
        run.rounds[0].holds.iter().any(|hold| hold.reason == "machine-config-updating"),
        "{holds}"
    );
    assert!(
        !truth.reboot_requests.is_empty()
            && truth.reboot_requests.iter().all(|request| request.needed_since.is_none())
    );
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_deleted_when_another_master_ails_and_its_node_counts_as_down_until_the_limit() {
    let bench = Bench::new(&rebooting("max: 2")).await;
    let process = bench.start(&Memory::default());
    let other =
        if armed(&bench).await["spec"]["nodeName"] == "master-0" { "master-1" } else { "master-0" };
    for unschedulable in [true, false] {
        meddle(
            &bench,
            Collection::NODES.merge(other, &json!({"spec": {"unschedulable": unschedulable}})),
        )
        .await;
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(pods(&bench).await, [] as [Value; 0]);
    let run = process.run().await;
    let reboots = &run.rounds[0].faults;
    assert_eq!(outcomes(&run), [FaultOutcome::NotFired, FaultOutcome::Confirmed]);
    assert_eq!(reboots[0].withdrawn.as_ref().unwrap(), &format!("master {other} is cordoned"));
    assert!(reboots[1].requested.duration_since(reboots[0].requested).as_secs() >= 180);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_brings_on_a_rollback_calls_off_the_pending_reboot() {
    let upgrade = APP.replace("timeout: 3m", "timeout: 15s, onFailure: rollback");
    let slow_pods = |setup: &mut Setup| (setup.pace, setup.pod_start) = (1.0, 40.0..41.0);
    let bench = Bench::with(&format!("{upgrade}reboots: {{delay: 14.5s}}"), slow_pods).await;
    let process = bench.start(&Memory::default());
    armed(&bench).await;
    process.until(|run| run.rounds[0].rollback().is_some()).await;
    sleep(Duration::from_secs(3)).await;
    let withdrawn = process.view.with_run(|run| run.rounds[0].faults[0].withdrawn.clone());
    assert_eq!(withdrawn.flatten().as_deref(), Some("the drill is ending"));
    process.run().await;
    assert_eq!(bench.sim.truth().reboots, []);
}

#[tokio::test(start_paused = true)]
async fn so_does_a_successor_that_knows_of_that_rollback_only_from_the_workload() {
    let upgrade = APP.replace("timeout: 3m", "timeout: 15s, onFailure: rollback");
    let slow_pods = |setup: &mut Setup| (setup.pace, setup.pod_start) = (1.0, 40.0..41.0);
    let bench = Bench::with(&format!("{upgrade}reboots: {{delay: 14.5s}}"), slow_pods).await;
    let first = bench.start(&Memory::default());
    armed(&bench).await;
    bench.sim.fail_next(RequestFailure::Reset, "update", "upheaval-checkpoint");
    bench.sim.next_write(|write| write.path.contains("/deployments/")).await;
    // The pod would fire before a successor has the lease. Its deletion is in no checkpoint yet.
    while !pods(&bench).await.is_empty() {}
    drop(first);
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!(run.rounds[0].faults[0].withdrawn.as_deref(), Some("the drill is ending"));
    assert_eq!(bench.sim.truth().reboots, []);
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_may_be_the_upgrades_is_not_claimed() {
    let bench = Bench::new(&rebooting("max: 1")).await;
    let process = bench.start(&Memory::default());
    let node = armed(&bench).await["spec"]["nodeName"].as_str().unwrap().to_owned();
    for state in ["Working", "Done"] {
        let taken = json!({"metadata": {"annotations": {"machineconfiguration.openshift.io/state": state}}});
        meddle(&bench, Collection::NODES.merge(&node, &taken)).await;
    }
    bench.sim.power_cycle(&node, true);
    let run = process.run().await;
    assert_eq!(
        (run.verdict(), outcomes(&run)),
        (Verdict::Inconclusive, vec![FaultOutcome::NotFired])
    );
    assert!(run.verdict_reason().contains("may be the upgrade's"), "{}", run.verdict_reason());
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_cannot_act_is_not_fired_and_the_round_is_inconclusive() {
    let unpullable = ("image: registry.example/missing", "the image cannot be pulled");
    for (setting, why) in [unpullable, ("startTimeout: 1ms", "the script refused")] {
        let body = format!("{APP}reboots: {{max: 1, delay: 1s, {setting}}}");
        let real_times = |setup: &mut Setup| (setup.pace, setup.pod_start) = (1.0, 5.0..10.0);
        let bench = Bench::with(&body, real_times).await;
        let run = bench.start(&Memory::default()).run().await;
        assert_eq!(
            (run.verdict(), outcomes(&run)),
            (Verdict::Inconclusive, vec![FaultOutcome::NotFired]),
            "{why}"
        );
        assert!(
            message(&run, CheckId::Named("rebootsProven".into())).contains(why),
            "{}",
            run.verdict_reason()
        );
        assert!(
            bench.sim.truth().reboots.iter().all(|reboot| reboot.cause == RebootCause::Upgrade)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_does_not_return_fails_the_drill_and_ends_all_faults() {
    let body = rebooting("selector: node-role.kubernetes.io/worker")
        + "rollback: {at: 50%}\nrepeat: {times: 3, stopOnFailure: false}";
    let bench = Bench::with(&body, |setup| setup.fatal_reboot = Some(1)).await;
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!(
        (run.verdict(), outcomes(&run), run.rounds.len()),
        (Verdict::Fail, vec![FaultOutcome::NotRecovered], 1)
    );
    assert_eq!(bench.sim.truth().state.release.unwrap(), "4.20.1", "the rollback still goes out");
}

#[tokio::test(start_paused = true)]
async fn a_single_node_is_refused_unless_quorum_loss_is_allowed() {
    let bench = Bench::with(&rebooting("max: 1"), |it| {
        it.topology = Topology { masters: 1, arbiter: false, workers: 0 }
    })
    .await;
    assert!(bench.start(&Memory::default()).refusal().await.contains("allowQuorumLoss"));
    let allowed = bench
        .start_with(&Memory::default(), |it| it.drill.faults[0].schedule.allow_quorum_loss = true);
    let run = allowed.run().await;
    assert_eq!(
        (run.verdict(), outcomes(&run)),
        (Verdict::Pass, vec![FaultOutcome::Confirmed]),
        "{}",
        run.verdict_reason()
    );
}

#[tokio::test(start_paused = true)]
async fn a_managed_cluster_is_told_to_set_a_selector_and_needs_no_nodes_without_reboots() {
    let bench = Bench::with(&format!("{APP}reboots: {{}}"), |it| {
        (it.flavour, it.topology.masters) = (Flavour::Managed, 0)
    })
    .await;
    assert!(bench.start(&Memory::default()).refusal().await.contains("set `reboots.selector`"));
    let bench = Bench::new(APP).await;
    bench.sim.forbid("list", "nodes");
    assert_eq!(bench.start(&Memory::default()).run().await.verdict(), Verdict::Pass);
}

#[tokio::test(start_paused = true)]
async fn a_signal_deletes_the_pending_pod_and_the_same_command_finishes_the_drill() {
    let (bench, folder) = (Bench::new(&rebooting("max: 2")).await, Memory::default());
    let process = bench.start(&folder);
    armed(&bench).await;
    process.stop.request("SIGTERM");
    assert_eq!(process.run().await.verdict(), Verdict::Interrupted);
    assert_eq!((pods(&bench).await.len(), &folder.report()["verdict"]), (0, &json!("interrupted")));
    sleep(Duration::from_secs(30)).await;
    assert_eq!(bench.sim.truth().reboots, []);
    let resumed = bench.start(&folder);
    resumed.until(|run| updated(run) > 0).await;
    assert_eq!(outcomes(&*resumed.run().await), [FaultOutcome::NotFired, FaultOutcome::Confirmed]);
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_runs_out_during_a_shutdown_frees_no_second_master() {
    let body = "upgrade: {to: 4.20.2, timeout: 6m}\nreboots: {delay: 0s, cooldown: 0s, recoveryTimeout: 15s, max: 4}";
    let bench = Bench::with(body, |setup| setup.pace = 1.0).await;
    let (run, truth) = (bench.start(&Memory::default()).run().await, bench.sim.truth());
    assert_eq!(
        (outcomes(&run)[0], truth.reboots[0].cause),
        (FaultOutcome::NotFired, RebootCause::Pod)
    );
    assert_eq!(truth.quorum_losses, []);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_the_upgrade_took_and_that_never_returns_is_not_recovered() {
    let bench = Bench::with(&rebooting("mode: force"), |setup| setup.fatal_reboot = Some(1)).await;
    let process = bench.start(&Memory::default());
    let node = armed(&bench).await["spec"]["nodeName"].as_str().unwrap().to_owned();
    bench.sim.power_cycle(&node, false);
    let taken = json!({"metadata": {"annotations": {"machineconfiguration.openshift.io/state": "Working"}}});
    meddle(&bench, Collection::NODES.merge(&node, &taken)).await;
    let run = process.run().await;
    assert_eq!(
        (run.rounds[0].faults[0].contested, outcomes(&run)),
        (true, vec![FaultOutcome::NotRecovered])
    );
}

#[tokio::test(start_paused = true)]
async fn a_listed_reboot_is_the_same_drill_as_the_short_form() {
    let keys = "mode: mixed, delay: 1s..20s, cooldown: 20s, max: 2";
    let mut rounds = Vec::new();
    for form in [format!("reboots: {{{keys}}}"), format!("faults: [{{kind: reboot, {keys}}}]")] {
        let (bench, folder) = (Bench::new(&format!("{QUICK}{form}")).await, Memory::default());
        let run = bench.start(&folder).run().await;
        assert_eq!(outcomes(&run), [FaultOutcome::Confirmed; 2]);
        rounds.push((folder.report()["rounds"].take(), run.header.settings.clone()));
    }
    assert_eq!(rounds[0], rounds[1]);
}

#[tokio::test(start_paused = true)]
async fn each_named_reboot_has_its_own_keys_and_its_own_proof() {
    let bench = Bench::new(&format!(
        "{QUICK}rollback: {{at: 60%}}
faults:
  - {{kind: reboot, name: up, mode: force, during: upgrade, delay: 1s, cooldown: 0s, max: 1}}
  - {{kind: reboot, name: down, during: rollback, delay: 1s, cooldown: 0s, max: 1}}"
    ))
    .await;
    let folder = Memory::default();
    let run = bench.start(&folder).run().await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    let truth = bench.sim.truth();
    let ours = truth.reboots.iter().filter(|reboot| reboot.cause == RebootCause::Pod);
    assert_eq!(Vec::from_iter(ours.map(|reboot| reboot.graceful)), [false, true]);
    for id in ["fault-proven/up", "fault-proven/down"] {
        assert!(run.rounds[0].checks.iter().any(|check| check.kind.id() == id), "{id}");
    }
    assert_eq!(folder.report()["totals"]["reboots"]["confirmed"], 2);
}

#[test]
fn the_short_form_takes_the_name_of_its_kind() {
    let text = format!("name: test\n{QUICK}reboots: {{}}\nfaults: [{{kind: reboot}}]");
    let error = crate::harness::parse(&text).unwrap_err().to_string();
    assert!(error.contains("another fault is already called `reboot`"), "{error}");
}

#[test]
fn the_option_for_reboots_adds_none_beside_those_that_are_listed() {
    let flags = FlagOverrides { options: Some("disrupt-reboot=force".into()), ..<_>::default() };
    for entry in ["{kind: reboot}", "{kind: Reboot, name: workers}"] {
        let text = &format!("name: test\n{QUICK}faults: [{entry}]");
        let file = DrillFileText { name: "drill", text, folder: "".as_ref() };
        let error = load(Some(file), &flags).unwrap_err().to_string();
        assert!(error.contains("the drill lists reboots under `faults`"), "{error}");
    }
}
