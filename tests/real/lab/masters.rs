//! Three masters of a test's own.

use std::ops::Deref;
use std::sync::Mutex;

use upheaval::sim::actors::world::Actor;

use super::{Cluster, ControlPlane};

pub const MASTERS: [&str; 3] = ["master-0", "master-1", "master-2"];
pub const MASTERS_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/masters.sh");

/// They stop when this is dropped.
pub struct Masters(Cluster);

impl Masters {
    /// With the lab's own drill as drill.yaml.
    pub fn start(options: &[&str]) -> Self {
        let server =
            &*Box::leak(Box::new(Mutex::new(ControlPlane::start_by(MASTERS_SCRIPT, options))));
        let cluster = Cluster::on(server.lock().unwrap(), options.contains(&"--crds"));
        cluster.drill(&[&cluster.server.read("drill.yaml")]);
        Self(cluster)
    }

    pub fn with_operators(mut self) -> Self {
        self.0.populate(&[Actor::VersionOperator], |setup| setup.pace = 0.002);
        self
    }
}

impl Deref for Masters {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Drop for Masters {
    fn drop(&mut self) {
        self.0.server.stop();
    }
}
