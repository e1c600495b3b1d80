//! Runs the pods, the reboot pod among them.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    machines::{Machine, Phase},
    nodes,
    pod_status::Status,
    world::{Alarm, Topic, World},
};
use crate::sim::{
    Payloads, RebootCause, WorkloadSeed,
    clock::Dice,
    json::{Conditions, Json, images, key, unpinned},
    kinds::Kind,
};

/// What a reboot pod's script is told.
pub struct RebootPod<'a> {
    pub node: &'a str,
    pub graceful: bool,
    pub boot_id: &'a str,
    expires: i64,
}

impl<'a> RebootPod<'a> {
    pub fn of(pod: &'a Value) -> Option<Self> {
        let variable = |name: &str| {
            let variables = pod["spec"]["containers"][0]["env"].items();
            variables.iter().find(|variable| variable["name"] == name).map(|v| v["value"].text())
        };
        (pod.label("app.kubernetes.io/managed-by") == "upheaval").then_some(())?;
        Some(Self {
            node: pod["spec"]["nodeName"].text(),
            graceful: variable("UPHEAVAL_MODE")? != "force",
            boot_id: variable("UPHEAVAL_BOOT_ID").unwrap_or_default(),
            expires: variable("UPHEAVAL_EXPIRES").and_then(|at| at.parse().ok()).unwrap_or(0),
        })
    }

    pub fn refusal(&self, boot_id: &str, now: Timestamp) -> Option<&'static str> {
        if self.boot_id != boot_id {
            Some("refused: boot-id")
        } else {
            (now.as_second() > self.expires).then_some("refused: expired")
        }
    }
}

/// One pod in one boot of its machine.
struct Run {
    boot_id: String,
    starts: Instant,
    stops: Option<Instant>,
    shown: Option<Status>,
    /// A reboot pod has done all that it will in this boot.
    spent: bool,
}

struct Kubelet {
    world: Arc<World>,
    dice: Dice,
    runs: BTreeMap<String, Run>,
    /// A seeded workload has run an image other than its first.
    upgraded: bool,
}

pub async fn run(world: Arc<World>) {
    let objects = [Kind::Pod, Kind::Node].map(Topic::Objects);
    let bell = world.bell(&[Topic::Machines, objects[0], objects[1]]);
    let dice = Dice::new(&world.setup, "kubelet");
    let mut kubelet = Kubelet { world, dice, runs: BTreeMap::new(), upgraded: false };
    loop {
        let mut alarm = Alarm::default();
        let pods = kubelet.world.list(Kind::Pod);
        if kubelet.runs.len() > pods.len() {
            kubelet.runs.retain(|uid, _| pods.iter().any(|pod| pod.uid() == uid));
        }
        for pod in pods {
            // A write can wait for minutes, and a pod deleted meanwhile must not run.
            if let Some(pod) = kubelet.world.get(Kind::Pod, &pod.key()) {
                kubelet.tend(&pod, &mut alarm).await;
            }
        }
        bell.wait(alarm.0).await;
    }
}

impl Kubelet {
    async fn tend(&mut self, pod: &Value, alarm: &mut Alarm) {
        let world = self.world.clone();
        let Some(node) = pod["spec"]["nodeName"].as_str() else { return self.schedule(pod).await };
        let Some(machine) = world.machine(node) else { return };
        if machine.phase == Phase::Off {
            return self.mourn(pod, &machine, alarm).await;
        }
        let mut run = match self.runs.remove(pod.uid()) {
            Some(run) if run.boot_id == machine.boot_id => run,
            earlier => self.admit(pod, &machine, earlier).await,
        };
        let status = if pod.terminating() {
            if alarm.passed(*run.stops.get_or_insert_with(|| self.dice.deadline(1.0..8.0))) {
                return world.delete_pod(pod, Some(0)).await;
            }
            None
        } else if matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed") {
            None
        } else if let Some(script) = RebootPod::of(pod) {
            let runs = !run.spent && machine.has_booted() && alarm.passed(run.starts);
            run.spent |= runs;
            runs.then(|| self.run_script(pod, &script, &machine)).flatten()
        } else if pod.label("tier") == "control-plane" || pod.label("app") == "guard" {
            Some(Status::Running { ready: machine.serves() })
        } else if !alarm.passed(run.starts) {
            let ran = pod["status"]["phase"] == "Running";
            Some(if ran { Status::Running { ready: false } } else { Status::Creating })
        } else {
            let settled =
                |s: &Status| ![Status::Creating, Status::Running { ready: false }].contains(s);
            Some(run.shown.filter(settled).unwrap_or_else(|| self.start_containers(pod)))
        };
        if let Some(status) = status.filter(|status| run.shown != Some(*status)) {
            run.shown = Some(status);
            self.show(pod, status).await;
        }
        self.runs.insert(pod.uid().into(), run);
    }

    async fn schedule(&self, pod: &Value) {
        let world = &self.world;
        match nodes::place(world, pod) {
            Some(node) => world.bind(pod, &node).await,
            None if pod.condition("PodScheduled").is_null() => {
                let explain = |pod: &mut Value| {
                    let mut conditions = Conditions::of(pod, world.clock.stamp());
                    conditions.set("PodScheduled", false, "Unschedulable", "no node is available");
                };
                world.report(Kind::Pod, pod, explain).await;
            }
            None => {}
        }
    }

    async fn admit(&mut self, pod: &Value, machine: &Machine, earlier: Option<Run>) -> Run {
        let script = RebootPod::of(pod).is_some();
        let wait = match *self.world.seeded.lock() {
            false => 0.0..0.0,
            true if script => 2.0..6.0,
            true => self.world.setup.pod_start.clone(),
        };
        let mut run = Run {
            boot_id: machine.boot_id.clone(),
            starts: self.dice.deadline(wait),
            stops: None,
            shown: None,
            spent: false,
        };
        // A pod that fired may be run again, be found dead, or never be heard of.
        if earlier.is_some_and(|run| run.spent && run.shown.is_none()) && self.dice.chance(0.75) {
            run.spent = true;
            if self.dice.chance(0.67) {
                self.show(pod, Status::Exited { code: 255, message: "" }).await;
            }
        }
        run
    }

    /// None when the node reboots, which leaves no time to report anything.
    fn run_script(&self, pod: &Value, script: &RebootPod, machine: &Machine) -> Option<Status> {
        if images(&pod["spec"]).any(|(_, image)| image.contains("missing")) {
            return Some(Status::CannotPull);
        }
        let refusal = script.refusal(&machine.boot_id, self.world.clock.now());
        if refusal.is_none() {
            self.world.reboot(script.node, RebootCause::Pod, script.graceful, None);
        }
        refusal.map(|message| Status::Exited { code: 3, message })
    }

    fn start_containers(&mut self, pod: &Value) -> Status {
        let setup = &self.world.setup;
        let any_image = |test: &dyn Fn(&str) -> bool| images(&pod["spec"]).any(|(_, i)| test(i));
        let seeded = setup.workloads.iter().any(|workload| workload.name == pod.label("app"));
        let changed = seeded && any_image(&|image| unpinned(image) != WorkloadSeed::FIRST_IMAGE);
        self.upgraded |= changed;
        let unreachable = changed && setup.payloads == Payloads::Unreachable;
        let no_way_back = setup.stuck_rollback && self.upgraded && seeded && !changed;
        if unreachable || any_image(&|image| image.contains("missing")) {
            Status::CannotPull
        } else if no_way_back || any_image(&|image| image.contains("crash")) {
            Status::Crashing
        } else {
            Status::Running { ready: true }
        }
    }

    /// What the control plane does about a pod on a machine that is off.
    async fn mourn(&self, pod: &Value, machine: &Machine, alarm: &mut Alarm) {
        let world = &self.world;
        let node = world.get(Kind::Node, &key("", pod["spec"]["nodeName"].text()));
        if node.is_some_and(|node| node.is("Ready")) {
            return;
        }
        if pod.is("Ready") {
            let unready = |pod: &mut Value| {
                Conditions::of(pod, world.clock.stamp()).set("Ready", false, "NodeNotReady", "");
            };
            world.report(Kind::Pod, pod, unready).await;
        }
        let owner = pod["metadata"]["ownerReferences"][0]["kind"].text();
        let movable = matches!(owner, "ReplicaSet" | "StatefulSet") && !pod.terminating();
        if movable && alarm.passed(machine.went_down + self.dice.paced(345.0)) {
            world.evict(pod).await;
        }
    }

    async fn show(&self, pod: &Value, status: Status) {
        let apply = |pod: &mut Value| status.apply(pod, self.world.clock.stamp());
        self.world.report(Kind::Pod, pod, apply).await;
    }
}
