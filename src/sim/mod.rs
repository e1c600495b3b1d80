//! The built-in cluster: a small API under the real `kube::Client`, and actors that play the rest.
//!
//! It speaks wire JSON and imports nothing from the rest of the crate, so that one mistake cannot
//! pass on both sides. On a current-thread runtime with a paused clock, a seed gives one history.

mod actors;
mod api;
mod clock;
mod faults;
mod json;
mod kinds;
mod mishap;
mod network;
mod setup;
mod transport;
mod truth;
mod weather;
mod witness;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{sync::Notify, task::JoinSet};

use self::{
    actors::World,
    api::{Api, Lag},
    clock::{Clock, after},
    network::{Cut, Network, Trap},
    transport::Dates,
};
pub use self::{
    actors::{Actor, Actors},
    faults::{Fault, Faults},
    mishap::Mishap,
    setup::{Flavour, Payloads, Scenario, Setup, Topology, WorkloadSeed},
    truth::{
        Direction, Leftover, Moment, Origin, Outage, OutageCause, Reboot, RebootCause,
        RebootRequest, Request, State, Truth, Write,
    },
};

/// The cluster lives until the last clone is dropped.
#[derive(Clone)]
pub struct Sim {
    inner: Arc<Inner>,
    name: Arc<str>,
    actors: Arc<Actors>,
    _weather: Arc<JoinSet<()>>,
}

struct Inner {
    setup: Arc<Setup>,
    api: Api,
    world: Arc<World>,
    network: Shared<Network>,
    dates: Dates,
    written: Notify,
    /// How far the wall clock of the product's machines is ahead.
    wall_ahead: Arc<Shared<jiff::SignedDuration>>,
}

impl Inner {
    fn outage(&self, length: Duration, silent: bool) {
        let cut = if silent { Cut::Silent } else { Cut::Reset };
        self.network.lock().cut_every_connection(cut);
        weather::fail_requests(self, length, cut, OutageCause::Injected);
    }

    fn stale_replica(&self, length: Duration) {
        let version = self.api.store.lock().version;
        self.network.lock().stale = Some(Lag { version, until: after(length) });
    }
}

impl Sim {
    /// Returns a healthy cluster. A workload that no server would take is left out, and named in
    /// `complaints`.
    pub async fn start(setup: Setup) -> Sim {
        let (clock, setup) = (Clock::starting_at(setup.start), Arc::new(setup));
        let api = Api::new(setup.clone(), clock);
        let backstage = transport::direct(api.clone(), clock, Duration::ZERO);
        let actors = Actors::start_at(clock, backstage, setup.clone(), &Actor::ALL).await;
        let inner = Arc::new(Inner {
            api,
            world: actors.world.clone(),
            network: Shared::new(Network::new(&setup)),
            dates: Dates::new(clock),
            written: Notify::new(),
            wall_ahead: Arc::default(),
            setup,
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(weather::follow_machines(inner.clone()));
        tasks.spawn(weather::follow_site(inner.clone()));
        if inner.setup.record_truth {
            tasks.spawn(witness::follow_progress(inner.world.clone()));
        }
        if let Some(every) = inner.setup.faults.outage_every {
            tasks.spawn(weather::random_outages(inner.clone(), every));
        }
        if let Some(every) = inner.setup.faults.stale_every {
            tasks.spawn(weather::random_staleness(inner.clone(), every));
        }
        Sim { inner, name: "".into(), actors: Arc::new(actors), _weather: Arc::new(tasks) }
    }

    /// The same cluster, for one of several processes that `Truth` and `isolate` are to tell apart.
    pub fn named(&self, name: &str) -> Sim {
        Sim { name: name.into(), ..self.clone() }
    }

    pub fn now(&self) -> jiff::Timestamp {
        self.inner.world.clock.now()
    }

    /// Reads the wall clock of the machines that run the product.
    pub fn wall_clock(&self) -> impl Fn() -> jiff::Timestamp + Send + Sync + use<> {
        let (clock, ahead) = (self.inner.world.clock, self.inner.wall_ahead.clone());
        move || clock.now().checked_add(*ahead.lock()).unwrap_or(clock.now())
    }

    /// The cluster's own clock stays as it is.
    pub fn move_wall_clock(&self, by: jiff::SignedDuration) {
        let mut ahead = self.inner.wall_ahead.lock();
        *ahead = ahead.saturating_add(by);
    }

    /// A fresh connection pool with fresh credentials, subject to faults.
    pub fn client(&self) -> kube::Client {
        transport::pooled(self.inner.clone(), self.name.clone())
    }

    /// Answers any request with 200 while the application is up, and otherwise with 503. That is
    /// the seeded workloads, or with none the routers.
    pub fn site(&self) -> kube::Client {
        transport::site(self.inner.clone())
    }

    /// Meets no fault, and leaves no mark in `Truth`.
    pub fn admin(&self) -> kube::Client {
        transport::direct(self.inner.api.clone(), self.inner.world.clock, Duration::from_millis(1))
    }

    /// What a reboot command would do.
    pub fn power_cycle(&self, node: &str, graceful: bool) {
        let origin = Origin { by: self.name.clone(), sent: self.now() };
        witness::reboot_requested(&self.inner.world, origin, node, None, graceful);
        self.actors.power_cycle(node, graceful);
    }

    /// Crashes a node, which stays off for `length`.
    pub fn accident(&self, node: &str, length: Duration) {
        self.actors.accident(node, length);
    }

    pub fn cause(&self, mishap: &Mishap) {
        mishap::cause(&self.inner, mishap);
    }

    /// Takes the API away. Connections that a silent outage catches never speak again.
    pub fn outage(&self, length: Duration, silent: bool) {
        self.inner.outage(length, silent);
    }

    /// A silent outage for the clients of this name alone.
    pub fn isolate(&self, name: &str, length: Duration) {
        self.inner.network.lock().isolated.insert(name.into(), after(length));
    }

    /// Answers every request with this status code, until `allow`.
    pub fn deny(&self, code: u16) {
        self.inner.network.lock().denial = Some(code);
    }

    pub fn allow(&self) {
        self.inner.network.lock().denial = None;
    }

    /// Every client made so far gets 401 from now on.
    pub fn expire_credentials(&self) {
        self.inner.network.lock().credentials += 1;
    }

    /// For `length`, new watches and reads at version 0 see the cluster as it is now.
    pub fn stale_replica(&self, length: Duration) {
        self.inner.stale_replica(length);
    }

    /// Strikes the next request that has this verb (as RBAC spells it) and `path` in its path.
    pub fn fail_next(&self, fault: Fault, verb: &str, path: &str) {
        self.inner.network.lock().traps.push(Trap { fault, verb: verb.into(), path: path.into() });
    }

    /// Returns once the server has taken such a write, and before its reply has arrived.
    pub async fn next_write(&self, wanted: impl Fn(&Write) -> bool) -> Write {
        let mut seen = self.inner.world.logs().writes.len();
        loop {
            self.inner.written.notified().await;
            let logs = self.inner.world.logs();
            if let Some(write) = logs.writes.iter().skip(seen).find(|write| wanted(write)) {
                return write.clone();
            }
            seen = logs.writes.len();
        }
    }

    pub fn truth(&self) -> Truth {
        self.with_present(self.inner.world.logs().clone())
    }

    /// Like `truth`, but hands over what has ended and forgets it.
    pub fn drain_truth(&self) -> Truth {
        self.with_present(self.inner.world.logs().drain())
    }

    /// See `Actors::complaints`.
    pub fn complaints(&self) -> Vec<String> {
        self.actors.complaints()
    }

    fn with_present(&self, logs: Truth) -> Truth {
        let (state, leftovers) = (self.actors.state(), witness::leftovers(&self.inner));
        Truth { state, leftovers, ..logs }
    }
}

/// A mutex that a panic elsewhere does not spoil.
#[derive(Default)]
struct Shared<T>(Mutex<T>);

impl<T> Shared<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
