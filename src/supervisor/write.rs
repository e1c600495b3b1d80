//! Carries out a `Write`, and creates our namespaces.

use kube::api::{Patch, Preconditions};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Object, our_metadata};
use crate::cluster::snapshot::Source;
use crate::cluster::{Api, ApiError, ApiRequest, ApiResponse, ApiResult, discovery};
use crate::common::redact::{self, Redacted};
use crate::platforms;
use crate::targets::patch::our_manager_name;

/// Returns the object as the server stored it, unless it was deleted.
pub async fn send(api: &Api, write: &Write) -> ApiResult<Option<Object>> {
    let (source, name) = write.object();
    let collection = discovery::resolve_plural(api, &source.collection).await?;
    tracing::trace!("writing {}", collection.describe(name));
    let request = request_for(&collection, write);
    if let Write::Delete { .. } = write {
        return api.call_if_exists(request).await.map(|_| None);
    }
    let stored = api.call::<Box<RawValue>>(request).await;
    match users_patch(write) {
        Some(patch) => {
            let stored = stored.map_err(|error| redact_patch_values(error, patch))?;
            reject_no_op_patch(parse_stored_object(source, &stored)?, patch).map(Some)
        }
        None => parse_stored_object(source, &stored?).map(Some),
    }
}

/// Sends a create or a patch with `dryRun=All`, whatever has become of the object since it was read.
pub async fn send_dry_run(api: &Api, write: &Write) -> ApiResult<ApiResponse> {
    let mut write = write.clone();
    if let Write::Patch { body, .. } | Write::Merge { body, .. } = &mut write
        && let Some(Value::Object(metadata)) = body.get_mut("metadata")
    {
        metadata.remove("resourceVersion");
    }
    let collection = discovery::resolve_plural(api, &write.object().0.collection).await?;
    let answer = api.open_checked(request_for(&collection, &write).into_dry_run()).await;
    answer.map_err(|error| match users_patch(&write) {
        Some(patch) => redact_patch_values(error, patch),
        None => error,
    })
}

/// The body, if this write is that of `upgrade.patch`.
fn users_patch(write: &Write) -> Option<&Value> {
    let Write::Merge { body, .. } = write else { return None };
    our_manager_name(body).map(|_| body)
}

fn request_for(collection: &Collection, write: &Write) -> ApiRequest {
    let (_, name) = write.object();
    match write {
        Write::Create { body, .. } => collection.create(body),
        Write::Merge { body, .. } if let Some(manager) = our_manager_name(body) => {
            collection.merge_as(manager, name, body)
        }
        Write::Merge { body, .. } => collection.merge(name, body),
        Write::ReplaceStatus { body, .. } => collection.replace_status(name, body),
        // A custom resource's group has a dot in its name, and takes no strategic merge patch.
        Write::Patch { body, .. } if collection.group.contains('.') => collection.merge(name, body),
        Write::Patch { body, .. } => collection.patch(name, Patch::Strategic(body)),
        Write::Delete { uid, .. } => deletion(collection, name, uid),
    }
}

fn deletion(collection: &Collection, name: &str, uid: &str) -> ApiRequest {
    collection.delete_if(name, Preconditions { uid: Some(uid.to_owned()), resource_version: None })
}

fn parse_stored_object(source: &Source, stored: &RawValue) -> ApiResult<Object> {
    source.parse(stored.get()).map_err(|error| ApiError::unparsable("the answer", error))
}

/// A refusal may quote the patch, any value of which may be a secret.
fn redact_patch_values(error: ApiError, patch: &Value) -> ApiError {
    let ApiError::Status { code, message, retry_after } = error else { return error };
    let fields = patch.as_object().into_iter().flatten();
    let content = fields.filter(|(key, _)| *key != "metadata").map(|(_, value)| value);
    let mut values = Vec::from_iter(content);
    values.extend([&patch["metadata"]["labels"], &patch["metadata"]["annotations"]]);
    while let Some(value) = values.pop() {
        match value {
            Value::Object(fields) => values.extend(fields.values()),
            Value::Array(items) => values.extend(items),
            // A value that is remembered is hidden everywhere, so an outage must not hide an image.
            Value::String(text) if matches!(code, 400 | 403 | 422) || message.contains(text) => {
                redact::remember(text)
            }
            _ => {}
        }
    }
    ApiError::Status { code, message: Redacted::new(&*message), retry_after }
}

/// A request that left no trace would be sent again for ever, so it counts as refused.
fn reject_no_op_patch(stored: Object, patch: &Value) -> ApiResult<Object> {
    if patch["metadata"]["resourceVersion"] != stored.meta().resource_version {
        return Ok(stored);
    }
    let message = "the API server stored nothing of the patch: check its spelling, and the \
                   cluster's webhooks";
    Err(ApiError::Status { code: 422, message: Redacted::new(message), retry_after: None })
}

/// Deletes the object with this UID, with its usual grace period. Returns whether it was there.
pub async fn delete(api: &Api, collection: &Collection, name: &str, uid: &str) -> ApiResult<bool> {
    api.call_if_exists(deletion(collection, name, uid)).await
}

pub async fn namespace_exists(api: &Api, name: &str) -> ApiResult<bool> {
    api.call_if_exists(Collection::NAMESPACES.get(name)).await
}

/// A namespace that exists is left as it is.
pub async fn ensure_namespace(api: &Api, name: &str) -> ApiResult<()> {
    if namespace_exists(api, name).await? {
        return Ok(());
    }
    let mut metadata = our_metadata(name);
    for mode in ["enforce", "audit", "warn"] {
        metadata["labels"][format!("pod-security.kubernetes.io/{mode}")] = "privileged".into();
    }
    platforms::apis().for_each(|platform| {
        json_patch::merge(&mut metadata, &platform.details().namespace_metadata)
    });
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    api.create_if_absent(Collection::NAMESPACES.create(&namespace)).await.map(drop)
}
