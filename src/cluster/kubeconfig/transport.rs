//! Builds a kube client from a configuration.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::NamedGroup;
use rustls::crypto::{CryptoProvider, ring};
use tower::{BoxError, Service, ServiceBuilder};

use super::errors::refusal;
use super::server_certificate::PinningVerifier;
use super::{LoadError, errors};

/// Call `CredentialPlugin::fill_credential` on the configuration first. Needs a tokio runtime.
pub fn client(config: kube::Config) -> Result<kube::Client, LoadError> {
    install_tls_provider();
    errors::check_tokens(&config.auth_info)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // Nagle's algorithm would hold a connection's first request for 40 ms.
    tcp.set_nodelay(true);
    match &config.proxy_url {
        None => client_over(&config, tcp),
        Some(proxy) if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) => {
            client_over(&config, SocksV5::new(proxy.clone(), tcp))
        }
        Some(proxy) if proxy.scheme_str() == Some("https") => {
            client_over(&config, proxy_tunnel(proxy, with_tls(&config, tcp)?))
        }
        Some(proxy) => client_over(&config, proxy_tunnel(proxy, tcp)),
    }
}

fn proxy_tunnel<C>(proxy: &Uri, connector: C) -> Tunnel<C> {
    let login = proxy.authority().and_then(|authority| authority.as_str().split_once('@'));
    let encoded =
        login.map(|(login, _)| STANDARD.encode(Vec::from_iter(percent_decode_str(login))));
    let tunnel = Tunnel::new(proxy.clone(), connector);
    match encoded.and_then(|login| HeaderValue::from_str(&format!("Basic {login}")).ok()) {
        Some(header) => tunnel.with_auth(header),
        None => tunnel,
    }
}

fn with_tls<C>(config: &kube::Config, connector: C) -> Result<HttpsConnector<C>, LoadError> {
    let mut tls =
        config.rustls_client_config().map_err(|error| errors::explain_client_error(&error))?;
    // In a pod, kube's own verifier follows the rotation of the authority's file.
    if config.root_cert_file.is_none()
        && !config.accept_invalid_certs
        && let Some(authorities) = &config.root_cert
        && let Some(verifier) = PinningVerifier::new(authorities, tls.crypto_provider().clone())
    {
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let invalid =
            |_| refusal("`tls-server-name` is not valid", "give a host name or an address");
        let name = name.try_into().map_err(invalid)?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

/// kube's own builder takes neither our verifier nor our TCP options.
fn client_over<C>(config: &kube::Config, connector: C) -> Result<kube::Client, LoadError>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin,
{
    let explain = |error| errors::explain_client_error(&error);
    let credentials = config.auth_layer().map_err(explain)?;
    let mut connector = TimeoutConnector::new(with_tls(config, connector)?);
    // The pool continues a handshake after its call has timed out, so it needs its own timeout.
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let pool: Client<_, Body> =
        Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let stack = ServiceBuilder::new()
        .map_err(errors::hide_provider_output)
        .layer(config.base_uri_layer())
        .option_layer(credentials)
        .layer(config.extra_headers_layer().map_err(explain)?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(stack, &config.default_namespace))
}

/// The library's first choice of key exchange, P-384, costs each new connection milliseconds.
#[allow(deprecated, reason = "ring has no post-quantum exchange, but is what kube uses anyway")]
pub fn tls_provider() -> CryptoProvider {
    let mut provider = ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

pub fn install_tls_provider() {
    // Fails only if this has been done before.
    let _ = tls_provider().install_default();
}
