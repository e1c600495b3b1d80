//! Puts the built-in cluster in the place of the outside world.

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{
    clock::Clock,
    cluster::{
        Connect, command,
        world::{Endpoint, RebootCommand, World},
    },
    config::{Drill, HttpProbe, Notify, RebootMode, Subject},
    sim::{Flavour, Scenario, Setup, Sim, WorkloadSeed},
};

/// A cluster that has what the drill names.
pub fn setup(drill: &Drill, scenario: Scenario, seed: u64) -> Setup {
    let mut setup = Setup::new(scenario, seed);
    setup.record_truth = false;
    if let Some(id) = &drill.cluster_id {
        setup.cluster_id.clone_from(id);
    }
    match &drill.upgrade.subject {
        Subject::Releases(hops) => setup.releases = hops.iter().map(ToString::to_string).collect(),
        Subject::Workloads(entries) => {
            if !drill.publish_operator {
                setup.flavour = Flavour::Kubeadm;
            }
            let seeds = entries.iter().map(|entry| WorkloadSeed {
                kind: entry.id.kind.name().to_owned(),
                namespace: entry.id.namespace.clone(),
                name: entry.id.name.clone(),
                containers: entry.images.keys().cloned().collect(),
                ..WorkloadSeed::default()
            });
            setup.workloads = seeds.collect();
        }
    }
    setup
}

/// For a process on a machine whose wall clock is the simulator's to move.
pub fn clock(sim: &Sim) -> Clock {
    Clock::new(sim.wall_clock())
}

pub struct SimulatedWorld(pub Sim);

impl World for SimulatedWorld {
    fn api(&self) -> Arc<dyn Connect> {
        let sim = self.0.clone();
        Arc::new(move || sim.client())
    }

    fn site(&self, _: &HttpProbe) -> Result<Endpoint, String> {
        let sim = self.0.clone();
        Ok(Endpoint { connector: Arc::new(move || sim.site()), path: "/".to_owned() })
    }

    fn webhook(&self, _: &Notify) -> Result<Option<Endpoint>, String> {
        Ok(None)
    }

    fn check_command(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn reboot<'a>(
        &'a self,
        order: RebootCommand<'a>,
    ) -> BoxFuture<'a, Result<command::Ended, String>> {
        self.0.power_cycle(order.node, order.mode == RebootMode::Graceful);
        Box::pin(async {
            Ok(command::Ended {
                status: "simulated, and not run".to_owned(),
                output: String::new(),
            })
        })
    }
}
