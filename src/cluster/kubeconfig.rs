//! Finds the cluster and the credentials as kubectl does. No error here quotes a credential.

mod errors;
mod files;
mod plugin;
mod proxy;
mod transport;

use std::{
    ffi::OsString,
    io::IsTerminal,
    path::{Path, PathBuf},
};

use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecInteractiveMode, Kubeconfig};
use secrecy::ExposeSecret;

pub use errors::Error;
use errors::refuse;
pub use plugin::Plugin;
pub use proxy::{proxy_for, proxy_in};
pub use transport::client;

use crate::input;

#[derive(Debug, Clone, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// Reads the files afresh on each call, so that it picks up renewed credentials.
pub async fn load(access: &Access) -> Result<kube::Config, Error> {
    load_in(access, &|name| std::env::var_os(name))
}

/// [`load`] in a given environment.
pub fn load_in(access: &Access, env: Environment) -> Result<kube::Config, Error> {
    let mut config = match files::merged(access.kubeconfig.as_deref(), env)? {
        Some((file, source)) => select(file, access.context.as_deref())
            .map_err(|error| Error(format!("kubeconfig {source}: {error}")))?,
        None if access.context.is_none() && env("KUBERNETES_SERVICE_HOST").is_some() => {
            kube::Config::incluster().map_err(|error| {
                let cause = format!("no kubeconfig, and no service account in this pod ({error})");
                refuse(cause, "mount the service account's token, or give --kubeconfig")
            })?
        }
        None => {
            let fix = "give --kubeconfig, set KUBECONFIG, or log in to create ~/.kube/config";
            return Err(refuse("no kubeconfig was found", fix));
        }
    };
    config.proxy_url = config.proxy_url.or_else(|| proxy_in(&config.cluster_url, env));
    // kube's retries hide outages, and could create a reboot pod minutes late.
    config.default_retry = false;
    Ok(config)
}

fn select(file: Kubeconfig, context: Option<&str>) -> Result<kube::Config, Error> {
    let choose = || match Vec::from_iter(file.contexts.iter().map(|c| c.name.as_str())).join(", ") {
        names if names.is_empty() => "it has no contexts, so log in to the cluster first".into(),
        names => format!("give --context with one of: {names}"),
    };
    let name = context
        .or(file.current_context.as_deref())
        .ok_or_else(|| refuse("no current context is set", choose()))?;
    let context = file.contexts.iter().find(|named| named.name == name);
    let context = context
        .and_then(|named| named.context.as_ref())
        .ok_or_else(|| refuse(format!("there is no context `{name}`"), choose()))?;
    let cluster = file.clusters.iter().find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster.as_ref()).ok_or_else(|| {
        let cause = format!("context `{name}` names the missing cluster `{}`", context.cluster);
        refuse(cause, "add it under `clusters`, or choose another context")
    })?;
    let user = file.auth_infos.into_iter().find(|named| Some(&named.name) == context.user.as_ref());

    let (mut config, for_plugin) = connection(cluster)?;
    if let Some(namespace) = context.namespace.clone().filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    // Credentials never cross a network in the clear.
    let url = &config.cluster_url;
    if url.scheme_str() == Some("https") || (proxy::is_local(url) && config.proxy_url.is_none()) {
        let user = user.and_then(|named| named.auth_info).unwrap_or_default();
        config.auth_info = credentials(user, for_plugin)?;
    }
    Ok(config)
}

/// Not kube's own loader, which applies NO_PROXY to `proxy-url` and refuses lists that Go takes.
fn connection(cluster: &Cluster) -> Result<(kube::Config, ExecAuthCluster), Error> {
    let server = cluster.server.as_deref().and_then(url_or_host).filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
    });
    let mut config = kube::Config::new(server.ok_or_else(|| {
        refuse("the cluster has no valid `server`", "write it like https://api.example:6443")
    })?);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    if let Some(text) = &cluster.proxy_url {
        config.proxy_url = Some(proxy::parse(text).ok_or_else(|| {
            refuse("`proxy-url` is not valid", "give an http, https or socks5 URL")
        })?);
    }

    let loaded = ExecAuthCluster::try_from(cluster).map_err(|error| errors::unloadable(&error))?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        if config.accept_invalid_certs {
            let cause = "a certificate authority is given with `insecure-skip-tls-verify`";
            return Err(refuse(cause, "remove one of them"));
        }
        let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter();
        let roots: Vec<_> = blocks
            .filter(|block| block.tag() == "CERTIFICATE")
            .map(pem::Pem::into_contents)
            .collect();
        if roots.is_empty() {
            let cause = "the certificate authority holds no PEM certificate";
            return Err(refuse(cause, errors::FRESH_COPY));
        }
        config.root_cert = Some(roots);
    }
    Ok((config, loaded))
}

/// Go reads a bare `host:port` as http, for a server and for a proxy.
fn url_or_host(text: &str) -> Option<Uri> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url: Uri = format!("{scheme}{}", text.trim()).parse().ok()?;
    let host = url.host().filter(|host| !host.is_empty())?;
    // `Uri` takes a port that is out of range for no port at all.
    (url.port().is_some() || url.authority()?.as_str().ends_with(host)).then_some(url)
}

fn credentials(mut user: AuthInfo, cluster: ExecAuthCluster) -> Result<AuthInfo, Error> {
    if let Some(path) = user.token_file.clone() {
        match input::read(Path::new(&path)) {
            // kube follows a file as it is renewed, but would send its line break too.
            Ok(token) if std::fs::read(&path).is_ok_and(|raw| raw == token.trim().as_bytes()) => {
                user.token = None;
            }
            Ok(token) => user.token = Some(token.into()),
            Err(_) if user.token.is_some() => {}
            Err(input::Error::Unreadable { cause, .. }) => {
                return Err(errors::unreadable("tokenFile", &cause));
            }
            Err(_) => return Err(refuse("`tokenFile` holds no token", "check the path")),
        }
    }
    user.token = user.token.map(|token| token.expose_secret().trim().into());
    if user
        .token
        .as_ref()
        .is_some_and(|token| HeaderValue::from_str(token.expose_secret()).is_err())
    {
        return Err(errors::bad_token());
    }
    if let Some(exec) = &mut user.exec {
        exec.cluster = exec.provide_cluster_info.then_some(cluster);
        if !std::io::stdin().is_terminal() {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
    }
    Ok(user)
}
