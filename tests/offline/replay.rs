//! Schedules, their replay, and `reset`.

use std::path::Path;
use std::sync::Arc;
use upheaval::journal::PlannedLeg;

use upheaval::drill::file::{DrillFileText, load_schedule};
use upheaval::drill::{Drill, Schedule};
use upheaval::journal::{Run, Verdict};

use crate::harness::{Bench, Memory, drill};
use crate::shorthand::*;

const FAULTS: &str = "reboots: {mode: mixed, delay: 0s..9s, cooldown: 20s..40s}
faults:
  - {kind: freeze, process: etcd, target: etcd-leader, duration: 5s..9s, delay: 0s..9s, max: 2}
  - {kind: command, name: cable, inject: [a], proof: [b], heal: [c], duration: 3s, during: rollback, delay: 0s, max: 1}
  - {kind: delete-pod, pods: {namespace: shop, selector: tier=web}, delay: 9s, max: 1}
";

fn read(drill: &mut Drill, text: &str) -> Result<Schedule, String> {
    let file = DrillFileText { name: "schedule.yaml", text, folder: Path::new("") };
    load_schedule(file, drill).map_err(|error| error.to_string())
}

async fn replayed(body: &str, text: &str) -> (Bench, Memory, Arc<Run>) {
    let (mut bench, folder) = (Bench::new(body).await, Memory::default());
    let schedule = read(&mut bench.drill, text).unwrap();
    bench.drill = bench.drill.clone().replaying(schedule);
    // The dice are not those of the first run.
    let run = bench.start_with(&folder, |it| it.drawn_seed = 99).run().await;
    (bench, folder, run)
}

#[tokio::test(start_paused = true)]
async fn a_replay_has_the_same_faults_nodes_and_order_even_from_a_run_that_lost_its_folder() {
    let body = [QUICK, "rollback: {at: 40%}\n", FAULTS].concat();
    let (bench, folder) = (Bench::new(&body).await, Memory::default());
    let first = bench.start(&Memory::default());
    first
        .until(|run| {
            run.current_round()
                .is_some_and(|it| it.faults.len() == 4 && it.fault_in_flight().is_none())
        })
        .await;
    first.stop.request("SIGTERM");
    first.run().await;
    let run = bench.start(&folder).run().await;
    let given = folder.text("schedule.yaml").unwrap();
    assert!(run.rounds[0].faults.len() >= 8, "{given}");

    let (again, folder, run) = replayed(&body, &given).await;
    assert_passed(&run, &again.sim);
    let outline = |text: &str| {
        let Schedule { rollback_at, faults, .. } = read(&mut drill(&body), text).unwrap();
        let faults =
            faults.into_iter().map(|it| (it.name, it.mode, it.node, it.point.during, it.seconds));
        (rollback_at, Vec::from_iter(faults))
    };
    assert_eq!(outline(&folder.text("schedule.yaml").unwrap()), outline(&given));
    let hit = |bench: &Bench| {
        let truth = bench.sim.truth();
        let reboots = truth.reboot_requests.iter().map(|it| (it.node.clone(), it.graceful));
        (
            Vec::from_iter(reboots),
            Vec::from_iter(truth.faults.iter().map(|it| (it.node.clone(), it.part))),
        )
    };
    assert_eq!(hit(&again), hit(&bench));
}

#[tokio::test(start_paused = true)]
async fn a_fault_starts_that_long_after_its_share_is_reached_on_the_way_up_and_down() {
    let text = "rollback: {at: 20%}\nfaults:
      - {name: reboot, mode: force, node: master-1, during: upgrade, at: 9%, after: 12s}
      - {name: reboot, node: master-1, during: rollback, at: 12%, after: 3s}";
    let (bench, _, run) = replayed(QUICK, text).await;
    assert_passed(&run, &bench.sim);
    let round = &run.rounds[0];
    let turned = round.legs[1].as_request().unwrap().request.requested_at;
    let up = round.progress.iter().find(|it| it.value.whole_percent() >= 9).unwrap();
    let down =
        round.progress.iter().find(|it| it.at > turned && it.value.whole_percent() <= 12).unwrap();
    let delays = [up, down]
        .into_iter()
        .zip(&round.faults)
        .map(|(it, fault)| fault.requested.duration_since(it.at).as_secs());
    assert_eq!(Vec::from_iter(delays), [12, 3]);
    assert_eq!(round.faults[1].intent.point.unwrap().during, PlannedLeg::Rollback);
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_cannot_be_placed_is_inconclusive_with_the_reason_and_later_ones_still_start()
{
    for (entry, why) in [
        ("at: 95%", "(reboot) could not be placed: the upgrade got only to"),
        ("at: 3%, after: 2h", "the upgrade was over before its `after` of 2h had passed"),
    ] {
        let text =
            format!("faults: [{{name: reboot, {entry}}}, {{name: reboot, during: rollback}}]");
        let (bench, _, run) = replayed(&[QUICK, HALF_WAY].concat(), &text).await;
        assert_ended(&run, Verdict::Inconclusive, why);
        assert_eq!(bench.sim.truth().reboot_requests.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_schedule_cannot_get_past_the_guard_or_outside_the_faults_target() {
    let mut bench = Bench::with("duration: 3m\nsettle: 1s\nsettleTimeout: 10s\n", |it| {
        it.flavour = upheaval::sim::setup::Flavour::Kubeadm
    })
    .await;
    let mut elsewhere = bench.drill.clone();
    let schedule = read(&mut elsewhere, "faults: [{name: reboot, node: worker-0}]").unwrap();
    let process =
        bench.start_with(&Memory::default(), |it| it.drill = elsewhere.replaying(schedule));
    assert!(
        process
            .refusal()
            .await
            .contains("is worker-0, which reboot may not hit: remove it, or name one of: master-0")
    );

    let schedule =
        read(&mut bench.drill, "faults: [{name: reboot, node: master-0, after: 1m}]").unwrap();
    bench.drill = bench.drill.clone().replaying(schedule);
    let process = bench.start(&Memory::default());
    process.until(|run| run.current_round().is_some()).await;
    bench.sim.cause(&sim_controls::Mishap::HangMember("master-1".into()));
    let run = process.run().await;
    let check = run.rounds[0].checks.iter().find(|it| it.kind.id() == "schedule-followed").unwrap();
    assert!(
        check.message.contains("it was held: master master-1 has an etcd pod that is not ready"),
        "{check:?}"
    );
    assert_eq!(bench.sim.truth().reboot_requests, []);
}

#[tokio::test(start_paused = true)]
async fn a_later_hop_is_replayed_after_the_earlier_ones_are_made_plainly() {
    let body = [&QUICK.replace("4.20.2", "[4.20.2, 4.20.3]"), HALF_WAY].concat();
    let (_, folder, run) = replayed(&body, "hop: 2\nfaults: [{name: reboot, at: 3%}]").await;
    assert_ended(&run, Verdict::Pass, "");
    assert_eq!(
        Vec::from_iter(run.rounds.iter().map(|it| (it.legs.len(), it.faults.len()))),
        [(1, 0), (2, 1)]
    );
    assert!(folder.text("schedule.yaml").unwrap().contains("\nhop: 2\n"));
}

#[test]
fn slips_in_a_schedule_are_refused_with_their_place_and_fix() {
    let upgrade = [QUICK, FAULTS, HALF_WAY].concat();
    for (body, text, words) in [
        (&*upgrade, "", "the file is empty"),
        (&upgrade, "name: a\nupgrade: {}", "belongs in a drill file"),
        (&upgrade, "rollback: {at: 5%}", "`faults` is missing"),
        (&upgrade, "fault: []", "did you mean `faults`"),
        (
            &upgrade,
            "faults:\n  - {name: cabel}",
            "schedule.yaml:2:6: faults[0].name: `cabel` is not one of",
        ),
        (&upgrade, "faults: [{name: cable, mode: force}]", "fault cable takes no `mode`"),
        (&upgrade, "faults: [{name: reboot, mode: mixed}]", "not one of: graceful, force"),
        (&upgrade, "faults: [{name: reboot, duration: 1s}]", "reboot takes no `duration`"),
        (&upgrade, "faults: [{name: cable, duration: 2d}]", "at most 24h"),
        (&upgrade, "faults: [{name: reboot, at: 101%}]", "from 0% to 100%"),
        (&upgrade, "faults: [{name: reboot, after: 12}]", "did you mean `12s`"),
        (
            &upgrade,
            "faults: [{name: reboot, during: rollback}, {name: reboot}]",
            "the one before is in the rollback",
        ),
        (&upgrade, "rollback: {at: random}\nfaults: []", "one fixed rollback point"),
        (&upgrade, "hop: 2\nfaults: []", "only 1 hop"),
        (QUICK, "faults: [{name: reboot, during: rollback}]", "add `rollback: {at: 50%}`"),
        ("duration: 1m", "faults: [{name: reboot, at: 5%}]", "give only `after`"),
        ("duration: 1m", "rollback: {at: 5%}\nfaults: []", "nothing to roll back"),
    ] {
        let error = read(&mut drill(body), text).unwrap_err();
        assert!(error.contains(words) && error.contains("fix: "), "{text}: {error}");
    }
}

const LOSES_A_NODE: &str =
    "reboots: {delay: 0s, max: 1, recoveryTimeout: 1m}\nreset: {run: [rebuild]}\n";

#[tokio::test(start_paused = true)]
async fn a_soak_goes_on_after_a_lost_node_only_through_a_reset_and_only_if_asked_to() {
    for (repeat, rounds) in [("stopOnFailure: false", 2), ("stopOnFailure: true", 1)] {
        let body = format!("{APP}{HALF_WAY}{LOSES_A_NODE}repeat: {{times: 2, {repeat}}}");
        let bench = Bench::with(&body, |setup| setup.fatal_reboot = Some(1)).await;
        let run = bench.start(&Memory::default()).run().await;
        assert_ended(&run, Verdict::Fail, "did not come back");
        assert_eq!((run.rounds.len(), &run.final_check), (rounds, &None));
        assert!(run.rounds.iter().all(|it| it.reset.as_ref().is_some_and(|it| it.end.is_some())));
    }
    let (_, run) = drilled(&[APP, HALF_WAY, LOSES_A_NODE].concat()).await;
    assert!(run.verdict() == Verdict::Pass && run.latest_reset().is_none());
}
