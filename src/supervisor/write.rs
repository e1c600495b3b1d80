//! Carries out a `Write`, and creates our namespaces.

use kube::api::{Patch, Preconditions};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Object, our_metadata};
use crate::cluster::snapshot::Source;
use crate::cluster::{Api, ApiError, ApiResult, discovery};
use crate::common::redact::{self, Redacted};
use crate::platforms;
use crate::targets::patch::our_manager_name;

/// Returns the object as the server stored it, unless it was deleted.
pub async fn send(api: &Api, write: &Write) -> ApiResult<Option<Object>> {
    let (source, name) = write.object();
    let collection = discovery::resolve_plural(api, &source.collection).await?;
    tracing::trace!("writing {}", collection.describe(name));
    let request = match write {
        Write::Create { body, .. } => collection.create(body),
        Write::Merge { body, .. } if let Some(manager) = our_manager_name(body) => {
            let stored = api.call::<Box<RawValue>>(collection.merge_as(manager, name, body)).await;
            let stored = stored.map_err(|error| redact_patch_values(error, body))?;
            return reject_no_op_patch(parse_stored_object(source, &stored)?, body).map(Some);
        }
        Write::Merge { body, .. } => collection.merge(name, body),
        Write::ReplaceStatus { body, .. } => collection.replace_status(name, body),
        // A custom resource's group has a dot in its name, and takes no strategic merge patch.
        Write::Patch { body, .. } if collection.group.contains('.') => collection.merge(name, body),
        Write::Patch { body, .. } => collection.patch(name, Patch::Strategic(body)),
        Write::Delete { uid, .. } => {
            return delete(api, &collection, name, uid).await.map(|_| None);
        }
    };
    parse_stored_object(source, &api.call::<Box<RawValue>>(request).await?).map(Some)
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
    let this_one = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
    api.call_if_exists(collection.delete_if(name, this_one)).await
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
