//! The pod that reboots its node.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Api, Collection, Error, our_metadata, patiently, read};
use crate::{
    config::{RebootMode, Reboots},
    drill::objects::Pod,
};

const SCRIPT: &str = include_str!("reboot.sh");
const BUSYBOX: &str = "docker.io/library/busybox:1.37.0";

pub struct Order<'a> {
    pub name: &'a str,
    pub node: &'a str,
    pub image: &'a str,
    pub mode: RebootMode,
    pub boot_id: &'a str,
    /// By the API server's clock.
    pub expires: Timestamp,
}

impl Order<'_> {
    /// Values reach the script as environment variables, so none can become code.
    pub fn pod(&self) -> Value {
        let variable = |name: &str, value: String| json!({"name": name, "value": value});
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": our_metadata(self.name),
            "spec": {
                "nodeName": self.node, "restartPolicy": "Never", "hostPID": true, "hostNetwork": true,
                "automountServiceAccountToken": false, "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}],
                "containers": [{
                    "name": "reboot", "image": self.image, "imagePullPolicy": "IfNotPresent",
                    "command": ["/bin/sh", "-c", SCRIPT],
                    "env": [
                        variable("UPHEAVAL_BOOT_ID", self.boot_id.to_owned()),
                        variable("UPHEAVAL_EXPIRES", self.expires.as_second().to_string()),
                        variable("UPHEAVAL_MODE", self.mode.to_string()),
                    ],
                    "securityContext": {"privileged": true, "runAsUser": 0},
                }],
            },
        })
    }
}

pub(super) fn machine_config_daemons() -> Collection {
    Collection::PODS
        .within("openshift-machine-config-operator")
        .labelled("k8s-app=machine-config-daemon")
}

/// By default one that the node already has, since a pull may not work in mid-upgrade.
pub async fn image(
    api: &Api,
    settings: &Reboots,
    openshift: bool,
    node: &str,
) -> Result<String, Error> {
    if let Some(image) = &settings.image {
        return Ok(image.clone());
    }
    let daemons: Vec<Pod> = if openshift {
        read::all(api, &machine_config_daemons().on_node(node)).await?
    } else {
        Vec::new()
    };
    let image = daemons.iter().find_map(|pod| pod.shape.images.get("machine-config-daemon"));
    Ok(image.map_or(BUSYBOX, String::as_str).to_owned())
}

pub async fn create(api: &Api, namespace: &str, order: &Order<'_>) -> Result<(), Error> {
    api.call::<IgnoredAny>(Collection::PODS.within(namespace).create(&order.pod())).await.map(drop)
}

pub async fn delete(api: &Api, namespace: &str, name: &str) -> Result<(), Error> {
    api.find::<IgnoredAny>(Collection::PODS.within(namespace).delete(name)).await.map(drop)
}

/// Sends the pod through authorization and admission. Returns the refusal with its remedy, if any.
pub async fn rehearse(
    api: &Api,
    namespace: &str,
    node: &str,
    image: &str,
    patience: Duration,
) -> Result<Option<String>, Error> {
    // It would refuse to act even on a server that ignored `dryRun`.
    let order = Order {
        name: "upheaval-rehearsal",
        node,
        image,
        mode: RebootMode::Graceful,
        boot_id: "none",
        expires: Timestamp::UNIX_EPOCH,
    };
    let (call, started) =
        (Collection::PODS.within(namespace).try_create(&order.pod()), Instant::now());
    loop {
        let refusal = match patiently(patience, || api.call::<IgnoredAny>(call.clone())).await {
            Ok(_) => return Ok(None),
            Err(Error::Status { code: 400..500, message, .. }) => message,
            Err(error) => return Err(error),
        };
        // A new namespace gets its service account, and OpenShift's annotations, a moment later.
        let too_new = ["service account", "serviceaccount \"default\"", "openshift.io/sa.scc"]
            .iter()
            .any(|it| refusal.contains(it));
        if !too_new || started.elapsed() > patience {
            return Ok(Some(format!(
                "the reboot pod would be refused ({refusal}): {}",
                remedy(namespace, &refusal)
            )));
        }
        sleep(Duration::from_millis(250)).await;
    }
}

fn remedy(namespace: &str, refusal: &str) -> String {
    if refusal.contains("PodSecurity") {
        format!(
            "run `kubectl label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce=privileged`"
        )
    } else if refusal.contains("security context constraint") {
        "run `oc adm policy add-scc-to-user privileged` for the user or service account of the drill".to_owned()
    } else if refusal.contains("cannot create resource") {
        format!("let the drill create and delete pods in {namespace}, as the roles in deploy/ do")
    } else {
        format!("exempt namespace {namespace} from that rule, or use `reboots.command`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_has_nothing_that_the_kubelet_would_expand() {
        assert!(!SCRIPT.contains("$$") && !SCRIPT.contains("$(UPHEAVAL"));
    }

    #[test]
    fn each_kind_of_refusal_has_its_remedy() {
        let remedy = |refusal| remedy("chaos", refusal);
        assert!(
            remedy("violates PodSecurity \"baseline:latest\"")
                .contains("namespace chaos pod-security")
        );
        assert!(
            remedy("unable to validate against any security context constraint")
                .contains("add-scc-to-user")
        );
        assert!(
            remedy("User \"u\" cannot create resource \"pods\"")
                .contains("create and delete pods in chaos")
        );
    }
}
