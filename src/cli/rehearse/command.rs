//! Makes the copy and its drill file, and hands them to `upheaval run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};
use semver::Version;
use serde_json::{Value, json};

use super::advice::describe_next_steps;
use super::args::RehearseArgs;
use super::copy::ClusterCopy;
use super::folder::{DIFFERENCES_FILE, DRILL_FILE, choose_folder, write_folder};
use crate::cli::args::RunArgs;
use crate::cli::cluster_args::RETRY_LIMIT;
use crate::cli::command::{CommandError, CommandResult, block_on, print};
use crate::cli::run;
use crate::cluster::objects::NamespaceSet;
use crate::cluster::{Api, ApiRequest, retry_for};
use crate::common::input::display_name;
use crate::config::{BuildChoice, default_kubernetes};
use crate::journal::storage;
use crate::lab::binaries::{Project, find_or_install};

const DRILL: &str = include_str!("drill.yaml");

pub fn rehearse(args: &RehearseArgs) -> CommandResult {
    let folder = choose_folder(args.out.as_deref())?;
    let to = block_on(prepare_folder(args, &folder))?;
    let code = run::run(&run_args(&folder)?)?;
    if let Ok(Some(run)) = storage::replay_file(&folder.join(storage::FILE)) {
        print(describe_next_steps(&run, &folder, to.minor >= 32))?;
    }
    Ok(code)
}

fn run_args(folder: &Path) -> CommandResult<RunArgs> {
    let words: [OsString; 4] = [
        "run".into(),
        "--out".into(),
        Path::new(".").join(folder).into(),
        Path::new(".").join(folder).join(DRILL_FILE).into(),
    ];
    let matches = RunArgs::augment_args(clap::Command::new("run")).try_get_matches_from(words);
    matches.and_then(|matches| RunArgs::from_arg_matches(&matches)).map_err(CommandError::usage)
}

fn chosen_namespaces(args: &RehearseArgs) -> CommandResult<NamespaceSet> {
    let all = NamespaceSet::AllButThePlatforms;
    match args.namespace.iter().find(|name| !all.contains(name)) {
        Some(name) => Err(CommandError::usage(format!(
            "--namespace {name} is the platform's, and the lab has its own: leave it out"
        ))),
        None if args.namespace.is_empty() => Ok(all),
        None => Ok(NamespaceSet::from_names(&args.namespace)),
    }
}

/// Without a vendor's suffix, as in `v1.33.4-eks-1234`.
async fn version_of_cluster(api: &Api, server: &str) -> CommandResult<BuildChoice> {
    let answer = retry_for(RETRY_LIMIT, || api.call::<Value>(ApiRequest::get("/version"))).await;
    let answer = answer.map_err(CommandError::from_api_error(server))?;
    let text = answer["gitVersion"].as_str().unwrap_or_default().trim_start_matches('v');
    let version = text.split(['-', '+']).next().and_then(|numbers| numbers.parse().ok());
    let unknown =
        || CommandError::cluster(format!("{server} does not say its version: give --from"));
    version.map(BuildChoice::Version).ok_or_else(unknown)
}

/// Returns its version, and how the drill file names it.
async fn install(choice: &BuildChoice, flag: &str) -> CommandResult<(Version, Value)> {
    let build = find_or_install(Project::Kubernetes, choice).await;
    let build = build
        .map_err(|why| CommandError::cluster(format!("{why}. {flag} chooses that release")))?;
    let name = match choice {
        BuildChoice::Version(version) => version.to_string(),
        BuildChoice::Folder(path) => {
            std::path::absolute(path).unwrap_or_else(|_| PathBuf::from(path)).display().to_string()
        }
    };
    Ok((build.version, json!(name)))
}

fn refuse_long_step(from: &Version, to: &Version) -> CommandResult<()> {
    if from.major == to.major && from.minor.abs_diff(to.minor) <= 1 {
        return Ok(());
    }
    Err(CommandError::usage(format!(
        "Kubernetes cannot go from {from} to {to} in one step: give --to a release of the next minor \
         version, or start from another with --from"
    )))
}

/// Returns the version to go to. Nothing is written until all that can be refused has been.
async fn prepare_folder(args: &RehearseArgs, folder: &Path) -> CommandResult<Version> {
    let namespaces = chosen_namespaces(args)?;
    let source = args.load.is_empty().then(|| args.cluster.connect_api()).transpose()?;
    let from = match (&args.from, &source) {
        (Some(from), _) => from.clone(),
        (None, Some((api, server))) => version_of_cluster(api, server).await?,
        (None, None) => default_kubernetes(),
    };
    // A folder's version is known only once it has been looked at.
    if let (BuildChoice::Version(from), BuildChoice::Version(to)) = (&from, &args.to) {
        refuse_long_step(from, to)?;
    }
    if from == args.to {
        let fix = "give --to a later release, or start from an earlier one with --from";
        return Err(CommandError::usage(format!(
            "the rehearsal would start from {from} too: {fix}"
        )));
    }
    let (to, to_name) = install(&args.to, "--to").await?;
    let (from, from_name) = install(&from, "--from").await?;
    refuse_long_step(&from, &to)?;
    let copy = match &source {
        Some((api, server)) => ClusterCopy::from_cluster(api, server, namespaces).await?,
        None => ClusterCopy::from_files(&args.load, namespaces)?,
    };
    if let Some(missing) = copy.describe_what_is_missing() {
        return Err(CommandError::cluster(missing));
    }
    let drill = DRILL
        .replace("FROM_VERSION", &from_name.to_string())
        .replace("TO_VERSION", &to_name.to_string());
    let name = display_name(folder);
    let unwritable =
        |error| CommandError::usage(format!("cannot write to {name}: {error}; give another --out"));
    write_folder(folder, &drill, &copy).map_err(unwritable)?;
    print(format!(
        "Rehearsing Kubernetes {from} to {to}, back, and to {to} again, in a lab.\n{}{name}/{DIFFERENCES_FILE} names them all.\n\n",
        copy.describe(2, ", ")
    ))?;
    Ok(to)
}
