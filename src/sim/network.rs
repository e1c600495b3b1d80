//! What lies between a client and the API: servers, connections and outages.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::api::call::Call;
use super::api::store::StaleReplica;
use super::clock::SeededRandom;
use super::kinds::Verb;
use super::request_failures::RequestFailure;
use super::setup::{Flavour, Setup};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConnectionLoss {
    Reset,
    Silent,
}

/// Shared by the connections to one server, so that they all fail together.
pub type ServerLink = Arc<SetOnce<ConnectionLoss>>;

pub struct Network {
    pub random: SeededRandom,
    /// The API servers that take connections, by node.
    servers: BTreeMap<String, ServerLink>,
    /// When each outage ends, and how requests fail until then.
    pub outages: Vec<(Instant, ConnectionLoss)>,
    pub quorum_lost: Option<ConnectionLoss>,
    pub stale: Option<StaleReplica>,
    pub site_up: bool,
}

impl Network {
    pub fn new(setup: &Setup) -> Self {
        let hosted = setup.topology.masters == 0 || setup.flavour == Flavour::Managed;
        let servers = hosted.then(Default::default).into_iter().collect();
        let random = setup.random_stream("network");
        Self { random, servers, outages: Vec::new(), quorum_lost: None, stale: None, site_up: true }
    }

    /// How requests fail at the moment, if they do.
    pub fn current_outage(&mut self) -> Option<ConnectionLoss> {
        self.outages.retain(|(until, _)| Instant::now() < *until);
        self.quorum_lost.or(self.outages.last().map(|(_, loss)| *loss))
    }

    pub fn connect(&mut self) -> Option<ServerLink> {
        let choice = self.random.index_below(self.servers.len());
        self.servers.values().nth(choice).cloned()
    }

    pub fn add_server(&mut self, node: &str) {
        self.servers.entry(node.into()).or_default();
    }

    /// False when the server was already gone.
    pub fn remove_server(&mut self, node: &str, loss: ConnectionLoss) -> bool {
        self.servers.remove(node).is_some_and(|link| link.set(loss).is_ok())
    }

    pub fn cut_every_connection(&mut self, loss: ConnectionLoss) {
        for link in self.servers.values_mut() {
            let _ = std::mem::take(link).set(loss);
        }
    }

    pub fn pick_fault(&mut self, call: &Call, setup: &Setup) -> Option<RequestFailure> {
        let is_probe = call.uri.path() == "/api/v1/namespaces/default";
        let rates = if is_probe { &[] } else { setup.faults.rates.as_slice() };
        let mut possible = rates.iter().filter(|(fault, _)| fault.applies_to(call.verb));
        possible.find(|(_, rate)| self.random.with_probability(*rate)).map(|(fault, _)| *fault)
    }

    pub fn stale_replica_for(&mut self, call: &Call, setup: &Setup) -> Option<StaleReplica> {
        let lag = self.stale.filter(|lag| Instant::now() < lag.until)?;
        let allows_stale = call.verb == Verb::Watch || call.query.resource_version == "0";
        (allows_stale || self.random.with_probability(setup.faults.stale_reads)).then_some(lag)
    }
}
