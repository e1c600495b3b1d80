//! The machines as they really are, whatever their Nodes say.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use strum::IntoStaticStr;
use tokio::time::Instant;

use crate::sim::clock::SeededRandom;
use crate::sim::hooks::{Impaired, RebootCause};
use crate::sim::setup::{Flavour, Setup};

#[derive(Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Master,
    Arbiter,
    Worker,
}

impl Role {
    pub const ALL: [Role; 3] = [Self::Master, Self::Arbiter, Self::Worker];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MachinePhase {
    Up,
    /// Shutting down, with everything still running.
    Stopping,
    Off,
    /// The kubelet is back, but etcd and the API server are not.
    Starting,
}

#[derive(Clone)]
pub struct Impairment {
    pub part: Impaired,
    pub ends: Instant,
    pub pod: Option<String>,
}

#[derive(Clone)]
pub struct Machine {
    pub role: Role,
    pub boot_id: String,
    pub phase: MachinePhase,
    pub went_down: Instant,
    pub last_cause: RebootCause,
    pub last_graceful: bool,
    pub phase_ends: Instant,
    pub stays_off: Duration,
    pub drained: bool,
    pub unreliable_since: Option<Timestamp>,
    pub impairment: Option<Impairment>,
    /// When the last impairment ended.
    pub healed: Timestamp,
}

impl Machine {
    pub fn is_voter(&self) -> bool {
        self.role != Role::Worker
    }

    pub fn has_lost(&self, part: Impaired) -> bool {
        let lost = self.impairment.as_ref().map(|impairment| impairment.part);
        lost == Some(part) || lost == Some(Impaired::Everything)
    }

    pub fn serves(&self) -> bool {
        matches!(self.phase, MachinePhase::Up | MachinePhase::Stopping)
            && !self.has_lost(Impaired::Everything)
    }

    pub fn etcd_serves(&self) -> bool {
        self.serves() && !self.has_lost(Impaired::Etcd) && !self.has_lost(Impaired::PeerNetwork)
    }

    /// Each API server knows only the etcd member beside it.
    pub fn api_serves(&self) -> bool {
        self.etcd_serves() && !self.has_lost(Impaired::ApiServer)
    }

    pub fn kubelet_reports(&self) -> bool {
        self.phase != MachinePhase::Off && !self.has_lost(Impaired::Kubelet)
    }

    pub fn has_booted(&self) -> bool {
        matches!(self.phase, MachinePhase::Up | MachinePhase::Starting)
    }

    pub fn update_reliability(&mut self, now: Timestamp) {
        let unreliable = self.drained || self.phase != MachinePhase::Up || !self.etcd_serves();
        self.unreliable_since = unreliable.then(|| self.unreliable_since.unwrap_or(now));
    }
}

pub struct MachineFleet {
    pub machines: BTreeMap<String, Machine>,
    pub random: SeededRandom,
    pub reboots: u32,
    /// Which of the two reboots of `Scenario::TwoFaults` have happened.
    pub planted_triggers: [bool; 2],
    pub etcd_leader: String,
    pub etcd_term: u64,
}

impl MachineFleet {
    pub fn new(setup: &Setup, populated: bool) -> Self {
        let mut random = setup.random_stream("machines");
        let mut machines = BTreeMap::new();
        for role in Role::ALL {
            let count = match role {
                _ if !populated => 0,
                Role::Worker => setup.topology.workers,
                _ if setup.flavour == Flavour::Managed => 0,
                Role::Master => setup.topology.masters,
                Role::Arbiter => setup.topology.arbiter.into(),
            };
            for number in 0..count {
                let machine = Machine {
                    role,
                    boot_id: random.uuid(),
                    phase: MachinePhase::Up,
                    went_down: Instant::now(),
                    last_cause: RebootCause::Accident,
                    last_graceful: true,
                    phase_ends: Instant::now(),
                    stays_off: Duration::ZERO,
                    drained: false,
                    unreliable_since: None,
                    impairment: None,
                    healed: setup.start,
                };
                machines.insert(format!("{}-{number}", role.name()), machine);
            }
        }
        Self {
            machines,
            random,
            reboots: 0,
            planted_triggers: [false; 2],
            etcd_leader: "master-0".into(),
            etcd_term: 1,
        }
    }

    pub fn voters(&self) -> impl Iterator<Item = (&String, &Machine)> {
        self.machines.iter().filter(|(_, machine)| machine.is_voter())
    }
}
