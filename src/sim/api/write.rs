//! Create, replace, patch and delete.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::{Value, json};

use super::call::Call;
use super::patch::{strategic_merge, take_image_ownership};
use super::reply::{CallResult, Reply};
use super::status_error::{StatusError, reject};
use super::store::{Caller, Entry, ObjectVersion, Store};
use super::validate;
use crate::sim::json::{ObjectJsonExt, key};
use crate::sim::kinds::Kind;

/// Metadata that a client cannot set.
const SERVER_FIELDS: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

pub fn create(store: &mut Store, kind: Kind, call: &Call, caller: Caller) -> CallResult {
    let namespace = &call.key.0;
    if kind.is_namespaced() && store.entry(Kind::Namespace, &key("", namespace)).is_none() {
        return Err(StatusError::not_found(Kind::Namespace, namespace));
    }
    let mut object = call.body.clone();
    let uid = match (kind, object.name()) {
        (Kind::Namespace, "kube-system") => store.setup.cluster_id.clone(),
        _ => store.random.uuid(),
    };
    let metadata = object.path_mut(&["metadata"]);
    for field in SERVER_FIELDS {
        metadata.take_field(field);
    }
    if let (None, Some(prefix)) = (metadata["name"].as_str(), metadata["generateName"].as_str()) {
        metadata.put("name", format!("{prefix}{uid:.5}"));
    }
    metadata.put("namespace", kind.is_namespaced().then_some(namespace.as_str()));
    metadata.put("uid", uid);
    metadata.put("creationTimestamp", store.clock.timestamp());
    metadata.put("generation", kind.has_generation().then_some(1));
    match kind {
        Kind::Node => {}
        Kind::Namespace => object.put("status", json!({"phase": "Active"})),
        Kind::Pod => object.put("status", json!({"phase": "Pending"})),
        _ => object.put("status", Value::Null),
    }
    drop_unstored_fields(&mut object);
    validate::validate_object(kind, &object)?;
    if store.entry(kind, &object.key()).is_some() {
        let message = format!("{} {:?} already exists", kind.plural(), object.name());
        return Err(StatusError { code: 409, reason: "AlreadyExists", message });
    }
    take_image_ownership(&Value::Null, &mut object, field_manager(call), &store.clock.timestamp());
    Ok(Reply::Json(201, save_or_dry_run(store, kind, call, object, caller)))
}

pub fn replace(store: &mut Store, kind: Kind, call: &Call, caller: Caller) -> CallResult {
    if call.body.name() != call.key.1 {
        return reject(400, "the name of the object does not match the name on the URL");
    }
    let exists = store.entry(kind, &call.key).is_some();
    let unversioned = call.body["metadata"]["resourceVersion"].text().is_empty();
    if !exists && kind == Kind::Lease {
        // A lease may be created by PUT, unless the UID shows that an earlier one was meant.
        return match call.body.uid() {
            "" => create(store, kind, call, caller),
            _ => Err(StatusError::conflict(kind, &call.key.1)),
        };
    }
    if exists && unversioned && (kind.is_custom() || kind == Kind::Lease) {
        return reject(422, "metadata.resourceVersion: must be specified for an update");
    }
    update(store, kind, call, Cow::Borrowed(&call.body))
}

pub fn patch(store: &mut Store, kind: Kind, call: &Call) -> CallResult {
    let mut object = find_or_404(store, kind, call)?.object.clone();
    match call.content_type.as_str() {
        "application/merge-patch+json" => json_patch::merge(&mut object, &call.body),
        "application/strategic-merge-patch+json" if !kind.is_custom() => {
            strategic_merge(&mut object, &call.body);
        }
        // Only the check `writable` applies, and it sends nothing but the object's identity.
        "application/apply-patch+yaml" if call.is_dry_run() => {
            json_patch::merge(&mut object, &call.body)
        }
        other => return reject(415, format!("cannot patch {kind:?} with {other:?}")),
    }
    update(store, kind, call, Cow::Owned(object))
}

pub fn bind_pod(store: &mut Store, call: &Call) -> CallResult {
    let entry = find_or_404(store, Kind::Pod, call)?;
    if !entry.stored.node.is_empty() {
        return Err(StatusError::conflict(Kind::Pod, &call.key.1));
    }
    let mut pod = entry.object.clone();
    *pod.path_mut(&["spec", "nodeName"]) = call.body["target"]["name"].clone();
    save_or_dry_run(store, Kind::Pod, call, pod, entry.creator);
    Ok(success_status(201))
}

pub fn delete(store: &mut Store, kind: Kind, call: &Call) -> CallResult {
    let entry = find_or_404(store, kind, call)?;
    let options = call.body.get("deleteOptions").unwrap_or(&call.body);
    check_preconditions(kind, &entry.object, &options["preconditions"])?;
    let usual = entry.object["spec"]["terminationGracePeriodSeconds"].as_i64();
    let grace = call.body["gracePeriodSeconds"].as_i64().or(usual).unwrap_or(30);
    let finished = matches!(entry.object["status"]["phase"].text(), "Succeeded" | "Failed");
    let left_to_kubelet = !entry.stored.node.is_empty() && !finished && grace > 0;
    if call.is_dry_run() || left_to_kubelet && entry.object.terminating() {
        return Ok(Reply::Json(200, entry.stored.json.clone()));
    }
    if left_to_kubelet {
        let mut pod = entry.object.clone();
        let now = store.clock.now();
        let due = now.checked_add(jiff::SignedDuration::from_secs(grace)).unwrap_or(now);
        *pod.path_mut(&["metadata", "deletionTimestamp"]) = format!("{due:.0}").into();
        *pod.path_mut(&["metadata", "deletionGracePeriodSeconds"]) = grace.into();
        return Ok(Reply::Json(200, save_or_dry_run(store, kind, call, pod, entry.creator)));
    }
    if kind == Kind::Namespace {
        for content in Kind::all() {
            store.remove_where(content, |entry| entry.stored.key.0 == call.key.1);
        }
    }
    Ok(match store.remove(kind, &call.key) {
        Some(json) if matches!(kind, Kind::Pod | Kind::Namespace) => Reply::Json(200, json),
        _ => success_status(200),
    })
}

fn update(store: &mut Store, kind: Kind, call: &Call, sent: Cow<Value>) -> CallResult {
    let entry = find_or_404(store, kind, call)?;
    let old = &entry.object;
    check_preconditions(kind, old, &sent["metadata"])?;
    let mut new;
    if call.subresource == "status" {
        new = old.clone();
        new.put("status", sent["status"].clone());
        if !kind.is_custom() {
            new.path_mut(&["metadata"]).put("annotations", sent["metadata"]["annotations"].clone());
        }
        drop_unstored_fields(&mut new);
    } else {
        let owners = sent["metadata"]["managedFields"].items().to_vec();
        new = sent.into_owned();
        new.put("status", old["status"].clone());
        for field in SERVER_FIELDS.into_iter().chain(["name", "namespace"]) {
            new.path_mut(&["metadata"]).put(field, old["metadata"][field].clone());
        }
        // A client may set managedFields. A single empty entry clears them.
        if !owners.is_empty() {
            let cleared = owners == [json!({})];
            new.path_mut(&["metadata"]).put("managedFields", (!cleared).then_some(owners));
        }
        drop_unstored_fields(&mut new);
        let reannotated = new["metadata"]["annotations"] != old["metadata"]["annotations"];
        let moved = new["spec"] != old["spec"] || kind == Kind::Deployment && reannotated;
        if kind.has_generation() && moved {
            let generation = old["metadata"]["generation"].int() + 1;
            *new.path_mut(&["metadata", "generation"]) = generation.into();
        }
        take_image_ownership(old, &mut new, field_manager(call), &store.clock.timestamp());
    }
    validate::validate_object(kind, &new)?;
    // Most writes are of the status, so that is looked at first.
    if new["status"] == old["status"] && new == *old {
        return Ok(Reply::Json(200, entry.stored.json.clone()));
    }
    Ok(Reply::Json(200, save_or_dry_run(store, kind, call, new, entry.creator)))
}

fn find_or_404<'a>(store: &'a Store, kind: Kind, call: &Call) -> Result<&'a Entry, StatusError> {
    store.entry(kind, &call.key).ok_or_else(|| StatusError::not_found(kind, &call.key.1))
}

fn check_preconditions(
    kind: Kind,
    object: &Value,
    preconditions: &Value,
) -> Result<(), StatusError> {
    let met = ["uid", "resourceVersion"].iter().all(|field| {
        preconditions[field].text().is_empty() || preconditions[field] == object["metadata"][field]
    });
    if met { Ok(()) } else { Err(StatusError::conflict(kind, object.name())) }
}

/// Drops what a server does not store.
fn drop_unstored_fields(object: &mut Value) {
    object.take_field("apiVersion");
    object.take_field("kind");
    let metadata = object.path_mut(&["metadata"]);
    for map in ["labels", "annotations"] {
        if metadata[map].fields().next().is_none() {
            metadata.take_field(map);
        }
    }
}

/// Stores the object, unless the call is a dry run, and returns it as served.
fn save_or_dry_run(store: &mut Store, kind: Kind, call: &Call, new: Value, by: Caller) -> Bytes {
    if call.is_dry_run() { ObjectVersion::new(kind, &new).json } else { store.save(kind, new, by) }
}

fn field_manager(call: &Call) -> &str {
    if call.query.field_manager.is_empty() { "unknown" } else { &call.query.field_manager }
}

fn success_status(code: u16) -> Reply {
    let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"});
    Reply::json(code, &status)
}
