//! The machine-config operator: it drains and reboots each node in turn. It knows only what the
//! API says, so a node that is down but still Ready looks fine to it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Actor, etcd,
    machines::{Phase, Role},
    releases::FIRST_VERSION,
    world::{Alarm, Topic, World},
};
use crate::sim::{
    RebootCause,
    clock::{Dice, digest},
    json::{Conditions, Json, key},
    kinds::Kind,
};

const PREFIX: &str = "machineconfiguration.openshift.io/";

enum Step {
    Draining { until: Instant },
    Rebooting { from_boot: String },
}

struct Operator {
    world: Arc<World>,
    dice: Dice,
    /// The nodes that it has taken.
    steps: BTreeMap<String, Step>,
}

pub fn rendered(pool: &str, version: &str) -> String {
    format!("rendered-{pool}-{}", digest(version, 32))
}

/// Asks for a version on every node, and says whether the control plane has it.
pub fn roll_out(world: &World, version: &str) -> bool {
    if world.orders.lock().pools.replace(version.into()).as_deref() != Some(version) {
        world.ring(Topic::Orders);
    }
    let pools = world.list(Kind::MachineConfigPool);
    !world.plays(Actor::MachineConfig)
        || pools.iter().filter(|pool| pool.name() != "worker").all(|pool| has(pool, version))
}

pub fn has(pool: &Value, version: &str) -> bool {
    pool.is("Updated") && pool["status"]["configuration"]["name"] == rendered(pool.name(), version)
}

pub fn settle(node: &mut Value, config: &str) {
    let uncordon = format!("uncordon-{config}");
    for name in ["currentConfig", "desiredConfig"] {
        annotate(node, name, Some(config));
    }
    for name in ["desiredDrain", "lastAppliedDrain"] {
        annotate(node, name, Some(&uncordon));
    }
    annotate(node, "state", Some("Done"));
    annotate(node, "post-config-action", None);
    node.slot(&["spec"]).pluck("unschedulable");
}

fn annotate(node: &mut Value, name: &str, value: Option<&str>) {
    node.slot(&["metadata", "annotations"]).put(&format!("{PREFIX}{name}"), value.into());
}

fn annotation<'a>(node: &'a Value, name: &str) -> &'a str {
    node["metadata"]["annotations"][format!("{PREFIX}{name}")].text()
}

pub async fn run(world: Arc<World>) {
    let objects = [Kind::Node, Kind::MachineConfigPool, Kind::PodDisruptionBudget];
    let [nodes, pools, budgets] = objects.map(Topic::Objects);
    let bell = world.bell(&[Topic::Orders, Topic::Machines, nodes, pools, budgets]);
    let dice = Dice::new(&world.setup, "machine config");
    let mut operator = Operator { world: world.clone(), dice, steps: BTreeMap::new() };
    loop {
        let mut alarm = Alarm::default();
        let version = world.orders.lock().pools.clone().unwrap_or(FIRST_VERSION.into());
        for role in Role::ALL {
            operator.tend_pool(role, &rendered(role.name(), &version), &mut alarm).await;
        }
        bell.wait(alarm.0).await;
    }
}

impl Operator {
    fn nodes(&self, wanted: impl Fn(Role) -> bool) -> Vec<Arc<Value>> {
        let mut nodes = self.world.list(Kind::Node);
        nodes.retain(|node| self.world.machine(node.name()).is_some_and(|m| wanted(m.role)));
        nodes
    }

    fn unavailable(&self, node: &Value) -> bool {
        !node.is("Ready") || self.steps.contains_key(node.name())
    }

    async fn tend_pool(&mut self, role: Role, config: &str, alarm: &mut Alarm) {
        let (world, kind) = (self.world.clone(), Kind::MachineConfigPool);
        let Some(pool) = world.get(kind, &key("", role.name())) else { return };
        if pool["spec"]["configuration"]["name"] != config {
            let aim =
                |pool: &mut Value| *pool.slot(&["spec", "configuration", "name"]) = config.into();
            return world.edit(kind, &pool, aim).await;
        }
        self.report(&pool, role, config).await;
        for node in self.nodes(|other| other == role) {
            if self.steps.contains_key(node.name()) {
                self.advance(&node, alarm).await;
            } else if annotation(&node, "currentConfig") != config
                && pool["spec"]["paused"] != true
                && node.is("Ready")
                && self.has_room(role)
            {
                self.take(&node, role, config).await;
            }
        }
    }

    /// One voter at a time, or a third of the workers.
    fn has_room(&self, role: Role) -> bool {
        let worker = role == Role::Worker;
        let peers = self.nodes(|other| (other == Role::Worker) == worker);
        let room = if worker { peers.len().div_ceil(3) } else { 1 };
        peers.iter().filter(|node| self.unavailable(node)).count() < room
    }

    async fn take(&mut self, node: &Value, role: Role, config: &str) {
        let drain = |node: &mut Value| {
            annotate(node, "desiredConfig", Some(config));
            annotate(node, "desiredDrain", Some(&format!("drain-{config}")));
            annotate(node, "state", Some("Working"));
            *node.slot(&["spec", "unschedulable"]) = true.into();
        };
        self.world.edit(Kind::Node, node, drain).await;
        self.world.set_drained(node.name(), true);
        let seconds = if role == Role::Worker { 270.0..390.0 } else { 60.0..120.0 };
        let work = self.world.setup.work_pace;
        let until = self.dice.deadline(seconds.start * work..seconds.end * work);
        self.steps.insert(node.name().into(), Step::Draining { until });
    }

    async fn advance(&mut self, node: &Value, alarm: &mut Alarm) {
        let (world, name) = (&self.world, node.name());
        // The work is done by a daemon on the node itself.
        let Some(machine) = world.machine(name).filter(|m| m.phase == Phase::Up) else { return };
        match self.steps.get(name) {
            Some(Step::Draining { until })
                if alarm.passed(*until)
                    && (!machine.votes() || etcd::others_guarded(world, name)) =>
            {
                let announce = |node: &mut Value| {
                    let drain = annotation(node, "desiredDrain").to_owned();
                    annotate(node, "lastAppliedDrain", Some(&drain));
                    annotate(node, "post-config-action", Some("Rebooting"));
                };
                world.edit(Kind::Node, node, announce).await;
                world.reboot(name, RebootCause::Upgrade, true, None);
                self.steps.insert(name.into(), Step::Rebooting { from_boot: machine.boot_id });
            }
            Some(Step::Rebooting { from_boot }) if *from_boot != machine.boot_id => {
                let config = annotation(node, "desiredConfig");
                world.set_drained(name, false);
                world.edit(Kind::Node, node, |node| settle(node, config)).await;
                self.steps.remove(name);
            }
            _ => {}
        }
    }

    async fn report(&self, pool: &Value, role: Role, config: &str) {
        let nodes = self.nodes(|other| other == role);
        let count = |test: &dyn Fn(&Value) -> bool| nodes.iter().filter(|node| test(node)).count();
        let updated = |node: &Value| {
            annotation(node, "currentConfig") == config && !self.steps.contains_key(node.name())
        };
        let ready = count(&|node| updated(node) && !self.unavailable(node));
        let done = ready == nodes.len();
        let mut status = json!({
            "observedGeneration": pool["metadata"]["generation"],
            "machineCount": nodes.len(),
            "updatedMachineCount": count(&updated),
            "readyMachineCount": ready,
            "unavailableMachineCount": count(&|node| self.unavailable(node)),
            "degradedMachineCount": 0,
        });
        status.put("configuration", done.then(|| json!({"name": config})).into());
        let updating = !done && pool["spec"]["paused"] != true;
        let show = |pool: &mut Value| {
            json_patch::merge(pool.slot(&["status"]), &status);
            let mut conditions = Conditions::of(pool, self.world.clock.stamp());
            let moving =
                if updating { format!("Nodes are updating to {config}") } else { "".into() };
            conditions.set("Updated", done, "", "");
            conditions.set("Updating", updating, "", &moving);
            conditions.set("Degraded", false, "", "");
        };
        self.world.report(Kind::MachineConfigPool, pool, show).await;
    }
}
