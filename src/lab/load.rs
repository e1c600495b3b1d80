//! Stores the objects of `lab.load`, which may be manifests or dumps of a cluster.

use crate::cluster::discovery::is_built_in_group;
use crate::cluster::objects::LAB_ANNOTATION;
use crate::common::text::{join_first, truncate_to};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::{LabApi, items, text};
use super::folder::LabFolder;
use super::{LabResult, cannot};
use crate::cluster::kubeconfig::{self, KubeconfigFlags};
use crate::cluster::{ApiError, ApiResult, retry_for};

const PARALLEL_WRITES: usize = 8;
/// For a new CRD to be served, and for a new namespace to get its service account.
const PATIENCE: Duration = Duration::from_secs(15);
/// Others are refused without these. All the rest follows, and then what makes pods.
const FIRST: [&str; 4] = ["Namespace", "CustomResourceDefinition", "PriorityClass", "RuntimeClass"];
const LAST: [&str; 8] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
    "Pod",
];
/// These describe the cluster that was dumped. The lab has its own.
const LEFT_OUT: [&str; 8] = [
    "Node",
    "CSINode",
    "Lease",
    "Event",
    "ComponentStatus",
    "IPAddress",
    "ServiceCIDR",
    "VolumeAttachment",
];

fn is_built_in(api_version: &str) -> bool {
    is_built_in_group(api_version.split_once('/').unwrap_or_default().0)
}

/// A pod is refused until the controller manager has seen its namespace and its quota.
fn is_too_early(error: &ApiError) -> bool {
    let signs = ["service account", "serviceaccount", "status unknown for quota"];
    error.is_not_found() || signs.iter().any(|sign| error.to_string().contains(sign))
}

/// Whether the lab makes this itself, by a controller or when it starts.
pub fn is_made_by_lab(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let kind = text(&object["kind"]);
    let name = text(&metadata["name"]);
    let mut owners = items(&metadata["ownerReferences"]).iter();
    is_built_in(text(&object["apiVersion"])) && LEFT_OUT.contains(&kind)
        || owners
            .any(|owner| owner["controller"] == true && is_built_in(text(&owner["apiVersion"])))
        || metadata["labels"]["kubernetes.io/bootstrapping"].is_string()
        || metadata["labels"]["kube-aggregator.kubernetes.io/automanaged"].is_string()
        || name == "kubernetes" && metadata["namespace"] == "default"
        || kind == "ConfigMap"
            && ["kube-root-ca.crt", "extension-apiserver-authentication"].contains(&name)
        || kind == "Endpoints" && metadata["uid"].is_string()
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Removes what the dumped cluster assigned. A manifest has no UID, and stays as it is.
fn strip(object: &mut Value) {
    if object["metadata"]["uid"].is_null() {
        return;
    }
    // The owners get other UIDs here, so the garbage collector would delete what names the old ones.
    let assigned = [
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "generation",
        "managedFields",
        "ownerReferences",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ];
    remove(object, "/metadata", &assigned);
    remove(object, "", &["status"]);
    let job_labels = ["controller-uid", "batch.kubernetes.io/controller-uid"];
    match text(&object["kind"]) {
        "Service" if object["spec"]["clusterIP"] != "None" => {
            remove(object, "/spec", &["clusterIP", "clusterIPs"])
        }
        "Pod" => remove(object, "/spec", &["nodeName"]),
        "PersistentVolume" => remove(object, "/spec/claimRef", &["uid", "resourceVersion"]),
        "PersistentVolumeClaim" => {
            remove(object, "/metadata/annotations", &["pv.kubernetes.io/bind-completed"])
        }
        "Job" if object["spec"]["manualSelector"] != true => {
            remove(object, "/spec", &["selector"]);
            remove(object, "/metadata/labels", &job_labels);
            remove(object, "/spec/template/metadata/labels", &job_labels);
        }
        _ => {}
    }
}

struct Loader {
    api: LabApi,
    /// By API version.
    resources: parking_lot::Mutex<BTreeMap<String, Value>>,
    namespaces: tokio::sync::Mutex<BTreeSet<String>>,
    /// Since when each kind has been waited for.
    first_asked: parking_lot::Mutex<BTreeMap<String, Instant>>,
}

impl Loader {
    /// The path of the object's collection. Its namespace is made if it is missing.
    async fn collection(&self, object: &Value) -> LabResult<String> {
        let version = text(&object["apiVersion"]);
        let root = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let find = || {
            let resources = self.resources.lock();
            let mut known = items(&resources.get(version)?["resources"]).iter();
            known
                .find(|known| {
                    known["kind"] == object["kind"] && !text(&known["name"]).contains('/')
                })
                .cloned()
        };
        let kind = format!("{version} {}", object["kind"]);
        let began = *self.first_asked.lock().entry(kind).or_insert_with(Instant::now);
        let resource = loop {
            if let Some(resource) = find() {
                break resource;
            }
            if began.elapsed() > PATIENCE {
                return Err(format!("the lab serves no such kind in {version}: load its CRD too"));
            }
            if let Ok(list) = self.api.get(&root).await {
                self.resources.lock().insert(version.to_owned(), list);
            }
            if find().is_none() {
                sleep(Duration::from_millis(200)).await;
            }
        };
        let name = text(&resource["name"]);
        if resource["namespaced"] != true {
            return Ok(format!("{root}/{name}"));
        }
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let mut known = self.namespaces.lock().await;
        if known.insert(namespace.to_owned()) {
            let object = json!({"metadata": {"name": namespace}});
            let created = self.api.create_if_missing("/api/v1/namespaces", &object).await;
            created.map_err(cannot("make its namespace"))?;
        }
        Ok(format!("{root}/namespaces/{namespace}/{name}"))
    }

    async fn create_or_merge(&self, collection: &str, object: &Value) -> ApiResult<Value> {
        let began = Instant::now();
        loop {
            match self.api.create(collection, object).await {
                Err(error) if error.is_conflict() => {
                    let path = format!("{collection}/{}", text(&object["metadata"]["name"]));
                    return self.api.merge(&path, object).await;
                }
                // Another API server may not know the CRD yet.
                Err(error) if is_too_early(&error) && began.elapsed() < PATIENCE => {
                    sleep(Duration::from_millis(200)).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn store(&self, json: &str) -> LabResult {
        let mut object: Value = serde_json::from_str(json).map_err(cannot("read an object"))?;
        if is_made_by_lab(&object) {
            return Ok(());
        }
        strip(&mut object);
        let parts =
            [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
        let name = Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join("/");
        let refused = format!("load {name} of `lab.load`");
        let collection = self.collection(&object).await.map_err(cannot(&refused))?;
        let stored = retry_for(PATIENCE, || self.create_or_merge(&collection, &object)).await;
        stored.map(|_| ()).map_err(cannot(&refused))
    }
}

/// Each object is its kind and its JSON. With `skips_refused`, returns why each that is left out was refused.
pub async fn load(
    folder: &LabFolder,
    objects: &[(String, Box<str>)],
    skips_refused: bool,
) -> LabResult<Vec<String>> {
    let flags = KubeconfigFlags { kubeconfig: Some(folder.kubeconfig()), context: None };
    let api = LabApi::new(kubeconfig::load(&flags).map_err(cannot("reach the lab"))?);
    let (resources, namespaces, first_asked) = <_>::default();
    let loader = Loader { api, resources, namespaces, first_asked };
    let turn = |kind: &str| usize::from(!FIRST.contains(&kind)) + usize::from(LAST.contains(&kind));
    let mut refusals = Vec::new();
    for now in 0..3 {
        let due = objects.iter().filter(|(kind, _)| turn(kind) == now);
        let writes = futures::stream::iter(due).map(|(_, json)| loader.store(json));
        let mut outcomes = writes.buffer_unordered(PARALLEL_WRITES);
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Err(why) if skips_refused && loader.api.answers("/readyz", PATIENCE).await => {
                    refusals.push(why)
                }
                outcome => outcome?,
            }
        }
    }
    if !refusals.is_empty() {
        add_to_description(&loader.api, &refusals)
            .await
            .map_err(cannot("say what was left out"))?;
    }
    Ok(refusals)
}

/// The plan and the reports show the lab's description.
async fn add_to_description(api: &LabApi, refusals: &[String]) -> ApiResult<Value> {
    let path = "/api/v1/namespaces/kube-system";
    let namespace = api.get(path).await?;
    let description = format!(
        "{} It left out {} of the objects that it was given, as it {}.",
        text(&namespace["metadata"]["annotations"][LAB_ANNOTATION]),
        refusals.len(),
        join_first(refusals.iter().map(|why| truncate_to(why, 200)), 2, "; ")
    );
    api.merge(path, &json!({"metadata": {"annotations": {LAB_ANNOTATION: description}}})).await
}
