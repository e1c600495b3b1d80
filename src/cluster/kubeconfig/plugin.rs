//! Runs a kubeconfig's credential plugin, and keeps its answer for as long as that is good.
//!
//! kube would run it for every request in a token's last minute, and make each of them wait.

use std::{
    io::{self, Write},
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    process::Command,
    time::{Instant, timeout},
};

use super::errors::{self, Error, TRY_IT, refuse};
use crate::drill::time::between;

/// It may wait for a person to log in, but may not hang a drill.
const LONGEST_RUN: Duration = Duration::from_secs(55);
/// How long before a credential expires the next is asked for.
const LEAD: Duration = Duration::from_secs(15);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// One for each process, whatever number of clients it makes.
#[derive(Default)]
pub struct Plugin {
    state: Mutex<Option<State>>,
    running: tokio::sync::Mutex<()>,
}

struct State {
    answer: Result<Credential, Error>,
    obtained: Instant,
    expires: Option<Instant>,
    refused: bool,
    /// The last run, and the least time until the next. That grows while runs bring nothing new.
    ran: Instant,
    pause: Duration,
}

impl State {
    fn is_usable(&self) -> bool {
        self.answer.is_ok() && !self.refused && self.expires.is_none_or(|at| Instant::now() < at)
    }

    fn next_run(&self) -> Option<Instant> {
        let wanted = match self.expires {
            _ if !self.is_usable() => self.ran,
            // A plugin that had nothing new within the lead has a cache, and will have until the end.
            Some(expires) if expires <= self.ran + LEAD => expires,
            expires => expires? - LEAD,
        };
        Some(wanted.max(self.ran + self.pause))
    }
}

impl Plugin {
    fn state(&self) -> MutexGuard<'_, Option<State>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_due(&self) -> bool {
        self.state().as_ref().is_none_or(|it| it.next_run().is_some_and(|at| at <= Instant::now()))
    }

    /// When a client made now should be made again.
    pub fn good_until(&self) -> Option<Instant> {
        let soon = Instant::now() + SHORTEST_PAUSE / 4;
        self.state().as_ref()?.next_run().map(|at| at.max(soon))
    }

    /// The server has answered 401 to a client made at that time.
    pub fn refused(&self, made: Instant) {
        if let Some(state) = self.state().as_mut().filter(|state| state.obtained <= made) {
            state.refused = true;
        }
    }

    /// Puts the plugin's credential in its place. It waits for the plugin only if it has none to use.
    pub async fn resolve(self: &Arc<Self>, user: &mut AuthInfo) -> Result<(), Error> {
        let has_its_own = user.token.is_some()
            || user.token_file.is_some()
            || user.username.is_some()
            || user.auth_provider.is_some();
        let Some(exec) = user.exec.take().filter(|_| !has_its_own) else { return Ok(()) };
        if self.is_due() {
            let renewal = tokio::spawn(self.clone().renew(exec));
            if !self.state().as_ref().is_some_and(State::is_usable) {
                // Without a state, the error below says so.
                let _ = renewal.await;
            }
        }
        let answer = self.state().as_ref().map(|state| state.answer.clone());
        let credential =
            answer.ok_or_else(|| refuse("the credential plugin did not run", TRY_IT))??;
        user.token = credential.token.map(Into::into);
        if let Some((certificate, key)) =
            credential.client_certificate_data.zip(credential.client_key_data)
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(())
    }

    async fn renew(self: Arc<Self>, exec: ExecConfig) {
        let _one_at_a_time = self.running.lock().await;
        if !self.is_due() {
            return;
        }
        let answer = run(&exec).await;
        let (now, mut state) = (Instant::now(), self.state());
        let pause = match state.as_mut() {
            Some(old) if answer.is_err() && old.is_usable() => return old.ran = now,
            Some(old) if answer.is_err() || answer.as_ref().ok() == old.answer.as_ref().ok() => {
                if old.is_usable() {
                    SHORTEST_PAUSE
                } else {
                    (2 * old.pause).min(LONGEST_PAUSE)
                }
            }
            _ => SHORTEST_PAUSE,
        };
        let expiry = answer.as_ref().ok().and_then(|credential| credential.expiration_timestamp);
        let expires = expiry.and_then(|expiry| now.checked_add(between(Timestamp::now(), expiry)));
        *state = Some(State { answer, obtained: now, expires, refused: false, ran: now, pause });
    }
}

async fn run(exec: &ExecConfig) -> Result<Credential, Error> {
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
    let variables = exec.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value")));
    let (input, errors) = match interactive {
        true => (Stdio::inherit(), Stdio::inherit()),
        false => (Stdio::null(), Stdio::piped()),
    };
    let mut command = Command::new(program);
    command
        .args(exec.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdin(input).stdout(Stdio::piped()).stderr(errors).kill_on_drop(true);
    let output = timeout(LONGEST_RUN, async { command.spawn()?.wait_with_output().await }).await;
    let failed = |how: &str| refuse(format!("the credential plugin `{program}` {how}"), TRY_IT);
    let output = output.map_err(|_| failed("did not answer in time"))?.map_err(|cause| {
        let hint =
            exec.install_hint.as_deref().unwrap_or("install it, or correct `exec.command` or PATH");
        let hint = Vec::from_iter(hint.split_whitespace()).join(" ");
        refuse(format!("cannot start the credential plugin `{program}`: {cause}"), hint)
    })?;
    if !output.status.success() {
        // Passed on as kubectl does, but kept out of the error, which may be stored.
        let passed_on = tokio::task::spawn_blocking(move || io::stderr().write_all(&output.stderr));
        let _ = timeout(SHORTEST_PAUSE, passed_on).await;
        return Err(failed(&format!("failed ({})", output.status)));
    }
    // Go reads it as YAML, and some plugins rely on that.
    let credential =
        serde_saphyr::from_slice::<ExecCredential>(&output.stdout).ok().map(|it| it.status);
    let credential = credential.filter(|it| it.token.is_some() || it.client_key_data.is_some());
    let credential = credential.ok_or_else(|| failed("printed no ExecCredential"))?;
    match credential.token.as_deref().map(HeaderValue::from_str) {
        Some(Err(_)) => Err(errors::bad_token()),
        _ => Ok(credential),
    }
}
