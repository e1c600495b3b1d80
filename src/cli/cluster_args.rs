//! The flags that choose a cluster, and the connection to it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::command::{CommandError, CommandResult};
use crate::cluster::Api;
use crate::cluster::kubeconfig::KubeconfigFlags;
use crate::supervisor::outside_world::{Connection, OutsideWorld, RealWorld};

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
    fn real_world(&self) -> CommandResult<RealWorld> {
        let Self { kubeconfig, context } = self.clone();
        RealWorld::open(KubeconfigFlags { kubeconfig, context }).map_err(CommandError::cluster)
    }

    pub fn connection(&self) -> CommandResult<Connection> {
        self.real_world().map(RealWorld::into_connection)
    }

    /// Returns the API, and the server's address for messages.
    pub fn connect(&self) -> CommandResult<(Api, String)> {
        let world = self.real_world()?;
        tracing::debug!("the cluster is {}", world.server());
        Ok((Api::new(world.api()), world.server()))
    }
}
