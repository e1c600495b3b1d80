//! A reboot as a `Fault`.

use std::time::Duration;

use rand::RngExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::proof;
use crate::cluster::effect::{Effect, FaultProgramRole};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::random::RandomStreams;
use crate::config::{As, DnsLabel, Field, ImageReference, KeyError, LabelSelector, schema_of};
use crate::faults::node_command::NodeCommandValueType;
use crate::faults::node_pod::{FaultStartOrder, NodePodSettings, own_namespace};
use crate::faults::{
    Fault, FaultDecision, FaultInFlight, FaultKind, FaultMechanism, VictimSelector, node_command,
    read_fault,
};
use crate::health::guard::Footprint;
use crate::journal::{FaultIntent, FaultRecord, Round};

pub static KIND: FaultKind = FaultKind {
    name: "reboot",
    ongoing: "rebooting",
    read: read_fault::<Reboot>,
    schema: schema_of::<Reboot>,
    proof: "a Ready node with a new boot ID",
    modes: &[GRACEFUL, FORCE],
};

const GRACEFUL: &str = "graceful";
const FORCE: &str = "force";
const SCRIPT: &str = concat!(include_str!("../guards.sh"), include_str!("reboot.sh"));

/// Reboots nodes.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("not" = {"required": ["command", "image"]}))]
pub struct Reboot {
    /// A clean shutdown, a hard reset, or both in random order.
    #[serde(default)]
    pub mode: RebootMode,
    /// A label selector for the nodes. If left out: the control plane.
    #[serde(default, with = "As::<LabelSelector>")]
    pub selector: Option<String>,
    /// The reboot pod's image, which needs a POSIX shell.
    #[serde(default, with = "As::<Option<ImageReference>>")]
    pub image: Option<String>,
    /// Where reboot pods are created.
    #[serde(default = "own_namespace", with = "As::<DnsLabel>")]
    pub namespace: String,
    /// A program and its arguments, with {node} and optionally {mode}, run in place of the pod.
    #[serde(default, with = "As::<Option<NodeCommandValueType>>")]
    pub command: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RebootMode {
    #[default]
    Graceful,
    Force,
    Mixed,
}

impl Reboot {
    fn pod(&self) -> NodePodSettings<'_> {
        NodePodSettings { namespace: &self.namespace, image: self.image.as_deref(), reports: false }
    }
}

impl Fault for Reboot {
    fn validate(&self, section: &Field) -> Result<(), KeyError> {
        let Some(words) = &self.command else { return Ok(()) };
        if self.image.is_some() {
            let cause = "with `command` there is no pod to run this image";
            return Err(section.key("image").refuse(cause, "remove `image` or `command`"));
        }
        let list = section.key("command");
        node_command::check_placeholders(words, &list, &["node", "mode"])?;
        if !words.iter().any(|word| word.contains("{node}")) {
            let cause = "without {node}, the command cannot know which node to reboot";
            return Err(list.refuse(cause, node_command::EXAMPLE));
        }
        Ok(())
    }

    fn victim_selector(&self) -> VictimSelector {
        self.selector.clone().map_or(VictimSelector::Master, VictimSelector::Nodes)
    }

    fn target_key(&self) -> &'static str {
        "selector"
    }

    fn event_reason(&self) -> &'static str {
        "NodeReboot"
    }

    fn reports_its_start(&self) -> bool {
        false
    }

    fn mechanism(&self) -> FaultMechanism<'_> {
        let program = self.command.iter().flatten().next();
        program
            .map_or(FaultMechanism::NodePod(self.pod()), |program| FaultMechanism::Program(program))
    }

    fn describe(&self) -> String {
        match self.mode {
            RebootMode::Graceful => GRACEFUL.to_owned(),
            RebootMode::Force => FORCE.to_owned(),
            RebootMode::Mixed => format!("{GRACEFUL} and {FORCE}"),
        }
    }

    fn choose_mode(&self, random: RandomStreams, index: usize) -> &'static str {
        // Mixed modes are drawn in pairs, so that the first two reboots try both.
        let drawn = || random.stream("mode", index / 2).random::<bool>() == index.is_multiple_of(2);
        let force = self.mode == RebootMode::Force || self.mode == RebootMode::Mixed && drawn();
        if force { FORCE } else { GRACEFUL }
    }

    fn possible_modes(&self) -> Vec<&'static str> {
        match self.mode {
            RebootMode::Graceful => vec![GRACEFUL],
            RebootMode::Force => vec![FORCE],
            RebootMode::Mixed => vec![GRACEFUL, FORCE],
        }
    }

    fn footprint(&self, mode: &str) -> Footprint {
        // A node stays Ready through a clean shutdown, which can take minutes.
        let unnoticed_for = Duration::from_mins(if mode == GRACEFUL { 10 } else { 1 });
        Footprint { unnoticed_for, ..Footprint::WHOLE_NODE }
    }

    fn start_effect(&self, order: FaultStartOrder) -> Effect {
        let Some(words) = &self.command else {
            return self.pod().create_pod_effect(KIND.name, SCRIPT, Vec::new(), order);
        };
        let FaultIntent { node, mode, .. } = order.intent;
        let fill = |word: &String| word.replace("{mode}", mode).replace("{node}", node);
        let role = FaultProgramRole::Reboot { is_graceful: mode == GRACEFUL };
        Effect::RunProgram { role, arguments: words.iter().map(fill).collect() }
    }

    fn has_acted(&self, record: &FaultRecord, snapshot: &Snapshot) -> bool {
        let node = snapshot.node(&record.intent.node);
        node.is_some_and(|node| !node.is_ready() || proof::has_rebooted(record, node))
    }

    fn is_in_effect(&self, record: &FaultRecord, round: &Round, snapshot: &Snapshot) -> bool {
        let Some(node) = snapshot.node(&record.intent.node) else { return false };
        if !node.is_ready() || !proof::has_rebooted(record, node) {
            return !node.is_ready() || record.took_hold;
        }
        // A quick reboot shows only as a new boot ID. Unless we were away, it has ended just now.
        let was_watched = round.gaps.iter().all(|gap| gap.to <= record.requested);
        let began_in_time =
            round.faults_count_since().is_some_and(|(_, since)| since <= record.requested);
        began_in_time || was_watched && !record.took_hold
    }

    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision {
        let pods = Source::fault_pods(&self.namespace);
        let name = in_flight.record.intent.pod.as_ref();
        proof::judge_reboot(in_flight, name.and_then(|name| in_flight.snapshot.get(&pods, name)))
    }
}
