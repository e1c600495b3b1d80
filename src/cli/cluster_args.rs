//! The flags that choose a cluster, and the connection to it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::command::{CommandError, CommandResult};
use crate::cluster::Api;
use crate::cluster::kubeconfig::KubeconfigFlags;
use crate::supervisor::outside_world::{Connection, RealWorld};

/// How long a command retries a call that fails with a transient error.
pub const RETRY_LIMIT: Duration = Duration::from_secs(6);

#[derive(Debug, Clone, Args)]
pub struct ClusterArgs {
    /// In place of KUBECONFIG and ~/.kube/config
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub kubeconfig: Option<PathBuf>,
    /// In place of the kubeconfig's current context
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
}

impl ClusterArgs {
    pub fn connect_world(&self) -> CommandResult<Connection> {
        let Self { kubeconfig, context } = self.clone();
        RealWorld::connect(KubeconfigFlags { kubeconfig, context }).map_err(CommandError::cluster)
    }

    /// Returns the API, and the server's address for messages.
    pub fn connect_api(&self) -> CommandResult<(Api, String)> {
        let (world, server) = self.connect_world()?;
        tracing::debug!("the cluster is {server}");
        Ok((Api::new(world.api()), server))
    }
}
