//! Which cluster this is, and of what platform.

use serde_json::Value;

use super::PlatformApi;
use crate::cluster::objects::{Collection, LAB_ANNOTATION, MetadataOnly};
use crate::cluster::{Api, ApiError, ApiRequest, ApiResult, read};
use crate::common::redact::Redacted;
use crate::platforms;

#[derive(Clone)]
pub struct ClusterIdentity {
    /// The UID of the namespace `kube-system`, which every cluster has.
    pub uid: String,
    /// The ID that users see and pin a drill to: the platform's if it has one, otherwise the UID.
    pub id: String,
    pub platform: Option<&'static dyn PlatformApi>,
    /// What a lab says of itself.
    pub lab: Option<Redacted>,
}

impl ClusterIdentity {
    pub fn has_id(&self, id: &str) -> bool {
        self.uid.eq_ignore_ascii_case(id) || self.id.eq_ignore_ascii_case(id)
    }
}

/// The platform whose API group the cluster serves.
pub async fn detect_platform(api: &Api) -> ApiResult<Option<&'static dyn PlatformApi>> {
    let list: Value = api.call(ApiRequest::get("/apis")).await?;
    let malformed = || ApiError::Malformed("the answer to /apis lists no groups".to_owned());
    let groups = list["groups"].as_array().ok_or_else(malformed)?;
    let is_served = |name: &str| groups.iter().any(|group| group["name"] == name);
    Ok(platforms::apis().find(|platform| is_served(&platform.details().identity.collection.group)))
}

pub async fn identify_cluster(api: &Api) -> ApiResult<ClusterIdentity> {
    // A 403 is ignored here, so that the preflight can list all missing permissions together.
    let system: MetadataOnly = match api.call(Collection::NAMESPACES.get("kube-system")).await {
        Err(error) if error.code() == Some(403) => MetadataOnly::default(),
        system => system?,
    };
    let lab = system.metadata.annotation(LAB_ANNOTATION).map(Redacted::message);
    let uid = system.metadata.uid;
    let Some(platform) = detect_platform(api).await? else {
        return Ok(ClusterIdentity { id: uid.clone(), uid, platform: None, lab });
    };
    let collection = &platform.details().identity.collection;
    api.mark_resource_served(&collection.resource);
    let object = match read::list_all::<Value>(api, collection).await {
        Err(error) if error.code() == Some(403) => Some(Value::Null),
        objects => objects?.pop(),
    };
    let id = object.as_ref().and_then(|object| object.pointer(platform.details().cluster_id_field));
    let id = id.and_then(Value::as_str).filter(|id| !id.is_empty()).unwrap_or(&uid).to_owned();
    Ok(ClusterIdentity { uid, id, platform: object.map(|_| platform), lab })
}
