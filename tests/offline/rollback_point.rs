//! When a rollback counts as mid-upgrade, and when one is owed.

use sim_controls::Direction::{self, Rollback, Upgrade};
use upheaval::state::{CheckId, RollbackCause, Verdict};

use crate::harness::{Bench, Memory};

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
