//! Repeated rounds and their controls on the simulated cluster.

use std::time::Duration;

use sim_controls::Direction;
use tokio::time::sleep;
use upheaval::cluster::control;
use upheaval::cluster::objects::{ABORT_KEY, PAUSE_KEY};
use upheaval::common::time::format_time;
use upheaval::journal::{Phase, Round, Run, Verdict};
use upheaval::report;

use crate::harness::{Bench, Memory, Process};
use crate::shorthand::{APP, QUICK, admin, requests, updated};

async fn switch(bench: &Bench, process: &Process, key: &str, on: bool) {
    let uid = process.view.with_run(|run| run.header.uid.clone()).unwrap();
    control::set_control_key(&admin(&bench.sim), key, on.then_some(&uid)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_round_can_be_repeated_alone() {
    let body = format!(
        "seed: 7\n{APP}rollback: {{at: random}}\nreboots: {{mode: mixed, delay: 0s..3s, max: 1}}\nrepeat: {{times: 4}}"
    );
    let chance = |round: &Round| {
        (
            round.planned_percent(),
            round.faults[0].intent.node.clone(),
            round.faults[0].intent.mode.clone(),
        )
    };
    let all = Bench::new(&body).await.start(&Memory::default()).run().await;
    let alone = Bench::new(&body)
        .await
        .start_with(&Memory::default(), |it| it.only_round = Some(1))
        .run()
        .await;
    let third = Bench::new(&body)
        .await
        .start_with(&Memory::default(), |it| it.only_round = Some(3))
        .run()
        .await;
    let percents = |run: &Run| {
        run.rounds.iter().map(|it| (it.plan.number, it.planned_percent())).collect::<Vec<_>>()
    };
    assert_eq!((all.rounds.len(), chance(&all.rounds[0])), (4, chance(&alone.rounds[0])));
    assert_eq!(percents(&third), percents(&all)[2..3]);
    assert_ne!(percents(&all)[0].1, percents(&all)[2].1);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_says_from_which_points_the_cluster_came_back() {
    let body = format!("{APP}rollback: {{at: sweep}}\nrepeat: {{times: 6, keep: 2}}");
    let (bench, folder) =
        (Bench::with(&body, |setup| setup.workloads[0].replicas = 5).await, Memory::default());
    let run = bench.start(&folder).run().await;
    let points: Vec<_> =
        run.totals().sweep.iter().map(|point| (point.percent, point.came_back)).collect();
    assert_eq!(points, [(20, 2), (40, 1), (60, 1), (80, 1), (100, 1)], "{}", run.verdict_reason());
    assert_eq!(run.rounds.iter().map(|round| round.plan.number).collect::<Vec<_>>(), [5, 6]);
    assert!(report::summary(&run, report::Detail::Full).contains("20%"));

    let bench =
        Bench::with(&format!("{QUICK}rollback: {{at: sweep}}\nrepeat: {{times: 9}}"), |it| {
            it.stuck_rollback = true
        })
        .await;
    let run = bench.start(&Memory::default()).run().await;
    let last = run.totals().sweep.pop().unwrap();
    assert_eq!((run.verdict(), last.came_back, last.did_not), (Verdict::Fail, 0, 1));
    assert!(run.rounds.len() < 9, "it stops on the failure");
}

#[tokio::test(start_paused = true)]
async fn a_failure_outlasts_the_passes_that_are_pruned() {
    let body = format!(
        "{APP}rollback: {{at: 50%}}\nprobes: [{{name: kube-api, budget: 2s}}]\nrepeat: {{times: 5, keep: 2, stopOnFailure: false}}"
    );
    let (bench, folder) = (Bench::new(&body).await, Memory::default());
    let process = bench.start(&folder);
    process.until(|run| run.rounds.len() == 2 && run.phase() == Phase::Upgrading).await;
    assert_eq!(
        folder.report()["rounds"][0]["verdict"],
        "pass",
        "reports are written after each round"
    );
    bench.sim.outage(Duration::from_secs(4), false);
    let run = process.run().await;
    let kept: Vec<_> =
        run.rounds.iter().map(|round| (round.plan.number, round.verdict())).collect();
    assert_eq!(
        (run.verdict(), kept),
        (Verdict::Fail, vec![(2, Verdict::Fail), (5, Verdict::Pass)])
    );
    assert_eq!(run.totals().rounds_ended(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_window_gates_rounds_and_reboots_but_never_a_rollback() {
    let window = "windows: [{from: '10:05', to: '10:06', zone: Europe/Berlin}]";
    let body = format!(
        "{QUICK}rollback: {{at: 50%}}\nreboots: {{delay: 1s, cooldown: 20s}}\nrepeat: {{times: 1, {window}}}"
    );
    let bench = Bench::new(&body).await;
    let (run, truth) = (bench.start(&Memory::default()).run().await, bench.sim.truth());
    let closes = "2026-01-05T09:06:00Z".parse().unwrap();
    assert_eq!(
        (run.verdict(), format_time(run.rounds[0].started).as_str()),
        (Verdict::Pass, "2026-01-05T09:05:00Z")
    );
    assert!(
        truth.reboot_requests.iter().all(|request| request.at < closes)
            && truth.requests[1].at > closes
    );
    assert!(run.rounds[0].holds.iter().any(|hold| hold.reason == "outside-window"));
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_cluster_is_waited_for_up_to_the_limit() {
    let body =
        format!("{QUICK}rollback: {{at: 1%}}\nrepeat: {{times: 2, pause: 2m, waitTimeout: 5m}}");
    for (away, verdict, rounds) in [(200, Verdict::Pass, 2), (3600, Verdict::Fail, 1)] {
        let bench = Bench::new(&body).await;
        let process = bench.start(&Memory::default());
        process.until(|run| run.idle.is_some()).await;
        bench.sim.accident("master-2", Duration::from_secs(away));
        let run = process.run().await;
        assert_eq!(
            (run.verdict(), run.rounds.len()),
            (verdict, rounds),
            "{}",
            run.verdict_reason()
        );
        assert!(
            verdict == Verdict::Pass
                || run.verdict_reason().contains("round 2 could not start within 5m")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_cannot_return_to_its_start_is_refused() {
    let bench =
        Bench::new("upgrade: {to: [4.20.2, 4.20.3]}\nrollback: {at: 50%}\nrepeat: {times: 2}")
            .await;
    assert!(
        bench.start(&Memory::default()).refusal().await.contains("ends on 4.20.2, not on 4.20.1")
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_faults_and_rounds_but_no_rollback_and_survives_a_lost_disk() {
    let bench = Bench::new(&format!(
        "{QUICK}rollback: {{at: 10%}}\nreboots: {{delay: 5s, max: 1}}\nrepeat: {{times: 2}}"
    ))
    .await;
    let first = bench.start(&Memory::default());
    first.until(|run| run.current_round().is_some()).await;
    switch(&bench, &first, PAUSE_KEY, true).await;
    first.until(|run| run.paused && updated(run) >= 1).await;
    drop(first);
    let second = bench.start(&Memory::default());
    second.until(|run| run.idle.is_some()).await;
    sleep(Duration::from_secs(600)).await;
    assert_eq!((requests(&bench.sim).len(), bench.sim.truth().reboot_requests.len()), (2, 0));
    switch(&bench, &second, PAUSE_KEY, false).await;
    assert_eq!(second.run().await.rounds[1].verdict(), Verdict::Pass);
}

#[tokio::test(start_paused = true)]
async fn a_pause_does_not_hold_back_a_rollback_that_waits_for_a_fault() {
    let bench = Bench::new(&format!(
        "{APP}rollback: {{at: 100%, hold: 20s}}\nreboots: {{during: rollback, at: 100%}}"
    ))
    .await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.current_round().is_some_and(Round::is_in_hold)).await;
    switch(&bench, &process, PAUSE_KEY, true).await;
    sleep(Duration::from_secs(300)).await;
    assert_eq!(requests(&bench.sim), [Direction::Upgrade, Direction::Rollback]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_rolls_back_now_and_ends_the_run_as_inconclusive() {
    let bench = Bench::new(&format!(
        "{QUICK}rollback: {{at: 90%}}\nreboots: {{cooldown: 20s}}\nrepeat: {{times: forever}}"
    ))
    .await;
    let process = bench.start(&Memory::default());
    process.until(|run| updated(run) >= 2).await;
    switch(&bench, &process, ABORT_KEY, true).await;
    let aborted = bench.sim.now();
    let (run, truth) = (process.run().await, bench.sim.truth());
    assert_eq!(
        (run.verdict(), requests(&bench.sim)),
        (Verdict::Inconclusive, vec![Direction::Upgrade, Direction::Rollback])
    );
    assert!(truth.requests[1].at.duration_since(aborted).as_secs() < 10);
    assert!(
        truth.state.converged && truth.reboot_requests.iter().all(|request| request.at < aborted)
    );
}
