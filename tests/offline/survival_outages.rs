//! An API that is away, or will not have us.

use sim_controls::Direction;
use upheaval::cluster::control;
use upheaval::journal::{CheckId, Phase, Verdict};
use upheaval::sim::request_failures::RequestFailure;

use crate::harness::{Bench, Memory, eventually};
use crate::shorthand::{APP, admin, assert_passed, leftovers, requests, seconds, upgrading};
use crate::survival::bench;

const DRILL: &str = "upgrade: {to: 4.20.2, settle: 10s}\nrollback: {at: 50%}";

#[tokio::test(start_paused = true)]
async fn a_rollback_that_fell_due_in_ten_minutes_of_outage_goes_out_within_ten_seconds() {
    for silent in [false, true] {
        let (bench, folder) = (bench(DRILL).await, Memory::default());
        let process = bench.start(&folder);
        process.until(upgrading).await;
        bench.sim.outage(seconds(600), silent);
        let back = bench.sim.now() + seconds(600);
        let run = process.run().await;
        let sent = bench.sim.truth().requests[1].at.duration_since(back).as_secs_f64();
        assert!((0.0..10.0).contains(&sent), "{sent}");
        // The upgrade completed meanwhile, which is not what the drill was to try.
        assert_eq!(run.verdict(), Verdict::Inconclusive, "{}", run.verdict_reason());
        let measured = &folder.report()["totals"]["outageSeconds"]["kube-api-new-connections"];
        assert!((measured.as_f64().unwrap() - 600.0).abs() < 1.1, "{measured}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_just_after_the_verdict_leaves_nothing_behind() {
    let bench = bench(DRILL).await;
    let process = bench.start(&Memory::default());
    bench.sim.next_write(|write| write.body.to_string().contains("runEnded")).await;
    bench.sim.outage(seconds(600), false);
    assert_passed(&*process.run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_begins_as_a_drill_resumes_is_measured() {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    first.until(|run| run.phase() == Phase::RollingBack).await;
    drop(first);
    let second = bench.start(&folder);
    bench.sim.next_write(|write| write.body.to_string().contains("resumed")).await;
    // Once the reply is in, and before the first read is.
    eventually(async {
        while second.view.with_run(|_| ()).is_none() {
            tokio::time::sleep(seconds(1) / 1000).await;
        }
    })
    .await;
    bench.sim.outage(seconds(20), false);
    second.run().await;
    let measured = &folder.report()["totals"]["outageSeconds"]["kube-api-new-connections"];
    assert!(measured.as_f64().unwrap() > 18.0, "{measured}");
}

#[tokio::test(start_paused = true)]
async fn a_lasting_denial_is_reported_as_one_and_not_as_a_time_out() {
    for code in [401, 403] {
        let bench = bench("upgrade: {to: 4.20.2, timeout: 60s}").await;
        let process = bench.start(&Memory::default());
        process.until(upgrading).await;
        bench.sim.deny(code);
        let run = process.run().await;
        let round = &run.rounds[0];
        assert!(round.failed(&CheckId::Access) && !round.failed(&CheckId::Completed));
        assert!(run.verdict_reason().contains(&format!(": {code} ")), "{}", run.verdict_reason());
    }
}

#[tokio::test(start_paused = true)]
async fn expired_credentials_are_read_anew() {
    let bench = bench(DRILL).await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    bench.sim.expire_credentials();
    assert_passed(&*process.run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_request_that_lands_after_an_abort_is_taken_back() {
    let bench = Bench::with(DRILL, |setup| (setup.pace, setup.work_pace) = (1.0, 0.02)).await;
    bench.sim.fail_next(RequestFailure::LateWrite, "patch", "clusterversions");
    let process = bench.start(&Memory::default());
    process.until(|run| run.current_round().is_some()).await;
    tokio::time::sleep(seconds(1)).await;
    control::set_control_key(&admin(&bench.sim), "abort", Some(&process.name)).await.unwrap();
    assert_eq!(process.run().await.verdict(), Verdict::Inconclusive);
    tokio::time::sleep(seconds(120)).await;
    assert!(matches!(requests(&bench.sim)[..], [Direction::Upgrade, _]));
    assert_eq!(bench.sim.truth().state.release.as_deref(), Some("4.20.1"));
    assert_eq!(leftovers(&bench.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_api_is_never_laid_to_a_worker() {
    let drill = "upgrade: {to: 4.20.2, settle: 5s}
reboots: {selector: node-role.kubernetes.io/worker, delay: 0s, cooldown: 0s, max: 3}";
    // Workers take long to drain, so one is always taken while a master reboots.
    let (bench, folder) = (bench(drill).await, Memory::default());
    bench.start(&folder).run().await;
    let report = folder.report();
    let outages = report["rounds"][0]["outages"].as_array().unwrap();
    let causes: Vec<_> = outages.iter().map(|outage| outage["cause"].as_str().unwrap()).collect();
    let true_cause = |cause: &&str| cause.starts_with("the upgrade's reboot of master-");
    assert!(!causes.is_empty() && causes.iter().all(true_cause), "{causes:?}");
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_not_laid_to_a_reboot_that_never_acted() {
    let drill = format!(
        "{APP}reboots: {{max: 1, delay: 0s, startTimeout: 20s, image: registry.example/missing}}"
    );
    // One outage ends before the reboot has its outcome, and the other after.
    for length in [5, 200] {
        let (bench, folder) = (Bench::new(&drill).await, Memory::default());
        let process = bench.start(&folder);
        process.until(|run| run.current_round().is_some_and(|it| !it.faults.is_empty())).await;
        tokio::time::sleep(seconds(2)).await;
        bench.sim.outage(seconds(length), false);
        process.run().await;
        let round = &folder.report()["rounds"][0];
        assert_eq!(round["reboots"][0]["outcome"], "not-fired");
        assert_eq!(round["outages"][0]["cause"], "the update of Deployment/shop/api");
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_folder_waits_out_an_outage_only_if_its_clean_up_is_owed() {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    bench.sim.next_write(|write| write.body.to_string().contains("runEnded")).await;
    drop(first);
    for owed in [true, false] {
        bench.sim.outage(seconds(60), false);
        let back = bench.sim.now() + seconds(60);
        assert_passed(&*bench.start(&folder).run().await, &bench.sim);
        assert_eq!(bench.sim.now() > back, owed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_died_between_rounds_is_no_outage() {
    let drill = format!("{APP}rollback: {{at: 50%}}\nrepeat: {{times: 2, pause: 60s}}");
    let (bench, folder) = (Bench::new(&drill).await, Memory::default());
    let process = bench.start(&folder);
    process.until(|run| run.rounds.len() == 1 && run.current_round().is_none()).await;
    tokio::time::sleep(seconds(5)).await;
    bench.sim.outage(seconds(5), true);
    assert_eq!(process.run().await.verdict(), Verdict::Pass);
    assert_eq!(folder.report()["rounds"][1]["outages"], serde_json::json!([]));
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_never_reached_the_checkpoint_does_not_pass_a_budget() {
    let drill = "upgrade: {to: 4.20.2, settle: 5m}\nprobes: [{name: kube-api, budget: 45s}]";
    let bench = bench(drill).await;
    let first = bench.start(&Memory::default());
    first.until(|run| run.phase() == Phase::Settling).await;
    tokio::time::sleep(seconds(5)).await;
    bench.sim.outage(seconds(60), false);
    tokio::time::sleep(seconds(59)).await;
    (0..3)
        .for_each(|_| bench.sim.fail_next(RequestFailure::Reset, "update", "upheaval-checkpoint"));
    bench.sim.next_write(|write| write.path.ends_with("/leases/upheaval")).await;
    drop(first);
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!(run.verdict(), Verdict::Inconclusive, "{}", run.verdict_reason());
}
