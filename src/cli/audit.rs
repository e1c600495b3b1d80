//! `audit`: the DaemonSet rule, on a cluster or on files.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use serde::Deserialize;

use super::{Failure, args::ClusterArgs, block_on, connect, print, saved::Saved};
use crate::{
    cluster::{Collection, patiently, read},
    drill::{
        audit::{DaemonSet, Rules},
        objects::Infrastructure,
        snapshot::Source,
        text::plain,
    },
    report::Audit,
};

const PATIENCE: Duration = Duration::from_secs(2);
const EXTERNAL: &str = "External";

#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Read saved objects in place of a cluster: files, folders, or `-` for standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Audit this namespace in place of openshift-*. Repeatable; a final * matches any ending
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
    namespace: Vec<String>,
    /// Leave out this DaemonSet too. Repeatable; a final * matches any ending
    #[arg(long, value_name = "NAMESPACE/NAME", value_delimiter = ',', value_parser = exemption)]
    exempt: Vec<String>,
    /// What to print
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
}

fn is_pattern(text: &str) -> bool {
    text == "*" || is_name(text.strip_suffix('*').unwrap_or(text))
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_pattern(text).then(|| text.to_owned()).ok_or("give a namespace such as shop, or shop-*")
}

fn exemption(text: &str) -> Result<String, &'static str> {
    let sound =
        text.split_once('/').is_some_and(|(space, name)| is_name(space) && is_pattern(name));
    sound.then(|| text.to_owned()).ok_or("give NAMESPACE/NAME, such as shop/agent or shop/*")
}

struct Found {
    sets: Vec<DaemonSet>,
    external_topology: bool,
    /// A file may have held more.
    doubtful: bool,
}

pub fn audit(args: &AuditArgs) -> Result<u8, Failure> {
    let Found { sets, external_topology, doubtful } =
        if args.from.is_empty() { block_on(from_cluster(args))? } else { from_files(&args.from)? };
    let (namespaces, exemptions) = (args.namespace.clone(), args.exempt.clone());
    let rules = Rules { namespaces, exemptions, external_topology };
    // Most likely the wrong file or a slip in a name, which must not look like a pass.
    if !sets.iter().any(|set| rules.reach(set)) {
        return Err(Failure::usage(format!(
            "there is no DaemonSet in {} to audit: choose other namespaces with --namespace",
            rules.scope().join(", ")
        )));
    }
    let audit = Audit::new(&sets, &rules);
    if doubtful && audit.findings.is_empty() {
        return Err(Failure::usage(
            "nothing was found, but after the warnings above that is no pass: mend those files, or \
             name only the ones with the DaemonSets",
        ));
    }
    print(match args.output {
        Format::Text => audit.text(),
        Format::Json => audit.json(),
        Format::Junit => audit.junit(),
    })?;
    Ok(u8::from(!audit.findings.is_empty()))
}

fn from_files(paths: &[PathBuf]) -> Result<Found, Failure> {
    let saved = Saved::read(paths, &["DaemonSet", "Infrastructure"])?;
    let parse = |set: &serde_json::Value| {
        DaemonSet::deserialize(set).map_err(|error| {
            let name = &set["metadata"]["name"];
            Failure::usage(plain(&format!(
                "DaemonSet {name} is malformed ({error}): save it again"
            )))
        })
    };
    let sets = saved.of_kind("DaemonSet").map(parse).collect::<Result<Vec<_>, _>>()?;
    if sets.is_empty() {
        let advice = "save them with `oc get daemonsets --all-namespaces -o yaml`";
        return Err(Failure::usage(format!("the files hold no DaemonSet: {advice}")));
    }
    let external_topology = saved.snapshot(&[Source::Infrastructure]).topology() == Some(EXTERNAL);
    Ok(Found { sets, external_topology, doubtful: saved.0.doubtful })
}

async fn from_cluster(args: &AuditArgs) -> Result<Found, Failure> {
    let (api, server) = connect(&args.cluster).await?;
    // Namespaces that are named in full are read one by one, which needs no cluster-wide role.
    let mut places: Vec<_> = args.namespace.iter().map(String::as_str).collect();
    if places.is_empty() || places.iter().any(|place| place.ends_with('*')) {
        places = vec![""];
    }
    places.sort_unstable();
    places.dedup();
    let mut sets: Vec<DaemonSet> = Vec::new();
    for place in places {
        let collection = Collection::DAEMON_SETS.within(place);
        let read = patiently(PATIENCE, || read::all(&api, &collection)).await;
        sets.extend(read.map_err(Failure::of_call(&server))?);
    }
    if !sets.iter().any(DaemonSet::is_exempt_when_external) {
        return Ok(Found { sets, external_topology: false, doubtful: false });
    }
    let collection = Collection::of(&Source::Infrastructure);
    let read = patiently(PATIENCE, || read::all::<Infrastructure>(&api, &collection)).await;
    let found = read.map_err(Failure::of_call(&server))?;
    let external_topology = found.iter().any(|it| it.status.control_plane_topology == EXTERNAL);
    Ok(Found { sets, external_topology, doubtful: false })
}
