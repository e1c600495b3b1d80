//! The simulated version operator against recordings of the real one.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use sim_controls::Sim;
use tokio::time::sleep;
use upheaval::sim::setup::{Payloads, Scenario, Setup};

use crate::api_checks::get;
use crate::sim_world::{OPERATORS, VERSION, condition, request};

/// In the order of recording: each starts from what the one before left.
const TRACES: [&str; 8] = [
    "refused-unverified",
    "refused-version-mismatch",
    "invalid-unknown-version",
    "rollback-mid-upgrade",
    "upgrade",
    "ignored-version-only-rollback",
    "rollback-after-completion",
    "rollback-at-first-operator",
];

/// All of a ClusterVersion but its times, its images and its running commentary.
fn state(cluster: &Value) -> Value {
    let status = &cluster["status"];
    let history = status["history"].as_array().unwrap().iter();
    let history: Vec<_> = history
        .map(|h| json!([h["version"], h["state"], h["completionTime"].is_string(), h["verified"]]))
        .collect();
    let conditions = ["Available", "Failing", "Progressing", "Upgradeable"];
    let verdicts = ["ReleaseAccepted", "Invalid"].map(|kind| condition(cluster, kind));
    json!({
        "generation": [cluster["metadata"]["generation"], status["observedGeneration"]],
        "desired": status["desired"]["version"],
        "history": history,
        "conditions": conditions.map(|kind| &condition(cluster, kind)["status"]),
        "verdicts": verdicts.map(|verdict| [&verdict["status"], &verdict["reason"]]),
    })
}

/// Samples the simulated cluster until the recorded operators are as far on as `goal`, or for
/// three hours. Returns the last versions seen.
async fn follow(sim: &Sim, states: &mut Vec<Value>, goal: &Value, to_the_end: bool) -> Value {
    let (admin, mut versions) = (sim.admin(), json!({}));
    for step in 0..400 {
        states.push(state(&get(&admin, VERSION).await));
        for name in goal.as_object().unwrap().keys() {
            let operator = get(&admin, &format!("{OPERATORS}/{name}")).await;
            let all = operator["status"]["versions"].as_array().unwrap();
            versions[name] =
                all.iter().find(|v| v["name"] == "operator").unwrap()["version"].clone();
        }
        let mut updated = goal.as_object().unwrap().iter().filter(|(_, v)| *v == "4.20.2");
        if !to_the_end && updated.all(|(name, version)| versions[name] == *version) {
            break;
        }
        sleep(Duration::from_secs(if step < 10 { 1 } else { 30 })).await;
    }
    versions
}

#[tokio::test(start_paused = true)]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
async fn the_version_operator_goes_through_the_recorded_states() {
    let folder = Path::new(&std::env::var_os("UPHEAVAL_TEST_DATA").unwrap()).join("traces");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), TRACES.len(), "a recording is not replayed");
    // The recordings had no update service, no signatures, and operators that never faltered.
    let plain = Setup { spells: 0.0, ..Setup::new(Scenario::Healthy, 1) };
    let sim =
        Sim::start(Setup { releases: Vec::new(), payloads: Payloads::Unsigned, ..plain }).await;
    let first_image = get(&sim.admin(), VERSION).await["status"]["desired"]["image"].clone();

    for name in TRACES {
        let text = fs::read_to_string(folder.join(format!("{name}.jsonl"))).unwrap();
        let (mut recorded, mut simulated) = (Vec::new(), Vec::new());
        let mut last = Value::Null;
        for line in text.lines() {
            let mut line: Value = serde_json::from_str(line).unwrap();
            let Some(wanted) = line.get_mut("request") else {
                recorded.push(state(&line["clusterVersion"]));
                last = line;
                continue;
            };
            follow(&sim, &mut simulated, &last["operatorVersions"], false).await;
            let history = last["clusterVersion"]["status"]["history"].as_array().unwrap();
            if wanted["image"] == history.last().unwrap()["image"] {
                wanted["image"] = first_image.clone();
            }
            request(&sim, wanted.take()).await;
        }
        let versions = follow(&sim, &mut simulated, &last["operatorVersions"], true).await;
        assert_eq!(versions, last["operatorVersions"], "{name}");
        recorded.dedup();
        simulated.dedup();
        if name == "refused-unverified" {
            // The refusal came before the recorder first looked, so the unanswered request is missing.
            simulated.remove(1);
        }
        assert_eq!(simulated, recorded, "{name}");
    }
}
