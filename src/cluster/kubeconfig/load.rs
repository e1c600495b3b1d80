//! Builds a client's configuration from the chosen context of a kubeconfig.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecInteractiveMode, Kubeconfig};
use secrecy::ExposeSecret;

use super::errors::refusal;
use super::proxy::EnvLookup;
use super::{LoadError, PROCESS_ENV, errors, files, proxy, proxy_from_env};
use crate::common::{input, redact};

#[derive(Debug, Clone, Default)]
pub struct KubeconfigFlags {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Reads the files afresh on each call, so that it picks up renewed credentials.
pub fn load(flags: &KubeconfigFlags) -> Result<kube::Config, LoadError> {
    load_with_env(flags, PROCESS_ENV)
}

pub fn load_with_env(flags: &KubeconfigFlags, env: EnvLookup) -> Result<kube::Config, LoadError> {
    let mut config = match files::read_and_merge(flags.kubeconfig.as_deref(), env)? {
        Some((file, source)) => config_for_context(file, flags.context.as_deref())
            .map_err(|error| LoadError(format!("kubeconfig {source}: {error}")))?,
        None if flags.context.is_none() && env("KUBERNETES_SERVICE_HOST").is_some() => {
            kube::Config::incluster().map_err(|error| {
                let cause = format!("no kubeconfig, and no service account in this pod ({error})");
                refusal(cause, "mount the service account's token, or give --kubeconfig")
            })?
        }
        None => {
            let fix = "give --kubeconfig, set KUBECONFIG, or log in to create ~/.kube/config";
            return Err(refusal("no kubeconfig was found", fix));
        }
    };
    // The token may be in a file, and has to be redacted either way.
    let token_file = config.auth_info.token_file.as_ref().and_then(|path| std::fs::read(path).ok());
    token_file.inspect(|token| redact::remember(token));
    config.auth_info.token.as_ref().inspect(|token| redact::remember(token.expose_secret()));
    config.proxy_url = config.proxy_url.or_else(|| proxy_from_env(&config.cluster_url, env));
    // kube's retries hide outages, and could create a fault's pod minutes late.
    config.default_retry = false;
    Ok(config)
}

fn config_for_context(file: Kubeconfig, context: Option<&str>) -> Result<kube::Config, LoadError> {
    // The user's programs could print the credentials of any context, so all are redacted.
    redact::remember_named_secrets(&serde_json::to_value(&file).unwrap_or_default());
    let names = Vec::from_iter(file.contexts.iter().map(|named| named.name.as_str())).join(", ");
    let choose = match names.as_str() {
        "" => "it has no contexts, so log in to the cluster first".into(),
        names => format!("give --context with one of: {names}"),
    };
    let name = context.or(file.current_context.as_deref());
    let name = name.ok_or_else(|| refusal("no current context is set", &choose))?;
    let context = file.contexts.iter().find(|named| named.name == name);
    let context = context.and_then(|named| named.context.as_ref());
    let context =
        context.ok_or_else(|| refusal(format!("there is no context `{name}`"), &choose))?;
    let cluster = file.clusters.iter().find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster.as_ref()).ok_or_else(|| {
        let cause = format!("context `{name}` names the missing cluster `{}`", context.cluster);
        refusal(cause, "add it under `clusters`, or choose another context")
    })?;
    let user = file.auth_infos.into_iter().find(|named| Some(&named.name) == context.user.as_ref());

    let (mut config, for_plugin) = config_for_cluster(cluster)?;

    // Credentials are never sent over a network unencrypted.
    let url = &config.cluster_url;
    if url.scheme_str() == Some("https") || (proxy::is_loopback(url) && config.proxy_url.is_none())
    {
        let mut user = user.and_then(|named| named.auth_info).unwrap_or_default();
        if url.scheme_str() == Some("http") {
            // `kubectl proxy` would forward a dummy password in place of its own login.
            user.username = None;
            user.password = None;
        }
        config.auth_info = credentials_for(user, for_plugin)?;
    }
    Ok(config)
}

/// kube's loader is not used, because it takes HTTPS_PROXY even for a server that NO_PROXY exempts.
fn config_for_cluster(cluster: &Cluster) -> Result<(kube::Config, ExecAuthCluster), LoadError> {
    let server = cluster.server.as_deref().and_then(proxy::parse_url_or_host).filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
    });
    let fix = "write it like https://api.example:6443";
    let server = server.ok_or_else(|| refusal("the cluster has no valid `server`", fix))?;
    let mut config = kube::Config::new(server);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);

    config.tls_server_name.clone_from(&cluster.tls_server_name);
    if let Some(text) = &cluster.proxy_url {
        let invalid = || refusal("`proxy-url` is not valid", "give an http, https or socks5 URL");
        config.proxy_url = Some(proxy::parse_proxy_url(text).ok_or_else(invalid)?);
    }

    let loaded = ExecAuthCluster::try_from(cluster)
        .map_err(|error| errors::explain_kubeconfig_error(&error))?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        if config.accept_invalid_certs {
            let cause = "a certificate authority is given with `insecure-skip-tls-verify`";
            return Err(refusal(cause, "remove one of them"));
        }
        let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter();
        let certificates = blocks.filter(|block| block.tag() == "CERTIFICATE");
        let roots: Vec<_> = certificates.map(pem::Pem::into_contents).collect();
        if roots.is_empty() {
            let cause = "the certificate authority holds no PEM certificate";
            return Err(refusal(cause, errors::FRESH_COPY));
        }
        config.root_cert = Some(roots);
    }
    Ok((config, loaded))
}

fn credentials_for(mut user: AuthInfo, cluster: ExecAuthCluster) -> Result<AuthInfo, LoadError> {
    if let Some(path) = user.token_file.clone() {
        match input::read(Path::new(&path)) {
            // kube rereads a token file when it changes, but would send a trailing newline too.
            Ok(token) if std::fs::read(&path).is_ok_and(|raw| raw == token.trim().as_bytes()) => {
                user.token = None;
            }
            Ok(token) => user.token = Some(token.into()),
            Err(_) if user.token.is_some() => {}
            Err(input::InputError::Unreadable { cause, .. }) => {
                return Err(errors::unreadable_file_error("tokenFile", &cause));
            }
            Err(_) => return Err(refusal("`tokenFile` holds no token", "check the path")),
        }
    }
    user.token = user.token.map(|token| token.expose_secret().trim().into());
    // These are kubectl's defaults. Without them kube sends the helper's raw output and panics.
    let helper =
        user.auth_provider.as_mut().filter(|provider| provider.config.contains_key("cmd-path"));
    if let Some(provider) = helper {
        for (key, path) in [("token-key", "{.access_token}"), ("expiry-key", "{.token_expiry}")] {
            provider.config.entry(key.to_owned()).or_insert(path.to_owned());
        }
    }
    errors::check_tokens(&user)?;
    if let Some(exec) = &mut user.exec {
        exec.cluster = exec.provide_cluster_info.then_some(cluster);
        if !std::io::stdin().is_terminal() {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
    }
    Ok(user)
}
