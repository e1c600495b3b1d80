//! Starts a simulated cluster, and hands out clients to it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::actors::start::Actors;
use super::actors::world::{Actor, World};
use super::api::server::Api;
use super::clock::Clock;
use super::cluster::SimCluster;
use super::hooks::{Origin, RebootCause, SimEvent, SimHooks};
use super::network::Network;
use super::programs::Programs;
use super::setup::Setup;
use super::shared::Shared;
use super::{lost_write, outages, transport};
use crate::sim::hooks::Impaired;

/// The cluster lives until the last clone is dropped.
#[derive(Clone)]
pub struct Simulator {
    pub cluster: Arc<SimCluster>,
    /// Tells the clients of several processes apart.
    pub client_name: Arc<str>,
    pub programs: Arc<Programs>,
    _tasks: Arc<(Actors, JoinSet<()>)>,
}

impl Simulator {
    /// Returns a healthy cluster. A workload that the API rejects is left out.
    pub async fn start(setup: Setup, hooks: Arc<dyn SimHooks>) -> Self {
        let (clock, setup) = (Clock::starting_at(setup.start), Arc::new(setup));
        let api = Api::new(setup.clone(), clock);
        let client = transport::direct(api.clone(), clock, Duration::ZERO);
        let world = World::new(clock, client, setup.clone(), &Actor::ALL, hooks);
        let actors = Actors::start(world).await;
        let network = Shared::new(Network::new(&setup));
        let cluster = Arc::new(SimCluster { api, world: actors.world.clone(), network });
        let mut tasks = JoinSet::new();
        tasks.spawn(outages::follow_machines(cluster.clone()));
        tasks.spawn(outages::follow_site(cluster.clone()));
        if setup.loses_writes {
            tasks.spawn(lost_write::forget_writes(cluster.clone()));
        }
        if let Some(every) = setup.faults.outage_every {
            tasks.spawn(outages::random_outages(cluster.clone(), every));
        }
        if let Some(every) = setup.faults.stale_every {
            tasks.spawn(outages::random_staleness(cluster.clone(), every));
        }
        Self {
            cluster,
            client_name: "".into(),
            programs: Arc::default(),
            _tasks: Arc::new((actors, tasks)),
        }
    }

    pub fn now(&self) -> jiff::Timestamp {
        self.cluster.world.clock.now()
    }

    /// A fresh connection pool with fresh credentials, subject to faults.
    pub fn client(&self) -> kube::Client {
        transport::pooled(self.cluster.clone(), self.client_name.clone())
    }

    /// Answers any request with 200 while the application is up, and otherwise with 503. The
    /// application is the seeded workloads, or the routers if there are none.
    pub fn site(&self) -> kube::Client {
        transport::site(self.cluster.clone())
    }

    /// Cuts a node off until it is healed, as a fault's `inject` might.
    pub fn unplug(&self, node: &str) {
        let origin = Origin { by: self.client_name.clone(), sent: self.now() };
        self.cluster.world.announce(SimEvent::FaultCommand { origin, node });
        self.cluster.world.impair(node, Impaired::Everything, None, None);
    }

    pub fn is_unplugged(&self, node: &str) -> bool {
        self.cluster.world.machine(node).is_some_and(|it| it.lacks(Impaired::Everything))
    }

    /// Reboots a node, as a reboot command would.
    pub fn power_cycle(&self, node: &str, graceful: bool) {
        let origin = Origin { by: self.client_name.clone(), sent: self.now() };
        self.cluster.world.announce(SimEvent::RebootCommand { origin, node, graceful });
        self.cluster.world.reboot(node, RebootCause::Command, graceful, None);
    }
}
