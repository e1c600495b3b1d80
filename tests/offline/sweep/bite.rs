//! The checker finds a product that has lost one of its defences. Each is taken away from outside.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::{Method, Request};
use kube::client::Body;
use serde_json::{Value, json};
use upheaval::{
    cli::simulation::SimulatedWorld,
    cluster::{
        Call, Connect, command,
        world::{Endpoint, RebootCommand, World},
    },
    config::{HttpProbe, Notify},
    sim::{Faults, Flavour, Scenario, Setup, Sim, WorkloadSeed},
};

use super::{
    case::{Blow, Case, Cue},
    conductor::Tampering,
    judge, play,
};
use crate::shorthand::admin;

/// Passes unless it is tampered with. A master crashes just before the first reboot falls due.
fn case() -> Case {
    let workload = json!({
        "kind": "Deployment", "namespace": "default", "name": "app",
        "images": {"app": "registry.example/app:new"},
    });
    let drill = json!({
        "name": "bite",
        "upgrade": {"workloads": [workload], "settle": "5s"},
        "rollback": {"at": "100%"},
        "reboots": {"delay": "10s", "max": 1, "recoveryTimeout": "100s", "command": ["bmc", "{node}"]},
    });
    let setup = Setup {
        pace: 0.1,
        pod_start: 100.0..150.0,
        flavour: Flavour::Kubeadm,
        workloads: vec![WorkloadSeed::default()],
        faults: Faults::default(),
        ..Setup::new(Scenario::Healthy, 1)
    };
    let crash = Blow::Accident("master-0".to_owned(), Duration::from_secs(20));
    let incidents = vec![(Cue::Write("/apis/apps/", Duration::ZERO), crash)];
    Case { drill, setup, doom: None, run_id: false, standby: false, incidents, mishap: None }
}

fn broken_rules(tampering: Tampering) -> Vec<&'static str> {
    let case = case();
    let (truth, log) = play(&case, tampering);
    judge(&case, &truth, &log).violations.into_iter().map(|(rule, _)| rule).collect()
}

struct Tampered {
    sim: Sim,
    /// Takes the annotations out of every patch.
    drops_annotations: bool,
    /// In place of a reboot, gives the Node another boot ID.
    forges_boot_ids: bool,
}

async fn without_annotations(
    client: kube::Client,
    request: Request<Body>,
) -> kube::Result<http::Response<Body>> {
    let (head, mut body) = request.into_parts();
    if head.method == Method::PATCH {
        let mut patch: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap();
        patch["metadata"].as_object_mut().unwrap().remove("annotations");
        body = patch.to_string().into_bytes().into();
    }
    client.send(Request::from_parts(head, body)).await
}

impl World for Tampered {
    fn api(&self) -> Arc<dyn Connect> {
        let (sim, drops_annotations) = (self.sim.clone(), self.drops_annotations);
        Arc::new(move || {
            let client = sim.client();
            if !drops_annotations {
                return client;
            }
            let layer = tower::service_fn(move |it| without_annotations(client.clone(), it));
            kube::Client::new(layer, "default")
        })
    }

    fn site(&self, probe: &HttpProbe) -> Result<Endpoint, String> {
        SimulatedWorld(self.sim.clone()).site(probe)
    }

    fn webhook(&self, _: &Notify) -> Result<Option<Endpoint>, String> {
        Ok(None)
    }

    fn check_command(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn reboot<'a>(
        &'a self,
        order: RebootCommand<'a>,
    ) -> BoxFuture<'a, Result<command::Ended, String>> {
        Box::pin(async move {
            if !self.forges_boot_ids {
                return SimulatedWorld(self.sim.clone()).reboot(order).await;
            }
            let path = format!("/api/v1/nodes/{}/status", order.node);
            let forgery = json!({"status": {"nodeInfo": {"bootID": "forged"}}});
            let call =
                Call::with_body(Method::PATCH, path, "application/merge-patch+json", &forgery);
            admin(&self.sim).call::<Value>(call).await.unwrap();
            Ok(command::Ended { status: "exit status: 0".to_owned(), output: String::new() })
        })
    }
}

#[test]
fn the_case_breaks_no_rule_by_itself() {
    assert_eq!(broken_rules(&|_, _| ()), [""; 0]);
}

#[test]
fn the_checker_finds_a_lifted_guard() {
    let broken =
        broken_rules(&|_, launch| launch.drill.reboots.as_mut().unwrap().allow_quorum_loss = true);
    assert!(broken.contains(&"guard"), "{broken:?}");
}

#[test]
fn the_checker_finds_a_request_without_its_annotation() {
    let broken = broken_rules(&|sim, launch| {
        launch.world = Arc::new(Tampered {
            sim: sim.clone(),
            drops_annotations: true,
            forges_boot_ids: false,
        });
    });
    assert!(broken.contains(&"verdict"), "{broken:?}");
}

#[test]
fn the_checker_finds_a_reboot_confirmed_without_a_new_boot() {
    let broken = broken_rules(&|sim, launch| {
        launch.world = Arc::new(Tampered {
            sim: sim.clone(),
            drops_annotations: false,
            forges_boot_ids: true,
        });
    });
    assert!(broken.contains(&"proof"), "{broken:?}");
}
