//! `status`: once, as it changes, or from files.

use std::{
    collections::BTreeSet,
    io::stdout,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use terminal_size::{Height, Width, terminal_size_of};
use tokio::{task::JoinSet, time::Instant};

use super::{
    Failure,
    args::ClusterArgs,
    block_on, connect, print, print_while_read,
    saved::{Saved, kind_of},
};
use crate::{
    cluster::{
        Api,
        checkpoint::Checkpoint,
        feed,
        read::{self, Freshness},
    },
    drill::{
        health,
        objects::ConfigMap,
        snapshot::{Snapshot, Source, roles},
        time::after,
    },
    report::Status,
};

/// Someone is waiting, and can ask again.
const PATIENCE: Duration = Duration::from_secs(1);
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
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn status(args: &StatusArgs) -> Result<u8, Failure> {
    if !args.from.is_empty() {
        return print(render(&from_files(&args.from)?, args.output)).map(|()| 0);
    }
    block_on(async {
        let (api, server) = connect(&args.cluster).await?;
        let snapshot =
            read::snapshot(&api, wanted, Freshness::Cached, PATIENCE, Timestamp::now()).await;
        if let Some((_, trouble)) = snapshot.troubles().next().filter(|_| is_blank(&snapshot)) {
            return Err(Failure::cluster(format!(
                "nothing can be read from {server} ({}): check {}",
                trouble.message,
                match trouble.denied {
                    true => "your login and its roles",
                    false => "the cluster, --kubeconfig and --context",
                }
            )));
        }
        match args.watch {
            true => watch(api, snapshot, args.output).await,
            false => print(render(&snapshot, args.output)).map(|()| 0),
        }
    })
}

/// OpenShift is assumed until the answers say otherwise, which saves it a round trip.
fn wanted(known: &Snapshot) -> Vec<Source> {
    let plain_kubernetes = known.has_read(&Source::Version) && known.version().is_none();
    let mut sources = vec![Source::Version, Source::Checkpoint];
    let checkpoint = known.only::<ConfigMap>(&Source::Checkpoint).map(Checkpoint::stored_in);
    let drill = checkpoint.and_then(Result::ok).map(|checkpoint| checkpoint.run());
    let voters = drill.as_ref().and_then(|run| run.header.settings.get("cluster.voters"));
    sources.extend(health::sources::watched(!plain_kubernetes, voters.map(String::as_str), known));
    sources.extend(health::sources::heartbeats(known));
    sources
}

fn is_blank(snapshot: &Snapshot) -> bool {
    snapshot.sources().all(|source| snapshot.metadata(source).next().is_none())
}

fn from_files(paths: &[PathBuf]) -> Result<Snapshot, Failure> {
    let mut sources = wanted(&Snapshot::default());
    sources.extend(roles(false));
    let kinds: Vec<_> = sources.iter().filter_map(kind_of).collect();
    let snapshot = Saved::read(paths, &kinds)?.snapshot(&sources);
    if snapshot.sources().next().is_none() && snapshot.troubles().next().is_none() {
        return Err(Failure::usage(
            "the files hold no ClusterVersion, operator, pool or node: save them with \
             `oc get clusterversion,clusteroperators,machineconfigpools,nodes -o yaml`",
        ));
    }
    Ok(snapshot)
}

fn render(snapshot: &Snapshot, format: Format) -> String {
    let checkpoint = snapshot.only::<ConfigMap>(&Source::Checkpoint).map(Checkpoint::stored_in);
    let drill = checkpoint.transpose().map(|found| found.as_ref().map(Checkpoint::run));
    let status = Status::new(snapshot, drill.map_err(|error| error.to_string()));
    match format {
        Format::Text => status.text(),
        Format::Json => status.json(),
    }
}

fn locked(snapshot: &Mutex<Snapshot>) -> MutexGuard<'_, Snapshot> {
    snapshot.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Until a signal ends the process, or the reader goes away.
async fn watch(api: Api, snapshot: Snapshot, format: Format) -> Result<u8, Failure> {
    let (began, server_time) = (Instant::now(), snapshot.server_time);
    let shared = Arc::new(Mutex::new(snapshot));
    let (mut feeds, mut followed, mut shown) = (JoinSet::new(), BTreeSet::new(), String::new());
    loop {
        let text = {
            let mut snapshot = locked(&shared);
            for source in wanted(&snapshot).into_iter().filter(|it| followed.insert(it.clone())) {
                let (shared, own) = (shared.clone(), source.clone());
                feeds.spawn(feed::follow(api.clone(), source, None, move |change| {
                    change.apply(&mut locked(&shared), &own, Timestamp::now()).map(drop)
                }));
            }
            // Watches bring no time, and a lease that is not renewed must still grow old.
            snapshot.server_time = server_time.map(|then| after(then, began.elapsed()));
            fitted(render(&snapshot, format), format)
        };
        if text != shown {
            if !print_while_read(&text)? {
                return Ok(0);
            }
            shown = text;
        }
        tokio::time::sleep(REDRAW_EVERY).await;
    }
}

/// On a terminal, one screenful in place of the last, since the first lines matter most.
fn fitted(text: String, format: Format) -> String {
    match (format, terminal_size_of(stdout())) {
        (Format::Json, _) => text,
        (Format::Text, None) => text + "\n",
        (Format::Text, Some((Width(width), Height(height)))) => {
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
