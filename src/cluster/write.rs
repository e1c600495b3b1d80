//! Carries out a `Write`, and creates our namespaces.

use kube::api::{Patch, Preconditions};
use serde_json::json;
use serde_json::value::RawValue;

use super::api::Api;
use super::discovery;
use super::error::{ApiError, ApiResult};
use crate::effect::Write;
use crate::objects::{Collection, Object, our_metadata};
use crate::platforms;

/// Returns the object as the server stored it, unless it was deleted.
pub async fn send(api: &Api, write: &Write) -> ApiResult<Option<Object>> {
    let (source, name) = write.object();
    let collection = discovery::resolve(api, &source.collection).await?;
    tracing::trace!("writing {}", collection.describe(name));
    let request = match write {
        Write::Create { body, .. } => collection.create(body),
        Write::Merge { body, .. } => collection.merge(name, body),
        Write::ReplaceStatus { body, .. } => collection.replace_status(name, body),
        // A custom resource's group has a dot in its name, and takes no strategic merge patch.
        Write::Patch { body, .. } if collection.group.contains('.') => collection.merge(name, body),
        Write::Patch { body, .. } => collection.patch(name, Patch::Strategic(body)),
        Write::Delete { uid, .. } => {
            return delete(api, &collection, name, uid).await.map(|_| None);
        }
    };
    let stored: Box<RawValue> = api.call(request).await?;
    source.parse(stored.get()).map(Some).map_err(|error| ApiError::unparsable("the answer", error))
}

/// Deletes the object with this UID, with its usual grace period. Returns whether it was there.
pub async fn delete(api: &Api, collection: &Collection, name: &str, uid: &str) -> ApiResult<bool> {
    let this_one = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
    api.found(collection.delete_if(name, this_one)).await
}

pub async fn namespace_exists(api: &Api, name: &str) -> ApiResult<bool> {
    api.found(Collection::NAMESPACES.get(name)).await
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
    platforms::apis()
        .for_each(|it| json_patch::merge(&mut metadata, &it.details().namespace_metadata));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    api.created(Collection::NAMESPACES.create(&namespace)).await.map(drop)
}
