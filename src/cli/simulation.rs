//! Puts the built-in cluster in the place of the outside world.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::simulated_host::SimulatedProgramHost;
use super::simulated_prometheus;
use super::stand_ins::StandInDeployments;
use crate::checks::available::Available;
use crate::checks::restored::RestoredSettings;
use crate::cluster::exec::PodCommand;
use crate::cluster::objects::Collection;
use crate::cluster::{Api, Connector};
use crate::config::{Probe, Webhook};
use crate::drill::Drill;
use crate::faults::VictimSelector;
use crate::sim::Simulator;
use crate::sim::hooks::NoHooks;
use crate::sim::setup::{Flavour, Scenario, Setup, Upgrader, WorkloadSeed};
use crate::supervisor::outside_world::{Connection, Endpoint, OutsideWorld};
use crate::supervisor::program::ProgramHost;
use crate::targets::release::ReleaseTarget;
use crate::targets::workloads::WorkloadsTarget;

/// A cluster that has what the drill names.
pub fn setup_for_drill(drill: &Drill, scenario: Scenario, seed: u64) -> Setup {
    let mut setup = Setup::new(scenario, seed);

    if let Some(id) = &drill.cluster.id {
        setup.cluster_id.clone_from(id);
    }
    let target: &dyn Any = drill.target.as_deref().map_or(&(), |target| target);
    if let Some(ReleaseTarget { to }) = target.downcast_ref() {
        setup.releases = to.iter().map(ToString::to_string).collect();
    }
    if let Some(WorkloadsTarget { upgrades, .. }) = target.downcast_ref() {
        let seeds = upgrades.iter().map(|entry| WorkloadSeed {
            kind: entry.id.kind.collection().kind.into(),
            namespace: entry.id.namespace.clone(),
            name: entry.id.name.clone(),
            containers: entry.images.keys().cloned().collect(),
            ..WorkloadSeed::default()
        });
        setup.workloads = seeds.collect();
    }
    if let Some(StandInDeployments { kind, namespace, names }) =
        StandInDeployments::for_drill(drill)
    {
        let seed =
            |name| WorkloadSeed { namespace: namespace.clone(), name, ..WorkloadSeed::default() };
        setup.workloads = names.into_iter().map(seed).collect();
        setup.upgrader = Some(Upgrader { kind, pause: 60.0, separate_hosts: false });
    }
    if !drill.publish_operator && (target.is::<WorkloadsTarget>() || setup.upgrader.is_some()) {
        setup.flavour = Flavour::Kubeadm;
    }
    for configured in &drill.checks {
        let check: &dyn Any = &*configured.check;
        if let Some(scope) = check.downcast_ref::<RestoredSettings>() {
            setup.namespaces.extend(
                scope.listed_namespaces().iter().flat_map(|listed| listed.names().cloned()),
            );
        } else if let Some(Available { namespaces, .. }) = check.downcast_ref() {
            setup.bystanders.extend(BTreeSet::from_iter(namespaces.clone()));
        }
    }
    for fault in &drill.faults {
        match fault.action.victim_selector() {
            VictimSelector::EtcdLeader | VictimSelector::EtcdFollower => {
                setup.shows_etcd_pods = true
            }
            VictimSelector::LeaseHolder(Collection { namespace, name, .. }) => {
                setup.leases.extend(namespace.zip(name))
            }
            VictimSelector::Pods(pods) => {
                let selector = pods.labels().to_owned();
                let namespace = pods.namespace;
                let is_selected = |seed: &WorkloadSeed| {
                    seed.namespace == namespace && selector == format!("app={}", seed.name)
                };
                if !setup.workloads.iter().any(is_selected) {
                    setup.selected_pods.push((namespace, selector));
                }
            }
            VictimSelector::Master | VictimSelector::Nodes(_) => {}
        }
    }
    setup
}

pub struct SimulatedWorld(pub Simulator);

pub const SERVER: &str = "the simulated cluster";

#[async_trait]
impl OutsideWorld for SimulatedWorld {
    /// A new cluster of the same make stands in for what `reset` does.
    async fn reconnect(&self, _: Option<String>) -> Result<Connection, String> {
        let world = &self.0.cluster.world;
        let setup = Setup {
            start: self.0.now(),
            seed: world.setup.seed.wrapping_add(1),
            ..Setup::clone(&world.setup)
        };
        let sim = Simulator::start(setup, Arc::new(NoHooks)).await;
        Ok((Arc::new(Self(sim)) as _, SERVER.to_owned()))
    }

    fn api(&self) -> Arc<dyn Connector> {
        let sim = self.0.clone();
        Arc::new(move || sim.client())
    }

    /// A simulation has no secrets, and its seed repeats it.
    fn generate_hash_key(&self) -> String {
        crate::sim::clock::digest(&self.0.now().to_string(), 64)
    }

    fn probe_endpoint(&self, _: &Probe) -> Result<Endpoint, String> {
        let sim = self.0.clone();
        Ok(Endpoint { connector: Arc::new(move || sim.application_client()), path: "/".to_owned() })
    }

    fn prometheus(&self, _: &Probe) -> Result<Endpoint, String> {
        Ok(Endpoint { connector: Arc::new(simulated_prometheus::client), path: String::new() })
    }

    fn webhook(&self, _: &Webhook) -> Result<Option<Endpoint>, String> {
        Ok(None)
    }

    async fn exec(&self, _: &Api, command: PodCommand) -> Result<String, String> {
        let node = command.pod.strip_prefix("etcd-");
        let status = node.and_then(|node| self.0.cluster.world.etcd_status(node));
        status.ok_or_else(|| format!("in pod {}: no answer", command.pod))
    }

    fn program_host(&self) -> Arc<dyn ProgramHost> {
        Arc::new(SimulatedProgramHost(self.0.clone()))
    }
}
