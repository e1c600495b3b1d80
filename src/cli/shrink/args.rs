//! The arguments of `shrink`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::cli::cluster_args::ClusterArgs;
use crate::cli::drill_args::DrillArgs;
use crate::config::parse_timeout;
use crate::sim::setup::Scenario;

#[derive(Debug, Args)]
pub struct ShrinkArgs {
    #[command(flatten)]
    pub drill: DrillArgs,
    /// The output folder of the run that failed
    #[arg(long, value_name = "DIR")]
    pub from: PathBuf,
    /// For the smallest schedule.yaml so far, and the reports of each try
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// How often a schedule must get through before it counts as harmless
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u8).range(1..=100))]
    pub tries: u8,
    /// Start no try that is likely to end later than this from now, such as 2h
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| parse_timeout(text.trim()))]
    pub budget: Option<Duration>,
    /// Try on the built-in cluster, with the scenario of the run that failed unless one is given
    #[arg(long, value_name = "SCENARIO", num_args = 0..=1, require_equals = true, ignore_case = true)]
    pub simulate: Option<Option<Scenario>>,
    /// Do not ask before starting
    #[arg(long, short)]
    pub yes: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}
