//! Every kind of check, for a drill of an OpenShift release.

use upheaval::cli::simulated_prometheus;

use crate::lab::Result;

/// The keys for the drill file. It also starts the stand-in for Prometheus that they name.
pub async fn keys() -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let prometheus = axum::Router::new()
        .fallback(async |asked: http::Uri| simulated_prometheus::answer_query(&asked));
    tokio::spawn(axum::serve(listener, prometheus).into_future());
    Ok(format!(
        "\nprometheus: {{url: 'http://{address}'}}\nchecks:\n\
         - {{kind: available, operators: [ingress], budget: 1h}}\n\
         - {{kind: command, name: own, run: ['true'], when: [before, during, after], every: 1s}}\n\
         - {{kind: promql, name: errors, query: up == 0, every: 1s}}\n\
         - {{kind: alerts}}\n"
    ))
}
