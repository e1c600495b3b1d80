//! What the watches hold at the moment of a failure. Taking it makes no call, so it delays nothing.

use std::collections::BTreeSet;

use super::EvidenceFile;
use crate::cluster::objects::{Node, Pod};
use crate::cluster::snapshot::{Snapshot, SourcePurpose};
use crate::common::redact::RedactedObject;
use crate::common::text::{sanitize, truncate_to};
use crate::health::kube_system::{KUBE_SYSTEM, SYSTEM_PODS};
use crate::journal::{Round, is_named};
use crate::targets::TargetStatus;
use crate::targets::track::TrackedObject;

pub const MAX_PODS: usize = 10;
const MAX_OBJECTS: usize = 10;

#[derive(Debug, Clone, Default)]
pub struct FailureCapture {
    pub round: u64,
    pub failure: String,
    /// The pods that are not ready, the most telling first.
    pub pods: Vec<Pod>,
    /// The failing objects.
    pub objects: Vec<RedactedObject>,
    /// Where to look for more.
    pub namespaces: BTreeSet<String>,
}

impl FailureCapture {
    pub fn take(round: &Round, snapshot: &Snapshot, status: &TargetStatus, failure: &str) -> Self {
        let mut capture =
            Self { round: round.plan.number, failure: failure.to_owned(), ..Self::default() };
        let mut pending = status.pending_components();
        // One that is healthy and waits its turn tells nothing of the failure.
        pending.retain(|component| {
            component.updating
                || component.degraded == Some(true)
                || component.available == Some(false)
                || failure.contains(&component.name)
        });
        let mut pods = Vec::<&Pod>::new();
        let mut seen = BTreeSet::new();
        let mut objects = Vec::new();
        for source in snapshot.sources().filter(|source| {
            source.purpose != SourcePurpose::FaultPods && source.collection.kind != "Secret"
        }) {
            for object in snapshot.objects(source) {
                let meta = object.meta();
                pods.extend(object.as_type::<Pod>().filter(|pod| {
                    pod.summary.runs && !pod.summary.ready && !pod.summary.terminating
                }));
                let is_pending =
                    || pending.iter().position(|component| is_named(&component.name, &meta.name));
                let rank = match (object.as_type::<Node>(), object.as_type::<TrackedObject>()) {
                    (Some(node), _) => (!node.is_ready()).then_some(0),
                    (_, Some(tracked)) => tracked.has_problem().then_some(0),
                    _ => meta.json.as_ref().and_then(|_| is_pending()),
                };
                let rank = rank.filter(|_| seen.insert(&meta.uid));
                objects.extend(rank.map(|rank| (rank, &source.collection, object)));
            }
        }
        objects.sort_by_key(|(rank, ..)| *rank);
        for (_, collection, object) in objects.into_iter().take(MAX_OBJECTS) {
            let saved = || serde_json::from_str(object.meta().json.as_ref()?).ok();
            let tracked = object.as_type::<TrackedObject>().map(|tracked| tracked.json.clone());
            let redacted =
                |json| RedactedObject::new(&collection.api_version(), &collection.kind, json);
            capture.objects.extend(tracked.or_else(saved).map(redacted));
            capture.namespaces.insert(object.meta().namespace.clone());
        }
        pods.sort_by_key(|Pod { termination_message, summary, metadata, .. }| {
            (termination_message.is_empty(), summary.stuck_reason.is_none(), &metadata.uid)
        });
        pods.dedup_by_key(|pod| &pod.metadata.uid);
        capture.pods = pods.into_iter().take(MAX_PODS).cloned().collect();
        capture.namespaces.extend(capture.pods.iter().map(|pod| pod.metadata.namespace.clone()));
        let of_system = &snapshot.health_index(&SYSTEM_PODS).components;
        if of_system.values().any(|pods| !pods.broken.is_empty()) {
            capture.namespaces.insert(KUBE_SYSTEM.to_owned());
        }
        capture.namespaces.remove("");
        capture
    }

    /// What a crashing pod said last.
    pub fn crash_message_line(&self) -> Option<String> {
        let pod = self.pods.first()?;
        let line = pod.termination_message.lines().map(str::trim).find(|line| !line.is_empty())?;
        Some(format!("pod {} ended with: {}", pod.metadata.name, truncate_to(line, 300)))
    }

    pub fn evidence_files(&self) -> Vec<EvidenceFile> {
        let mut summary = format!("{}\n", sanitize(&self.failure));
        for pod @ Pod { metadata, node, stuck_message, .. } in &self.pods {
            let reason = pod.summary.stuck_reason.as_deref().unwrap_or("not ready");
            let name = format!("{}/{}", metadata.namespace, metadata.name);
            summary += &format!("\npod {name} on {node}: {reason} {stuck_message}\n");
            let last_words = pod.termination_message.lines();
            summary.extend(last_words.map(|line| format!("    {}\n", sanitize(line))));
        }
        let objects = self.objects.iter().map(EvidenceFile::from_object);
        [EvidenceFile::new("failure.txt".to_owned(), &summary)].into_iter().chain(objects).collect()
    }
}
