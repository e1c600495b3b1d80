//! `isolate`: a node is cut off from the other nodes of the control plane.

use std::collections::BTreeSet;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::FaultKind;
use super::node_pod::FaultOrder;
use super::node_script::{NodeScript, ScriptFault, read_script, script};
use crate::cluster::objects::Node;
use crate::config::{As, DurationRange, RangeText, schema_of, seconds_between};
use crate::health::guard::Footprint;
use crate::health::topology::Topology;

pub static KIND: FaultKind = FaultKind {
    name: "isolate",
    ongoing: "isolating",
    read: read_script::<Isolate>,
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

    fn footprint(&self) -> Footprint {
        Footprint::WHOLE_NODE
    }

    /// Only what parses as an address reaches nft. One that the node shares, such as a virtual IP, stays.
    fn variables(
        &self,
        FaultOrder { intent, snapshot, .. }: FaultOrder,
    ) -> Vec<(&'static str, String)> {
        let own =
            BTreeSet::from_iter(snapshot.node(&intent.node).into_iter().flat_map(Node::addresses));
        let all =
            BTreeSet::from_iter(Topology::of(snapshot).nodes.into_iter().flat_map(Node::addresses));
        let peers = |is_wanted: fn(&IpAddr) -> bool| {
            Vec::from_iter(
                all.difference(&own).filter(|address| is_wanted(address)).map(IpAddr::to_string),
            )
            .join(", ")
        };
        vec![
            ("UPHEAVAL_PEERS_V4", peers(IpAddr::is_ipv4)),
            ("UPHEAVAL_PEERS_V6", peers(IpAddr::is_ipv6)),
        ]
    }
}
