//! Starts the masters and the stand-ins, and waits until the cluster can be used.

use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::json;
use tokio::net::{TcpListener, UnixListener};
use tokio::spawn;
use tokio::time::{sleep, timeout};

use super::api::{core_path, items, text};
use super::cluster::Cluster;
use super::command_line::{EGRESS_SOCKET, write_api_server_files};
use super::folder::LabFolder;
use super::kubelet::node_status::{self, NODES};
use super::network::egress::Egress;
use super::network::{balancer, peer_relay};
use super::static_pods::{is_serving, keep_running};
use super::unserved::Unserved;
use super::{LabResult, LabSpec, binder, cannot, cloud, kubelet, unserved};
use crate::cluster::ApiResult;
use crate::cluster::objects::{Collection, LAB_ANNOTATION};
use crate::config::ControlPlaneProcess::{KubeApiserver, KubeControllerManager};

const START_TIMEOUT: Duration = Duration::from_secs(300);

pub async fn start(spec: LabSpec, folder: LabFolder) -> LabResult<&'static Cluster> {
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot("listen on loopback"))?;
    let address = listener.local_addr().map_err(cannot("listen on loopback"))?;
    // It lives as long as the process.
    let cluster = &*Box::leak(Box::new(Cluster::prepare(spec, folder, address)?));
    spawn(balancer::serve(cluster, listener));
    if let Some(helm) = &cluster.spec.helm {
        let bin = cluster.folder.bin();
        let link = || std::os::unix::fs::symlink(helm.folder.join("helm"), bin.join("helm"));
        std::fs::create_dir(&bin).and_then(|()| link()).map_err(cannot("put Helm on the PATH"))?;
    }
    let unserved = &*Box::leak(Box::<Unserved>::default());
    start_network(cluster, unserved).await?;
    let mut stage = "the masters' processes did not all answer".to_owned();
    let start = async {
        start_masters(cluster, unserved).await?;
        loop {
            match missing_part(cluster).await {
                Ok(None) => return Ok(cluster),
                Ok(Some(part)) => stage = part,
                Err(error) => stage = error.to_string(),
            }
            sleep(Duration::from_millis(100)).await;
        }
    };
    let outcome = timeout(START_TIMEOUT, start).await;
    outcome.unwrap_or_else(|_| Err(format!("the lab was not ready after 5m: {stage}")))
}

async fn start_network(cluster: &'static Cluster, unserved: &'static Unserved) -> LabResult {
    write_api_server_files(cluster)?;
    let egress = Egress {
        cluster,
        routes: kubelet::routes(cluster).merge(unserved::routes(cluster, unserved)),
        tls: cluster.authority.acceptor(&cluster.identity, false)?,
    };
    spawn(egress.serve(UnixListener::bind(EGRESS_SOCKET).map_err(cannot("make a socket"))?));
    for (node, member) in cluster.masters().iter().zip(&cluster.members) {
        let address = cluster.addresses.etcd_peer(node.address);
        let listener =
            TcpListener::bind(address).await.map_err(cannot(format!("listen on {address}")))?;
        spawn(peer_relay::serve(
            cluster,
            node,
            listener,
            cluster.authority.acceptor(member, true)?,
        ));
    }
    Ok(())
}

async fn start_masters(cluster: &'static Cluster, unserved: &'static Unserved) -> LabResult {
    let (first, others) = cluster.masters().split_first().ok_or("a lab needs a master")?;
    let hold_back = |is_held| {
        others.iter().for_each(|node| {
            node.update_process(KubeApiserver, |state| state.is_disabled = is_held)
        });
    };
    // API servers that start together on an empty etcd race to fill it, and some exit.
    hold_back(true);
    for node in cluster.masters() {
        for process in &cluster.spec.processes {
            spawn(keep_running(cluster, node, *process));
        }
    }
    let first_answers =
        || is_serving(cluster, first).map(|_| first.state().process(KubeApiserver).answers);
    cluster.until(first_answers).await?;
    hold_back(false);
    if cluster.spec.has_stand_ins {
        for node in &cluster.nodes {
            spawn(node_status::keep_reporting(cluster, node));
        }
        spawn(kubelet::pods::serve(cluster, unserved));
        spawn(unserved.serve(cluster));
        spawn(cloud::serve_claims(cluster));
        spawn(cloud::serve_volumes(cluster));
        spawn(cloud::serve_services(cluster));
        if cluster.spec.binds_unschedulable_pods {
            spawn(binder::serve(cluster));
        }
    }
    let all_serve = || {
        cluster.masters().iter().try_fold(true, |all, node| Ok(all & is_serving(cluster, node)?))
    };
    cluster.until(all_serve).await
}

/// What a user's first command would still miss. Once there is nothing, it adds the lab's own objects.
async fn missing_part(cluster: &Cluster) -> ApiResult<Option<String>> {
    let api = &cluster.api;
    api.get("/api/v1/namespaces/default").await?;
    if cluster.spec.processes.contains(&KubeControllerManager)
        && api.get_if_exists(&core_path("serviceaccounts", "default", "default")).await?.is_none()
    {
        return Ok(Some("the controller manager made no service account".to_owned()));
    }
    if !cluster.spec.has_stand_ins {
        return Ok(None);
    }
    if let Some(node) = cluster.nodes.iter().find(|node| !node.state().is_registered) {
        return Ok(Some(format!("{} could not register", node.name)));
    }
    let nodes = api.get(NODES).await?;
    let mut taints = items(&nodes["items"]).iter().flat_map(|node| items(&node["spec"]["taints"]));
    if taints.any(|taint| text(&taint["key"]).starts_with("node.kubernetes.io/")) {
        return Ok(Some("the controller manager left a node's taint".to_owned()));
    }
    let pods: serde_json::Value = api.call(Collection::PODS.list(<_>::default())).await?;
    let is_unready =
        |pod: &&serde_json::Value| pod["status"]["containerStatuses"][0]["ready"] != true;
    if let Some(pod) = items(&pods["items"]).iter().find(is_unready) {
        return Ok(Some(format!("the pod {} was not ready", text(&pod["metadata"]["name"]))));
    }
    cloud::add_default_storage_class(cluster).await?;
    Unserved::add_stand_in_service(cluster).await?;
    let mark = json!({"metadata": {"annotations": {LAB_ANNOTATION: cluster.spec.describe()}}});
    api.merge("/api/v1/namespaces/kube-system", &mark).await.map(|_| None)
}
