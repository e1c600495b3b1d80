//! What formats 1 and 2 stored still opens and resumes. The samples are never written anew: a later format
//! gets samples of its own.

use std::sync::Arc;

use serde_json::{Value, json};
use sim_controls::Mishap;
use upheaval::cluster::Api;
use upheaval::cluster::objects::OWN_NAMESPACE;
use upheaval::journal::checkpoint;
use upheaval::journal::{FaultOutcome, Run, Verdict};
use upheaval::platforms::openshift::CLUSTER_VERSION;
use upheaval::supervisor::write;

use crate::harness::{Bench, Memory};
use crate::shorthand::{assert_ended, assert_passed};

/// One run, killed in mid-upgrade after its reboot: its drill, what it stored, and its request.
const DRILL: &str = "upgrade: {to: 4.20.2, settle: 10s}
rollback: {at: 50%}
reboots: {mode: force, delay: 1s, max: 1}
";
const JOURNAL: &str = include_str!("../samples/format-1/journal.jsonl");
const CHECKPOINT: &str = include_str!("../samples/format-1/checkpoint.json");
const REQUEST: &str = include_str!("../samples/format-1/request.json");

/// A cluster that is just beginning the samples' upgrade, a minute after they end.
async fn cluster_with(checkpoint: &str) -> Bench {
    let last: Value = serde_json::from_str(JOURNAL.lines().last().unwrap()).unwrap();
    let killed: jiff::Timestamp = last["at"].as_str().unwrap().parse().unwrap();
    let bench = Bench::with(DRILL, |setup| {
        // Another seed gives other UIDs, so the samples' resource versions mean nothing here.
        (setup.seed, setup.work_pace) = (2, 0.25);
        setup.start = killed + jiff::SignedDuration::from_mins(1);
    })
    .await;
    let sim = bench.sim.clone();
    let api = Api::new(Arc::new(move || sim.client()));
    write::ensure_namespace(&api, OWN_NAMESPACE).await.unwrap();
    let map = json!({"metadata": {"name": "upheaval-checkpoint"}, "data": {"checkpoint.json": checkpoint}});
    api.call::<Value>(checkpoint::collection().create(&map)).await.unwrap();
    let request = serde_json::from_str(REQUEST).unwrap();
    api.call::<Value>(CLUSTER_VERSION.collection.merge("version", &request)).await.unwrap();
    bench
}

fn folder_with(journal: &str) -> Memory {
    let folder = Memory::default();
    folder.put("journal.jsonl", journal);
    folder.put(".holder", "p1");
    folder
}

#[tokio::test(start_paused = true)]
async fn a_journal_and_a_checkpoint_of_format_1_each_resume() {
    for (folder, from_checkpoint) in [(folder_with(JOURNAL), false), (Memory::default(), true)] {
        let bench = cluster_with(CHECKPOINT).await;
        let run = bench.start_with(&folder, |it| it.nonce = "later".to_owned()).run().await;
        assert_passed(&run, &bench.sim);
        assert_eq!(run.header.uid, "p1");
        assert_eq!(run.rounds[0].faults[0].outcome(), Some(FaultOutcome::Confirmed));
        let resumed = format!("\"fromCheckpoint\":{from_checkpoint}");
        let journal = folder.text("journal.jsonl").unwrap();
        assert!(
            journal.contains(&resumed) && journal.lines().next().unwrap().contains("\"format\":3")
        );
        assert!(folder.report()["rounds"][0]["notes"].to_string().contains("without an inventory"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_inventory_that_is_taken_on_resuming_is_held_against_what_format_1_kept() {
    let bench = cluster_with(CHECKPOINT).await;
    bench.sim.cause(&Mishap::DeleteNode("master-2".into()));
    let run =
        bench.start_with(&folder_with(JOURNAL), |it| it.nonce = "later".to_owned()).run().await;
    assert_ended(&run, Verdict::Fail, "1 of etcd's voters missing");
}

#[tokio::test(start_paused = true)]
async fn a_newer_format_is_refused_by_name_and_left_as_it_is() {
    let newer = |text: &str| text.replacen("\"format\":1", "\"format\":99", 1);
    let cases = [
        (newer(JOURNAL), CHECKPOINT.to_owned(), "journal.jsonl has format version 99"),
        (
            JOURNAL.to_owned(),
            newer(CHECKPOINT),
            "checkpoint in namespace upheaval has format version 99",
        ),
    ];
    for (journal, checkpoint, words) in cases {
        let (bench, folder) = (cluster_with(&checkpoint).await, folder_with(&journal));
        let refusal = bench.start(&folder).refusal().await;
        assert!(refusal.contains(words), "{refusal}");
        assert_eq!(folder.text("journal.jsonl"), Some(journal));
        assert!(bench.sim.truth().writes.iter().all(|write| write.origin.by.is_empty()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_of_a_later_release_is_refused_as_newer_and_not_as_damage() {
    let later = json!({"seq": 900, "at": "2026-01-05T09:30:00Z", "round": 1, "event": "invented"});
    let journal = format!("{JOURNAL}{later}\n");
    let mut checkpoint: Value = serde_json::from_str(CHECKPOINT).unwrap();
    checkpoint["entries"].as_array_mut().unwrap().push(later);
    for (journal, checkpoint) in
        [(journal, CHECKPOINT.to_owned()), (JOURNAL.to_owned(), checkpoint.to_string())]
    {
        let (bench, folder) = (cluster_with(&checkpoint).await, folder_with(&journal));
        let refusal = bench.start(&folder).refusal().await;
        assert!(
            refusal.contains("(number 900)") && refusal.contains("newer upheaval"),
            "{refusal}"
        );
        assert_eq!(folder.text("journal.jsonl"), Some(journal));
    }
}

/// This fails as soon as a new key is stored with its default, which would stop older runs from resuming.
#[test]
fn a_drill_stores_just_the_settings_that_format_1_stored_for_it() {
    let header: Value = serde_json::from_str(JOURNAL.lines().next().unwrap()).unwrap();
    assert_eq!(json!(crate::harness::drill(DRILL).settings_before_format_3()), header["settings"]);
}

mod format_2 {
    use std::fs;

    use upheaval::cluster::objects::{Collection, MetadataOnly};
    use upheaval::cluster::read;
    use upheaval::journal::storage;
    use upheaval::platforms::openshift::{CLUSTER_OPERATORS, MACHINE_CONFIG_POOLS};
    use upheaval::report::BaselineComparison;

    use super::*;
    use crate::place::{BINARY, isolated};

    /// One run, killed in mid-upgrade after its two faults.
    const DRILL: &str = "upgrade: {to: 4.20.2, settle: 10s}
rollback: {at: 50%}
reboots: {mode: force, delay: 1s, max: 1}
faults: [{kind: freeze, process: kube-scheduler, delay: 1s, duration: 5s, max: 1}]
checks: [{kind: consistency}, {kind: restored, namespaces: [kube-system]}]
";
    const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-2");

    fn sample(name: &str) -> String {
        fs::read_to_string(format!("{SAMPLES}/{name}")).unwrap()
    }

    /// A sample as if it had been stored on this cluster, whose objects have other UIDs.
    async fn sample_on(bench: &Bench, name: &str) -> String {
        let sim = bench.sim.clone();
        let api = Api::new(Arc::new(move || sim.client()));
        let journal = sample(&name.replace("checkpoint.json", "journal.jsonl"));
        let round = journal.lines().find(|line| line.contains("roundStarted")).unwrap();
        let inventory = serde_json::from_str::<Value>(round).unwrap()["inventory"].take();
        let mut uids = std::collections::BTreeMap::new();
        for (kind, source) in [("pool", &MACHINE_CONFIG_POOLS), ("operator", &CLUSTER_OPERATORS)] {
            for live in read::list_all::<MetadataOnly>(&api, &source.collection).await.unwrap() {
                if let Some(uid) = inventory["objects"][kind][&live.metadata.name]["uid"].as_str() {
                    uids.insert(uid, live.metadata.uid);
                }
            }
        }
        // In one pass, since one object's new UID may be another's old one.
        let text = sample(name);
        let parts = text.split('"').map(|part| uids.get(part).map_or(part, String::as_str));
        Vec::from_iter(parts).join("\"")
    }

    /// The samples' own cluster, which is just beginning their upgrade a minute after they end.
    async fn cluster() -> Bench {
        let bench = Bench::with(DRILL, |setup| setup.work_pace = 0.25).await;
        tokio::time::sleep(std::time::Duration::from_secs(80)).await;
        let sim = bench.sim.clone();
        let api = Api::new(Arc::new(move || sim.client()));
        write::ensure_namespace(&api, OWN_NAMESPACE).await.unwrap();
        let mut objects: Vec<Value> = serde_json::from_str(&sample("objects.json")).unwrap();
        let data = json!({"checkpoint.json": sample_on(&bench, "checkpoint.json").await});
        objects.push(
            json!({"kind": "ConfigMap", "metadata": {"name": "upheaval-checkpoint"}, "data": data}),
        );
        for object in objects {
            let kind = if object["kind"] == "Secret" {
                Collection::SECRETS
            } else {
                Collection::CONFIG_MAPS
            };
            api.call::<Value>(kind.within(OWN_NAMESPACE).create(&object)).await.unwrap();
        }
        let request = serde_json::from_str(&sample("request.json")).unwrap();
        api.call::<Value>(CLUSTER_VERSION.collection.merge("version", &request)).await.unwrap();
        bench
    }

    #[tokio::test(start_paused = true)]
    async fn its_folder_resumes_with_what_the_checks_had_noted() {
        let bench = cluster().await;
        let folder = folder_with(&sample_on(&bench, "journal.jsonl").await);
        for name in [".checks/consistency.json", ".checks/restored.json"] {
            folder.put(name, &sample(name));
        }
        let run =
            bench.start_with(&folder, |context| context.nonce = "later".to_owned()).run().await;
        assert_passed(&run, &bench.sim);
        assert_eq!((run.header.uid.as_str(), run.header.format), ("p1", 3));
        let round = &run.rounds[0];
        assert_eq!(round.faults.iter().filter(|fault| fault.is_confirmed()).count(), 2);
        for id in ["writes-survive", "state-is-restored"] {
            assert!(round.checks.iter().any(|check| check.kind.id() == id), "{id}");
        }
        // It goes on without the checks that it did not list.
        assert!(round.checks.iter().all(|check| check.kind.id() != "objects-are-writable"));
    }

    #[tokio::test(start_paused = true)]
    async fn its_record_still_shows_a_change() {
        let bench = cluster().await;
        let folder = folder_with(&sample_on(&bench, "journal.jsonl").await);
        folder.put(".checks/restored.json", &sample(".checks/restored.json"));
        let path = "/api/v1/namespaces/kube-system/configmaps/settings";
        let change = json!({"data": {"greeting": "bye"}});
        crate::api_checks::call(&bench.sim.admin(), crate::api_checks::MERGE, path, change).await;
        let run =
            bench.start_with(&folder, |context| context.nonce = "later".to_owned()).run().await;
        assert_eq!(run.verdict_reason(), "ConfigMap/kube-system/settings differs in data.greeting");
    }

    #[tokio::test(start_paused = true)]
    async fn its_checkpoint_resumes_and_only_the_checks_that_needed_the_folder_are_inconclusive() {
        let bench = cluster().await;
        let later =
            bench.start_with(&Memory::default(), |context| context.nonce = "later".to_owned());
        let run = later.run().await;
        let not_passed = run.rounds[0].checks.iter().filter(|check| check.result != Verdict::Pass);
        assert_eq!(
            Vec::from_iter(not_passed.map(|check| (check.kind.id(), check.result))),
            ["writes-survive", "reads-are-fresh", "watches-are-complete", "state-is-restored"]
                .map(|id| (id.to_owned(), Verdict::Inconclusive))
        );
        assert!(run.header.uid == "p1" && run.rounds[0].rollback().is_some());
    }

    const FAULTS_ALONE: &str = "duration: 2m
settle: 10s
audit: 'off'
reboots: {}
repeat: {times: 1, stopOnFailure: false}
";

    #[test]
    fn its_run_of_faults_alone_opens_whole() {
        let path = format!("{SAMPLES}/faults-alone/journal.jsonl");
        let run = storage::replay_file(path.as_ref()).unwrap().unwrap();
        let round = &run.rounds[0];
        assert_eq!((run.verdict(), round.checks.len()), (Verdict::Pass, 4));
        assert!(round.has_settled() && round.faults[0].is_confirmed());
        assert_eq!(round.faults[0].intent.kind, "reboot");
        let drill = crate::harness::drill(FAULTS_ALONE);
        assert_eq!(drill.settings_before_format_3(), run.header.settings);
    }

    #[tokio::test(start_paused = true)]
    async fn its_run_of_faults_alone_resumes_for_the_rest_of_its_duration() {
        for from_folder in [true, false] {
            let bench = Bench::new(FAULTS_ALONE).await;
            tokio::time::sleep(std::time::Duration::from_secs(30)).await;
            let journal = sample_on(&bench, "faults-alone/journal.jsonl").await;
            let begun =
                Vec::from_iter(journal.lines().take_while(|line| !line.contains("rebootReq")));
            let entries = begun.join(",");
            let stored = format!(r#"{{"format":2,"writer":"sim1","seq":8,"entries":[{entries}]}}"#);
            let api = crate::shorthand::admin(&bench.sim);
            write::ensure_namespace(&api, OWN_NAMESPACE).await.unwrap();
            let map = json!({"metadata": {"name": "upheaval-checkpoint"}, "data": {"checkpoint.json": stored}});
            api.call::<Value>(checkpoint::collection().create(&map)).await.unwrap();
            let folder = if from_folder {
                folder_with(&(begun.join("\n") + "\n"))
            } else {
                Memory::default()
            };
            let resume =
                bench.start_with(&folder, |context| context.simulated = Some("healthy".to_owned()));
            let run = resume.run().await;
            assert_ended(&run, Verdict::Pass, "");
            assert_eq!((run.header.uid.as_str(), run.rounds[0].faults.len()), ("sim1", 1));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn its_run_is_a_baseline_for_the_same_drill() {
        let path = format!("{SAMPLES}/faults-alone/journal.jsonl");
        let old = storage::replay_file(path.as_ref()).unwrap().unwrap();
        let notes = async |drill: &str| {
            let run = Bench::new(drill).await.start(&Memory::default()).run().await;
            BaselineComparison::new(
                &[("old".into(), old.clone())],
                &[("new".into(), Run::clone(&run))],
            )
            .text()
        };
        assert!(!notes(FAULTS_ALONE).await.contains("The drills differ"));
        let forced = FAULTS_ALONE.replace("reboots: {}", "reboots: {mode: force}");
        assert!(notes(&forced).await.contains("The drills differ in reboots.mode."));
    }

    #[tokio::test(start_paused = true)]
    async fn its_run_resumes_a_second_time() {
        let bench = cluster().await;
        let folder = folder_with(&sample_on(&bench, "journal.jsonl").await);
        for name in [".checks/consistency.json", ".checks/restored.json"] {
            folder.put(name, &sample(name));
        }
        let second = bench.start_with(&folder, |context| context.nonce = "second".to_owned());
        second.until(|run| run.rounds[0].rollback().is_some()).await;
        drop(second);
        let run =
            bench.start_with(&folder, |context| context.nonce = "third".to_owned()).run().await;
        assert_passed(&run, &bench.sim);
        assert_eq!(run.header.uid, "p1");
    }

    #[test]
    #[ignore = "needs a release build"]
    fn its_failed_run_and_its_schedule_open_and_its_search_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("failed", "journal.jsonl"),
            ("failed", "schedule.yaml"),
            ("out", "shrink.json"),
            (".", "drill.yaml"),
        ];
        for (place, name) in files {
            fs::create_dir_all(folder.path().join(place)).unwrap();
            fs::write(folder.path().join(place).join(name), sample(&format!("shrink/{name}")))
                .unwrap();
        }
        let words = "shrink drill.yaml --simulate --from failed --out out".split(' ');
        let output = isolated(BINARY).args(words).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let tries = |text: String| {
            serde_json::from_str::<Value>(&text).unwrap()["tries"].as_array().unwrap().clone()
        };
        let before = tries(sample("shrink/shrink.json"));
        let after = tries(fs::read_to_string(folder.path().join("out/shrink.json")).unwrap());
        assert!(after.len() > before.len() && after.starts_with(&before));
    }
}
