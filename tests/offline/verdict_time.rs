//! Only time that was observed counts, and no wall clock moves a limit.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::time::sleep;
use upheaval::journal::{CheckId, Phase, Run, Verdict};
use upheaval::sim::request_failures::RequestFailure;
use upheaval::sim::setup::Flavour;

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

fn is_down(bench: &Bench) -> bool {
    bench.sim.truth().reboots.iter().any(|reboot| reboot.down.is_some())
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_wall_clock_while_a_master_is_down_moves_no_limit_and_frees_no_master() {
    let body = format!("{APP}{HALF_WAY}reboots: {{delay: 0s, cooldown: 0s, max: 2, mode: force}}");
    for (hours, restart) in [(5, false), (-5, false), (5, true), (-5, true)] {
        let (bench, folder) = (Bench::new(&body).await, Memory::default());
        let mut process = bench.start(&folder);
        process.until(|_| is_down(&bench)).await;
        if restart {
            drop(process);
            bench.sim.move_wall_clock(SignedDuration::from_hours(hours));
            process = bench.start(&folder);
        } else {
            bench.sim.move_wall_clock(SignedDuration::from_hours(hours));
        }
        let run = process.run().await;
        assert_passed(&run, &bench.sim);
        let truth = bench.sim.truth();
        assert!(
            truth
                .reboot_requests
                .iter()
                .all(|it| it.needed_since.is_none() && it.unfinished.is_empty())
        );
        let jumps = run.rounds[0].gaps.iter().filter(|gap| gap.clock_jump).count();
        assert_eq!(jumps, usize::from(hours > 0 && !restart));
    }
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_wall_clock_is_no_settle_period_and_no_proof_of_a_budget() {
    let body = format!(
        "{}{HALF_WAY}probes: [{{name: kube-api-new-connections, budget: 1m}}]",
        APP.replace("5s", "1m")
    );
    let bench = Bench::new(&body).await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    sleep(seconds(30)).await;
    let jumped = bench.sim.now();
    bench.sim.move_wall_clock(SignedDuration::from_mins(10));
    assert_ended(&*process.run().await, Verdict::Inconclusive, "did not observe 10m");
    assert!(bench.sim.now().duration_since(jumped).as_secs() >= 60);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_resumes_leaves_no_gap_and_one_that_ends_with_410_does() {
    for (gone, starts_again) in [(false, false), (true, true)] {
        let bench = Bench::with(&format!("{QUICK}{HALF_WAY}"), |setup| setup.work_pace = 0.2).await;
        let process = bench.start(&Memory::default());
        process.until(settling).await;
        sleep(seconds(5)).await;
        bench.sim.outage(seconds(7), false);
        if gone {
            bench.sim.fail_next(RequestFailure::Gone, "watch", "/clusteroperators");
        }
        let run = process.run().await;
        assert_passed(&run, &bench.sim);
        let leg = run.rounds[0].last_request_leg().unwrap();
        let took = leg.settled_at().unwrap().duration_since(leg.pools_done_at().unwrap()).as_secs();
        assert_eq!(took >= 32, starts_again, "it took {took}s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_fires_after_the_last_leg_has_converged_proves_nothing() {
    let body = format!("{APP}{HALF_WAY}reboots: {{delay: 0s, max: 1, mode: force}}");
    let bench = Bench::with(&body, |setup| (setup.pace, setup.pod_start) = (1.0, 0.0..0.1)).await;
    // The pod's create is held up in the network until the rollback is over.
    let scale = json!({"spec": {"replicas": 1}});
    patch(&bench, "/apis/apps/v1/namespaces/shop/deployments/api", scale).await;
    sleep(seconds(30)).await;
    bench.sim.fail_next(RequestFailure::LateWrite, "create", "/pods");
    let run = bench.start(&Memory::default()).run().await;
    let (round, began) = (&run.rounds[0], bench.sim.truth().reboots[0].began);
    assert!(
        round.faults[0].is_confirmed()
            && began > round.legs[1].as_request().unwrap().reached().unwrap()
    );
    assert_ended(&run, Verdict::Inconclusive, "no reboot was proven in mid-upgrade");
}

#[tokio::test(start_paused = true)]
async fn a_recreate_switch_that_nobody_saw_is_inconclusive() {
    for (unseen, keeps_its_folder) in [(true, true), (true, false), (false, false)] {
        let body = format!("{APP}rollback: {{at: 100%}}");
        let bench =
            Bench::with(&body, |setup| setup.workloads[0].strategy = "Recreate".into()).await;
        let folder = Memory::default();
        let process = bench.start(&folder);
        process.until(|run| if unseen { upgrading(run) } else { updated(run) > 0 }).await;
        drop(process);
        sleep(seconds(20)).await;
        let run =
            bench.start(&if keeps_its_folder { folder } else { Memory::default() }).run().await;
        match unseen {
            true => assert_ended(&run, Verdict::Inconclusive, "did not see the pods of"),
            false => assert_passed(&run, &bench.sim),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_ends_while_nobody_watches_has_no_recovery_time() {
    let body = format!("{QUICK}{HALF_WAY}reboots: {{delay: 0s, max: 1, mode: force}}");
    let (bench, folder) = (Bench::new(&body).await, Memory::default());
    let process = bench.start(&folder);
    process.until(|_| is_down(&bench)).await;
    drop(process);
    sleep(seconds(100)).await;
    let run = bench.start(&folder).run().await;
    assert_passed(&run, &bench.sim);
    let reboot = &folder.report()["rounds"][0]["reboots"][0];
    assert_eq!(
        [&reboot["outcome"], &reboot["recoverySeconds"]],
        [&json!("confirmed"), &Value::Null]
    );
    assert_eq!(run.totals().faults["reboot"].recovery_millis, 0);
    assert!(
        message(&run, CheckId::Named("nodesReturn".into()))
            .contains("while upheaval was not watching")
    );
}

#[tokio::test(start_paused = true)]
async fn the_guard_counts_the_last_rounds_unfinished_reboot_after_a_resume_from_the_checkpoint() {
    // The pod never starts, so its node stays Ready on its old boot past the short limit.
    let reboots =
        "reboots: {delay: 3s, max: 1, image: missing, startTimeout: 5s, recoveryTimeout: 10s}";
    let body = format!("{APP}{HALF_WAY}{reboots}\nrepeat: {{times: 2, pause: 0s}}");
    let bench =
        Bench::with(&body, |setup| (setup.flavour, setup.pod_start) = (Flavour::K3s, 300.0..400.0))
            .await;
    let process = bench.start(&Memory::default());
    let in_round_2 = |run: &Run| {
        run.rounds.last().is_some_and(|it| it.plan.number == 2) && run.phase() == Phase::Upgrading
    };
    process.until(in_round_2).await;
    let doubtful = bench.sim.truth().reboot_requests[0].node.clone();
    drop(process);
    sleep(Duration::from_secs(1)).await;
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!(run.rounds.len(), 1, "the checkpoint keeps one round");
    assert_eq!(run.rounds[0].plan.lingering_faults[0].node, doubtful);
    assert!(bench.sim.truth().reboot_requests.iter().all(|it| it.node == doubtful));
}
