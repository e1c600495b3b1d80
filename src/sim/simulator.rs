//! Starts a simulated cluster, and hands out clients to it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::actors::start::Actors;
use super::actors::world::{Actor, World};
use super::api::server::ApiServer;
use super::clock::SimClock;
use super::cluster::SimCluster;
use super::hooks::{Impaired, Origin, RebootCause, SimEvent, SimHooks};
use super::network::Network;
use super::programs::SimulatedPrograms;
use super::setup::Setup;
use super::{lost_write, outages, transport};

/// The cluster lives until the last clone is dropped.
#[derive(Clone)]
pub struct Simulator {
    pub cluster: Arc<SimCluster>,
    /// Tells the clients of several processes apart.
    pub client_name: Arc<str>,
    pub programs: Arc<SimulatedPrograms>,
    _tasks: Arc<(Actors, JoinSet<()>)>,
}

impl Simulator {
    /// Returns a healthy cluster. A workload that the API rejects is left out.
    pub async fn start(setup: Setup, hooks: Arc<dyn SimHooks>) -> Self {
        let clock = SimClock::starting_at(setup.start);
        let setup = Arc::new(setup);
        let api = ApiServer::new(setup.clone(), clock);
        let client = transport::admin_client(api.clone(), clock, Duration::ZERO);
        let world = World::new(clock, client, setup.clone(), &Actor::ALL, hooks);
        let actors = Actors::start(world).await;
        let network = Mutex::new(Network::new(&setup));
        let cluster = Arc::new(SimCluster { api, world: actors.world.clone(), network });
        let mut tasks = JoinSet::new();
        tasks.spawn(outages::sync_network_with_machines(cluster.clone()));
        tasks.spawn(outages::report_site_outages(cluster.clone()));
        if setup.loses_writes {
            tasks.spawn(lost_write::forget_writes(cluster.clone()));
        }
        if let Some(every) = setup.faults.outage_every {
            tasks.spawn(outages::inject_random_outages(cluster.clone(), every));
        }
        if let Some(every) = setup.faults.stale_every {
            tasks.spawn(outages::inject_stale_replicas(cluster.clone(), every));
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

    /// Identifies an action that this client takes now.
    pub fn origin(&self) -> Origin {
        Origin { by: self.client_name.clone(), sent: self.now() }
    }

    /// A fresh connection pool with fresh credentials, subject to faults.
    pub fn client(&self) -> kube::Client {
        transport::product_client(self.cluster.clone(), self.client_name.clone())
    }

    /// Answers any request with 200 while the application is up, and otherwise with 503. The
    /// application is the seeded workloads, or the routers if there are none.
    pub fn application_client(&self) -> kube::Client {
        transport::site_client(self.cluster.clone())
    }

    /// Cuts a node off until it is healed, as a fault's `inject` might.
    pub fn unplug(&self, node: &str) {
        self.cluster.world.announce(SimEvent::FaultCommand { origin: self.origin(), node });
        self.cluster.world.impair(node, Impaired::Everything, None, None);
    }

    pub fn is_unplugged(&self, node: &str) -> bool {
        let machine = self.cluster.world.machine(node);
        machine.is_some_and(|machine| machine.has_lost(Impaired::Everything))
    }

    /// Reboots a node, as a reboot command would.
    pub fn power_cycle(&self, node: &str, graceful: bool) {
        let origin = self.origin();
        self.cluster.world.announce(SimEvent::RebootCommand { origin, node, graceful });
        self.cluster.world.reboot(node, RebootCause::Command, graceful, None);
    }
}
