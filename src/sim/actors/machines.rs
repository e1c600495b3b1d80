//! Takes machines down and up again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::hardware::{MachinePhase, Machines, SimulatedHost};
use super::wakeup::Wakeup;
use super::world::{ChangeTopic, World};
use crate::sim::clock::{AGES, after};
use crate::sim::hooks::Impaired;
use crate::sim::hooks::{RebootCause, SimEvent};
use crate::sim::setup::Flavour;

impl World {
    pub fn machines(&self) -> BTreeMap<String, SimulatedHost> {
        self.hardware.lock().machines.clone()
    }

    pub fn machine(&self, node: &str) -> Option<SimulatedHost> {
        self.hardware.lock().machines.get(node).cloned()
    }

    /// Whether the bug of `Scenario::TwoFaults` has struck.
    pub fn is_damaged(&self) -> bool {
        self.hardware.lock().planted_triggers == [true; 2]
    }

    pub fn has_quorum(&self) -> bool {
        let hardware = self.hardware.lock();
        let down = hardware.voters().filter(|(_, voter)| !voter.etcd_serves()).count();
        down == 0 || down * 2 < hardware.voters().count()
    }

    pub fn set_drained(&self, node: &str, drained: bool) {
        if let Some(machine) = self.hardware.lock().machines.get_mut(node) {
            machine.drained = drained;
            machine.assess(self.clock.now());
        }
    }

    /// Keeps the machine off for `outage`, or a random time. Ignores one that is stopping or off.
    pub fn reboot(&self, node: &str, cause: RebootCause, graceful: bool, outage: Option<Duration>) {
        let Machines { machines, random, reboots, planted_triggers: [first, second], .. } =
            &mut *self.hardware.lock();
        let Some(machine) = machines.get_mut(node).filter(|m| m.has_booted()) else { return };
        *reboots = reboots.saturating_add(1);
        if matches!(cause, RebootCause::Pod | RebootCause::Command)
            && self.setup.breaks_on_two_faults
        {
            *first |= node == "master-1" && !graceful;
            *second |= node == "master-2" && graceful;
            self.notify(ChangeTopic::OperatorTargets);
        }
        let slowdown = 1.0 + self.setup.reboot_slowdown;
        machine.stays_off = match outage {
            _ if self.setup.fatal_reboot == Some(*reboots) => AGES,
            Some(length) => length,
            None => random.span(25.0..130.0).mul_f64(slowdown),
        };
        machine.phase = MachinePhase::Stopping;
        machine.phase_ends =
            after(random.span(if graceful { 10.0..100.0 } else { 0.0..0.0 }).mul_f64(slowdown));
        (machine.last_cause, machine.last_graceful) = (cause, graceful);
        machine.assess(self.clock.now());
        self.announce(SimEvent::ShutdownBegan { node, cause, graceful, boot_id: &machine.boot_id });
        self.notify(ChangeTopic::Machines);
    }

    fn advance_machines(&self, wakeup: &mut Wakeup) {
        let Machines { machines, random, .. } = &mut *self.hardware.lock();
        let now = self.clock.now();
        for (node, machine) in machines {
            if machine.phase == MachinePhase::Up || !wakeup.passed(machine.phase_ends) {
                continue;
            }
            match machine.phase {
                MachinePhase::Stopping => {
                    machine.phase = MachinePhase::Off;
                    machine.phase_ends = after(machine.stays_off);
                    machine.went_down = Instant::now();
                    self.announce(SimEvent::PoweredOff { node });
                }
                MachinePhase::Off => {
                    // K3s starts etcd and the API server in the same process as the kubelet.
                    let k3s = self.setup.flavour == Flavour::K3s;
                    machine.phase = if k3s { MachinePhase::Up } else { MachinePhase::Starting };
                    machine.phase_ends = random.deadline(10.0..40.0);
                    machine.boot_id = random.uuid();
                    self.announce(SimEvent::Booted { node, boot_id: &machine.boot_id });
                }
                MachinePhase::Starting | MachinePhase::Up => machine.phase = MachinePhase::Up,
            }
            machine.assess(now);
            self.notify(ChangeTopic::Machines);
        }
    }
}

/// An impairment ends by the machine's own clock, or with its boot.
fn expire_impairments(world: &World, wakeup: &mut Wakeup) {
    let mut is_over = |machine: &SimulatedHost| {
        let rebooted = machine.phase == MachinePhase::Off && !machine.lacks(Impaired::Everything);
        machine.impairment.as_ref().is_some_and(|it| rebooted || wakeup.passed(it.ends))
    };
    let nodes = Vec::from_iter(
        world
            .hardware
            .lock()
            .machines
            .iter()
            .filter(|(_, it)| is_over(it))
            .map(|(name, _)| name.clone()),
    );
    nodes.iter().for_each(|node| world.heal(node));
}

pub async fn run(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[]);
    loop {
        world.advance_machines(&mut wakeup);
        expire_impairments(&world, &mut wakeup);
        world.hardware.lock().elect();
        wakeup.wait().await;
    }
}
