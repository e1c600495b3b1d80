//! The tower services under the `kube::Client`s that the simulator hands out.

use std::{future::pending, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, stream};
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use kube::client::Body;
use tokio::time::{Instant, sleep};

use super::{
    Inner, Origin, Shared,
    api::{Api, Call, Caller, Refusal, Reply, Watch},
    clock::{AGES, Clock, after},
    faults::Fault,
    network::{Cut, Line},
    witness,
};

type Answer = io::Result<Response<UnsyncBoxBody<Bytes, io::Error>>>;

fn client<F>(serve: impl Fn(Request<Body>) -> F + Send + 'static) -> kube::Client
where
    F: Future<Output = Answer> + Send + 'static,
{
    kube::Client::new(tower::service_fn(serve), "default")
}

/// Has every permission, and meets no fault.
pub fn direct(api: Api, clock: Clock, delay: Duration) -> kube::Client {
    let dates = Arc::new(Dates::new(clock));
    client(move |request| {
        let (api, dates) = (api.clone(), dates.clone());
        async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let call = Call::read(request).await;
            let reply = call.and_then(|call| api.serve(&call, Caller::Admin, None));
            Ok(respond(reply, &dates, None, Line::default()))
        }
    })
}

pub fn site(sim: Arc<Inner>) -> kube::Client {
    client(move |_| {
        let sim = sim.clone();
        async move {
            sleep(Duration::from_millis(3)).await;
            let up = sim.network.lock().site_up;
            let (code, text) = if up { (200, "ok") } else { (503, "no pod is available") };
            Ok(respond(Ok(Reply::Json(code, text.into())), &sim.dates, None, Line::default()))
        }
    })
}

pub fn pooled(sim: Arc<Inner>, name: Arc<str>) -> kube::Client {
    let credentials = sim.network.lock().credentials;
    let lifetime = sim.setup.faults.credential_lifetime;
    let expires = after(lifetime.map_or(AGES, |l| sim.network.lock().dice.paced(l.as_secs_f64())));
    let pool = Arc::new(Pool { sim, name, idle: Shared::default(), credentials, expires });
    client(move |request| pool.clone().exchange(request))
}

/// HTTP/1.1 connections: each carries one request at a time, and is kept only if that ends well.
struct Pool {
    sim: Arc<Inner>,
    name: Arc<str>,
    idle: Shared<Vec<Line>>,
    credentials: u64,
    expires: Instant,
}

impl Pool {
    async fn exchange(self: Arc<Self>, request: Request<Body>) -> Answer {
        let sim = &self.sim;
        let reuse = request.headers().get(header::CONNECTION).is_none_or(|value| value != "close");
        let origin = Origin { by: self.name.clone(), sent: sim.world.clock.now() };
        self.travel().await;
        let line = match self.connection(reuse) {
            Ok(line) => line,
            Err(cut) => return Err(suffer(cut).await),
        };
        let reply = match self.admit().and(Call::read(request).await) {
            Ok(call) => self.deliver(call, origin, &line).await?,
            Err(refusal) => Err(refusal),
        };
        Ok(respond(reply, &sim.dates, reuse.then_some(&self), line))
    }

    async fn travel(&self) {
        let millis = 2 + self.sim.network.lock().dice.below(4) as u64;
        sleep(Duration::from_millis(millis)).await;
    }

    fn connection(&self, reuse: bool) -> Result<Line, Cut> {
        let mut network = self.sim.network.lock();
        if network.isolates(&self.name) {
            return Err(Cut::Silent);
        }
        let mut idle = self.idle.lock();
        // A client notices that an idle connection was closed, but not that it went silent.
        idle.retain(|line| line.get() != Some(&Cut::Reset));
        let kept = if reuse { idle.pop() } else { None };
        match kept.as_ref().and_then(|line| line.get().copied()).or(network.away()) {
            Some(cut) => Err(cut),
            None => kept.or_else(|| network.connect()).ok_or(Cut::Reset),
        }
    }

    fn admit(&self) -> Result<(), Refusal> {
        let network = self.sim.network.lock();
        if self.credentials < network.credentials || Instant::now() >= self.expires {
            return Err(Refusal::new(401, "Unauthorized"));
        }
        network.denial.map_or(Ok(()), |code| Err(Refusal::new(code, "the request was denied")))
    }

    async fn deliver(
        &self,
        call: Call,
        origin: Origin,
        line: &Line,
    ) -> io::Result<Result<Reply, Refusal>> {
        let sim = &self.sim;
        let (fault, lag) = {
            let mut network = sim.network.lock();
            (network.fault_for(&call, &sim.setup), network.lag_for(&call, &sim.setup))
        };
        let mut reply = match (fault, call.kind) {
            (Some(Fault::Reset), _) => return Err(suffer(Cut::Reset).await),
            (Some(Fault::Silence), _) => return Err(suffer(Cut::Silent).await),
            (Some(Fault::LateWrite), _) => {
                let (sim, delay) = (sim.clone(), sim.network.lock().dice.span(5.0..60.0));
                tokio::spawn(async move {
                    sleep(delay).await;
                    if sim.network.lock().away().is_none() {
                        let _ = witness::serve(&sim, &call, origin, None);
                    }
                });
                return Err(suffer(Cut::Silent).await);
            }
            (Some(Fault::Conflict), Some(kind)) => Err(Refusal::conflict(kind, &call.key.1)),
            (Some(Fault::Throttle), _) => Err(Refusal::new(429, "too many requests")),
            (Some(Fault::ServerError), _) => {
                let code = [500, 503, 504][sim.network.lock().dice.below(3)];
                Err(Refusal::new(code, "etcdserver: request timed out"))
            }
            _ => witness::serve(sim, &call, origin, lag),
        };
        if let (Some(Fault::Gone), Ok(Reply::Watch(watch))) = (fault, &mut reply) {
            watch.expire();
        }
        if call.verb.writes() {
            self.travel().await;
        }
        match line.get().copied().or((fault == Some(Fault::LostReply)).then_some(Cut::Reset)) {
            Some(cut) => Err(suffer(cut).await),
            None => Ok(reply),
        }
    }
}

async fn suffer(cut: Cut) -> io::Error {
    match cut {
        Cut::Reset => io::ErrorKind::ConnectionReset.into(),
        Cut::Silent => pending().await,
    }
}

fn respond(
    reply: Result<Reply, Refusal>,
    dates: &Dates,
    pool: Option<&Arc<Pool>>,
    line: Line,
) -> Response<UnsyncBoxBody<Bytes, io::Error>> {
    let (code, body) = match reply.unwrap_or_else(|no| Reply::json(no.code, &no.status())) {
        Reply::Json(code, json) => {
            if let Some(pool) = pool {
                pool.idle.lock().push(line);
            }
            (code, Full::new(json).map_err(|never| match never {}).boxed_unsync())
        }
        Reply::Watch(watch) => {
            (200, StreamBody::new(events(watch, line, pool.cloned())).boxed_unsync())
        }
    };
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(header::DATE, dates.now());
    if code == 429 {
        headers.insert(header::RETRY_AFTER, HeaderValue::from_static("30"));
    }
    response
}

fn events(
    watch: Box<Watch>,
    line: Line,
    pool: Option<Arc<Pool>>,
) -> impl Stream<Item = io::Result<Frame<Bytes>>> {
    let events = stream::unfold(Some((watch, line, pool)), |open| async {
        let (mut watch, line, pool) = open?;
        let lines = tokio::select! {
            biased;
            cut = line.wait() => return Some((Err(suffer(*cut).await), None)),
            lines = watch.next() => lines,
        };
        if pool.as_ref().is_some_and(|pool| pool.sim.network.lock().isolates(&pool.name)) {
            return pending().await;
        }
        if let (None, Some(pool)) = (&lines, &pool) {
            pool.idle.lock().push(line.clone());
        }
        Some((Ok(Frame::data(lines?)), Some((watch, line, pool))))
    });
    futures::StreamExt::fuse(events)
}

/// The `Date` header, formatted once a second.
pub struct Dates {
    clock: Clock,
    last: Shared<Option<(i64, HeaderValue)>>,
}

impl Dates {
    pub fn new(clock: Clock) -> Self {
        Self { clock, last: Shared::default() }
    }

    fn now(&self) -> HeaderValue {
        let now = self.clock.now();
        let mut last = self.last.lock();
        last.take_if(|(second, _)| *second != now.as_second());
        let format = || {
            let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&now);
            let date = date.ok().and_then(|date| date.try_into().ok());
            (now.as_second(), date.unwrap_or(HeaderValue::from_static("")))
        };
        last.get_or_insert_with(format).1.clone()
    }
}
