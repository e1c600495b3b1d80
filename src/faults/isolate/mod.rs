//! `isolate`: a node is cut off from the other nodes of the control plane.

use std::collections::BTreeSet;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultKind;
use super::node_pod::FaultStartOrder;
use super::node_script::{NodeScript, ScriptFault, read_script_fault, script};
use crate::cluster::objects::Node;
use crate::config::{As, DurationRange, RangeText, schema_of, seconds_between};
use crate::health::topology::Topology;

pub static KIND: FaultKind = FaultKind {
    name: "isolate",
    ongoing: "isolating",
    read: read_script_fault::<Isolate>,
    schema: schema_of::<ScriptFault<Isolate>>,
    proof: "packets counted as dropped",
    modes: &[],
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Isolate {
    /// How long packets are dropped.
    #[serde(default = "seconds_between::<60, 60>", with = "As::<RangeText>")]
    duration: DurationRange,
}

impl NodeScript for Isolate {
    const SCRIPT: &'static str = script!("rules.sh", "isolate.sh");

    fn describe(&self) -> String {
        "cut off from the other masters".to_owned()
    }

    fn duration(&self) -> Option<DurationRange> {
        Some(self.duration)
    }

    /// Only what parses as an address reaches nft. One that the node shares, such as a virtual IP, stays.
    fn extra_env_vars(&self, order: FaultStartOrder) -> Vec<(&'static str, String)> {
        let own = order.snapshot.node(&order.intent.node).into_iter().flat_map(Node::addresses);
        let all =
            Topology::from_snapshot(order.snapshot).nodes.into_iter().flat_map(Node::addresses);
        let others = &BTreeSet::from_iter(all) - &BTreeSet::from_iter(own);
        let peers = |is_wanted: fn(&IpAddr) -> bool| {
            let wanted = others.iter().filter(|address| is_wanted(address));
            Vec::from_iter(wanted.map(IpAddr::to_string)).join(", ")
        };
        vec![
            ("UPHEAVAL_PEERS_V4", peers(IpAddr::is_ipv4)),
            ("UPHEAVAL_PEERS_V6", peers(IpAddr::is_ipv6)),
        ]
    }
}
