//! The API calls around a fault's pod, other than its creation.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use crate::cluster::effect::{Effect, Write};
use crate::cluster::objects::{Collection, Pod};
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Api, ApiError, ApiResult, read, retry_for};
use crate::faults::node_pod::{DEFAULT_IMAGE, FaultStartOrder, NodePodSettings};
use crate::faults::{ConfiguredFault, node_pod};
use crate::journal::FaultIntent;
use crate::platforms::{self, PlatformApi};

/// The image for a fault's pod: the drill's own, or else one that the platform has on the node.
pub async fn find_image(
    api: &Api,
    pod: NodePodSettings<'_>,
    platform: Option<&dyn PlatformApi>,
    node: &str,
) -> ApiResult<String> {
    let (None, Some(platform)) = (pod.image, platform) else {
        return Ok(pod.image.unwrap_or(DEFAULT_IMAGE).to_owned());
    };
    let (pods, container) = &platform.details().node_pods;
    let pods: Vec<Pod> =
        read::list_all(api, &pods.clone().with_field("spec.nodeName", node)).await?;
    let image = pods.iter().find_map(|pod| pod.summary.images.get(*container));
    Ok(image.map_or(DEFAULT_IMAGE, String::as_str).to_owned())
}

pub async fn delete(api: &Api, namespace: &str, name: &str) -> ApiResult<()> {
    api.call_if_exists(Collection::PODS.within(namespace).delete(name)).await.map(drop)
}

/// Dry-runs the creation of the fault's pod. If the server refuses, returns why and the fix.
pub async fn dry_run(
    api: &Api,
    fault: &ConfiguredFault,
    platform: Option<&dyn PlatformApi>,
    node: &str,
    retry_limit: Duration,
) -> ApiResult<Option<String>> {
    let Some(pod) = fault.node_pod() else { return Ok(None) };
    let name = fault.kind.name;
    let image = &match retry_for(retry_limit, || find_image(api, pod, platform, node)).await {
        Err(error) if error.is_denial() => DEFAULT_IMAGE.to_owned(),
        image => image?,
    };
    // With this boot ID and expiry, the pod would do nothing even if the server ignored `dryRun`.
    let intent = &FaultIntent {
        node: node.to_owned(),
        kind: name.to_owned(),
        mode: fault.first_mode().to_owned(),
        boot_id: "none".to_owned(),
        pod: Some("upheaval-rehearsal".to_owned()),
        ..FaultIntent::default()
    };
    let expires = Timestamp::UNIX_EPOCH;
    let snapshot = &Snapshot::default();
    let order = FaultStartOrder { intent, image, expires, schedule: &fault.schedule, snapshot };
    let Effect::Write(write) = fault.action.start_effect(order) else { return Ok(None) };
    let Write::Create { source, body, .. } = *write else { return Ok(None) };
    let request = source.collection.create_dry_run(&body);
    let started = Instant::now();
    let create = || api.call::<IgnoredAny>(request.clone());
    loop {
        let refusal = match retry_for(retry_limit, create).await {
            Ok(_) => return Ok(None),
            Err(ApiError::Status { code: 400..500, message, .. }) => message,
            Err(error) => return Err(error),
        };
        // A new namespace gets its service account and platform annotations after a short delay.
        let of_platforms = platforms::apis().map(|api| api.details().namespace_not_ready);
        let mut not_ready = of_platforms.chain(["service account", "serviceaccount \"default\""]);
        if !not_ready.any(|words| refusal.contains(words)) || started.elapsed() > retry_limit {
            let remedy = node_pod::describe_admission_fix(pod.namespace, &refusal);
            return Ok(Some(format!("the {name} pod would be refused ({refusal}): {remedy}")));
        }
        sleep(Duration::from_millis(250)).await;
    }
}
