//! `canaries` on the simulated cluster, and the files that it reads.

use serde_json::{Value, json};
use tempfile::TempDir;
use upheaval::cluster::objects::Collection;
use upheaval::journal::{CheckId, Phase, Verdict};

use crate::harness::{Bench, Memory, parse};
use crate::shorthand::*;

const SETTINGS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: theirs}\ndata: {size: large}\n";
const HOLD: &str = "rollback: {at: 100%, hold: 30s}\n";

fn check_with(folder: &TempDir, manifests: &str) -> String {
    let path = folder.path().join("manifests.yaml");
    std::fs::write(&path, manifests).unwrap();
    format!("checks: [{{kind: canaries, manifests: [{}]}}]\n", path.display())
}

fn canaries() -> Collection {
    Collection::CONFIG_MAPS.within("upheaval-canaries")
}

async fn oldest_canary(bench: &Bench) -> String {
    let list = meddle(bench, canaries().list(<_>::default())).await;
    let names = list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["metadata"]["name"].as_str().unwrap());
    names.min_by_key(|name| (name.len(), *name)).unwrap().to_owned()
}

fn canary_message(run: &upheaval::journal::Run) -> &str {
    message(run, CheckId::Listed("canaries-survive".into()))
}

#[tokio::test(start_paused = true)]
async fn canaries_come_and_go_through_each_round_and_leave_no_namespace() {
    let folder = TempDir::new().unwrap();
    let body =
        format!("{APP}{HOLD}{}repeat: {{times: 2, pause: 1m}}", check_with(&folder, SETTINGS));
    let (bench, run) = drilled(&body).await;
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    assert!(canary_message(&run).contains("canaries are as they were sent"));
    let truth = bench.sim.truth();
    for verb in ["create", "patch", "delete"] {
        let own = truth
            .writes
            .iter()
            .filter(|write| write.verb == verb && write.path.contains("/upheaval-canaries/"));
        assert!(own.count() > 40, "{verb}");
    }
    assert!(!truth.leftovers.iter().any(|left| left.name == "upheaval-canaries"));
    assert!(!run.rounds[1].notes.concat().contains("canaries"), "{:?}", run.rounds[1].notes);
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_is_lost_or_changed_fails_also_after_a_resume_without_the_folder() {
    let damages = [
        (Value::Null, "is lost"),
        (json!({"data": {"size": "small"}}), "no longer has what was sent in data.size"),
    ];
    for (damage, words) in damages {
        let folder = TempDir::new().unwrap();
        let bench = Bench::new(&format!("{APP}{HOLD}{}", check_with(&folder, SETTINGS))).await;
        let first = bench.start(&Memory::default());
        first.until(|run| run.phase() == Phase::Holding).await;
        drop(first);
        let name = oldest_canary(&bench).await;
        meddle(
            &bench,
            if damage.is_null() {
                canaries().delete(&name)
            } else {
                canaries().merge(&name, &damage)
            },
        )
        .await;
        let run = bench.start(&Memory::default()).run().await;
        let expected = format!(
            "after the hold: {name} (a copy of ConfigMap/settings, made before the upgrade) {words}"
        );
        assert_eq!(canary_message(&run), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_takes_none_of_our_own_deletions_for_a_loss() {
    let folder = TempDir::new().unwrap();
    let bench = Bench::new(&format!("{APP}{HOLD}{}", check_with(&folder, SETTINGS))).await;
    let first = bench.start(&Memory::default());
    first.until(|run| run.phase() == Phase::RollingBack).await;
    drop(first);
    assert_passed(&*bench.start(&Memory::default()).run().await, &bench.sim);
}

#[tokio::test(start_paused = true)]
async fn a_manifest_that_no_version_takes_is_inconclusive() {
    let folder = TempDir::new().unwrap();
    let slip = format!("{SETTINGS}---\n{}", SETTINGS.replace("ConfigMap", "Configmap"));
    let (_, run) = drilled(&format!("{APP}{HOLD}{}", check_with(&folder, &slip))).await;
    assert_ended(
        &run,
        Verdict::Inconclusive,
        "no version accepted the manifest: Configmap/settings",
    );
}

#[tokio::test(start_paused = true)]
async fn a_namespace_of_that_name_that_someone_else_has_made_is_left_alone() {
    let bench = Bench::new(&format!("{APP}checks: [{{kind: canaries}}]")).await;
    meddle(
        &bench,
        Collection::NAMESPACES.create(&json!({"metadata": {"name": "upheaval-canaries"}})),
    )
    .await;
    assert!(bench.start(&Memory::default()).refusal().await.contains("is not upheaval's"));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_no_label_could_hold_gives_canaries_plain_names() {
    let folder = TempDir::new().unwrap();
    let odd = SETTINGS.replace("name: settings", "name: 'system:Odd Name'");
    let bench = Bench::new(&format!("{APP}{HOLD}{}", check_with(&folder, &odd))).await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    assert!(oldest_canary(&bench).await.starts_with("system-odd-name-"));
}

#[test]
fn a_bad_manifest_is_refused_with_its_file_and_its_fix() {
    let many = String::from_iter(
        (0..201)
            .map(|number| format!("---\n{}", SETTINGS.replace("settings", &format!("s{number}")))),
    );
    for (text, words) in [
        ("# nothing\n", "holds no object"),
        ("kind: ConfigMap\nmetadata: {name: a}\n", "has no `apiVersion`"),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata: [a]\n", "has no `metadata.name`"),
        ("NAME READY\n", "has no `apiVersion`"),
        ("a: [\n", "manifests.yaml:"),
        (&format!("{SETTINGS}---\n{SETTINGS}"), "ConfigMap/settings is there twice"),
        (&many, "more than 200"),
    ] {
        let folder = TempDir::new().unwrap();
        let message = parse(&format!("name: test\n{APP}{}", check_with(&folder, text)))
            .unwrap_err()
            .to_string();
        assert!(message.contains(words) && message.contains("checks[0].manifests[0]"), "{message}");
    }
}
