//! The listed checks and the evidence, in whole drills on the simulated cluster.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use upheaval::journal::{CheckId, Phase, RollbackCause, Run, Verdict};
use upheaval::sim::actors::kubelet::CRASH_MESSAGE;
use upheaval::sim::request_failures::RequestFailure;

use crate::api_checks::{MERGE, call};
use crate::harness::{Bench, Memory};

const UPGRADE: &str = "upgrade:\n  workloads: [{kind: Deployment, namespace: shop, name: web, images: {app: \"app:2\"}}]\n  settle: 10s\n";
const AT_THE_END: &str = "rollback: {at: 100%}\n";
const BOTH: &str = "checks: [{kind: consistency}, {kind: restored, namespaces: [shop]}]\n";
const SETTINGS: &str = "/api/v1/namespaces/shop/configmaps/settings";
const BYSTANDER: &str = "/apis/apps/v1/namespaces/shop/deployments/bystander";
const SECRETS: &str = "/api/v1/namespaces/shop/secrets";

#[track_caller]
fn result<'a>(run: &'a Run, id: &str) -> (Verdict, &'a str) {
    let check = run.rounds[0]
        .check(&CheckId::Listed(id.to_owned()))
        .unwrap_or_else(|| panic!("no {id}: {}", run.verdict_reason()));
    (check.result, &check.message)
}

async fn admin(bench: &Bench, method: &str, path: &str, body: Value) {
    assert!(call(&bench.sim.admin(), method, path, body).await.0 < 300, "{method} {path}");
}

#[tokio::test(start_paused = true)]
async fn every_kind_passes_a_healthy_drill_under_its_id_and_leaves_nothing() {
    let checks = "prometheus: {url: \"http://prometheus.example\"}\nchecks:\n  - kind: consistency\n  - {kind: restored, namespaces: [shop]}\n  \
        - {kind: available, namespaces: [shop]}\n  - {kind: command, name: orders, run: [count], when: [before, during, after], sameOutput: true}\n  \
        - {kind: promql, name: errors, query: errors}\n  - {kind: alerts}\n";
    let (bench, folder) = (
        Bench::new(&[UPGRADE, AT_THE_END, "reboots: {delay: 0s, max: 1}\n", checks].concat()).await,
        Memory::default(),
    );
    let run = bench.start(&folder).run().await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    let report = folder.report();
    let ids = report["rounds"][0]["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["id"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(ids).join(" "),
        "accepted completed settled writes-survive reads-are-fresh watches-are-complete state-is-restored \
         objects-are-writable no-needless-restarts capacity-is-kept available orders errors alerts rollback-point reboots-proven nodes-return"
    );
    assert!(folder.text("junit.xml").unwrap().contains("[upheaval] Check orders"));
    assert!(
        bench.sim.truth().leftovers.iter().all(|it| it.kind == "Event" || it.kind == "Namespace")
    );
}

#[tokio::test(start_paused = true)]
async fn restored_names_what_is_lost_or_changed_and_stores_no_secret() {
    for rolls_back in [true, false] {
        let (bench, folder) = (
            Bench::new(&[UPGRADE, BOTH, if rolls_back { AT_THE_END } else { "" }].concat()).await,
            Memory::default(),
        );
        for name in ["changed", "lost"] {
            admin(
                &bench,
                "POST",
                SECRETS,
                json!({"metadata": {"name": name}, "data": {"password": "aHVudGVyMg=="}}),
            )
            .await;
        }
        let process = bench.start(&folder);
        process.until(|run| run.phase() == Phase::Upgrading).await;
        admin(
            &bench,
            MERGE,
            &format!("{SECRETS}/changed"),
            json!({"data": {"password": "b3RoZXI="}}),
        )
        .await;
        admin(&bench, "DELETE", &format!("{SECRETS}/lost"), json!({})).await;
        admin(&bench, "POST", SECRETS, json!({"metadata": {"name": "new"}})).await;
        let run = process.run().await;
        let changed =
            if rolls_back { "Secret/shop/changed differs in data.password; " } else { "" };
        assert_eq!(
            result(&run, "state-is-restored"),
            (Verdict::Fail, &*format!("{changed}Secret/shop/lost is lost"))
        );
        assert!(run.rounds[0].notes.iter().any(|it| it.ends_with(": Secret/shop/new")));
        let packed = folder.bytes(".checks/restored.json.gz").unwrap();
        let record = std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
        assert!(record.contains("data.password") && !record.contains("aHVudGVyMg"));
    }
}

#[tokio::test(start_paused = true)]
async fn what_changes_by_itself_or_is_ignored_fails_nothing() {
    let checks = "checks: [{kind: restored, namespaces: [shop], ignore: [{kind: ConfigMap, name: settings}]}]";
    let bench = Bench::new(&[UPGRADE, AT_THE_END, checks].concat()).await;
    let owned = json!({"metadata": {"name": "owned", "ownerReferences": [{"kind": "Certificate", "controller": true}]}});
    let account = json!([{"kind": "ServiceAccount"}]);
    let pull = json!({"metadata": {"name": "pull", "ownerReferences": account}, "type": "kubernetes.io/dockercfg"});
    let adoption = json!({"metadata": {"ownerReferences": owned["metadata"]["ownerReferences"]}});
    for secret in [owned, pull, json!({"metadata": {"name": "adopted"}})] {
        admin(&bench, "POST", SECRETS, secret).await;
    }
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Upgrading).await;
    admin(&bench, "DELETE", SETTINGS, json!({})).await;
    admin(&bench, MERGE, &format!("{SECRETS}/owned"), json!({"data": {"key": "e30="}})).await;
    admin(&bench, MERGE, &format!("{SECRETS}/pull"), json!({"data": {".dockercfg": "e30="}})).await;
    admin(&bench, MERGE, &format!("{SECRETS}/adopted"), adoption).await;
    let run = process.run().await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
}

#[tokio::test(start_paused = true)]
async fn a_resume_judges_what_went_before_by_the_folder_or_the_cluster_and_with_neither_is_inconclusive()
 {
    for (has_folder, has_copy) in [(true, false), (false, true), (false, false)] {
        let (bench, folder) =
            (Bench::new(&[UPGRADE, AT_THE_END, BOTH].concat()).await, Memory::default());
        let process = bench.start(&folder);
        process.until(|run| run.phase() == Phase::Upgrading).await;
        sleep(Duration::from_secs(5)).await;
        drop(process);
        admin(&bench, "DELETE", SETTINGS, json!({})).await;
        admin(
            &bench,
            "DELETE",
            "/api/v1/namespaces/upheaval/configmaps/upheaval-register-0",
            json!({}),
        )
        .await;
        for record in ["consistency", "restored"].iter().filter(|_| !has_copy) {
            let piece =
                format!("/api/v1/namespaces/upheaval/configmaps/upheaval-record-{record}-0");
            admin(&bench, "DELETE", &piece, json!({})).await;
        }
        let run = bench.start(&if has_folder { folder } else { Memory::default() }).run().await;
        let expected = if has_folder || has_copy { Verdict::Fail } else { Verdict::Inconclusive };
        assert_eq!(
            ["writes-survive", "state-is-restored"].map(|id| result(&run, id).0),
            [expected; 2]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_bystander_that_is_unavailable_past_its_budget_brings_the_rollback_on() {
    let rest = "rollback: {onBudgetBreach: true}\nchecks: [{kind: available, namespaces: [shop], budget: 2s}]";
    let bench = Bench::new(&[UPGRADE, rest].concat()).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Upgrading).await;
    admin(&bench, "DELETE", BYSTANDER, json!({})).await;
    let run = process.run().await;
    assert!(
        matches!(result(&run, "available"), (Verdict::Fail, message) if message.contains("Deployment/shop/bystander is gone"))
    );
    assert_eq!(run.rounds[0].rollback().unwrap().1.cause, RollbackCause::Budget);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_wait_for_the_last_listing_and_is_compared_itself() {
    let checks =
        "checks: [{kind: available, namespaces: [shop]}, {kind: restored, namespaces: [shop]}]";
    let bench = Bench::new(&[UPGRADE, "rollback: {onBudgetBreach: true}\n", checks].concat()).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Upgrading).await;
    admin(&bench, MERGE, SETTINGS, json!({"data": {"greeting": "bye"}})).await;
    bench.sim.fail_next(RequestFailure::Silence, "list", "/api/v1/secrets");
    process.until(|run| run.rounds[0].legs[0].as_request().unwrap().settled_at().is_some()).await;
    let broken = bench.sim.now();
    admin(&bench, "DELETE", BYSTANDER, json!({})).await;
    let run = process.run().await;
    assert!(
        run.rounds[0].legs[1].as_request().unwrap().request.requested_at
            < broken + Duration::from_secs(2)
    );
    assert!(result(&run, "state-is-restored").1.contains("settings differs in data.greeting"));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_a_second_upgrade_follows_is_compared_too() {
    let drill = "upgrade: {to: [4.20.2, 4.20.3], settle: 10s}\nrollback: {at: 5%}\nchecks: [{kind: restored, namespaces: [shop]}]";
    let bench = Bench::new(drill).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.phase() == Phase::Upgrading).await;
    admin(&bench, MERGE, SETTINGS, json!({"data": {"greeting": "bye"}})).await;
    let run = process.run().await;
    assert_eq!(
        result(&run, "state-is-restored"),
        (Verdict::Fail, "ConfigMap/shop/settings differs in data.greeting")
    );
}

#[tokio::test(start_paused = true)]
async fn a_briefly_broken_watch_is_unobserved_time_only_if_something_changed_in_it() {
    for (changes, expected) in [(false, Verdict::Pass), (true, Verdict::Inconclusive)] {
        let bench =
            Bench::new(&[UPGRADE, "checks: [{kind: available, namespaces: [shop]}]"].concat())
                .await;
        let process = bench.start(&Memory::default());
        process.until(|run| run.phase() == Phase::Upgrading).await;
        bench.sim.outage(Duration::from_secs(3), false);
        sleep(Duration::from_millis(3010)).await;
        if changes {
            admin(&bench, MERGE, BYSTANDER, json!({"metadata": {"labels": {"a": "b"}}})).await;
        }
        assert_eq!(result(&*process.run().await, "available").0, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_crashing_pods_last_words_outlive_the_rollback_that_removes_it() {
    let (drill, folder) =
        (UPGRADE.replace("app:2", "app:crash") + "  onFailure: rollback\n", Memory::default());
    let bench = Bench::new(&drill).await;
    let run = bench.start(&folder).run().await;
    assert!(
        bench.sim.truth().state.converged
            && upheaval::report::summary(&run, upheaval::report::Detail::Full)
                .contains("cannot open the database")
    );
    assert!(folder.text("evidence/round-1/failure.txt").unwrap().contains(CRASH_MESSAGE));
    assert!(
        folder
            .text("report.html")
            .unwrap()
            .contains("href=\"./evidence/round-1/Deployment.shop.web.yaml\"")
    );
}

#[tokio::test(start_paused = true)]
async fn a_check_that_could_never_pass_is_refused_by_the_preflight() {
    for (check, words) in [
        ("{kind: restored, namespaces: [shop, absent]}", "namespace absent does not exist"),
        ("{kind: available, namespaces: [shop]}", "is being upgraded or has no pods"),
        ("{kind: available, namespaces: [shop, shopp]}", "namespace shopp has no workload"),
    ] {
        let bench = Bench::with(&format!("{UPGRADE}checks: [{check}]"), |setup| {
            (setup.namespaces, setup.bystanders) = <_>::default()
        })
        .await;
        let refusal = bench.start(&Memory::default()).refusal().await;
        assert!(refusal.contains(words) && bench.sim.truth().writes.is_empty(), "{refusal}");
    }
}

#[test]
fn each_slip_in_a_check_is_refused() {
    for (rest, words) in [
        ("checks: {kind: consistency}", "expected a list"),
        ("checks: [consistency]", "expected a mapping"),
        ("checks: [{name: a}]", "`kind` is missing"),
        ("checks: [{kind: consistent}]", "did you mean `consistency`?"),
        ("checks: [{kind: consistency, namespaces: [a]}]", "unknown key"),
        ("checks: [{kind: consistency}, {kind: consistency}]", "already called `writes-survive`"),
        ("checks: [{kind: restored, namespaces: []}]", "the list is empty"),
        (
            "checks: [{kind: restored, ignore: [{kind: A, fields: ['a, b']}]}]",
            "is not the path of a field",
        ),
        ("checks: [{kind: writable, ignore: [{kind: A, fields: [a]}]}]", "unknown key"),
        ("skipChecks: [restore]", "did you mean `restored`?"),
        ("skipChecks: [available]", "undisturbed"),
        ("skipChecks: restored\nchecks: [{kind: restored}]", "`skipChecks` names `restored` too"),
        (
            "checks: [{kind: command, name: capacity-is-kept, run: [a]}]",
            "as a result of `undisturbed` is",
        ),
        (
            "checks: [{kind: restored, namespaces: [a], ignore: [{kind: A, nmae: b}]}]",
            "did you mean `name`",
        ),
        ("checks: [{kind: available}]", "names no namespace"),
        ("checks: [{kind: alerts}]", "no Prometheus is named"),
        ("checks: [{kind: command, name: settled, run: [a]}]", "already called `settled`"),
        ("checks: [{kind: command, name: a, run: [a], when: before}]", "judge nothing"),
        (
            "checks: [{kind: command, name: a, run: [a], when: after, sameOutput: true}]",
            "nothing to compare",
        ),
        (
            "checks: [{kind: command, name: a, run: [a]}]\nrollback: {onBudgetBreach: true}",
            "no listed check runs during",
        ),
    ] {
        let message =
            crate::harness::parse(&format!("name: test\n{UPGRADE}{rest}")).unwrap_err().to_string();
        assert!(message.contains(words), "{words:?} is not in: {message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_skipped_check_gives_no_result_and_the_verdicts_first_lines_say_so() {
    let (bench, folder) = (
        Bench::new(&[UPGRADE, "skipChecks: [writable, consistency]"].concat()).await,
        Memory::default(),
    );
    let run = bench.start(&folder).run().await;
    let round = &folder.report()["rounds"][0];
    let skipped = ["consistency", "writable"]
        .map(|kind| format!("{kind}: anything, as `skipChecks` names it"));
    assert_eq!(round["notChecked"], json!(skipped));
    let ids = Vec::from_iter(run.rounds[0].checks.iter().map(|check| check.kind.id())).join(" ");
    assert_eq!(
        ids,
        "accepted completed settled state-is-restored no-needless-restarts capacity-is-kept"
    );
    let summary = upheaval::report::summary(&run, upheaval::report::Detail::Brief);
    assert!(summary.lines().nth(2).unwrap().contains(&skipped[0]), "{summary}");
}

#[tokio::test(start_paused = true)]
async fn in_a_large_cluster_writable_samples_and_says_so_and_a_resume_reads_its_record_from_many_pieces()
 {
    let bench = Bench::new(&[UPGRADE, AT_THE_END, "skipChecks: [consistency]"].concat()).await;
    for index in 0..1100 {
        let data = serde_json::Map::from_iter(
            (0..120).map(|key| (format!("k{key}"), format!("{index}-{key}").into())),
        );
        let map = json!({"metadata": {"name": format!("map-{index}")}, "data": data});
        admin(&bench, "POST", "/api/v1/namespaces/shop/configmaps", map).await;
    }
    bench.start(&Memory::default()).until(|run| run.phase() == Phase::Upgrading).await;
    admin(
        &bench,
        "GET",
        "/api/v1/namespaces/upheaval/configmaps/upheaval-record-restored-1",
        Value::Null,
    )
    .await;
    admin(
        &bench,
        MERGE,
        "/api/v1/namespaces/shop/configmaps/map-777",
        json!({"data": {"k7": null}}),
    )
    .await;
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!(
        result(&run, "state-is-restored"),
        (Verdict::Fail, "ConfigMap/shop/map-777 differs in data.k7")
    );
    let sampled = "The sample of 1000 has every kind and every shape";
    assert!(
        run.rounds[0].not_checked.iter().any(|what| what.ends_with(sampled)),
        "{:?}",
        run.rounds[0].not_checked
    );
}
