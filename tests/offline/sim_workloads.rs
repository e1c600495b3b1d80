//! The simulated workload controllers behave as described.

use std::time::Duration;

use serde_json::{Value, json};
use sim_controls::{Direction, Sim};
use tokio::time::sleep;
use upheaval::sim::hooks::OutageCause;
use upheaval::sim::setup::{Flavour, Scenario, Setup, WorkloadSeed};

use crate::api_checks::{STRATEGIC, get, ok};
use crate::sim_world::{condition, converge};

const PODS: &str = "/api/v1/namespaces/default/pods";

async fn cluster(scenario: Scenario, kind: &str, strategy: &str) -> (Sim, String) {
    let seed = WorkloadSeed { kind: kind.into(), strategy: strategy.into(), ..Default::default() };
    let setup =
        Setup { flavour: Flavour::Kubeadm, workloads: vec![seed], ..Setup::new(scenario, 3) };
    let path = format!("/apis/apps/v1/namespaces/default/{}s/app", kind.to_lowercase());
    (Sim::start(setup).await, path)
}

async fn set_image(sim: &Sim, path: &str, image: &str) {
    let pod = json!({"containers": [{"name": "app", "image": image}]});
    ok(&sim.client(), STRATEGIC, path, json!({"spec": {"template": {"spec": pod}}})).await;
}

#[tokio::test(start_paused = true)]
async fn each_kind_rolls_out_and_back_and_only_recreate_takes_the_site_down() {
    for (kind, strategy) in [
        ("Deployment", "RollingUpdate"),
        ("Deployment", "Recreate"),
        ("StatefulSet", "RollingUpdate"),
        ("DaemonSet", "RollingUpdate"),
    ] {
        let (sim, path) = cluster(Scenario::Healthy, kind, strategy).await;
        set_image(&sim, &path, "app:2").await;
        assert!(!sim.truth().state.converged);
        assert!(converge(&sim).await.is_some(), "{kind}");
        set_image(&sim, &path, WorkloadSeed::FIRST_IMAGE).await;
        assert!(converge(&sim).await.is_some(), "{kind}");

        let truth = sim.truth();
        let directions: Vec<_> = truth.requests.iter().map(|request| request.direction).collect();
        assert_eq!(directions, [Direction::Upgrade, Direction::Rollback]);
        let causes: Vec<_> = truth.site_outages.into_iter().map(|outage| outage.cause).collect();
        assert_eq!(causes, vec![OutageCause::Rollout; if strategy == "Recreate" { 2 } else { 0 }]);
        assert_eq!(sim.refused_writes(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_image_that_cannot_be_pulled_stalls_within_the_limits_and_misses_the_deadline() {
    let (sim, path) = cluster(Scenario::Refused, "Deployment", "RollingUpdate").await;
    set_image(&sim, &path, "app:2").await;
    for (minutes, reason) in [(9, "ReplicaSetUpdated"), (2, "ProgressDeadlineExceeded")] {
        sleep(Duration::from_mins(minutes)).await;
        let deployment = get(&sim.admin(), &path).await;
        assert_eq!(condition(&deployment, "Progressing")["reason"], reason);
        let status = &deployment["status"];
        assert_eq!(json!([status["replicas"], status["availableReplicas"]]), json!([8, 5]));
    }
    assert!(get(&sim.admin(), PODS).await.to_string().contains("ImagePullBackOff"));
    set_image(&sim, &path, WorkloadSeed::FIRST_IMAGE).await;
    assert!(converge(&sim).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_stateful_set_stays_stuck_until_its_broken_pod_is_deleted() {
    let (sim, path) = cluster(Scenario::Healthy, "StatefulSet", "RollingUpdate").await;
    set_image(&sim, &path, "app:crash").await;
    sleep(Duration::from_mins(5)).await;
    set_image(&sim, &path, WorkloadSeed::FIRST_IMAGE).await;
    assert_eq!(converge(&sim).await, None);
    ok(&sim.client(), "DELETE", &format!("{PODS}/app-5"), Value::Null).await;
    assert!(converge(&sim).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn in_a_stuck_rollback_the_first_image_no_longer_runs() {
    let (sim, path) = cluster(Scenario::StuckRollback, "Deployment", "RollingUpdate").await;
    set_image(&sim, &path, "app:2").await;
    assert!(converge(&sim).await.is_some());
    set_image(&sim, &path, WorkloadSeed::FIRST_IMAGE).await;
    assert_eq!(converge(&sim).await, None);
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_a_dead_node_go_unready_and_are_replaced() {
    let (sim, path) = cluster(Scenario::DeadNode, "Deployment", "RollingUpdate").await;
    sim.power_cycle("worker-1", false);
    for (minutes, available) in [(1, 4), (7, 6)] {
        sleep(Duration::from_mins(minutes)).await;
        assert_eq!(get(&sim.admin(), &path).await["status"]["availableReplicas"], available);
    }
}
