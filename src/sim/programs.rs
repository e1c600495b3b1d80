//! Simulated programs that upgrade the workloads and undo that. They outlive the process that started them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::actors::upgrader::{set_each_image, write_helm_revision};
use super::cluster::SimCluster;
use super::hooks::{Origin, SimEvent};
use super::setup::WorkloadSeed;

const MAX_REMEMBERED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    NoApi,
    Terminated,
}

#[derive(Default)]
pub struct Process {
    pub terminate: CancellationToken,
    pub exit: SetOnce<Exit>,
}

#[derive(Default)]
pub struct SimulatedPrograms {
    processes: Mutex<BTreeMap<i32, Arc<Process>>>,
    /// The revisions that Helm has made since the release was installed.
    later_revisions: Mutex<u32>,
}

impl SimulatedPrograms {
    pub fn helm_revision(&self) -> u32 {
        1 + *self.later_revisions.lock()
    }

    /// The ID of a process that has not started.
    pub fn new_process_id(&self) -> i32 {
        let mut processes = self.processes.lock();
        let id = processes.last_key_value().map_or(1000, |(last, _)| last + 1);
        let held =
            Process { exit: SetOnce::new_with(Some(Exit::Terminated)), ..Process::default() };
        processes.insert(id, Arc::new(held));
        if processes.len() > MAX_REMEMBERED {
            processes.pop_first();
        }
        id
    }

    pub fn find(&self, id: i32) -> Option<Arc<Process>> {
        self.processes.lock().get(&id).cloned()
    }

    pub fn start(
        self: Arc<Self>,
        cluster: Arc<SimCluster>,
        id: i32,
        origin: Origin,
        upgrades: bool,
    ) -> Arc<Process> {
        let process = Arc::new(Process::default());
        self.processes.lock().insert(id, process.clone());
        cluster.world.announce(SimEvent::ProgramStarted { origin: origin.clone(), upgrades });
        let running = process.clone();
        tokio::spawn(async move {
            let work = self.run_program(&cluster, &origin.by, upgrades);
            let exit = running.terminate.run_until_cancelled(work).await;
            let _ = running.exit.set(exit.unwrap_or(Exit::Terminated));
        });
        process
    }

    /// While the API is down, an upgrade waits for it and an undo fails.
    async fn run_program(&self, cluster: &SimCluster, host: &str, upgrades: bool) -> Exit {
        let world = &cluster.world;
        while cluster.network.lock().current_outage().is_some() || world.hooks.is_isolated(host) {
            sleep(Duration::from_secs(1)).await;
            if !upgrades {
                return Exit::NoApi;
            }
        }
        *self.later_revisions.lock() += 1;
        let revision = self.helm_revision();
        let pause = world.setup.upgrader.as_ref().map_or(0.0, |upgrader| upgrader.pause);
        let (status, image, pause) = if upgrades {
            ("pending-upgrade", WorkloadSeed::NEW_IMAGE, pause * world.setup.pace)
        } else {
            ("pending-rollback", WorkloadSeed::FIRST_IMAGE, 0.0)
        };
        write_helm_revision(world, revision, status).await;
        set_each_image(world, image, Duration::try_from_secs_f64(pause).unwrap_or_default()).await;
        write_helm_revision(world, revision, "deployed").await;
        Exit::Success
    }
}
