//! What the watches hold at the moment of a failure. Taking it makes no call, so it delays nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::redacted;
use crate::objects::{Node, Pod};
use crate::program::redact;
use crate::snapshot::{Snapshot, SourcePurpose};
use crate::state::{Round, is_named};
use crate::targets::TargetStatus;
use crate::targets::track::TrackedObject;
use crate::text::{sanitize, truncate_to};

pub const MAX_PODS: usize = 10;
const MAX_OBJECTS: usize = 10;

#[derive(Debug, Clone, Default)]
pub struct Capture {
    pub round: u64,
    pub failure: String,
    /// The pods that are not ready, the most telling first.
    pub pods: Vec<Pod>,
    /// The failing objects, each with its kind.
    pub objects: Vec<(String, Value)>,
    /// Where to look for more.
    pub namespaces: BTreeSet<String>,
}

impl Capture {
    pub fn take(round: &Round, snapshot: &Snapshot, status: &TargetStatus, failure: &str) -> Self {
        let mut capture =
            Self { round: round.plan.number, failure: failure.to_owned(), ..Self::default() };
        let (pending, mut pods, mut seen) =
            (status.pending_components(), Vec::<&Pod>::new(), BTreeSet::new());
        let mut objects = Vec::new();
        for source in snapshot
            .sources()
            .filter(|it| it.purpose != SourcePurpose::FaultPods && it.collection.kind != "Secret")
        {
            for object in snapshot.objects(source) {
                let (meta, kind) = (object.meta(), &source.collection.kind);
                pods.extend(
                    object.as_type::<Pod>().filter(|it| {
                        it.summary.runs && !it.summary.ready && !it.summary.terminating
                    }),
                );
                let is_pending = || pending.iter().position(|it| is_named(&it.name, &meta.name));
                let rank = match (object.as_type::<Node>(), object.as_type::<TrackedObject>()) {
                    (Some(node), _) => (!node.ready()).then_some(0),
                    (_, Some(tracked)) => tracked.has_problem().then_some(0),
                    _ => meta.json.as_ref().and_then(|_| is_pending()),
                };
                objects.extend(
                    rank.filter(|_| seen.insert(&meta.uid)).map(|rank| (rank, kind, object)),
                );
            }
        }
        objects.sort_by_key(|(rank, ..)| *rank);
        for (_, kind, object) in objects.into_iter().take(MAX_OBJECTS) {
            let saved = || serde_json::from_str(object.meta().json.as_ref()?).ok();
            let json = object.as_type::<TrackedObject>().map(|it| it.json.clone()).or_else(saved);
            capture.objects.extend(json.map(|json| (kind.to_string(), json)));
            capture.namespaces.insert(object.meta().namespace.clone());
        }
        pods.sort_by_key(|it| {
            (it.termination_message.is_empty(), it.summary.stuck_reason.is_none(), &it.metadata.uid)
        });
        pods.dedup_by_key(|it| &it.metadata.uid);
        capture.pods = pods.into_iter().take(MAX_PODS).cloned().collect();
        capture.namespaces.extend(capture.pods.iter().map(|it| it.metadata.namespace.clone()));
        capture.namespaces.remove("");
        capture
    }

    /// What a crashing pod said last.
    pub fn most_telling_line(&self) -> Option<String> {
        let pod = self.pods.first()?;
        let message = redact(&pod.termination_message, &[]);
        let line = message.lines().map(str::trim).find(|line| !line.is_empty())?;
        Some(format!("pod {} ended with: {}", pod.metadata.name, truncate_to(line, 300)))
    }

    /// Each file's name and text.
    pub fn files(&self) -> Vec<(String, String)> {
        let mut summary = format!("{}\n", sanitize(&self.failure));
        for Pod { metadata, node, summary: state, stuck_message, termination_message, .. } in
            &self.pods
        {
            let reason = state.stuck_reason.as_deref().unwrap_or("not ready");
            summary += &format!(
                "\npod {}/{} on {node}: {reason} {stuck_message}\n",
                metadata.namespace, metadata.name
            );
            summary.extend(
                termination_message.lines().map(|line| format!("    {}\n", sanitize(line))),
            );
        }
        let objects = self.objects.iter().map(|(kind, object)| object_file(kind, object));
        [("failure.txt".to_owned(), redacted::text(&summary))].into_iter().chain(objects).collect()
    }
}

pub(super) fn object_file(kind: &str, object: &Value) -> (String, String) {
    let [namespace, name] =
        ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default());
    (
        format!("{}.yaml", redacted::file_name(&[kind, namespace, name])),
        redacted::yaml(object.clone()),
    )
}
