//! Puts the simulator's programs in the place of the user's. Nothing is run.

use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::json;

use crate::cluster::effect::FaultProgramRole;
use crate::journal::{Direction, ProcessIdentity, ProgramEnd, ProgramOutcome};
use crate::sim::Simulator;
use crate::sim::actors::{seed, upgrader};
use crate::sim::hooks::Origin;
use crate::sim::kinds::Kind;
use crate::sim::programs::{Exit, Process};
use crate::sim::setup::WorkloadSeed;
use crate::supervisor::program::ProgramOutput;
use crate::supervisor::program::{HeldProgram, Invocation, ProgramHost};

pub struct SimulatedHost(pub Simulator);

async fn end_of(process: &Process) -> ProgramEnd {
    match process.exit.wait().await {
        Exit::Success => ProgramOutcome::Succeeded.because("was simulated, and not run"),
        Exit::NoApi => ProgramOutcome::Failed.because("could not reach the simulated API"),
        Exit::Terminated => ProgramOutcome::Lost.because("ended while no drill watched it"),
    }
}

impl SimulatedHost {
    fn pid_scope(&self) -> String {
        let setup = &self.0.cluster.world.setup;
        let is_alone = setup.upgrader.as_ref().is_some_and(|it| it.separate_hosts);
        if is_alone { self.0.client_name.to_string() } else { "simulated".to_owned() }
    }

    fn find(&self, process: &ProcessIdentity) -> Option<std::sync::Arc<Process>> {
        self.0.programs.find(process.group).filter(|_| process.pid_scope == self.pid_scope())
    }

    fn manifest(&self, image: &str) -> String {
        let documents = self.0.cluster.world.setup.workloads.iter().filter_map(|seed| {
            let kind = Kind::WORKLOADS.into_iter().find(|kind| kind.name() == seed.kind)?;
            let mut workload = seed::workload(kind, seed);
            upgrader::set_image(&mut workload, image);
            json_patch::merge(&mut workload, &json!({"apiVersion": "apps/v1", "kind": seed.kind}));
            Some(format!("---\n{workload}\n"))
        });
        documents.collect()
    }

    /// A fault's programs pull a node's cable, look at it, and plug it in again.
    fn fault_program(
        &self,
        role: FaultProgramRole,
        node: &str,
        output: ProgramOutput,
    ) -> BoxFuture<'static, ProgramEnd> {
        let (sim, node) = (self.0.clone(), node.to_owned());
        Box::pin(async move {
            let world = &sim.cluster.world;
            match role {
                FaultProgramRole::Reboot { is_graceful } => sim.power_cycle(&node, is_graceful),
                FaultProgramRole::Inject => sim.unplug(&node),
                FaultProgramRole::Heal if sim.is_unplugged(&node) => world.heal(&node),
                FaultProgramRole::Proof if !sim.is_unplugged(&node) => {
                    return ProgramOutcome::Failed.because("was false");
                }
                FaultProgramRole::EtcdLeader => {
                    output.push(world.etcd_leader().unwrap_or_default().as_bytes(), true)
                }
                FaultProgramRole::Heal | FaultProgramRole::Proof => {}
            }
            ProgramOutcome::Succeeded.because("was simulated, and not run")
        })
    }

    /// What Helm would print.
    fn answer(&self, arguments: &[String]) -> String {
        match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
            [program, ..] if program != "helm" => "simulated, and not run".to_owned(),
            [_, "version", ..] => "v4.0.0".to_owned(),
            [_, "get", "metadata", ..] => {
                let revision = self.0.programs.revision();
                json!({"chart": "simulated", "version": "1.0.0", "revision": revision, "status": "deployed"}).to_string()
            }
            [_, "get", "manifest", ..] => self.manifest(WorkloadSeed::FIRST_IMAGE),
            _ => {
                let chart = json!({"metadata": {"name": "simulated", "version": "2.0.0"}});
                json!({"chart": chart, "manifest": self.manifest(WorkloadSeed::NEW_IMAGE)})
                    .to_string()
            }
        }
    }
}

impl ProgramHost for SimulatedHost {
    fn problem_with(&self, _: &str, _: &Path) -> Option<String> {
        None
    }

    fn prepare(&self, it: Invocation) -> Result<HeldProgram, String> {
        let (sim, group) = (self.0.clone(), self.0.programs.new_id());
        let process = ProcessIdentity {
            host: it.host_name.to_owned(),
            pid_scope: self.pid_scope(),
            group,
            start_time: 0,
        };
        if let Some((role, node)) = it.fault {
            return Ok(HeldProgram { process, run: self.fault_program(role, node, it.output) });
        }
        let answer = it
            .direction
            .map_or_else(|| self.answer(it.arguments), |_| "simulated, and not run".to_owned());
        it.output.push(answer.as_bytes(), true);
        let direction = it.direction;
        let run = Box::pin(async move {
            let Some(direction) = direction else { return ProgramOutcome::Succeeded.because("") };
            let origin = Origin { by: sim.client_name.clone(), sent: sim.now() };
            let upgrades = direction == Direction::Upgrade;
            end_of(&sim.programs.clone().start(sim.cluster.clone(), group, origin, upgrades)).await
        });
        Ok(HeldProgram { process, run })
    }

    fn wait_for<'a>(&'a self, process: &'a ProcessIdentity) -> BoxFuture<'a, ProgramEnd> {
        Box::pin(async {
            match self.find(process) {
                Some(found) => end_of(&found).await,
                None => process.out_of_reach(),
            }
        })
    }

    fn terminate(&self, process: &ProcessIdentity) {
        self.find(process).inspect(|it| it.terminate.cancel());
    }

    fn stop<'a>(&'a self, process: &'a ProcessIdentity, _: Duration) -> BoxFuture<'a, ()> {
        Box::pin(async {
            self.terminate(process);
            self.wait_for(process).await;
        })
    }
}
