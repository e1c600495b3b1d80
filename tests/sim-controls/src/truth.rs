//! What really happened, for checking what a drill says happened.

use std::collections::{BTreeMap, BTreeSet};

use crate::mishap::Mishap;
use jiff::Timestamp;
use serde_json::Value;
use upheaval::sim::hooks::{Impaired, Origin, OutageCause, RebootCause};

/// Each log is in order of its start. A span with no end is still going on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Truth {
    /// Writes through `Sim::client` that the server accepted, dry runs aside.
    pub writes: Vec<Write>,
    pub requests: Vec<Request>,
    pub reboot_requests: Vec<RebootRequest>,
    pub reboots: Vec<Reboot>,
    /// For a fault other than a reboot, by a pod or by a command.
    pub fault_requests: Vec<RebootRequest>,
    pub faults: Vec<NodeFault>,
    pub mishaps: Vec<(Timestamp, Mishap)>,
    pub quorum_losses: Vec<Outage>,
    /// These can overlap.
    pub api_outages: Vec<Outage>,
    pub site_outages: Vec<Outage>,
    /// One for each change.
    pub moments: Vec<Moment>,
    pub state: State,
    pub leftovers: Vec<Leftover>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub at: Timestamp,
    pub origin: Origin,
    /// `create`, `update`, `patch` or `delete`.
    pub verb: &'static str,
    pub path: String,
    pub body: Value,
}

/// The `subject` of a request that is the start of a program.
pub const PROGRAM: &str = "a program";

/// A write that named a release or images, or the start of a program.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub at: Timestamp,
    pub origin: Origin,
    /// `ClusterVersion`, or a workload as `Kind/namespace/name`.
    pub subject: String,
    pub direction: Direction,
    /// The `desiredUpdate`, or the images by container, after the write.
    pub target: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Upgrade,
    /// To an earlier release, or to the workload's first images.
    Rollback,
    /// Back to the release that the version operator never left.
    Withdrawal,
    /// For what the spec already asked.
    Repeat,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RebootRequest {
    pub at: Timestamp,
    pub origin: Origin,
    pub node: String,
    /// The boot that a pod names, or that a command finds.
    pub boot_id: String,
    pub cause: RebootCause,
    pub graceful: bool,
    /// None when the cluster could spare the node. Otherwise, since when too many of the other
    /// voters had been drained, shutting down, off, or not yet back in etcd.
    pub needed_since: Option<Timestamp>,
    /// Nodes that an earlier pod or command was about to hit, or was still hitting.
    pub unfinished: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reboot {
    pub node: String,
    pub cause: RebootCause,
    pub graceful: bool,
    pub boot_id_before: String,
    pub boot_id_after: Option<String>,
    pub began: Timestamp,
    pub down: Option<Timestamp>,
    /// When the kubelet came back.
    pub up: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeFault {
    pub node: String,
    pub part: Impaired,
    /// After which the machine ends it.
    pub limit: Option<std::time::Duration>,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub from: Timestamp,
    pub to: Option<Timestamp>,
    pub cause: OutageCause,
}

/// How far the release, or else the seeded workloads, had got.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub at: Timestamp,
    /// The release that the version operator has completed, unless it is working on one.
    pub completed: Option<String>,
    /// As in `State`.
    pub converged: bool,
    /// As in `State`.
    pub flaws: BTreeSet<String>,
    /// A Deployment has missed its progress deadline.
    pub gave_up: bool,
    /// The version of each operator, or the first image of each available pod, by name.
    pub versions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// The release that the version operator has reached or is working towards.
    pub release: Option<String>,
    /// ClusterVersion's `spec.desiredUpdate`.
    pub desired_update: Value,
    /// For each seeded workload, as `Kind/namespace/name`, its images by container.
    pub images: BTreeMap<String, Value>,
    /// The release, its operators and its pools, and the seeded workloads, are done and healthy.
    pub converged: bool,
    /// What the cluster began with and no longer has in working order, whatever its objects say.
    pub flaws: BTreeSet<String>,
    pub nodes_down: Vec<String>,
}

/// An object made through `Sim::client`, or one with an annotation under `upheaval.dev/` or a
/// field that the manager `upheaval` owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Set when only this annotation is left, on an object of the cluster's own.
    pub annotation: Option<String>,
}
