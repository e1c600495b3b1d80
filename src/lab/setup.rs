//! Runs `lab.setup`, and waits for the workloads to be ready.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::api::text;
use super::cluster::Cluster;
use super::folder::last_words;
use super::process::{Process, tied_command};
use super::{LabResult, cannot};
use crate::cluster::kubeconfig::overriding_variables;
use crate::cluster::objects::Collection;
use crate::cluster::{ApiResult, read};
use crate::common::text::join_first;
use crate::config::program_name;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// A workload may be meant never to be ready, so the wait ends once nothing has moved for this long.
const PATIENCE: Duration = Duration::from_secs(45);
const LONGEST_WAIT: Duration = Duration::from_secs(20 * 60);

pub async fn run(cluster: &Cluster, say: impl Fn(String)) -> LabResult {
    for (index, words) in cluster.spec.setup.iter().enumerate() {
        let name = format!("`lab.setup[{index}]` ({})", program_name(words));
        say(format!("running {name}"));
        let Some((program, arguments)) = words.split_first() else { continue };
        let mut command = tied_command(program);
        command.args(arguments).current_dir(&cluster.spec.working_folder);
        for variable in overriding_variables() {
            command.env_remove(variable);
        }
        command.envs(cluster.folder.variables()).env("KUBECONFIG", cluster.folder.kubeconfig());
        let log = cluster.folder.log(&["setup", &index.to_string()]);
        let mut process =
            Process::spawn(&mut command, &log).map_err(cannot(format!("start {name}")))?;
        match timeout(COMMAND_TIMEOUT, process.wait()).await {
            Ok(0) => {}
            Ok(code) => return Err(format!("{name} exited with {code}: {}", last_words(&log))),
            Err(_) => return Err(format!("{name} did not end within 30m: {}", last_words(&log))),
        }
    }
    wait_for_workloads(cluster, say).await;
    Ok(())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    metadata: Value,
    spec: Replicas,
    status: Value,
}

#[derive(Default, Deserialize)]
struct Replicas {
    replicas: Option<u64>,
}

/// Each as its name, and how many of its pods are available.
async fn unready_workloads(cluster: &Cluster) -> ApiResult<Vec<String>> {
    let mut unready = Vec::new();
    for kind in [Collection::DEPLOYMENTS, Collection::STATEFUL_SETS, Collection::DAEMON_SETS] {
        for Workload { metadata, spec, status } in read::list_all(&cluster.api, &kind).await? {
            let count =
                |keys: [&str; 2]| keys.iter().find_map(|key| status[key].as_u64()).unwrap_or(0);
            let wanted = spec.replicas.or(status["desiredNumberScheduled"].as_u64()).unwrap_or(0);
            let available = count(["availableReplicas", "numberAvailable"]);
            let existing = count(["replicas", "currentNumberScheduled"]);
            if status["observedGeneration"] != metadata["generation"]
                || [available, existing] != [wanted; 2]
            {
                let [namespace, name] = ["namespace", "name"].map(|key| text(&metadata[key]));
                unready.push(format!("{}/{namespace}/{name} ({available} of {wanted})", kind.kind));
            }
        }
    }
    Ok(unready)
}

async fn wait_for_workloads(cluster: &Cluster, say: impl Fn(String)) {
    let began = Instant::now();
    let mut last = (Vec::new(), began);
    while last.1.elapsed() < PATIENCE + cluster.spec.pod_start && began.elapsed() < LONGEST_WAIT {
        match unready_workloads(cluster).await {
            Ok(unready) if unready.is_empty() => return,
            Ok(unready) if unready != last.0 => last = (unready, Instant::now()),
            _ => {}
        }
        sleep(Duration::from_millis(300)).await;
    }
    say(format!("these are still not ready: {}", join_first(&last.0, 5, ", ")));
}
