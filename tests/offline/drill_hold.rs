//! `rollback.hold` and `then: upgrade`, on the simulated cluster.

use sim_controls::Direction::{Rollback, Upgrade};
use tokio::time::sleep;
use upheaval::drill::Schedule;
use upheaval::journal::{CheckId, Leg, Phase, PlannedLeg, Round, Run, Verdict};

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

const ALL_LEGS: &str =
    "rollback: {at: 100%, hold: {duration: 2m, rewrite: true, replacePods: true}, then: upgrade}\n";
const TRACK: &str = "  track: [{kind: Deployment, namespace: default}]\n";

fn each_target() -> [String; 5] {
    let upgrade = |keys: &str| format!("upgrade:\n  settle: 5s\n  {keys}\n");
    [
        QUICK.to_owned(),
        APP.to_owned(),
        upgrade("helm: {release: shop, namespace: default, chart: shop}"),
        upgrade("command: {run: [up], undo: [down]}") + TRACK,
        upgrade(
            "patch: {object: {apiVersion: simulated.example/v1, kind: StandIn, name: main}, merge: {spec: {image: 'registry.example/app:new'}}}",
        ) + TRACK,
    ]
}

fn roles(round: &Round) -> Vec<String> {
    round.legs.iter().map(|leg| leg.role().to_string()).collect()
}

fn is_in(leg: PlannedLeg) -> impl Fn(&Run) -> bool {
    move |run| run.current_round().and_then(|round| round.legs.last()).map(Leg::role) == Some(leg)
}

fn evictions(bench: &Bench) -> usize {
    bench.sim.truth().writes.iter().filter(|write| write.path.ends_with("/eviction")).count()
}

#[tokio::test(start_paused = true)]
async fn every_target_is_held_rolled_back_and_upgraded_again() {
    for target in each_target() {
        let (bench, run) = drilled(&format!("{target}{ALL_LEGS}")).await;
        assert_eq!(run.verdict(), Verdict::Pass, "{target}: {}", run.verdict_reason());
        assert_eq!(requests(&bench.sim), [Upgrade, Rollback, Upgrade], "{target}");
        assert_eq!(leftovers(&bench.sim), [""; 0], "{target}");
        let round = &run.rounds[0];
        assert_eq!(roles(round), ["upgrade", "hold", "rollback", "retry"]);
        let held = round.legs[2].began().duration_since(round.legs[1].began());
        assert!(held.as_secs() >= 125, "{held}");
        assert_eq!(message(&run, CheckId::Settled).matches("healthy for").count(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_hold_writes_to_no_object_and_evicts_no_pod() {
    let (bench, run) = drilled(&format!("{APP}rollback: {{at: 100%, hold: 1m}}")).await;
    assert_passed(&run, &bench.sim);
    assert_eq!(evictions(&bench), 0);
    assert!(!bench.sim.truth().writes.iter().any(|write| write.body == serde_json::json!({})));
}

#[tokio::test(start_paused = true)]
async fn killed_in_the_hold_or_the_retry_it_makes_each_request_and_each_eviction_once() {
    for (leg, delay) in [
        (PlannedLeg::Hold, 0),
        (PlannedLeg::Hold, 1),
        (PlannedLeg::Hold, 127),
        (PlannedLeg::Retry, 0),
    ] {
        for keeps_folder in [true, false] {
            let bench = Bench::new(&format!("{APP}{ALL_LEGS}")).await;
            let folder = Memory::default();
            let first = bench.start(&folder);
            first.until(is_in(leg)).await;
            sleep(seconds(delay)).await;
            drop(first);
            let run =
                bench.start(&if keeps_folder { folder } else { Memory::default() }).run().await;
            let case = format!("{leg} + {delay}s, {keeps_folder}: {}", run.verdict_reason());
            assert_eq!(run.verdict(), Verdict::Pass, "{case}");
            assert_eq!(requests(&bench.sim), [Upgrade, Rollback, Upgrade], "{case}");
            assert_eq!(evictions(&bench), 1, "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_in_the_hold_rolls_back_at_once_and_makes_no_retry() {
    let bench = Bench::new(&format!("{APP}{ALL_LEGS}")).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Holding).await;
    let uid = process.view.with_run(|run| run.header.uid.clone()).unwrap();
    let control = upheaval::cluster::objects::our_config_map(
        "upheaval-control",
        serde_json::json!({"abort": uid}),
    );
    meddle(
        &bench,
        upheaval::cluster::objects::Collection::CONFIG_MAPS.within("upheaval").create(&control),
    )
    .await;
    let run = process.run().await;
    assert_eq!(run.verdict(), Verdict::Inconclusive);
    assert_eq!(requests(&bench.sim), [Upgrade, Rollback]);
    let legs = &run.rounds[0].legs;
    assert!(legs[2].began().duration_since(legs[1].began()).as_secs() < 10);
}

#[tokio::test(start_paused = true)]
async fn faults_can_be_aimed_at_the_hold_and_the_retry_and_a_replay_puts_them_there_again() {
    let fault = |leg| {
        format!(
            "  - {{kind: kill, name: in-{leg}, process: kube-scheduler, target: master, during: {leg}, delay: 1s, max: 1}}\n"
        )
    };
    let body = format!("{QUICK}{ALL_LEGS}faults:\n{}{}", fault("hold"), fault("retry"));
    let legs_of = |run: &Run| {
        Vec::from_iter(
            Schedule::from_round(&run.rounds[0]).faults.iter().map(|fault| fault.point.during),
        )
    };
    let (_, run) = drilled(&body).await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    assert_eq!(legs_of(&run), [PlannedLeg::Hold, PlannedLeg::Retry]);

    let mut bench = Bench::new(&body).await;
    bench.drill = bench.drill.replaying(Schedule::from_round(&run.rounds[0]));
    let replay = bench.start(&Memory::default()).run().await;
    assert_eq!(replay.verdict(), Verdict::Pass, "{}", replay.verdict_reason());
    assert_eq!(legs_of(&replay), [PlannedLeg::Hold, PlannedLeg::Retry]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_says_at_which_stop_it_was_found() {
    for (leg, words) in
        [(PlannedLeg::Hold, "after the hold: "), (PlannedLeg::Retry, "after the retry: ")]
    {
        let bench = Bench::new(&format!("{APP}{ALL_LEGS}")).await;
        let maps = upheaval::cluster::objects::Collection::CONFIG_MAPS.within("shop");
        meddle(&bench, maps.create(&serde_json::json!({"metadata": {"name": "settings"}}))).await;
        let process = bench.start(&Memory::default());
        process.until(is_in(leg)).await;
        meddle(&bench, maps.delete("settings")).await;
        let run = process.run().await;
        assert!(
            run.verdict_reason().contains(&format!("{words}ConfigMap/shop/settings is lost")),
            "{}",
            run.verdict_reason()
        );
        assert_eq!(run.verdict(), Verdict::Fail);
    }
}
