//! A daemon does not grow with the number of its rounds.

use std::time::Duration;

use upheaval::{
    cluster::checkpoint,
    drill::state::{Phase, Run, Verdict},
};

use crate::{
    harness::{Bench, Memory, Process},
    shorthand::admin,
};

const DRILL: &str = "upgrade: {to: 4.20.2, settle: 5s}
rollback: {at: 50%}
reboots: {mode: mixed, delay: 0s..2s, max: 1}
repeat: {times: 1000, pause: 60s, keep: 20}
";
const JOURNAL_LIMIT: usize = 16 << 20;

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// While the round settles, which every round does alike. The simulator is in the first two.
async fn sizes(
    bench: &Bench,
    process: &Process,
    folder: &Memory,
    round: u64,
) -> [(&'static str, usize); 4] {
    let number = |run: &Run| run.rounds.last().map_or(0, |it| it.plan.number);
    while process.view.with_run(number) < Some(round - 1) {
        assert!(!process.has_exited(), "{:?}", process.view.with_run(Run::reason));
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
    let bench = Bench::with(DRILL, |setup| {
        (setup.pace, setup.work_pace, setup.record_truth) = (0.02, 0.25, false);
    })
    .await;
    let folder = Memory::default();
    let process = bench.start(&folder);
    let early = sizes(&bench, &process, &folder, 100).await;
    let late = sizes(&bench, &process, &folder, 1000).await;
    println!("round 100: {early:?}\nround 1000: {late:?}");
    for ((what, early), (_, late)) in early.into_iter().zip(late) {
        assert!(late * 10 <= early * 11, "{what} grew from {early} to {late}");
    }
    let run = process.run().await;
    assert_eq!(run.totals().rounds, [(Verdict::Pass, 1000)].into(), "{}", run.reason());
    assert_eq!(folder.report()["rounds"].as_array().unwrap().len(), 20);
    assert!(folder.text("journal.jsonl").unwrap().len() <= JOURNAL_LIMIT);
}
