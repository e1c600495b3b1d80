//! How soon a lab is ready beside the same processes started bare, and what its own process needs.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use upheaval::cluster::objects::Collection;
use upheaval::cluster::{Api, ApiRequest, kubeconfig};
use upheaval::config::ControlPlaneProcess;
use upheaval::lab::{Lab, LabFolder, LabSpec};

use crate::control_plane::release;
use crate::lab::{BINARY, Result, client_of, percentile};

const PAIRS: usize = 5;
const MASTERS: usize = 3;

struct Bare(Child);

impl Drop for Bare {
    fn drop(&mut self) {
        // This fails only if it has ended.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn start_lab(folder: &LabFolder) -> Result<(Lab, Api)> {
    let servers = LabSpec::servers_only(release("1.33.4").await?, &ControlPlaneProcess::ALL);
    let lab = Lab::spawn(Path::new(BINARY), folder.clone())?;
    let pod_start = Duration::from_secs(1);
    lab.start(LabSpec { masters: MASTERS, workers: 3, has_stand_ins: true, pod_start, ..servers })
        .await?;
    let client = client_of(folder.kubeconfig()).await?;
    Ok((lab, Api::new(std::sync::Arc::new(move || client.clone()))))
}

/// The lab's own command line, without what needs the lab's process.
fn spawn_bare(pods: &Value, master: usize, process: &str) -> Result<Bare> {
    let name = format!("{process}-master-{master}");
    let pod =
        pods["items"].as_array().into_iter().flatten().find(|pod| pod["metadata"]["name"] == name);
    let mut words: Vec<String> =
        serde_json::from_value(pod.ok_or(name)?["spec"]["containers"][0]["command"].clone())?;
    words.retain(|word| {
        !["--egress", "--audit", "--listen-peer"].iter().any(|flag| word.starts_with(flag))
    });
    let peer = words.iter().find_map(|word| word.strip_prefix("--initial-advertise-peer-urls="));
    words.extend(peer.map(|url| format!("--listen-peer-urls={url}")));
    Ok(Bare(Command::new(&words[0]).args(&words[1..]).stderr(Stdio::null()).spawn()?))
}

async fn until_healthy(folder: &LabFolder, master: usize, process: &str, path: &str) -> Result {
    let flags =
        kubeconfig::KubeconfigFlags { kubeconfig: Some(folder.kubeconfig()), context: None };
    let mut config = kubeconfig::load(&flags)?;
    let url = folder.node(&format!("master-{master}")).join(format!("{process}.url"));
    config.cluster_url = fs::read_to_string(url)?.trim().parse()?;
    let server = Api::new(std::sync::Arc::new(config));
    let began = Instant::now();
    while let Err(error) = server.open_checked(ApiRequest::get(path)).await {
        if began.elapsed() > Duration::from_secs(120) {
            return Err(format!("{process} did not start: {error}").into());
        }
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    Ok(())
}

/// etcd's members need each other, so they start together.
async fn time_bare(folder: &LabFolder, pods: &Value) -> Result<f64> {
    for master in 0..MASTERS {
        fs::remove_dir_all(folder.node(&format!("master-{master}")).join("etcd"))?;
    }
    let began = Instant::now();
    let mut running =
        (0..MASTERS).map(|master| spawn_bare(pods, master, "etcd")).collect::<Result<Vec<_>>>()?;
    let clients = ["kube-controller-manager", "kube-scheduler"];
    for master in 0..MASTERS {
        running.push(spawn_bare(pods, master, "kube-apiserver")?);
        until_healthy(folder, master, "kube-apiserver", "/readyz").await?;
        for client in clients {
            running.push(spawn_bare(pods, master, client)?);
        }
    }
    for (master, client) in (0..MASTERS).flat_map(|master| clients.map(|client| (master, client))) {
        until_healthy(folder, master, client, "/healthz").await?;
    }
    Ok(began.elapsed().as_secs_f64())
}

pub async fn measure() -> Result {
    let scratch = tempfile::TempDir::new()?;
    let folder = LabFolder::at(scratch.path())?;
    let (mut labs, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..PAIRS {
        let began = Instant::now();
        let (lab, api) = start_lab(&folder).await?;
        labs.push(began.elapsed().as_secs_f64());
        let pods = api.call(Collection::PODS.list(<_>::default())).await?;
        drop(lab);
        bare.push(time_bare(&folder, &pods).await?);
    }
    let [labs, bare] = [&mut labs, &mut bare].map(|seconds| percentile(seconds, 50));
    println!("ready after {labs:.1} s, and bare after {bare:.1} s: {:.2}x", labs / bare);

    let (lab, api) = start_lab(&folder).await?;
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let spec = json!({"replicas": 1000, "selector": {"matchLabels": labels}, "template": pod});
    let web = json!({"metadata": {"name": "web"}, "spec": spec});
    let deployments = Collection::DEPLOYMENTS.within("default");
    let began = Instant::now();
    api.call::<Value>(deployments.create(&web)).await?;
    while api.call::<Value>(deployments.get("web")).await?["status"]["readyReplicas"] != 1000 {
        if began.elapsed().as_secs() > 600 {
            return Err("the pods did not become ready in 10 minutes".into());
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    let status = fs::read_to_string(format!("/proc/{}/status", lab.process_id().ok_or("no lab")?))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak")?;
    println!(
        "1,000 pods ready after {:.0} s; the lab's process peaked at {}",
        began.elapsed().as_secs_f64(),
        peak.trim()
    );
    Ok(())
}
