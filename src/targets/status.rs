//! How far a target has got with the round's current request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::effect::Write;
use crate::common::text::join_first;
use crate::journal::{ComponentStatus, OldAndNewPods, Progress, Release, TargetState};

#[derive(Debug, Clone, Default)]
pub struct TargetStatus {
    pub request: RequestStatus,
    /// What someone else has changed in part of the target. We still roll back the other parts.
    pub interference: Option<String>,
    /// The round's target, as far as it is resolved.
    pub to: Release,
    pub progress: Option<Progress>,
    /// Whether something is on its way to the request's goal, and not merely hit by a fault of ours.
    pub is_changing: bool,
    /// A target may hand out the same `Arc` again for one that has not changed in this round.
    pub components: Vec<Arc<ComponentStatus>>,
    /// The components that the upgrade has just removed.
    pub dropped: Vec<String>,
    /// The cluster's own summary of what it is doing or what is wrong.
    pub note: String,
    /// `None` where there are no node pools.
    pub pools: Option<NodePoolsStatus>,
    /// Why a target that was reached is no longer where it should be.
    pub unsettled_reason: Option<String>,
    /// Why a cluster that looks settled still cannot be passed.
    pub inconclusive_reason: Option<String>,
    /// What has been read and is not judged yet. The settle period does not end before it is.
    pub unjudged: Option<String>,
    /// The object that has been starting for the longest, and since when. It does not break the settle
    /// period, but one that it began in does not end before it is healthy.
    pub starting: Option<(Timestamp, String)>,
    /// The components that have no replicas because the upgrade asks for none.
    pub switched_off: Vec<String>,
    /// Remarks that are shown beside the verdict.
    pub notes: Vec<String>,
    pub pod_mixes: BTreeMap<String, OldAndNewPods>,
    /// The next write, for a leg that needs several.
    pub next_write: Option<Write>,
    /// A write that the rollback still needs, even out of turn. It undoes only our own changes.
    pub remaining_rollback: Option<Write>,
    /// What the next request has to record, such as the failures that show already.
    pub next_request_state: TargetState,
    /// Whether something is still asked to be upgraded, as opposed to being on its way back.
    pub needs_undo: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum RequestStatus {
    /// Not requested, or not answered yet.
    #[default]
    Pending,
    /// The refusal counts once it has lasted for `grace`.
    Refused { message: String, grace: Duration },
    /// The cluster has accepted the request and is carrying it out.
    Working,
    /// The cluster has given up.
    Failed(String),
    /// The request is complete. Holds the completion time, if the cluster reports one.
    Reached(Option<Timestamp>),
    /// Someone else has changed the target, and nothing of it is ours any more.
    TakenOver(String),
}

#[derive(Debug, Clone)]
pub enum NodePoolsStatus {
    Done(Option<Timestamp>),
    Unfinished { why: String, nodes_left: u32 },
}

impl TargetStatus {
    /// Keeps a leg from counting as complete, and one that was complete from counting as settled.
    pub(super) fn mark_incomplete(&mut self, why: String) {
        if matches!(self.request, RequestStatus::Reached(_)) {
            self.request = RequestStatus::Working;
        }
        if self.note.is_empty() {
            self.note.clone_from(&why);
        }
        self.unsettled_reason.get_or_insert(why);
    }

    /// The components that are not done, the likeliest causes first.
    pub fn pending_components(&self) -> Vec<&ComponentStatus> {
        let mut pending = Vec::from_iter(self.components.iter().map(Arc::as_ref));
        pending.retain(|component| component.counted && component.pending.is_some());
        pending.sort_by_key(|ComponentStatus { degraded, available, updating, .. }| {
            (*degraded != Some(true), *available != Some(false), !updating)
        });
        pending
    }

    /// What is stuck, why, and since when.
    pub fn describe_pending(&self) -> String {
        let parts = [join_first(self.pending_components(), 3, "; "), self.note.clone()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(". ")
    }
}
