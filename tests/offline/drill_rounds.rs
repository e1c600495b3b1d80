//! Upgrades, rollbacks and verdicts on the simulated cluster.

use crate::shorthand::{VERSION, patch};
use std::time::Duration;

use serde_json::{Value, json};
use sim_controls::Direction;
use tokio::time::sleep;
use upheaval::journal::{CheckId, Phase, Verdict};
use upheaval::platforms::openshift::{CLUSTER_OPERATORS, CLUSTER_VERSIONS};
use upheaval::sim::setup::Payloads;
use upheaval::supervisor::Consent;

use crate::harness::{Bench, Memory};
use crate::shorthand::{APP, QUICK, drilled, meddle, message, requests, updated};

async fn upgrade_by_hand(bench: &Bench) {
    let request = json!({"spec": {"desiredUpdate": {"version": "4.20.2"}}});
    meddle(bench, CLUSTER_VERSIONS.merge("version", &request)).await;
    sleep(Duration::from_secs(30)).await;
}

#[tokio::test(start_paused = true)]
async fn the_preflight_names_every_problem_at_once_and_writes_nothing() {
    let body = "cluster: {id: 11111111-1111-4111-8111-111111111111}\nupgrade: {to: 'registry.example/release:next'}\n\
                rollback: {at: {operator: etdc}, force: false}\nreboots: {}";
    let bench = Bench::with(body, |setup| {
        setup.cluster_id = "22222222-2222-4222-8222-222222222222".into();
    })
    .await;
    bench.sim.forbid("patch", "clusterversions");
    bench.sim.forbid("delete", "pods");
    bench.sim.accident("master-1", Duration::from_secs(3600));
    sleep(Duration::from_secs(120)).await;
    let folder = Memory::default();
    let refusal = bench.start(&folder).refusal().await;
    for problem in [
        "`cluster.id` is 11111111",
        "named by tag",
        "the nearest is etcd",
        "set `rollback.force: true`",
        "master master-1 is not Ready",
        "etcd is degraded",
        "patch clusterversions.config.openshift.io",
        "delete pods in namespace upheaval",
    ] {
        assert!(refusal.contains(problem), "{problem} is not in:\n{refusal}");
    }
    assert_eq!((bench.sim.truth().writes, folder.text("journal.jsonl")), (Vec::new(), None));
}

#[tokio::test(start_paused = true)]
async fn the_preflight_refuses_a_target_that_is_current_unknown_or_already_under_way() {
    for (to, problem) in
        [("4.20.1", "already runs 4.20.1"), ("4.20.9", "available updates (4.20.2)")]
    {
        let bench = Bench::with(&format!("upgrade: {{to: {to}}}"), |setup| {
            setup.releases = vec!["4.20.2".into()]
        })
        .await;
        let refusal = bench.start(&Memory::default()).refusal().await;
        assert!(refusal.contains(problem), "{refusal}");
    }
    let bench = Bench::new(QUICK).await;
    upgrade_by_hand(&bench).await;
    assert!(
        bench
            .start(&Memory::default())
            .refusal()
            .await
            .contains("an upgrade to 4.20.2 is under way")
    );
}

#[tokio::test(start_paused = true)]
async fn a_no_to_the_question_touches_nothing() {
    let bench = Bench::new(QUICK).await;
    let decline = Consent::Ask(|plan| Box::pin(async move { !plan.contains("4.20.1 to 4.20.2") }));
    assert!(
        bench
            .start_with(&Memory::default(), |it| it.consent = decline)
            .refusal()
            .await
            .contains("not confirmed")
    );
    assert_eq!(bench.sim.truth().writes, []);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_withdrawn_and_a_leftover_one_is_not_ours() {
    let bench = Bench::with(QUICK, |setup| setup.payloads = Payloads::Unsigned).await;
    let refused = bench.start(&Memory::default()).run().await;
    assert!(
        refused.verdict_reason().contains("cannot be verified"),
        "{}",
        refused.verdict_reason()
    );
    assert!(refused.ended.unwrap().duration_since(refused.started).as_secs() < 10);
    assert_eq!(
        (refused.verdict(), bench.sim.truth().state.desired_update),
        (Verdict::Fail, Value::Null)
    );

    upgrade_by_hand(&bench).await;
    let forced = bench
        .start_with(&Memory::default(), |context| context.drill.settings.upgrade.force = true)
        .run()
        .await;
    assert_eq!(forced.verdict(), Verdict::Pass, "{}", forced.verdict_reason());
}

#[tokio::test(start_paused = true)]
async fn a_target_that_someone_else_sets_fails_the_drill_and_stays() {
    let bench = Bench::new("upgrade: {to: 4.20.2, onFailure: rollback}\nrollback: {at: 50%}").await;
    let process = bench.start(&Memory::default());
    process.until(|run| updated(run) >= 2).await;
    let theirs = json!({"architecture": "", "version": "", "image": "registry.example/release:theirs", "force": true});
    meddle(&bench, CLUSTER_VERSIONS.merge("version", &json!({"spec": {"desiredUpdate": theirs}})))
        .await;
    let run = process.run().await;
    assert!(
        message(&run, CheckId::TargetKept)
            .contains("from 4.20.2 to registry.example/release:theirs")
    );
    assert_eq!((run.verdict(), requests(&bench.sim)), (Verdict::Fail, vec![Direction::Upgrade]));
    assert_eq!(bench.sim.truth().state.desired_update, theirs);
}

#[tokio::test(start_paused = true)]
async fn operators_outside_the_release_neither_trigger_a_rollback_nor_fail_the_round() {
    let bench = Bench::new(&format!("{QUICK}rollback: {{at: {{operator: etcd}}}}")).await;
    let mut vendor = json!({"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": "vendor"}, "spec": {}});
    vendor["metadata"] =
        meddle(&bench, CLUSTER_OPERATORS.collection.create(&vendor)).await["metadata"].take();
    vendor["status"] = json!({"versions": [{"name": "operator", "version": "7.0"}], "conditions": [{"type": "Degraded", "status": "True"}]});
    meddle(&bench, CLUSTER_OPERATORS.collection.replace_status("vendor", &vendor)).await;
    let run = bench.start(&Memory::default()).run().await;
    let round = &run.rounds[0];
    let (leg, facts) = round.rollback().unwrap();
    let etcd_updated =
        round.components["etcd"].iter().find(|state| state.value.updated).unwrap().at;
    assert_eq!((run.verdict(), facts.progress.unwrap().total), (Verdict::Pass, 33));
    assert!((0..100).contains(&leg.request.requested_at.duration_since(etcd_updated).as_millis()));
    assert!(!round.components["vendor"][0].value.counted);
}

#[tokio::test(start_paused = true)]
async fn a_hundred_percent_of_a_bare_version_is_after_completion_and_goes_back_by_image() {
    let (bench, run) = drilled(&format!("{QUICK}rollback: {{at: 100%}}")).await;
    assert!(run.rounds[0].rollback().unwrap().1.after_completion);
    let truth = bench.sim.truth();
    assert_eq!(truth.requests[1].target["image"], run.rounds[0].plan.from.image);
    assert_eq!((run.verdict(), truth.state.release.as_deref()), (Verdict::Pass, Some("4.20.1")));
}

#[tokio::test(start_paused = true)]
async fn a_threshold_that_nobody_saw_still_rolls_back_and_is_inconclusive() {
    let (bench, folder) =
        (Bench::new(&format!("{QUICK}rollback: {{at: 50%}}")).await, Memory::default());
    bench.start(&folder).until(|run| updated(run) >= 1).await;
    sleep(Duration::from_secs(900)).await;
    let run = bench.start(&folder).run().await;
    assert!(
        run.verdict_reason().contains("the upgrade had completed before"),
        "{}",
        run.verdict_reason()
    );
    assert_eq!(
        (run.verdict(), requests(&bench.sim)),
        (Verdict::Inconclusive, vec![Direction::Upgrade, Direction::Rollback])
    );
    assert_eq!(folder.report()["rounds"][0]["rollback"]["actualPercent"], 100.0);
}

#[tokio::test(start_paused = true)]
async fn a_hop_that_was_rolled_back_is_made_in_full_before_the_next() {
    use Direction::{Rollback, Upgrade};
    let (bench, run) =
        drilled("upgrade: {to: [4.20.2, 4.20.3], settle: 10s}\nrollback: {at: 5%}").await;
    let hops: Vec<_> =
        run.rounds.iter().map(|round| (round.plan.from.label(), round.plan.to.label())).collect();
    assert_eq!(
        (run.verdict(), hops),
        (Verdict::Pass, vec![("4.20.1", "4.20.2"), ("4.20.2", "4.20.3")])
    );
    assert_eq!(requests(&bench.sim), [Upgrade, Rollback, Upgrade, Upgrade, Rollback]);
    assert!(run.rounds[0].peak_progress().unwrap().percent() < 20.0);
    assert_eq!(bench.sim.truth().state.release.unwrap(), "4.20.2");
}

#[tokio::test(start_paused = true)]
async fn a_completed_cluster_version_that_stays_failing_fails_the_round() {
    let bench = Bench::new(QUICK).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Settling).await;
    // Written again and again, since the version operator takes it back.
    while !process.has_exited() {
        let mut version = meddle(&bench, CLUSTER_VERSIONS.get("version")).await;
        let conditions = version["status"]["conditions"].as_array_mut().unwrap();
        let failing =
            conditions.iter_mut().find(|condition| condition["type"] == "Failing").unwrap();
        (failing["status"], failing["message"]) = ("True".into(), "a manifest is refused".into());
        patch(&bench, &format!("{VERSION}/status"), json!({"status": version["status"]})).await;
        sleep(Duration::from_secs(15)).await;
    }
    let run = process.run().await;
    assert!(message(&run, CheckId::Settled).contains("never healthy for 20s within 2m"));
    assert_eq!(run.verdict(), Verdict::Fail);
}

#[tokio::test(start_paused = true)]
async fn each_time_limit_fails_its_own_check_and_only_on_failure_rollback_turns_back() {
    use Direction::{Rollback, Upgrade};
    for (settings, kind, sent) in [
        ("timeout: 1m", CheckId::Completed, vec![Upgrade]),
        ("poolTimeout: 1s, onFailure: rollback", CheckId::Pools, vec![Upgrade, Rollback]),
        ("expectWithin: 1m, onFailure: rollback", CheckId::Timely, vec![Upgrade]),
    ] {
        let body = format!("upgrade: {{to: 4.20.2, settle: 10s, {settings}}}");
        let bench = Bench::with(&body, |setup| setup.topology.workers = 12).await;
        let run = bench.start(&Memory::default()).run().await;
        let failed: Vec<_> = run.rounds[0]
            .checks
            .iter()
            .filter(|check| check.result != Verdict::Pass)
            .map(|it| &it.kind)
            .collect();
        assert_eq!((failed, requests(&bench.sim)), (vec![&kind], sent), "{settings}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_exceeded_budget_fails_and_rolls_back_at_once() {
    let body = format!(
        "{QUICK}rollback: {{onBudgetBreach: true}}\nprobes: [{{name: kube-api, budget: 3s}}]"
    );
    let bench = Bench::new(&body).await;
    let process = bench.start(&Memory::default());
    process.until(|run| updated(run) >= 1).await;
    bench.sim.outage(Duration::from_secs(6), false);
    let back = bench.sim.now() + Duration::from_secs(6);
    let (run, truth) = (process.run().await, bench.sim.truth());
    assert!(
        run.verdict_reason().contains("went over its budget of 3s"),
        "{}",
        run.verdict_reason()
    );
    assert_eq!((run.verdict(), truth.requests[1].direction), (Verdict::Fail, Direction::Rollback));
    assert!(truth.requests[1].at.duration_since(back).as_secs() < 3);
}

#[tokio::test(start_paused = true)]
async fn time_in_which_a_probe_was_blind_or_the_process_suspended_proves_no_budget() {
    for suspended in [false, true] {
        let bench = Bench::new(&format!("{APP}probes: [{{name: kube-api, budget: 4s}}]")).await;
        let process = bench.start(&Memory::default());
        process.until(|run| run.phase() == Phase::Upgrading).await;
        if suspended {
            tokio::time::advance(Duration::from_secs(9)).await;
        } else {
            bench.sim.deny(401);
            sleep(Duration::from_secs(8)).await;
            bench.sim.allow();
        }
        let run = process.run().await;
        assert_eq!(
            (run.verdict(), run.rounds[0].gaps.len()),
            (Verdict::Inconclusive, usize::from(suspended))
        );
        assert!(run.verdict_reason().contains("did not observe"), "{}", run.verdict_reason());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stage_that_cannot_come_back_leaves_no_earlier_one_upgraded() {
    let entry = |name| {
        format!("{{kind: Deployment, namespace: shop, name: {name}, images: {{app: '{name}:2'}}}}")
    };
    let body = format!(
        "upgrade: {{workloads: [{}, {}], timeout: 5m}}\nrollback: {{at: 75%}}",
        entry("db"),
        entry("api")
    );
    let bench = Bench::with(&body, |setup| setup.stuck_rollback = true).await;
    assert_eq!(bench.start(&Memory::default()).run().await.verdict(), Verdict::Fail);
    let requests = bench
        .sim
        .truth()
        .requests
        .into_iter()
        .filter(|request| request.direction == Direction::Rollback);
    assert_eq!(
        requests.map(|request| request.subject).collect::<Vec<_>>(),
        ["Deployment/shop/api", "Deployment/shop/db"]
    );
}
