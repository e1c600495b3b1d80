//! How a call fails, and how long to wait before the next.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use rustix::io::Errno;
use tokio::time::{Instant, sleep};

use crate::common::redact::Redacted;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{code} {message}")]
    Status { code: u16, message: Redacted, retry_after: Option<Duration> },
    /// A write that fails this way may still have taken effect.
    #[error("{0}")]
    NoAnswer(String),
    /// Nothing was sent, for a reason on this machine.
    #[error("{0}")]
    Local(String),
    #[error("{0}")]
    Malformed(String),
}

/// An API server gives up on a write after a minute. Until then, one that got no answer may take effect.
pub const MAX_WRITE_TIME: Duration = Duration::from_secs(65);

const TIMED_OUT: &str = "no answer in time";

impl ApiError {
    pub fn timed_out() -> Self {
        Self::NoAnswer(TIMED_OUT.to_owned())
    }

    /// Whether the connection failed, as opposed to the server taking too long.
    pub fn is_connection_failure(&self) -> bool {
        matches!(self, Self::NoAnswer(why) if why != TIMED_OUT)
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(401 | 403))
    }

    /// Whether the cause is our credentials, permissions, rate limit or machine, not the cluster.
    pub fn is_client_side(&self) -> bool {
        self.is_denial() || matches!(self, Self::Local(_) | Self::Status { code: 429, .. })
    }

    /// Whether a retry may succeed. That includes a 401, which makes us reload the credentials.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Malformed(_))
            && self.code().is_none_or(|code| matches!(code, 401 | 408 | 429 | 500..))
    }

    /// Turns a conflict into a transient error, so that `retry_for` tries again.
    pub fn retry_conflict(self) -> Self {
        if self.is_conflict() { Self::NoAnswer(self.to_string()) } else { self }
    }

    /// The cause and the fix, for a command that cannot go on.
    pub fn describe_with_fix(&self, server: &str) -> String {
        let (problem, fix) = match (self, self.code()) {
            (Self::Malformed(why), _) => return why.clone(),
            (_, Some(401)) => (format!("{server} refuses our credentials"), "log in again"),
            (_, Some(403)) => (format!("{server} denies us a request"), "grant that permission"),
            _ => {
                (format!("cannot reach {server}"), "check the cluster, --kubeconfig and --context")
            }
        };
        format!("{problem} ({self}): {fix}")
    }

    /// For an answer that cannot be parsed. The parser's error quotes the value that it refused.
    pub fn unparsable(what: impl Display, error: serde_json::Error) -> Self {
        Self::Malformed(format!("cannot read {what}: {}", Redacted::message(error.to_string())))
    }

    pub(super) fn from_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source()).collect();
        let io_errors = causes.iter().filter_map(|cause| cause.downcast_ref::<io::Error>());
        // rustls's own message for an unexpected EOF only points to its manual.
        let text = if io_errors.clone().any(|io| io.kind() == io::ErrorKind::UnexpectedEof) {
            "the connection was closed".to_owned()
        } else {
            // A token helper's error quotes what it printed.
            Redacted::message(causes.last().map(ToString::to_string).unwrap_or_default()).into()
        };
        let exhausted = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS];
        let no_network = [Errno::ADDRNOTAVAIL, Errno::NETDOWN];
        let mut errnos = io_errors.filter_map(Errno::from_io_error);
        let is_local = errnos
            .any(|errno| exhausted.contains(&errno) || no_network.contains(&errno))
            || causes.iter().any(|cause| cause.to_string().starts_with("dns error"))
            || matches!(error.downcast_ref(), Some(kube::Error::Auth(_)));
        if is_local { Self::Local(text) } else { Self::NoAnswer(text) }
    }
}

/// The delay between retries. It stays short, because a rollback may be waiting.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Caps the server's `Retry-After`, since a rollback needs reads and the lease to resume quickly.
    const MAX_RETRY_AFTER: Duration = Duration::from_secs(2);

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub fn delay(&mut self, error: &ApiError) -> Duration {
        let millis = [50, 100, 250, 500].get(self.failures as usize).copied().unwrap_or(1000);
        self.failures = self.failures.saturating_add(1);
        let own = Duration::from_millis(millis);
        let ApiError::Status { retry_after: Some(asked), .. } = error else { return own };
        own.max(*asked).min(Self::MAX_RETRY_AFTER)
    }
}

/// Retries an idempotent call while it fails with a transient error, for up to `limit`.
pub async fn retry_for<T, F>(limit: Duration, mut attempt: impl FnMut() -> F) -> ApiResult<T>
where
    F: Future<Output = ApiResult<T>>,
{
    let started = Instant::now();
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Err(error) if error.is_transient() && started.elapsed() < limit => {
                sleep(backoff.delay(&error)).await
            }
            result => return result,
        }
    }
}
