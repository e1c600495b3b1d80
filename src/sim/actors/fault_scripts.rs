//! What the scripts of the product's faults, other than the reboot's, do on a machine.

use std::time::Duration;

use serde_json::Value;

use super::hardware::{Role, SimulatedHost};
use super::world::World;
use crate::sim::clock::SeededRandom;
use crate::sim::hooks::Impaired;
use crate::sim::json::Json;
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
    pub fn of(pod: &'a Value) -> Option<Self> {
        let container = &pod["spec"]["containers"][0];
        let kind = container["name"]
            .as_str()
            .filter(|it| matches!(*it, "freeze" | "kill" | "isolate" | "stop-kubelet"))?;
        let variable = |name: &str| {
            Some(container["env"].items().iter().find(|it| it["name"] == name)?["value"].text())
        };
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
            boot_id: variable("UPHEAVAL_BOOT_ID")?,
            expires: variable("UPHEAVAL_EXPIRES")?.parse().ok()?,
            part,
            process,
            seconds: variable("UPHEAVAL_SECONDS")?.parse().ok()?,
            uid: pod.uid(),
        })
    }

    /// Returns the second at which it acted, or its termination message if it refuses.
    pub fn start(
        &self,
        world: &World,
        machine: &SimulatedHost,
        random: &mut SeededRandom,
    ) -> Result<i64, String> {
        let (now, is_one_process) =
            (world.clock.now().as_second(), world.setup.flavour == Flavour::K3s);
        let refusal = match self.part {
            _ if self.boot_id != machine.boot_id => "boot-id",
            _ if now > self.expires => "expired",
            Impaired::Kubelet if is_one_process => "no-kubelet",
            Impaired::Etcd if is_one_process || !machine.votes() => "no-process",
            Impaired::ApiServer | Impaired::Controller
                if is_one_process || machine.role != Role::Master =>
            {
                "no-process"
            }
            _ => "",
        };
        if !refusal.is_empty() {
            return Err(format!("refused: {refusal}"));
        }
        // The kubelet starts a killed process again in its own time.
        let (limit, pod) = match self.kind {
            "kill" => (random.span(5.0..30.0), None),
            _ => (Duration::from_secs(self.seconds), Some(self.uid)),
        };
        world.impair(self.node, self.part, Some(limit), pod);
        Ok(now)
    }

    /// Its termination message, once its fault is over.
    pub fn last_words(&self, acted: i64, machine: &SimulatedHost) -> Option<String> {
        let seen = match self.kind {
            "freeze" => format!("{} was seen stopped, and then running", self.process),
            "kill" => format!("{} was killed, and a new process runs", self.process),
            "isolate" => "packets were counted as dropped, and the rules are gone".to_owned(),
            _ => "the kubelet was seen stopped, then active".to_owned(),
        };
        machine
            .impairment
            .is_none()
            .then(|| format!("over {acted}..{0} {0} {seen}", machine.healed.as_second()))
    }
}

/// A fault ends when its script is told to stop or is killed, which takes a kubelet.
pub fn end_with_their_pods(world: &World) {
    let is_wanted = |uid: &str| {
        let pods = world.list(Kind::Pod);
        pods.iter().any(|pod| pod.uid() == uid && pod["spec"]["activeDeadlineSeconds"].is_null())
    };
    let ended = |machine: &SimulatedHost| {
        machine.kubelet_reports()
            && machine
                .impairment
                .as_ref()
                .and_then(|it| it.pod.as_deref())
                .is_some_and(|uid| !is_wanted(uid))
    };
    let nodes = Vec::from_iter(
        world
            .hardware
            .lock()
            .machines
            .iter()
            .filter(|(_, it)| ended(it))
            .map(|(name, _)| name.clone()),
    );
    nodes.iter().for_each(|node| world.heal(node));
}
