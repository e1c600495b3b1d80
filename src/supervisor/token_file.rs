//! A client whose bearer token is in a file that rotates, as a pod's does.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::cluster::{Connector, kubeconfig};
use crate::common::redact;

const REREAD_AFTER: Duration = Duration::from_secs(1);
const MAX_TOKEN_BYTES: u64 = 64 << 10;

/// kube can read such a file too, but then the redaction would not learn each new token.
pub struct TokenFileConnector {
    pub config: kube::Config,
    pub file: PathBuf,
}

impl TokenFileConnector {
    fn read_token(&self) -> Result<String, String> {
        let path = self.file.display();
        let mut text = String::new();
        File::open(&self.file)
            .and_then(|file| file.take(MAX_TOKEN_BYTES).read_to_string(&mut text))
            .map_err(|error| format!("cannot read `tokenFile` {path} ({error}): check its path"))?;
        let token = text.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("`tokenFile` {path} must hold one word, and nothing else"));
        }
        redact::remember(token);
        Ok(token.to_owned())
    }
}

impl Connector for TokenFileConnector {
    fn connect(&self) -> BoxFuture<'_, Result<kube::Client, String>> {
        Box::pin(async {
            let mut config = self.config.clone();
            config.auth_info.token = Some(self.read_token()?.into());
            kubeconfig::client(config).map_err(|error| error.to_string())
        })
    }

    fn renewal_time(&self) -> Option<Instant> {
        Some(Instant::now() + REREAD_AFTER)
    }
}
