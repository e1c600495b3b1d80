//! Puts the simulator's programs in the place of the user's. Nothing is run.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::json;

use crate::cluster::effect::FaultProgramRole;
use crate::journal::{Direction, ProcessIdentity, ProgramEnd, ProgramOutcome};
use crate::sim::Simulator;
use crate::sim::actors::{seed, upgrader};
use crate::sim::programs::{Exit, Process};
use crate::sim::setup::WorkloadSeed;
use crate::supervisor::program::{Invocation, ProgramHost, ProgramOutput, UnstartedProgram};

pub struct SimulatedProgramHost(pub Simulator);

async fn wait_for_end(process: &Process) -> ProgramEnd {
    match process.exit.wait().await {
        Exit::Success => ProgramOutcome::Succeeded.with_detail("was simulated, and not run"),
        Exit::NoApi => ProgramOutcome::Failed.with_detail("could not reach the simulated API"),
        Exit::Terminated => {
            ProgramOutcome::Lost.with_detail("ended while upheaval was not running")
        }
    }
}

impl SimulatedProgramHost {
    fn pid_scope(&self) -> String {
        let setup = &self.0.cluster.world.setup;
        let has_own_host = setup.upgrader.as_ref().is_some_and(|upgrader| upgrader.separate_hosts);
        if has_own_host { self.0.client_name.to_string() } else { "simulated".to_owned() }
    }

    fn find_process(&self, process: &ProcessIdentity) -> Option<std::sync::Arc<Process>> {
        self.0.programs.find(process.group).filter(|_| process.pid_scope == self.pid_scope())
    }

    fn render_manifest(&self, image: &str) -> String {
        let documents = self.0.cluster.world.setup.workloads.iter().filter_map(|seed| {
            let mut workload = seed::build_workload(seed.workload_kind()?, seed);
            upgrader::set_image(&mut workload, image);
            json_patch::merge(&mut workload, &json!({"apiVersion": "apps/v1", "kind": seed.kind}));
            Some(format!("---\n{workload}\n"))
        });
        documents.collect()
    }

    /// A fault's programs pull a node's cable, look at it, and plug it in again.
    fn run_fault_program(
        &self,
        role: FaultProgramRole,
        node: &str,
        output: ProgramOutput,
    ) -> BoxFuture<'static, ProgramEnd> {
        let sim = self.0.clone();
        let node = node.to_owned();
        Box::pin(async move {
            let world = &sim.cluster.world;
            match role {
                FaultProgramRole::Reboot { is_graceful } => sim.power_cycle(&node, is_graceful),
                FaultProgramRole::Inject => sim.unplug(&node),
                FaultProgramRole::Heal if sim.is_unplugged(&node) => world.heal(&node),
                FaultProgramRole::Proof if !sim.is_unplugged(&node) => {
                    return ProgramOutcome::Failed.with_detail("was false");
                }
                FaultProgramRole::EtcdLeader => {
                    output.push(world.etcd_leader().unwrap_or_default().as_bytes(), true)
                }
                FaultProgramRole::Heal | FaultProgramRole::Proof => {}
            }
            ProgramOutcome::Succeeded.with_detail("was simulated, and not run")
        })
    }

    fn fake_helm(&self, arguments: &[String]) -> String {
        match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
            [program, ..] if program != "helm" => "simulated, and not run".to_owned(),
            [_, "version", ..] => "v4.0.0".to_owned(),
            [_, "get", "metadata", ..] => {
                let revision = self.0.programs.helm_revision();
                json!({"chart": "simulated", "version": "1.0.0", "revision": revision, "status": "deployed"}).to_string()
            }
            [_, "get", "manifest", ..] => self.render_manifest(WorkloadSeed::FIRST_IMAGE),
            _ => {
                let chart = json!({"metadata": {"name": "simulated", "version": "2.0.0"}});
                json!({"chart": chart, "manifest": self.render_manifest(WorkloadSeed::NEW_IMAGE)})
                    .to_string()
            }
        }
    }
}

#[async_trait]
impl ProgramHost for SimulatedProgramHost {
    fn why_not_runnable(&self, _: &str, _: &Path) -> Option<String> {
        None
    }

    fn prepare(&self, invocation: Invocation) -> Result<UnstartedProgram, String> {
        let sim = self.0.clone();
        let group = self.0.programs.new_process_id();
        let process = ProcessIdentity {
            host: invocation.host_name.to_owned(),
            pid_scope: self.pid_scope(),
            group,
            start_time: 0,
        };
        let run = match (invocation.fault, invocation.direction) {
            (Some((role, node)), _) => self.run_fault_program(role, node, invocation.output),
            (None, Some(direction)) => {
                invocation.output.push(b"simulated, and not run", true);
                let upgrades = direction == Direction::Upgrade;
                Box::pin(async move {
                    let origin = sim.origin();
                    wait_for_end(&sim.programs.start(sim.cluster, group, origin, upgrades)).await
                })
            }
            (None, None) => {
                invocation.output.push(self.fake_helm(invocation.arguments).as_bytes(), true);
                Box::pin(async { ProgramOutcome::Succeeded.with_detail("") })
            }
        };
        Ok(UnstartedProgram { process, run })
    }

    async fn wait_for(&self, process: &ProcessIdentity) -> ProgramEnd {
        match self.find_process(process) {
            Some(found) => wait_for_end(&found).await,
            None => process.end_as_lost(),
        }
    }

    fn terminate(&self, process: &ProcessIdentity) {
        self.find_process(process).inspect(|found| found.terminate.cancel());
    }

    async fn stop(&self, process: &ProcessIdentity, _: Duration) {
        self.terminate(process);
        self.wait_for(process).await;
    }
}
