//! The tower services under the `kube::Client`s that the simulator hands out.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::{Request, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use jiff::fmt::rfc2822::DateTimePrinter;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tower::service_fn;

use super::api::call::Call;
use super::api::reply::{CallResult, Reply};
use super::api::server::ApiServer;
use super::api::status_error::{StatusError, reject};
use super::api::store::Caller;
use super::api::watch::Watch;
use super::clock::{FOREVER, SimClock, after};
use super::cluster::SimCluster;
use super::hooks::Origin;
use super::network::{ConnectionLoss, ServerLink};
use super::request_failures::RequestFailure;

type HttpBody = UnsyncBoxBody<Bytes, io::Error>;
type HttpResult = io::Result<Response<HttpBody>>;

/// Returns a client that has every permission and suffers no faults.
pub fn admin_client(api: ApiServer, clock: SimClock, delay: Duration) -> kube::Client {
    let serve = move |request| {
        let api = api.clone();
        async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let call = Call::read(request).await;
            let reply = call.and_then(|call| api.serve(&call, Caller::Admin, None));
            build_response(reply, clock, None, ServerLink::default())
        }
    };
    kube::Client::new(service_fn(serve), "default")
}

pub fn site_client(sim: Arc<SimCluster>) -> kube::Client {
    kube::Client::new(service_fn(move |_| serve_site(sim.clone())), "default")
}

async fn serve_site(sim: Arc<SimCluster>) -> HttpResult {
    sleep(Duration::from_millis(3)).await;
    let up = sim.network.lock().site_up;
    let (code, text) = if up { (200, "ok") } else { (503, "no pod is available") };
    build_response(Ok(Reply::Json(code, text.into())), sim.world.clock, None, ServerLink::default())
}

pub fn product_client(sim: Arc<SimCluster>, name: Arc<str>) -> kube::Client {
    let credentials = sim.world.hooks.issue_credentials();
    let paced = |lifetime: Duration| sim.network.lock().random.at_pace(lifetime.as_secs_f64());
    let expires = after(sim.world.setup.faults.credential_lifetime.map_or(FOREVER, paced));
    let pool = Arc::new(ClientPool { sim, name, idle: Mutex::default(), credentials, expires });
    kube::Client::new(service_fn(move |request| pool.clone().send_request(request)), "default")
}

/// HTTP/1.1 connections: each carries one request at a time, and is reused only if that completes.
struct ClientPool {
    sim: Arc<SimCluster>,
    name: Arc<str>,
    idle: Mutex<Vec<ServerLink>>,
    credentials: u64,
    expires: Instant,
}

impl ClientPool {
    async fn send_request(self: Arc<Self>, request: Request<Body>) -> HttpResult {
        let sim = &self.sim;
        let reuse = request.headers().get(header::CONNECTION).is_none_or(|value| value != "close");
        let origin = Origin { by: self.name.clone(), sent: sim.world.clock.now() };
        self.network_delay().await;
        let link = match self.take_connection(reuse) {
            Ok(link) => link,
            Err(loss) => return Err(reset_or_hang(loss).await),
        };
        let reply = match self.authenticate().and(Call::read(request).await) {
            Ok(call) => self.deliver_to_server(call, origin, &link).await?,
            Err(refusal) => Err(refusal),
        };
        build_response(reply, sim.world.clock, reuse.then_some(&self), link)
    }

    async fn network_delay(&self) {
        let millis = 2 + self.sim.network.lock().random.index_below(4) as u64;
        sleep(Duration::from_millis(millis)).await;
    }

    fn take_connection(&self, reuse: bool) -> Result<ServerLink, ConnectionLoss> {
        let mut network = self.sim.network.lock();
        if self.sim.world.hooks.is_isolated(&self.name) {
            return Err(ConnectionLoss::Silent);
        }
        let mut idle = self.idle.lock();
        // A client notices that an idle connection was closed, but not that it went silent.
        idle.retain(|link| link.get() != Some(&ConnectionLoss::Reset));
        let kept = if reuse { idle.pop() } else { None };
        match kept.as_ref().and_then(|link| link.get().copied()).or(network.current_outage()) {
            Some(loss) => Err(loss),
            None => kept.or_else(|| network.connect()).ok_or(ConnectionLoss::Reset),
        }
    }

    fn authenticate(&self) -> Result<(), StatusError> {
        if Instant::now() >= self.expires {
            return reject(401, "Unauthorized");
        }
        self.sim.world.hooks.credentials_error(self.credentials).map_or(Ok(()), Err)
    }

    async fn deliver_to_server(
        &self,
        call: Call,
        origin: Origin,
        link: &ServerLink,
    ) -> io::Result<CallResult> {
        let sim = &self.sim;
        let hooks = &self.sim.world.hooks;
        let setup = &self.sim.world.setup;
        let fault = hooks.fault_for(&call).or_else(|| sim.network.lock().pick_fault(&call, setup));
        let lag = sim.network.lock().stale_replica_for(&call, setup);
        let mut reply = match (fault, call.kind) {
            (Some(RequestFailure::Reset), _) => {
                return Err(reset_or_hang(ConnectionLoss::Reset).await);
            }
            (Some(RequestFailure::Silence), _) => {
                return Err(reset_or_hang(ConnectionLoss::Silent).await);
            }
            (Some(RequestFailure::LateWrite), _) => {
                let delay = sim.network.lock().random.duration_in(5.0..60.0);
                let sim = sim.clone();
                tokio::spawn(async move {
                    sleep(delay).await;
                    if sim.network.lock().current_outage().is_none() {
                        let _ = sim.serve(&call, origin, None);
                    }
                });
                return Err(reset_or_hang(ConnectionLoss::Silent).await);
            }
            (Some(RequestFailure::Conflict), Some(kind)) => {
                Err(StatusError::conflict(kind, &call.key.1))
            }
            (Some(RequestFailure::Throttle), _) => reject(429, "too many requests"),
            (Some(RequestFailure::ServerError), _) => {
                let code = [500, 503, 504][sim.network.lock().random.index_below(3)];
                reject(code, "etcdserver: request timed out")
            }
            _ => sim.serve(&call, origin, lag),
        };
        if let (Some(RequestFailure::Gone), Ok(Reply::Watch(watch))) = (fault, &mut reply) {
            watch.expire();
        }
        if call.verb.is_write() {
            self.network_delay().await;
        }
        let lost_reply =
            (fault == Some(RequestFailure::LostReply)).then_some(ConnectionLoss::Reset);
        match link.get().copied().or(lost_reply) {
            Some(loss) => Err(reset_or_hang(loss).await),
            None => Ok(reply),
        }
    }
}

async fn reset_or_hang(loss: ConnectionLoss) -> io::Error {
    match loss {
        ConnectionLoss::Reset => io::ErrorKind::ConnectionReset.into(),
        ConnectionLoss::Silent => pending().await,
    }
}

fn build_response(
    reply: CallResult,
    clock: SimClock,
    pool: Option<&Arc<ClientPool>>,
    link: ServerLink,
) -> HttpResult {
    let (code, body) = match reply.unwrap_or_else(|error| Reply::json(error.code, &error.status()))
    {
        Reply::Json(code, json) => {
            if let Some(pool) = pool {
                pool.idle.lock().push(link);
            }
            (code, Full::new(json).map_err(|never| match never {}).boxed_unsync())
        }
        Reply::Watch(watch) => (200, watch_body(watch, link, pool.cloned())),
    };
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&clock.now());
    let mut response = Response::builder()
        .status(StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY))
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::DATE, date.unwrap_or_default());
    if code == 429 {
        response = response.header(header::RETRY_AFTER, "30");
    }
    response.body(body).map_err(io::Error::other)
}

fn watch_body(watch: Box<Watch>, link: ServerLink, pool: Option<Arc<ClientPool>>) -> HttpBody {
    let events = stream::unfold(Some((watch, link, pool)), |open| async {
        let (mut watch, link, pool) = open?;
        let lines = tokio::select! {
            biased;
            loss = link.wait() => return Some((Err(reset_or_hang(*loss).await), None)),
            lines = watch.next() => lines,
        };
        if pool.as_ref().is_some_and(|pool| pool.sim.world.hooks.is_isolated(&pool.name)) {
            return pending().await;
        }
        if let (None, Some(pool)) = (&lines, &pool) {
            pool.idle.lock().push(link.clone());
        }
        Some((Ok(Frame::data(lines?)), Some((watch, link, pool))))
    });
    StreamBody::new(futures::StreamExt::fuse(events)).boxed_unsync()
}
