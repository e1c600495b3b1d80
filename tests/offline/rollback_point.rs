//! When a rollback counts as mid-upgrade, and when one is owed.

use std::sync::Arc;

use sim_controls::Direction::{self, Rollback, Upgrade};
use tokio::time::sleep;
use upheaval::journal::{CheckId, RollbackCause, Run, Verdict};

use crate::harness::{Bench, Memory};
use crate::shorthand::{assert_ended, message, seconds, upgrading};

fn requests(bench: &Bench) -> Vec<Direction> {
    let mut directions =
        Vec::from_iter(bench.sim.truth().requests.iter().map(|sent| sent.direction));
    directions.dedup();
    directions
}

#[tokio::test(start_paused = true)]
async fn a_drill_that_plans_a_rollback_rolls_back_a_failed_upgrade_unless_it_says_leave() {
    let track = "track: [{kind: Deployment, namespace: default}]";
    let targets = [
        "to: 4.20.2".to_owned(),
        "workloads: [{kind: Deployment, namespace: default, name: api, images: {app: 'app:2'}}]"
            .to_owned(),
        "helm: {release: shop, namespace: default, chart: shop}".to_owned(),
        format!("command: {{run: [up], undo: [down]}}, {track}"),
        format!(
            "patch: {{object: {{apiVersion: simulated.example/v1, kind: StandIn, name: main}}, merge: {{spec: {{image: 'app:2'}}}}}}, {track}"
        ),
    ];
    for target in targets {
        for (on_failure, expected) in
            [("", vec![Upgrade, Rollback]), (", onFailure: leave", vec![Upgrade])]
        {
            let body =
                format!("upgrade: {{{target}, timeout: 5s{on_failure}}}\nrollback: {{at: 100%}}");
            let bench = Bench::with(&body, |setup| setup.pace = 1.0).await;
            let run = bench.start(&Memory::default()).run().await;
            let round = &run.rounds[0];
            assert!(run.verdict() == Verdict::Fail && round.failed(&CheckId::Completed), "{body}");
            assert_eq!(requests(&bench), expected, "{body}");
            let cause = round.rollback().map(|(_, details)| details.cause);
            assert_eq!(cause, on_failure.is_empty().then_some(RollbackCause::Failure), "{body}");
        }
    }
}

/// Kills the drill as its upgrade begins, and resumes it once this many operators are updated.
/// Without its folder, it is killed once more as its rollback lands, before it can store anything.
async fn resumed_at(operators: usize, point: &str, keeps_folder: bool) -> Arc<Run> {
    let body = format!("upgrade: {{to: 4.20.2, settle: 10s}}\nrollback: {{at: {point}}}");
    let bench = Bench::with(&body, |setup| setup.pace = 1.0).await;
    let folder = Memory::default();
    let first = bench.start(&folder);
    first.until(upgrading).await;
    drop(first);
    let updated = || {
        let versions = bench.sim.truth().moments.pop().unwrap().versions;
        versions.into_values().filter(|version| version == "4.20.2").count()
    };
    while updated() < operators {
        sleep(seconds(2)).await;
    }
    if keeps_folder {
        return bench.start(&folder).run().await;
    }
    let second = bench.start(&Memory::default());
    bench.sim.next_write(|write| write.body["spec"]["desiredUpdate"].is_object()).await;
    drop(second);
    bench.start(&Memory::default()).run().await
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_a_resume_sends_far_past_its_point_is_inconclusive() {
    for (point, keeps_folder) in [("10%", true), ("10%", false), ("{operator: etcd}", false)] {
        let run = resumed_at(30, point, keeps_folder).await;
        assert_ended(&run, Verdict::Inconclusive, "but it was requested only with 3");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_a_resume_sends_near_its_point_passes() {
    for (operators, point) in
        [(5, "10%"), (5, "{operator: etcd}"), (9, "{operator: dns}"), (30, "80%")]
    {
        let run = resumed_at(operators, point, false).await;
        assert_eq!(run.verdict(), Verdict::Pass, "{point}: {}", run.verdict_reason());
    }
}

const COMMAND: &str =
    "command: {run: [up], undo: [down]}, track: [{kind: KIND, namespace: default}]";

async fn one_workload(kind: &str, strategy: &str, replicas: u32, point: &str) -> Bench {
    let target = COMMAND.replace("KIND", kind);
    let body = format!("upgrade: {{{target}, settle: 5s}}\nrollback: {{at: {point}}}");
    Bench::with(&body, |setup| {
        setup.workloads.truncate(1);
        let workload = &mut setup.workloads[0];
        (workload.kind, workload.strategy) = (kind.into(), strategy.into());
        workload.replicas = replicas;
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn large_steps_and_pods_in_flight_leave_a_rollback_in_mid_upgrade_and_unaided() {
    for (kind, strategy, replicas, point) in [
        ("Deployment", "RollingUpdate", 2, "10%"),
        ("Deployment", "RollingUpdate", 4, "75%"),
        ("Deployment", "Recreate", 6, "10%"),
        ("StatefulSet", "RollingUpdate", 2, "50%"),
        ("StatefulSet", "RollingUpdate", 4, "50%"),
    ] {
        let bench = one_workload(kind, strategy, replicas, point).await;
        let run = bench.start(&Memory::default()).run().await;
        assert_eq!(run.verdict(), Verdict::Pass, "{kind} of {replicas}: {}", run.verdict_reason());
        assert_eq!(message(&run, CheckId::RollbackUnaided), "the rollback completed by itself");
        let writes = bench.sim.truth().writes;
        assert!(
            !writes.iter().any(|write| write.verb == "delete" && write.path.contains("/pods/"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn help_is_in_the_checkpoint_before_it_is_given_and_fails_the_resumed_drill() {
    let patch = "patch: {object: {apiVersion: simulated.example/v1, kind: StandIn, name: main}, merge: {spec: {image: 'app:crash'}}}";
    let track = "track: [{kind: StatefulSet, namespace: default}]";
    let body =
        format!("upgrade: {{{patch}, {track}, settle: 5s, timeout: 5m}}\nrollback: {{at: 50%}}");
    let bench = Bench::with(&body, |setup| {
        setup.workloads.truncate(1);
        setup.workloads[0].kind = "StatefulSet".into();
    })
    .await;
    let first = bench.start(&Memory::default());
    let deletion =
        bench.sim.next_write(|write| write.verb == "delete" && write.path.contains("/pods/")).await;
    drop(first);
    let run = bench.start(&Memory::default()).run().await;
    let pod = deletion.path.rsplit('/').next().unwrap();
    assert!(
        message(&run, CheckId::RollbackUnaided).contains(&format!("pod default/{pod} unready"))
    );
    assert!(run.rounds[0].failed(&CheckId::RollbackUnaided) && bench.sim.truth().state.converged);
}
