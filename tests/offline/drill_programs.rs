//! Drills by Helm, by command and by expressions, on the simulated cluster.

use std::time::Duration;

use serde_json::json;
use sim_controls::Direction::{self, Rollback, Upgrade};
use tokio::time::sleep;
use upheaval::journal::{CheckId, Phase, Run, Verdict};
use upheaval::sim::setup::{Setup, WorkloadSeed};
use upheaval::targets::helm::first_revision;

use crate::api_checks::{MERGE, call};
use crate::harness::{Bench, Memory};

const COMMAND: &str = "upgrade:\n  command: {run: [up], undo: [down]}\n  track: [{kind: Deployment, namespace: default}]\n";
const HELM: &str = "upgrade:\n  helm: {release: shop, namespace: default, chart: shop}\n";

fn starts(bench: &Bench) -> Vec<Direction> {
    bench.sim.truth().requests.iter().map(|it| it.direction).collect()
}

fn is_back(bench: &Bench) -> bool {
    let state = bench.sim.truth().state;
    state.converged && state.images.values().all(|it| it["app"] == WorkloadSeed::FIRST_IMAGE)
}

fn has_progress(run: &Run) -> bool {
    run.current_round().and_then(|it| it.peak_progress()).is_some_and(|it| it.updated > 0)
}

/// Each process is on a host of its own, and the program waits this long between its two workloads.
fn out_of_reach(seconds: f64) -> impl FnOnce(&mut Setup) {
    move |setup| {
        let upgrader = setup.upgrader.as_mut().unwrap();
        (upgrader.separate_hosts, upgrader.pause) = (true, seconds / setup.pace);
    }
}

#[tokio::test(start_paused = true)]
async fn a_helm_drill_repeats_from_each_rounds_own_revision() {
    let bench =
        Bench::new(&format!("{HELM}  settle: 5s\nrollback: {{at: 50%}}\nrepeat: {{times: 3}}"))
            .await;
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    let revisions = run.rounds.iter().map(|it| first_revision(&it.plan).unwrap());
    assert_eq!(Vec::from_iter(revisions), [1, 3, 5]);
    assert_eq!(starts(&bench), [Upgrade, Rollback].repeat(3));
}

#[tokio::test(start_paused = true)]
async fn a_program_on_another_host_that_goes_on_after_the_undo_is_undone_again() {
    for target in [COMMAND, HELM] {
        let bench = Bench::with(
            &format!("{target}  settle: 3m\nrollback: {{at: 40%}}"),
            out_of_reach(120.0),
        )
        .await;
        let first = bench.start(&Memory::default());
        first.until(has_progress).await;
        drop(first);
        let run = bench.start(&Memory::default()).run().await;
        assert_eq!(starts(&bench), [Upgrade, Rollback, Rollback]);
        assert!(run.verdict() == Verdict::Pass && is_back(&bench), "{}", run.verdict_reason());
        assert!(run.rounds[0].notes.iter().any(|it| it.contains("was left on host-1")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_program_that_goes_no_further_is_undone_long_before_the_timeout() {
    let bench = Bench::with(&format!("{COMMAND}  settle: 5s\n"), out_of_reach(1e6)).await;
    let first = bench.start(&Memory::default());
    first.until(has_progress).await;
    drop(first);
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!((run.verdict(), starts(&bench)), (Verdict::Inconclusive, vec![Upgrade, Rollback]));
    assert!(is_back(&bench) && run.elapsed(run.started, run.last_entry) < Duration::from_mins(5));
}

#[tokio::test(start_paused = true)]
async fn killed_at_any_instant_around_its_start_an_upgrade_starts_at_most_once_and_is_undone() {
    let mut verdicts = Vec::new();
    for millis in (0..40).step_by(3) {
        let bench = Bench::new(&format!("{COMMAND}  settle: 5s\nrollback: {{at: 100%}}")).await;
        let first = bench.start(&Memory::default());
        bench.sim.next_write(|write| write.body.to_string().contains("roundStarted")).await;
        sleep(Duration::from_millis(millis)).await;
        drop(first);
        let run = bench.start(&Memory::default()).run().await;
        let expected =
            if run.verdict() == Verdict::Pass { vec![Upgrade, Rollback] } else { vec![Rollback] };
        assert!(
            starts(&bench) == expected && is_back(&bench),
            "{millis}: {}",
            run.verdict_reason()
        );
        verdicts.push(run.verdict());
    }
    verdicts.dedup();
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Inconclusive, Verdict::Pass]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_outlasts_an_outage_that_is_longer_than_the_timeout() {
    let bench = Bench::new(&format!("{COMMAND}  timeout: 2m\nrollback: {{at: 50%}}")).await;
    let process = bench.start(&Memory::default());
    bench
        .sim
        .next_write(|write| write.body.to_string().contains(r#"\"direction\":\"rollback\""#))
        .await;
    bench.sim.outage(Duration::from_mins(5), false);
    process.until(|run| run.phase() == Phase::RollingBack).await;
    process.run().await;
    sleep(Duration::from_mins(5)).await;
    assert!(starts(&bench).len() > 3 && is_back(&bench), "{:?}", starts(&bench));
}

#[tokio::test(start_paused = true)]
async fn an_object_that_cannot_be_judged_after_the_rollback_is_not_back() {
    // The rollback makes the third generation, and no Deployment has labels.
    let healthy = "self.status.observedGeneration < 3 || self.metadata.labels.absent == 'x'";
    let entry = format!(
        "{{kind: Deployment, namespace: default, updated: \"self.metadata.generation == 2\", healthy: \"{healthy}\"}}"
    );
    let drill = format!(
        "upgrade:\n  command: {{run: [up], undo: [down]}}\n  track: [{entry}]\n  timeout: 5m\nrollback: {{at: 100%}}"
    );
    let run = Bench::new(&drill).await.start(&Memory::default()).run().await;
    assert!(
        run.verdict() == Verdict::Fail
            && run.verdict_reason().contains("cannot be judged by `healthy`"),
        "{}",
        run.verdict_reason()
    );
}

#[tokio::test(start_paused = true)]
async fn the_guard_counts_a_master_whose_tracked_object_is_in_mid_change_as_down() {
    let nodes = "{kind: Node, healthy: \"!has(self.metadata.labels.changing)\"}";
    let track = COMMAND.replace("}]", &format!("}}, {nodes}]"));
    let bench = Bench::with(
        &format!("{track}  settle: 5s\nreboots: {{delay: 10s, max: 1}}"),
        out_of_reach(200.0),
    )
    .await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Upgrading).await;
    let label = async |value: serde_json::Value| {
        let patch = serde_json::json!({"metadata": {"labels": {"changing": value}}});
        crate::api_checks::call(
            &bench.sim.admin(),
            crate::api_checks::MERGE,
            "/api/v1/nodes/master-1",
            patch,
        )
        .await;
    };
    label("yes".into()).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(bench.sim.truth().reboot_requests.len(), 0);
    label(serde_json::Value::Null).await;
    let run = process.run().await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    assert_eq!(run.rounds[0].holds[0].message, "master master-1 is being updated by the upgrade");
}

#[tokio::test(start_paused = true)]
async fn recreate_is_judged_only_where_the_pods_switch_under_that_strategy() {
    for (before, during, is_judged) in [
        ("Recreate", "Recreate", true),
        ("Recreate", "RollingUpdate", false),
        ("RollingUpdate", "Recreate", true),
    ] {
        let body = format!("{COMMAND}  settle: 5s\nrollback: {{at: 100%}}");
        let bench = Bench::with(&body, |setup| {
            setup.workloads.truncate(1);
            setup.workloads[0].name = "app".into();
            setup.workloads[0].strategy = before.into();
        })
        .await;
        let set_strategy = async |strategy: &str| {
            let path = "/apis/apps/v1/namespaces/default/deployments/app";
            let patch = json!({"spec": {"strategy": {"type": strategy}}});
            assert_eq!(call(&bench.sim.admin(), MERGE, path, patch).await.0, 200);
        };
        let process = bench.start(&Memory::default());
        process.until(|run| run.phase() == Phase::Upgrading).await;
        set_strategy(during).await;
        process.until(|run| run.phase() == Phase::Settling).await;
        set_strategy(before).await;
        let run = process.run().await;
        assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
        let check = run.rounds[0].check(&CheckId::Recreate("Deployment/default/app".into()));
        assert_eq!(check.is_some(), is_judged, "from {before} to {during}");
    }
}
