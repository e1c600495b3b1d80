//! A simulated cluster that a test can disturb, and ask what really happened.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::hooks::TestHooks;
use crate::mishap::{self, Mishap};
use crate::recorder::{self, Recorder};
use crate::truth::{Truth, Write};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use upheaval::sim::api::store::StaleReplica;
use upheaval::sim::clock::after;
use upheaval::sim::hooks::RebootCause;
use upheaval::sim::request_failures::RequestFailure;
use upheaval::sim::setup::Setup;
use upheaval::sim::{Simulator, transport};

/// The cluster lives until the last clone is dropped.
#[derive(Clone)]
pub struct Sim {
    simulator: Simulator,
    hooks: Arc<TestHooks>,
    /// How far the wall clock of the product's machines is ahead.
    wall_ahead: Arc<Mutex<SignedDuration>>,
    _tasks: Arc<JoinSet<()>>,
}

impl Deref for Sim {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.simulator
    }
}

impl Sim {
    pub async fn start(setup: Setup) -> Self {
        Self::with_hooks(setup, TestHooks::recording()).await
    }

    /// It has no `truth`, so it does not grow in an endless run.
    pub async fn start_unrecorded(setup: Setup) -> Self {
        Self::with_hooks(setup, TestHooks::default()).await
    }

    async fn with_hooks(setup: Setup, hooks: TestHooks) -> Self {
        let hooks = Arc::new(hooks);
        let mut tasks = JoinSet::new();
        let simulator = Simulator::start(setup, hooks.clone()).await;
        hooks.cluster.get_or_init(|| Arc::downgrade(&simulator.cluster));
        let world = simulator.cluster.world.clone();
        let shared = hooks.clone();
        tasks.spawn(async move {
            if let Some(recorder) = &shared.recorder {
                recorder.follow_progress(&world).await;
            }
        });
        Self { simulator, hooks, wall_ahead: Arc::default(), _tasks: Arc::new(tasks) }
    }

    fn recorder(&self) -> &Recorder {
        self.hooks.recorder.as_ref().expect("this cluster is not recorded")
    }

    /// The same cluster, for one of several processes that `Truth` and `isolate` are to tell apart.
    pub fn named(&self, name: &str) -> Simulator {
        let mut named = self.simulator.clone();
        named.client_name = name.into();
        named
    }

    /// Reads the wall clock of the machines that run the product.
    pub fn wall_clock(&self) -> impl Fn() -> Timestamp + Send + Sync + use<> {
        let clock = self.cluster.world.clock;
        let ahead = self.wall_ahead.clone();
        move || clock.now() + *ahead.lock()
    }

    /// The cluster's own clock stays as it is.
    pub fn move_wall_clock(&self, by: SignedDuration) {
        *self.wall_ahead.lock() += by;
    }

    /// Meets no fault, and leaves no mark in `Truth`.
    pub fn admin(&self) -> kube::Client {
        transport::admin_client(
            self.cluster.api.clone(),
            self.cluster.world.clock,
            Duration::from_millis(1),
        )
    }

    /// Crashes a node, which stays off for `length`.
    pub fn accident(&self, node: &str, length: Duration) {
        self.cluster.world.reboot(node, RebootCause::Accident, false, Some(length));
    }

    pub fn cause(&self, mishap: &Mishap) {
        mishap::cause(&self.cluster, mishap);
        self.recorder().truth.lock().mishaps.push((self.now(), mishap.clone()));
    }

    /// For a mishap that leaves the cluster's health as it is, so that `Truth` need not have it.
    pub fn cause_unrecorded(&self, mishap: &Mishap) {
        mishap::cause(&self.cluster, mishap);
    }

    /// Takes the API away. Connections that a silent outage catches never speak again.
    pub fn outage(&self, length: Duration, silent: bool) {
        self.cluster.start_outage(length, silent);
    }

    /// A silent outage for the clients of this name alone.
    pub fn isolate(&self, name: &str, length: Duration) {
        self.hooks.controls.lock().isolated.insert(name.into(), after(length));
    }

    /// Answers every request with this status code, until `allow`.
    pub fn deny(&self, code: u16) {
        self.hooks.controls.lock().denial = Some(code);
    }

    /// Takes one permission away from the product.
    pub fn forbid(&self, verb: &str, resource: &str) {
        self.hooks.controls.lock().forbidden.push((verb.into(), resource.into()));
    }

    /// From now on a webhook adds a digest to each image that the product changes in a workload.
    pub fn pin_images(&self) {
        self.hooks.controls.lock().pins_images = true;
    }

    pub fn allow(&self) {
        let mut controls = self.hooks.controls.lock();
        controls.denial = None;
        controls.forbidden.clear();
    }

    /// Every client made so far gets 401 from now on.
    pub fn expire_credentials(&self) {
        self.hooks.controls.lock().credentials += 1;
    }

    /// For `length`, a replica that stopped at the present version answers the reads that allow it.
    pub fn stale_replica(&self, length: Duration) {
        let version = self.cluster.api.store.lock().version;
        self.cluster.network.lock().stale = Some(StaleReplica { version, until: after(length) });
    }

    /// Strikes the next request that has this verb (as RBAC spells it) and `path` in its path.
    pub fn fail_next(&self, fault: RequestFailure, verb: &str, path: &str) {
        self.hooks.controls.lock().planned_faults.push((fault, verb.into(), path.into()));
    }

    /// Returns once the server has taken such a write, and before its reply has arrived.
    pub async fn next_write(&self, wanted: impl Fn(&Write) -> bool) -> Write {
        let Recorder { truth, written } = self.recorder();
        let mut seen = truth.lock().writes.len();
        loop {
            written.notified().await;
            let writes = &truth.lock().writes;
            if let Some(write) = writes.iter().skip(seen).find(|write| wanted(write)) {
                return write.clone();
            }
            seen = writes.len();
        }
    }

    pub fn truth(&self) -> Truth {
        let logs = self.recorder().truth.lock().clone();
        Truth {
            state: recorder::state(&self.cluster.world),
            leftovers: recorder::leftovers(&self.cluster),
            ..logs
        }
    }

    /// The actors' writes that the server refused for good.
    pub fn refused_writes(&self) -> Vec<String> {
        self.cluster.world.refused_writes.lock().iter().cloned().collect()
    }
}
