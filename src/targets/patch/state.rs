//! What the patch target stores, besides what its tracker does. It is part of the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::objects::ObjectReference;
use crate::journal::{RequestAnnotation, RoundPlan, Run};

/// The target's part of a round's plan.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PatchPlan {
    pub patched: Option<ObjectReference>,
}

/// The target's part of a rollback's request.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PatchRollback {
    /// The paths that it skipped, since someone else had changed them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_alone: Vec<String>,
}

/// What a request of format 2 had, and the Secret of old values has now.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Format2Request {
    earlier: Option<Value>,
    owners: BTreeMap<String, Vec<String>>,
}

/// `None` if the round's target is no patch.
pub fn patched_object(plan: &RoundPlan) -> Option<&ObjectReference> {
    plan.target_state.get::<PatchPlan>().patched.as_ref()
}

pub(super) fn format_2_old_values(request: &RequestAnnotation) -> Option<&Value> {
    request.target_state.get::<Format2Request>().earlier.as_ref()
}

/// The patched object's UID, and the names of its earlier field managers by a pointer into `fieldsV1`.
pub fn format_2_owners(run: &Run) -> Option<(String, BTreeMap<String, Vec<String>>)> {
    let rounds = run.rounds.iter().filter(|round| patched_object(&round.plan).is_some());
    rounds.flat_map(|round| round.request_legs()).rev().find_map(|leg| {
        let owners = &leg.request.target_state.get::<Format2Request>().owners;
        (!owners.is_empty()).then(|| (leg.request.object_uid.clone(), owners.clone()))
    })
}
