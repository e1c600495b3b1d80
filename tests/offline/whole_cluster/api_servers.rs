//! The guard and OpenShift's API servers, which are rolled while their nodes stay Ready.

use serde_json::json;
use upheaval::cluster::snapshot::{Snapshot, Source};
use upheaval::health::guard::GuardContext;
use upheaval::health::inventory;
use upheaval::platforms::kubeadm::MASTER_ROLE;
use upheaval::platforms::openshift::{
    API_SERVER_BUDGET, API_SERVER_PODS, ARBITER_ROLE, CLUSTER_OPERATORS,
};

use self::Server::*;
use crate::quorum::{condition, may_reboot, set};

#[derive(Clone, Copy, PartialEq)]
enum Server {
    Serving,
    Unready,
    /// Between two revisions, it has no pod.
    Absent,
    /// Its pod still says that it is ready, and its guard pod knows better.
    ShuttingDown,
}

/// A master for each server. Two masters have an arbiter.
fn openshift(servers: &[Server], is_rolling: bool) -> Snapshot {
    let node = |name: String, role: &str| {
        let status = json!({"conditions": [condition("Ready", true)], "nodeInfo": {"bootID": "b"}});
        json!({"metadata": {"name": name, "labels": {role: ""}}, "status": status})
    };
    let pod = |(index, server): (usize, &Server)| {
        (*server != Absent).then(|| {
            json!({
                "metadata": {"name": format!("kube-apiserver-master-{index}"), "labels": {"apiserver": "true"}},
                "spec": {"nodeName": format!("master-{index}")},
                "status": {"phase": "Running", "conditions": [condition("Ready", *server != Unready)]},
            })
        })
    };
    let healthy = servers.iter().filter(|server| **server == Serving).count();
    let budget = json!({"currentHealthy": healthy, "disruptionsAllowed": u8::from(healthy == servers.len())});
    let operator = json!({"conditions": [condition("Progressing", is_rolling)]});
    let masters = (0..servers.len()).map(|index| node(format!("master-{index}"), MASTER_ROLE));
    let arbiter = (servers.len() == 2).then(|| node("arbiter".to_owned(), ARBITER_ROLE));
    let mut snapshot = Snapshot::default();
    set(&mut snapshot, Source::nodes_with_role(MASTER_ROLE), masters);
    set(&mut snapshot, Source::nodes_with_role(ARBITER_ROLE), arbiter);
    set(&mut snapshot, API_SERVER_PODS.clone(), servers.iter().enumerate().filter_map(pod));
    set(&mut snapshot, API_SERVER_BUDGET.clone(), [json!({"status": budget})]);
    set(
        &mut snapshot,
        CLUSTER_OPERATORS.clone(),
        [json!({"metadata": {"name": "kube-apiserver"}, "status": operator})],
    );
    snapshot
}

/// Why master-0 may not go down, or "go".
fn answer(began: &[Server], now: &[Server], is_rolling: bool) -> String {
    let had = inventory::take_full_inventory(&openshift(began, false), true);
    let now = openshift(now, is_rolling);
    let hold = may_reboot(&now, &had, GuardContext::default(), now.node("master-0").unwrap()).err();
    assert!(hold.iter().all(|hold| hold.reason() == "master-down"));
    hold.map_or("go".to_owned(), |hold| hold.to_string())
}

#[test]
fn with_an_arbiter_no_master_goes_while_the_other_does_not_serve_or_may_be_rolled() {
    let whole = [Serving, Serving];
    assert_eq!(answer(&whole, &whole, false), "go");
    assert!(answer(&whole, &whole, true).contains("master-1 would be the only one left"));
    for (other, words) in
        [(Unready, "is not ready"), (Absent, "has no API server pod"), (ShuttingDown, "budget")]
    {
        let now = [Serving, other];
        for began in [whole, now] {
            let answer = answer(&began, &now, false);
            assert!(answer.contains(words), "{answer}");
        }
    }
}

#[test]
fn with_one_api_server_crash_looping_no_master_goes_while_another_is_rolled() {
    let crashing = [Serving, Serving, Unready];
    assert_eq!(answer(&[Serving; 3], &[Serving; 3], true), "go");
    assert_eq!(answer(&crashing, &crashing, false), "go");
    assert_ne!(answer(&crashing, &crashing, true), "go");
    for rolled in [Unready, Absent, ShuttingDown] {
        assert_ne!(answer(&crashing, &[Serving, rolled, Unready], false), "go");
    }
}
