//! kube's errors, reworded with a remedy and without the text that they quote.

use std::io;

use kube::{
    client::AuthError,
    config::{KubeconfigError, LoadDataError},
};
use tower::BoxError;

use crate::input::printable;

pub(super) const FRESH_COPY: &str = "log in again, or get a fresh copy of the kubeconfig";

pub(super) const TRY_IT: &str = "log in again, and check that `kubectl version` works";

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

pub(super) fn refuse(cause: impl AsRef<str>, fix: impl AsRef<str>) -> Error {
    Error(printable(&format!("{}; {}", cause.as_ref(), fix.as_ref())))
}

pub(super) fn bad_token() -> Error {
    refuse("the token has a line break or a control character in it", FRESH_COPY)
}

/// The path is left out: it may be the credential itself, pasted in the wrong place.
pub(super) fn unreadable(key: &str, cause: &io::Error) -> Error {
    refuse(
        format!("cannot read the file that `{key}` names: {cause}"),
        "correct the path, which is relative to the kubeconfig",
    )
}

pub(super) fn unloadable(error: &KubeconfigError) -> Error {
    let (key, cause) = match error {
        KubeconfigError::LoadCertificateAuthority(cause) => ("certificate-authority", cause),
        KubeconfigError::LoadClientCertificate(cause) => ("client-certificate", cause),
        KubeconfigError::LoadClientKey(cause) => ("client-key", cause),
        _ => return refuse("the kubeconfig cannot be used", FRESH_COPY),
    };
    match cause {
        LoadDataError::DecodeBase64(_) => refuse(format!("`{key}-data` is not base64"), FRESH_COPY),
        LoadDataError::ReadFile(cause, _) => unreadable(key, cause),
        LoadDataError::NoBase64DataOrFile => {
            refuse(format!("`{key}` is missing"), "give both the client certificate and its key")
        }
    }
}

pub(super) fn explain(error: &kube::Error) -> Error {
    match error {
        kube::Error::Auth(error) => explain_auth(error),
        kube::Error::InferKubeconfig(error) => unloadable(error),
        kube::Error::RustlsTls(error) => match error.to_string() {
            cause if cause.contains("UnsupportedCertVersion") => refuse(
                "the client certificate is X.509 version 1, which kubectl takes and rustls does not",
                "issue it again as version 3 (with extendedKeyUsage=clientAuth), or use a token \
                 from `kubectl create token`",
            ),
            // The parser's message can hold a line of the key.
            cause if cause.contains("PEM") => {
                refuse("the client certificate or key is missing, encrypted or not PEM", FRESH_COPY)
            }
            cause => refuse(
                format!("cannot set up TLS: {cause}"),
                "check the kubeconfig's certificates, key and `tls-server-name`",
            ),
        },
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => {
            refuse("the proxy's protocol is not supported", "use http, https or socks5")
        }
        other => refuse(format!("cannot set up the client: {other}"), "check the kubeconfig"),
    }
}

fn explain_auth(error: &AuthError) -> Error {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            refuse(format!("the credential helper `{cmd}` failed ({})", out.status), TRY_IT)
        }
        AuthError::InvalidBearerToken(_) => bad_token(),
        other => refuse(format!("cannot get credentials: {other}"), TRY_IT),
    }
}

/// An `auth-provider` also runs in mid-drill, to renew its token, and kube's error holds all it printed.
pub(super) fn without_output(error: BoxError) -> BoxError {
    match error.downcast_ref::<AuthError>() {
        Some(error) => Box::new(AuthError::AuthExec(explain_auth(error).0)),
        None => error,
    }
}
