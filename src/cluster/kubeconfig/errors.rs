//! kube's errors, reworded with a remedy and without the text that they quote.

use std::io;

use http::HeaderValue;
use kube::client::AuthError;
use kube::config::{AuthInfo, KubeconfigError, LoadDataError};
use secrecy::ExposeSecret;
use tower::BoxError;

use crate::common::text::sanitize;

pub(super) const FRESH_COPY: &str = "log in again, or get a fresh copy of the kubeconfig";
pub(super) const LOG_IN_AGAIN: &str = "log in again, and check that `kubectl version` works";

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(pub(super) String);

pub(super) fn refusal(cause: impl AsRef<str>, fix: impl AsRef<str>) -> LoadError {
    LoadError(sanitize(&format!("{}; {}", cause.as_ref(), fix.as_ref())))
}

pub(super) fn bad_token() -> LoadError {
    refusal("the token has a line break or a control character in it", FRESH_COPY)
}

/// kube panics on a fixed token that cannot go into a header.
pub(super) fn check_tokens(user: &AuthInfo) -> Result<(), LoadError> {
    let id_token = user.auth_provider.as_ref().and_then(|provider| provider.config.get("id-token"));
    let token = user.token.iter().map(ExposeSecret::expose_secret);
    let mut tokens = token.chain(id_token.map(String::as_str));
    tokens.try_for_each(|token| HeaderValue::from_str(token).map(drop).map_err(|_| bad_token()))
}

/// The path is left out: it may be the credential itself, pasted in the wrong place.
pub(super) fn unreadable_file_error(key: &str, cause: &io::Error) -> LoadError {
    let cause = format!("cannot read the file that `{key}` names: {cause}");
    refusal(cause, "correct the path, which is relative to the kubeconfig")
}

pub(super) fn explain_kubeconfig_error(error: &KubeconfigError) -> LoadError {
    let (key, cause) = match error {
        KubeconfigError::LoadCertificateAuthority(cause) => ("certificate-authority", cause),
        KubeconfigError::LoadClientCertificate(cause) => ("client-certificate", cause),
        KubeconfigError::LoadClientKey(cause) => ("client-key", cause),
        _ => return refusal("the kubeconfig cannot be used", FRESH_COPY),
    };
    match cause {
        LoadDataError::DecodeBase64(_) => {
            refusal(format!("`{key}-data` is not base64"), FRESH_COPY)
        }
        LoadDataError::ReadFile(cause, _) => unreadable_file_error(key, cause),
        LoadDataError::NoBase64DataOrFile => {
            refusal(format!("`{key}` is missing"), "give both the client certificate and its key")
        }
    }
}

pub(super) fn explain_client_error(error: &kube::Error) -> LoadError {
    match error {
        kube::Error::Auth(error) => explain_auth_error(error),
        kube::Error::InferKubeconfig(error) => explain_kubeconfig_error(error),
        kube::Error::RustlsTls(error) => match error.to_string() {
            cause if cause.contains("UnsupportedCertVersion") => refusal(
                "the client certificate is X.509 version 1, which kubectl takes and rustls does not",
                "issue it again as version 3 (with extendedKeyUsage=clientAuth), or use a token \
                 from `kubectl create token`",
            ),
            cause if cause.contains("failed to parse private key") => refusal(
                "the client key is of a type that kubectl may take and rustls does not, such as P-521, or RSA outside 2048 to 4096 bits",
                "issue the certificate again for a P-256, P-384, Ed25519 or RSA key, or use a token from `kubectl create token`",
            ),
            // The parser's message can hold a line of the key.
            cause if cause.contains("PEM") => refusal(
                "the client certificate or key is missing, encrypted or not PEM",
                FRESH_COPY,
            ),
            cause => refusal(
                format!("cannot set up TLS: {cause}"),
                "check the kubeconfig's certificates, key and `tls-server-name`",
            ),
        },

        other => refusal(format!("cannot set up the client: {other}"), "check the kubeconfig"),
    }
}

fn explain_auth_error(error: &AuthError) -> LoadError {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            refusal(format!("the credential helper `{cmd}` failed ({})", out.status), LOG_IN_AGAIN)
        }
        AuthError::InvalidBearerToken(_) => bad_token(),
        other => refusal(format!("cannot get credentials: {other}"), LOG_IN_AGAIN),
    }
}

/// Removes an `auth-provider`'s output from kube's error, since the output may hold a credential.
/// The provider also runs in mid-drill, to renew its token.
pub(super) fn hide_provider_output(error: BoxError) -> BoxError {
    match error.downcast_ref::<AuthError>() {
        Some(error) => Box::new(AuthError::AuthExec(explain_auth_error(error).0)),
        None => error,
    }
}
