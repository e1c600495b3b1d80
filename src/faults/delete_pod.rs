//! `delete-pod`: deletes one pod of a selector, as `kubectl delete pod` would.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::node_pod::FaultStartOrder;
use super::victim_pod::HitPod;
use super::{
    Fault, FaultDecision, FaultInFlight, FaultKind, FaultMechanism, PodSelector, VictimSelector,
    read_fault,
};
use crate::cluster::MAX_WRITE_TIME;
use crate::cluster::effect::{Effect, Write};
use crate::cluster::objects::{Collection, Permission};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::time::format_duration;
use crate::config::{Field, KeyError, schema_of};
use crate::health::guard::Footprint;
use crate::journal::{FaultOutcome, FaultRecord, Round, VictimPod};

pub static KIND: FaultKind = FaultKind {
    name: "delete-pod",
    ongoing: "deleting",
    read: read_fault::<DeletePod>,
    schema: schema_of::<DeletePod>,
    proof: "a ready replacement for a UID that is gone",
    modes: &[],
};

/// A fault is recorded some seconds before it is sent.
const LAST_CHANCE: Duration = MAX_WRITE_TIME.saturating_add(Duration::from_secs(10));

/// Deletes a pod that has a controller.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct DeletePod {
    /// The pods that one is drawn from.
    pods: PodSelector,
}

impl Fault for DeletePod {
    fn validate(&self, section: &Field) -> Result<(), KeyError> {
        self.pods.validate(section)
    }

    fn victim_selector(&self) -> VictimSelector {
        VictimSelector::Pods(self.pods.clone())
    }

    fn sources(&self) -> Vec<Source> {
        vec![self.pods.whole_namespace()]
    }

    fn permissions(&self) -> Vec<Permission> {
        vec![Permission::new(&["delete"], Collection::PODS.within(&self.pods.namespace))]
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

    fn is_in_effect(&self, record: &FaultRecord, round: &Round, snapshot: &Snapshot) -> bool {
        let Some(victim) = record.acted.and(record.intent.victim.as_ref()) else { return false };
        HitPod::new(&self.pods, victim, round, snapshot).describe_replacement().is_none()
    }

    fn decide_next_step(&self, in_flight: FaultInFlight) -> FaultDecision {
        let FaultInFlight { record, schedule, run, round, snapshot, .. } = in_flight;
        let victim = record.intent.victim.clone().unwrap_or_default();
        let hit = HitPod::new(&self.pods, &victim, round, snapshot);
        let is_there = hit.pod().is_some();
        if record.acted.is_none() {
            // An upgrade deletes pods too, so only the server's reply shows that this one was ours.
            let detail = "the API never acknowledged the deletion";
            let not_fired = FaultDecision::ended(FaultOutcome::NotFired, detail);
            if !is_there {
                return not_fired;
            }
            let last_chance = run.deadline_after(record.requested, LAST_CHANCE);
            return in_flight.after_deadline(last_chance, || not_fired);
        }
        if let Some(new) = hit.describe_replacement().filter(|_| !is_there) {
            let proof = format!("UID {} is gone, and {new}", victim.uid);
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
