//! The kubelets: they run pods, including those of the product's faults, and report their status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::fault_scripts::{FaultScript, only_looks};
use super::hardware::Machine;
use super::wakeup::Wakeup;
use super::world::{ChangeTopic, World};
use super::{fault_scripts, nodes};
use crate::sim::clock::{SeededRandom, digest};
use crate::sim::hooks::{Impaired, RebootCause};
use crate::sim::json::{ConditionEditor, ObjectJsonExt, env_variable, images, without_digest};
use crate::sim::kinds::Kind;
use crate::sim::setup::{Payloads, WorkloadSeed};

/// The parameters of a reboot pod's script, from the pod's environment.
pub struct RebootPod<'a> {
    pub node: &'a str,
    pub graceful: bool,
    pub boot_id: &'a str,
    expires: i64,
}

impl<'a> RebootPod<'a> {
    pub fn from_pod(pod: &'a Value) -> Option<Self> {
        if pod["spec"]["containers"][0]["name"] != "reboot" || only_looks(pod) {
            return None;
        }
        let variable = |name| env_variable(pod, name);
        Some(Self {
            node: pod["spec"]["nodeName"].text(),
            graceful: variable("UPHEAVAL_MODE")? != "force",
            boot_id: variable("UPHEAVAL_BOOT_ID").unwrap_or_default(),
            expires: variable("UPHEAVAL_EXPIRES").and_then(|at| at.parse().ok()).unwrap_or(0),
        })
    }

    pub fn reason_not_to_reboot(&self, boot_id: &str, now: Timestamp) -> Option<&'static str> {
        if self.boot_id != boot_id {
            Some("refused: boot-id")
        } else {
            (now.as_second() > self.expires).then_some("refused: expired")
        }
    }
}

/// The termination message of a container that keeps crashing.
pub const CRASH_MESSAGE: &str = "cannot open the database: its schema is of another version";

const VICTIM_CONTAINER: &str = "UPHEAVAL_CONTAINER_ID";

struct PodBootState {
    boot_id: String,
    starts: Instant,
    stops: Option<Instant>,
    reported: Option<PodState<'static>>,
    /// Whether a reboot pod's script has run, or will never run, in this boot.
    script_done: bool,
    /// The second at which another fault's script acted.
    acted: Option<i64>,
}

struct Kubelet {
    world: Arc<World>,
    random: SeededRandom,
    runs: BTreeMap<String, PodBootState>,
    /// A seeded workload has run an image other than its first.
    upgraded: bool,
}

pub async fn run(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[ChangeTopic::Machines], &[Kind::Pod, Kind::Node]);
    let random = world.setup.random_stream("kubelet");
    let mut kubelet = Kubelet { world, random, runs: BTreeMap::new(), upgraded: false };
    let queue = kubelet.world.work_queue(&[Kind::Pod]);
    let mut most_runs = 0;
    loop {
        if kubelet.runs.len() > most_runs {
            let pods = kubelet.world.list(Kind::Pod);
            let present = BTreeSet::from_iter(pods.iter().map(|pod| pod.uid()));
            kubelet.runs.retain(|uid, _| present.contains(uid.as_str()));
            most_runs = 2 * pods.len();
        }
        fault_scripts::end_faults_of_stopped_pods(&kubelet.world);
        for key in queue.take_due(Kind::Pod) {
            // A write can wait for minutes, and a pod deleted meanwhile must not run.
            if let Some(pod) = kubelet.world.get(Kind::Pod, &key) {
                kubelet.reconcile(&pod, &mut wakeup).await;
                queue.add_when_due(Kind::Pod, key, &mut wakeup);
            }
        }
        queue.wait(&mut wakeup).await;
    }
}

impl Kubelet {
    async fn reconcile(&mut self, pod: &Value, wakeup: &mut Wakeup) {
        let world = self.world.clone();
        let Some(node) = pod["spec"]["nodeName"].as_str() else { return self.schedule(pod).await };
        let Some(machine) = world.machine(node) else { return };
        if !machine.kubelet_reports() {
            // A kubelet that comes back in the same boot reports its pods anew.
            if let Some(run) = self.runs.get_mut(pod.uid()).filter(|_| machine.has_booted()) {
                run.reported = None;
            }
            return self.handle_machine_off(pod, &machine, wakeup).await;
        }
        let mut run = match self.runs.remove(pod.uid()) {
            Some(run) if run.boot_id == machine.boot_id => run,
            earlier => self.start_pod(pod, &machine, earlier).await,
        };
        let status = if pod.terminating() {
            if wakeup.is_due(*run.stops.get_or_insert_with(|| self.random.deadline(1.0..8.0))) {
                return world.delete_pod(pod, Some(0)).await;
            }
            None
        } else if matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed") {
            None
        } else if only_looks(pod) || env_variable(pod, VICTIM_CONTAINER).is_some() {
            let runs = machine.has_booted() && wakeup.is_due(run.starts);
            if runs { self.run_brief_script(pod, &machine).await } else { None }
        } else if let Some(script) = RebootPod::from_pod(pod) {
            let runs = !run.script_done && machine.has_booted() && wakeup.is_due(run.starts);
            run.script_done |= runs;
            runs.then(|| self.run_reboot_script(pod, &script, &machine)).flatten()
        } else if let Some(script) = FaultScript::from_pod(pod) {
            self.run_fault_script(pod, &script, &machine, &mut run, wakeup).await
        } else if pod.label("tier") == "control-plane" || pod.label("app") == "guard" {
            let is_api_server = pod.label("component") == "kube-apiserver";
            Some(PodState::Running {
                ready: if is_api_server { machine.api_serves() } else { machine.etcd_serves() },
            })
        } else if !wakeup.is_due(run.starts) {
            let ran = pod["status"]["phase"] == "Running";
            Some(if ran { PodState::Running { ready: false } } else { PodState::Creating })
        } else {
            let starting = [PodState::Creating, PodState::Running { ready: false }];
            let settled = run.reported.filter(|state| !starting.contains(state));
            Some(settled.unwrap_or_else(|| self.start_containers(pod)))
        };
        if let Some(status) = status.filter(|status| run.reported != Some(*status)) {
            run.reported = Some(status);
            self.write_pod_status(pod, status).await;
        }
        self.runs.insert(pod.uid().into(), run);
    }

    async fn run_fault_script(
        &mut self,
        pod: &Value,
        script: &FaultScript<'_>,
        machine: &Machine,
        run: &mut PodBootState,
        wakeup: &mut Wakeup,
    ) -> Option<PodState<'static>> {
        let (code, message) = match run.acted {
            Some(acted) => (0, script.termination_message(acted, machine)?),
            None if !pod["spec"]["activeDeadlineSeconds"].is_null() => (137, String::new()),
            None if !machine.has_booted() || !wakeup.is_due(run.starts) => return None,
            None if has_missing_image(pod) => {
                return Some(PodState::CannotPull);
            }
            None => match script.start(&self.world, machine, &mut self.random) {
                Ok(acted) => {
                    run.acted = Some(acted);
                    return Some(PodState::Running { ready: true })
                        .filter(|_| script.part != Impaired::Kubelet);
                }
                Err(refusal) => (3, refusal),
            },
        };
        self.write_pod_status(pod, PodState::Exited { code, message: &message }).await;
        None
    }

    /// One that only looks, or that kills the process of another pod.
    async fn run_brief_script(
        &mut self,
        pod: &Value,
        machine: &Machine,
    ) -> Option<PodState<'static>> {
        if has_missing_image(pod) {
            return Some(PodState::CannotPull);
        }
        let id = format!("sim://{}", env_variable(pod, VICTIM_CONTAINER).unwrap_or_default());
        let is_victim =
            |pod: &&Arc<Value>| pod["status"]["containerStatuses"][0]["containerID"] == id;
        let (code, message) = match self.world.list(Kind::Pod).iter().find(is_victim) {
            _ if only_looks(pod) => fault_scripts::look(pod, &self.world, machine),
            None => (3, "refused: no-container".to_owned()),
            Some(victim) => {
                self.runs.remove(victim.uid());
                self.write_pod_status(victim, PodState::Running { ready: false }).await;
                let now = self.world.clock.now().as_second();
                (0, format!("over {now} {now} its main process was killed"))
            }
        };
        self.write_pod_status(pod, PodState::Exited { code, message: &message }).await;
        None
    }

    async fn schedule(&self, pod: &Value) {
        if let Some(node) = nodes::choose_node(&self.world, pod) {
            self.world.bind_pod(pod, &node).await;
        } else if pod.condition("PodScheduled").is_null() {
            self.set_condition(pod, "PodScheduled", "Unschedulable", "no node is available").await;
        }
    }

    async fn start_pod(
        &mut self,
        pod: &Value,
        machine: &Machine,
        earlier: Option<PodBootState>,
    ) -> PodBootState {
        let script = env_variable(pod, "UPHEAVAL_MODE").is_some();
        let wait = if !*self.world.seeded.lock() {
            0.0..0.0
        } else if script {
            2.0..6.0
        } else {
            self.world.setup.pod_start.clone()
        };
        let boot_id = machine.boot_id.clone();
        let starts = self.random.deadline(wait);
        let mut run = PodBootState {
            boot_id,
            starts,
            stops: None,
            reported: None,
            script_done: false,
            acted: None,
        };
        // After the reboot, a reboot pod may run again, be reported as failed, or stay as it was.
        if earlier.is_some_and(|run| run.script_done && run.reported.is_none())
            && self.random.with_probability(0.75)
        {
            run.script_done = true;
            if self.random.with_probability(0.67) {
                self.write_pod_status(pod, PodState::Exited { code: 255, message: "" }).await;
            }
        }
        run
    }

    /// None when the node reboots, which leaves no time to report anything.
    fn run_reboot_script(
        &self,
        pod: &Value,
        script: &RebootPod,
        machine: &Machine,
    ) -> Option<PodState<'static>> {
        if has_missing_image(pod) {
            return Some(PodState::CannotPull);
        }
        let refusal = script.reason_not_to_reboot(&machine.boot_id, self.world.clock.now());
        if refusal.is_none() {
            self.world.reboot(script.node, RebootCause::Pod, script.graceful, None);
        }
        refusal.map(|message| PodState::Exited { code: 3, message })
    }

    fn start_containers(&mut self, pod: &Value) -> PodState<'static> {
        let setup = &self.world.setup;
        let any_image =
            |test: &dyn Fn(&str) -> bool| images(&pod["spec"]).any(|(_, image)| test(image));
        let app = pod.label("app");
        let seeded = setup.workloads.iter().any(|workload| workload.name == app);
        let changed =
            seeded && any_image(&|image| without_digest(image) != WorkloadSeed::FIRST_IMAGE);
        self.upgraded |= changed;
        let unreachable = changed && setup.payloads == Payloads::Unreachable;
        let no_way_back = (setup.stuck_rollback || self.world.has_two_faults_damage())
            && self.upgraded
            && seeded
            && !changed;
        if unreachable || has_missing_image(pod) {
            PodState::CannotPull
        } else if no_way_back || any_image(&|image| image.contains("crash")) {
            PodState::Crashing
        } else {
            PodState::Running { ready: true }
        }
    }

    /// Marks a pod on a machine that is off as not Ready, and later evicts it.
    async fn handle_machine_off(&self, pod: &Value, machine: &Machine, wakeup: &mut Wakeup) {
        let world = &self.world;
        let node = world.get_unscoped(Kind::Node, pod["spec"]["nodeName"].text());
        if node.is_some_and(|node| node.is("Ready")) {
            return;
        }
        if pod.is("Ready") {
            self.set_condition(pod, "Ready", "NodeNotReady", "").await;
        }
        let owner = pod["metadata"]["ownerReferences"][0]["kind"].text();
        let movable = matches!(owner, "ReplicaSet" | "StatefulSet") && !pod.terminating();
        if movable && wakeup.is_due(machine.went_down + self.random.at_pace(345.0)) {
            world.evict(pod).await;
        }
    }

    async fn set_condition(&self, pod: &Value, kind: &str, reason: &str, message: &str) {
        let set = |pod: &mut Value| self.world.conditions_of(pod).set(kind, false, reason, message);
        self.world.update_status(Kind::Pod, pod, set).await;
    }

    async fn write_pod_status(&self, pod: &Value, status: PodState<'_>) {
        let apply = |pod: &mut Value| status.apply(pod, self.world.clock.timestamp());
        self.world.update_status(Kind::Pod, pod, apply).await;
    }
}

fn has_missing_image(pod: &Value) -> bool {
    images(&pod["spec"]).any(|(_, image)| image.contains("missing"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PodState<'a> {
    Creating,
    Running { ready: bool },
    CannotPull,
    Crashing,
    Exited { code: u8, message: &'a str },
}

impl PodState<'_> {
    fn apply(self, pod: &mut Value, now: String) {
        let ready = self == Self::Running { ready: true };
        let id = format!("sim://{}", digest(&format!("{}{now}", pod.uid()), 32));
        let container = |spec: &Value| {
            let (name, image) = (spec["name"].text(), spec["image"].text());
            json!({
                "name": name, "image": image, "imageID": "", "containerID": id, "ready": ready,
                "restartCount": if self == Self::Crashing { 3 } else { 0 },
                "state": self.container_state(image, &now),
                "lastState": match self { Self::Crashing => json!({"terminated": {"exitCode": 1, "message": CRASH_MESSAGE}}), _ => json!({}) },
            })
        };
        let containers: Value = pod["spec"]["containers"].items().iter().map(container).collect();
        let phase = match self {
            Self::Creating | Self::CannotPull => "Pending",
            Self::Running { .. } | Self::Crashing => "Running",
            Self::Exited { code: 0, .. } => "Succeeded",
            Self::Exited { .. } => "Failed",
        };
        let status = pod.path_mut(&["status"]);
        status.put("phase", phase);
        status.put("containerStatuses", containers);
        let mut conditions = ConditionEditor::new(pod, now);
        conditions.set("PodScheduled", true, "", "");
        conditions.set("Ready", ready, if ready { "" } else { "ContainersNotReady" }, "");
    }

    fn container_state(self, image: &str, now: &str) -> Value {
        let waiting = |reason, text: &str| json!({"waiting": {"reason": reason, "message": text}});
        match self {
            Self::Creating => json!({"waiting": {"reason": "ContainerCreating"}}),
            Self::Running { .. } => json!({"running": {"startedAt": now}}),
            Self::CannotPull => {
                waiting("ImagePullBackOff", &format!("Back-off pulling image {image:?}"))
            }
            Self::Crashing => waiting("CrashLoopBackOff", "back-off restarting failed container"),
            Self::Exited { code, message } => {
                let reason = if code == 255 { "Unknown" } else { "Error" };
                let mut end = json!({"exitCode": code, "reason": reason, "finishedAt": now});
                end.put("message", (!message.is_empty()).then_some(message));
                json!({"terminated": end})
            }
        }
    }
}
