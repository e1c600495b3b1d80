//! How a call fails, and how long to wait before the next.

use std::{io, time::Duration};

use tokio::time::{Instant, sleep};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{code} {message}")]
    Status { code: u16, message: String, retry_after: Option<Duration> },
    /// A write that ends so may have taken effect.
    #[error("{0}")]
    NoAnswer(String),
    /// Nothing was sent, for a reason on this machine.
    #[error("{0}")]
    Local(String),
    #[error("{0}")]
    Malformed(String),
}

impl Error {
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

    /// Whether it is about our credentials, rights, limits or machine, and says nothing of the cluster.
    pub fn is_ours(&self) -> bool {
        self.is_denial() || matches!(self, Self::Local(_) | Self::Status { code: 429, .. })
    }

    /// Whether the same call may well succeed in a moment. A 401 may, since it renews the credentials.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Self::Malformed(_))
            && self.code().is_none_or(|code| matches!(code, 401 | 408 | 429 | 500..))
    }

    /// The cause and the fix, for a command that cannot go on.
    pub fn advice(&self, server: &str) -> String {
        match self {
            Self::Malformed(why) => why.clone(),
            Self::Status { code: 401, .. } => {
                format!("{server} refuses our credentials ({self}): log in again")
            }
            Self::Status { code: 403, .. } => {
                format!("{server} denies us a request ({self}): grant that permission")
            }
            _ => format!(
                "cannot reach {server} ({self}): check the cluster, --kubeconfig and --context"
            ),
        }
    }

    pub(super) fn from_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes: Vec<_> = std::iter::successors(Some(error), |error| error.source()).collect();
        let mut io_errors = causes.iter().filter_map(|cause| cause.downcast_ref::<io::Error>());
        // The TLS library's words for this send the reader to its manual.
        let text = match io_errors.clone().any(|io| io.kind() == io::ErrorKind::UnexpectedEof) {
            true => "the connection was closed".to_owned(),
            false => causes.last().map(ToString::to_string).unwrap_or_default(),
        };
        let out_of_resources = io_errors.any(|io| {
            use rustix::io::Errno;
            let local = [
                Errno::MFILE,
                Errno::NFILE,
                Errno::NOMEM,
                Errno::NOBUFS,
                Errno::ADDRNOTAVAIL,
                Errno::NETDOWN,
            ];
            Errno::from_io_error(io).is_some_and(|errno| local.contains(&errno))
        });
        let no_credentials = matches!(error.downcast_ref(), Some(kube::Error::Auth(_)));
        match causes.iter().any(|cause| cause.to_string().starts_with("dns error"))
            || out_of_resources
            || no_credentials
        {
            true => Self::Local(text),
            false => Self::NoAnswer(text),
        }
    }
}

/// Capped low, because a rollback may be waiting.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The reads and the lease that a rollback rests on must notice the API's return as well.
    const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(2);

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub fn delay(&mut self, error: &Error) -> Duration {
        let own = Duration::from_millis(
            [50, 100, 250, 500].get(self.failures as usize).copied().unwrap_or(1000),
        );
        self.failures = self.failures.saturating_add(1);
        match error {
            Error::Status { retry_after: Some(asked), .. } => {
                own.max(*asked).min(Self::LONGEST_RETRY_AFTER)
            }
            _ => own,
        }
    }
}

/// Repeats a call that is safe to repeat, for as long as its failure may pass and `limit` allows.
pub async fn patiently<T, F>(limit: Duration, mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        match attempt().await {
            Err(error) if error.may_pass() && started.elapsed() < limit => {
                sleep(backoff.delay(&error)).await
            }
            result => return result,
        }
    }
}
