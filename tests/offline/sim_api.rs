//! The simulated API: the checks that a real server passes too, and its faults.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use http::Request;
use kube::Client;
use serde_json::{Value, json};
use sim_controls::Sim;
use tokio::time::{sleep, timeout};
use upheaval::sim::hooks::OutageCause;
use upheaval::sim::request_failures::RequestFailure;
use upheaval::sim::setup::{Flavour, Scenario, Setup};

use crate::api_checks::{self, call, get, ok};

const PROBE: &str = "/api/v1/namespaces/default";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const HOUR: Duration = Duration::from_hours(1);

async fn healthy() -> Sim {
    Sim::start(Setup::new(Scenario::Healthy, 1)).await
}

/// The status code, or how the request failed.
async fn attempt(client: &Client, request: http::request::Builder, body: &str) -> String {
    match timeout(HOUR, client.send(request.body(Vec::from(body).into()).unwrap())).await {
        Ok(Ok(response)) => response.status().as_str().into(),
        Ok(Err(_)) => "reset".into(),
        Err(_) => "silent".into(),
    }
}

async fn probe(client: &Client) -> String {
    attempt(client, Request::get(PROBE), "").await
}

#[tokio::test(start_paused = true)]
async fn it_passes_the_checks_that_a_real_server_passes() {
    api_checks::all(&healthy().await.client()).await;
}

#[tokio::test(start_paused = true)]
async fn a_silent_outage_kills_old_connections_and_watches_for_good() {
    let sim = healthy().await;
    let client = sim.client();
    let watch = Request::get(format!("{MAPS}?watch=true&timeoutSeconds=30")).body(vec![]).unwrap();
    let mut events = Box::pin(client.request_stream(watch).await.unwrap().lines());
    assert_eq!(probe(&client).await, "200");
    sim.outage(Duration::from_secs(5), true);
    sleep(Duration::from_secs(6)).await;

    assert_eq!(
        attempt(&client, Request::get(PROBE).header("connection", "close"), "").await,
        "200"
    );
    assert_eq!(probe(&client).await, "silent");
    assert!(timeout(HOUR, events.next()).await.is_err());
    assert_eq!(probe(&sim.client()).await, "200");
    assert_eq!(sim.truth().api_outages[0].cause, OutageCause::Injected);
}

#[tokio::test(start_paused = true)]
async fn only_a_lost_reply_or_a_late_write_takes_effect() {
    for (fault, seen, stored) in [
        (RequestFailure::Reset, "reset", false),
        (RequestFailure::Silence, "silent", false),
        (RequestFailure::Throttle, "429", false),
        (RequestFailure::LostReply, "reset", true),
        (RequestFailure::LateWrite, "silent", true),
    ] {
        let sim = healthy().await;
        sim.fail_next(fault, "create", "configmaps");
        let body = r#"{"metadata": {"name": "a"}}"#;
        assert_eq!(attempt(&sim.client(), Request::post(MAPS), body).await, seen, "{fault:?}");
        let truth = sim.truth();
        assert_eq!(
            [truth.writes.len(), truth.leftovers.len()],
            [usize::from(stored); 2],
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn expired_credentials_need_a_new_client_and_a_denial_outlasts_one() {
    let sim = healthy().await;
    let old = sim.client();
    sim.expire_credentials();
    assert_eq!([probe(&old).await, probe(&sim.client()).await], ["401", "200"]);
    sim.deny(403);
    assert_eq!(probe(&sim.client()).await, "403");
    sim.allow();
    assert_eq!(probe(&sim.client()).await, "200");
}

#[tokio::test(start_paused = true)]
async fn a_stale_replica_answers_reads_at_version_zero_until_it_catches_up() {
    let sim = healthy().await;
    let client = sim.client();
    let count = async |query: &str| {
        get(&client, &format!("{MAPS}{query}")).await["items"].as_array().unwrap().len()
    };
    sim.stale_replica(Duration::from_secs(10));
    ok(&client, "POST", MAPS, json!({"metadata": {"name": "a"}})).await;
    assert_eq!([count("?resourceVersion=0").await, count("").await], [0, 1]);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(count("?resourceVersion=0").await, 1);
}

#[tokio::test(start_paused = true)]
async fn events_expire_after_an_hour() {
    let sim = healthy().await;
    let events = "/api/v1/namespaces/default/events";
    ok(&sim.client(), "POST", events, json!({"metadata": {"generateName": "a."}})).await;
    assert_ne!(get(&sim.client(), events).await["items"], json!([]));
    sleep(HOUR).await;
    assert_eq!(get(&sim.client(), events).await["items"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn kubeadm_has_etcd_pods_and_no_openshift_apis() {
    let sim =
        Sim::start(Setup { flavour: Flavour::Kubeadm, ..Setup::new(Scenario::Healthy, 1) }).await;
    let versions = "/apis/config.openshift.io/v1/clusterversions";
    assert_eq!(call(&sim.client(), "GET", versions, Value::Null).await.0, 404);
    let etcd = get(&sim.client(), "/api/v1/pods?labelSelector=component%3Detcd").await;
    assert_eq!(etcd["items"].as_array().unwrap().len(), 3);
}
