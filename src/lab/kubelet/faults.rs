//! Does to the lab's own processes what a fault's script would do to a node, and reports as it would.

use std::time::Duration;

use futures::future::join_all;
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::container::{Container, Exit};
use super::node_status;
use crate::cluster::objects::OWNER_LABEL;
use crate::config::ControlPlaneProcess;
use crate::lab::api::{items, text};
use crate::lab::cluster::Cluster;
use crate::lab::node::{Node, NodeState};
use crate::lab::process::{KILLED, is_stopped, signal};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const LONGEST_ELECTION: Duration = Duration::from_secs(20);
const REFUSED: i32 = 3;

/// The name of the pod's container, and its variables. The script is never read.
#[derive(Debug, Clone, PartialEq)]
pub struct FaultOrder {
    kind: String,
    mode: String,
    /// `None` in a pod that only looks.
    boot_id: Option<String>,
    /// For `kill` with `pods`.
    container_id: Option<String>,
    expires: i64,
    duration: Duration,
    recovery: Duration,
}

/// What the script would have seen.
#[derive(Default)]
struct Sighting {
    /// The first and the last time, in seconds.
    times: Option<[i64; 2]>,
    text: String,
}

fn second() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Sighting {
    fn note(&mut self, text: String) {
        self.times = Some([self.times.map_or_else(second, |[first, _]| first), second()]);
        self.text = text;
    }

    fn report(&self, state: &str, ending: &str) -> Exit {
        let times = self.times.map_or("-".to_owned(), |[first, last]| format!("{first}..{last}"));
        Exit::new(0, format!("{state} {times} {} {}{ending}", second(), self.text))
    }
}

/// A real machine takes longer to boot than etcd takes to elect a leader. One that came back sooner
/// would be down only while no write goes through, so no drill could see it down or upgrade under it.
async fn until_other_masters_serve(cluster: &Cluster, node: &Node) {
    let others = cluster.masters().iter().filter(|master| master.name != node.name);
    let serving = others.filter(|master| !master.state().is_faulted());
    let until_reads = async |master| {
        let Ok(api) = cluster.connect_to(master, ControlPlaneProcess::KubeApiserver) else {
            return;
        };
        // This read needs etcd's quorum.
        while !api.answers("/api/v1/namespaces/default", LOOK_EVERY * 5).await {
            sleep(LOOK_EVERY).await;
        }
    };
    // With quorum lost, they serve only once this node is back.
    let _ = timeout(LONGEST_ELECTION, join_all(serving.map(until_reads))).await;
}

/// Counts as a fault of its node for as long as it lives.
struct Underway(&'static Node);

impl Underway {
    fn begin(node: &'static Node) -> Self {
        node.update(|state| state.faults += 1);
        Self(node)
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        self.0.update(|state| state.faults -= 1);
    }
}

impl FaultOrder {
    pub fn from_pod(pod: &Value) -> Option<Self> {
        let container = &pod["spec"]["containers"][0];
        let variable = |name: &str| {
            let found = items(&container["env"]).iter().find(|variable| variable["name"] == name);
            found.map(|variable| text(&variable["value"]))
        };
        let seconds =
            |name| Duration::from_secs(variable(name).and_then(|n| n.parse().ok()).unwrap_or(0));
        (pod["metadata"]["labels"][OWNER_LABEL.0] == OWNER_LABEL.1).then_some(())?;
        Some(Self {
            kind: text(&container["name"]).to_owned(),
            mode: variable("UPHEAVAL_MODE")?.to_owned(),
            boot_id: variable("UPHEAVAL_BOOT_ID").map(str::to_owned),
            container_id: variable("UPHEAVAL_CONTAINER_ID").map(str::to_owned),
            expires: variable("UPHEAVAL_EXPIRES")?.parse().ok()?,
            duration: seconds("UPHEAVAL_SECONDS"),
            recovery: seconds("UPHEAVAL_RECOVERY"),
        })
    }

    pub async fn run(self, container: &Container<'_>) -> Exit {
        let outcome = self.act(container).await;
        let exit = outcome.unwrap_or_else(|why| Exit::new(REFUSED, format!("refused: {why}")));
        tracing::info!("fault {} on {}: {}", self.kind, container.node.name, exit.message);
        exit
    }

    async fn act(&self, container: &Container<'_>) -> Result<Exit, &'static str> {
        let Some(boot_id) = &self.boot_id else { return self.look(container.node) };
        if container.node.state().boot_id != *boot_id {
            return Err("boot-id");
        }
        if second() > self.expires {
            return Err("expired");
        }
        container.mark_running(false);
        if self.container_id.is_some() {
            return self.kill_container(container.node).await;
        }
        let _underway = Underway::begin(container.node);
        match self.kind.as_str() {
            "reboot" => Ok(self.reboot(container.cluster, container.node).await),
            "freeze" => self.freeze(container).await,
            "kill" => self.kill(container).await,
            "isolate" => Ok(self.isolate(container).await),
            "stop-kubelet" => Ok(self.stop_kubelet(container).await),
            _ => Err("not-permitted"),
        }
    }

    async fn reboot(&self, cluster: &Cluster, node: &Node) -> Exit {
        let is_graceful = self.mode == "graceful";
        let last_report = async {
            if is_graceful && !node.is_master() {
                node_status::report_shutdown(cluster, node).await;
            }
        };
        // The kubelet stops first, or it could report Ready again.
        tokio::join!(biased; node.power_off(is_graceful), last_report);
        if node.is_master() {
            until_other_masters_serve(cluster, node).await;
        }
        node.boot().await;
        Exit::new(KILLED, "the node has rebooted")
    }

    fn look(&self, node: &Node) -> Result<Exit, &'static str> {
        match self.kind.as_str() {
            _ if self.container_id.is_some() => self.choose_container(node).map(drop),
            "freeze" | "kill" => self.choose_process(node).map(drop),
            _ => Ok(()),
        }?;
        Ok(Exit::new(0, "looked"))
    }

    fn choose_container(&self, node: &Node) -> Result<CancellationToken, &'static str> {
        let id = self.container_id.as_deref().unwrap_or_default();
        node.containers.lock().get(id).cloned().ok_or("no-container")
    }

    async fn kill_container(&self, node: &Node) -> Result<Exit, &'static str> {
        self.choose_container(node)?.cancel();
        let mut sighting = Sighting::default();
        sighting.note("its main process was killed".to_owned());
        let has_ended = async {
            while self.choose_container(node).is_ok() {
                sleep(LOOK_EVERY / 10).await;
            }
        };
        Ok(match timeout(self.recovery, has_ended).await {
            Ok(()) => sighting.report("over", ""),
            Err(_) => sighting.report("stuck", ", and had not ended within `recoveryTimeout`"),
        })
    }

    fn choose_process(&self, node: &Node) -> Result<(ControlPlaneProcess, Pid), &'static str> {
        let processes = node.state().processes.into_iter();
        let mut named = processes.filter(|(process, _)| process.name() == self.mode);
        match named.find_map(|(process, state)| Some((process, state.pid?))) {
            None => Err("no-process"),
            Some((_, pid)) if is_stopped(pid) => Err("stopped"),
            Some(found) => Ok(found),
        }
    }

    /// Waits for the fault's time, or for an early end. `in_effect` says what it sees, if it is.
    async fn hold(
        &self,
        container: &Container<'_>,
        unseen: &str,
        in_effect: impl Fn() -> Option<String>,
    ) -> Sighting {
        let mut sighting = Sighting { times: None, text: unseen.to_owned() };
        let began = Instant::now();
        while began.elapsed() < self.duration && container.sleep(LOOK_EVERY).await {
            if let Some(seen) = in_effect() {
                sighting.note(seen);
                container.update(|state| state.is_ready = true);
            }
        }
        sighting
    }

    /// Waits for a process that is not `dead`, and returns its ID.
    async fn until_running(
        &self,
        node: &Node,
        process: ControlPlaneProcess,
        dead: Option<Pid>,
    ) -> Option<i32> {
        let running = async {
            loop {
                match node.state().process(process).pid {
                    Some(pid) if Some(pid) != dead && !is_stopped(pid) => break pid.as_raw_pid(),
                    _ => sleep(LOOK_EVERY).await,
                }
            }
        };
        timeout(self.recovery, running).await.ok()
    }

    async fn freeze(&self, container: &Container<'_>) -> Result<Exit, &'static str> {
        let node = container.node;
        let (process, pid) = self.choose_process(node)?;
        let name = format!("{} (PID {})", self.mode, pid.as_raw_pid());
        // Once it has ended, its ID may be another process's.
        let is_ours = || node.state().process(process).pid == Some(pid);
        signal(pid, Signal::STOP);
        let in_effect =
            || (is_ours() && is_stopped(pid)).then(|| format!("{name} was seen stopped"));
        let sighting =
            self.hold(container, &format!("{name} was never seen stopped"), in_effect).await;
        if is_ours() {
            signal(pid, Signal::CONT);
        }
        Ok(match self.until_running(node, process, None).await {
            Some(pid) => sighting.report("over", &format!(", and then running as PID {pid}")),
            None => sighting.report("stuck", ", and did not run again within `recoveryTimeout`"),
        })
    }

    async fn kill(&self, container: &Container<'_>) -> Result<Exit, &'static str> {
        let (process, pid) = self.choose_process(container.node)?;
        signal(pid, Signal::KILL);
        let mut sighting = Sighting::default();
        sighting.note(format!("{} (PID {}) was killed", self.mode, pid.as_raw_pid()));
        container.update(|state| state.is_ready = true);
        Ok(match self.until_running(container.node, process, Some(pid)).await {
            Some(pid) => sighting.report("over", &format!(", and a new process runs as PID {pid}")),
            None => sighting.report("stuck", ", and no new process ran within `recoveryTimeout`"),
        })
    }

    async fn isolate(&self, container: &Container<'_>) -> Exit {
        let node = container.node;
        node.update(|state| (state.is_isolated, state.stalled_connections) = (true, 0));
        let in_effect = || {
            let stalled = Some(node.state().stalled_connections).filter(|stalled| *stalled > 0)?;
            Some(format!("{stalled} connections between etcd's members were seen to stall"))
        };
        let sighting = self.hold(container, "no connection was seen to stall", in_effect).await;
        node.update(|state| state.is_isolated = false);
        sighting.report("over", ", and the node is connected again")
    }

    async fn stop_kubelet(&self, container: &Container<'_>) -> Exit {
        let node = container.node;
        node.update(|state| state.is_kubelet_stopped = true);
        let is_stopped = |state: NodeState| state.is_kubelet_stopped;
        let in_effect =
            || is_stopped(node.state()).then(|| "the kubelet was seen stopped".to_owned());
        let sighting = self.hold(container, "the kubelet was never seen stopped", in_effect).await;
        node.update(|state| state.is_kubelet_stopped = false);
        sighting.report("over", ", then active")
    }
}
