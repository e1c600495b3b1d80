//! Carries out what a target asks for.

use serde::de::IgnoredAny;
use serde_json::{json, value::RawValue};

use super::{Api, Collection, Error, our_metadata, read};
use crate::drill::{
    snapshot::{Object, Source},
    target::Write,
};

/// Returns the object as it now is, where there is one.
pub async fn send(api: &Api, write: &Write) -> Result<Option<Object>, Error> {
    match write {
        Write::Patch { source, name, body } => {
            let collection = Collection::of(source);
            let call = match source {
                Source::Workload(_) => collection.merge_strategically(name, body),
                _ => collection.merge(name, body),
            };
            let wire: Box<RawValue> = api.call(call).await?;
            read::parse(source, &wire)
                .map(Some)
                .map_err(|error| Error::Malformed(error.to_string()))
        }
        Write::DeletePod { source, name, uid } => api
            .find::<IgnoredAny>(Collection::of(source).delete_this(name, uid))
            .await
            .map(|_| None),
    }
}

pub async fn namespace_exists(api: &Api, name: &str) -> Result<bool, Error> {
    Ok(api.find::<IgnoredAny>(Collection::NAMESPACES.get(name)).await?.is_some())
}

/// A namespace that exists is left as it is.
pub async fn ensure_namespace(api: &Api, name: &str) -> Result<(), Error> {
    if namespace_exists(api, name).await? {
        return Ok(());
    }
    let mut metadata = our_metadata(name);
    for mode in ["enforce", "audit", "warn"] {
        metadata["labels"][format!("pod-security.kubernetes.io/{mode}")] = "privileged".into();
    }
    metadata["labels"]["security.openshift.io/scc.podSecurityLabelSync"] = "false".into();
    // Else OpenShift's default node selector would keep the pods off the masters.
    metadata["annotations"] = json!({"openshift.io/node-selector": ""});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    match api.call::<IgnoredAny>(Collection::NAMESPACES.create(&namespace)).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}
