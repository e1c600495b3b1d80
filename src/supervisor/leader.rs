//! Finds the node that leads etcd, or holds a Lease.

use std::time::Duration;

use super::program::ProgramOutput;
use super::session::Session;
use super::{RunContext, helper_program};
use crate::cluster::effect::FaultProgramRole;
use crate::cluster::objects::{Collection, Lease, MetadataOnly, Pod};
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Api, read};
use crate::common::redact::Redacted;
use crate::config::quoted;
use crate::faults::{ConfiguredFault, VictimSelector, node_of_host};
use crate::health::topology::Topology;
use crate::platforms::{PlatformApi, etcd_leader};

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(30);

pub struct LeaderFinder<'a> {
    pub context: &'a RunContext,
    pub api: &'a Api,
    pub platform: Option<&'a dyn PlatformApi>,
    pub round: u64,
    /// The names of the control plane's nodes.
    pub nodes: Vec<String>,
}

pub fn control_plane_names(snapshot: &Snapshot) -> Vec<String> {
    Topology::from_snapshot(snapshot).nodes.iter().map(|node| node.name().to_owned()).collect()
}

pub async fn find_leader_in_session(
    session: &Session,
    fault: &ConfiguredFault,
) -> Result<Option<String>, String> {
    let Session { context, api, platform, .. } = session;
    let round = session.round_number();
    let nodes = session.read(|state| control_plane_names(&state.snapshot));
    let query = LeaderFinder { context, api, platform: *platform, round, nodes };
    query.leader_node_for(&fault.action.victim_selector()).await
}

impl LeaderFinder<'_> {
    /// `None` for a target that does not depend on who leads.
    pub async fn leader_node_for(&self, target: &VictimSelector) -> Result<Option<String>, String> {
        let leader = match (target, self.context.drill.etcd_leader()) {
            (VictimSelector::LeaseHolder(lease), _) => self.node_holding_lease(lease).await,
            _ if !target.needs_etcd_leader() => return Ok(None),
            (_, Some(program)) => self.run_etcd_leader_program(program).await,
            (_, None) => {
                let exec = |command| self.context.world.exec(self.api, command);
                etcd_leader::find_leader_node(exec, self.api, self.platform).await
            }
        };
        leader.map(Some)
    }

    async fn run_etcd_leader_program(&self, arguments: &[String]) -> Result<String, String> {
        let mut invocation = self.context.invocation(arguments, self.round);
        invocation.output = ProgramOutput::keeping_stdout();
        invocation.fault = Some((FaultProgramRole::EtcdLeader, ""));
        let printed = helper_program::invoke(self.context, invocation, PROGRAM_TIMEOUT).await;
        let printed = printed.map_err(|failure| format!("`etcd.leader` {}", failure.detail))?;
        let printed = String::from_utf8_lossy(&printed);
        node_of_host(printed.trim(), &self.nodes).cloned().ok_or_else(|| {
            let printed = quoted(&Redacted::message(printed.trim()));
            let nodes = self.nodes.join(", ");
            format!("`etcd.leader` printed {printed}, and has to print one of: {nodes}")
        })
    }

    /// A holder's identity is the name of its host or its pod, and often `_` and a UUID.
    async fn node_holding_lease(&self, lease: &Collection) -> Result<String, String> {
        let name = lease.describe(lease.name.as_deref().unwrap_or_default());
        let found = read::list_all::<Lease>(self.api, lease).await;
        let found = found.map_err(|error| format!("cannot read {name}: {error}"))?;
        let missing = || format!("there is no {name}: see `kubectl get leases -A`");
        let identity = &found.first().ok_or_else(missing)?.spec.holder_identity;
        let host = identity.split('_').next().unwrap_or_default();
        if host.is_empty() {
            return Err(format!("nobody holds {name}"));
        }
        if let Some(node) = node_of_host(host, &self.nodes) {
            return Ok(node.clone());
        }
        let pod =
            Collection::PODS.within(lease.namespace.as_deref().unwrap_or_default()).named(host);
        if let Some(pod) = read::list_all::<Pod>(self.api, &pod).await.unwrap_or_default().pop() {
            return Ok(pod.node);
        }
        let nodes = read::list_all::<MetadataOnly>(self.api, &Collection::NODES.named(host)).await;
        nodes.unwrap_or_default().pop().map(|node| node.metadata.name).ok_or_else(|| {
            let holder = quoted(&Redacted::message(identity));
            format!(
                "{name} is held by {holder}, which is neither a node nor a pod in its namespace"
            )
        })
    }
}
