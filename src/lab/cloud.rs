//! Stands in for a cloud: each claim gets a volume, and each load balancer an address.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Service};
use serde_json::{Value, json};

use super::api::{core_path, items, text};
use super::background_write::persist;
use super::cluster::Cluster;
use crate::cluster::ApiResult;
use crate::cluster::objects::Collection;

const PROVISIONER: &str = "lab.upheaval.dev";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const DEFAULT_CLASS: &str = "standard";
const VOLUMES: &str = "/api/v1/persistentvolumes";
/// How long a claim of another class has to find a volume that came with it.
const BINDING_TIME: Duration = Duration::from_secs(2);

pub async fn add_default_storage_class(cluster: &Cluster) -> ApiResult<()> {
    let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let metadata = json!({"name": DEFAULT_CLASS, "annotations": annotations});
    let class = json!({"metadata": metadata, "provisioner": PROVISIONER});
    cluster.api.create_if_missing("/apis/storage.k8s.io/v1/storageclasses", &class).await
}

pub async fn serve_claims(cluster: &'static Cluster) {
    let mut served = BTreeSet::new();
    let on_change = |uid: &str, claim: Option<&Value>| {
        let Some(claim) = claim else {
            served.remove(uid);
            return;
        };
        if claim["status"]["phase"] == "Pending" && served.insert(uid.to_owned()) {
            let [namespace, name] = ["namespace", "name"].map(|key| text(&claim["metadata"][key]));
            let path = core_path("persistentvolumeclaims", namespace, name);
            let is_default = claim["spec"]["storageClassName"] == DEFAULT_CLASS;
            tokio::spawn(async move {
                tokio::time::sleep(if is_default { Duration::ZERO } else { BINDING_TIME }).await;
                persist(cluster, move || provision(cluster, path.clone()));
            });
        }
    };
    cluster.api.follow(&Collection::built_in::<PersistentVolumeClaim>(), on_change).await;
}

/// The real controller manager binds the two.
async fn provision(cluster: &Cluster, path: String) -> ApiResult<()> {
    let claim = cluster.api.get_if_exists(&path).await?;
    let Some(claim) = claim.filter(|claim| claim["status"]["phase"] == "Pending") else {
        return Ok(());
    };
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let name = spec["volumeName"].as_str();
    let name = name.map_or_else(|| format!("pvc-{}", text(&metadata["uid"])), str::to_owned);
    let volume = json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "volumeAttributesClassName": spec["volumeAttributesClassName"],
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": PROVISIONER, "volumeHandle": name},
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "uid": metadata["uid"],
            },
        },
    });
    cluster.api.create_if_missing(VOLUMES, &volume).await
}

pub async fn serve_volumes(cluster: &'static Cluster) {
    let on_change = |uid: &str, volume: Option<&Value>| {
        let Some(volume) = volume else { return };
        let path = format!("{VOLUMES}/{}", text(&volume["metadata"]["name"]));
        let is_ours = volume["metadata"]["annotations"][PROVISIONED_BY] == PROVISIONER;
        let is_to_delete = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete";
        let uid = uid.to_owned();
        if !is_ours && volume["spec"]["hostPath"].is_object() {
            // Otherwise the controller manager would itself delete that path, on this machine.
            persist(cluster, move || take_over_volume(cluster, path.clone()));
        } else if is_ours && is_to_delete && volume["status"]["phase"] == "Released" {
            persist(cluster, move || {
                let (path, uid) = (path.clone(), uid.clone());
                async move { cluster.api.delete_now(&path, &uid).await }
            });
        }
    };
    cluster.api.follow(&Collection::built_in::<PersistentVolume>(), on_change).await;
}

async fn take_over_volume(cluster: &Cluster, path: String) -> ApiResult<()> {
    let patch = json!({"metadata": {"annotations": {PROVISIONED_BY: PROVISIONER}}});
    cluster.api.merge(&path, &patch).await.map(|_| ())
}

/// Also keeps the registry's Services up to date.
pub async fn serve_services(cluster: &'static Cluster) {
    let mut balancers = 0;
    let on_change = |uid: &str, service: Option<&Value>| {
        cluster.registry.set_service(uid, service);
        let Some(service) = service else { return };
        let has_address = !items(&service["status"]["loadBalancer"]["ingress"]).is_empty();
        if service["spec"]["type"] == "LoadBalancer" && !has_address {
            let [namespace, name] =
                ["namespace", "name"].map(|key| text(&service["metadata"][key]));
            let (path, uid) = (core_path("services", namespace, name), uid.to_owned());
            let address = cluster.addresses.load_balancer(balancers);
            balancers += 1;
            persist(cluster, move || {
                let (path, uid) = (path.clone(), uid.clone());
                let status = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
                async move { cluster.api.patch_status(&path, &uid, &status).await }
            });
        }
    };
    cluster.api.follow(&Collection::built_in::<Service>(), on_change).await;
}
