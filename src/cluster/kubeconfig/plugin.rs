//! Runs a kubeconfig's credential plugin, and caches the credential until it expires.
//!
//! kube would run the plugin for every request in a token's last minute, and make each of them wait.

use std::io::{self, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::LoadError;
use super::errors::{LOG_IN_AGAIN, bad_token, refusal};
use crate::common::redact::{self, Redacted};
use crate::common::time::between;

/// A plugin may wait for a person to log in, but must not hang a drill.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(55);
/// How long before a credential expires the next is asked for.
const RENEW_BEFORE: Duration = Duration::from_secs(15);
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// All clients of a process share one of these.
#[derive(Default)]
pub struct CredentialPlugin {
    cached: Mutex<Option<CachedCredential>>,
    running: tokio::sync::Mutex<()>,
}

struct CachedCredential {
    answer: Result<Credential, LoadError>,
    obtained: Instant,
    expires: Option<Instant>,
    refused: bool,
    last_run: Instant,
    /// The minimum time between two runs. It doubles while the plugin returns nothing usable.
    pause: Duration,
}

impl CachedCredential {
    fn is_usable(&self) -> bool {
        self.answer.is_ok() && !self.refused && self.expires.is_none_or(|at| Instant::now() < at)
    }

    fn next_plugin_run(&self) -> Option<Instant> {
        let wanted = match self.expires {
            _ if !self.is_usable() => self.last_run,
            // The plugin returned a credential this close to expiry, so it caches until expiry.
            Some(expires) if expires <= self.last_run + RENEW_BEFORE => expires,
            expires => expires? - RENEW_BEFORE,
        };
        Some(wanted.max(self.last_run + self.pause))
    }
}

impl CredentialPlugin {
    fn is_renewal_due(&self) -> bool {
        let next_run = self.cached.lock().as_ref().map(CachedCredential::next_plugin_run);
        next_run.is_none_or(|next| next.is_some_and(|at| at <= Instant::now()))
    }

    /// When a client that is made now should be replaced, to get a new credential.
    pub fn renewal_time(&self) -> Option<Instant> {
        let soon = Instant::now() + MIN_PAUSE / 4;
        self.cached.lock().as_ref()?.next_plugin_run().map(|at| at.max(soon))
    }

    /// Records that the server answered 401 to a client that was created at `made`.
    pub fn note_refused(&self, made: Instant) {
        if let Some(cached) = self.cached.lock().as_mut().filter(|cached| cached.obtained <= made) {
            cached.refused = true;
        }
    }

    /// Replaces `user.exec` with the plugin's credential. Waits only if no cached one is usable.
    pub async fn fill_credential(self: &Arc<Self>, user: &mut AuthInfo) -> Result<(), LoadError> {
        let has_other_credentials = user.token.is_some()
            || user.token_file.is_some()
            || user.username.is_some()
            || user.auth_provider.is_some();
        let Some(exec) = user.exec.take().filter(|_| !has_other_credentials) else { return Ok(()) };
        if self.is_renewal_due() {
            let renewal = tokio::spawn(self.clone().renew_if_due(exec));
            if !self.cached.lock().as_ref().is_some_and(CachedCredential::is_usable) {
                // If the task fails, no credential is cached, and that is reported below.
                let _ = renewal.await;
            }
        }
        let answer = self.cached.lock().as_ref().map(|cached| cached.answer.clone());
        let credential =
            answer.ok_or_else(|| refusal("the credential plugin did not run", LOG_IN_AGAIN))??;
        user.token = credential.token.map(Into::into);
        let key_pair = credential.client_certificate_data.zip(credential.client_key_data);
        if let Some((certificate, key)) = key_pair {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(())
    }

    async fn renew_if_due(self: Arc<Self>, exec: ExecConfig) {
        let _one_at_a_time = self.running.lock().await;
        if !self.is_renewal_due() {
            return;
        }
        let answer = run_plugin(&exec).await;
        let now = Instant::now();
        let mut cached = self.cached.lock();
        let pause = match cached.as_mut() {
            Some(old) if answer.is_err() && old.is_usable() => {
                old.last_run = now;
                return;
            }
            Some(old) if old.is_usable() => MIN_PAUSE,
            Some(old) if answer.is_err() || answer.as_ref().ok() == old.answer.as_ref().ok() => {
                (2 * old.pause).min(MAX_PAUSE)
            }
            _ => MIN_PAUSE,
        };
        let expiry = answer.as_ref().ok().and_then(|credential| credential.expiration_timestamp);
        let expires = expiry.and_then(|expiry| now.checked_add(between(Timestamp::now(), expiry)));
        *cached = Some(CachedCredential {
            answer,
            obtained: now,
            expires,
            refused: false,
            last_run: now,
            pause,
        });
    }
}

async fn run_plugin(exec: &ExecConfig) -> Result<Credential, LoadError> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Credential,
    }
    let program = exec.command.as_deref().unwrap_or_default();
    let interactive = exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = &exec.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    let variables =
        exec.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));

    let mut command = Command::new(program);
    command.args(exec.args.iter().flatten());
    command.envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdout(Stdio::piped()).kill_on_drop(true);
    if !interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    let output = timeout(PLUGIN_TIMEOUT, async { command.spawn()?.wait_with_output().await }).await;
    let failed =
        |how: &str| refusal(format!("the credential plugin `{program}` {how}"), LOG_IN_AGAIN);
    let output = output.map_err(|_| failed("did not answer in time"))?.map_err(|cause| {
        let hint =
            exec.install_hint.as_deref().unwrap_or("install it, or correct `exec.command` or PATH");
        let hint = Vec::from_iter(hint.split_whitespace()).join(" ");
        refusal(format!("cannot start the credential plugin `{program}`: {cause}"), hint)
    })?;
    if !output.status.success() {
        // Print the plugin's stderr as kubectl does. It stays out of the error, which may be stored.
        let errors = Redacted::new(String::from_utf8_lossy(&output.stderr));
        let passed_on =
            tokio::task::spawn_blocking(move || io::stderr().write_all(errors.as_bytes()));
        let _ = timeout(MIN_PAUSE, passed_on).await;
        return Err(failed(&format!("failed ({})", output.status)));
    }
    // kubectl parses the output as YAML, and some plugins rely on that.
    let credential =
        serde_saphyr::from_slice(&output.stdout).map(|ExecCredential { status }| status);
    let is_complete = |found: &Credential| found.token.is_some() || found.client_key_data.is_some();
    let credential =
        credential.ok().filter(is_complete).ok_or_else(|| failed("printed no ExecCredential"))?;
    credential.token.iter().chain(&credential.client_key_data).for_each(redact::remember);
    match credential.token.as_deref().map(HeaderValue::from_str) {
        Some(Err(_)) => Err(bad_token()),
        _ => Ok(credential),
    }
}
