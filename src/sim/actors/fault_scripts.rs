//! What the script in a fault's pod does to a machine. The kubelet handles reboot pods itself.

use std::time::Duration;

use serde_json::Value;

use super::hardware::{Machine, Role};
use super::world::World;
use crate::sim::clock::SeededRandom;
use crate::sim::hooks::Impaired;
use crate::sim::json::{ObjectJsonExt, env_variable};
use crate::sim::kinds::Kind;
use crate::sim::setup::Flavour;

/// The parameters of such a script, from its pod.
pub struct FaultScript<'a> {
    pub kind: &'a str,
    pub node: &'a str,
    pub boot_id: &'a str,
    pub expires: i64,
    pub part: Impaired,
    process: &'a str,
    seconds: u64,
    uid: &'a str,
}

impl<'a> FaultScript<'a> {
    /// `None` also for a pod that only looks, and for one that kills another pod's process.
    pub fn from_pod(pod: &'a Value) -> Option<Self> {
        Self::parse(pod).filter(|script| !only_looks(pod) && script.process != "pod")
    }

    fn parse(pod: &'a Value) -> Option<Self> {
        let kind = pod["spec"]["containers"][0]["name"].text();
        if !matches!(kind, "freeze" | "kill" | "isolate" | "stop-kubelet") {
            return None;
        }
        let variable = |name| env_variable(pod, name);
        let process = variable("UPHEAVAL_MODE")?;
        let part = match (kind, process) {
            ("isolate", _) => Impaired::PeerNetwork,
            ("stop-kubelet", _) => Impaired::Kubelet,
            (_, "etcd") => Impaired::Etcd,
            (_, "kube-apiserver") => Impaired::ApiServer,
            _ => Impaired::Controller,
        };
        Some(Self {
            kind,
            node: pod["spec"]["nodeName"].text(),
            boot_id: variable("UPHEAVAL_BOOT_ID").unwrap_or_default(),
            expires: variable("UPHEAVAL_EXPIRES")?.parse().ok()?,
            part,
            process,
            seconds: variable("UPHEAVAL_SECONDS")?.parse().ok()?,
            uid: pod.uid(),
        })
    }

    /// Why it can never act on this machine.
    fn lasting_refusal(&self, world: &World, machine: &Machine) -> Option<&'static str> {
        let is_one_process = world.setup.flavour == Flavour::K3s;
        let has_process = match self.part {
            Impaired::Etcd => !is_one_process && machine.is_voter(),
            Impaired::ApiServer | Impaired::Controller => {
                !is_one_process && machine.role == Role::Master
            }
            _ => true,
        };
        match self.part {
            Impaired::Kubelet if is_one_process => Some("no-kubelet"),
            _ => (!has_process).then_some("no-process"),
        }
    }

    /// Returns the second at which it acted, or its termination message if it refuses.
    pub fn start(
        &self,
        world: &World,
        machine: &Machine,
        random: &mut SeededRandom,
    ) -> Result<i64, String> {
        let now = world.clock.now().as_second();
        let refusal = if self.boot_id != machine.boot_id {
            Some("boot-id")
        } else if now > self.expires {
            Some("expired")
        } else {
            self.lasting_refusal(world, machine)
        };
        if let Some(refusal) = refusal {
            return Err(format!("refused: {refusal}"));
        }
        // The kubelet starts a killed process again in its own time.
        let (limit, pod) = match self.kind {
            "kill" => (random.duration_in(5.0..30.0), None),
            _ => (Duration::from_secs(self.seconds), Some(self.uid)),
        };
        world.impair(self.node, self.part, Some(limit), pod);
        Ok(now)
    }

    /// `None` while the fault lasts.
    pub fn termination_message(&self, acted: i64, machine: &Machine) -> Option<String> {
        let seen = match self.kind {
            "freeze" => format!("{} was seen stopped, and then running", self.process),
            "kill" => format!("{} was killed, and a new process runs", self.process),
            "isolate" => "packets were counted as dropped, and the rules are gone".to_owned(),
            _ => "the kubelet was seen stopped, then active".to_owned(),
        };
        let healed = machine.healed.as_second();
        machine.impairment.is_none().then(|| format!("over {acted}..{healed} {healed} {seen}"))
    }
}

pub fn only_looks(pod: &Value) -> bool {
    !pod.label("upheaval.dev/look").is_empty()
}

/// The exit code and the termination message of a pod that only looks.
pub fn look(pod: &Value, world: &World, machine: &Machine) -> (u8, String) {
    let script = FaultScript::parse(pod).filter(|script| script.process != "pod");
    match script.and_then(|script| script.lasting_refusal(world, machine)) {
        Some(refusal) => (3, format!("refused: {refusal}")),
        None => (0, "looked".to_owned()),
    }
}

/// A fault ends when its script is told to stop or is killed, which takes a kubelet.
pub fn end_faults_of_stopped_pods(world: &World) {
    let is_wanted = |uid: &str| {
        let pods = world.list(Kind::Pod);
        pods.iter().any(|pod| pod.uid() == uid && pod["spec"]["activeDeadlineSeconds"].is_null())
    };
    world.heal_where(|machine| {
        let pod = machine.impairment.as_ref().and_then(|impairment| impairment.pod.as_deref());
        machine.kubelet_reports() && pod.is_some_and(|uid| !is_wanted(uid))
    });
}
