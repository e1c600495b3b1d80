//! From a configuration to a client.

use std::panic::{AssertUnwindSafe, catch_unwind};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ClientBuilder, ConfigExt, DynBody};
use rustls::{NamedGroup, crypto::ring};
use tower::{
    BoxError, ServiceBuilder,
    util::{BoxService, MapErrLayer},
};

use super::{Error, errors};

type Stack = BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>;

/// For a configuration that `Plugin::resolve` has seen. Needs a tokio runtime.
pub fn client(config: kube::Config) -> Result<kube::Client, Error> {
    prefer_fast_key_exchange();
    let stack = || match config.proxy_url {
        None => direct(&config),
        Some(_) => ClientBuilder::try_from(config),
    };
    // kube panics on a token that cannot go into a header.
    let builder = catch_unwind(AssertUnwindSafe(stack))
        .map_err(|_| errors::bad_token())?
        .map_err(|error| errors::explain(&error))?;
    let discreet = MapErrLayer::new(errors::without_output);
    Ok(builder.with_layer(&discreet).build())
}

/// kube's builder cannot turn off Nagle's algorithm, which holds a connection's first request for
/// 40 ms, until the end of the TLS handshake is acknowledged.
fn direct(config: &kube::Config) -> kube::Result<ClientBuilder<Stack>> {
    let credentials = config.auth_layer()?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    // The pool goes on with a handshake that no call waits for any more.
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
