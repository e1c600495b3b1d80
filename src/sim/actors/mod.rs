//! Everything in a cluster but its API server. The actors reach the API only through a
//! `kube::Client`, so tests can run them against a real one.
//!
//! Each sleeps until something that it cares about changes or one of its timers is due, and then
//! brings its objects into line.

mod controllers;
mod deployments;
mod etcd;
pub(super) mod health;
mod kubelet;
mod machine_config;
mod machines;
mod mirror;
mod node_leases;
mod nodes;
mod operators;
mod pod_status;
mod releases;
pub(super) mod seed;
mod sets;
mod version;
mod world;
mod writes;

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;

pub(super) use self::{
    kubelet::RebootPod,
    machines::{Machine, Role},
    world::{Topic, World},
};
use super::{Reboot, RebootCause, Setup, State, clock::Clock, witness};

/// The last three do nothing unless the flavour is OpenShift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// Machines, with their Nodes and kubelets, and a scheduler.
    Kubelet,
    /// Workloads and disruption budgets. Leave it out only where a real controller manager runs.
    Controllers,
    /// The version operator and the release's operators.
    VersionOperator,
    /// Needs `Kubelet`.
    MachineConfig,
    /// Needs `Kubelet`.
    Etcd,
}

impl Actor {
    pub const ALL: [Actor; 5] =
        [Self::Kubelet, Self::Controllers, Self::VersionOperator, Self::MachineConfig, Self::Etcd];
}

/// The actors stop when this is dropped.
pub struct Actors {
    pub(super) world: Arc<World>,
    _tasks: JoinSet<()>,
}

impl Actors {
    /// Fills an empty cluster, and returns when it is healthy or there is a complaint.
    /// On a real server, `setup.start` must be the real time.
    pub async fn start(client: kube::Client, setup: Setup, cast: &[Actor]) -> Self {
        Self::start_at(Clock::starting_at(setup.start), client, Arc::new(setup), cast).await
    }

    pub(super) async fn start_at(
        clock: Clock,
        client: kube::Client,
        setup: Arc<Setup>,
        cast: &[Actor],
    ) -> Self {
        let world = Arc::new(World::new(clock, client, setup, cast));
        let mut tasks = JoinSet::new();
        let kinds = world.mirrored_kinds();
        for kind in &kinds {
            tasks.spawn(mirror::follow(world.clone(), *kind));
        }
        world.until(|| kinds.iter().all(|kind| world.mirrored_version(*kind) > Some(0))).await;
        seed::plant(&world).await;
        if world.plays(Actor::Kubelet) {
            tasks.spawn(machines::run(world.clone()));
            tasks.spawn(nodes::run(world.clone()));
            tasks.spawn(node_leases::run(world.clone()));
            tasks.spawn(kubelet::run(world.clone()));
        }
        if world.plays(Actor::Controllers) {
            tasks.spawn(controllers::run(world.clone()));
        }
        if world.plays(Actor::VersionOperator) {
            tasks.spawn(operators::run(world.clone()));
            tasks.spawn(version::run(world.clone()));
        }
        if world.plays(Actor::MachineConfig) {
            tasks.spawn(machine_config::run(world.clone()));
        }
        if world.plays(Actor::Etcd) {
            tasks.spawn(etcd::run(world.clone()));
        }
        world.until(|| health::ready(&world) || !world.complaints.lock().is_empty()).await;
        *world.seeded.lock() = true;
        Self { world, _tasks: tasks }
    }

    pub fn power_cycle(&self, node: &str, graceful: bool) {
        self.world.reboot(node, RebootCause::Command, graceful, None);
    }

    /// Crashes a node, which stays off for `length`.
    pub fn accident(&self, node: &str, length: Duration) {
        self.world.reboot(node, RebootCause::Accident, false, Some(length));
    }

    /// See `Mishap::HangMember`.
    pub fn hang_member(&self, node: &str) {
        self.world.hang_member(node);
    }

    pub fn reboots(&self) -> Vec<Reboot> {
        self.world.logs().reboots.clone()
    }

    pub fn state(&self) -> State {
        witness::state(&self.world)
    }

    /// The actors' writes that the server refused for good.
    pub fn complaints(&self) -> Vec<String> {
        self.world.complaints.lock().iter().cloned().collect()
    }
}
