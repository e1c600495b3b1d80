//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::audit::AuditArgs;
use super::cluster_args::ClusterArgs;
use super::drill_args::DrillArgs;
use super::init::InitArgs;
use super::lab::LabCommand;
use super::openshift_tests::CiJobArgs;
use super::rehearse::RehearseArgs;
use super::report::ReportArgs;
use super::shrink::ShrinkArgs;
use super::status::StatusArgs;
use super::terminal::LogFormat;
use super::verbosity::Verbosity;
use crate::sim::setup::Scenario;

const EXIT_CODES: &str = "\
Exit codes:
  0              pass
  1              fail
  2              bad usage or drill file
  3              preflight refused, or no cluster; the drill did not start
  4              inconclusive: the drill did not happen as written
  129, 130, 143  interrupted; the same command resumes";

/// Reboots a cluster's control plane in mid-upgrade, rolls back half-way, and says whether it came back.
#[derive(Debug, Parser)]
#[command(name = "upheaval", version, after_help = format!(
    "Examples:\n  upheaval run --lab\n  upheaval init > drill.yaml\n\n{EXIT_CODES}"
))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub verbosity: Verbosity,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print a drill that fits the cluster. It only reads
    #[command(
        after_help = "Examples:\n  upheaval init > drill.yaml\n  upheaval init --helm shop/web > drill.yaml\n  upheaval init --namespace shop > drill.yaml"
    )]
    Init(InitArgs),
    /// Run a drill, or resume one. A drill can destroy a cluster
    #[command(alias = "run-upgrade", after_help = format!(
        "Examples:\n  upheaval run --lab\n  upheaval run --simulate\n  upheaval run drill.yaml --dry-run\n  \
         upheaval run drill.yaml --yes --out results\n\n{EXIT_CODES}"
    ))]
    Run(Box<RunArgs>),
    /// Start or stop a lab: real masters as processes on this machine
    #[command(
        subcommand,
        after_help = "Examples:\n  upheaval lab start --dir lab\n  upheaval lab stop --dir lab"
    )]
    Lab(LabCommand),
    /// Try an upgrade of Kubernetes, and the way back, on a copy of a cluster. It only reads the cluster
    #[command(after_help = format!(
        "Examples:\n  upheaval rehearse --to 1.34.3\n  upheaval rehearse --from 1.33.4 --to 1.34.3 --load manifests/\n\n{EXIT_CODES}"
    ))]
    Rehearse(RehearseArgs),
    /// Show where an upgrade stands, and whether a master could go down now
    #[command(
        after_help = "Examples:\n  upheaval status --watch\n  upheaval status --from must-gather/ -o json"
    )]
    Status(StatusArgs),
    /// Check that platform DaemonSets roll in an allowed way. Exits 1 with findings
    #[command(after_help = "Examples:\n  upheaval audit -o junit > junit_audit.xml\n  \
        upheaval audit --from daemonsets.yaml --namespace shop --exempt shop/agent")]
    Audit(AuditArgs),
    /// Make a run's reports again from its journal. With several runs, compare them
    #[command(
        after_help = "Examples:\n  upheaval report results\n  upheaval report results -o markdown\n  upheaval report east west --exit-code\n  upheaval report tonight --baseline last-week"
    )]
    Report(ReportArgs),
    /// Find the fewest faults that fail a drill again. It runs the drill many times
    #[command(
        after_help = "Example:\n  upheaval shrink drill.yaml --from results --out smallest --budget 8h\n\n\
        Exits 0 with a smallest schedule, 4 if the failure could not be reproduced or the budget ran out,\n\
        and 3 if the cluster is not fit for another try. The same command resumes."
    )]
    Shrink(Box<ShrinkArgs>),
    /// Start no new fault or round until `unpause`. A rollback still goes out
    #[command(after_help = "Example:\n  upheaval pause --context soak")]
    Pause(ClusterArgs),
    /// Let a paused drill go on
    #[command(after_help = "Example:\n  upheaval unpause --context soak")]
    Unpause(ClusterArgs),
    /// Stop the faults, roll back now, and end the run as inconclusive
    #[command(after_help = "Example:\n  upheaval abort --context soak")]
    Abort(ClusterArgs),
    /// Remove everything that runs have left in the cluster
    #[command(after_help = "Example:\n  upheaval cleanup --context soak")]
    Cleanup(ClusterArgs),
    /// Print the drill file's JSON Schema
    #[command(after_help = "Example:\n  upheaval schema > drill.schema.json")]
    Schema,
    /// Print a completion script
    #[command(after_help = "Example:\n  source <(upheaval completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Debug, Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub drill: DrillArgs,
    /// Make just the faults in this file, at its points, such as a run's schedule.yaml
    #[arg(long, value_name = "FILE", conflicts_with = "round")]
    pub schedule: Option<PathBuf>,
    /// Run on the built-in cluster, in virtual time. With no DRILL, it runs an example
    #[arg(long, value_name = "SCENARIO", num_args = 0..=1, require_equals = true, ignore_case = true, default_missing_value = "healthy")]
    pub simulate: Option<Scenario>,
    /// For the journal and the reports [default: upheaval-out/NAME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Repeats the random choices of an earlier run
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Do not ask before starting
    #[arg(long, short)]
    pub yes: bool,
    /// Do the preflight, print the plan, and store nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Once a run with this ID has finished on the cluster, repeat its verdict and start nothing
    #[arg(long, value_name = "ID", value_parser = parse_run_id)]
    pub run_id: Option<String>,
    /// Make only this round of a drill that repeats, with the random choices that it had there
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    pub round: Option<u64>,
    /// Serve /healthz, /readyz, /metrics and the live timeline, such as on 127.0.0.1:8080
    #[arg(long, value_name = "ADDR", value_parser = parse_listen_address)]
    pub listen: Option<SocketAddr>,
    /// After the verdict, stay idle and keep serving until a signal
    #[arg(long)]
    pub stay: bool,
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub job: CiJobArgs,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

fn parse_run_id(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        // Most likely a variable that was not set, and every such run would be the same one.
        "" => Err("it is empty; give an ID, or leave the flag out"),
        id if id.len() > 253 => Err("it is longer than 253 bytes"),
        id => Ok(id.to_owned()),
    }
}

/// `:8080` is every interface, as in Go programs.
fn parse_listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080")
}
