//! A script on a node as a `Fault`.

use std::fmt::Debug;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::report;
use crate::cluster::effect::Effect;
use crate::cluster::objects::Pod;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::random::RandomStreams;
use crate::config::{
    As, ControlPlaneProcess, DnsLabel, DurationRange, Field, ImageReference, KeyError,
};
use crate::faults::node_pod::{FaultStartOrder, NodePodSettings, own_namespace};
use crate::faults::{
    Fault, FaultDecision, FaultInFlight, FaultMechanism, VictimSelector, VictimValueType, recovery,
};
use crate::health::guard::Footprint;
use crate::journal::{FaultRecord, Round};

/// The type that implements this holds the keys that the kind adds to `SharedScriptSettings`.
pub trait NodeScript: Serialize + DeserializeOwned + Debug + Send + Sync + 'static {
    const SCRIPT: &'static str;
    /// See `Fault::stops_the_node_lease`.
    const STOPS_THE_NODE_LEASE: bool = false;

    fn validate(&self, _section: &Field) -> Result<(), KeyError> {
        Ok(())
    }

    fn describe(&self) -> String;

    /// The one process that it hits, if it does not hit the whole node. The script gets its name as
    /// `UPHEAVAL_MODE`.
    fn process(&self) -> Option<ControlPlaneProcess> {
        None
    }

    fn duration(&self) -> Option<DurationRange> {
        None
    }

    fn extra_env_vars(&self, _order: FaultStartOrder) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct SharedScriptSettings {
    /// Which node is hit.
    #[serde(default, with = "As::<VictimValueType>")]
    target: VictimSelector,
    /// The image of the fault's pod, which needs a POSIX shell and nsenter.
    #[serde(default, with = "As::<Option<ImageReference>>")]
    image: Option<String>,
    /// Where the fault's pods are created.
    #[serde(default = "own_namespace", with = "As::<DnsLabel>")]
    namespace: String,
}

/// A fault that runs a script on its node.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ScriptFault<T> {
    #[serde(flatten)]
    shared: SharedScriptSettings,
    #[serde(flatten)]
    own: T,
}

/// The two parts are read apart, since serde's `flatten` would lose the place of an error.
pub fn read_script_fault<T: NodeScript>(section: &Field) -> Result<Arc<dyn Fault>, KeyError> {
    let own: T = section.read()?;
    own.validate(section)?;
    Ok(Arc::new(ScriptFault { shared: section.read()?, own }))
}

/// An API server may know no etcd member but the one beside it.
fn footprint_of(process: ControlPlaneProcess) -> Footprint {
    let etcd_member = process == ControlPlaneProcess::Etcd;
    let api_server = etcd_member || process == ControlPlaneProcess::KubeApiserver;
    Footprint { etcd_member, api_server, ..Footprint::WHOLE_NODE }
}

/// A process's static pods, unless every drill watches them.
fn static_pod_source(process: ControlPlaneProcess) -> Option<Source> {
    let selector = format!("component={}", process.name());
    (!footprint_of(process).api_server).then(|| Source::selected_pods("kube-system", &selector))
}

/// The pod of a script that follows functions.sh.
pub fn script_effect(
    pod: NodePodSettings,
    script: &str,
    mut variables: Vec<(&str, String)>,
    order: FaultStartOrder,
) -> Effect {
    variables.extend([
        ("UPHEAVAL_UNIT", order.intent.pod.clone().unwrap_or_default()),
        ("UPHEAVAL_SECONDS", order.intent.duration().as_secs().to_string()),
        ("UPHEAVAL_RECOVERY", order.schedule.recovery_timeout.as_secs().to_string()),
    ]);
    pod.create_pod_effect(&order.intent.kind, script, variables, order)
}

impl<T: NodeScript> ScriptFault<T> {
    fn unready_pod<'a>(&self, record: &FaultRecord, snapshot: &'a Snapshot) -> Option<&'a Pod> {
        let mut pods = self.sources().into_iter().flat_map(|source| snapshot.all::<Pod>(&source));
        pods.find(|pod| pod.node == record.intent.node && !pod.summary.ready)
    }

    fn pod_settings(&self) -> NodePodSettings<'_> {
        let SharedScriptSettings { namespace, image, .. } = &self.shared;
        NodePodSettings { namespace, image: image.as_deref(), reports: true }
    }
}

impl<T: NodeScript> Fault for ScriptFault<T> {
    fn victim_selector(&self) -> VictimSelector {
        self.shared.target.clone()
    }

    fn mechanism(&self) -> FaultMechanism<'_> {
        FaultMechanism::NodePod(self.pod_settings())
    }

    fn describe(&self) -> String {
        let lasting =
            self.own.duration().map(|range| format!(" for {range}, ended by the node itself"));
        self.own.describe() + &lasting.unwrap_or_default()
    }

    fn choose_mode(&self, _: RandomStreams, _: usize) -> &'static str {
        self.own.process().map_or("", ControlPlaneProcess::name)
    }

    fn duration(&self) -> Option<DurationRange> {
        self.own.duration()
    }

    fn footprint(&self, _: &str) -> Footprint {
        self.own.process().map_or(Footprint::WHOLE_NODE, footprint_of)
    }

    /// Pods that must be ready again on the node, beside those of etcd and the API server.
    fn sources(&self) -> Vec<Source> {
        Vec::from_iter(self.own.process().and_then(static_pod_source))
    }

    fn stops_the_node_lease(&self) -> bool {
        T::STOPS_THE_NODE_LEASE
    }

    fn start_effect(&self, order: FaultStartOrder) -> Effect {
        script_effect(self.pod_settings(), T::SCRIPT, self.own.extra_env_vars(order), order)
    }

    fn has_acted(&self, record: &FaultRecord, snapshot: &Snapshot) -> bool {
        report::script_has_acted(self.pod_settings(), record, snapshot)
    }

    /// A process that was killed is away until its pod is ready again.
    fn is_in_effect(&self, record: &FaultRecord, _: &Round, snapshot: &Snapshot) -> bool {
        self.own.duration().is_none() && self.unready_pod(record, snapshot).is_some()
    }

    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision {
        let FaultInFlight { record, snapshot, .. } = in_flight;
        let Some(healed) = &record.healed else {
            return report::decide_from_report(
                in_flight,
                self.pod_settings(),
                T::STOPS_THE_NODE_LEASE,
            );
        };
        let problem = self
            .unready_pod(record, snapshot)
            .map(|pod| format!("has the pod {}, which is not ready", pod.metadata.name));
        recovery::judge_recovery(in_flight, healed, problem)
    }
}
