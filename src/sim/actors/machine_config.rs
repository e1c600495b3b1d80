//! The machine-config operator: it drains and reboots each node in turn. It knows only what the
//! API says, so a node that is down but still Ready looks fine to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::etcd;
use super::hardware::{MachinePhase, Role};
use super::releases::FIRST_VERSION;
use super::wakeup::Wakeup;
use super::world::{Actor, ChangeTopic, World};
use crate::sim::clock::{SeededRandom, digest};
use crate::sim::hooks::RebootCause;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;

const PREFIX: &str = "machineconfiguration.openshift.io/";

enum NodeUpdateStep {
    Draining { until: Instant },
    Rebooting { from_boot: String },
}

struct MachineConfigOperator {
    world: Arc<World>,
    random: SeededRandom,
    /// The nodes that the operator is updating.
    steps: BTreeMap<String, NodeUpdateStep>,
}

pub fn config_name(pool: &str, version: &str) -> String {
    format!("rendered-{pool}-{}", digest(version, 32))
}

/// Requests a version on every node, and returns whether the control plane has that version.
pub fn update_nodes_to(world: &World, version: &str) -> bool {
    if world.operator_targets.lock().pools.replace(version.into()).as_deref() != Some(version) {
        world.wake_subscribers(ChangeTopic::OperatorTargets);
    }
    let mut pools = world.list(Kind::MachineConfigPool);
    pools.retain(|pool| pool.name() != "worker");
    !world.runs_actor(Actor::MachineConfig) || pools.iter().all(|pool| has_version(pool, version))
}

pub fn has_version(pool: &Value, version: &str) -> bool {
    pool.is("Updated")
        && pool["status"]["configuration"]["name"] == config_name(pool.name(), version)
}

pub fn mark_updated(node: &mut Value, config: &str) {
    let uncordon = format!("uncordon-{config}");
    annotate(node, "currentConfig", config);
    annotate(node, "desiredConfig", config);
    annotate(node, "desiredDrain", &*uncordon);
    annotate(node, "lastAppliedDrain", uncordon);
    annotate(node, "state", "Done");
    annotate(node, "post-config-action", Value::Null);
    node.path_mut(&["spec"]).take_field("unschedulable");
}

fn annotate(node: &mut Value, name: &str, value: impl Into<Value>) {
    node.path_mut(&["metadata", "annotations"]).put(&format!("{PREFIX}{name}"), value);
}

fn annotation<'a>(node: &'a Value, name: &str) -> &'a str {
    node["metadata"]["annotations"][format!("{PREFIX}{name}")].text()
}

pub async fn run(world: Arc<World>) {
    let kinds = [Kind::Node, Kind::MachineConfigPool, Kind::PodDisruptionBudget];
    let mut wakeup = world.wakeup(&[ChangeTopic::OperatorTargets, ChangeTopic::Machines], &kinds);
    let random = world.setup.random_stream("machine config");
    let mut operator =
        MachineConfigOperator { world: world.clone(), random, steps: BTreeMap::new() };
    loop {
        let version = world.operator_targets.lock().pools.clone().unwrap_or(FIRST_VERSION.into());
        for role in Role::ALL {
            operator.reconcile_pool(role, &config_name(role.name(), &version), &mut wakeup).await;
        }
        wakeup.wait().await;
    }
}

impl MachineConfigOperator {
    fn nodes(&self, wanted: impl Fn(Role) -> bool) -> Vec<Arc<Value>> {
        let mut nodes = self.world.list(Kind::Node);
        let role = |node: &Value| Some(self.world.machine(node.name())?.role);
        nodes.retain(|node| role(node).is_some_and(&wanted));
        nodes
    }

    fn is_unavailable(&self, node: &Value) -> bool {
        !node.is("Ready") || self.steps.contains_key(node.name())
    }

    async fn reconcile_pool(&mut self, role: Role, config: &str, wakeup: &mut Wakeup) {
        let world = self.world.clone();
        let kind = Kind::MachineConfigPool;
        let Some(pool) = world.get_unscoped(kind, role.name()) else { return };
        if pool["spec"]["configuration"]["name"] != config {
            let patch = json!({"spec": {"configuration": {"name": config}}});
            return world.update(kind, &pool, |pool| json_patch::merge(pool, &patch)).await;
        }
        self.publish_status(&pool, role, config).await;
        for node in self.nodes(|other| other == role) {
            if self.steps.contains_key(node.name()) {
                self.advance_node_update(&node, wakeup).await;
            } else if annotation(&node, "currentConfig") != config
                && pool["spec"]["paused"] != true
                && node.is("Ready")
                && self.may_update_another_node(role)
            {
                self.begin_node_update(&node, role, config).await;
            }
        }
    }

    /// Allows one etcd voter to be unavailable at a time, and a third of the workers.
    fn may_update_another_node(&self, role: Role) -> bool {
        let worker = role == Role::Worker;
        let peers = self.nodes(|other| (other == Role::Worker) == worker);
        let room = if worker { peers.len().div_ceil(3) } else { 1 };
        peers.iter().filter(|node| self.is_unavailable(node)).count() < room
    }

    async fn begin_node_update(&mut self, node: &Value, role: Role, config: &str) {
        let drain = |node: &mut Value| {
            annotate(node, "desiredConfig", config);
            annotate(node, "desiredDrain", format!("drain-{config}"));
            annotate(node, "state", "Working");
            *node.path_mut(&["spec", "unschedulable"]) = true.into();
        };
        self.world.update(Kind::Node, node, drain).await;
        self.world.set_drained(node.name(), true);
        let seconds = if role == Role::Worker { 270.0..390.0 } else { 60.0..120.0 };
        let work = self.world.setup.work_pace;
        let until = self.random.deadline(seconds.start * work..seconds.end * work);
        self.steps.insert(node.name().into(), NodeUpdateStep::Draining { until });
    }

    async fn advance_node_update(&mut self, node: &Value, wakeup: &mut Wakeup) {
        let world = &self.world;
        let name = node.name();
        // The work is done by a daemon on the node itself.
        let up = world.machine(name).filter(|machine| machine.phase == MachinePhase::Up);
        let Some(machine) = up else { return };
        let can_drain = || !machine.is_voter() || etcd::are_other_guards_ready(world, name);
        match self.steps.get(name) {
            Some(NodeUpdateStep::Draining { until }) if wakeup.is_due(*until) && can_drain() => {
                let announce = |node: &mut Value| {
                    let drain = annotation(node, "desiredDrain").to_owned();
                    annotate(node, "lastAppliedDrain", drain);
                    annotate(node, "post-config-action", "Rebooting");
                };
                world.update(Kind::Node, node, announce).await;
                world.reboot(name, RebootCause::Upgrade, true, None);
                self.steps
                    .insert(name.into(), NodeUpdateStep::Rebooting { from_boot: machine.boot_id });
            }
            Some(NodeUpdateStep::Rebooting { from_boot }) if *from_boot != machine.boot_id => {
                let config = annotation(node, "desiredConfig");
                world.set_drained(name, false);
                world.update(Kind::Node, node, |node| mark_updated(node, config)).await;
                self.steps.remove(name);
            }
            _ => {}
        }
    }

    async fn publish_status(&self, pool: &Value, role: Role, config: &str) {
        let nodes = self.nodes(|other| other == role);
        let count = |test: &dyn Fn(&Value) -> bool| nodes.iter().filter(|node| test(node)).count();
        let updated = |node: &Value| {
            annotation(node, "currentConfig") == config && !self.steps.contains_key(node.name())
        };
        let ready = count(&|node| updated(node) && !self.is_unavailable(node));
        let done = ready == nodes.len();
        let mut status = json!({
            "observedGeneration": pool["metadata"]["generation"],
            "machineCount": nodes.len(),
            "updatedMachineCount": count(&updated),
            "readyMachineCount": ready,
            "unavailableMachineCount": count(&|node| self.is_unavailable(node)),
            "degradedMachineCount": 0,
        });
        status.put("configuration", done.then(|| json!({"name": config})));
        let updating = !done && pool["spec"]["paused"] != true;
        let moving = if updating { format!("Nodes are updating to {config}") } else { "".into() };
        let show = |pool: &mut Value| {
            json_patch::merge(pool.path_mut(&["status"]), &status);
            let mut conditions = self.world.conditions_of(pool);
            conditions.set("Updated", done, "", "");
            conditions.set("Updating", updating, "", &moving);
            conditions.set("Degraded", false, "", "");
        };
        self.world.update_status(Kind::MachineConfigPool, pool, show).await;
    }
}
