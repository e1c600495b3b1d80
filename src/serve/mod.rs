//! The read-only HTTP routes of `--listen`.

mod metrics;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    response::{Html, IntoResponse},
    routing::get,
};
use http::{StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::TcpListener,
    task::{AbortHandle, JoinSet},
    time::{sleep, timeout},
};

use crate::{drill::state::Run, report};

const MOST_CONNECTIONS: usize = 64;
/// For a connection's one request and its reply.
const CONNECTION_LIFE: Duration = Duration::from_secs(20);
const MOST_HEADER_BYTES: usize = 64 * 1024;
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(200);

pub trait Live: Send + Sync {
    /// None before the run begins and while a standby.
    fn run(&self) -> Option<Run>;
    fn ready(&self) -> bool;
}

type Shared = State<Arc<dyn Live>>;

/// Never ends. Dropping it closes every connection.
pub async fn serve(listener: TcpListener, live: Arc<dyn Live>) {
    let routes = Router::new()
        .route("/", get(page))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .with_state(live);
    let mut tasks = JoinSet::new();
    let mut open = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, as a rule.
            sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        open.retain(|connection| !connection.is_finished());
        // The oldest makes room, so that idle clients cannot keep a liveness probe out.
        if open.len() >= MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MOST_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        open.push_back(tasks.spawn(timeout(CONNECTION_LIFE, connection)));
        // Lets the evicted connection close before another is accepted.
        tokio::task::yield_now().await;
    }
}

async fn readiness(State(live): Shared) -> impl IntoResponse {
    match live.ready() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}

async fn scrape(State(live): Shared) -> impl IntoResponse {
    let text = metrics::encode(live.run()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    text.map(|text| ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}

async fn page(State(live): Shared) -> impl IntoResponse {
    ([(header::CACHE_CONTROL, "no-store")], Html(report::live_page(live.run().as_ref())))
}
