//! The `probes` section.

use std::{collections::BTreeSet, path::Path};

use http::Uri;

use super::{
    API_PROBE_NEW, API_PROBE_REUSED, HttpProbe, Probe, ProbeKind,
    error::{Problem, Slip, closest, slip},
    field::Section,
    names,
    time::duration,
    values::{not_empty, whole},
};

const BOTH_API_PROBES: &str = "kube-api";
const API_NAMES: [&str; 3] = [BOTH_API_PROBES, API_PROBE_NEW, API_PROBE_REUSED];
const HTTP_KEYS: [&str; 5] = ["url", "expectStatus", "expectBody", "caFile", "tokenFrom"];

pub(super) fn read(entries: &[Section], folder: &Path) -> Result<Vec<Probe>, Problem> {
    let mut seen = BTreeSet::new();
    let mut api_budgets = Vec::new();
    let mut own = Vec::new();
    for entry in entries {
        let name = entry.value("name", names::own_name)?;
        if !seen.insert(name.to_lowercase()) {
            let cause = format!("there is already a probe named `{name}`");
            return Err(entry.refuse("name", cause, "rename it, or join the two entries"));
        }
        let budget = entry.optional("budget", duration)?;
        let Some(api) = API_NAMES.into_iter().find(|api| api.eq_ignore_ascii_case(&name)) else {
            own.push(Probe { kind: ProbeKind::Http(http(entry, &name, folder)?), name, budget });
            continue;
        };
        if let Some(key) = HTTP_KEYS.into_iter().find(|key| entry.get(key).is_some()) {
            let cause = format!("`{api}` is built in, and takes only a budget");
            return Err(entry.refuse(
                key,
                cause,
                "remove this key, or give the probe another name",
            ));
        }
        api_budgets.extend(budget.map(|budget| (api, budget)));
    }
    let budget = |name| api_budgets.iter().find(|(api, _)| *api == name).map(|(_, budget)| *budget);
    let api = [
        (API_PROBE_NEW, ProbeKind::ApiNewConnections),
        (API_PROBE_REUSED, ProbeKind::ApiReusedConnections),
    ]
    .map(|(name, kind)| Probe {
        name: name.into(),
        kind,
        budget: budget(name).or(budget(BOTH_API_PROBES)),
    });
    Ok(api.into_iter().chain(own).collect())
}

fn http(entry: &Section, name: &str, folder: &Path) -> Result<HttpProbe, Problem> {
    if let (None, Some(meant)) = (entry.get("url"), closest(name, API_NAMES)) {
        let cause = format!("`{name}` has no `url`, and is not a built-in probe");
        return Err(entry.refuse("name", cause, format!("did you mean `{meant}`?")));
    }
    let url = entry.value("url", url)?;
    let ca_file = entry.optional("caFile", not_empty)?.map(|path| folder.join(path));
    if ca_file.is_some() && url.scheme_str() != Some("https") {
        let fix = "use an https URL, or remove `caFile`";
        return Err(entry.refuse("caFile", "an http URL has no certificate to check", fix));
    }
    Ok(HttpProbe {
        url,
        expect_status: entry.optional("expectStatus", |text| whole(text, 200..=599))?,
        expect_body: entry.optional("expectBody", not_empty)?,
        ca_file,
        token_from: entry.optional("tokenFrom", names::variable)?,
    })
}

fn url(text: &str) -> Result<Uri, Slip> {
    let malformed = || {
        let fix = "write it like https://shop.example/healthz, with any space as %20";
        slip("this is not an absolute http or https URL", fix)
    };
    let url: Uri = text.parse().map_err(|_| malformed())?;
    let (Some("http" | "https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
        return Err(malformed());
    };
    if authority.as_str().contains('@') {
        let fix = "take it out, and name a variable that holds a token in `tokenFrom`";
        return Err(slip("the URL holds a user or a password", fix));
    }
    // `Uri` takes a port that is out of range for no port at all.
    let has_port = authority.as_str() != authority.host();
    if authority.host().is_empty() || (has_port && authority.port_u16().unwrap_or(0) == 0) {
        return Err(slip(
            "the URL has no host, or a bad port",
            "give a host, and a port up to 65535",
        ));
    }
    Ok(url)
}
