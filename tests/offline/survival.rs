//! A drill outlives its process and its disk.

use std::{io::ErrorKind, time::Duration};

use tokio::time::sleep;
use upheaval::{
    drill::state::{Phase, Run, Verdict},
    sim::{Direction, Sim},
};

use crate::harness::{Bench, Memory, drill};

pub const DRILL: &str = "upgrade: {to: 4.20.2, settle: 20s}
rollback: {at: 50%}
reboots: {mode: mixed, delay: 5s..10s, cooldown: 60s, max: 2}
";

pub fn requests(sim: &Sim) -> Vec<Direction> {
    sim.truth().requests.iter().map(|request| request.direction).collect()
}

pub fn upgrading(run: &Run) -> bool {
    run.phase() == Phase::Upgrading
}

#[tokio::test(start_paused = true)]
async fn a_power_cut_and_a_full_disk_repeat_no_request() {
    let (bench, folder) = (Bench::new(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    first.until(upgrading).await;
    folder.fail_writes(Some(ErrorKind::StorageFull));
    sleep(Duration::from_secs(20)).await;
    drop(first);
    folder.cut_power(0.5);
    folder.fail_writes(None);
    let run = bench.start(&folder).run().await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.reason());
    assert_eq!(folder.report()["verdict"], "pass");
    assert_eq!(requests(&bench.sim), [Direction::Upgrade, Direction::Rollback]);
}

#[tokio::test(start_paused = true)]
async fn a_changed_drill_is_refused_with_the_difference() {
    let (bench, folder) = (Bench::new(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    first.until(upgrading).await;
    first.stop.request("SIGTERM");
    assert_eq!(first.run().await.verdict(), Verdict::Interrupted);
    let writes = bench.sim.truth().writes.len();
    for folder in [folder, Memory::default()] {
        let changed = drill(&DRILL.replace("50%", "60%"));
        let refusal = bench.start_with(&folder, |launch| launch.drill = changed).refusal().await;
        assert!(refusal.contains("rollback.at was 50% and is now 60%"), "{refusal}");
    }
    assert_eq!(bench.sim.truth().writes.len(), writes);
}
