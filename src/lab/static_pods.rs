//! Keeps a master's processes running, as a kubelet keeps its static pods.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::api::{LabApi, now};
use super::cluster::Cluster;
use super::command_line::command_line;
use super::folder::{last_words, write_private};
use super::node::{Node, NodeState, Power};
use super::process::{Process, tied_command};
use super::{LabResult, cannot};
use crate::config::ControlPlaneProcess::{self, Etcd, KubeApiserver};

const STOP_GRACE: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than an election of etcd's leader, during which every check fails.
const UNREADY_AFTER: Duration = Duration::from_secs(7);
/// An API server exits if its first writes are slow, as on a busy machine, and gets further each time.
const CRASHES_TO_GIVE_UP: u32 = 4;

/// The process beside it that it cannot start without.
fn dependency(process: ControlPlaneProcess) -> Option<ControlPlaneProcess> {
    match process {
        Etcd => None,
        KubeApiserver => Some(Etcd),
        _ => Some(KubeApiserver),
    }
}

pub async fn keep_running(cluster: &Cluster, node: &Node, process: ControlPlaneProcess) {
    loop {
        node.until(|state| {
            state.kubelet_runs()
                && !state.process(process).is_disabled
                && dependency(process).is_none_or(|other| state.process(other).answers)
        })
        .await;
        let has_crashed = run_once(cluster, node, process).await.unwrap_or_else(|error| {
            tracing::error!("{error}");
            true
        });
        node.update_process(process, |state| {
            state.pid = None;
            state.answers = false;
            state.is_ready = false;
            state.crashes = if has_crashed { state.crashes.saturating_add(1) } else { 0 };
        });
        sleep(Duration::from_secs(node.state().process(process).crashes.min(5).into())).await;
    }
}

/// Returns whether it ended without being asked to.
async fn run_once(cluster: &Cluster, node: &Node, process: ControlPlaneProcess) -> LabResult<bool> {
    let name = process.name();
    let is_upgraded = node.state().process(process).wants_upgraded;
    let health = cluster.connect_to(node, process)?;
    let words = command_line(cluster, node, process, is_upgraded);
    let mut command = tied_command(&words[0]);
    command.args(&words[1..]).current_dir(cluster.folder.private()).env_clear();
    // Before 3.5, etcd runs on Arm only if this is set.
    command.envs(cfg!(target_arch = "aarch64").then_some(("ETCD_UNSUPPORTED_ARCH", "arm64")));
    let mut child = Process::spawn(&mut command, &cluster.folder.log(&[&node.name, name]))
        .map_err(cannot(format!("start {name}")))?;
    let file = |ending: &str| cluster.folder.node(&node.name).join(format!("{name}.{ending}"));
    write_private(&file("pid"), format!("{}\n", child.pid.as_raw_pid()))?;
    write_private(&file("url"), cluster.addresses.url(node.address, process) + "\n")?;
    node.update_process(process, |state| {
        state.pid = Some(child.pid);
        state.is_upgraded = is_upgraded;
        state.started_at = now();
        state.starts = state.starts.saturating_add(1);
    });
    tracing::info!("started {name} on {}", node.name);

    let must_die =
        |state: &NodeState| state.power == Power::Off || state.process(process).is_disabled;
    let must_stop = |state: &NodeState| {
        // An API server that has lost its etcd takes long to exit.
        let is_needed = process == Etcd && state.process(KubeApiserver).pid.is_some();
        must_die(state)
            || state.power == Power::ShuttingDown && !is_needed
            || state.kubelet_runs() && state.process(process).wants_upgraded != is_upgraded
    };
    tokio::select! {
        code = child.wait() => {
            tracing::warn!("{name} on {} exited with {code}", node.name);
            return Ok(true);
        }
        () = node.until(must_stop) => {}
        () = keep_probing(&health, node, process) => {}
    }
    node.update_process(process, |state| (state.answers, state.is_ready) = (false, false));
    tokio::select! {
        biased;
        () = node.until(must_die) => {}
        _ = child.terminate(STOP_GRACE) => {}
    }
    child.kill().await;
    Ok(false)
}

async fn keep_probing(health: &LabApi, node: &Node, process: ControlPlaneProcess) {
    let path = match process {
        Etcd => "/health",
        KubeApiserver => "/readyz",
        _ => "/healthz",
    };
    let mut last_answer = None;
    loop {
        let answers = health.answers(path, PROBE_TIMEOUT).await;
        if answers {
            last_answer = Some(Instant::now());
        }
        node.update_process(process, |state| {
            state.answers = answers;
            state.is_ready = last_answer.is_some_and(|time| time.elapsed() < UNREADY_AFTER);
            if answers {
                state.crashes = 0;
            }
        });
        sleep(Duration::from_millis(if answers { 1000 } else { 150 })).await;
    }
}

/// Whether all of a master's processes answer, on the release that they should run. It is an error if
/// one of them keeps crashing with no fault to blame.
pub fn is_serving(cluster: &Cluster, node: &Node) -> LabResult<bool> {
    let state = node.state();
    let mut processes = state.processes.iter();
    let crashing = processes.find(|(_, process)| {
        process.crashes >= CRASHES_TO_GIVE_UP && process.is_upgraded == process.wants_upgraded
    });
    if let Some((process, state)) = crashing
        && !cluster.is_a_master_faulted()
    {
        let name = process.name();
        let version = &cluster.spec.master_release(state.is_upgraded).build_of(*process).version;
        let words = last_words(&cluster.folder.log(&[&node.name, name]));
        return Err(format!("{name} {version} keeps exiting on {}: {words}", node.name));
    }
    let mut processes = state.processes.values();
    Ok(!state.is_faulted()
        && processes
            .all(|process| process.answers && process.is_upgraded == process.wants_upgraded))
}
