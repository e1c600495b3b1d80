//! `status`: once, as it changes, or from files.

use std::collections::BTreeSet;
use std::io::stdout;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use parking_lot::Mutex;
use terminal_size::{Height, Width, terminal_size_of};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cluster_args::ClusterArgs;
use super::command::{CommandError, CommandResult, OutputFormat, block_on, print};
use super::saved_objects;
use crate::cluster::objects::{CHECKPOINT_MAP, ConfigMap};
use crate::cluster::read::ReadConsistency::Cached;
use crate::cluster::snapshot::{SharedSource, Snapshot, Source};
use crate::cluster::{Api, read, watch};
use crate::common::time::after;
use crate::health;
use crate::journal::Run;
use crate::journal::checkpoint::Checkpoint;
use crate::platforms;
use crate::report::StatusReport;

/// This is short because a person is waiting, and can run the command again.
const RETRY_LIMIT: Duration = Duration::from_secs(1);
/// How often `--watch` looks at what its watches have brought. It asks the cluster nothing.
const REDRAW_EVERY: Duration = Duration::from_millis(250);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Read saved objects in place of a cluster: files, folders, or `-` for standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Print it again whenever it changes
    #[arg(long, short, conflicts_with = "from")]
    watch: bool,
    /// What to print
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn status(args: &StatusArgs) -> CommandResult {
    if !args.from.is_empty() {
        return print(render_status(&read_files(&args.from)?, args.output)).map(|_| 0);
    }
    block_on(async {
        let (api, server) = args.cluster.connect_api()?;
        let snapshot =
            read::snapshot(&api, wanted_sources, Cached, RETRY_LIMIT, Timestamp::now()).await;
        let first_error = snapshot.read_errors().next();
        if let Some((_, error)) = first_error.filter(|_| has_no_objects(&snapshot)) {
            let problem = format!("nothing can be read from {server} ({})", error.message);
            let suspect = if error.denied {
                "your login and its roles"
            } else {
                "the cluster, --kubeconfig and --context"
            };
            return Err(CommandError::cluster(format!("{problem}: check {suspect}")));
        }
        if args.watch {
            print_on_change(api, snapshot, args.output).await
        } else {
            print(render_status(&snapshot, args.output)).map(|_| 0)
        }
    })
}

/// A platform is assumed until the answers say otherwise, which saves a round trip where there is one.
fn wanted_sources(known: &Snapshot) -> Vec<Source> {
    let identities = || platforms::apis().map(|api| (api, &api.details().identity));
    let assumed = identities().find(|(_, identity)| !known.has_read(identity)).map(|(api, _)| api);
    let platform = assumed.or(platforms::api_in(known));
    let mut sources = Vec::from_iter(identities().map(|(_, identity)| identity.clone()));
    sources.push(Source::own_config_map(CHECKPOINT_MAP));
    let drill = checkpointed_run(known).ok().flatten();
    sources.extend(drill.as_ref().map(|_| Source::own_lease()));
    let voters = drill.as_ref().and_then(|run| run.header.settings.get("cluster.voters"));
    sources.extend(health::sources::control_plane_sources(
        platform,
        voters.map(String::as_str),
        known,
    ));
    sources.extend(health::sources::node_and_kube_system_sources());
    sources.extend(health::sources::node_leases(known));
    sources
}

fn checkpointed_run(snapshot: &Snapshot) -> Result<Option<Run>, String> {
    let map = snapshot.first_object::<ConfigMap>(&Source::own_config_map(CHECKPOINT_MAP));
    let checkpoint =
        map.map(Checkpoint::from_config_map).transpose().map_err(|error| error.to_string())?;
    Ok(checkpoint.as_ref().map(Checkpoint::run))
}

fn has_no_objects(snapshot: &Snapshot) -> bool {
    snapshot.sources().all(|source| snapshot.metadata(source).next().is_none())
}

fn read_files(paths: &[PathBuf]) -> CommandResult<Snapshot> {
    let mut sources = wanted_sources(&Snapshot::default());
    sources.extend(platforms::control_plane_node_sources(None));
    let kinds: Vec<_> = sources.iter().map(|source| &*source.collection.kind).collect();
    let snapshot = saved_objects::to_snapshot(&saved_objects::read(paths, &kinds)?, &sources);
    if snapshot.sources().next().is_none() && snapshot.read_errors().next().is_none() {
        return Err(CommandError::usage(StatusReport::NOTHING_SAVED));
    }
    Ok(snapshot)
}

fn render_status(snapshot: &Snapshot, format: OutputFormat) -> String {
    let status = StatusReport::new(snapshot, checkpointed_run(snapshot));
    match format {
        OutputFormat::Text => status.text(),
        OutputFormat::Json => status.json(),
    }
}

/// Runs until a signal ends the process, or the reader goes away.
async fn print_on_change(api: Api, snapshot: Snapshot, format: OutputFormat) -> CommandResult {
    let began = Instant::now();
    let server_time = snapshot.server_time;
    let shared = Arc::new(Mutex::new(snapshot));
    let mut watches = JoinSet::new();
    let mut followed = BTreeSet::new();
    let mut shown = String::new();
    loop {
        let text = {
            let mut snapshot = shared.lock();
            let wanted = wanted_sources(&snapshot).into_iter();
            for source in wanted.filter(|source| followed.insert(source.clone())) {
                let shared = shared.clone();
                let own = SharedSource::from(source);
                watches.spawn(watch::follow(api.clone(), own.clone(), None, move |change| {
                    change.apply(&mut shared.lock(), &own, Timestamp::now()).map(drop)
                }));
            }
            // Watches bring no time, and a lease that is not renewed must still grow old.
            snapshot.server_time = server_time.map(|then| after(then, began.elapsed()));
            fit_to_terminal(render_status(&snapshot, format), format)
        };
        if text != shown {
            if !print(&text)? {
                return Ok(0);
            }
            shown = text;
        }
        tokio::time::sleep(REDRAW_EVERY).await;
    }
}

/// On a terminal, clears the screen and keeps only the first screenful, which matters most.
fn fit_to_terminal(text: String, format: OutputFormat) -> String {
    match (format, terminal_size_of(stdout())) {
        (OutputFormat::Json, _) => text,
        (OutputFormat::Text, None) => text + "\n",
        (OutputFormat::Text, Some((Width(width), Height(height)))) => {
            let mut room = usize::from(height).saturating_sub(2);
            let fits = |line: &&str| {
                let rows = line.chars().count().div_ceil(usize::from(width).max(1)).max(1);
                room.checked_sub(rows).map(|left| room = left).is_some()
            };
            let kept: Vec<_> = text.lines().take_while(fits).collect();
            match text.lines().count() - kept.len() {
                0 => format!("{CLEAR_SCREEN}{text}"),
                more => format!("{CLEAR_SCREEN}{}\n({more} more lines)\n", kept.join("\n")),
            }
        }
    }
}
