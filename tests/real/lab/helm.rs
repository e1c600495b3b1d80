//! A real Helm release, and a second version of its chart.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::*;

pub struct HelmRelease<'a> {
    cluster: &'a Cluster,
    pub namespace: String,
    tools: PathBuf,
    pub original_manifest: String,
}

pub fn chart_workload(kind: &str, name: &str, replicas: u32, image: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "app", "image": image}]});
    let mut spec = json!({
        "replicas": replicas, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    if kind == "StatefulSet" {
        spec["serviceName"] = name.into();
    }
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn chart_hook(name: &str, when: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "hook", "image": OLD}]});
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "annotations": {"helm.sh/hook": when}},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    })
}

impl Cluster {
    /// The upgrade changes `web` (5 pods) and `db` (2), adds `extra` (1), drops `legacy`, and leaves `cache`.
    pub fn helm_release(&self) -> HelmRelease<'_> {
        for (chart, version, image, only_here) in
            [("v1", "1.0.0", OLD, "legacy"), ("v2", "2.0.0", NEW, "extra")]
        {
            let data = json!({"greeting": "{{ .Values.greeting }}", "tag": "{{ .Values.tag }} {{ kindOf .Values.tag }}"});
            // Neither of these changes makes a new pod.
            let (mut cache, mut manual) = (
                chart_workload("Deployment", "cache", 1, OLD),
                chart_workload("StatefulSet", "manual", 1, "{{ .Values.image }}"),
            );
            manual["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
            if image == NEW {
                cache["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
            }
            let objects = [
                chart_workload("Deployment", "web", 5, "{{ .Values.image }}"),
                chart_workload("StatefulSet", "db", 2, "{{ .Values.image }}"),
                cache,
                manual,
                chart_workload("Deployment", only_here, 1, "{{ .Values.image }}"),
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data}),
                chart_hook("migrate", "pre-upgrade"),
                chart_hook("unmigrate", "pre-rollback"),
            ];
            self.write_chart(chart, version, &objects);
            let values = json!({"image": image, "greeting": "default", "tag": "1"});
            self.write(&format!("{chart}/values.yaml"), values.to_string());
        }
        let release = self.install_chart("helm", "--set greeting=hello");
        self.kubectl(&format!("-n {} rollout restart deployment/legacy", release.namespace));
        self.kubectl(&format!(
            "-n {} wait --for jsonpath={{.status.readyReplicas}}=1 statefulset/manual",
            release.namespace
        ));
        for name in ["deployment/web", "statefulset/db", "deployment/cache", "deployment/legacy"] {
            self.kubectl(&format!("-n {} rollout status {name}", release.namespace));
        }
        release
    }

    pub fn write_chart(&self, folder: &str, version: &str, objects: &[Value]) {
        fs::create_dir_all(self.folder.path().join(folder).join("templates")).unwrap();
        let chart = json!({"apiVersion": "v2", "name": "shop", "version": version});
        self.write(&format!("{folder}/Chart.yaml"), chart.to_string());
        let templates =
            String::from_iter(objects.iter().map(|object| format!("---\n{object:#}\n")));
        self.write(&format!("{folder}/templates/all.yaml"), templates);
    }

    /// Installs the chart in `v1`. `helm` is a name that the lab knows, such as `helm@3.19`.
    pub fn install_chart(&self, helm: &str, flags: &str) -> HelmRelease<'_> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let tools = tools_with(helm);
        let namespace = format!("release-{}", MADE.fetch_add(1, Ordering::Relaxed));
        self.add_namespace(&namespace);
        let mut release =
            HelmRelease { cluster: self, namespace, tools, original_manifest: String::new() };
        release.helm(format!("install shop v1 {flags}").trim());
        release.original_manifest = release.helm("get manifest shop");
        release
    }
}

impl HelmRelease<'_> {
    #[track_caller]
    pub fn helm(&self, words: &str) -> String {
        let (mut helm, cluster) = (Command::new(self.tools.join("helm")), self.cluster);
        helm.env_clear().env("HOME", cluster.folder.path()).current_dir(&cluster.folder);
        helm.env("KUBECONFIG", cluster.server.dir.join("admin.kubeconfig"));
        succeed(helm.args(words.split(' ')).args(["-n", &self.namespace]))
    }

    /// `keys` go into `upgrade.helm`, and `rest` follows the keys of `upgrade`.
    pub fn drill(&self, keys: &str, rest: &str) {
        let helm = format!("{{release: shop, namespace: {}, {keys}}}", self.namespace);
        self.cluster
            .drill(&[&format!("name: test\nupgrade:\n  helm: {helm}\n  settle: 1s\n"), rest]);
    }

    /// With an environment that would take Helm to a closed port.
    pub fn start(&self, words: &str) -> Process {
        let (path, home) =
            (format!("{}:/usr/bin:/bin", self.tools.display()), self.cluster.folder.path());
        let home = home.to_str().unwrap();
        let elsewhere = ("HELM_KUBEAPISERVER", "https://127.0.0.1:1");
        self.cluster
            .start_with(words, &[("PATH", &path), ("HOME", home), ("TMPDIR", home), elsewhere])
    }

    pub fn path(&self, root: &str, rest: &str) -> String {
        format!("{root}/namespaces/{}/{rest}", self.namespace)
    }

    /// Waits until the hook has a pod in this phase, and returns its name.
    pub fn hook_pod(&self, name: &str, phase: &str) -> String {
        let pods = self.path("/api/v1", &format!("pods?labelSelector=job-name%3D{name}"));
        let mut found = None;
        until("the hook has a pod", || {
            found =
                self.cluster.list(&pods).into_iter().find(|pod| pod["status"]["phase"] == phase);
            found.is_some()
        });
        text(&found.unwrap()["metadata"]["name"]).to_owned()
    }

    pub fn running_hook(&self, name: &str) -> String {
        self.hook_pod(name, "Running")
    }

    fn end_pod(&self, pod: &str, phase: &str) {
        let status = self.path("/api/v1", &format!("pods/{pod}/status"));
        self.cluster.merge(&status, json!({"status": {"phase": phase, "conditions": null}}));
    }

    pub fn end_hook(&self, name: &str, phase: &str) {
        self.end_pod(&self.running_hook(name), phase);
    }

    /// Keeps the kubelets held until Helm has rolled back, or the upgrade would run on to its end.
    pub fn roll_back_from_half(&self) {
        self.end_pod(&self.hook_pod("unmigrate", "Pending"), "Succeeded");
        until("Helm has rolled back", || {
            let metadata = self.helm("get metadata shop -o json");
            metadata.contains(r#""version":"1.0.0""#) && metadata.contains(r#""status":"deployed""#)
        });
        self.cluster.gate.open();
    }

    /// Lets half of the eight new pods become ready, and holds the kubelets at the next.
    pub fn stop_at_half(&self) {
        let mut ready = BTreeSet::new();
        self.cluster.gate.hold_if(move |_, pod| {
            let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
            let counts = pod["spec"]["containers"][0]["image"] == NEW
                && items(&pod["status"]["conditions"]).iter().any(is_ready);
            let uid = pod["metadata"]["uid"].to_string();
            if counts && ready.len() < 4 {
                ready.insert(uid.clone());
            }
            counts && !ready.contains(&uid)
        });
    }

    /// The chart of each revision.
    pub fn history(&self) -> Vec<String> {
        let history: Value = serde_json::from_str(&self.helm("history shop -o json")).unwrap();
        each(items(&history), "/chart").into_iter().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn assert_has_status(&self, status: &str) {
        assert_says(&self.helm("get metadata shop -o json"), &[&format!(r#""status":"{status}""#)]);
    }

    #[track_caller]
    pub fn assert_is_on_the_old_chart(&self) {
        self.assert_has_status("deployed");
        assert_eq!(self.helm("get manifest shop"), self.original_manifest);
    }

    #[track_caller]
    pub fn assert_is_as_it_was(&self) {
        self.assert_is_on_the_old_chart();
        let deployments = self.cluster.list(&self.path("/apis/apps/v1", "deployments"));
        assert_eq!(each(&deployments, "/metadata/name"), ["cache", "legacy", "web"]);
        let pods =
            self.cluster.list(&self.path("/api/v1", "pods?labelSelector=app%20in%20(web,db)"));
        assert_eq!(each(&pods, "/spec/containers/0/image"), [OLD; 7]);
        self.cluster.assert_nothing_left();
    }
}
