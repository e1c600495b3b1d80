//! Finds where the API serves a kind that a drill file names.

use serde::Deserialize;

use super::api::Api;
use super::error::{ApiError, ApiResult};
use super::request::ApiRequest;
use crate::config::closest;
use crate::objects::Collection;

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

/// The collection with its `resource` filled in. `ApiError::Malformed` says why it has none.
pub async fn resolve(api: &Api, collection: &Collection) -> ApiResult<Collection> {
    if !collection.resource.is_empty() {
        return Ok(collection.clone());
    }
    let (version, kind) = (collection.api_resource().api_version, &collection.kind);
    let key = format!("{version} {kind} {}", collection.namespace.is_some());
    let resource = match api.discovered_resource(&key) {
        Some(resource) => resource,
        None => {
            let resource = discover(api, collection, &version).await?;
            api.note_discovered(key, &resource);
            resource
        }
    };
    Ok(Collection { resource: resource.into(), ..collection.clone() })
}

async fn discover(api: &Api, collection: &Collection, version: &str) -> ApiResult<String> {
    let (root, kind) = (if collection.group.is_empty() { "api" } else { "apis" }, &collection.kind);
    let list: Option<ResourceList> =
        api.find(ApiRequest::get(format!("/{root}/{version}"))).await?;
    let mut resources = list.map(|it| it.resources).unwrap_or_default();
    resources.retain(|it| !it.name.contains('/'));
    let problem = match (resources.iter().find(|it| it.kind == *kind), &collection.namespace) {
        (Some(Resource { namespaced: true, .. }), None) => {
            format!("a {kind} is in a namespace: add `namespace`")
        }
        (Some(Resource { namespaced: false, .. }), Some(_)) => {
            format!("a {kind} is in no namespace: remove `namespace`")
        }
        (Some(found), _) => return Ok(found.name.clone()),
        (None, _) => {
            let fix = match closest(kind, resources.iter().map(|it| it.kind.as_str())) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "check `apiVersion` and `kind` with `kubectl api-resources`".to_owned(),
            };
            format!("the cluster serves no {kind} in {version}: {fix}")
        }
    };
    Err(ApiError::Malformed(problem))
}
