//! The arguments of `upheaval rehearse`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::cluster_args::ClusterArgs;
use crate::config::{BuildChoice, InvalidValue, dns_label, parse_build};

#[derive(Debug, Args)]
pub struct RehearseArgs {
    /// The release of Kubernetes to try, such as 1.34.3, or a folder with your own build
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| parse_build(text).map_err(describe))]
    pub to: BuildChoice,
    /// The release to start from [default: the cluster's]
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| parse_build(text).map_err(describe))]
    pub from: Option<BuildChoice>,
    /// Copy only these namespaces [default: all but kube-* and openshift-*]
    #[arg(long, short, value_name = "NS", value_delimiter = ',', value_parser = |text: &str| dns_label(text).map_err(describe))]
    pub namespace: Vec<String>,
    /// Copy these manifests or dumps, as files or folders, and read no cluster
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    pub load: Vec<PathBuf>,
    /// A new folder for the copy, the drill file and the reports [default: upheaval-out/rehearsal-N]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

fn describe(InvalidValue { cause, fix, .. }: InvalidValue) -> String {
    format!("{cause}; {fix}")
}
