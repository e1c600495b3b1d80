//! What admission, other people and our own trouble do to a drill, and who is blamed for it.

use serde_json::json;
use sim_controls::{Direction, Mishap};
use tokio::time::sleep;
use upheaval::cluster::objects::Collection;
use upheaval::journal::{CheckId, OutageCause, Verdict};
use upheaval::sim::setup::WorkloadSeed;

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

const TWO: &str = "upgrade: {settle: 5s, workloads: [
  {kind: Deployment, namespace: shop, name: api, images: {api: 'api:2'}},
  {kind: Deployment, namespace: shop, name: web, images: {web: 'web:2'}}]}
rollback: {at: 100%}\n";
const API: &str = "/apis/apps/v1/namespaces/shop/deployments/api";

fn image_of(bench: &Bench, name: &str) -> serde_json::Value {
    bench.sim.truth().state.images[&format!("Deployment/shop/{name}")][name].clone()
}

#[tokio::test(start_paused = true)]
async fn images_that_a_webhook_pins_are_still_ours_even_after_a_restart() {
    let bench = Bench::new(&format!("{APP}{HALF_WAY}")).await;
    bench.sim.pin_images();
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    drop(process);
    patch(&bench, API, json!({"spec": {"replicas": 8}})).await;
    let run = bench.start_with(&Memory::default(), |_| ()).run().await;
    assert_eq!(requests(&bench.sim), [Direction::Upgrade, Direction::Rollback]);
    assert_eq!(
        (image_of(&bench, "api"), leftovers(&bench.sim)),
        (WorkloadSeed::FIRST_IMAGE.into(), vec![])
    );
    assert!(
        run.rounds[0].notes.iter().any(|note| note.contains("original@sha256:")),
        "{}",
        run.verdict_reason()
    );
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_is_lost_or_changed_keeps_no_other_from_its_rollback() {
    for (mishap, words) in [
        (Some(Mishap::DeleteWorkload("api".into())), "api was deleted"),
        (Some(Mishap::RecreateWorkload("api".into())), "api was deleted"),
        (Some(Mishap::PauseWorkload("api".into())), "paused Deployment"),
        (None, "to api:theirs; it is left as it is"),
    ] {
        let bench = Bench::new(TWO).await;
        let process = bench.start(&Memory::default());
        process.until(|_| image_of(&bench, "web") == "web:2").await;
        let theirs = json!({"spec": {"template": {"spec": {"containers": [{"name": "api", "image": "api:theirs"}]}}}});
        match mishap {
            Some(mishap) => bench.sim.cause(&mishap),
            None => drop(patch(&bench, API, theirs).await),
        }
        assert_ended(&*process.run().await, Verdict::Fail, words);
        assert_eq!(image_of(&bench, "web"), WorkloadSeed::FIRST_IMAGE);
        assert!(!format!("{:?}", bench.sim.truth().state.images).contains(":2"));
        assert_eq!(leftovers(&bench.sim), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_was_changed_and_changed_back_while_nobody_watched_is_noticed() {
    let image = |image| json!({"spec": {"template": {"spec": {"containers": [{"name": "api", "image": image}]}}}});
    for (head, path) in [(APP, API), (QUICK, VERSION)] {
        let body = format!("{head}rollback: {{at: 100%}}");
        let bench = Bench::with(&body, |setup| setup.releases.push("4.20.3".into())).await;
        let folder = Memory::default();
        let process = bench.start(&folder);
        process.until(upgrading).await;
        drop(process);
        let release = bench.sim.truth().state.desired_update;
        let changes = match path {
            API => [image("api:3"), image("api:2")],
            _ => [json!({"version": "4.20.3", "image": ""}), release].map(|mut update| {
                update["force"] = true.into();
                json!({"spec": {"desiredUpdate": update}})
            }),
        };
        for change in changes {
            patch(&bench, path, change).await;
            sleep(seconds(2)).await;
        }
        let run = bench.start(&folder).run().await;
        assert_ended(&run, Verdict::Fail, "changed");
        assert_eq!(requests(&bench.sim), [Direction::Upgrade, Direction::Rollback]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_image_is_handed_back_to_the_field_manager_that_had_it() {
    let bench = Bench::new(&format!("{APP}{HALF_WAY}repeat: {{times: 2, pause: 0s}}")).await;
    let owners = async || {
        let mut api = meddle(&bench, Collection::DEPLOYMENTS.within("shop").get("api")).await;
        api["metadata"]["managedFields"].take()
    };
    let before = owners().await;
    assert!(before.to_string().contains("f:image"));
    assert_ended(&*bench.start(&Memory::default()).run().await, Verdict::Pass, "");
    assert_eq!(owners().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_denial_or_a_rate_limit_is_no_outage_and_holds_a_rollback_no_longer_than_it_lasts() {
    for code in [401, 403, 429] {
        let body =
            format!("{APP}{HALF_WAY}probes: [{{name: kube-api-new-connections, budget: 1m}}]");
        let bench = Bench::new(&body).await;
        let process = bench.start(&Memory::default());
        process.until(upgrading).await;
        bench.sim.deny(code);
        let half_way = |it: &sim_controls::Moment| {
            it.versions.values().filter(|it| *it == "api:2").count() >= 3
        };
        process.until(|_| bench.sim.truth().moments.iter().any(half_way)).await;
        bench.sim.allow();
        let allowed = bench.sim.now();
        let run = process.run().await;
        let late = bench.sim.truth().requests[1].at.duration_since(allowed);
        assert!(late.as_secs() < 5, "{code}: the rollback was {late:#} late");
        let round = &run.rounds[0];
        assert!(
            !round.outages.is_empty()
                && round.outages.iter().all(|it| it.cause == OutageCause::OurSide)
        );
        assert!(
            message(&run, CheckId::Budget("kube-api-new-connections".into()))
                .contains("down for 0s")
        );
    }
}
