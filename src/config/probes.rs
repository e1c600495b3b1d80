//! The `probes` section.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AnyDuration, As, Field, InvalidValue, KeyError, NonEmptyText, OwnName, VariableName,
    closest_spelling, digest, invalid, not_empty, parse_choice, text_schema, text_value,
    whole_number, whole_number_schema,
};

pub const API_PROBE_NEW: &str = "kube-api-new-connections";
pub const API_PROBE_REUSED: &str = "kube-api-reused-connections";
const BOTH_API_PROBES: &str = "kube-api";
const API_NAMES: [&str; 3] = [BOTH_API_PROBES, API_PROBE_NEW, API_PROBE_REUSED];

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// The probe's name. kube-api stands for both API probes.
    #[serde(with = "As::<OwnName>")]
    pub name: String,
    /// An http or https URL. Required, except for the API probes.
    #[serde(default, with = "As::<Option<ProbeUrl>>")]
    pub url: Option<Uri>,
    /// The most outage allowed in a round.
    #[serde(default, with = "As::<Option<AnyDuration>>")]
    pub budget: Option<Duration>,
    /// The one good status. If left out: 200 to 399.
    #[serde(default, with = "As::<Option<HttpStatus>>")]
    pub expect_status: Option<u16>,
    /// Text that the body must contain.
    #[serde(default, with = "As::<Option<NonEmptyText>>")]
    pub expect_body: Option<String>,
    /// PEM certificates to trust, relative to this file.
    #[serde(default, with = "As::<Option<FilePath>>")]
    pub ca_file: Option<PathBuf>,
    /// The environment variable that holds a bearer token.
    #[serde(default, with = "As::<Option<VariableName>>")]
    pub token_from: Option<String>,
    /// Only `prometheus` has this key.
    #[serde(skip)]
    pub token_file: Option<PathBuf>,
}

impl Probe {
    pub fn is_api_probe(&self) -> bool {
        self.url.is_none()
    }
}

/// The two API probes with their budgets, and then the user's own.
pub(super) fn validate_probes(
    entries: Vec<Probe>,
    list: &Field,
    folder: &Path,
) -> Result<Vec<Probe>, KeyError> {
    let mut seen = BTreeSet::new();
    let mut api_budgets = BTreeMap::new();
    let mut own = Vec::new();
    for (mut probe, entry) in entries.into_iter().zip(list.items().unwrap_or_default()) {
        if !seen.insert(probe.name.to_lowercase()) {
            let cause = format!("there is already a probe named `{}`", probe.name);
            return Err(entry.key("name").refuse(cause, "rename it, or join the two entries"));
        }
        let Ok(api) = parse_choice(&probe.name, &API_NAMES) else {
            validate_http_probe(&probe, &entry)?;
            probe.ca_file = probe.ca_file.map(|path| folder.join(path));
            own.push(probe);
            continue;
        };
        let mut keys = entry.entries().into_iter().flatten();
        if let Some((_, field)) = keys.find(|(key, _)| !["name", "budget"].contains(key)) {
            let cause = format!("`{api}` is built in, and takes only a budget");
            return Err(field.refuse(cause, "remove this key, or give the probe another name"));
        }
        api_budgets.extend(probe.budget.map(|budget| (api, budget)));
    }
    let api = [API_PROBE_NEW, API_PROBE_REUSED].map(|name| {
        let budget = api_budgets.get(name).or(api_budgets.get(BOTH_API_PROBES)).copied();
        Probe { name: name.into(), budget, ..Probe::default() }
    });
    Ok(api.into_iter().chain(own).collect())
}

fn validate_http_probe(probe: &Probe, entry: &Field) -> Result<(), KeyError> {
    match (&probe.url, closest_spelling(&probe.name, API_NAMES)) {
        (None, Some(meant)) => {
            let cause = format!("`{}` has no `url`, and is not a built-in probe", probe.name);
            Err(entry.key("name").refuse(cause, format!("did you mean `{meant}`?")))
        }
        (None, None) => Err(entry.refuse("`url` is missing", "add an http or https URL")),
        (Some(url), _) if probe.ca_file.is_some() && url.scheme_str() != Some("https") => {
            let fix = "use an https URL, or remove `caFile`";
            Err(entry.key("caFile").refuse("an http URL has no certificate to check", fix))
        }
        (Some(_), _) => Ok(()),
    }
}

text_value!(HttpStatus: u16, |text| whole_number(text, 200..=599), Clone::clone, whole_number_schema(200, 599));
text_value!(FilePath: PathBuf, |text| not_empty(text).map(PathBuf::from), file_name, text_schema());
text_value!(ProbeUrl: Uri, parse_url, url_without_secrets, text_schema());

/// The folder differs between machines that resume one drill.
fn file_name(path: &Path) -> Option<String> {
    path.file_name().map(|name| name.display().to_string())
}

fn url_without_secrets(url: &Uri) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let host = url.host().unwrap_or_default();
    let usual_port = if scheme == "https" { 443 } else { 80 };
    let port = url.port_u16().filter(|port| *port != usual_port);
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let query = url.query().map(|query| format!("?{}", digest(query))).unwrap_or_default();
    format!("{scheme}://{}{port}{}{query}", host.to_lowercase(), url.path())
}

fn parse_url(text: &str) -> Result<Uri, InvalidValue> {
    let malformed = || {
        let fix = "write it like https://shop.example/healthz, with any space as %20";
        invalid("this is not an absolute http or https URL", fix)
    };
    let url: Uri = text.parse().map_err(|_| malformed())?;
    let (Some("http" | "https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        return Err(malformed());
    };
    if authority.as_str().contains('@') {
        let fix = "take it out, and name a variable that holds a token in `tokenFrom`";
        return Err(invalid("the URL holds a user or a password", fix));
    }
    // `Uri` takes a port that is out of range for no port at all.
    let has_port = authority.as_str() != authority.host();
    if authority.host().is_empty() || (has_port && authority.port_u16().unwrap_or(0) == 0) {
        let fix = "give a host, and a port up to 65535";
        return Err(invalid("the URL has no host, or a bad port", fix));
    }
    Ok(url)
}
