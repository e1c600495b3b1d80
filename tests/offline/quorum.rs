//! The quorum guard, on dumps of real clusters and on generated ones.

use std::env;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use upheaval::cluster::objects::Node;
use upheaval::cluster::snapshot::{ReadError, Snapshot, Source, SourcePurpose};
use upheaval::health::guard;
use upheaval::health::guard::{Footprint, GuardContext};
use upheaval::health::hold::Hold;
use upheaval::health::inventory;
use upheaval::health::topology::Topology;
use upheaval::journal::{EtcdProblem, Inventory, NodeProblem};
use upheaval::platforms::kubeadm::{ETCD_PODS, MASTER_ROLE};
use upheaval::platforms::openshift::{
    ARBITER_ROLE, CLUSTER_OPERATORS, ETCD_BUDGET, ETCD_STATUS, MACHINE_CONFIG_POOLS,
};

const NOW: &str = "2026-01-05T09:00:00Z";

pub fn set(snapshot: &mut Snapshot, source: Source, objects: impl IntoIterator<Item = Value>) {
    let objects =
        objects.into_iter().map(|object| source.parse(&object.to_string()).unwrap()).collect();
    snapshot.replace(&source, objects, "");
}

pub fn may_reboot(
    snapshot: &Snapshot,
    had: &Inventory,
    own: GuardContext,
    node: &Node,
) -> Result<(), Hold> {
    guard::check_may_go_down(snapshot, had, own, node, Footprint::WHOLE_NODE)
}

pub fn condition(kind: &str, value: bool) -> Value {
    json!({"type": kind, "status": if value { "True" } else { "False" }})
}

pub fn etcd(members_degraded: bool, controller_degraded: bool) -> Value {
    let conditions = [
        condition("EtcdMembersAvailable", true),
        condition("EtcdMembersDegraded", members_degraded),
        condition("EtcdMembersControllerDegraded", controller_degraded),
    ];
    json!({"metadata": {"name": "cluster"}, "status": {"conditions": conditions}})
}

/// Every node gets a boot ID, so that the want of one is not what holds.
fn dump(name: &str) -> Snapshot {
    let folder =
        PathBuf::from(env::var("UPHEAVAL_TEST_DATA").expect("UPHEAVAL_TEST_DATA is not set"));
    let dump = upheaval::cli::dump::read(&[folder.join("dumps").join(name)], |_| true).unwrap();
    let of = |kind: &'static str| dump.values_of_kind(kind);
    let masters = of("Node")
        .filter(|node| node["metadata"]["labels"].get(MASTER_ROLE).is_some())
        .map(|mut node| {
            node["status"]["nodeInfo"]["bootID"] = "boot".into();
            node
        });
    let mut snapshot = Snapshot::default();
    set(&mut snapshot, Source::nodes_with_role(MASTER_ROLE), masters);
    set(&mut snapshot, CLUSTER_OPERATORS.clone(), of("ClusterOperator"));
    set(&mut snapshot, MACHINE_CONFIG_POOLS.clone(), of("MachineConfigPool"));
    snapshot
}

fn answers(snapshot: &Snapshot) -> Vec<Result<(), Hold>> {
    let had = inventory::take_full_inventory(snapshot, true);
    Topology::from_snapshot(snapshot)
        .nodes
        .into_iter()
        .map(|node| may_reboot(snapshot, &had, GuardContext::default(), node))
        .collect()
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn the_guard_lets_any_master_of_a_healthy_dump_go_until_etcd_objects() {
    let mut snapshot = dump("not-upgrading");
    assert_eq!(answers(&snapshot), [Ok(()), Ok(()), Ok(())]);
    set(&mut snapshot, ETCD_STATUS.clone(), [etcd(true, false)]);
    assert!(
        answers(&snapshot)
            .iter()
            .all(|answer| matches!(answer, Err(Hold::Etcd(EtcdProblem::Degraded(_)))))
    );
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn the_guard_holds_every_master_of_the_unhealthy_dumps() {
    let reasons = |snapshot| {
        answers(&snapshot)
            .into_iter()
            .map(|answer| answer.unwrap_err().reason())
            .collect::<Vec<_>>()
    };
    let mut degraded = dump("4.14.1-degraded");
    set(&mut degraded, ETCD_STATUS.clone(), [etcd(true, false)]);
    assert_eq!(reasons(degraded), ["etcd-degraded"; 3]);
    assert_eq!(reasons(dump("to-multi-arch")), ["master-down"; 3]);
    assert_eq!(reasons(dump("4.16.0-single-node")), ["nothing-to-spare"]);
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Health {
    Fine,
    NotReady,
    Cordoned,
    Silent,
    NewConfig,
    Working,
    Draining,
    Rebooting,
    EtcdPodDown,
    Deleted,
}

#[derive(Debug, Clone, Default)]
struct Cluster {
    voters: Vec<Health>,
    /// The last voter is one.
    arbiter: bool,
    /// Members degraded, their controller degraded.
    etcd: Option<(bool, bool)>,
    disruptions_allowed: Option<i64>,
    pool_updating: bool,
}

fn node(name: &str, role: &str, health: Health) -> Value {
    let config = |key: &str| format!("machineconfiguration.openshift.io/{key}");
    let annotations = json!({
        config("currentConfig"): "a",
        config("desiredConfig"): if health == Health::NewConfig { "b" } else { "a" },
        config("state"): if health == Health::Working { "Working" } else { "Done" },
        config("desiredDrain"): if health == Health::Draining { "drain-b" } else { "uncordon-a" },
        config("post-config-action"): if health == Health::Rebooting { "Rebooting" } else { "" },
    });
    json!({
        "metadata": {"name": name, "labels": {role: ""}, "annotations": annotations},
        "spec": {"unschedulable": health == Health::Cordoned},
        "status": {"conditions": [condition("Ready", health != Health::NotReady)], "nodeInfo": {"bootID": "boot"}},
    })
}

impl Cluster {
    fn of(voters: &[Health]) -> Self {
        Self { voters: voters.to_vec(), ..Self::default() }
    }

    fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.server_time = NOW.parse().ok();
        let (mut masters, mut arbiters, mut members) = (Vec::new(), Vec::new(), Vec::new());
        for (index, health) in
            self.voters.iter().copied().enumerate().filter(|(_, it)| *it != Health::Deleted)
        {
            let name = format!("node-{index}");
            match self.arbiter && index + 1 == self.voters.len() {
                true => arbiters.push(node(&name, ARBITER_ROLE, health)),
                false => masters.push(node(&name, MASTER_ROLE, health)),
            }
            let status = json!({"conditions": [condition("Ready", health != Health::EtcdPodDown)]});
            members.push(json!({"metadata": {"name": format!("etcd-{name}")}, "spec": {"nodeName": name}, "status": status}));
            let renewed = if health == Health::Silent {
                "2026-01-05T08:59:30Z"
            } else {
                "2026-01-05T08:59:51Z"
            };
            set(
                &mut snapshot,
                Source::node_lease(&name),
                [json!({"spec": {"renewTime": renewed}})],
            );
        }
        set(&mut snapshot, Source::nodes_with_role(MASTER_ROLE), masters);
        set(&mut snapshot, Source::nodes_with_role(ARBITER_ROLE), arbiters);
        set(&mut snapshot, ETCD_PODS.clone(), members);
        set(
            &mut snapshot,
            Source::nodes(SourcePurpose::FaultCandidates, "worker"),
            [node("worker", "worker", Health::Fine)],
        );
        set(
            &mut snapshot,
            ETCD_STATUS.clone(),
            self.etcd.map(|(members, controller)| etcd(members, controller)),
        );
        set(
            &mut snapshot,
            ETCD_BUDGET.clone(),
            self.disruptions_allowed.map(|it| json!({"status": {"disruptionsAllowed": it}})),
        );
        let pool = json!({"metadata": {"name": "master"}, "status": {"conditions": [condition("Updating", self.pool_updating)]}});
        set(&mut snapshot, MACHINE_CONFIG_POOLS.clone(), [pool]);
        snapshot
    }

    /// As if the round had begun with every voter there.
    fn ask(&self, snapshot: &Snapshot, name: &str, own: GuardContext) -> Result<(), Hold> {
        let had = inventory::take_full_inventory(
            &Self { voters: vec![Health::Fine; self.voters.len()], ..self.clone() }.snapshot(),
            true,
        );
        may_reboot(snapshot, &had, own, snapshot.node(name).ok_or(Hold::NoCandidate)?)
    }

    fn first(&self) -> Result<(), Hold> {
        self.ask(&self.snapshot(), "node-0", GuardContext::default())
    }
}

#[test]
fn each_topology_spares_what_its_quorum_can() {
    use Health::{Fine, NotReady};
    assert_eq!(Cluster::of(&[Fine]).first(), Err(Hold::NothingToSpare(1)));
    assert_eq!(Cluster::of(&[Fine; 2]).first(), Err(Hold::NothingToSpare(2)));
    assert_eq!(Cluster { arbiter: true, ..Cluster::of(&[Fine; 3]) }.first(), Ok(()));
    let arbiter_down = Cluster { arbiter: true, ..Cluster::of(&[Fine, Fine, NotReady]) };
    assert_eq!(arbiter_down.first(), Err(Hold::MasterDown("node-2".into(), NodeProblem::NotReady)));
    assert!(Cluster::of(&[Fine, Fine, Fine, NotReady]).first().is_err());
    assert_eq!(Cluster::of(&[Fine, Fine, Fine, Fine, NotReady]).first(), Ok(()));
    assert!(Cluster::of(&[Fine, Fine, Fine, NotReady, NotReady]).first().is_err());
}

#[test]
fn a_signal_that_the_cluster_had_may_not_go_missing() {
    let cluster = Cluster {
        etcd: Some((false, false)),
        disruptions_allowed: Some(1),
        ..Cluster::of(&[Health::Fine; 3])
    };
    assert_eq!(cluster.first(), Ok(()));
    for source in [ETCD_STATUS.clone(), ETCD_BUDGET.clone(), ETCD_PODS.clone()] {
        let mut snapshot = cluster.snapshot();
        set(&mut snapshot, source.clone(), []);
        assert!(cluster.ask(&snapshot, "node-0", GuardContext::default()).is_err(), "{source}");
    }
}

#[test]
fn a_master_that_etcd_has_not_missed_yet_holds_the_next_but_no_worker() {
    let (cluster, own) = (
        Cluster::of(&[Health::Fine; 3]),
        GuardContext { just_back: Some("node-1"), ..GuardContext::default() },
    );
    assert_eq!(
        cluster.ask(&cluster.snapshot(), "node-0", own),
        Err(Hold::EtcdCatchingUp("node-1".into()))
    );
    assert_eq!(cluster.ask(&cluster.snapshot(), "worker", own), Ok(()));
}

fn clusters() -> impl Strategy<Value = Cluster> {
    use Health::*;
    let ailing = prop::sample::select(vec![
        NotReady,
        Cordoned,
        Silent,
        NewConfig,
        Working,
        Draining,
        Rebooting,
        EtcdPodDown,
        Deleted,
    ]);
    let rarely = || prop::bool::weighted(0.1);
    let voters = prop::collection::vec(prop_oneof![5 => Just(Fine), 1 => ailing], 1..=5);
    let budget = prop::option::of(prop_oneof![1 => Just(0), 6 => 1..3i64]);
    (voters, any::<bool>(), prop::option::of((rarely(), rarely())), budget, rarely()).prop_map(
        |(voters, arbiter, etcd, disruptions_allowed, pool_updating)| Cluster {
            voters,
            arbiter,
            etcd,
            disruptions_allowed,
            pool_updating,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn it_says_go_exactly_when_a_majority_stays_and_no_signal_objects(cluster in clusters()) {
        let staying = cluster.voters.iter().skip(1).filter(|health| **health == Health::Fine).count();
        let quiet = cluster.etcd.is_none_or(|etcd| etcd == (false, false))
            && cluster.disruptions_allowed != Some(0)
            && !cluster.pool_updating;
        let safe = cluster.voters[0] == Health::Fine && 2 * staying > cluster.voters.len() && quiet;
        prop_assert_eq!(cluster.first().is_ok(), safe, "{:?}", cluster.first());
    }

    #[test]
    fn nothing_goes_beside_an_unfinished_reboot_or_an_unreadable_signal(cluster in clusters(), allow_quorum_loss: bool) {
        let own = GuardContext { allow_quorum_loss, ..GuardContext::default() };
        let (mut unreadable, trouble) = (cluster.snapshot(), ReadError { since: NOW.parse().unwrap(), denied: false, ours: false, message: String::new() });
        unreadable.set_read_error(&ETCD_BUDGET, trouble);
        for name in ["node-0", "worker"] {
            let busy = GuardContext { unfinished: Some("node-1"), ..own };
            prop_assert!(cluster.ask(&cluster.snapshot(), name, busy).is_err());
            prop_assert!(cluster.ask(&unreadable, name, own).is_err());
        }
    }

    #[test]
    fn with_quorum_loss_allowed_only_the_node_itself_matters(cluster in clusters()) {
        let answer = cluster.ask(&cluster.snapshot(), "node-0", GuardContext { allow_quorum_loss: true, ..GuardContext::default() });
        prop_assert_eq!(answer.is_ok(), matches!(cluster.voters[0], Health::Fine | Health::EtcdPodDown));
    }
}
