//! The `prometheus` section.

use std::path::{Path, PathBuf};

use http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{As, Field, FilePath, KeyError, Probe, ProbeUrl, VariableName};

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusEndpoint {
    /// Where its API is, without /api/v1.
    #[serde(with = "As::<ProbeUrl>")]
    pub url: Uri,
    /// The environment variable that holds a bearer token.
    #[serde(default, with = "As::<Option<VariableName>>")]
    token_from: Option<String>,
    /// A file that holds a bearer token, relative to this file. It is read again as it changes.
    #[serde(default, with = "As::<Option<FilePath>>")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust, relative to this file.
    #[serde(default, with = "As::<Option<FilePath>>")]
    ca_file: Option<PathBuf>,
}

impl PrometheusEndpoint {
    pub(super) fn validate(&self, section: &Field) -> Result<(), KeyError> {
        if self.token_from.is_some() && self.token_file.is_some() {
            return Err(section
                .key("tokenFile")
                .refuse("`tokenFrom` is given as well", "remove one"));
        }
        Ok(())
    }

    /// It is reached as any probed site is.
    pub fn to_http_probe(&self, folder: &Path) -> Probe {
        let url = Some(self.url.clone());
        let token_from = self.token_from.clone();
        let ca_file = self.ca_file.as_ref().map(|path| folder.join(path));
        let token_file = self.token_file.as_ref().map(|path| folder.join(path));
        Probe {
            name: "prometheus".to_owned(),
            url,
            token_from,
            token_file,
            ca_file,
            ..Probe::default()
        }
    }
}
