//! A container's state, and what whatever runs in its place is given.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::lab::api::now;
use crate::lab::cluster::Cluster;
use crate::lab::node::{Node, Power};

/// The exit code of a process that was sent SIGTERM.
pub const TERMINATED: i32 = 128 + 15;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Exit {
    pub code: i32,
    pub message: String,
    pub started_at: String,
    pub finished_at: String,
}

impl Exit {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Phase {
    #[default]
    Creating,
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running {
        since: String,
    },
    Terminated(Exit),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContainerState {
    pub phase: Phase,
    pub is_ready: bool,
    /// Of its current run.
    pub id: u128,
    pub image: String,
    pub restarts: u32,
    pub last_exit: Option<Exit>,
}

/// One run of one container.
pub struct Container<'a> {
    pub cluster: &'static Cluster,
    pub node: &'static Node,
    pub address: Ipv4Addr,
    pub index: usize,
    /// Of all the pod's containers.
    pub states: &'a watch::Sender<Vec<ContainerState>>,
    /// Cancelled when it is to end.
    pub stop: CancellationToken,
    /// Cancelled when a fault kills its process.
    pub killed: CancellationToken,
}

pub fn container_id(id: u128) -> String {
    format!("{id:032x}")
}

impl Container<'_> {
    pub fn update(&self, change: impl FnOnce(&mut ContainerState)) {
        self.states.send_if_modified(|states| {
            let state = &mut states[self.index];
            let before = state.clone();
            change(state);
            *state != before
        });
    }

    pub fn mark_running(&self, is_ready: bool) {
        self.update(|state| {
            (state.phase, state.is_ready) = (Phase::Running { since: now() }, is_ready)
        });
    }

    /// Returns false if it was stopped first.
    pub async fn sleep(&self, time: Duration) -> bool {
        tokio::time::timeout(time, self.stop.cancelled()).await.is_err()
    }

    pub async fn until_power_is_off(&self) {
        self.node.until(|state| state.power == Power::Off).await;
    }
}
