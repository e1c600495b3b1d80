//! RBAC and an admission webhook, in front of the simulated API.

use serde_json::{Value, json};
use upheaval::sim::api::call::Call;
use upheaval::sim::api::reply::{CallResult, Reply};
use upheaval::sim::api::status_error::reject;
use upheaval::sim::clock::digest;
use upheaval::sim::cluster::SimCluster;
use upheaval::sim::json::{CONTAINER_LISTS, ObjectJsonExt, images};

/// The answer to a call that is forbidden, or that asks about one.
pub fn authorize(forbidden: &[(String, String)], call: &Call) -> Option<CallResult> {
    let is_forbidden =
        |verb, resource| forbidden.iter().any(|rule| rule.0 == verb && rule.1 == resource);
    let Some(kind) = call.kind else {
        let asked = &call.body["spec"]["resourceAttributes"];
        let refusal = Reply::json(201, &json!({"status": {"allowed": false}}));
        return is_forbidden(asked["verb"].text(), asked["resource"].text()).then_some(Ok(refusal));
    };
    let (verb, resource) = (call.verb.name(), kind.plural());
    is_forbidden(verb, &resource)
        .then(|| reject(403, format!("{resource} is forbidden: this user cannot {verb} them")))
}

/// The call, with a digest added to each image that it changes in a workload.
pub fn with_pinned_images(cluster: &SimCluster, call: &Call) -> Option<Call> {
    let store = cluster.api.store.lock();
    let old = &store.entry(call.kind?, &call.key)?.object;
    let before: Vec<_> = images(&old["spec"]["template"]["spec"]).collect();
    let mut pinned = call.clone();
    for list in CONTAINER_LISTS {
        let containers = pinned.body.pointer_mut(&format!("/spec/template/spec/{list}"));
        for container in containers.and_then(Value::as_array_mut).into_iter().flatten() {
            let image = container["image"].text();
            if !image.contains('@') && !before.contains(&(container["name"].text(), image)) {
                container.put("image", format!("{image}@sha256:{}", digest(image, 64)));
            }
        }
    }
    Some(pinned)
}
