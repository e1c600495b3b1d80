//! Everything outside the process that a drill reaches, so that a simulation can stand in for all of it.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::Uri;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Connect, command, kubeconfig};
use crate::config::{HttpProbe, Notify, RebootMode};

/// A server other than the API, and the path on it.
pub struct Endpoint {
    pub connector: Arc<dyn Connect>,
    pub path: String,
}

pub struct RebootCommand<'a> {
    pub template: &'a [String],
    pub node: &'a str,
    pub mode: RebootMode,
    pub limit: Duration,
    pub cancelled: CancellationToken,
}

pub trait World: Send + Sync {
    fn api(&self) -> Arc<dyn Connect>;
    /// Errors here and below name the cause and the fix.
    fn site(&self, probe: &HttpProbe) -> Result<Endpoint, String>;
    /// Nothing where no webhook is sent.
    fn webhook(&self, notify: &Notify) -> Result<Option<Endpoint>, String>;
    fn check_command(&self, program: &str) -> Result<(), String>;
    fn reboot<'a>(
        &'a self,
        command: RebootCommand<'a>,
    ) -> BoxFuture<'a, Result<command::Ended, String>>;
}

pub struct RealWorld(Arc<Pinned>);

impl RealWorld {
    pub async fn open(access: kubeconfig::Access) -> Result<Self, kubeconfig::Error> {
        let first = kubeconfig::load(&access).await?;
        Ok(Self(Arc::new(Pinned { access, first, plugin: Arc::default() })))
    }

    pub fn server(&self) -> String {
        let url = &self.0.first.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        format!(
            "{}://{}{port}",
            url.scheme_str().unwrap_or_default(),
            url.host().unwrap_or_default()
        )
    }
}

/// The kubeconfig's current context may change under a drill that runs for days. Its credentials are read
/// anew, but never for another server.
struct Pinned {
    access: kubeconfig::Access,
    first: kube::Config,
    plugin: Arc<kubeconfig::Plugin>,
}

impl Connect for Pinned {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async {
            let renewed = kubeconfig::load(&self.access).await.ok();
            let same_server = renewed.filter(|config| config.cluster_url == self.first.cluster_url);
            let mut config = same_server.unwrap_or_else(|| self.first.clone());
            let resolved = self.plugin.resolve(&mut config.auth_info).await;
            resolved.and_then(|()| kubeconfig::client(config)).map_err(|error| error.to_string())
        })
    }

    fn good_until(&self) -> Option<Instant> {
        self.plugin.good_until()
    }

    fn refused(&self, made: Instant) {
        self.plugin.refused(made);
    }
}

impl Connect for kube::Config {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async { kubeconfig::client(self.clone()).map_err(|error| error.to_string()) })
    }
}

fn variable(name: &str, key: &str) -> Result<String, String> {
    let value = std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("`{key}` names the variable {name}, which is not set: export it"))
}

/// kube's client serves for any HTTP server, and brings TLS and proxies along.
fn plain_client(url: &Uri) -> Option<(kube::Config, String)> {
    let origin = Uri::builder()
        .scheme(url.scheme()?.clone())
        .authority(url.authority()?.clone())
        .path_and_query("/");
    let mut config = kube::Config::new(origin.build().ok()?);
    (config.default_retry, config.proxy_url) = (false, kubeconfig::proxy_for(url));
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    matches!(url.scheme_str(), Some("http" | "https"))
        .then(|| (config, format!("{}{query}", url.path())))
}

impl World for RealWorld {
    fn api(&self) -> Arc<dyn Connect> {
        self.0.clone()
    }

    fn site(&self, probe: &HttpProbe) -> Result<Endpoint, String> {
        let (mut config, path) = plain_client(&probe.url).ok_or("its `url` is not an HTTP one")?;
        if let Some(file) = &probe.ca_file {
            std::fs::File::open(file)
                .map_err(|error| format!("cannot read `caFile` {}: {error}", file.display()))?;
            config.root_cert_file = Some(file.clone());
        }
        if let Some(name) = &probe.token_from {
            config.auth_info.token = Some(variable(name, "tokenFrom")?.into());
        }
        Ok(Endpoint { connector: Arc::new(config), path })
    }

    fn webhook(&self, notify: &Notify) -> Result<Option<Endpoint>, String> {
        let url = variable(&notify.url_from, "urlFrom")?.parse().ok();
        let (config, path) = url.as_ref().and_then(plain_client).ok_or_else(|| {
            format!(
                "the variable {} holds no http or https URL: set it to the webhook's",
                notify.url_from
            )
        })?;
        Ok(Some(Endpoint { connector: Arc::new(config), path }))
    }

    fn check_command(&self, program: &str) -> Result<(), String> {
        match command::can_run(program) {
            true => Ok(()),
            false => Err(format!(
                "`reboots.command` names {program}, which is no executable file: check its path"
            )),
        }
    }

    fn reboot<'a>(
        &'a self,
        order: RebootCommand<'a>,
    ) -> BoxFuture<'a, Result<command::Ended, String>> {
        Box::pin(async move {
            let arguments = command::arguments(order.template, order.node, order.mode);
            command::run(&arguments, order.limit, order.cancelled.cancelled()).await
        })
    }
}
