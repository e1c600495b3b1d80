//! What lies between a client and the API: servers, connections and outages.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::SetOnce, time::Instant};

use super::{
    Setup,
    api::{Call, Lag},
    clock::{Dice, after},
    faults::Fault,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Reset,
    Silent,
}

/// Shared by the connections to one server, so that they all fail together.
pub type Line = Arc<SetOnce<Cut>>;

/// A fault that waits for a request with this verb, and this in its path.
pub struct Trap {
    pub fault: Fault,
    pub verb: String,
    pub path: String,
}

pub struct Network {
    pub dice: Dice,
    /// The API servers that take connections, by node.
    servers: BTreeMap<String, Line>,
    outages: Vec<(Instant, Cut)>,
    pub quorum_lost: Option<Cut>,
    /// Until when the clients of each name are cut off.
    pub isolated: BTreeMap<Arc<str>, Instant>,
    pub denial: Option<u16>,
    /// Credentials issued under a lower number are void.
    pub credentials: u64,
    pub stale: Option<Lag>,
    pub traps: Vec<Trap>,
    pub site_up: bool,
}

impl Network {
    pub fn new(setup: &Setup) -> Self {
        let hosted = setup.topology.masters == 0 || setup.flavour == super::Flavour::Managed;
        Self {
            dice: Dice::new(setup, "network"),
            servers: hosted.then(Default::default).into_iter().collect(),
            outages: Vec::new(),
            quorum_lost: None,
            isolated: BTreeMap::new(),
            denial: None,
            credentials: 0,
            stale: None,
            traps: Vec::new(),
            site_up: true,
        }
    }

    /// How requests fail at the moment, if they do.
    pub fn away(&mut self) -> Option<Cut> {
        if !self.outages.is_empty() {
            let now = Instant::now();
            self.outages.retain(|(until, _)| now < *until);
        }
        self.quorum_lost.or(self.outages.last().map(|(_, cut)| *cut))
    }

    pub fn isolates(&self, name: &str) -> bool {
        self.isolated.get(name).is_some_and(|until| Instant::now() < *until)
    }

    pub fn connect(&mut self) -> Option<Line> {
        let choice = self.dice.below(self.servers.len());
        self.servers.values().nth(choice).cloned()
    }

    pub fn add_server(&mut self, node: &str) {
        if !self.servers.contains_key(node) {
            self.servers.insert(node.into(), Line::default());
        }
    }

    /// False when the server was already gone.
    pub fn remove_server(&mut self, node: &str, cut: Cut) -> bool {
        self.servers.remove(node).is_some_and(|line| line.set(cut).is_ok())
    }

    pub fn cut_every_connection(&mut self, cut: Cut) {
        for line in self.servers.values_mut() {
            let _ = std::mem::take(line).set(cut);
        }
    }

    /// Fails the requests that are made in the next `length`.
    pub fn fail_requests(&mut self, length: Duration, cut: Cut) {
        self.outages.push((after(length), cut));
    }

    pub fn fault_for(&mut self, call: &Call, setup: &Setup) -> Option<Fault> {
        let path = call.uri.path();
        let sprung = |trap: &Trap| {
            trap.verb == call.verb.name()
                && path.contains(&trap.path)
                && trap.fault.can_strike(call.verb)
        };
        match self.traps.iter().position(sprung) {
            Some(index) => Some(self.traps.remove(index).fault),
            None if path == "/api/v1/namespaces/default" => None,
            None => setup.faults.draw(call.verb, &mut self.dice),
        }
    }

    /// The stale replica, if it is the one to answer.
    pub fn lag_for(&mut self, call: &Call, setup: &Setup) -> Option<Lag> {
        let lag = self.stale.filter(|lag| Instant::now() < lag.until)?;
        let takes_any = call.verb == super::api::Verb::Watch || call.query.resource_version == "0";
        (takes_any || self.dice.chance(setup.faults.stale_reads)).then_some(lag)
    }
}
