//! A small operator, for the drill beside it. Its argument is its version, 1 or 2.
//!
//! A Widget of v1 has `spec.address`. One of v2 has `spec.host` and `spec.port`. Both versions of the
//! operator convert between them, and mark each Widget as theirs.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::routing::{get, post};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, ResourceExt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn convert(mut widget: Value, to: &Value) -> Value {
    let spec = &widget["spec"];
    if let Some((host, port)) =
        spec["address"].as_str().and_then(|address| address.rsplit_once(':'))
    {
        widget["spec"] = json!({"host": host, "port": port.parse::<u16>().ok()});
    } else if let Some(host) = spec["host"].as_str() {
        widget["spec"] = json!({"address": format!("{host}:{}", spec["port"])});
    }
    widget["apiVersion"] = to.clone();
    widget
}

async fn review(body: Bytes) -> impl axum::response::IntoResponse {
    let review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let request = &review["request"];
    let widgets = request["objects"].as_array().into_iter().flatten();
    let converted = Vec::from_iter(
        widgets.map(|widget| convert(widget.clone(), &request["desiredAPIVersion"])),
    );
    let response = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": converted});
    let answer =
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    ([("content-type", "application/json")], answer.to_string())
}

async fn serve_webhook() -> Result {
    // In a lab the certificates are not at the mount's own path, so their place comes from a variable.
    let folder = std::env::var("CERT_DIR")?;
    let certificate = CertificateDer::from_pem_file(Path::new(&folder).join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(Path::new(&folder).join("tls.key"))?;
    #[allow(deprecated, reason = "ring is the provider that this package builds")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let tls = TlsAcceptor::from(Arc::new(tls));
    // All pods of a lab share this machine, so each listens only on its own address.
    let listener = TcpListener::bind((std::env::var("POD_IP")?.parse::<IpAddr>()?, 9443)).await?;
    let routes = Router::new().route("/convert", post(review)).route("/readyz", get(async || "ok"));
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        let routes = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            http1::Builder::new()
                .serve_connection(TokioIo::new(handshake.await.ok()?), routes)
                .await
                .ok()
        });
    }
}

async fn reconcile(widgets: &Api<DynamicObject>, version: &str) -> Result {
    for widget in widgets.list(&<_>::default()).await? {
        if widget.data["status"]["operator"] != version {
            let status = Patch::Merge(json!({"status": {"operator": version}}));
            widgets.patch_status(&widget.name_any(), &<_>::default(), &status).await?;
            println!("operator {version} took over {}: {}", widget.name_any(), widget.data["spec"]);
        }
    }
    Ok(())
}

async fn keep_reconciling(version: &str) -> Result {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
        "example.com",
        &format!("v{version}"),
        "Widget",
    ));
    let widgets = Api::default_namespaced_with(Client::try_default().await?, &kind);
    loop {
        if let Err(error) = reconcile(&widgets, version).await {
            eprintln!("{error}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let version = std::env::args().nth(1).ok_or("give the version, 1 or 2")?;
    tokio::try_join!(serve_webhook(), keep_reconciling(&version)).map(|_| ())
}
