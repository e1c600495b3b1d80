//! A drill outlives its process and its disk.

use std::io::ErrorKind;
use std::time::Duration;

use sim_controls::Direction::{Rollback, Upgrade};
use tokio::time::{Instant, sleep};
use upheaval::journal::{CheckId, FaultOutcome, Phase, Verdict};

use crate::harness::{Bench, Memory, drill};
use crate::shorthand::{assert_passed, leftovers, requests, seconds, upgrading};

pub const DRILL: &str = "upgrade: {to: 4.20.2, settle: 10s}
rollback: {at: 50%}
reboots: {mode: mixed, delay: 5s..10s, max: 1}
";

/// An upgrade reaches 50% in about a minute.
pub async fn bench(drill: &str) -> Bench {
    Bench::with(drill, |setup| setup.work_pace = 0.25).await
}

/// Kills the process as the server takes its reboot pod. Returns how long the next took to resume.
async fn crash_and_resume(next_folder: impl Fn(&Memory) -> Memory) -> Duration {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    bench.sim.next_write(|write| write.body.to_string().contains("\"UPHEAVAL_BOOT_ID\"")).await;
    let (seed, killed) = (first.view.with_run(|run| run.header.seed), bench.sim.now());
    drop(first);
    sleep(seconds(3)).await;
    let (folder, restarted) = (next_folder(&folder), Instant::now());
    let second = bench.start(&folder);
    second.until(|_| true).await;
    let (took, resumed) = (restarted.elapsed(), bench.sim.now());
    let run = second.run().await;
    assert_passed(&run, &bench.sim);
    assert_eq!(Some(run.header.seed), seed);
    assert_eq!(run.rounds[0].faults[0].outcome(), Some(FaultOutcome::Confirmed));
    assert_eq!(bench.sim.truth().reboot_requests.len(), 1);
    let gap = &folder.report()["unobserved"][0];
    for (end, truly) in [("from", killed), ("to", resumed)] {
        let marked: jiff::Timestamp = gap[end].as_str().unwrap().parse().unwrap();
        assert!(marked.duration_until(truly).as_secs_f64().abs() < 1.0, "{gap} {truly}");
    }
    took
}

#[tokio::test(start_paused = true)]
async fn with_its_folder_a_drill_resumes_at_once() {
    assert!(crash_and_resume(Memory::clone).await < seconds(1));
}

#[tokio::test(start_paused = true)]
async fn without_its_folder_a_drill_resumes_within_half_a_minute() {
    assert!(crash_and_resume(|_| Memory::default()).await < seconds(30));
}

#[tokio::test(start_paused = true)]
async fn a_resume_does_not_restart_a_time_limit() {
    let bench = Bench::new("upgrade: {to: 4.20.2, timeout: 60s}").await;
    let first = bench.start(&Memory::default());
    first.until(upgrading).await;
    sleep(seconds(25)).await;
    drop(first);
    let run = bench.start(&Memory::default()).run().await;
    assert!(run.rounds[0].failed(&CheckId::Completed), "{}", run.verdict_reason());
    assert_eq!(run.ended.unwrap().duration_since(run.started).as_secs(), 60);
}

#[tokio::test(start_paused = true)]
async fn time_that_nobody_observed_does_not_make_an_upgrade_slow() {
    let workload =
        "workloads: [{kind: Deployment, namespace: shop, name: api, images: {api: 'api:2'}}]";
    let cases = [
        ("to: 4.20.2", 400, true, Verdict::Pass),
        ("to: 4.20.2", 20, true, Verdict::Fail),
        (workload, 400, true, Verdict::Inconclusive),
        (workload, 2, false, Verdict::Fail),
    ];
    for (subject, expected, crashes, verdict) in cases {
        let drill = format!("upgrade: {{{subject}, settle: 5s, expectWithin: {expected}s}}");
        let (bench, folder) = (bench(&drill).await, Memory::default());
        let mut process = bench.start(&folder);
        if crashes {
            process.until(upgrading).await;
            drop(process);
            sleep(seconds(600)).await;
            process = bench.start(&folder);
        }
        let run = process.run().await;
        assert_eq!(run.rounds[0].check(&CheckId::Timely).unwrap().result, verdict, "{drill}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_drill_is_refused_with_the_difference() {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    first.until(upgrading).await;
    first.stop.request("SIGTERM");
    assert_eq!(first.run().await.verdict(), Verdict::Interrupted);
    let writes = bench.sim.truth().writes.len();
    for folder in [folder, Memory::default()] {
        let changed = drill(&DRILL.replace("50%", "60%"));
        let refusal = bench.start_with(&folder, |context| context.drill = changed).refusal().await;
        assert!(refusal.contains("rollback.at was 50% and is now 60%"), "{refusal}");
    }
    assert_eq!(bench.sim.truth().writes.len(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_finished_folder_or_run_id_repeats_its_verdict_and_starts_nothing() {
    let bench = Bench::new("upgrade: {to: 4.20.2, timeout: 10s}").await;
    let (folder, id) = (Memory::default(), || Some("nightly".to_owned()));
    let first = bench.start_with(&folder, |context| context.run_id = id()).run().await;
    assert_eq!(first.verdict(), Verdict::Fail);
    assert!(matches!(&leftovers(&bench.sim)[..], [record] if record.starts_with("upheaval-run-")));
    let writes = bench.sim.truth().writes.len();
    // Until the cluster has dropped the run's Events.
    sleep(Duration::from_hours(2)).await;
    for (folder, run_id) in [(folder, None), (Memory::default(), id())] {
        let again = bench.start_with(&folder, |context| context.run_id = run_id).run().await;
        assert_eq!((again.verdict(), again.ended), (Verdict::Fail, first.ended));
        assert_eq!(folder.report()["verdict"], "fail");
    }
    assert_eq!(bench.sim.truth().writes.len(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_full_or_read_only_disk_stops_reboots_and_says_so_but_lets_the_rollback_out() {
    for failure in [ErrorKind::StorageFull, ErrorKind::ReadOnlyFilesystem] {
        let (bench, folder) = (bench(DRILL).await, Memory::default());
        let process = bench.start(&folder);
        process.until(upgrading).await;
        folder.fail_writes(Some(failure));
        process.until(|run| run.phase() == Phase::RollingBack).await;
        assert_eq!(requests(&bench.sim), [Upgrade, Rollback]);
        assert_eq!(bench.sim.truth().reboot_requests, []);
        folder.fail_writes(None);
        assert_passed(&*process.run().await, &bench.sim);
        assert_eq!(folder.report()["rounds"][0]["holds"][0]["reason"], "cannot-record");
        let journal = folder.text("journal.jsonl").unwrap();
        assert!(journal.contains(&format!("cannot write to the-folder: {failure}")));
        assert!(upheaval::journal::storage::parse(journal.as_bytes()).is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_that_a_full_disk_and_a_power_cut_tore_is_left_out() {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    first.until(upgrading).await;
    folder.fail_writes(Some(ErrorKind::StorageFull));
    sleep(seconds(20)).await;
    drop(first);
    folder.cut_power(0.99);
    assert!(!folder.text("journal.jsonl").unwrap().ends_with('\n'));
    folder.fail_writes(None);
    assert_passed(&*bench.start(&folder).run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn a_failure_outlives_a_process_that_dies_with_its_folder_as_it_rolls_back() {
    let bench = bench("upgrade: {to: 4.20.2, timeout: 9m, settle: 5s, onFailure: rollback}").await;
    let first = bench.start(&Memory::default());
    first.until(upgrading).await;
    bench.sim.accident("master-0", seconds(560));
    bench.sim.next_write(|write| write.path.contains("/clusterversions/")).await;
    drop(first);
    let run = bench.start(&Memory::default()).run().await;
    assert!(
        run.rounds[0].last_request_leg().unwrap().settled_at().is_some(),
        "{}",
        run.verdict_reason()
    );
    assert_eq!(run.verdict(), Verdict::Fail);
    assert!(
        run.verdict_reason().contains("the upgrade to 4.20.2 did not complete"),
        "{}",
        run.verdict_reason()
    );
}
