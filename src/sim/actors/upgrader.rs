//! What Helm, a command and an operator do to the seeded workloads.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::health::seeded_workloads;
use super::world::World;
use crate::sim::json::ObjectJsonExt;
use crate::sim::kinds::Kind;
use crate::sim::setup::{UpgraderKind, WorkloadSeed};

/// The name of the one object of kind `StandIn`.
pub const STAND_IN: &str = "main";

pub async fn create_objects(world: &World) {
    if world.setup.serves_kind(Kind::StandIn) {
        let spec = json!({"image": WorkloadSeed::FIRST_IMAGE});
        world.create(Kind::StandIn, json!({"metadata": {"name": STAND_IN}, "spec": spec})).await;
    }
    write_helm_revision(world, 1, "deployed").await;
}

/// Writes the Secret in which Helm keeps a revision. Does nothing if there is no Helm release.
pub async fn write_helm_revision(world: &World, revision: u32, status: &str) {
    let kind = world.setup.upgrader_kind();
    let Some(UpgraderKind::Helm { namespace, release }) = kind else { return };
    let labels = json!({"owner": "helm", "name": release, "status": status, "version": revision.to_string()});
    // Ten names in turn bound the history, as Helm's own limit does.
    let name = format!("sh.helm.release.v1.{release}.v{}", revision % 10);
    let secret = json!({"metadata": {"namespace": namespace, "name": name, "labels": labels}});
    world.merge_or_create(Kind::Secret, secret).await;
}

pub fn set_image(workload: &mut Value, image: &str) {
    let containers = workload.path_mut(&["spec", "template", "spec", "containers"]);
    for container in containers.as_array_mut().into_iter().flatten() {
        container.put("image", image);
    }
}

/// Gives the image to one workload after another.
pub async fn set_each_image(world: &World, image: &str, pause: Duration) {
    for (kind, _, workload) in Vec::from_iter(seeded_workloads(world)) {
        world.update(kind, &workload, |workload| set_image(workload, image)).await;
        sleep(pause).await;
    }
}

pub async fn run_operator(world: Arc<World>) {
    let mut wakeup = world.wakeup(&[], &[Kind::StandIn]);
    loop {
        if let Some(object) = world.get_unscoped(Kind::StandIn, STAND_IN) {
            set_each_image(&world, object["spec"]["image"].text(), Duration::ZERO).await;
        }
        wakeup.wait().await;
    }
}
