//! An HTTP request, read as a Kubernetes call.

use http::{Method, Request, Uri, header};
use serde::Deserialize;
use serde_json::Value;

use super::status_error::{StatusError, reject};
use crate::sim::json::{Key, key};
use crate::sim::kinds::{Kind, Verb};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    watch: String,
    pub label_selector: String,
    pub field_selector: String,
    pub resource_version: String,
    pub allow_watch_bookmarks: bool,
    pub timeout_seconds: Option<u64>,
    pub limit: usize,
    pub r#continue: String,
    dry_run: String,
    pub field_manager: String,
}

#[derive(Clone)]
pub struct Call {
    pub uri: Uri,
    pub verb: Verb,
    /// None when the path names no stored kind.
    pub kind: Option<Kind>,
    pub key: Key,
    pub subresource: String,
    pub query: Query,
    pub content_type: String,
    pub body: Value,
}

impl Call {
    pub async fn read(request: Request<kube::client::Body>) -> Result<Self, StatusError> {
        let bad = |error: &dyn std::fmt::Display| StatusError::new(400, error.to_string());
        let (head, body) = request.into_parts();
        let query = serde_urlencoded::from_str(head.uri.query().unwrap_or_default());
        let query: Query = query.map_err(|error| bad(&error))?;
        let (kind, key, subresource) = match parse_path(head.uri.path()) {
            Some((kind, key, subresource)) => (Some(kind), key, subresource.to_owned()),
            None => Default::default(),
        };
        let verb = match (&head.method, key.1.is_empty()) {
            (&Method::GET, true) if matches!(query.watch.as_str(), "true" | "1") => Verb::Watch,
            (&Method::GET, true) => Verb::List,
            (&Method::GET, false) => Verb::Get,
            // The model has no disruption budget that an eviction could break.
            (&Method::POST, false) if subresource == "eviction" => Verb::Delete,
            (&Method::POST, unnamed) if unnamed || subresource == "binding" => Verb::Create,
            (&Method::PUT, false) => Verb::Update,
            (&Method::PATCH, false) => Verb::Patch,
            (&Method::DELETE, false) => Verb::Delete,
            _ if kind.is_none() => return Err(StatusError::no_such_path()),
            (method, _) => return reject(405, format!("{method} is not allowed here")),
        };
        let content_type =
            head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let content_type = content_type.unwrap_or_default().to_owned();
        let bytes = body.collect_bytes().await.map_err(|error| bad(&error))?;
        let body = match bytes.as_ref() {
            [] => Value::Null,
            bytes => Value::Object(serde_json::from_slice(bytes).map_err(|error| bad(&error))?),
        };
        Ok(Self { uri: head.uri, verb, kind, key, subresource, query, content_type, body })
    }

    pub fn is_dry_run(&self) -> bool {
        !self.query.dry_run.is_empty()
            || self.verb == Verb::Delete && self.body["dryRun"][0] == "All"
    }
}

fn parse_path(path: &str) -> Option<(Kind, Key, &str)> {
    let segments: Vec<&str> = path.split('/').collect();
    let (api_version, segments) = match segments.as_slice() {
        ["", "api", "v1", rest @ ..] => ("v1".to_owned(), rest),
        ["", "apis", group, "v1", rest @ ..] => (format!("{group}/v1"), rest),
        _ => return None,
    };
    let (namespace, segments) = match segments {
        ["namespaces", name, rest @ ..] if !matches!(rest, [] | ["status"]) => (*name, rest),
        all => ("", all),
    };
    let (plural, name, subresource) = match *segments {
        [plural] => (plural, "", ""),
        [plural, name] => (plural, name, ""),
        [plural, name, subresource] => (plural, name, subresource),
        _ => return None,
    };
    let served = |kind: &Kind| kind.api_version() == api_version && kind.plural() == plural;
    let kind = Kind::all().find(served)?;
    let known = match subresource {
        "status" => kind.has_status(),
        "binding" | "eviction" => kind == Kind::Pod,
        other => other.is_empty(),
    };
    let scoped = kind.is_namespaced() || namespace.is_empty();
    (known && scoped).then(|| (kind, key(namespace, name), subresource))
}
