//! What a simulated cluster is made of, and what is wrong with it.

use std::ops::Range;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::clock::SeededRandom;
use super::kinds::Kind;
use super::request_failures::RequestFailures;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Scenario {
    /// Everything works
    #[default]
    Healthy,
    /// The new release or images cannot be downloaded
    Refused,
    /// What has run the new version cannot run the old one again
    StuckRollback,
    /// The first node to reboot never returns
    DeadNode,
    /// The API forgets writes that it had acknowledged, which the check `consistency` finds
    LostWrite,
    /// The cluster never settles once master-1 has been reset by force and master-2 rebooted gracefully
    TwoFaults,
    /// The same, in one cluster of two
    TwoFaultsSometimes,
    /// Machines take half as long again to reboot
    SlowRecovery,
    /// The API drops, delays and refuses requests
    FlakyApi,
    /// One node, so every reboot takes the API away
    SingleNode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Flavour {
    OpenShift,
    /// No OpenShift APIs; etcd runs as pods in `kube-system`.
    Kubeadm,
    /// No OpenShift APIs; etcd runs in the kubelet's process, and only a node label shows where.
    /// The arbiter is a node with only the etcd role.
    K3s,
    /// No OpenShift APIs, and no masters to see.
    Managed,
}

/// Nodes are named `master-N`, `arbiter-0` and `worker-N`, from 0. OpenShift without masters is
/// the `External` topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Topology {
    pub masters: usize,
    pub arbiter: bool,
    pub workers: usize,
}

/// What the version operator finds when it fetches a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Payloads {
    Signed,
    /// Accepted only by force.
    Unsigned,
    /// Only the release and the workload images that the cluster started with can be fetched.
    Unreachable,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct Setup {
    pub seed: u64,
    pub start: Timestamp,
    /// Multiplies every duration in the world: 1.0 is real times, 0.002 makes an hour 7 s.
    pub pace: f64,
    /// Further multiplies how long operators work and nodes drain. This shortens an upgrade without
    /// shortening the delay of any status report.
    pub work_pace: f64,
    /// ClusterVersion's `clusterID`. The built-in API also gives it to `kube-system` as its UID.
    pub cluster_id: String,
    pub flavour: Flavour,
    pub topology: Topology,
    /// The releases after 4.20.1, in order: bare versions or images.
    pub releases: Vec<String>,
    pub payloads: Payloads,
    pub workloads: Vec<WorkloadSeed>,

    /// How long a pod takes to become Ready, in seconds.
    pub pod_start: Range<f64>,
    /// kube-apiserver cannot return to a release that it left, nor a pod to its first image.
    pub stuck_rollback: bool,
    /// Which reboot, of any cause and counted from 1, the machine does not return from.
    pub fatal_reboot: Option<u32>,
    /// The probability that an updating operator is briefly degraded or unavailable.
    pub spells: f64,

    pub faults: RequestFailures,
    pub upgrader: Option<Upgrader>,
    pub loses_writes: bool,
    /// Whether it has the bug of `Scenario::TwoFaults`.
    pub breaks_on_two_faults: bool,
    /// The share by which a machine takes longer to shut down and to boot.
    pub reboot_slowdown: f64,
    /// Each gets a ConfigMap, so that it has something to lose.
    pub namespaces: Vec<String>,
    /// Each of these namespaces gets a Deployment that no upgrade touches.
    pub bystanders: Vec<String>,
    /// Each of these namespaces gets a Deployment whose pods match the label selector beside it.
    pub selected_pods: Vec<(String, String)>,
    /// The namespace and name of each Lease that a controller on a master holds.
    pub leases: Vec<(String, String)>,
    /// Whether OpenShift has the pods of etcd's members, which only a search for the leader reads.
    pub shows_etcd_pods: bool,
}

/// What gives the seeded workloads their new image, if the product does not do that itself.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Upgrader {
    pub kind: UpgraderKind,
    /// How long it waits after each workload, in seconds.
    pub pause: f64,
    /// Whether each of the product's processes is on a host of its own, out of the others' reach.
    pub separate_hosts: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum UpgraderKind {
    Command,
    Helm {
        namespace: String,
        release: String,
    },
    /// The operator of the object of kind `StandIn`.
    Operator,
}

/// A healthy OpenShift cluster.
impl Default for Setup {
    fn default() -> Self {
        Self {
            seed: 0,
            start: Timestamp::constant(1_767_603_600, 0),
            pace: 1.0,
            work_pace: 1.0,
            cluster_id: "51a1a7ed-0000-4000-8000-000000000001".into(),
            flavour: Flavour::OpenShift,
            topology: Topology { masters: 3, arbiter: false, workers: 3 },
            releases: vec!["4.20.2".into()],
            payloads: Payloads::Signed,
            workloads: Vec::new(),

            pod_start: 30.0..90.0,
            stuck_rollback: false,
            fatal_reboot: None,
            spells: 0.1,
            upgrader: None,
            loses_writes: false,
            breaks_on_two_faults: false,
            reboot_slowdown: 0.0,
            namespaces: Vec::new(),
            bystanders: Vec::new(),
            selected_pods: Vec::new(),
            leases: Vec::new(),
            shows_etcd_pods: false,

            faults: RequestFailures::default(),
        }
    }
}

impl Setup {
    pub fn random_stream(&self, purpose: &str) -> SeededRandom {
        SeededRandom::new(self.seed, self.pace, purpose)
    }

    pub fn upgrader_kind(&self) -> Option<&UpgraderKind> {
        Some(&self.upgrader.as_ref()?.kind)
    }

    pub fn serves_kind(&self, kind: Kind) -> bool {
        match kind {
            Kind::StandIn => self.upgrader_kind() == Some(&UpgraderKind::Operator),
            _ => !kind.is_custom() || self.flavour == Flavour::OpenShift,
        }
    }

    pub fn new(scenario: Scenario, seed: u64) -> Self {
        let mut setup = Self { seed, ..Self::default() };
        match scenario {
            Scenario::Healthy => {}
            Scenario::Refused => setup.payloads = Payloads::Unreachable,
            Scenario::StuckRollback => setup.stuck_rollback = true,
            Scenario::DeadNode => setup.fatal_reboot = Some(1),
            Scenario::LostWrite => setup.loses_writes = true,
            Scenario::TwoFaults => setup.breaks_on_two_faults = true,
            Scenario::TwoFaultsSometimes => {
                setup.breaks_on_two_faults =
                    setup.random_stream("planted bug").with_probability(0.5)
            }
            Scenario::SlowRecovery => setup.reboot_slowdown = 0.5,
            Scenario::FlakyApi => setup.faults = RequestFailures::flaky(),
            Scenario::SingleNode => {
                setup.topology = Topology { masters: 1, arbiter: false, workers: 0 };
            }
        }
        setup
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct WorkloadSeed {
    /// `Deployment`, `StatefulSet` or `DaemonSet`.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Container names. Each starts with `WorkloadSeed::FIRST_IMAGE`.
    pub containers: Vec<String>,

    pub replicas: u32,
    /// `RollingUpdate`, `Recreate` or `OnDelete`, as the kind allows.
    pub strategy: String,
    pub progress_deadline_seconds: u32,
}

impl WorkloadSeed {
    pub const FIRST_IMAGE: &str = "registry.example/app:original";
    /// What an `Upgrader` upgrades to.
    pub const NEW_IMAGE: &str = "registry.example/app:new";

    pub fn workload_kind(&self) -> Option<Kind> {
        Kind::WORKLOADS.into_iter().find(|kind| kind.name() == self.kind)
    }
}

impl Default for WorkloadSeed {
    fn default() -> Self {
        Self {
            kind: "Deployment".into(),
            namespace: "default".into(),
            name: "app".into(),
            containers: vec!["app".into()],

            replicas: 6,
            strategy: "RollingUpdate".into(),
            progress_deadline_seconds: 600,
        }
    }
}
