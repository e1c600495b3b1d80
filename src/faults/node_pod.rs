//! The privileged pod by which a fault runs a script on its node.

use jiff::Timestamp;
use serde_json::json;

use super::FaultTimingSettings;
use crate::cluster::effect::{Effect, Write};
use crate::cluster::objects::{
    Collection, LOOK_LABEL, OWN_NAMESPACE, Permission, Pod, our_metadata,
};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::journal::FaultIntent;
use crate::platforms::{self, PlatformApi};

pub const DEFAULT_IMAGE: &str = "docker.io/library/busybox:1.37.0";
/// A dry run reads no node, and the server refuses an owner without a UID.
const UID_FOR_A_DRY_RUN: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy)]
pub struct FaultStartOrder<'a> {
    pub intent: &'a FaultIntent,
    /// The image for its pod, if it has one.
    pub image: &'a str,
    /// From this time on, by the API server's clock, it must not start.
    pub expires: Timestamp,
    pub schedule: &'a FaultTimingSettings,
    /// What the guard decided on.
    pub snapshot: &'a Snapshot,
}

/// The default of a fault's `namespace`.
pub fn own_namespace() -> String {
    OWN_NAMESPACE.to_owned()
}

#[derive(Clone, Copy)]
pub struct NodePodSettings<'a> {
    pub namespace: &'a str,
    /// By default one that the node already has, since a pull may not work in mid-upgrade.
    pub image: Option<&'a str>,
    /// Whether its termination message is the fault's proof. Such a pod is stopped, and deleted only later.
    pub reports: bool,
}

impl NodePodSettings<'_> {
    pub fn permissions(self, platform: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let verbs: &[_] =
            if self.reports { &["create", "patch", "delete"] } else { &["create", "delete"] };
        let own = [
            Permission::new(&["get"], Collection::NAMESPACES.named(self.namespace)),
            Permission::new(verbs, Collection::PODS.within(self.namespace)),
        ];
        let images =
            platform.filter(|_| self.image.is_none()).map(|api| api.details().node_pods.0.clone());
        own.into_iter().chain(images.map(|pods| Permission::new(&["list"], pods))).collect()
    }

    /// Values reach the script as environment variables, so none can become code. The script must do
    /// nothing unless the node has `UPHEAVAL_BOOT_ID`, and the time is before `UPHEAVAL_EXPIRES`.
    /// For an intent without a boot ID, the pod only looks.
    pub fn create_pod_effect(
        self,
        container: &str,
        script: &str,
        variables: Vec<(&str, String)>,
        order: FaultStartOrder,
    ) -> Effect {
        let FaultStartOrder { intent, image, expires, snapshot, .. } = order;
        let guards = [
            ("UPHEAVAL_BOOT_ID", intent.boot_id.clone()),
            ("UPHEAVAL_EXPIRES", expires.as_second().to_string()),
            ("UPHEAVAL_MODE", intent.mode.clone()),
        ];
        let only_looks = intent.boot_id.is_empty();
        let variables = guards.into_iter().skip(only_looks.into()).chain(variables);
        let env = variables.map(|(name, value)| json!({"name": name, "value": value}));
        let name = intent.pod.clone().unwrap_or_default();
        // `kubectl drain` refuses a pod without a controller. The node is the one owner that cannot go
        // before the fault does, so the garbage collector leaves the pod alone.
        let node = snapshot.node(&intent.node);
        let uid = node.map_or(UID_FOR_A_DRY_RUN, |node| &node.metadata.uid);
        let mut metadata = our_metadata(&name);
        // With a made-up UID, the garbage collector would delete a pod before it has looked.
        if node.is_some() || !only_looks {
            metadata["ownerReferences"] = json!([
                {"apiVersion": "v1", "kind": "Node", "name": intent.node, "uid": uid, "controller": true},
            ]);
        }
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": {
                "nodeName": intent.node,
                "restartPolicy": "Never",
                "hostPID": true,
                "hostNetwork": true,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": if self.reports { 30 } else { 0 },
                "tolerations": [{"operator": "Exists"}],
                "containers": [{
                    "name": container,
                    "image": image,
                    "imagePullPolicy": "IfNotPresent",
                    "command": ["/bin/sh", "-c", script],
                    "env": Vec::from_iter(env),
                    "securityContext": {"privileged": true, "runAsUser": 0},
                }],
            },
        });
        if only_looks {
            body["metadata"]["labels"][LOOK_LABEL] = "true".into();
        } else if self.reports {
            // This makes the pod ready once the script has acted. It never fails for long enough to end it.
            let has_acted = ["/bin/sh", "-c", "grep -q '^acted' /dev/termination-log"];
            body["spec"]["containers"][0]["startupProbe"] = json!({
                "exec": {"command": has_acted},
                "periodSeconds": 1,
                "timeoutSeconds": 10,
                "failureThreshold": 1_000_000,
            });
        }
        let source = Source::fault_pods(self.namespace);
        Effect::Write(Box::new(Write::Create { source, name, body }))
    }

    /// Makes the kubelet stop the pod, or never start it. Unlike a deletion, that keeps its last words.
    pub fn stop_pod_patch(self, pod: &str) -> Write {
        let body = json!({"spec": {"activeDeadlineSeconds": 1}});
        Write::Merge { source: Source::fault_pods(self.namespace), name: pod.to_owned(), body }
    }
}

/// Why the script says that it did nothing. `instead` is the kind of fault that needs no script. A wrong
/// boot ID is not among the reasons: a kubelet may run the pod again after a boot, whatever it did before.
pub fn describe_refusal(pod: &Pod, instead: &str) -> Option<String> {
    let reason = pod.termination_message.trim().strip_prefix("refused: ")?;
    let (cause, is_permanent) = match reason {
        "expired" => ("it started after `startTimeout`, or the node's clock is ahead", false),
        "called-off" => ("it was called off", false),
        "no-nsenter" => ("its image has no nsenter: set another `image`", false),
        "stopped" => ("the process is stopped already", false),
        "table-exists" => ("the node already has the nftables table `inet upheaval`", false),
        "container" => ("the node is a container, not a machine", true),
        "no-systemd" => (
            "the node does not run systemd, which every fault needs except `kill` and a forced reboot",
            true,
        ),
        "not-permitted" => ("the node denied the script the right to act", true),
        "no-container" => ("the pod's container no longer runs on the node", false),
        "no-process" => ("no such process runs in the node's own network", true),
        "many-processes" => ("several such processes run in the node's own network", true),
        "no-kubelet" => ("the node has no active kubelet.service", true),
        "rules" => ("the node's nftables rejects the rules", true),
        _ => {
            let program = reason.strip_prefix("lacks ")?;
            return Some(format!("the node has no {program}: install it, or use {instead}"));
        }
    };
    Some(if is_permanent { format!("{cause}: use {instead}") } else { cause.to_owned() })
}

/// `key` is the one that sets the image.
pub fn describe_pull_failure(pod: &Pod, key: &str) -> Option<String> {
    let reason = pod.summary.stuck_reason.as_ref().filter(|reason| reason.contains("Image"))?;
    Some(format!("the image cannot be pulled ({reason}: {}): set `{key}`", pod.stuck_message))
}

/// What to do about the API server's `refusal` of such a pod. Admission gives its reason only as text.
pub fn describe_admission_fix(namespace: &str, refusal: &str) -> String {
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
        format!("exempt namespace {namespace} from that rule, or cause the fault by a `command`")
    }
}
