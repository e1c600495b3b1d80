//! API calls with timeouts, on a connection pool that is replaced when a call gets no answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::snapshot::{SharedSource, Source};
use super::{ApiError, ApiRequest, ApiResult};
use crate::common::cause;
use crate::common::redact::Redacted;
use crate::common::text::MAX_MESSAGE_CHARS;
use crate::common::time::after;

/// The timeout for a response's headers, and for each chunk of its body.
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// The timeout for a whole body that keeps trickling in.
const BODY_DEADLINE: Duration = Duration::from_secs(60);
/// An exec plugin may be slow, but may not hang a drill.
const CONNECT_DEADLINE: Duration = Duration::from_secs(60);
const MAX_BODY_BYTES: usize = 128 << 20;

/// Makes a client with no open connection, and credentials read anew.
pub trait Connector: Send + Sync {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>>;
    /// When a new client will need new credentials, if that is known.
    fn renewal_time(&self) -> Option<Instant> {
        None
    }
    /// Records that the server refused the credentials of a client that dates from `created`.
    fn note_refused(&self, _created: Instant) {}
}

impl<F: Fn() -> kube::Client + Send + Sync> Connector for F {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { Ok(self()) })
    }
}

/// The same client, with this header on every request in place of any that it had.
pub fn client_with_header(
    client: kube::Client,
    name: header::HeaderName,
    value: &'static str,
) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |mut request: http::Request<kube::client::Body>| {
        request.headers_mut().insert(name.clone(), header::HeaderValue::from_static(value));
        let client = client.clone();
        async move { client.send(request).await }
    };
    kube::Client::new(tower::service_fn(send), namespace)
}

/// A response whose body has not been read yet.
pub struct ApiResponse {
    pub code: u16,
    headers: HeaderMap,
    body: kube::client::Body,
    /// Cancelled when the pool that this came from is dropped.
    pub(super) pool: CancellationToken,
}

impl ApiResponse {
    pub fn server_time(&self) -> Option<Timestamp> {
        let date = self.headers.get(header::DATE)?.to_str().ok()?;
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()
    }

    /// The texts of its `Warning` headers, each of which is like `299 - "unknown field \"spec.x\""`.
    pub fn warnings(&self) -> Vec<Redacted> {
        let headers = self.headers.get_all(header::WARNING).into_iter();
        let quoted = headers.filter_map(|value| value.to_str().ok()?.splitn(3, ' ').nth(2));
        quoted.filter_map(|text| serde_json::from_str(text).ok()).collect()
    }

    /// The next chunk of the body, or `None` at its end.
    pub async fn chunk(&mut self, within: Duration) -> ApiResult<Option<Bytes>> {
        let frame = timeout(within, self.body.frame()).await;
        let frame = frame.map_err(|_| drop_pool_on_timeout(&self.pool))?;
        let frame = frame.transpose().map_err(|error| ApiError::from_transport(&error))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Reads the body, and stops once it has `max` bytes.
    pub async fn bytes(&mut self, max: usize) -> ApiResult<Vec<u8>> {
        let started = Instant::now();
        let mut bytes = Vec::new();
        let time_left = || CALL_DEADLINE.min(BODY_DEADLINE.saturating_sub(started.elapsed()));
        while bytes.len() < max
            && let Some(chunk) = self.chunk(time_left()).await?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub async fn read_body(&mut self) -> ApiResult<Vec<u8>> {
        self.bytes(MAX_BODY_BYTES).await
    }

    async fn into_error(mut self) -> ApiError {
        let body = self.bytes(1 << 16).await.unwrap_or_default();
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        let text = status["message"].as_str().map_or(String::from_utf8_lossy(&body), Into::into);
        // A refusal may quote a whole object before it names its cause.
        let whole = Redacted::new(text.trim());
        let is_long = whole.len() > MAX_MESSAGE_CHARS;
        let message =
            Redacted::message(if is_long { cause::condense(&whole) } else { whole.into() });
        let header = self.headers.get(header::RETRY_AFTER);
        let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
        ApiError::Status { code: self.code, message, retry_after: seconds.map(Duration::from_secs) }
    }
}

#[derive(Clone)]
struct ConnectionPool {
    client: kube::Client,
    created: Instant,
    good_until: Option<Instant>,
    dropped: CancellationToken,
}

#[derive(Default)]
pub(super) struct ApiState {
    pool: Option<ConnectionPool>,
    /// The resources that the cluster is known to serve.
    pub served: BTreeSet<String>,
    /// The scopes of the collections that RBAC lets us read only by name.
    pub by_name_only: BTreeSet<String>,
    /// The resource of each kind that discovery has found.
    pub discovered: BTreeMap<String, String>,
    /// The `Date` header of the last successful response, and when that arrived.
    server_time: Option<(Timestamp, Instant)>,
}

#[derive(Clone)]
pub struct Api {
    connector: Arc<dyn Connector>,
    connecting: Arc<tokio::sync::Mutex<()>>,
    pub(super) state: Arc<Mutex<ApiState>>,
}

impl Api {
    pub fn new(connector: Arc<dyn Connector>) -> Self {
        Self { connector, connecting: Arc::default(), state: Arc::default() }
    }

    fn live_pool(&self) -> Option<ConnectionPool> {
        self.state.lock().pool.clone().filter(|pool| !pool.dropped.is_cancelled())
    }

    async fn pool_or_connect(&self) -> ApiResult<ConnectionPool> {
        let usable =
            || self.live_pool().filter(|pool| pool.good_until.is_none_or(|at| Instant::now() < at));
        if let Some(pool) = usable() {
            return Ok(pool);
        }
        let _one_at_a_time = self.connecting.lock().await;
        if let Some(pool) = usable() {
            return Ok(pool);
        }
        let connected = timeout(CONNECT_DEADLINE, self.connector.connect()).await;
        let client =
            connected.unwrap_or_else(|_| Err("the credentials did not load in time".to_owned()));
        let pool = ConnectionPool {
            client: client.map_err(ApiError::Local)?,
            created: Instant::now(),
            good_until: self.connector.renewal_time(),
            // Watches outlive a renewal of the credentials, and are still dropped with the pool.
            dropped: self.live_pool().map(|pool| pool.dropped).unwrap_or_default(),
        };
        self.state.lock().pool = Some(pool.clone());
        Ok(pool)
    }

    /// The raw client, for calls such as `exec` that upgrade the connection. It has no timeout.
    pub async fn client(&self) -> ApiResult<kube::Client> {
        Ok(self.pool_or_connect().await?.client)
    }

    /// Loads the credentials now, so that a slow plugin is not mistaken for a slow server.
    pub async fn load_credentials(&self) -> ApiResult<()> {
        self.pool_or_connect().await.map(drop)
    }

    /// Later calls get new connections, and open watches start again on them.
    pub fn drop_pool(&self) {
        if let Some(pool) = self.live_pool() {
            pool.dropped.cancel();
        }
    }

    pub async fn send_any_status(&self, call: ApiRequest) -> ApiResult<ApiResponse> {
        let ConnectionPool { client, created, dropped, .. } = self.pool_or_connect().await?;
        let response = timeout(CALL_DEADLINE, client.send(call.into_http()?)).await;
        let response = response.map_err(|_| drop_pool_on_timeout(&dropped))?;
        let credentials_refused = match &response {
            Ok(reply) => reply.status() == 401,
            Err(error) => is_expired_certificate(error),
        };
        if credentials_refused && created.elapsed() >= Duration::from_secs(1) {
            self.connector.note_refused(created);
            dropped.cancel();
        }
        let (head, body) = response.map_err(|error| ApiError::from_transport(&error))?.into_parts();
        Ok(ApiResponse { code: head.status.as_u16(), headers: head.headers, body, pool: dropped })
    }

    /// Like `send_any_status`, but a status other than 2xx is an error.
    pub async fn open_checked(&self, call: ApiRequest) -> ApiResult<ApiResponse> {
        let reply = self.send_any_status(call).await?;
        if !(200..300).contains(&reply.code) {
            return Err(reply.into_error().await);
        }
        self.state.lock().server_time = reply.server_time().map(|time| (time, Instant::now()));
        Ok(reply)
    }

    /// The server's clock now, to a second or so.
    pub fn server_time(&self) -> Option<Timestamp> {
        self.state.lock().server_time.map(|(time, at)| after(time, at.elapsed()))
    }

    /// Makes `server_time` return `None` until the next response.
    pub fn forget_server_time(&self) {
        self.state.lock().server_time = None;
    }

    pub async fn call<T: DeserializeOwned>(&self, call: ApiRequest) -> ApiResult<T> {
        let body = self.open_checked(call).await?.read_body().await?;
        serde_json::from_slice(&body).map_err(|error| ApiError::unparsable("the answer", error))
    }

    /// Like `call`, but returns `None` for a 404.
    pub async fn find<T: DeserializeOwned>(&self, call: ApiRequest) -> ApiResult<Option<T>> {
        match self.call(call).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Sends the request, and returns false for a 404.
    pub async fn call_if_exists(&self, call: ApiRequest) -> ApiResult<bool> {
        Ok(self.find::<IgnoredAny>(call).await?.is_some())
    }

    /// Sends a create request, and returns false if the object already exists.
    pub async fn create_if_absent(&self, call: ApiRequest) -> ApiResult<bool> {
        match self.call::<IgnoredAny>(call).await {
            Err(error) if error.is_conflict() => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// From now on a 404 for this resource is an error, as from an API server that is still
    /// starting. It no longer means that the cluster lacks the resource.
    pub fn mark_resource_served(&self, resource: &str) {
        self.state.lock().served.insert(resource.to_owned());
    }

    /// Groups the sources into as few requests as our permissions allow.
    pub fn group_into_requests(&self, sources: Vec<Source>) -> Vec<SharedSource> {
        let by_name_only = &self.state.lock().by_name_only;
        SharedSource::group(sources, |whole| !by_name_only.contains(&whole.scope()))
    }
}

/// Drops the pool: if an API server's node went down, the other connections are likely dead too.
fn drop_pool_on_timeout(pool: &CancellationToken) -> ApiError {
    pool.cancel();
    ApiError::timed_out()
}

/// Whether the server has refused our client certificate as expired.
fn is_expired_certificate(error: &(dyn std::error::Error + 'static)) -> bool {
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(|io| Some(io.get_ref()? as _));
    let expired = rustls::Error::AlertReceived(rustls::AlertDescription::CertificateExpired);
    error.downcast_ref() == Some(&expired)
        || wrapped.or(error.source()).is_some_and(is_expired_certificate)
}
