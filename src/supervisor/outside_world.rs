//! The servers and programs that a drill reaches, behind a trait that a simulation can implement.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use http::Uri;
use serde_json::Value;
use tokio::time::Instant;

use super::program::{LocalHost, ProgramHost, ProgramVariables};
use super::token_file::TokenFileConnector;
use crate::cluster::exec::PodCommand;
use crate::cluster::kubeconfig::{CredentialPlugin, KubeconfigFlags, LoadError};
use crate::cluster::{Api, Connector, exec, kubeconfig};
use crate::common::redact;
use crate::config::{Probe, Webhook};

/// A server other than the API, and the path on it.
pub struct Endpoint {
    pub connector: Arc<dyn Connector>,
    pub path: String,
}

/// A world, and what messages call its API server.
pub type Connection = (Arc<dyn OutsideWorld>, String);

#[async_trait]
pub trait OutsideWorld: Send + Sync {
    /// The context of the kubeconfig, if there is such a file.
    fn context_name(&self) -> Option<String> {
        None
    }

    /// The world as `reset` has left it, by the context of this name.
    async fn reconnect(&self, context: Option<String>) -> Result<Connection, String>;

    fn api(&self) -> Arc<dyn Connector>;

    /// Nobody may be able to work it out from the seed. Hexadecimal digits are valid base64.
    fn generate_hash_key(&self) -> String {
        format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
    }
    /// Errors here and below name the cause and the fix.
    fn probe_endpoint(&self, probe: &Probe) -> Result<Endpoint, String>;
    fn prometheus(&self, site: &Probe) -> Result<Endpoint, String> {
        self.probe_endpoint(site)
    }

    /// Returns `None` if this world sends no webhooks.
    fn webhook(&self, notify: &Webhook) -> Result<Option<Endpoint>, String>;
    /// Returns what the program printed.
    async fn exec(&self, api: &Api, command: PodCommand) -> Result<String, String> {
        exec::run(api, command).await
    }

    /// Where the user's programs run.
    fn program_host(&self) -> Arc<dyn ProgramHost>;
}

pub struct RealWorld {
    server: Arc<PinnedServer>,
    host: Arc<LocalHost>,
}

impl RealWorld {
    pub fn connect(access: KubeconfigFlags) -> Result<Connection, LoadError> {
        Self::connect_with(access, Vec::new())
    }

    pub fn connect_with(
        access: KubeconfigFlags,
        variables: ProgramVariables,
    ) -> Result<Connection, LoadError> {
        let first = kubeconfig::load(&access)?;
        let address = origin_of(&first.cluster_url);
        let first_for_programs = kubeconfig::for_programs(&access, &first.cluster_url.to_string());
        let name = first_for_programs.as_ref().and_then(|file| file["current-context"].as_str());
        let context_name = name.filter(|_| kubeconfig::has_files(&access)).map(str::to_owned);
        let plugin = Arc::default();
        let server =
            Arc::new(PinnedServer { context_name, access, first, first_for_programs, plugin });
        let of_programs = server.clone();
        let host =
            Arc::new(LocalHost::new(move || of_programs.kubeconfig_for_programs(), variables));
        Ok((Arc::new(Self { server, host }), address))
    }
}

fn origin_of(url: &Uri) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let scheme = url.scheme_str().unwrap_or_default();
    let host = url.host().unwrap_or_default();
    format!("{scheme}://{host}{port}")
}

/// Reloads the credentials, but only for the server that the drill started on. The kubeconfig's
/// current context may change during a drill that runs for days.
struct PinnedServer {
    access: KubeconfigFlags,
    first: kube::Config,
    first_for_programs: Option<Value>,
    context_name: Option<String>,
    plugin: Arc<CredentialPlugin>,
}

impl PinnedServer {
    fn kubeconfig_for_programs(&self) -> Value {
        let first = self.first_for_programs.clone().unwrap_or_default();
        let renewed = kubeconfig::for_programs(&self.access, &self.first.cluster_url.to_string());
        let server = |file: &Value| file["clusters"][0]["cluster"]["server"].clone();
        renewed.filter(|file| server(file) == server(&first)).unwrap_or(first)
    }
}

impl Connector for PinnedServer {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async {
            let renewed = kubeconfig::load(&self.access).ok();
            let same_server = renewed.filter(|config| config.cluster_url == self.first.cluster_url);
            let mut config = same_server.unwrap_or_else(|| self.first.clone());
            let resolved = self.plugin.fill_credential(&mut config.auth_info).await;
            resolved.and_then(|()| kubeconfig::client(config)).map_err(|error| error.to_string())
        })
    }

    fn renewal_time(&self) -> Option<Instant> {
        self.plugin.renewal_time()
    }

    fn note_refused(&self, made: Instant) {
        self.plugin.note_refused(made);
    }
}

impl Connector for kube::Config {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { kubeconfig::client(self.clone()).map_err(|error| error.to_string()) })
    }
}

fn read_secret_env_var(name: &str, key: &str) -> Result<String, String> {
    let value = std::env::var(name).unwrap_or_default().trim().to_owned();
    // A token or a webhook's address is a secret, whatever its variable is called.
    redact::remember(&value);
    let value = Some(value).filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("`{key}` names the variable {name}, which is not set: export it"))
}

/// The client configuration and path for any URL. kube's client is used for its TLS and proxies.
fn config_for_url(url: &Uri) -> Option<(kube::Config, String)> {
    let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let origin = Uri::builder().scheme(scheme).authority(url.authority()?.clone());
    let mut config = kube::Config::new(origin.path_and_query("/").build().ok()?);
    config.default_retry = false;
    config.proxy_url = kubeconfig::proxy_from_env(url, kubeconfig::PROCESS_ENV);
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    Some((config, format!("{}{query}", url.path())))
}

#[async_trait]
impl OutsideWorld for RealWorld {
    fn context_name(&self) -> Option<String> {
        self.server.context_name.clone()
    }

    async fn reconnect(&self, context: Option<String>) -> Result<Connection, String> {
        let world = Self::connect(KubeconfigFlags { context, ..self.server.access.clone() });
        world.map_err(|error| error.to_string())
    }

    fn api(&self) -> Arc<dyn Connector> {
        self.server.clone()
    }

    fn probe_endpoint(&self, probe: &Probe) -> Result<Endpoint, String> {
        let (mut config, path) =
            probe.url.as_ref().and_then(config_for_url).ok_or("its `url` is not an HTTP one")?;
        if let Some(file) = &probe.ca_file {
            std::fs::File::open(file)
                .map_err(|error| format!("cannot read `caFile` {}: {error}", file.display()))?;
            config.root_cert_file = Some(file.clone());
        }
        if let Some(file) = probe.token_file.clone() {
            return Ok(Endpoint { connector: Arc::new(TokenFileConnector { config, file }), path });
        }
        if let Some(name) = &probe.token_from {
            config.auth_info.token = Some(read_secret_env_var(name, "tokenFrom")?.into());
        }
        Ok(Endpoint { connector: Arc::new(config), path })
    }

    fn webhook(&self, notify: &Webhook) -> Result<Option<Endpoint>, String> {
        let name = &notify.url_from;
        let url = read_secret_env_var(name, "urlFrom")?.parse().ok();
        let (config, path) = url.as_ref().and_then(config_for_url).ok_or_else(|| {
            format!("the variable {name} holds no http or https URL: set it to the webhook's")
        })?;
        Ok(Some(Endpoint { connector: Arc::new(config), path }))
    }

    fn program_host(&self) -> Arc<dyn ProgramHost> {
        self.host.clone()
    }
}
