//! A daemon does not grow with the number of its rounds.

use std::time::Duration;

use sim_controls::Sim;
use upheaval::cli::simulation;
use upheaval::journal::checkpoint;
use upheaval::journal::{Phase, Run, Verdict};
use upheaval::sim::setup::{Scenario, Setup};

use crate::harness::{Bench, Memory, Process, drill};
use crate::shorthand::admin;

/// Only in a hold does a reboot count whenever it happens.
const DRILL: &str = "upgrade: {to: 4.20.2, settle: 5s}
rollback: {at: 100%, hold: 0s}
reboots: {mode: mixed, during: hold, at: 100%, max: 1}
repeat: {times: 1000, pause: 60s, keep: 20}
";
const JOURNAL_LIMIT: usize = 16 << 20;

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

type Sizes = [(&'static str, usize); 4];

/// The largest over twenty rounds. The checkpoint holds the round under way, and one round has more
/// outages than another.
async fn largest_up_to(bench: &Bench, process: &Process, folder: &Memory, last: u64) -> Sizes {
    let mut largest = sizes(bench, process, folder, last - 19).await;
    for round in last - 18..=last {
        let now = sizes(bench, process, folder, round).await;
        largest = std::array::from_fn(|index| largest[index].max(now[index]));
    }
    largest
}

/// While the round settles. The simulator is in the first two.
async fn sizes(bench: &Bench, process: &Process, folder: &Memory, round: u64) -> Sizes {
    let number = |run: &Run| run.rounds.last().map_or(0, |it| it.plan.number);
    while process.view.with_run(number) < Some(round - 1) {
        assert!(!process.has_exited(), "{:?}", process.view.with_run(Run::verdict_reason));
        tokio::time::sleep(Duration::from_secs(30)).await;
    }
    process.until(|run| number(run) == round && run.phase() == Phase::Settling).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();

    let (stored, _) = checkpoint::read(&admin(&bench.sim)).await.unwrap().unwrap();
    [
        ("resident KiB", resident_kib()),
        ("tasks", tasks),
        ("checkpoint bytes", serde_json::to_vec(&stored).unwrap().len()),
        ("folder bytes", folder.size()),
    ]
}

#[tokio::test(start_paused = true)]
#[ignore = "needs a release build, and the process to itself"]
async fn round_1000_takes_no_more_room_than_round_100() {
    let drill = drill(DRILL);
    let setup = Setup {
        pace: 0.02,
        work_pace: 0.25,
        ..simulation::setup_for_drill(&drill, Scenario::Healthy, 1)
    };
    let bench = Bench::on(drill, Sim::start_unrecorded(setup).await);
    let folder = Memory::default();
    let process = bench.start(&folder);
    let early = largest_up_to(&bench, &process, &folder, 100).await;
    let late = largest_up_to(&bench, &process, &folder, 1000).await;
    println!("rounds 81 to 100: {early:?}\nrounds 981 to 1000: {late:?}");
    for ((what, early), (_, late)) in early.into_iter().zip(late) {
        // The folder keeps a row for each round.
        let allowed = if what == "folder bytes" { early + 900 * 1000 } else { early * 11 / 10 };
        assert!(late <= allowed, "{what} grew from {early} to {late}");
    }
    let run = process.run().await;
    assert_eq!(run.totals().rounds, [(Verdict::Pass, 1000)].into(), "{}", run.verdict_reason());
    assert_eq!(folder.report()["rounds"].as_array().unwrap().len(), 20);
    assert_eq!(folder.report()["history"].as_array().unwrap().len(), 1000);
    assert!(folder.text("journal.jsonl").unwrap().len() <= JOURNAL_LIMIT);
}
