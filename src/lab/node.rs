//! One machine of the lab. Faults and upgrades change its state, and its tasks follow.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Pid;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::config::ControlPlaneProcess;

/// How long a clean shutdown leaves the pods' programs, at least.
const SHUTDOWN_TIME: Duration = Duration::from_secs(1);
const BOOT_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Power {
    #[default]
    On,
    ShuttingDown,
    Off,
}

/// One of a master's processes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProcessState {
    /// Which release should run, and which was last started.
    pub wants_upgraded: bool,
    pub is_upgraded: bool,
    /// It is killed, and not started, while this is set.
    pub is_disabled: bool,
    pub pid: Option<Pid>,
    pub started_at: String,
    pub starts: u32,
    /// How often it has ended by itself since it was last ready.
    pub crashes: u32,
    /// Whether its last health check passed.
    pub answers: bool,
    /// A pod stays ready through a few failed checks, as in an election.
    pub is_ready: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeState {
    pub power: Power,
    pub boot_id: String,
    pub is_kubelet_stopped: bool,
    pub is_isolated: bool,
    /// How many connections between etcd's members have stalled because this node was isolated.
    pub stalled_connections: u32,
    /// How many faults hold its processes or its network.
    pub faults: u32,
    /// Whether the API has been told of it since the lab began.
    pub is_registered: bool,
    /// Empty on a worker.
    pub processes: BTreeMap<ControlPlaneProcess, ProcessState>,
}

impl NodeState {
    pub fn kubelet_runs(&self) -> bool {
        self.power == Power::On && !self.is_kubelet_stopped
    }

    pub fn is_faulted(&self) -> bool {
        self.power != Power::On || self.faults > 0
    }

    pub fn process(&self, process: ControlPlaneProcess) -> ProcessState {
        self.processes.get(&process).cloned().unwrap_or_default()
    }
}

pub struct Node {
    pub name: String,
    pub address: Ipv4Addr,
    state: watch::Sender<NodeState>,
    /// By the ID of each container that runs here, what kills its process.
    pub containers: Mutex<BTreeMap<String, CancellationToken>>,
}

fn new_boot_id() -> String {
    let digits = format!("{:032x}", rand::random::<u128>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

impl Node {
    pub fn new(name: String, address: Ipv4Addr, processes: &[ControlPlaneProcess]) -> Self {
        let processes = processes.iter().map(|process| (*process, <_>::default())).collect();
        let state = NodeState { boot_id: new_boot_id(), processes, ..NodeState::default() };
        Self { name, address, state: watch::Sender::new(state), containers: Mutex::default() }
    }

    pub fn state(&self) -> NodeState {
        self.state.borrow().clone()
    }

    pub fn is_master(&self) -> bool {
        !self.state.borrow().processes.is_empty()
    }

    pub fn update(&self, change: impl FnOnce(&mut NodeState)) {
        self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            *state != before
        });
    }

    pub fn update_process(
        &self,
        process: ControlPlaneProcess,
        change: impl FnOnce(&mut ProcessState),
    ) {
        self.update(|state| state.processes.get_mut(&process).map_or((), change));
    }

    pub async fn until(&self, holds: impl FnMut(&NodeState) -> bool) {
        // This fails only once the node has been dropped.
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    /// Returns once its processes have ended.
    pub async fn power_off(&self, is_graceful: bool) {
        let has_no_process =
            |state: &NodeState| state.processes.values().all(|process| process.pid.is_none());
        if is_graceful {
            self.update(|state| state.power = Power::ShuttingDown);
            sleep(SHUTDOWN_TIME).await;
            self.until(has_no_process).await;
        }
        self.update(|state| state.power = Power::Off);
        self.until(has_no_process).await;
    }

    pub async fn boot(&self) {
        sleep(BOOT_TIME).await;
        self.update(|state| {
            state.boot_id = new_boot_id();
            state.power = Power::On;
        });
    }
}
