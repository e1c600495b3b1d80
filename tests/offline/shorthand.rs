//! What the tests of whole drills keep saying.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::Value;
use sim_controls::Direction::{Rollback, Upgrade};
use sim_controls::{Direction, Sim};
use upheaval::cluster::{Api, ApiRequest};
use upheaval::journal::{CheckId, Phase, Run, Verdict};

use crate::harness::{Bench, Memory};

pub const QUICK: &str = "upgrade: {to: 4.20.2, settle: 20s, settleTimeout: 2m, timeout: 20m}\n";

pub const APP: &str = "upgrade: {settle: 5s, timeout: 3m, workloads: [{kind: Deployment, namespace: shop, name: api, images: {api: 'api:2'}}]}\n";

/// A client that no fault touches.
pub fn admin(sim: &Sim) -> Api {
    let sim = sim.clone();
    Api::new(Arc::new(move || sim.admin()))
}

/// A call by someone other than the drill.
pub async fn meddle(bench: &Bench, call: ApiRequest) -> Value {
    admin(&bench.sim).call(call).await.unwrap()
}

pub fn message(run: &Run, kind: CheckId) -> &str {
    &run.rounds
        .last()
        .unwrap()
        .check(&kind)
        .unwrap_or_else(|| panic!("no check {kind:?}: {}", run.verdict_reason()))
        .message
}

pub fn updated(run: &Run) -> u32 {
    run.current_round()
        .and_then(|round| round.progress.last())
        .map_or(0, |progress| progress.value.updated)
}

/// A whole drill on a healthy cluster.
pub async fn drilled(body: &str) -> (Bench, Arc<Run>) {
    let bench = Bench::new(body).await;
    let run = bench.start(&Memory::default()).run().await;
    (bench, run)
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn requests(sim: &Sim) -> Vec<Direction> {
    sim.truth().requests.iter().map(|request| request.direction).collect()
}

pub fn upgrading(run: &Run) -> bool {
    run.phase() == Phase::Upgrading
}

/// The names of what is left, Events and the namespace aside.
pub fn leftovers(sim: &Sim) -> Vec<String> {
    let left = sim.truth().leftovers.into_iter();
    left.filter(|it| it.kind != "Event" && it.kind != "Namespace").map(|it| it.name).collect()
}

#[track_caller]
pub fn assert_passed(run: &Run, sim: &Sim) {
    assert_eq!(run.verdict(), Verdict::Pass, "{}", run.verdict_reason());
    assert_eq!(requests(sim), [Upgrade, Rollback]);
    assert_eq!(leftovers(sim), [""; 0]);
}

/// `path` is an object's, or its status's.
pub async fn patch(bench: &Bench, path: &str, patch: Value) -> Value {
    meddle(
        bench,
        ApiRequest::with_body(Method::PATCH, path, "application/merge-patch+json", &patch),
    )
    .await
}

pub fn settling(run: &Run) -> bool {
    run.phase() == Phase::Settling
}

#[track_caller]
pub fn assert_ended(run: &Run, verdict: Verdict, words: &str) {
    assert!(
        run.verdict() == verdict && run.verdict_reason().contains(words),
        "{}: {}",
        run.verdict(),
        run.verdict_reason()
    );
}

pub const HALF_WAY: &str = "rollback: {at: 50%}\n";
pub const VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";
pub const OPERATORS: &str = "/apis/config.openshift.io/v1/clusteroperators";
pub const POOLS: &str = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools";
