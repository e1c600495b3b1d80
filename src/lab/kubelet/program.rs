//! Runs the user's program in place of a container.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::sleep;

use super::container::{Container, Exit, Phase, TERMINATED};
use super::environment::{expand, read_variables};
use super::pod::PodSummary;
use super::probes;
use super::volumes::{below, mount, request_token};
use crate::lab::api::{items, text};
use crate::lab::cluster::Cluster;
use crate::lab::folder::write_private;
use crate::lab::node::Node;
use crate::lab::process::{Process, tied_command};
use crate::lab::{LabResult, cannot};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const VOLUME_REFRESH: Duration = Duration::from_secs(5);
/// As a container runtime reports a program that it cannot start.
const START_ERROR: i32 = 128;

fn pod_folder(cluster: &Cluster, node: &Node, pod: &PodSummary) -> PathBuf {
    cluster.folder.node(&node.name).join("pods").join(&pod.uid)
}

pub fn remove_files(cluster: &Cluster, node: &Node, pod: &PodSummary) {
    // Most pods have none.
    let _ = fs::remove_dir_all(pod_folder(cluster, node, pod));
}

struct Launch {
    pod: Value,
    spec: Value,
    folder: PathBuf,
    /// Takes the place of the container's `/`.
    root: PathBuf,
}

impl Launch {
    async fn read(container: &Container<'_>, summary: &PodSummary) -> LabResult<Self> {
        let Container { cluster, node, address, index, .. } = *container;
        let mut pod = cluster.api.get(&summary.path()).await.map_err(cannot("read the pod"))?;
        pod["status"] = json!({
            "podIP": address,
            "podIPs": [{"ip": address}],
            "hostIP": node.address,
            "hostIPs": [{"ip": node.address}],
        });
        let mut specs =
            ["initContainers", "containers"].into_iter().flat_map(|key| items(&pod["spec"][key]));
        let spec = specs.nth(index).cloned().unwrap_or_default();
        let folder = pod_folder(cluster, node, summary);
        let root = below(&folder.join("containers"), text(&spec["name"]));
        Ok(Self { pod, spec, folder, root })
    }

    async fn mount(&self, cluster: &Cluster) -> LabResult {
        mount(cluster, &self.pod, &self.spec, &self.folder, &self.root).await
    }

    /// Points a path in a mount at where that is here. The path may follow a flag's `=`.
    fn relocate(&self, word: String) -> String {
        let start = if word.starts_with('-') { word.find('=').map_or(0, |at| at + 1) } else { 0 };
        let (flag, path) = word.split_at(start);
        let mut mounts =
            items(&self.spec["volumeMounts"]).iter().map(|mount| text(&mount["mountPath"]));
        if path.starts_with('/') && mounts.any(|mount| Path::new(path).starts_with(mount)) {
            return format!("{flag}{}{path}", self.root.display());
        }
        word
    }

    async fn command(&self, container: &Container<'_>, words: &[String]) -> LabResult<Command> {
        let Self { pod, spec, root, .. } = self;
        let cluster = container.cluster;
        self.mount(cluster).await?;
        let temporary = root.join("tmp");
        fs::create_dir_all(&temporary).map_err(cannot("make the pod's folder"))?;
        let token = request_token(cluster, pod, &Value::Null).await?;
        let namespace = text(&pod["metadata"]["namespace"]);
        let kubeconfig = self.folder.join("kubeconfig");
        write_private(
            &kubeconfig,
            cluster.authority.kubeconfig(&cluster.url, &format!("token: {token}"), namespace),
        )?;
        let mut variables = read_variables(&cluster.api, pod, spec).await?;
        variables.insert("POD_IP".to_owned(), container.address.to_string());

        // It runs in the pod's folder, so files beside the drill need their full paths.
        let from_drill = |word: &String| {
            let file = cluster.spec.working_folder.join(word);
            if file.is_file() { file.into_os_string() } else { word.into() }
        };
        let mut words = words.iter().map(from_drill);
        let mut command = tied_command(words.next().unwrap_or_default());
        let arguments = items(&spec["command"]).iter().skip(1).chain(items(&spec["args"]));
        command
            .args(words)
            .args(arguments.map(|word| self.relocate(expand(text(word), &variables))))
            .current_dir(root)
            .env_clear()
            .envs([("HOME", root), ("POD_ROOT", root), ("TMPDIR", &temporary)])
            .env("HOSTNAME", text(&pod["metadata"]["name"]))
            .envs(variables.into_iter().map(|(name, value)| (name, self.relocate(value))))
            .env("PATH", cluster.folder.search_path())
            .env("KUBECONFIG", kubeconfig);
        Ok(command)
    }
}

pub async fn run(
    container: &Container<'_>,
    pod: &watch::Receiver<PodSummary>,
    words: &[String],
) -> Exit {
    let cluster = container.cluster;
    let summary = pod.borrow().clone();
    let prepare = async {
        loop {
            let attempt = async {
                let launch = Launch::read(container, &summary).await?;
                LabResult::Ok((launch.command(container, words).await?, launch))
            };
            match attempt.await {
                Ok(prepared) => break prepared,
                Err(message) => {
                    let waiting = Phase::Waiting { reason: "ContainerCreating", message };
                    container.update(|state| state.phase = waiting);
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    };
    let Some((mut command, launch)) = container.stop.run_until_cancelled(prepare).await else {
        return Exit::new(TERMINATED, "");
    };
    let log = cluster.folder.log(&[&summary.namespace, &summary.name, text(&launch.spec["name"])]);
    let mut process = match Process::spawn(&mut command, &log) {
        Ok(process) => process,
        Err(error) => return Exit::new(START_ERROR, format!("cannot start the program: {error}")),
    };
    container.mark_running(false);

    let refresh_volumes = async {
        loop {
            sleep(VOLUME_REFRESH).await;
            // The files stay as they are while the API is away.
            let _ = launch.mount(cluster).await;
        }
    };
    let message = tokio::select! {
        code = process.wait() => return Exit::new(code, ""),
        () = container.killed.cancelled() => return Exit::new(process.kill().await, ""),
        probe = probes::run(container, &launch.spec) => format!("it failed its {probe} probe"),
        () = container.stop.cancelled() => String::new(),
        () = refresh_volumes => String::new(),
    };
    container.update(|state| state.is_ready = false);
    let grace = if pod.borrow().is_gone { RETRY_PAUSE } else { pod.borrow().grace };
    tokio::select! {
        biased;
        () = container.until_power_is_off() => {}
        _ = process.terminate(grace) => {}
    }
    Exit::new(process.kill().await, message)
}
