//! The privileged pod by which a fault runs a script on its node.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::effect::{Effect, Write};
use crate::objects::{Collection, Permission, our_metadata};
use crate::platforms::{self, PlatformApi};
use crate::snapshot::Source;
use crate::state::FaultIntent;

pub const DEFAULT_IMAGE: &str = "docker.io/library/busybox:1.37.0";

/// A fault that has been cleared to start.
#[derive(Clone, Copy)]
pub struct FaultOrder<'a> {
    pub intent: &'a FaultIntent,
    /// The image for its pod, if it has one.
    pub image: &'a str,
    /// From this time on, by the API server's clock, it must not start.
    pub expires: Timestamp,
    pub start_timeout: Duration,
}

#[derive(Clone, Copy)]
pub struct NodePodSettings<'a> {
    pub namespace: &'a str,
    /// By default one that the node already has, since a pull may not work in mid-upgrade.
    pub image: Option<&'a str>,
}

impl NodePodSettings<'_> {
    pub fn permissions(self, platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let own = [
            Permission::to(&["get"], Collection::NAMESPACES.named(self.namespace)),
            Permission::to(&["create", "delete"], Collection::PODS.within(self.namespace)),
        ];
        let images =
            platform.filter(|_| self.image.is_none()).map(|it| it.details().node_pods.0.clone());
        own.into_iter().chain(images.map(|pods| Permission::to(&["list"], pods))).collect()
    }

    /// Values reach the script as environment variables, so none can become code. The script must do
    /// nothing unless the node has `UPHEAVAL_BOOT_ID`, and the time is before `UPHEAVAL_EXPIRES`.
    pub fn create(self, container: &str, script: &str, order: FaultOrder) -> Effect {
        let FaultOrder { intent, image, expires, .. } = order;
        let variable = |name: &str, value: String| json!({"name": name, "value": value});
        let name = intent.pod.clone().unwrap_or_default();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": our_metadata(&name),
            "spec": {
                "nodeName": intent.node,
                "restartPolicy": "Never",
                "hostPID": true,
                "hostNetwork": true,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 0,
                "tolerations": [{"operator": "Exists"}],
                "containers": [{
                    "name": container,
                    "image": image,
                    "imagePullPolicy": "IfNotPresent",
                    "command": ["/bin/sh", "-c", script],
                    "env": [
                        variable("UPHEAVAL_BOOT_ID", intent.boot_id.clone()),
                        variable("UPHEAVAL_EXPIRES", expires.as_second().to_string()),
                        variable("UPHEAVAL_MODE", intent.mode.clone()),
                    ],
                    "securityContext": {"privileged": true, "runAsUser": 0},
                }],
            },
        });
        let source = Source::fault_pods(self.namespace);
        Effect::Write(Box::new(Write::Create { source, name, body }))
    }
}

/// What to do about the API server's `refusal` of such a pod. Admission gives its reason only as text.
pub fn remedy(fault_key: &str, namespace: &str, refusal: &str) -> String {
    let mut of_platforms = platforms::apis().map(|api| api.details().privileged_pod_remedy);
    if refusal.contains("PodSecurity") {
        format!(
            "run `kubectl label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce=privileged`"
        )
    } else if let Some((_, remedy)) = of_platforms.find(|(sign, _)| refusal.contains(sign)) {
        remedy.to_owned()
    } else if refusal.contains("cannot create resource") {
        format!("let the drill create and delete pods in {namespace}, as the roles in deploy/ do")
    } else {
        format!("exempt namespace {namespace} from that rule, or use `{fault_key}.command`")
    }
}
