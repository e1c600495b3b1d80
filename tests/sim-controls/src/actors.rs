//! The simulator's actors, run against a real API server.

use std::sync::Arc;

use crate::hooks::TestHooks;
use crate::recorder;
use crate::truth::{Reboot, State};
use upheaval::sim::actors::start;
use upheaval::sim::actors::world::{Actor, World};
use upheaval::sim::clock::SimClock;
use upheaval::sim::hooks::RebootCause;
use upheaval::sim::setup::Setup;

/// They stop when this is dropped.
pub struct Actors(start::Actors, Arc<TestHooks>);

impl Actors {
    /// `setup.start` must be the real time.
    pub async fn start(client: kube::Client, setup: Setup, actors: &[Actor]) -> Self {
        let hooks = Arc::new(TestHooks::recording());
        let world = World::new(
            SimClock::starting_at(setup.start),
            client,
            Arc::new(setup),
            actors,
            hooks.clone(),
        );
        Self(start::Actors::start(world).await, hooks)
    }

    pub fn power_cycle(&self, node: &str, graceful: bool) {
        self.0.world.reboot(node, RebootCause::Command, graceful, None);
    }

    pub fn reboots(&self) -> Vec<Reboot> {
        self.1.recorder.iter().flat_map(|recorder| recorder.truth.lock().reboots.clone()).collect()
    }

    pub fn state(&self) -> State {
        recorder::state(&self.0.world)
    }

    /// The actors' writes that the server refused for good.
    pub fn refused_writes(&self) -> Vec<String> {
        self.0.world.refused_writes.lock().iter().cloned().collect()
    }
}
