//! Who makes and removes an object. That decides what its loss, or a change in it, means.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::discovery::ServedKind;
use crate::cluster::objects::{OWNER_LABEL, is_named_like_a_controller};
use crate::platforms;

pub const CLAIM: &str = "PersistentVolumeClaim.";
pub const VOLUME: &str = "PersistentVolume.";
pub const SECRET: &str = "Secret.";
pub const CONFIG_MAP: &str = "ConfigMap.";
pub const DEFINITION: &str = "CustomResourceDefinition.apiextensions.k8s.io";

/// By group and kind. An empty kind stands for the whole group.
const CHANGE_BY_THEMSELVES: [(&str, &str); 17] = [
    ("", "Pod"),
    ("", "Node"),
    ("", "Endpoints"),
    ("", "ComponentStatus"),
    ("coordination.k8s.io", ""),
    ("discovery.k8s.io", ""),
    ("internal.apiserver.k8s.io", ""),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("networking.k8s.io", "IPAddress"),
    ("storage.k8s.io", "CSIStorageCapacity"),
    ("storage.k8s.io", "VolumeAttachment"),
    ("cilium.io", "CiliumEndpoint"),
    ("cilium.io", "CiliumEndpointSlice"),
    ("cilium.io", "CiliumIdentity"),
    ("crd.projectcalico.org", "BlockAffinity"),
    ("crd.projectcalico.org", "IPAMBlock"),
    ("crd.projectcalico.org", "IPAMHandle"),
];

/// The starts of the annotations and labels that controllers put on what they renew without owning it.
const RENEWAL_MARKS: [&str; 8] = [
    "cert-manager.io/certificate-name",
    "control-plane.alpha.kubernetes.io/leader",
    "istio.io/config",
    "olm.owner",
    "reconcile.external-secrets.io/",
    "service.alpha.openshift.io/originating-service-name",
    "service.beta.openshift.io/inject-cabundle",
    "service.beta.openshift.io/originating-service-name",
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifecycle {
    /// A person or a chart made it, and it stays as it is.
    #[default]
    Declared,
    /// Helm makes it anew in each upgrade, and does not roll it back.
    Hook,
    /// A controller owns it, and may change or remove it.
    Owned,
    /// A controller keeps its content up to date, and nothing says that it may go.
    Renewed,
    /// It goes when its pod or Job does. A volume goes with its claim, if that is such an object.
    Attached,
}

pub fn changes_by_itself(kind: &ServedKind) -> bool {
    let group = &*kind.collection.group;
    [&*kind.collection.kind, ""].iter().any(|kind| CHANGE_BY_THEMSELVES.contains(&(group, kind)))
}

/// Whether the kind holds what no controller can make again.
pub fn holds_data(group_kind: &str) -> bool {
    [CLAIM, VOLUME, SECRET, DEFINITION].contains(&group_kind)
}

fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten()
}

fn marks(object: &Value) -> impl Iterator<Item = &String> {
    let maps = ["annotations", "labels"].map(|map| object["metadata"][map].as_object());
    maps.into_iter().flatten().flat_map(|map| map.keys())
}

/// The UID of the object that it goes with.
pub fn owner_uid<'a>(group_kind: &str, object: &'a Value) -> Option<&'a Value> {
    let owner =
        if group_kind == VOLUME { object["spec"].get("claimRef") } else { owners(object).next() };
    owner?.get("uid")
}

/// Whether it is made to be removed again.
fn is_temporary(group_kind: &str, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let is_owned = owners(object).next().is_some();
    match group_kind {
        CLAIM | DEFINITION => false,
        VOLUME => {
            object["status"]["phase"] == "Released"
                && object["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        }
        SECRET if object["type"] == "bootstrap.kubernetes.io/token" => true,
        // OpenShift replaces pull Secrets, and a controller that draws a name has no lasting use for it.
        SECRET
            if is_owned
                && (object["type"] == "kubernetes.io/dockercfg"
                    || metadata["generateName"].is_string()) =>
        {
            true
        }
        _ => {
            let is_report =
                group_kind.split('.').next().is_some_and(|kind| kind.ends_with("Report"));
            is_owned && is_report
                || metadata["labels"]["owner"] == "helm"
                || metadata["labels"][OWNER_LABEL.0] == OWNER_LABEL.1
                || object["spec"]["ttlSecondsAfterFinished"].is_number()
        }
    }
}

/// `None` for an object that is not recorded, since a controller makes and removes it with nothing lost.
/// `author` is the field manager that wrote it.
pub fn lifecycle_of(group_kind: &str, object: &Value, author: &str) -> Option<Lifecycle> {
    let is_marked = |key: &String| RENEWAL_MARKS.iter().any(|mark| key.starts_with(mark));
    // Cluster API makes a Secret with the bootstrap data of each Machine, and replaces Machines to upgrade.
    let is_bootstrap_config = |owner: &Value| {
        owner["apiVersion"]
            .as_str()
            .is_some_and(|api| api.starts_with("bootstrap.cluster.x-k8s.io/"))
    };
    let goes_with = |owner: &Value| {
        owner["kind"] == "Pod"
            || group_kind == SECRET && (owner["kind"] == "Job" || is_bootstrap_config(owner))
    };
    if is_temporary(group_kind, object) {
        None
    } else if holds_data(group_kind) && owners(object).any(goes_with) {
        Some(Lifecycle::Attached)
    } else if owners(object).any(|owner| owner["controller"] == true) {
        holds_data(group_kind).then_some(Lifecycle::Owned)
    } else if object["metadata"]["annotations"]["helm.sh/hook"].is_string() {
        Some(Lifecycle::Hook)
    } else if is_named_like_a_controller(author) || marks(object).any(is_marked) {
        Some(Lifecycle::Renewed)
    } else {
        Some(Lifecycle::Declared)
    }
}

pub fn is_platform_group(group: &str) -> bool {
    group.ends_with(".openshift.io")
}

/// Whether it is part of the platform's release, which may change or remove it.
pub fn is_of_platform(kind: &ServedKind, object: &Value) -> bool {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let is_release_mark = |key: &String| {
        key == "kubernetes.io/bootstrapping"
            || platforms::apis().any(|api| key.starts_with(api.details().release_annotations))
    };
    let is_platform_name =
        ["system:", "kubeadm:", "openshift-"].iter().any(|start| name.starts_with(start));
    marks(object).any(is_release_mark)
        || !kind.namespaced
            && (is_platform_name
                || is_platform_group(name)
                || is_platform_group(&kind.collection.group))
}
