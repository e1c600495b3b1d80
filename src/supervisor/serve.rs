//! The read-only HTTP routes of `--listen`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use http::{StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::journal::Run;
use crate::report::{self, metrics};

const MAX_CONNECTIONS: usize = 64;
/// A connection serves one request, which must be answered within this time.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_HEADER_BYTES: usize = 64 * 1024;
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(200);

pub trait ServedRun: Send + Sync {
    /// Returns `None` before the run begins, and while this process is a standby.
    fn run(&self) -> Option<Run>;
    fn is_ready(&self) -> bool;
}

type Shared = State<Arc<dyn ServedRun>>;

/// Never returns. Dropping the future closes every connection.
pub async fn serve(listener: TcpListener, live: Arc<dyn ServedRun>) {
    let routes = Router::new()
        .route("/", get(serve_live_page))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(serve_readyz))
        .route("/metrics", get(serve_metrics))
        .route("/report.json", get(serve_report_json))
        .with_state(live);
    let mut tasks = JoinSet::new();
    let mut open = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The usual cause is that the process has run out of file descriptors.
            sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        open.retain(|connection| !connection.is_finished());
        // The oldest connection is closed, so that idle clients cannot keep a liveness probe out.
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        open.push_back(tasks.spawn(timeout(CONNECTION_TIMEOUT, connection)));
        // Lets the evicted connection close before another is accepted.
        tokio::task::yield_now().await;
    }
}

async fn serve_readyz(State(live): Shared) -> impl IntoResponse {
    if live.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn serve_metrics(State(live): Shared) -> impl IntoResponse {
    let text = metrics::encode(live.run()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    text.map(|text| ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}

async fn serve_report_json(State(live): Shared) -> impl IntoResponse {
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")];
    let no_run = (
        StatusCode::SERVICE_UNAVAILABLE,
        "no drill runs here: this copy is starting, or is a standby\n",
    );
    live.run().map(|run| (headers, report::json(&run))).ok_or(no_run)
}

async fn serve_live_page(State(live): Shared) -> impl IntoResponse {
    ([(header::CACHE_CONTROL, "no-store")], Html(report::live_page(live.run().as_ref())))
}
