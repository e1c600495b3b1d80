//! One drill to a cluster: rivals, standbys, and a holder that loses its lease.

use std::time::Duration;

use sim_controls::Direction::{Rollback, Upgrade};
use tokio::time::sleep;
use upheaval::cluster::lease::{LeaseExpiryTracker, LeaseStatus};
use upheaval::cluster::objects::Lease;
use upheaval::journal::checkpoint;
use upheaval::journal::storage;
use upheaval::journal::{Event, JournalEntry, Phase, Run, Verdict, checkpoint_entries};
use upheaval::sim::request_failures::RequestFailure;

use crate::harness::Memory;
use crate::shorthand::{APP, assert_passed, leftovers, meddle, requests, seconds, upgrading};
use crate::survival::{DRILL, bench};

#[tokio::test(start_paused = true)]
async fn another_drill_is_refused_with_the_name_of_the_holder_alive_or_dead() {
    let bench = bench(DRILL).await;
    let mut holder = Some(bench.start(&Memory::default()));
    holder.as_ref().unwrap().until(upgrading).await;
    for _ in 0..2 {
        let rival =
            bench.start_with(&Memory::default(), |it| it.drill.settings.name = "other".to_owned());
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
    assert!(superseded.verdict_reason().contains("host-2"), "{}", superseded.verdict_reason());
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
    bench.sim.fail_next(RequestFailure::LostReply, "update", "upheaval-checkpoint");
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
    for (killed, run_id) in [(false, None), (true, None), (true, Some("nightly"))] {
        let (bench, folder) = (bench(DRILL).await, Memory::default());
        let start =
            |folder: &Memory| bench.start_with(folder, |it| it.run_id = run_id.map(String::from));
        let holder = start(&folder);
        holder.until(|run| run.phase() == Phase::Settling).await;
        sleep(seconds(2)).await;
        bench.sim.fail_next(RequestFailure::Silence, "update", "upheaval-checkpoint");
        holder.until(|run| run.ended.is_some()).await;
        bench.sim.isolate(&holder.name, seconds(200));
        let holder = (!killed).then_some(holder);
        let run = start(&Memory::default()).run().await;
        if let Some(holder) = holder {
            assert_eq!(holder.run().await.ended, None);
        }
        if run_id.is_some() {
            // Until the cluster has dropped the run's Events.
            sleep(Duration::from_hours(2)).await;
        }
        assert_eq!(start(&folder).run().await.ended, run.ended);
        assert_eq!(requests(&bench.sim), [Upgrade, Rollback]);
        assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
        assert_eq!(leftovers(&bench.sim).len(), run_id.iter().len(), "only its record");
    }
}

#[tokio::test(start_paused = true)]
async fn the_clean_up_begins_only_once_the_checkpoint_has_the_verdict() {
    let bench = bench(DRILL).await;
    let holder = bench.start(&Memory::default());
    holder.until(|run| run.phase() == Phase::Settling).await;
    sleep(seconds(2)).await;
    bench.sim.fail_next(RequestFailure::Reset, "update", "upheaval-checkpoint");
    bench.sim.next_write(|write| write.path.contains("/clusterversions/")).await;
    drop(holder);
    assert_passed(&*bench.start(&Memory::default()).run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn a_verdict_yields_to_a_standby_that_is_a_round_further() {
    let bench =
        bench(&format!("{APP}rollback: {{at: 50%}}\nrepeat: {{times: 2, pause: 40m}}")).await;
    let folder = Memory::default();
    let holder = bench.start(&folder);
    holder.until(upgrading).await;
    bench.sim.isolate(&holder.name, Duration::from_hours(2));
    let standby = bench.start(&Memory::default());
    holder.until(|run| run.ended.is_some()).await;
    drop(holder);
    standby.until(|run| upgrading(run) && run.rounds.len() == 2).await;
    drop(standby);
    bench.start(&folder).run().await;
    assert_eq!(requests(&bench.sim), [Upgrade, Rollback, Upgrade, Rollback]);
}

#[tokio::test(start_paused = true)]
async fn a_void_verdict_stays_void_in_the_checkpoint() {
    let folder = Memory::default();
    bench(APP).await.start(&folder).run().await;
    let mut entries = storage::parse(folder.text(storage::FILE).unwrap().as_bytes()).unwrap();
    let ended = |entries: &[JournalEntry]| {
        Run::replay(&checkpoint_entries(&Run::replay(entries), entries, false)).ended.is_some()
    };
    let end = entries.last().unwrap().clone();
    entries.push(JournalEntry { event: Event::Superseded { by: "another".to_owned() }, ..end });
    assert!(!ended(&entries));
    entries.push(end);
    assert!(ended(&entries));
}

#[tokio::test(start_paused = true)]
async fn an_old_folder_does_not_revive_a_run_that_a_standby_finished_long_ago() {
    for killed_in in [Phase::Upgrading, Phase::Idle] {
        let drill = format!("{APP}rollback: {{at: 50%}}\nrepeat: {{times: 2, pause: 1m}}");
        let (bench, old) = (bench(&drill).await, Memory::default());
        let first = bench.start(&old);
        first.until(|run| run.phase() == killed_in && !run.rounds.is_empty()).await;
        drop(first);
        bench.start(&Memory::default()).run().await;
        // Until the cluster has dropped the run's Events.
        sleep(Duration::from_hours(2)).await;
        let writes = bench.sim.truth().writes.len();
        let run = bench.start(&old).run().await;
        assert_eq!(run.verdict(), Verdict::Inconclusive, "{}", run.verdict_reason());
        assert!(run.verdict_reason().contains("gone from the cluster"), "{}", run.verdict_reason());
        assert_eq!(old.report()["rounds"].as_array().unwrap().len(), 1);
        assert_eq!((bench.sim.truth().writes.len(), leftovers(&bench.sim)), (writes, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_folder_still_rolls_back_an_upgrade_whose_checkpoint_was_deleted() {
    let (bench, folder) = (bench(DRILL).await, Memory::default());
    let first = bench.start(&folder);
    first.until(upgrading).await;
    drop(first);
    meddle(&bench, checkpoint::collection().delete(upheaval::cluster::objects::CHECKPOINT_MAP))
        .await;
    assert_passed(&*bench.start(&folder).run().await, &bench.sim);
}

/// How long after the first look a lease that nobody renews is free, with these pauses between looks.
async fn free_after(pauses: impl IntoIterator<Item = u64>) -> Option<u64> {
    let (mut vigil, mut lease, mut waited) = (LeaseExpiryTracker::default(), Lease::default(), 0);
    lease.spec.holder_identity = "dead".to_owned();
    vigil.observe(&lease);
    for pause in pauses {
        sleep(seconds(pause)).await;
        waited += pause;
        if vigil.observe(&lease) == LeaseStatus::Free {
            return Some(waited);
        }
    }
    None
}

#[tokio::test(start_paused = true)]
async fn a_lease_runs_out_on_a_slow_api_but_its_holder_gets_time_after_an_outage() {
    assert_eq!(free_after([1; 60]).await, Some(20));
    assert_eq!(free_after([6; 60]).await, Some(24));
    assert_eq!(free_after([15; 60]).await, Some(75));
    assert_eq!(free_after([1, 6].repeat(30)).await, Some(28));
    assert_eq!(free_after([600, 600].into_iter().chain([1; 60])).await, Some(1215));
    assert_eq!(free_after([1; 19].into_iter().chain([600]).chain([1; 60])).await, Some(629));
}
