//! Which kinds the API serves, and where.

use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;

use super::objects::{Collection, ObjectReference, nullable};
use super::{Api, ApiError, ApiRequest, ApiResult};
use crate::config::closest_spelling;

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(default, deserialize_with = "nullable")]
    verbs: Vec<String>,
}

pub struct ServedKind {
    pub api_version: String,
    pub collection: Collection,
    pub namespaced: bool,
    pub is_listable: bool,
    pub is_patchable: bool,
}

impl ServedKind {
    /// Such as `Deployment.apps`, or `Pod.` in the core group. It is the same in every version.
    pub fn group_kind(&self) -> String {
        format!("{}.{}", self.collection.kind, self.collection.group)
    }
}

/// The starts of the groups below k8s.io that are part of kube-apiserver. Others there are CRDs.
#[rustfmt::skip]
const BUILT_IN_GROUPS: [&str; 17] = [
    "admissionregistration", "apiextensions", "apiregistration", "authentication", "authorization",
    "certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "internal.apiserver",
    "networking", "node", "rbac.authorization", "resource", "scheduling", "storage",
];

pub fn is_built_in_group(group: &str) -> bool {
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|start| BUILT_IN_GROUPS.contains(&start))
}

/// The API versions that kube-apiserver serves itself, those of CRDs included.
pub enum LocalApis {
    Listed(BTreeSet<String>),
    /// We may not list the APIServices.
    BuiltInOnly,
    /// The server has no APIServices, so it aggregates nothing.
    All,
}

impl LocalApis {
    pub async fn read(api: &Api) -> ApiResult<Self> {
        let list = match api
            .find::<Value>(ApiRequest::get("/apis/apiregistration.k8s.io/v1/apiservices"))
            .await
        {
            Err(error) if error.code() == Some(403) => return Ok(Self::BuiltInOnly),
            found => found?,
        };
        let Some(list) = list else { return Ok(Self::All) };
        let specs = list["items"].as_array().into_iter().flatten().map(|service| &service["spec"]);
        let versions = specs.filter(|spec| spec["service"].is_null()).map(|spec| {
            let parts = ["group", "version"].map(|field| spec[field].as_str().unwrap_or_default());
            parts.join("/").trim_start_matches('/').to_owned()
        });
        Ok(Self::Listed(versions.collect()))
    }

    pub fn contains(&self, api_version: &str) -> bool {
        match self {
            // The aggregator serves its own API, and has no APIService for that.
            Self::Listed(versions) => {
                versions.contains(api_version) || api_version.starts_with("apiregistration.k8s.io/")
            }
            Self::BuiltInOnly => {
                is_built_in_group(api_version.split_once('/').unwrap_or_default().0)
            }
            Self::All => true,
        }
    }
}

/// Every API version, with each group's preferred one first.
pub async fn api_versions(api: &Api) -> ApiResult<Vec<String>> {
    let list: Value = api.call(ApiRequest::get("/apis")).await?;
    let groups = list["groups"].as_array().into_iter().flatten();
    let versions = groups.flat_map(|group| group["versions"].as_array().into_iter().flatten());
    let versions = versions.filter_map(|version| version["groupVersion"].as_str());
    Ok(["v1"].into_iter().chain(versions).map(str::to_owned).collect())
}

/// The kinds in an API version. The list is empty if the cluster does not serve that version.
pub async fn kinds(api: &Api, api_version: &str) -> ApiResult<Vec<ServedKind>> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let list: Option<ResourceList> =
        api.find(ApiRequest::get(format!("/{root}/{api_version}"))).await?;
    let resources = list.into_iter().flat_map(|list| list.resources);
    let resources = resources.filter(|resource| !resource.name.contains('/'));
    let served = |Resource { name, kind, namespaced, verbs }| {
        let reference =
            ObjectReference { api_version: api_version.to_owned(), kind, ..<_>::default() };
        let collection = Collection { resource: name.into(), ..reference.collection() };
        ServedKind {
            api_version: reference.api_version,
            collection,
            namespaced,
            is_listable: verbs.iter().any(|verb| verb == "list"),
            is_patchable: verbs.iter().any(|verb| verb == "patch"),
        }
    };
    Ok(resources.map(served).collect())
}

/// The collection with its `resource` filled in. `ApiError::Malformed` says why it has none.
pub async fn resolve_plural(api: &Api, collection: &Collection) -> ApiResult<Collection> {
    if !collection.resource.is_empty() {
        return Ok(collection.clone());
    }
    let version = collection.api_version();
    let kind = &collection.kind;
    let key = format!("{version} {kind} {}", collection.namespace.is_some());
    let known = api.state.lock().discovered.get(&key).cloned();
    let resource = match known {
        Some(resource) => resource,
        None => discover_resource(api, collection, &version).await?,
    };
    api.mark_resource_served(&resource);
    api.state.lock().discovered.insert(key, resource.clone());
    Ok(Collection { resource: resource.into(), ..collection.clone() })
}

async fn discover_resource(api: &Api, collection: &Collection, version: &str) -> ApiResult<String> {
    let kind = &collection.kind;
    let resources = kinds(api, version).await?;
    let found = resources.iter().find(|served| served.collection.kind == *kind);
    let problem = match (found, &collection.namespace) {
        (Some(ServedKind { namespaced: true, .. }), None) => {
            format!("a {kind} is namespaced: add `namespace`")
        }
        (Some(ServedKind { namespaced: false, .. }), Some(_)) => {
            format!("a {kind} is cluster-scoped: remove `namespace`")
        }
        (Some(found), _) => return Ok(found.collection.resource.to_string()),
        (None, _) => {
            let served = resources.iter().map(|served| &*served.collection.kind);
            let fix = match closest_spelling(kind, served) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "check `apiVersion` and `kind` with `kubectl api-resources`".to_owned(),
            };
            format!("the cluster serves no {kind} in {version}: {fix}")
        }
    };
    Err(ApiError::Malformed(problem))
}
