//! The checker finds a product that has lost one of its defences. Each is taken away from outside.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{Method, Request};
use kube::client::Body;
use serde_json::{Value, json};
use upheaval::cli::simulation::SimulatedWorld;
use upheaval::cluster::objects::Collection;
use upheaval::cluster::{Api, ApiRequest, Connector};
use upheaval::config::{Probe, Webhook};
use upheaval::journal::{ProcessIdentity, ProgramEnd, ProgramOutcome};
use upheaval::sim::Simulator;
use upheaval::sim::request_failures::RequestFailures;
use upheaval::sim::setup::{Flavour, Scenario, Setup, WorkloadSeed};
use upheaval::supervisor::outside_world::{Endpoint, OutsideWorld};
use upheaval::supervisor::program::{Invocation, ProgramHost, UnstartedProgram};

use super::case::{Case, Loss};
use super::conductor::Tampering;
use super::evidence::items;
use super::incidents::{Blow, Cue};
use super::{judge, play};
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
        faults: RequestFailures::default(),
        ..Setup::new(Scenario::Healthy, 1)
    };
    let crash = Blow::Accident("master-0".to_owned(), Duration::from_secs(20));
    let incidents = vec![(Cue::Write("/apis/apps/".into(), Duration::ZERO), crash)];
    let (run_id, standby, pins_images) = (false, false, false);
    Case {
        drill,
        setup,
        doom: None,
        run_id,
        standby,
        pins_images,
        incidents,
        mishap: None,
        loss: None,
    }
}

fn broken_rules(tampering: Tampering) -> Vec<&'static str> {
    let case = case();
    let (truth, log) = play(&case, tampering);
    judge(&case, &truth, &log).violations.into_iter().map(|(rule, _)| rule).collect()
}

struct Tampered {
    sim: Simulator,
    admin: Api,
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
        patch
            .pointer_mut("/metadata")
            .and_then(Value::as_object_mut)
            .map(|it| it.remove("annotations"));
        body = patch.to_string().into_bytes().into();
    }
    client.send(Request::from_parts(head, body)).await
}

#[async_trait]
impl OutsideWorld for Tampered {
    async fn reconnect(
        &self,
        _: Option<String>,
    ) -> Result<upheaval::supervisor::outside_world::Connection, String> {
        unreachable!("no case has a `reset`")
    }

    fn api(&self) -> Arc<dyn Connector> {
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

    fn probe_endpoint(&self, probe: &Probe) -> Result<Endpoint, String> {
        SimulatedWorld(self.sim.clone()).probe_endpoint(probe)
    }

    fn webhook(&self, _: &Webhook) -> Result<Option<Endpoint>, String> {
        Ok(None)
    }

    fn program_host(&self) -> Arc<dyn ProgramHost> {
        let host = SimulatedWorld(self.sim.clone()).program_host();
        match self.forges_boot_ids {
            true => Arc::new(Forger { host, admin: self.admin.clone() }),
            false => host,
        }
    }
}

/// Its reboot command changes the Node's boot ID and its pods' containers, and reboots nothing.
struct Forger {
    host: Arc<dyn ProgramHost>,
    admin: Api,
}

#[async_trait]
impl ProgramHost for Forger {
    fn why_not_runnable(&self, _: &str, _: &std::path::Path) -> Option<String> {
        None
    }

    fn prepare(&self, invocation: Invocation) -> Result<UnstartedProgram, String> {
        let node = invocation.fault.unwrap().1.to_owned();
        let forge = |path: &str, status: Value| {
            let kind = "application/merge-patch+json";
            ApiRequest::with_body(
                Method::PATCH,
                &format!("{path}/status"),
                kind,
                &json!({"status": status}),
            )
        };
        let admin = self.admin.clone();
        let run = Box::pin(async move {
            let on_node = Collection::PODS.with_field("spec.nodeName", &node).list(<_>::default());
            for pod in items(&admin.call::<Value>(on_node).await.unwrap()["items"]) {
                let [namespace, name] =
                    ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
                let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
                admin
                    .call::<Value>(forge(&path, json!({"containerStatuses": null})))
                    .await
                    .unwrap();
            }
            let boot = json!({"nodeInfo": {"bootID": "forged"}});
            admin.call::<Value>(forge(&format!("/api/v1/nodes/{node}"), boot)).await.unwrap();
            ProgramOutcome::Succeeded.with_detail("ended with exit status: 0")
        });
        Ok(UnstartedProgram { process: self.host.prepare(invocation)?.process, run })
    }

    async fn wait_for(&self, process: &ProcessIdentity) -> ProgramEnd {
        self.host.wait_for(process).await
    }

    fn terminate(&self, _: &ProcessIdentity) {}

    async fn stop(&self, process: &ProcessIdentity, grace: std::time::Duration) {
        self.host.stop(process, grace).await
    }
}

#[test]
fn the_case_breaks_no_rule_by_itself() {
    assert_eq!(broken_rules(&|_, _| ()), [""; 0]);
}

#[test]
fn the_checker_finds_a_lifted_guard() {
    let broken =
        broken_rules(&|_, context| context.drill.faults[0].schedule.allow_quorum_loss = true);
    assert!(broken.contains(&"guard"), "{broken:?}");
}

#[test]
fn the_checker_finds_a_request_without_its_annotation() {
    let broken = broken_rules(&|sim, context| {
        context.world = Arc::new(Tampered {
            sim: sim.named(&context.nonce),
            admin: admin(sim),
            drops_annotations: true,
            forges_boot_ids: false,
        });
    });
    assert!(broken.contains(&"verdict"), "{broken:?}");
}

#[test]
fn the_checker_finds_a_reboot_confirmed_without_a_new_boot() {
    let broken = broken_rules(&|sim, context| {
        context.world = Arc::new(Tampered {
            sim: sim.named(&context.nonce),
            admin: admin(sim),
            drops_annotations: false,
            forges_boot_ids: true,
        });
    });
    assert!(broken.contains(&"proof"), "{broken:?}");
}

#[test]
fn the_checker_finds_a_loss_that_no_check_has_looked_for() {
    let case = Case { loss: Some(Loss::ConfigMap), ..case() };
    let broken = |tampering: Tampering| {
        let (truth, log) = play(&case, tampering);
        Vec::from_iter(judge(&case, &truth, &log).violations.into_iter().map(|(rule, _)| rule))
    };
    assert_eq!(broken(&|_, _| ()), [""; 0]);
    assert!(broken(&|_, context| context.drill.checks.clear()).contains(&"loss"));
}
