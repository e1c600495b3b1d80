//! `delete-pod`: deletes one pod of a selector, as `kubectl delete pod` would.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::node_pod::FaultStartOrder;
use super::{
    Fault, FaultDecision, FaultInFlight, FaultKind, FaultMechanism, VictimSelector, read_fault,
};
use crate::cluster::effect::{Effect, Write};
use crate::cluster::objects::Pod;
use crate::cluster::snapshot::Source;
use crate::common::time::format_duration;
use crate::config::{As, DnsLabel, Field, KeyError, LabelSelector, schema_of};
use crate::health::guard::Footprint;
use crate::journal::{FaultOutcome, VictimPod};

pub static KIND: FaultKind = FaultKind {
    name: "delete-pod",
    ongoing: "deleting",
    read: read_fault::<DeletePod>,
    schema: schema_of::<DeletePod>,
    proof: "a ready replacement for a UID that is gone",
    modes: &[],
};

/// An API server gives up on a write after a minute.
const MAX_WRITE_TIME: Duration = Duration::from_secs(75);

/// Deletes a pod that is ready and has a controller.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct DeletePod {
    /// The pods that one is drawn from.
    pods: PodSelector,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct PodSelector {
    /// The namespace of the pods.
    #[serde(with = "As::<DnsLabel>")]
    namespace: String,
    /// A label selector for the pods.
    #[serde(with = "As::<LabelSelector>")]
    selector: Option<String>,
}

impl PodSelector {
    fn source(&self) -> Source {
        Source::selected_pods(&self.namespace, self.selector.as_deref().unwrap_or_default())
    }
}

impl Fault for DeletePod {
    fn validate(&self, section: &Field) -> Result<(), KeyError> {
        let field = section.key("pods").key("selector");
        let empty =
            || field.refuse("an empty selector matches every pod", "name a label, like app=api");
        self.pods.selector.as_ref().map(drop).ok_or_else(empty)
    }

    fn victim_selector(&self) -> VictimSelector {
        let selector = self.pods.selector.clone().unwrap_or_default();
        VictimSelector::Pods { namespace: self.pods.namespace.clone(), selector }
    }

    fn target_key(&self) -> &'static str {
        "pods"
    }

    fn mechanism(&self) -> FaultMechanism<'_> {
        FaultMechanism::ApiWrite
    }

    fn describe(&self) -> String {
        "deleted, whatever their disruption budget".to_owned()
    }

    /// This is asked only about a pod of etcd or of an API server.
    fn footprint(&self, _: &str) -> Footprint {
        Footprint::WHOLE_NODE
    }

    fn start_effect(&self, order: FaultStartOrder) -> Effect {
        let VictimPod { name, uid, .. } = order.intent.victim.clone().unwrap_or_default();
        Effect::Write(Box::new(Write::Delete { source: self.pods.source(), name, uid }))
    }

    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision {
        let FaultInFlight { record, schedule, run, snapshot, .. } = in_flight;
        let victim = record.intent.victim.clone().unwrap_or_default();
        let mut pods = Vec::from_iter(snapshot.all::<Pod>(&self.pods.source()));
        pods.retain(|pod| pod.workload_name() == victim.workload);
        let is_there = pods.iter().any(|pod| pod.metadata.uid == victim.uid);
        if record.acted.is_none() {
            // An upgrade deletes pods too, so only the server's reply shows that this one was ours.
            let detail = "the API never acknowledged the deletion";
            let not_fired = FaultDecision::ended(FaultOutcome::NotFired, detail);
            if !is_there {
                return not_fired;
            }
            let last_chance = run.deadline_after(record.requested, MAX_WRITE_TIME);
            return in_flight.after_deadline(last_chance, || not_fired);
        }
        if let Some(new) = ready_replacement(&pods, &victim).filter(|_| !is_there) {
            let proof = format!("UID {} is gone, and {} is ready", victim.uid, new.metadata.name);
            return FaultDecision::ended(FaultOutcome::Confirmed, proof);
        }
        let timeout = schedule.recovery_timeout;
        in_flight.after_deadline(run.deadline_after(record.requested, timeout), || {
            let state = if is_there { "it is still there" } else { "no replacement is ready" };
            let detail = format!("{} after its deletion, {state}", format_duration(timeout));
            FaultDecision::ended(FaultOutcome::NotRecovered, detail)
        })
    }
}

/// `pods` are those of the victim's workload.
fn ready_replacement<'a>(pods: &[&'a Pod], victim: &VictimPod) -> Option<&'a Pod> {
    let serves = |pod: &Pod| pod.summary.ready && !pod.summary.terminating;
    let is_new = |pod: &Pod| pod.metadata.creation_timestamp >= Some(victim.chosen);
    // A rollout that was about to retire the victim has made its replacement already.
    let has_rolled_on =
        pods.iter().all(|pod| serves(pod) && pod.summary.owner.name != victim.owner);
    // In a rollout no one pod is the replacement. Otherwise it may be any of the new ones, so all must serve.
    let is_rolling = pods.array_windows().any(|[a, b]| a.summary.revision != b.summary.revision);
    let is_whole = is_rolling || pods.iter().all(|pod| serves(pod) || !is_new(pod));
    pods.iter().copied().find(|pod| serves(pod) && (is_new(pod) && is_whole || has_rolled_on))
}
