//! The simulated OpenShift cluster behaves as described.

use std::time::Duration;

use serde_json::{Value, json};
use sim_controls::{Direction, Sim, Truth};
use tokio::time::{Instant, sleep};
use upheaval::sim::hooks::{OutageCause, RebootCause};
use upheaval::sim::setup::{Scenario, Setup, Topology};

use crate::api_checks::{MERGE, get, ok};

pub const VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";
pub const OPERATORS: &str = "/apis/config.openshift.io/v1/clusteroperators";
const PODS: &str = "/api/v1/namespaces/default/pods";

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub async fn request(sim: &Sim, update: Value) {
    ok(&sim.client(), MERGE, VERSION, json!({"spec": {"desiredUpdate": update}})).await;
}

/// Waits for the cluster to take up a request and converge, and returns the minutes that took.
pub async fn converge(sim: &Sim) -> Option<u64> {
    for minute in 1..=180 {
        sleep(Duration::from_mins(1)).await;
        if sim.truth().state.converged {
            return Some(minute);
        }
    }
    None
}

async fn start(scenario: Scenario, seed: u64) -> Sim {
    let sim = Sim::start(Setup::new(scenario, seed)).await;
    assert_eq!(sim.refused_writes(), [""; 0]);
    sim
}

async fn seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

async fn upgrade_and_turn_back(sim: &Sim, after: Duration) -> Option<u64> {
    let first = get(&sim.admin(), VERSION).await["status"]["desired"].clone();
    request(sim, json!({"version": "4.20.2", "image": ""})).await;
    sleep(after).await;
    request(sim, first).await;
    converge(sim).await
}

async fn node(sim: &Sim, name: &str) -> Value {
    get(&sim.admin(), &format!("/api/v1/nodes/{name}")).await
}

async fn reboot_pod(sim: &Sim, name: &str, boot_id: &Value, lifetime: i64) {
    let env = json!([
        {"name": "UPHEAVAL_BOOT_ID", "value": boot_id},
        {"name": "UPHEAVAL_EXPIRES", "value": (sim.now().as_second() + lifetime).to_string()},
        {"name": "UPHEAVAL_MODE", "value": "force"},
    ]);
    let pod = json!({
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "upheaval"}},
        "spec": {"nodeName": "master-1", "containers": [{"name": "reboot", "image": "sh", "env": env}]},
    });
    ok(&sim.client(), "POST", PODS, pod).await;
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_takes_over_an_hour_reboots_each_node_once_and_ends_with_the_workers() {
    for seed in 0..5 {
        let sim = start(Scenario::Healthy, seed).await;
        request(&sim, json!({"version": "4.20.2"})).await;
        let minutes = converge(&sim).await.unwrap();
        assert!((65..115).contains(&minutes), "seed {seed}: {minutes} minutes");
        let truth = sim.truth();
        assert_eq!(truth.state.release.unwrap(), "4.20.2");
        assert_eq!((truth.reboots.len(), truth.api_outages.len()), (6, 3));
        assert_eq!((truth.quorum_losses, truth.site_outages), (vec![], vec![]));

        let history = &get(&sim.admin(), VERSION).await["status"]["history"];
        let workers = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools/worker";
        let workers = get(&sim.admin(), workers).await;
        let pool_done = condition(&workers, "Updated")["lastTransitionTime"].as_str();
        assert!(history[0]["completionTime"].as_str() < pool_done, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_topology_comes_back_from_a_rollback_at_any_point() {
    let shapes = [(1, false, 0), (2, false, 0), (2, true, 1), (3, false, 0), (5, false, 7)];
    for (masters, arbiter, workers) in shapes {
        for minute in [1, 20, 45, 72, 130] {
            let topology = Topology { masters, arbiter, workers };
            let sim = Sim::start(Setup { topology, ..Setup::new(Scenario::Healthy, minute) }).await;
            let minutes = upgrade_and_turn_back(&sim, Duration::from_mins(minute)).await;
            assert!(minutes.is_some_and(|m| m < 140), "{topology:?} at {minute}: {minutes:?}");
            let truth = sim.truth();
            assert_eq!(truth.state.release.unwrap(), "4.20.1");
            let directions: Vec<_> = truth.requests.iter().map(|r| r.direction).collect();
            assert_eq!(directions, [Direction::Upgrade, Direction::Rollback]);
            let spares_one = masters > 2 || arbiter;
            assert_eq!(truth.quorum_losses.is_empty(), spares_one || truth.reboots.is_empty());
            assert_eq!(sim.refused_writes(), [""; 0]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stuck_rollback_names_its_operator() {
    let sim = start(Scenario::StuckRollback, 1).await;
    assert_eq!(upgrade_and_turn_back(&sim, Duration::from_mins(5)).await, None);
    let version = get(&sim.admin(), VERSION).await;
    assert_eq!(
        condition(&version, "Failing")["message"],
        "Cluster operator kube-apiserver is degraded"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_lasts_until_the_request_is_withdrawn() {
    let sim = start(Scenario::Refused, 1).await;
    for (update, accepted) in
        [(json!({"version": "4.20.2", "force": true}), "False"), (Value::Null, "True")]
    {
        request(&sim, update).await;
        seconds(10).await;
        assert_eq!(
            condition(&get(&sim.admin(), VERSION).await, "ReleaseAccepted")["status"],
            accepted
        );
    }
    assert_eq!(sim.truth().requests[1].direction, Direction::Withdrawal);
}

#[tokio::test(start_paused = true)]
async fn a_reboot_pod_fires_only_in_its_boot_in_time_and_undeleted() {
    let sim = start(Scenario::Healthy, 1).await;
    let boot_id = node(&sim, "master-1").await["status"]["nodeInfo"]["bootID"].clone();
    reboot_pod(&sim, "boot-id", &json!("another"), 60).await;
    reboot_pod(&sim, "expired", &boot_id, 0).await;
    reboot_pod(&sim, "deleted", &boot_id, 60).await;
    ok(&sim.client(), "DELETE", &format!("{PODS}/deleted"), json!({"gracePeriodSeconds": 0})).await;
    seconds(30).await;
    for name in ["boot-id", "expired"] {
        let pod = get(&sim.admin(), &format!("{PODS}/{name}")).await;
        let end = &pod["status"]["containerStatuses"][0]["state"]["terminated"];
        assert_eq!(
            json!([end["exitCode"], end["message"]]),
            json!([3, format!("refused: {name}")])
        );
    }
    assert_eq!(sim.truth().reboots, []);

    reboot_pod(&sim, "good", &boot_id, 60).await;
    seconds(300).await;
    let reboots = sim.truth().reboots;
    assert_eq!(
        (reboots.len(), reboots[0].cause, reboots[0].graceful),
        (1, RebootCause::Pod, false)
    );
    let after = &node(&sim, "master-1").await["status"]["nodeInfo"]["bootID"];
    assert_eq!(*after, json!(reboots[0].boot_id_after));
    assert_ne!(*after, boot_id);
}

#[tokio::test(start_paused = true)]
async fn the_signals_of_a_dead_master_arrive_late_and_in_turn() {
    let sim = start(Scenario::DeadNode, 1).await;
    let signals = async || {
        let admin = sim.admin();
        let budget =
            "/apis/policy/v1/namespaces/openshift-etcd/poddisruptionbudgets/etcd-guard-pdb";
        json!([
            condition(&node(&sim, "master-0").await, "Ready")["status"],
            get(&admin, budget).await["status"]["disruptionsAllowed"],
            condition(&get(&admin, &format!("{OPERATORS}/etcd")).await, "Degraded")["status"],
        ])
    };
    sim.power_cycle("master-0", false);
    seconds(39).await;
    assert_eq!(signals().await, json!(["True", 1, "False"]));
    seconds(22).await;
    assert_eq!(signals().await, json!(["Unknown", 0, "False"]));
    let etcd = get(&sim.admin(), "/apis/operator.openshift.io/v1/etcds/cluster").await;
    assert_eq!(condition(&etcd, "EtcdMembersDegraded")["status"], "True");
    seconds(600).await;
    assert_eq!(signals().await, json!(["Unknown", 0, "True"]));
}

#[tokio::test(start_paused = true)]
async fn a_second_master_down_takes_the_api_away_and_is_on_record() {
    let sim = start(Scenario::Healthy, 1).await;
    let crashed = sim.now();
    sim.accident("master-0", Duration::from_hours(1));
    seconds(10).await;
    sim.power_cycle("worker-0", false);
    sim.power_cycle("master-1", false);
    seconds(20).await;
    let answers = async || {
        let client = sim.client();
        tokio::time::timeout(Duration::from_secs(5), client.apiserver_version()).await.is_ok()
    };
    assert!(!answers().await);
    seconds(200).await;
    assert!(answers().await);

    let truth = sim.truth();
    let needed: Vec<_> = truth.reboot_requests.iter().map(|r| r.needed_since).collect();
    assert_eq!(needed, [None, Some(crashed)]);
    assert_eq!(truth.reboot_requests[1].unfinished, ["worker-0"]);
    let [loss] = &truth.quorum_losses[..] else { panic!("{:?}", truth.quorum_losses) };
    let cause = OutageCause::Reboot { node: "master-1".into(), cause: RebootCause::Command };
    assert_eq!((&loss.cause, loss.to.is_some()), (&cause, true));
}

#[test]
fn one_seed_gives_one_history() {
    async fn history(seed: u64) -> (Truth, Value, Duration) {
        let began = Instant::now();
        let sim = Sim::start(Setup::new(Scenario::FlakyApi, seed)).await;
        sim.accident("worker-0", Duration::from_mins(2));
        ok(&sim.admin(), MERGE, VERSION, json!({"spec": {"desiredUpdate": {"version": "4.20.2"}}}))
            .await;
        converge(&sim).await.unwrap();
        (sim.truth(), get(&sim.admin(), "/api/v1/pods").await, began.elapsed())
    }
    let run = |seed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(history(seed))
    };
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}
