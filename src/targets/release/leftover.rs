//! What becomes of our last request in `spec.desiredUpdate`. Whoever patches a single key there next would
//! inherit the others: `force` would waive the signature check, and `version` or `image` contradict theirs.

use serde::Deserialize;
use serde_json::{Value, json};

use super::acceptance;
use super::state::release_request;
use crate::journal::{Direction, RequestAnnotation};
use crate::platforms::openshift::{ClusterVersion, DesiredUpdate};
use crate::targets::patch::{entries_owning, is_ours};

/// The keys that our requests set.
const KEYS: [&str; 4] = ["architecture", "version", "image", "force"];

#[derive(Debug, PartialEq)]
pub enum UpdateLeftover {
    /// The merge patch that clears it.
    Clear(Value),
    /// It cannot be cleared yet. Holds what to tell the user.
    Unfinished(String),
}

/// Our request, if `spec.desiredUpdate` still is what it stored.
fn request_still_in_spec(version: &ClusterVersion) -> Option<RequestAnnotation> {
    let request = RequestAnnotation::from_object(&version.metadata)?;
    let asked = version.spec.desired_update.as_ref()?;
    let rewritten = acceptance::stored_release(version, &request).is_some();
    let stands = match request.direction {
        Direction::Upgrade => rewritten || asked.release.same_as(&request.to),
        Direction::Rollback => rewritten || asked.release.same_as(&request.from),
        Direction::Withdrawal => release_request(&request).earlier.as_ref() == Some(asked),
    };
    stands.then_some(request)
}

/// `spec.desiredUpdate` as it was before any request of ours.
pub fn original_desired_update(version: &ClusterVersion) -> Option<DesiredUpdate> {
    match request_still_in_spec(version) {
        Some(request) => release_request(&request).original.clone(),
        None => version.spec.desired_update.clone(),
    }
}

/// The original, unforced, if it names just what the cluster runs. Any other could start an upgrade.
fn restorable_update(
    request: Option<&RequestAnnotation>,
    version: &ClusterVersion,
) -> Option<DesiredUpdate> {
    let original = release_request(request?).original.clone()?;
    let running = &version.status.desired;
    let agrees = |asked: &String, running: &String| asked.is_empty() || asked == running;
    let names_it = original.release.same_as(running)
        && agrees(&original.release.version, &running.version)
        && agrees(&original.release.image, &running.image);
    (names_it && original.architecture.is_empty())
        .then_some(DesiredUpdate { force: false, ..original })
}

/// Whether `managedFields` shows that no one else has set this key.
fn no_other_manager_owns(object: &Value, key: &str) -> bool {
    object["metadata"]["managedFields"].is_array()
        && entries_owning(object, &["spec", "desiredUpdate", key]).all(is_ours)
}

/// Without `desiredUpdate`, the version operator keeps to the release that it runs itself, and loads
/// no payload. In mid-upgrade that may be another release than the one asked for, and a restarted
/// operator would need `force` again. So nothing is cleared before the release is Completed.
pub fn plan_request_cleanup(object: &Value) -> Option<UpdateLeftover> {
    let version = ClusterVersion::deserialize(object).ok()?;
    let asked = version.spec.desired_update.as_ref()?;
    let request = request_still_in_spec(&version);
    let is_as_found = |request: &RequestAnnotation| {
        let state = release_request(request);
        request.direction == Direction::Withdrawal && state.earlier == state.original
    };
    // Our `force` outlasts the annotation, and someone else's patch of the other keys.
    let our_force = asked.force && no_other_manager_owns(object, "force");
    if request.as_ref().map_or(!our_force, is_as_found) {
        return None;
    }
    let status = &version.status;
    let latest = status.history.first().filter(|entry| entry.is_completed());
    if !latest.is_some_and(|entry| entry.release.same_as(&status.desired))
        || !asked.release.same_as(&status.desired)
    {
        return Some(UpdateLeftover::Unfinished(describe_manual_cleanup(asked)));
    }
    let all_ours = request.is_some() || KEYS.iter().all(|key| no_other_manager_owns(object, key));
    let stored = object["spec"]["desiredUpdate"].as_object()?;
    let update = match restorable_update(request.as_ref(), &version) {
        Some(original) if original == *asked => return None,
        Some(original) => json!(original),
        None if !all_ours => json!({"force": null}),
        None if stored.keys().all(|key| KEYS.contains(&key.as_str())) => Value::Null,
        // Others, such as `acceptRisks`, are the user's.
        None => KEYS.into_iter().map(|key| (key, Value::Null)).collect(),
    };
    let metadata = json!({"resourceVersion": version.metadata.resource_version});
    Some(UpdateLeftover::Clear(json!({"metadata": metadata, "spec": {"desiredUpdate": update}})))
}

fn describe_manual_cleanup(asked: &DesiredUpdate) -> String {
    let release = asked.release.label();
    let effect = if asked.force {
        " with `force: true`, so a patch of its image alone would not be verified"
    } else {
        ""
    };
    format!(
        "{release} has not completed, and `spec.desiredUpdate` of the ClusterVersion still asks for \
         it{effect}. Once it has completed, run `oc patch clusterversion version --type merge -p \
         '{{\"spec\":{{\"desiredUpdate\":null}}}}'`. Until then, ask for another release only with \
         `oc adm upgrade`, which sets every key"
    )
}
