//! Runs etcdctl for an etcd pod, which is how a drill finds the leader. Nothing else can be run.

use std::process::{Output, Stdio};

use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use futures::SinkExt;
use http::{StatusCode, header};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::mirror_pods;
use crate::cluster::exec::PROTOCOL;
use crate::config::ControlPlaneProcess::Etcd;
use crate::lab::cluster::Cluster;
use crate::lab::process::tied_command;

pub async fn serve(
    State(cluster): State<&'static Cluster>,
    Path((namespace, pod, _)): Path<(String, String, String)>,
    request: Request,
) -> Response {
    let query: Vec<(String, String)> =
        serde_urlencoded::from_str(request.uri().query().unwrap_or_default()).unwrap_or_default();
    let mut words = query.into_iter().filter(|(key, _)| key == "command").map(|(_, word)| word);
    let key = request.headers().get(header::SEC_WEBSOCKET_KEY);
    let (Some((node, Etcd)), Some("etcdctl"), Some(key)) =
        (mirror_pods::find(cluster, &namespace, &pod), words.next().as_deref(), key)
    else {
        return (StatusCode::BAD_REQUEST, "a lab has no containers to run a command in")
            .into_response();
    };
    let accept = derive_accept_key(key.as_bytes());
    let etcd = &cluster.spec.master_release(node.state().process(Etcd).is_upgraded).etcd;
    let mut etcdctl = tied_command(etcd.folder.join("etcdctl"));
    etcdctl
        .args(words)
        .env_clear()
        .env("ETCDCTL_API", "3")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    tokio::spawn(async move {
        let connection = hyper::upgrade::on(request).await.ok()?;
        send_output(connection, etcdctl.output().await.ok()?).await.ok()
    });
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
        (header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

/// The first byte of a message is its channel.
async fn send_output(connection: Upgraded, output: Output) -> Result<(), Error> {
    let mut socket =
        WebSocketStream::from_raw_socket(TokioIo::new(connection), Role::Server, None).await;
    let status = if output.status.success() {
        json!({"status": "Success"})
    } else {
        json!({"status": "Failure", "message": format!("etcdctl ended with {}", output.status)})
    };
    for (channel, bytes) in (1..).zip([output.stdout, output.stderr, status.to_string().into()]) {
        socket.send(Message::binary([vec![channel], bytes].concat())).await?;
    }
    socket.close(None).await
}
