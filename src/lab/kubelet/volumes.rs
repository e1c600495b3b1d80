//! A program's volumes, as folders below its pod's own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::environment::{read_data, read_field};
use crate::lab::api::{core_path, items, text};
use crate::lab::cluster::Cluster;
use crate::lab::folder::write_private;
use crate::lab::{LabResult, cannot};

/// A lab may run for weeks, and not every client reads its kubeconfig again.
const TOKEN_SECONDS: u64 = 365 * 24 * 3600;

type Files = BTreeMap<String, Vec<u8>>;

/// `path` below `folder`, wherever it points.
pub fn below(folder: &Path, path: &str) -> PathBuf {
    let steps = Path::new(path).components().filter(|step| matches!(step, Component::Normal(_)));
    folder.components().chain(steps).collect()
}

/// A token of the pod's service account, which ends with the pod.
pub async fn request_token(cluster: &Cluster, pod: &Value, audience: &Value) -> LabResult<String> {
    let metadata = &pod["metadata"];
    let account = text(&pod["spec"]["serviceAccountName"]);
    let path = core_path("serviceaccounts", text(&metadata["namespace"]), account) + "/token";
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]});
    let audiences = Vec::from_iter(audience.as_str());
    let spec = json!({"expirationSeconds": TOKEN_SECONDS, "boundObjectRef": owner, "audiences": audiences});
    let answer = cluster.api.create(&path, &json!({"spec": spec})).await;
    let answer =
        answer.map_err(cannot(format!("get a token for the service account {account}")))?;
    Ok(text(&answer["status"]["token"]).to_owned())
}

/// `source` is a volume, or one source of a projected volume.
async fn read_files(
    cluster: &Cluster,
    pod: &Value,
    source: &Value,
    folder: &Path,
) -> LabResult<Files> {
    let mut files = Files::new();
    for (key, resource) in [("configMap", "configmaps"), ("secret", "secrets")] {
        let Some(source) = source.get(key) else { continue };
        let name = text(source.get("secretName").unwrap_or(&source["name"]));
        files = read_data(&cluster.api, pod, resource, name, source["optional"] == true).await?;
        if let chosen @ [_, ..] = items(&source["items"]) {
            let file = |item: &Value| {
                Some((text(&item["path"]).to_owned(), files.get(text(&item["key"]))?.clone()))
            };
            files = chosen.iter().filter_map(file).collect();
        }
    }
    for item in items(&source["downwardAPI"]["items"]) {
        let value = read_field(pod, text(&item["fieldRef"]["fieldPath"]));
        files.insert(text(&item["path"]).to_owned(), value.into());
    }
    if let Some(token) = source.get("serviceAccountToken")
        && !below(folder, text(&token["path"])).exists()
    {
        let value = request_token(cluster, pod, &token["audience"]).await?;
        files.insert(text(&token["path"]).to_owned(), value.into());
    }
    Ok(files)
}

/// Fills the volume, and returns its folder. Any other kind, `hostPath` too, is an empty folder.
async fn fill(
    cluster: &Cluster,
    pod: &Value,
    volume: &Value,
    pod_folder: &Path,
) -> LabResult<PathBuf> {
    let folder = match volume["persistentVolumeClaim"]["claimName"].as_str() {
        None => below(&pod_folder.join("volumes"), text(&volume["name"])),
        Some(name) => {
            let path =
                core_path("persistentvolumeclaims", text(&pod["metadata"]["namespace"]), name);
            let claim =
                cluster.api.get(&path).await.map_err(cannot(format!("read the claim {name}")))?;
            below(&cluster.folder.private().join("volumes"), text(&claim["spec"]["volumeName"]))
        }
    };
    fs::create_dir_all(&folder).map_err(cannot(format!("make {}", folder.display())))?;
    for source in items(&volume["projected"]["sources"]).iter().chain([volume]) {
        for (name, content) in read_files(cluster, pod, source, &folder).await? {
            let file = below(&folder, &name);
            // A program may watch its files.
            if fs::read(&file).ok().as_ref() != Some(&content) {
                write_private(&file, content)?;
            }
        }
    }
    Ok(folder)
}

/// Links each of the container's mounts at its path below `root`. Calling it again renews their files.
pub async fn mount(
    cluster: &Cluster,
    pod: &Value,
    container: &Value,
    pod_folder: &Path,
    root: &Path,
) -> LabResult {
    let mut mounts = Vec::from_iter(items(&container["volumeMounts"]));
    // A mount may lie within another.
    mounts.sort_by_key(|mount| text(&mount["mountPath"]).len());
    for mount in mounts {
        let mut volumes = items(&pod["spec"]["volumes"]).iter();
        let Some(volume) = volumes.find(|volume| volume["name"] == mount["name"]) else { continue };
        let target = below(&fill(cluster, pod, volume, pod_folder).await?, text(&mount["subPath"]));
        let path = text(&mount["mountPath"]);
        let link = below(root, path);
        let make = || {
            if !target.exists() {
                fs::create_dir_all(&target)?;
            }
            if link.symlink_metadata().is_ok() {
                return Ok(());
            }
            link.parent().map_or(Ok(()), fs::create_dir_all)?;
            std::os::unix::fs::symlink(&target, &link)
        };
        make().map_err(cannot(format!("mount {path}")))?;
    }
    Ok(())
}
