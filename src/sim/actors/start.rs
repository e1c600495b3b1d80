//! Starts the actors.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::world::{Actor, World};
use super::{
    controllers, etcd, health, kubelet, leaders, machine_config, machines, nodes, operators, seed,
    upgrader, version, watch_cache,
};
use crate::sim::kinds::Kind;

/// The actors stop when this is dropped.
pub struct Actors {
    pub world: Arc<World>,
    _tasks: JoinSet<()>,
}

impl Actors {
    /// Fills an empty cluster, and returns when it is healthy or a write was refused.
    pub async fn start(world: World) -> Self {
        let world = Arc::new(world);
        let mut tasks = JoinSet::new();
        let kinds = world.watched_kinds();
        for kind in &kinds {
            tasks.spawn(watch_cache::keep_cache_current(world.clone(), *kind));
        }
        let is_listed = |kind: &Kind| world.cached_version(*kind) > Some(0);
        world.wait_until(|| kinds.iter().all(is_listed)).await;
        seed::create_objects(&world).await;
        if world.runs_actor(Actor::Kubelet) {
            tasks.spawn(machines::run(world.clone()));
            tasks.spawn(nodes::run(world.clone()));
            tasks.spawn(nodes::renew_leases(world.clone()));
            tasks.spawn(kubelet::run(world.clone()));
        }
        if !world.setup.leases.is_empty() {
            tasks.spawn(leaders::hold_leases(world.clone()));
        }
        if world.runs_actor(Actor::Controllers) {
            tasks.spawn(controllers::run(world.clone()));
        }
        upgrader::create_objects(&world).await;
        if world.setup.serves_kind(Kind::StandIn) {
            tasks.spawn(upgrader::run_operator(world.clone()));
        }
        if world.runs_actor(Actor::VersionOperator) {
            tasks.spawn(operators::run(world.clone()));
            tasks.spawn(version::run(world.clone()));
        }
        if world.runs_actor(Actor::MachineConfig) {
            tasks.spawn(machine_config::run(world.clone()));
        }
        if world.runs_actor(Actor::Etcd) {
            tasks.spawn(etcd::run(world.clone()));
        }
        let was_refused = || !world.refused_writes.lock().is_empty();
        world.wait_until(|| health::is_ready(&world) || was_refused()).await;
        *world.seeded.lock() = true;
        Self { world, _tasks: tasks }
    }
}
