//! `audit`: the DaemonSet rule, on a cluster or on files.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::Deserialize;

use super::cluster_args::ClusterArgs;
use super::command::{CommandError, CommandResult, block_on, print};
use super::saved_objects;
use crate::checks::audit::{DaemonSet, platform_audit_scope};
use crate::cluster::objects::Collection;
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::cluster::{read, retry_for};
use crate::common::text::sanitize;
use crate::platforms;
use crate::report::AuditReport;

const RETRY_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Read saved objects in place of a cluster: files, folders, or `-` for standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Audit this namespace in place of openshift-*. Repeatable; a final * matches any ending
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = parse_namespace)]
    namespace: Vec<String>,
    /// Leave out this DaemonSet too. Repeatable; a final * matches any ending
    #[arg(long, value_name = "NAMESPACE/NAME", value_delimiter = ',', value_parser = parse_exemption)]
    exempt: Vec<String>,
    /// What to print
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: AuditFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum AuditFormat {
    Text,
    Json,
    Junit,
}

fn is_object_name(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '.'))
}

fn is_name_pattern(text: &str) -> bool {
    text == "*" || is_object_name(text.strip_suffix('*').unwrap_or(text))
}

fn parse_namespace(text: &str) -> Result<String, &'static str> {
    is_name_pattern(text).then(|| text.to_owned()).ok_or("give a namespace such as shop, or shop-*")
}

fn parse_exemption(text: &str) -> Result<String, &'static str> {
    let (namespace, name) = text.split_once('/').unwrap_or_default();
    let valid = is_object_name(namespace) && is_name_pattern(name);
    valid.then(|| text.to_owned()).ok_or("give NAMESPACE/NAME, such as shop/agent or shop/*")
}

struct AuditInput {
    sets: Vec<DaemonSet>,
    /// What the platform's scope depends on.
    snapshot: Snapshot,
    /// Whether a file may have held DaemonSets that could not be read.
    doubtful: bool,
}

pub fn audit(args: &AuditArgs) -> CommandResult {
    let AuditInput { mut sets, snapshot, doubtful } =
        if args.from.is_empty() { block_on(read_cluster(args))? } else { read_files(&args.from)? };
    let mut rules = platform_audit_scope(&snapshot);
    rules.exemptions.extend(args.exempt.clone());
    if !args.namespace.is_empty() {
        rules.namespaces.clone_from(&args.namespace);
    }
    // `helm template` often leaves the namespace out, for `kubectl -n` to give.
    for set in sets.iter_mut().filter(|set| set.metadata.namespace.is_empty()) {
        let name = &set.metadata.name;
        let advice = || format!("DaemonSet {name} has no namespace: give it one with --namespace");
        set.metadata.namespace =
            args.namespace.first().cloned().ok_or_else(advice).map_err(CommandError::usage)?;
    }
    // Most likely the wrong file or a misspelt name, which must not look like a pass.
    if !sets.iter().any(|set| set.is_in_namespaces(&rules)) {
        let problem = format!("there is no DaemonSet in {} to audit", rules.namespaces.join(", "));
        let advice = "choose other namespaces with --namespace";
        return Err(CommandError::usage(format!("{problem}: {advice}")));
    }
    let audit = AuditReport::new(&sets, &rules);
    if doubtful && audit.findings.is_empty() {
        return Err(CommandError::usage(
            "nothing was found, but the files in the warnings above could not be audited: fix those files, or \
             name only the ones with the DaemonSets",
        ));
    }
    print(match args.output {
        AuditFormat::Text => audit.text(),
        AuditFormat::Json => audit.json(),
        AuditFormat::Junit => audit.junit(),
    })?;
    Ok(u8::from(!audit.findings.is_empty()))
}

fn audit_scope_sources() -> Vec<Source> {
    platforms::apis().map(|api| api.details().audit_source.clone()).collect()
}

fn read_files(paths: &[PathBuf]) -> CommandResult<AuditInput> {
    let sources = audit_scope_sources();
    let kinds = sources.iter().map(|source| &*source.collection.kind).chain(["DaemonSet"]);
    let saved = saved_objects::read(paths, &Vec::from_iter(kinds))?;
    let parse = |set: serde_json::Value| {
        DaemonSet::deserialize(&set).map_err(|error| {
            let name = &set["metadata"]["name"];
            let message = format!("DaemonSet {name} is malformed ({error}): save it again");
            CommandError::usage(sanitize(&message))
        })
    };
    let sets = saved.values_of_kind("DaemonSet").map(parse).collect::<Result<Vec<_>, _>>()?;
    if sets.is_empty() {
        let advice = "save them with `oc get daemonsets --all-namespaces -o yaml`";
        return Err(CommandError::usage(format!("the files hold no DaemonSet: {advice}")));
    }
    Ok(AuditInput {
        sets,
        snapshot: saved_objects::to_snapshot(&saved, &sources),
        doubtful: saved.doubtful,
    })
}

async fn read_cluster(args: &AuditArgs) -> CommandResult<AuditInput> {
    let (api, server) = args.cluster.connect_api()?;
    // Namespaces that are named in full are read one by one, which needs no cluster-wide role.
    let mut namespaces: Vec<_> = args.namespace.iter().map(String::as_str).collect();
    if namespaces.is_empty() || namespaces.iter().any(|namespace| namespace.ends_with('*')) {
        namespaces = vec![""];
    }
    namespaces.sort_unstable();
    namespaces.dedup();
    let mut sets: Vec<DaemonSet> = Vec::new();
    for namespace in namespaces {
        let collection = Collection::DAEMON_SETS.within(namespace);
        let read = retry_for(RETRY_LIMIT, || read::list_all(&api, &collection)).await;
        sets.extend(read.map_err(CommandError::from_api_error(&server))?);
    }
    // This takes one more permission, so it is read only if it matters.
    let conditional = platform_audit_scope(&Snapshot::default()).conditional_exemptions;
    let needs_scope = sets.iter().any(|set| conditional.contains(&set.id()));
    let mut snapshot = Snapshot::default();
    let sources = if needs_scope { audit_scope_sources() } else { Vec::new() };
    for (source, list) in read::list_sources(&api, sources, Consistent, RETRY_LIMIT).await {
        snapshot.replace(&source, list.map_err(CommandError::from_api_error(&server))?.items, "");
    }
    Ok(AuditInput { sets, snapshot, doubtful: false })
}
