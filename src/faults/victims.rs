//! What a fault is aimed at.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde_json::{Value, json};

use super::PodSelector;
use crate::cluster::objects::{Collection, Node, Permission, Pod};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::config::{
    As, DrillSettings, InvalidValue, LabelSelector, ValueType, any_of, choice_schema, dns_label,
    invalid, invalid_text, parse_choice, parse_object_name, text_schema, text_value,
};
use crate::health::topology::Topology;
use crate::platforms::{self, PlatformApi};

#[derive(Debug, Clone, Default, PartialEq, Eq, derive_more::Display)]
pub enum VictimSelector {
    #[default]
    #[display("masters")]
    Master,
    #[display("etcd's leader")]
    EtcdLeader,
    #[display("etcd's followers")]
    EtcdFollower,
    /// The node on which the holder of this Lease runs.
    #[display("the holder of Lease {}", lease_name(_0))]
    LeaseHolder(Collection),
    #[display("nodes matching {_0}")]
    Nodes(String),
    Pods(PodSelector),
}

impl VictimSelector {
    /// Whether somebody has to be asked who leads, just before the fault acts.
    pub fn needs_leader_lookup(&self) -> bool {
        self.needs_etcd_leader() || matches!(self, Self::LeaseHolder(_))
    }

    /// What to call the one who leads, if that is asked.
    pub fn leader_role(&self) -> Option<String> {
        let role = if self.needs_etcd_leader() { &Self::EtcdLeader } else { self };
        self.needs_leader_lookup().then(|| role.to_string())
    }

    pub fn needs_etcd_leader(&self) -> bool {
        matches!(self, Self::EtcdLeader | Self::EtcdFollower)
    }

    pub fn wants_updated_pods(&self) -> bool {
        matches!(self, Self::Pods(pods) if pods.updated)
    }

    /// What is watched to find the candidates, beside the control plane.
    pub fn watch_source(&self) -> Option<Source> {
        match self {
            Self::Nodes(selector) => Some(Source::nodes(SourcePurpose::FaultCandidates, selector)),
            Self::Pods(pods) => Some(pods.source()),
            _ => None,
        }
    }

    /// The nodes that may be hit, by name. The masters stand in for a Lease's holder, which may be anywhere.
    pub fn nodes<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Node> {
        if let Some(source) = self.watch_source() {
            return snapshot.all(&source).collect();
        }
        let Topology { mut nodes, voters, .. } = Topology::from_snapshot(snapshot);
        if self.needs_etcd_leader() {
            nodes.retain(|node| voters.contains(node.name()));
        } else {
            nodes.retain(|node| platforms::is_master(node));
        }
        nodes
    }

    /// The pods that may be hit. Nothing would replace one without an owner, and deleting the mirror of a
    /// static pod leaves its process alone. The upgrade may be over by the time that a new pod is ready, so
    /// `updated` takes one that is still starting too.
    pub fn pods<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Pod> {
        let pods = self.watch_source().into_iter().flat_map(|source| snapshot.all::<Pod>(&source));
        let is_owned = |pod: &Pod| !matches!(pod.summary.owner.kind.as_str(), "" | "Node");
        let is_up = |pod: &Pod| {
            pod.summary.ready
                || self.wants_updated_pods() && pod.summary.runs && !pod.node.is_empty()
        };
        pods.filter(|pod| is_up(pod) && !pod.summary.terminating && is_owned(pod)).collect()
    }

    pub fn permissions(
        &self,
        drill: &DrillSettings,
        platform: Option<&dyn PlatformApi>,
    ) -> Vec<Permission> {
        let pods_in = |namespace: &str| Collection::PODS.within(namespace);
        match self {
            Self::EtcdLeader | Self::EtcdFollower if drill.etcd_leader().is_none() => {
                let members = platforms::etcd_pod_collection(platform);
                // An exec over a WebSocket needs `get`, and newer servers ask for `create` as well.
                let exec = Permission::new(&["get", "create"], members.clone());
                vec![
                    Permission::new(&["list"], members),
                    Permission { subresource: "exec", ..exec },
                ]
            }
            Self::LeaseHolder(lease) => {
                let namespace = lease.namespace.as_deref().unwrap_or_default();
                let holders = Permission::new(&["list"], pods_in(namespace));
                let if_missing =
                    Some("a Lease's holder is found only if it is named after its node");
                vec![
                    Permission::new(&["list"], lease.clone()),
                    Permission { if_missing, ..holders },
                ]
            }
            _ => Vec::new(),
        }
    }
}

/// The name of the node that `host` means. A host's own name may lack the domain that its Node's has.
pub fn node_of_host<'a>(host: &str, nodes: &'a [String]) -> Option<&'a String> {
    let is_short_for = |short: &str, long: &str| {
        long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short))
    };
    let mut similar =
        nodes.iter().filter(|name| is_short_for(host, name) || is_short_for(name, host));
    let only = similar.next().filter(|_| similar.next().is_none());
    nodes.iter().find(|name| name.eq_ignore_ascii_case(host)).or(only)
}

const WORDS: [&str; 3] = ["master", "etcd-leader", "etcd-follower"];
const FORMS: &str =
    "write master, etcd-leader, etcd-follower, {lease: NAMESPACE/NAME} or {selector: LABELS}";

text_value!(LeaseName: Collection, parse_lease, lease_name, text_schema());

fn parse_lease(text: &str) -> Result<Collection, InvalidValue> {
    let fix = "write it like kube-system/kube-scheduler";
    let no_namespace = || invalid_text(text, "has no namespace", fix);
    let (namespace, name) = text.split_once('/').ok_or_else(no_namespace)?;
    Ok(Collection::LEASES.within(&dns_label(namespace)?).named(&parse_object_name(name)?))
}

fn lease_name(lease: &Collection) -> String {
    let [namespace, name] =
        [&lease.namespace, &lease.name].map(|part| part.as_deref().unwrap_or_default());
    format!("{namespace}/{name}")
}

pub struct VictimValueType;

impl ValueType for VictimValueType {
    type Value = VictimSelector;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<VictimSelector, D::Error> {
        from.deserialize_any(Self)
    }

    fn to_stored_json(target: &VictimSelector) -> Value {
        match target {
            VictimSelector::Master | VictimSelector::Pods(_) => "master".into(),
            VictimSelector::EtcdLeader => "etcd-leader".into(),
            VictimSelector::EtcdFollower => "etcd-follower".into(),
            VictimSelector::LeaseHolder(lease) => json!({"lease": lease_name(lease)}),
            VictimSelector::Nodes(selector) => json!({"selector": selector}),
        }
    }

    fn schema() -> Value {
        let key = |about: &str| json!({"type": "string", "description": about});
        let keys = json!({
            "lease": key("NAMESPACE/NAME of a Lease. The node of its holder is hit."),
            "selector": key("A label selector for the nodes."),
        });
        let mapping = json!({"properties": keys, "minProperties": 1, "maxProperties": 1});
        any_of([choice_schema(&WORDS), mapping])
    }
}

impl<'de> Visitor<'de> for VictimValueType {
    type Value = VictimSelector;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one target")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<VictimSelector, E> {
        Ok(match parse_choice(text.trim(), &WORDS).map_err(InvalidValue::into_serde::<E>)? {
            "etcd-leader" => VictimSelector::EtcdLeader,
            "etcd-follower" => VictimSelector::EtcdFollower,
            _ => VictimSelector::Master,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut keys: A) -> Result<VictimSelector, A::Error> {
        let target = match keys.next_key::<String>()?.as_deref() {
            Some("lease") => {
                Some(VictimSelector::LeaseHolder(keys.next_value::<As<LeaseName>>()?.0))
            }
            Some("selector") => {
                keys.next_value::<As<LabelSelector>>()?.0.map(VictimSelector::Nodes)
            }
            _ => None,
        };
        let is_alone = keys.next_key::<String>()?.is_none();
        let unclear = || invalid("this does not name one target", FORMS).into_serde();
        target.filter(|_| is_alone).ok_or_else(unclear)
    }
}
