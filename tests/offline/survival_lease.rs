//! One drill to a cluster: rivals, standbys, and a holder that loses its lease.

use tokio::time::sleep;
use upheaval::{
    drill::state::{Phase, Verdict},
    sim::Fault,
};

use crate::{
    harness::Memory,
    shorthand::{assert_passed, seconds, upgrading},
    survival::{DRILL, bench},
};

#[tokio::test(start_paused = true)]
async fn another_drill_is_refused_with_the_name_of_the_holder_alive_or_dead() {
    let bench = bench(DRILL).await;
    let mut holder = Some(bench.start(&Memory::default()));
    holder.as_ref().unwrap().until(upgrading).await;
    for _ in 0..2 {
        let rival = bench.start_with(&Memory::default(), |it| it.drill.name = "other".to_owned());
        let refusal = rival.refusal().await;
        assert!(refusal.contains("drill test") && refusal.contains("host-1"), "{refusal}");
        drop(holder.take());
        sleep(seconds(60)).await;
    }
    assert!(bench.sim.truth().writes.iter().all(|write| &*write.origin.by == "p1"));
}

#[tokio::test(start_paused = true)]
async fn a_standby_ends_with_the_verdict_of_the_holder_and_asks_for_nothing() {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let holder = bench.start(&folder);
    holder.until(upgrading).await;
    let standbys = [bench.start(&Memory::default()), bench.start(&folder)];
    let run = holder.run().await;
    for standby in standbys {
        let seen = standby.run().await;
        assert_eq!((&seen.header.uid, seen.ended), (&run.header.uid, run.ended));
        assert_passed(&seen, &bench.sim);
    }
    assert!(bench.sim.truth().writes.iter().all(|write| &*write.origin.by == "p1"));
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_from_a_holder_that_is_cut_off_which_then_writes_nothing_more() {
    let bench = bench(DRILL).await;
    let holder = bench.start(&Memory::default());
    holder.until(upgrading).await;
    let standby = bench.start(&Memory::default());
    // Until after the rollback is due, so that the holder comes back with something to ask for.
    bench.sim.isolate(&holder.name, seconds(80));
    let cut = bench.sim.now();
    standby.until(|_| true).await;
    assert!(bench.sim.now().duration_since(cut).as_secs() < 30);
    let superseded = holder.run().await;
    assert_eq!(superseded.verdict(), Verdict::Inconclusive);
    assert!(superseded.reason().contains("host-2"), "{}", superseded.reason());
    assert_passed(&*standby.run().await, &bench.sim);
    let writes = bench.sim.truth().writes;
    let late = writes.iter().filter(|it| &*it.origin.by == "p1" && it.origin.sent > cut);
    // An Event that was queued before the cut changes nothing.
    assert_eq!(late.filter(|it| !it.path.ends_with("/events")).count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_signal_hands_the_run_to_the_standby_at_once() {
    let bench = bench(DRILL).await;
    let holder = bench.start(&Memory::default());
    holder.until(upgrading).await;
    let standby = bench.start(&Memory::default());
    bench.sim.next_write(|write| write.path.ends_with("/leases/upheaval")).await;
    holder.stop.request("SIGTERM");
    let signalled = bench.sim.now();
    standby.until(|_| true).await;
    assert!(bench.sim.now().duration_since(signalled).as_secs() < 3);
    assert_passed(&*standby.run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn an_old_journal_never_replaces_what_a_standby_did() {
    let (bench, old) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&old);
    first.until(upgrading).await;
    drop(first);
    let standby = bench.start(&Memory::default());
    bench.sim.next_write(|write| write.path.ends_with("/pods")).await;
    drop(standby);
    // The first to take the run back dies as its checkpoint lands, and the next loses that reply.
    let struck = bench.start(&old);
    bench.sim.next_write(|write| write.path.ends_with("/upheaval-checkpoint")).await;
    drop(struck);
    bench.sim.fail_next(Fault::LostReply, "update", "upheaval-checkpoint");
    let run = bench.start(&old).run().await;
    assert_passed(&run, &bench.sim);
    assert_eq!(bench.sim.truth().reboot_requests.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_returns_after_the_standby_has_finished_gives_no_verdict_and_makes_nothing() {
    // The watches and the renewal race when it returns.
    for length in 1200..1204 {
        let bench = bench(&format!("{DRILL}publishOperator: true")).await;
        let holder = bench.start(&Memory::default());
        holder.until(upgrading).await;
        bench.sim.isolate(&holder.name, seconds(length));
        let run = bench.start(&Memory::default()).run().await;
        assert!(!holder.has_exited());
        let superseded = holder.run().await;
        assert_eq!((superseded.ended, superseded.verdict()), (None, Verdict::Inconclusive));
        assert_passed(&run, &bench.sim);
    }
}

#[tokio::test(start_paused = true)]
async fn a_verdict_that_never_reached_the_cluster_yields_to_the_standbys() {
    for killed in [false, true] {
        let (bench, folder) = (bench(DRILL).await, Memory::default());
        let holder = bench.start(&folder);
        holder.until(|run| run.phase() == Phase::Settling).await;
        sleep(seconds(2)).await;
        bench.sim.fail_next(Fault::Silence, "update", "upheaval-checkpoint");
        holder.until(|run| run.ended.is_some()).await;
        bench.sim.isolate(&holder.name, seconds(200));
        let holder = (!killed).then_some(holder);
        let run = bench.start(&Memory::default()).run().await;
        if let Some(holder) = holder {
            assert_eq!(holder.run().await.ended, None);
        }
        assert_eq!(bench.start(&folder).run().await.ended, run.ended);
        assert_passed(&run, &bench.sim);
    }
}

#[tokio::test(start_paused = true)]
async fn the_clean_up_begins_only_once_the_checkpoint_has_the_verdict() {
    let bench = bench(DRILL).await;
    let holder = bench.start(&Memory::default());
    holder.until(|run| run.phase() == Phase::Settling).await;
    sleep(seconds(2)).await;
    bench.sim.fail_next(Fault::Reset, "update", "upheaval-checkpoint");
    bench.sim.next_write(|write| write.path.contains("/clusterversions/")).await;
    drop(holder);
    assert_passed(&*bench.start(&Memory::default()).run().await, &bench.sim);
}
