//! Drills of enough workloads that they share their watches.

use serde_json::json;
use upheaval::cluster::objects::Collection;
use upheaval::journal::checkpoint::{self, Checkpoint};
use upheaval::journal::{Event, Verdict, append_entries};
use upheaval::sim::setup::Scenario;

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

async fn twelve(scenario: Scenario) -> Bench {
    let entry = |index: usize| {
        let kind = ["Deployment", "Deployment", "StatefulSet", "DaemonSet"][index % 4];
        format!(
            "{{kind: {kind}, namespace: shop, name: app-{index}, images: {{app: 'app:2'}}, stage: {}}}",
            index / 4
        )
    };
    let entries = Vec::from_iter((0..12).map(entry)).join(", ");
    let body = format!(
        "upgrade: {{settle: 1m, settleTimeout: 3m, timeout: 20m, workloads: [{entries}]}}\n{HALF_WAY}"
    );
    let drill = crate::harness::drill(&body);
    let mut setup = upheaval::cli::simulation::setup_for_drill(&drill, scenario, 1);
    setup.pace = 0.1;
    Bench::on(drill, sim_controls::Sim::start(setup).await)
}

#[tokio::test(start_paused = true)]
async fn they_go_there_and_back_through_a_flaky_api_and_a_resume_from_the_checkpoint() {
    let bench = twelve(Scenario::FlakyApi).await;
    bench.start(&Memory::default()).until(|run| updated(run) > 5).await;
    let run = bench.start(&Memory::default()).run().await;
    assert_ended(&run, Verdict::Pass, "every check passed");
    assert_eq!((run.rounds[0].components.len(), leftovers(&bench.sim).len()), (12, 0));
}

#[tokio::test(start_paused = true)]
async fn one_that_is_deleted_or_cannot_go_back_fails_the_drill_by_name() {
    let bench = twelve(Scenario::Healthy).await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    meddle(&bench, Collection::DEPLOYMENTS.within("shop").delete("app-9")).await;
    assert_ended(&*process.run().await, Verdict::Fail, "Deployment/shop/app-9 was deleted");

    let run = twelve(Scenario::StuckRollback).await.start(&Memory::default()).run().await;
    assert_ended(&run, Verdict::Fail, "CrashLoopBackOff");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_taken_from_its_workload_no_longer_counts_for_it() {
    let bench = twelve(Scenario::Healthy).await;
    let process = bench.start(&Memory::default());
    process
        .until(|run| {
            run.current_round()
                .and_then(|it| it.settle_period()?.health())
                .is_some_and(|it| it.value.problem().is_none())
        })
        .await;
    // Its name stays taken, so the StatefulSet cannot replace it.
    patch(
        &bench,
        "/api/v1/namespaces/shop/pods/app-10-0",
        json!({"metadata": {"ownerReferences": null}}),
    )
    .await;
    let run = process.run().await;
    assert_ended(&run, Verdict::Fail, "StatefulSet/shop/app-10: ");
    assert!(run.verdict_reason().contains("pods are ready"), "{}", run.verdict_reason());
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_too_large_for_a_config_map_is_compressed_and_read_back() {
    let (bench, _) = drilled(&format!("{APP}{HALF_WAY}")).await;
    let (api, mut entries) = (admin(&bench.sim), Vec::new());
    let notice = |index| Event::Notice { message: format!("{index:x>1000}") };
    append_entries(&mut entries, jiff::Timestamp::UNIX_EPOCH, (0..2000).map(notice));
    let written = Checkpoint::new("writer", 2000, entries);
    checkpoint::write(&api, &written, None).await.unwrap();
    let stored =
        meddle(&bench, checkpoint::collection().get(upheaval::cluster::objects::CHECKPOINT_MAP))
            .await;
    assert!(
        stored.to_string().len() < 100_000
            && checkpoint::read(&api).await.unwrap().unwrap().0 == written
    );
}
