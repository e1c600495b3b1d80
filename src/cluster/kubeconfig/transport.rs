//! Builds a kube client from a configuration.

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ClientBuilder, ConfigExt, DynBody};
use rustls::NamedGroup;
use rustls::crypto::ring;
use tower::util::{BoxService, MapErrLayer};
use tower::{BoxError, ServiceBuilder};

use super::errors::{self, LoadError};

type HttpService = BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>;

/// Call `CredentialPlugin::resolve` on the configuration first. Needs a tokio runtime.
pub fn client(config: kube::Config) -> Result<kube::Client, LoadError> {
    prefer_fast_key_exchange();
    errors::check_tokens(&config.auth_info)?;
    let builder = match config.proxy_url {
        None => direct(&config),
        Some(_) => ClientBuilder::try_from(config),
    };
    let builder = builder.map_err(|error| errors::explain(&error))?;
    Ok(builder.with_layer(&MapErrLayer::new(errors::without_output)).build())
}

/// kube's builder cannot turn off Nagle's algorithm, which holds a connection's first request for
/// 40 ms, until the end of the TLS handshake is acknowledged.
fn direct(config: &kube::Config) -> kube::Result<ClientBuilder<HttpService>> {
    let credentials = config.auth_layer()?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    // The pool continues a handshake after its call has timed out, so it needs its own timeout.
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let pool = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let boxed = |body: Incoming| Box::new(body.map_err(BoxError::from)) as Box<DynBody>;
    let stack = ServiceBuilder::new()
        .boxed()
        .map_response(move |response: Response<Incoming>| response.map(boxed))
        .layer(config.base_uri_layer())
        .option_layer(credentials)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(ClientBuilder::new(stack, &config.default_namespace))
}

/// The library's first choice, P-384, costs each new connection milliseconds.
#[allow(deprecated, reason = "ring has no post-quantum exchange, but is what kube uses anyway")]
fn prefer_fast_key_exchange() {
    let mut provider = ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    // Fails only if this has been done before.
    let _ = provider.install_default();
}
