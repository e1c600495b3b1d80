//! Calls with deadlines, on a connection pool that is thrown away when it goes silent.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, Method, header};
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::drill::{text::clip, time::after};

/// For the start of an answer, and for each piece of it.
pub const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// For a whole answer that keeps trickling in.
const BODY_DEADLINE: Duration = Duration::from_secs(60);
/// An exec plugin may be slow, but may not hang a drill.
const CONNECT_DEADLINE: Duration = Duration::from_secs(60);
const LARGEST_REPLY: usize = 128 << 20;

/// Makes a client with no open connection, and credentials read anew.
pub trait Connect: Send + Sync {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>>;
    /// When a client made just now will need new credentials, if that is known.
    fn good_until(&self) -> Option<Instant> {
        None
    }
    /// The server has refused the credentials of a client made at that time.
    fn refused(&self, _made: Instant) {}
}

impl<F: Fn() -> kube::Client + Send + Sync> Connect for F {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { Ok(self()) })
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    method: Method,
    path: String,
    body: Option<(&'static str, Vec<u8>)>,
    new_connection: bool,
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), body: None, new_connection: false }
    }

    pub fn with_body(
        method: Method,
        path: impl Into<String>,
        content_type: &'static str,
        body: &Value,
    ) -> Self {
        Self {
            method,
            body: Some((content_type, body.to_string().into_bytes())),
            ..Self::get(path)
        }
    }

    pub fn on_new_connection(self) -> Self {
        Self { new_connection: true, ..self }
    }

    fn into_request(self) -> Result<http::Request<kube::client::Body>, Error> {
        let mut request = http::Request::builder().method(self.method).uri(self.path);
        request =
            request.header(header::USER_AGENT, concat!("upheaval/", env!("CARGO_PKG_VERSION")));
        if self.new_connection {
            request = request.header(header::CONNECTION, "close");
        }
        match self.body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, content_type).body(body.into())
            }
            None => request.body(kube::client::Body::empty()),
        }
        .map_err(|error| Error::Malformed(format!("cannot form the request: {error}")))
    }
}

/// An answer whose body is still to be read.
pub struct Reply {
    pub code: u16,
    headers: HeaderMap,
    body: kube::client::Body,
    /// Cancelled when the pool that this came from is dropped.
    pool: CancellationToken,
}

impl Reply {
    pub fn server_time(&self) -> Option<Timestamp> {
        let date = self.headers.get(header::DATE)?.to_str().ok()?;
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()
    }

    pub(super) fn pool(&self) -> CancellationToken {
        self.pool.clone()
    }

    /// The next piece of the body, or nothing at its end.
    pub async fn chunk(&mut self, within: Duration) -> Result<Option<Bytes>, Error> {
        match timeout(within, self.body.frame()).await {
            Err(_) => Err(fell_silent(&self.pool)),
            Ok(None) => Ok(None),
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(Some(Err(error))) => Err(Error::from_transport(&error)),
        }
    }

    /// Stops reading once it has `most` bytes.
    pub async fn bytes(&mut self, most: usize) -> Result<Vec<u8>, Error> {
        let (started, mut bytes) = (Instant::now(), Vec::new());
        while bytes.len() < most
            && let Some(chunk) = self
                .chunk(CALL_DEADLINE.min(BODY_DEADLINE.saturating_sub(started.elapsed())))
                .await?
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub async fn whole(&mut self) -> Result<Vec<u8>, Error> {
        self.bytes(LARGEST_REPLY).await
    }

    async fn into_error(mut self) -> Error {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }
        let body = self.bytes(1 << 16).await.unwrap_or_default();
        let said = serde_json::from_slice::<Status>(&body).map(|status| status.message);
        let message = clip(said.as_deref().unwrap_or(&String::from_utf8_lossy(&body)).trim());
        let seconds = self
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Error::Status { code: self.code, message, retry_after: seconds.map(Duration::from_secs) }
    }
}

#[derive(Clone)]
struct Pool {
    client: kube::Client,
    made: Instant,
    good_until: Option<Instant>,
    dropped: CancellationToken,
}

struct Shared {
    connector: Arc<dyn Connect>,
    pool: Mutex<Option<Pool>>,
    connecting: tokio::sync::Mutex<()>,
    served: Mutex<BTreeSet<&'static str>>,
    /// The `Date` of the last good answer, and when it came.
    server_time: Mutex<Option<(Timestamp, Instant)>>,
}

#[derive(Clone)]
pub struct Api(Arc<Shared>);

impl Api {
    pub fn new(connector: Arc<dyn Connect>) -> Self {
        Self(Arc::new(Shared {
            connector,
            pool: <_>::default(),
            connecting: <_>::default(),
            served: <_>::default(),
            server_time: <_>::default(),
        }))
    }

    fn live_pool(&self) -> Option<Pool> {
        let pool = self.0.pool.lock().unwrap_or_else(PoisonError::into_inner);
        pool.clone().filter(|pool| !pool.dropped.is_cancelled())
    }

    async fn pool(&self) -> Result<Pool, Error> {
        let good =
            || self.live_pool().filter(|it| it.good_until.is_none_or(|at| Instant::now() < at));
        if let Some(pool) = good() {
            return Ok(pool);
        }
        let _one_at_a_time = self.0.connecting.lock().await;
        if let Some(pool) = good() {
            return Ok(pool);
        }
        let connected = timeout(CONNECT_DEADLINE, self.0.connector.connect()).await;
        let client =
            connected.unwrap_or_else(|_| Err("the credentials did not load in time".to_owned()));
        let pool = Pool {
            client: client.map_err(Error::Local)?,
            made: Instant::now(),
            good_until: self.0.connector.good_until(),
            // Watches outlive a renewal of the credentials, and are still dropped with the pool.
            dropped: self.live_pool().map(|pool| pool.dropped).unwrap_or_default(),
        };
        *self.0.pool.lock().unwrap_or_else(PoisonError::into_inner) = Some(pool.clone());
        Ok(pool)
    }

    /// Loads the credentials now, so that a slow plugin is not mistaken for a slow server.
    pub async fn prepare(&self) -> Result<(), Error> {
        self.pool().await.map(drop)
    }

    /// Later calls get new connections, and open watches start again on them.
    pub fn drop_pool(&self) {
        if let Some(pool) = self.live_pool() {
            pool.dropped.cancel();
        }
    }

    /// Whatever the server answers.
    pub async fn exchange(&self, call: Call) -> Result<Reply, Error> {
        let Pool { client, made, dropped, .. } = self.pool().await?;
        let response = match timeout(CALL_DEADLINE, client.send(call.into_request()?)).await {
            Err(_) => return Err(fell_silent(&dropped)),
            Ok(response) => response.map_err(|error| Error::from_transport(&error)),
        };
        let renew = response
            .as_ref()
            .map_or_else(|error| error.to_string().contains("Expired"), |it| it.status() == 401);
        if renew && made.elapsed() >= Duration::from_secs(1) {
            self.0.connector.refused(made);
            dropped.cancel();
        }
        let (head, body) = response?.into_parts();
        Ok(Reply { code: head.status.as_u16(), headers: head.headers, body, pool: dropped })
    }

    /// Only a successful answer.
    pub async fn open(&self, call: Call) -> Result<Reply, Error> {
        let reply = self.exchange(call).await?;
        if !(200..300).contains(&reply.code) {
            return Err(reply.into_error().await);
        }
        self.note_server_time(reply.server_time());
        Ok(reply)
    }

    fn note_server_time(&self, time: Option<Timestamp>) {
        let mut noted = self.0.server_time.lock().unwrap_or_else(PoisonError::into_inner);
        *noted = time.map(|time| (time, Instant::now()));
    }

    /// The server's clock now, to a second or so.
    pub fn server_time(&self) -> Option<Timestamp> {
        let noted = *self.0.server_time.lock().unwrap_or_else(PoisonError::into_inner);
        noted.map(|(time, at)| after(time, at.elapsed()))
    }

    /// Until the next answer.
    pub fn forget_server_time(&self) {
        self.note_server_time(None);
    }

    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        let body = self.open(call).await?.whole().await?;
        serde_json::from_slice(&body)
            .map_err(|error| Error::Malformed(format!("cannot read the answer: {error}")))
    }

    /// Nothing for a 404.
    pub async fn find<T: DeserializeOwned>(&self, call: Call) -> Result<Option<T>, Error> {
        match self.call(call).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// From now on a 404 for this resource is trouble, as from an API server that is still starting,
    /// and does not mean that the cluster has no such thing.
    pub fn expect_served(&self, resource: &'static str) {
        self.0.served.lock().unwrap_or_else(PoisonError::into_inner).insert(resource);
    }

    pub(super) fn is_served(&self, resource: &str) -> bool {
        self.0.served.lock().unwrap_or_else(PoisonError::into_inner).contains(resource)
    }
}

/// After a hard reboot the pool's other connections are most likely dead as well.
fn fell_silent(pool: &CancellationToken) -> Error {
    pool.cancel();
    Error::NoAnswer("no answer in time".to_owned())
}
