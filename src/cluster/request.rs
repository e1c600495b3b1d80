//! The HTTP requests on a `Collection`.

use http::{HeaderName, HeaderValue, Method, header};
use kube::api::{
    DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams,
};
use kube::core::{DynamicObject, Request, Resource};
use serde_json::{Value, json};

use super::objects::{Collection, FIELD_MANAGER};
use super::{ApiError, ApiResult};

/// A request, or why it could not be formed.
#[derive(Debug, Clone)]
pub struct ApiRequest(Result<http::Request<Vec<u8>>, String>);

impl<E: ToString> From<Result<http::Request<Vec<u8>>, E>> for ApiRequest {
    fn from(request: Result<http::Request<Vec<u8>>, E>) -> Self {
        Self(request.map_err(|error| error.to_string()))
    }
}

impl ApiRequest {
    pub fn get(path: impl Into<String>) -> Self {
        http::Request::get(path.into()).body(Vec::new()).into()
    }

    pub fn with_body(method: Method, path: &str, content_type: &str, body: &Value) -> Self {
        let request = http::Request::builder().method(method).uri(path);
        request.header(header::CONTENT_TYPE, content_type).body(json_bytes(body)).into()
    }

    pub fn on_new_connection(self) -> Self {
        self.with_header(header::CONNECTION, "close")
    }

    /// The same write, which goes through authorization and admission and stores nothing.
    pub fn into_dry_run(self) -> Self {
        self.with_parameter("dryRun=All")
    }

    /// Otherwise the server drops such a field with a warning.
    pub fn refusing_unknown_fields(self) -> Self {
        self.with_parameter("fieldValidation=Strict")
    }

    fn with_parameter(self, parameter: &str) -> Self {
        Self(self.0.and_then(|mut request| {
            let separator = if request.uri().query().is_some() { '&' } else { '?' };
            let address = format!("{}{separator}{parameter}", request.uri());
            *request.uri_mut() = address.parse::<http::Uri>().map_err(|error| error.to_string())?;
            Ok(request)
        }))
    }

    fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        if let Ok(request) = &mut self.0 {
            request.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        self
    }

    pub(super) fn into_http(self) -> ApiResult<http::Request<kube::client::Body>> {
        let agent = concat!("upheaval/", env!("CARGO_PKG_VERSION"));
        let malformed = |error| ApiError::Malformed(format!("cannot form the request: {error}"));
        Ok(self.with_header(header::USER_AGENT, agent).0.map_err(malformed)?.map(Into::into))
    }
}

fn json_bytes(body: &Value) -> Vec<u8> {
    body.to_string().into_bytes()
}

fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) }
}

impl Collection {
    fn builder(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.api_resource(), self.namespace.as_deref()))
    }

    fn field_selector(&self) -> Option<String> {
        let name = self.name.iter().map(|name| format!("metadata.name={name}"));
        name.chain(self.fields.clone()).reduce(|all, next| format!("{all},{next}"))
    }

    pub fn list(&self, page: ListParams) -> ApiRequest {
        let (field_selector, label_selector) = (self.field_selector(), self.labels.clone());
        self.builder().list(&ListParams { field_selector, label_selector, ..page }).into()
    }

    pub fn watch(&self, resource_version: &str, seconds: u32) -> ApiRequest {
        let (field_selector, label_selector) = (self.field_selector(), self.labels.clone());
        let selected = WatchParams { field_selector, label_selector, ..<_>::default() };
        self.builder().watch(&selected.timeout(seconds), resource_version).into()
    }

    pub fn get(&self, name: &str) -> ApiRequest {
        self.builder().get(name, &<_>::default()).into()
    }

    pub fn create(&self, object: &Value) -> ApiRequest {
        self.builder().create(&post_params(false), json_bytes(object)).into()
    }

    /// Goes through authorization and admission, and stores nothing.
    pub fn create_dry_run(&self, object: &Value) -> ApiRequest {
        self.builder().create(&post_params(true), json_bytes(object)).into()
    }

    pub fn replace(&self, name: &str, object: &Value) -> ApiRequest {
        self.builder().replace(name, &post_params(false), json_bytes(object)).into()
    }

    pub fn replace_status(&self, name: &str, object: &Value) -> ApiRequest {
        let body = json_bytes(object);
        self.builder().replace_subresource("status", name, &post_params(false), body).into()
    }

    pub fn merge(&self, name: &str, patch: &Value) -> ApiRequest {
        self.merge_as(FIELD_MANAGER, name, patch)
    }

    pub fn merge_as(&self, manager: &str, name: &str, patch: &Value) -> ApiRequest {
        self.builder().patch(name, &PatchParams::apply(manager), &Patch::Merge(patch)).into()
    }

    pub fn apply_as(&self, manager: &str, force: bool, name: &str, object: &Value) -> ApiRequest {
        let parameters = PatchParams { force, ..PatchParams::apply(manager) };
        self.builder().patch(name, &parameters, &Patch::Apply(object)).into()
    }

    pub fn patch(&self, name: &str, patch: Patch<&Value>) -> ApiRequest {
        self.builder().patch(name, &PatchParams::apply(FIELD_MANAGER), &patch).into()
    }

    /// Deletes the pod with this UID, if its disruption budget allows.
    pub fn evict(&self, name: &str, uid: &str) -> ApiRequest {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        self.builder()
            .create_subresource("eviction", name, &post_params(false), json_bytes(&eviction))
            .into()
    }

    /// Deletes with no grace period, because a pod on a node that is down would stay Terminating.
    pub fn delete(&self, name: &str) -> ApiRequest {
        self.builder().delete(name, &DeleteParams::default().grace_period(0)).into()
    }

    /// Deletes the object with this UID once all that it owns is gone.
    pub fn delete_in_foreground(&self, name: &str, uid: &str) -> ApiRequest {
        let preconditions = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
        self.builder().delete(name, &DeleteParams::foreground().preconditions(preconditions)).into()
    }

    /// Deletes with the usual grace period, and only if the UID or the resource version matches.
    pub fn delete_if(&self, name: &str, preconditions: Preconditions) -> ApiRequest {
        self.builder().delete(name, &DeleteParams::default().preconditions(preconditions)).into()
    }
}
