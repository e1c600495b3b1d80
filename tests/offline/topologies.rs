//! The guard on each distribution's layout of voters and API servers.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use upheaval::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use upheaval::health::guard::GuardContext;
use upheaval::health::{control_plane, inventory};
use upheaval::journal::Verdict;
use upheaval::platforms;
use upheaval::platforms::kubeadm::{API_SERVER_PODS, ETCD_PODS};
use upheaval::sim::setup::{Flavour, Topology};

use crate::harness::{Bench, Memory};
use crate::quorum::{condition, may_reboot, set};
use crate::shorthand::{APP, HALF_WAY, QUICK, patch, upgrading};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const ETCD: &str = "node-role.kubernetes.io/etcd";
const RKE: &str = "node-role.kubernetes.io/controlplane";
const MICROK8S: &str = "node.kubernetes.io/microk8s-controlplane";
const UNKNOWN: &str = "example.com/etcd";

/// The guard's reason for each node, or "go". `down` is the index of one that is not Ready.
fn answers(labels: &[&[&str]], down: Option<usize>, voters: Option<&str>) -> Vec<&'static str> {
    let node = |(index, labels): (usize, &&[&str])| {
        let labels: serde_json::Map<_, _> =
            labels.iter().map(|it| (it.to_string(), "true".into())).collect();
        let status = json!({"conditions": [condition("Ready", Some(index) != down)], "nodeInfo": {"bootID": "b"}});
        json!({"metadata": {"name": format!("node-{index}"), "labels": labels}, "status": status})
    };
    let nodes: Vec<Value> = labels.iter().enumerate().map(node).collect();
    let with = |label: &str| {
        nodes
            .iter()
            .filter(|it| it["metadata"]["labels"][label] == "true")
            .cloned()
            .collect::<Vec<_>>()
    };
    let mut snapshot = Snapshot::default();
    for source in platforms::control_plane_node_sources(None) {
        let nodes = with(source.collection.labels.as_ref().unwrap());
        set(&mut snapshot, source, nodes);
    }
    voters.inspect(|label| set(&mut snapshot, Source::declared_voters(label), with(label)));
    set(&mut snapshot, Source::nodes(SourcePurpose::FaultCandidates, "all"), nodes.clone());
    let had = inventory::take_full_inventory(&snapshot, false);
    let answer = |index| {
        let node = snapshot.node(&format!("node-{index}")).unwrap();
        let hold = may_reboot(&snapshot, &had, GuardContext::default(), node).err();
        assert!(!hold.iter().any(|hold| hold.to_string().contains("allowQuorumLoss")));
        hold.map_or("go", |hold| hold.reason())
    };
    (0..labels.len()).map(answer).collect()
}

#[test]
fn with_one_voter_down_no_other_goes_however_the_distribution_labels_them() {
    let joined = |api| vec![vec![api, ETCD]; 3];
    let apart = |api| [vec![vec![ETCD]; 3], vec![vec![api]; 2]].concat();
    let beside = vec![vec![ETCD], vec![CONTROL_PLANE, ETCD], vec![CONTROL_PLANE, ETCD]];
    let only = |api| vec![vec![api]; 3];
    let layouts = [joined(CONTROL_PLANE), apart(CONTROL_PLANE), beside, joined(RKE), apart(RKE)];
    for mut layout in layouts.into_iter().chain([only(CONTROL_PLANE), only(RKE), only(MICROK8S)]) {
        layout.push(vec!["worker"]);
        let layout: Vec<_> = layout.iter().map(Vec::as_slice).collect();
        assert_eq!(answers(&layout, None, None), vec!["go"; layout.len()], "{layout:?}");
        let held = answers(&layout, Some(0), None);
        assert_eq!(held[..3], ["master-down"; 3], "{layout:?}");
        assert_eq!(held.last(), Some(&"go"), "{layout:?}");
    }
}

#[test]
fn one_api_server_stays() {
    let mut layout = vec![&[ETCD][..]; 3];
    layout.push(&[CONTROL_PLANE]);
    assert_eq!(answers(&layout, None, None), ["go", "go", "go", "nothing-to-spare"]);
    layout.push(&[CONTROL_PLANE]);
    assert_eq!(answers(&layout, Some(4), None)[..4], ["go", "go", "go", "master-down"]);
}

/// kubeadm's masters, with a pod of `source` on each of `hosts`, which says if it is ready.
fn kubeadm(masters: usize, source: Source, hosts: &[(usize, bool)]) -> Snapshot {
    let node = |index| {
        let status = json!({"conditions": [condition("Ready", true)], "nodeInfo": {"bootID": "b"}});
        json!({"metadata": {"name": format!("node-{index}"), "labels": {CONTROL_PLANE: ""}}, "status": status})
    };
    let pod = |(index, ready): &(usize, bool)| {
        let (name, conditions) = (format!("node-{index}"), [condition("Ready", *ready)]);
        json!({"metadata": {"name": name}, "spec": {"nodeName": name}, "status": {"conditions": conditions}})
    };
    let mut snapshot = Snapshot::default();
    set(
        &mut snapshot,
        Source::nodes_with_role(CONTROL_PLANE),
        (0..masters).map(node).collect::<Vec<_>>(),
    );
    set(&mut snapshot, source, hosts.iter().map(pod).collect::<Vec<_>>());
    snapshot
}

fn hold_of_node_1(began: &Snapshot, now: &Snapshot) -> Option<&'static str> {
    let (had, node) = (inventory::take_full_inventory(began, false), now.node("node-1").unwrap());
    may_reboot(now, &had, GuardContext::default(), node).err().map(|hold| hold.reason())
}

#[test]
fn a_master_is_not_back_until_its_api_server_is() {
    let [before, now] = [true, false]
        .map(|it| kubeadm(3, API_SERVER_PODS.clone(), &[(0, it), (1, true), (2, true)]));
    assert_eq!(hold_of_node_1(&before, &now), Some("master-down"));
    assert_eq!(hold_of_node_1(&now, &now), None);
}

#[test]
fn a_new_masters_etcd_pod_does_not_make_up_for_one_that_another_has_lost() {
    let before = kubeadm(3, ETCD_PODS.clone(), &[(0, true), (1, true), (2, true)]);
    let now = kubeadm(4, ETCD_PODS.clone(), &[(1, true), (2, true), (3, true)]);
    let problems = control_plane::problems(&now, &inventory::take_full_inventory(&before, false));
    assert_eq!(problems[0].to_string(), "1 of etcd's pods missing (node-0)");
    assert_eq!(hold_of_node_1(&before, &now), Some("master-down"));
    assert_eq!(hold_of_node_1(&now, &now), Some("topology-unknown"));
}

#[test]
fn microk8s_has_three_voters_however_many_nodes_it_has() {
    assert_eq!(answers(&[&[MICROK8S][..]; 5], Some(0), None), ["master-down"; 5]);
}

#[test]
fn a_role_that_is_not_known_holds_until_cluster_voters_names_it() {
    let layout = [&[UNKNOWN][..], &[UNKNOWN], &[UNKNOWN], &[CONTROL_PLANE], &[CONTROL_PLANE]];
    assert_eq!(answers(&layout, None, None)[..3], ["topology-unknown"; 3]);
    assert_eq!(answers(&layout, None, Some(UNKNOWN)), ["go"; 5]);
    assert_eq!(answers(&layout, Some(0), Some(UNKNOWN))[..3], ["master-down"; 3]);
}

#[tokio::test(start_paused = true)]
async fn on_k3s_a_voter_that_is_down_holds_every_reboot() {
    let body = format!("{APP}{HALF_WAY}reboots: {{delay: 0s, selector: {ETCD}}}");
    let bench = Bench::with(&body, |setup| {
        setup.flavour = Flavour::K3s;
        setup.topology = Topology { masters: 3, arbiter: true, workers: 2 };
    })
    .await;
    bench.sim.accident("arbiter-0", Duration::from_hours(1));
    sleep(Duration::from_secs(30)).await;
    let run = bench.start(&Memory::default()).run().await;
    assert_eq!((run.verdict(), bench.sim.truth().reboot_requests), (Verdict::Inconclusive, vec![]));
    assert_eq!(run.rounds[0].holds[0].message, "master arbiter-0 is not Ready");
}

#[tokio::test(start_paused = true)]
async fn no_master_goes_while_etcds_installer_restarts_a_member() {
    let bench = Bench::new(&format!("{QUICK}{HALF_WAY}reboots: {{delay: 1s, max: 1}}")).await;
    let install = async |target| {
        let nodes =
            json!([{"nodeName": "master-0", "currentRevision": 7, "targetRevision": target}]);
        let path = "/apis/operator.openshift.io/v1/etcds/cluster/status";
        patch(&bench, path, json!({"status": {"nodeStatuses": nodes}})).await
    };
    install(8).await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(bench.sim.truth().reboot_requests, []);
    install(0).await;
    let run = process.run().await;
    assert_eq!(
        (run.verdict(), run.rounds[0].holds[0].reason.as_str()),
        (Verdict::Pass, "etcd-updating")
    );
}
