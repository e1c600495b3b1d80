//! Waits until the controller manager and the scheduler that a leg has started are at work.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::LabResult;
use super::api::{items, text};
use super::cluster::Cluster;
use super::folder::last_words;
use super::node::Node;
use crate::config::ControlPlaneProcess::{self, KubeControllerManager};

const ELECTION_TIMEOUT: Duration = Duration::from_secs(120);
/// An Event can be dropped, so the wait for one ends without an error.
const CONTROLLER_START_TIMEOUT: Duration = Duration::from_secs(30);
/// On a busy machine, a good leader can lose its Lease and exit.
const RESTARTS_TO_GIVE_UP: u32 = 3;
const POLL: Duration = Duration::from_millis(200);

/// A new process is healthy at once, and does nothing until the old leader's Lease has expired. A short
/// stay on its version would be over before that.
pub async fn until_one_leads(
    cluster: &Cluster,
    process: ControlPlaneProcess,
    is_upgraded: bool,
) -> LabResult {
    let Some(path) = lease_path(process, flags_of(cluster, process, is_upgraded)) else {
        return Ok(());
    };
    let mut first_seen = None;
    let mut since = Instant::now();
    while since.elapsed() < ELECTION_TIMEOUT {
        if let Ok(lease) = cluster.api.get(&path).await {
            let renewed = &lease["spec"]["renewTime"];
            if first_seen.get_or_insert_with(|| renewed.clone()) != renewed {
                return Ok(());
            }
        }
        if cluster.is_a_master_faulted() {
            since = Instant::now();
        }
        sleep(POLL).await;
    }
    Err(format!("no {} has taken the lead within 2m", process.name()))
}

/// A new leader takes seconds to start its controllers and fill their caches. A rollback before that
/// would pass with the new controllers untried. Returns whether they were seen to run.
pub async fn until_controllers_run(cluster: &Cluster, is_upgraded: bool) -> LabResult<bool> {
    let lease =
        lease_path(KubeControllerManager, flags_of(cluster, KubeControllerManager, is_upgraded));
    let starts = |master: &Node| master.state().process(KubeControllerManager).starts;
    let all_starts = || Vec::from_iter(cluster.masters().iter().map(starts));
    let (mut known, mut restarts, mut since) = (all_starts(), 0, Instant::now());
    while since.elapsed() < CONTROLLER_START_TIMEOUT {
        if has_node_controller_acted(cluster, lease.as_deref()).await == Some(true) {
            return Ok(true);
        }
        if cluster.is_a_master_faulted() {
            (known, restarts, since) = (all_starts(), 0, Instant::now());
        }
        // One that exits as it starts its controllers is healthy again while it waits for the Lease.
        let mut masters = cluster.masters().iter().zip(&known);
        if let Some((master, _)) = masters.find(|(master, known)| starts(master) != **known) {
            (known, restarts, since) = (all_starts(), restarts + 1, Instant::now());
            if restarts == RESTARTS_TO_GIVE_UP {
                let (name, node) = (KubeControllerManager.name(), &master.name);
                return Err(format!(
                    "{name} keeps exiting on {node} before its controllers run: {}",
                    last_words(&cluster.folder.log(&[node, name]))
                ));
            }
        }
        sleep(POLL).await;
    }
    Ok(false)
}

/// Its first act is an Event for each node.
async fn has_node_controller_acted(cluster: &Cluster, lease: Option<&str>) -> Option<bool> {
    let second = |time: &str| Some(time.parse::<Timestamp>().ok()?.as_second());
    let began = match lease {
        Some(path) => second(text(&cluster.api.get(path).await.ok()?["spec"]["acquireTime"]))?,
        None => {
            let started = |master: &Node| master.state().process(KubeControllerManager).started_at;
            cluster.masters().iter().filter_map(|master| second(&started(master))).max()?
        }
    };
    let path = "/api/v1/namespaces/default/events?fieldSelector=reason%3DRegisteredNode";
    let events = cluster.api.get(path).await.ok()?;
    let mut events = items(&events["items"]).iter();
    Some(events.any(|event| second(text(&event["lastTimestamp"])) >= Some(began)))
}

fn flags_of(cluster: &Cluster, process: ControlPlaneProcess, is_upgraded: bool) -> &[String] {
    cluster.spec.master_release(is_upgraded).flags.get(&process).map_or(&[], Vec::as_slice)
}

/// `None` if the flags switch the election off.
fn lease_path(process: ControlPlaneProcess, flags: &[String]) -> Option<String> {
    let value = |start: &str| flags.iter().rev().find_map(|flag| flag.strip_prefix(start));
    if matches!(value("--leader-elect="), Some("false" | "False" | "FALSE" | "f" | "F" | "0")) {
        return None;
    }
    let namespace = value("--leader-elect-resource-namespace=").unwrap_or("kube-system");
    let name = value("--leader-elect-resource-name=").unwrap_or(process.name());
    Some(format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"))
}
