//! The machines as they really are, whatever their Nodes say.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::world::{Alarm, Topic, World};
use crate::sim::{
    Flavour, Reboot, RebootCause, Setup,
    clock::{AGES, Dice, after},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Master,
    Arbiter,
    Worker,
}

impl Role {
    pub const ALL: [Role; 3] = [Self::Master, Self::Arbiter, Self::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Arbiter => "arbiter",
            Self::Worker => "worker",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Up,
    /// Shutting down, with everything still running.
    Stopping,
    Off,
    /// The kubelet is back, but etcd and the API server are not.
    Starting,
}

#[derive(Clone)]
pub struct Machine {
    pub role: Role,
    pub boot_id: String,
    pub phase: Phase,
    pub went_down: Instant,
    pub last_cause: RebootCause,
    pub last_graceful: bool,
    phase_ends: Instant,
    stays_off: Duration,
    drained: bool,
    unreliable_since: Option<Timestamp>,
}

impl Machine {
    pub fn votes(&self) -> bool {
        self.role != Role::Worker
    }

    pub fn serves(&self) -> bool {
        matches!(self.phase, Phase::Up | Phase::Stopping)
    }

    pub fn has_booted(&self) -> bool {
        matches!(self.phase, Phase::Up | Phase::Starting)
    }

    fn assess(&mut self, now: Timestamp) {
        let unreliable = self.drained || self.phase != Phase::Up;
        self.unreliable_since = unreliable.then(|| self.unreliable_since.unwrap_or(now));
    }
}

pub struct Hardware {
    machines: BTreeMap<String, Machine>,
    dice: Dice,
    reboots: u32,
}

impl Hardware {
    pub fn new(setup: &Setup, populated: bool) -> Self {
        let mut dice = Dice::new(setup, "machines");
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
                    boot_id: dice.uuid(),
                    phase: Phase::Up,
                    went_down: Instant::now(),
                    last_cause: RebootCause::Accident,
                    last_graceful: true,
                    phase_ends: Instant::now(),
                    stays_off: Duration::ZERO,
                    drained: false,
                    unreliable_since: None,
                };
                machines.insert(format!("{}-{number}", role.name()), machine);
            }
        }
        Self { machines, dice, reboots: 0 }
    }

    fn voters(&self) -> impl Iterator<Item = (&String, &Machine)> {
        self.machines.iter().filter(|(_, machine)| machine.votes())
    }
}

impl World {
    pub fn machines(&self) -> BTreeMap<String, Machine> {
        self.hardware.lock().machines.clone()
    }

    pub fn machine(&self, node: &str) -> Option<Machine> {
        self.hardware.lock().machines.get(node).cloned()
    }

    pub fn has_quorum(&self) -> bool {
        let hardware = self.hardware.lock();
        let down = hardware.voters().filter(|(_, voter)| !voter.serves()).count();
        down == 0 || down * 2 < hardware.voters().count()
    }

    /// Since when the other voters could not be relied on for a quorum without this one.
    pub fn needed_since(&self, node: &str) -> Option<Timestamp> {
        let hardware = self.hardware.lock();
        hardware.machines.get(node).filter(|machine| machine.votes())?;
        let others = hardware.voters().filter(|(name, _)| *name != node);
        let mut losses: Vec<_> = others.filter_map(|(_, other)| other.unreliable_since).collect();
        losses.sort_unstable();
        let spare = (hardware.voters().count() - 1) / 2;
        spare.checked_sub(1).map_or(Some(self.setup.start), |last| losses.get(last).copied())
    }

    pub(super) fn set_drained(&self, node: &str, drained: bool) {
        if let Some(machine) = self.hardware.lock().machines.get_mut(node) {
            machine.drained = drained;
            machine.assess(self.clock.now());
        }
    }

    /// It stays as if it were still starting. Does nothing to a machine that is not up.
    pub fn hang_member(&self, node: &str) {
        if let Some(machine) =
            self.hardware.lock().machines.get_mut(node).filter(|it| it.phase == Phase::Up)
        {
            (machine.phase, machine.phase_ends, machine.went_down) =
                (Phase::Starting, after(AGES), Instant::now());
            (machine.last_cause, machine.last_graceful) = (RebootCause::Accident, true);
            machine.assess(self.clock.now());
        }
        self.ring(Topic::Machines);
    }

    /// Does nothing to a machine that is already on its way down or off.
    pub(super) fn reboot(
        &self,
        node: &str,
        cause: RebootCause,
        graceful: bool,
        stays_off: Option<Duration>,
    ) {
        let Hardware { machines, dice, reboots } = &mut *self.hardware.lock();
        let Some(machine) = machines.get_mut(node).filter(|m| m.has_booted()) else { return };
        *reboots = reboots.saturating_add(1);
        machine.stays_off = match stays_off {
            _ if self.setup.fatal_reboot == Some(*reboots) => AGES,
            Some(length) => length,
            None => dice.span(25.0..130.0),
        };
        machine.phase = Phase::Stopping;
        machine.phase_ends = dice.deadline(if graceful { 10.0..100.0 } else { 0.0..0.0 });
        (machine.last_cause, machine.last_graceful) = (cause, graceful);
        machine.assess(self.clock.now());
        let reboot = Reboot {
            node: node.into(),
            cause,
            graceful,
            boot_id_before: machine.boot_id.clone(),
            boot_id_after: None,
            began: self.clock.now(),
            down: None,
            up: None,
        };
        self.record(|truth| truth.reboots.push(reboot));
        self.ring(Topic::Machines);
    }

    fn advance_machines(&self, alarm: &mut Alarm) {
        let Hardware { machines, dice, .. } = &mut *self.hardware.lock();
        let now = self.clock.now();
        for (node, machine) in machines {
            if machine.phase == Phase::Up || !alarm.passed(machine.phase_ends) {
                continue;
            }
            let note = |change: &dyn Fn(&mut Reboot)| {
                self.record(|truth| {
                    truth
                        .reboots
                        .iter_mut()
                        .rfind(|r| r.node == *node)
                        .into_iter()
                        .for_each(change);
                });
            };
            match machine.phase {
                Phase::Stopping => {
                    (machine.phase, machine.phase_ends) = (Phase::Off, after(machine.stays_off));
                    machine.went_down = Instant::now();
                    note(&|reboot| reboot.down = Some(now));
                }
                Phase::Off => {
                    let one_process = self.setup.flavour == Flavour::K3s;
                    machine.phase = if one_process { Phase::Up } else { Phase::Starting };
                    machine.phase_ends = dice.deadline(10.0..40.0);
                    machine.boot_id = dice.uuid();
                    note(&|reboot| {
                        (reboot.up, reboot.boot_id_after) =
                            (Some(now), Some(machine.boot_id.clone()));
                    });
                }
                Phase::Starting | Phase::Up => machine.phase = Phase::Up,
            }
            machine.assess(now);
            self.ring(Topic::Machines);
        }
    }
}

pub async fn run(world: Arc<World>) {
    let bell = world.bell(&[Topic::Machines]);
    let mut dice = Dice::new(&world.setup, "accidents");
    let plan = |dice: &mut Dice| world.setup.accident_every.map(|mean| after(dice.gap(mean)));
    let mut accident = plan(&mut dice);
    loop {
        let mut alarm = Alarm::default();
        while accident.is_some_and(|moment| alarm.passed(moment)) {
            let machines = world.machines();
            if let Some(victim) = machines.keys().nth(dice.below(machines.len())) {
                world.reboot(victim, RebootCause::Accident, false, None);
            }
            accident = plan(&mut dice);
        }
        world.advance_machines(&mut alarm);
        bell.wait(alarm.0).await;
    }
}
