//! `kill` with `pods`: the main process of a pod crashes, and its kubelet starts it again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::effect::Effect;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::random::RandomStreams;
use crate::common::time::format_duration;
use crate::config::{As, DnsLabel, Field, ImageReference, KeyError};
use crate::faults::node_pod::{FaultStartOrder, NodePodSettings, own_namespace};
use crate::faults::node_script::{decide_from_report, script, script_effect, script_has_acted};
use crate::faults::victim_pod::HitPod;
use crate::faults::{
    Fault, FaultDecision, FaultInFlight, FaultMechanism, PodSelector, VictimSelector,
};
use crate::health::guard::Footprint;
use crate::journal::{FaultHealing, FaultOutcome, FaultRecord, Round, VictimPod};

const SCRIPT: &str = script!("kill_pod.sh");

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct KillPod {
    /// In place of `process`: one of these pods has its main process killed.
    pods: PodSelector,
    /// The image of the fault's pod, which needs a POSIX shell and nsenter.
    #[serde(default, with = "As::<Option<ImageReference>>")]
    image: Option<String>,
    /// Where the fault's pods are created.
    #[serde(default = "own_namespace", with = "As::<DnsLabel>")]
    namespace: String,
}

impl KillPod {
    fn pod_settings(&self) -> NodePodSettings<'_> {
        NodePodSettings { namespace: &self.namespace, image: self.image.as_deref(), reports: true }
    }

    /// What shows that the victim is back, or that its workload does without it.
    fn describe_return(
        &self,
        victim: &VictimPod,
        round: &Round,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let hit = HitPod::new(&self.pods, victim, round, snapshot);
        match hit.pod().filter(|pod| pod.summary.runs && !pod.summary.terminating) {
            Some(pod) => (pod.summary.ready && *pod.container_id != victim.container)
                .then(|| "the pod is ready with a new container".to_owned()),
            None => hit.describe_replacement(),
        }
    }
}

impl Fault for KillPod {
    fn validate(&self, section: &Field) -> Result<(), KeyError> {
        self.pods.validate(section)
    }

    fn victim_selector(&self) -> VictimSelector {
        VictimSelector::Pods(self.pods.clone())
    }

    fn target_key(&self) -> &'static str {
        "pods"
    }

    fn mechanism(&self) -> FaultMechanism<'_> {
        FaultMechanism::NodePod(self.pod_settings())
    }

    fn describe(&self) -> String {
        "the main process killed".to_owned()
    }

    fn choose_mode(&self, _: RandomStreams, _: usize) -> &'static str {
        "pod"
    }

    /// This is asked only about a pod of etcd or of an API server.
    fn footprint(&self, _: &str) -> Footprint {
        Footprint::WHOLE_NODE
    }

    fn sources(&self) -> Vec<Source> {
        vec![self.pods.whole_namespace()]
    }

    fn start_effect(&self, order: FaultStartOrder) -> Effect {
        let container = order.intent.victim.as_ref().map(|pod| pod.container.clone());
        let variables = vec![("UPHEAVAL_CONTAINER_ID", container.unwrap_or_default())];
        script_effect(self.pod_settings(), SCRIPT, variables, order)
    }

    fn has_acted(&self, record: &FaultRecord, snapshot: &Snapshot) -> bool {
        script_has_acted(self.pod_settings(), record, snapshot)
    }

    fn is_in_effect(&self, record: &FaultRecord, round: &Round, snapshot: &Snapshot) -> bool {
        let victim = record.intent.victim.as_ref().filter(|_| record.took_hold);
        victim.is_some_and(|victim| self.describe_return(victim, round, snapshot).is_none())
    }

    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision {
        let FaultInFlight { record, schedule, run, round, snapshot, .. } = in_flight;
        let Some((healed, victim)) = record.healed.as_ref().zip(record.intent.victim.as_ref())
        else {
            return decide_from_report(in_flight, self.pod_settings(), false);
        };
        let FaultHealing { time, proven, detail, .. } = &healed.value;
        if !proven {
            return FaultDecision::ended(FaultOutcome::NotFired, detail);
        }
        if let Some(back) = self.describe_return(victim, round, snapshot) {
            return FaultDecision::ended(FaultOutcome::Confirmed, format!("{detail}, and {back}"));
        }
        let timeout = schedule.recovery_timeout;
        in_flight.after_deadline(run.deadline_after(*time, timeout), || {
            let timeout = format_duration(timeout);
            let detail = format!("{detail}, and {timeout} later no pod is ready in its place");
            FaultDecision::ended(FaultOutcome::NotRecovered, detail)
        })
    }
}
