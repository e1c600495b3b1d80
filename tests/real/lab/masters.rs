//! Three masters of a test's own, with the lab's stand-in kubelets and the Deployment `web`.

use std::fs;
use std::ops::Deref;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;
use upheaval::config::ControlPlaneProcess;
use upheaval::lab::{LabSpec, LabUpgrade, Request};
use upheaval::sim::actors::world::Actor;

use super::{BINARY, Cluster, ControlPlane, block_on, items, succeed, text};
use crate::control_plane::release;

pub const MASTERS: [&str; 3] = ["master-0", "master-1", "master-2"];

pub const WEB_UPGRADE: &str = "\
name: three-masters
upgrade:
  workloads:
    - {kind: Deployment, namespace: default, name: web, images: {web: \"registry.example/web:2\"}}
  settle: 10s
  settleTimeout: 90s
rollback: {at: 50%}
";
pub const TWO_REBOOTS: &str =
    "reboots: {mode: mixed, delay: 1s..3s, cooldown: 0s, max: 2, recoveryTimeout: 3m}\n";

/// They stop when this is dropped.
pub struct Masters(Cluster);

impl Masters {
    /// On 1.33, from which their API servers can be moved to 1.34.
    fn servers() -> ControlPlane {
        let start = async {
            let processes = vec![ControlPlaneProcess::KubeApiserver];
            let spec = LabSpec {
                upgrade: Some(LabUpgrade { release: release("1.34.3").await?, processes }),
                masters: 3,
                workers: 2,
                has_stand_ins: true,
                // Slow enough for two reboots within half of the rollout.
                pod_start: Duration::from_secs(4),
                ..LabSpec::servers_only(release("1.33.4").await?, &ControlPlaneProcess::ALL)
            };
            ControlPlane::start(spec, false).await
        };
        block_on(start).unwrap()
    }

    fn on(server: ControlPlane, is_openshift: bool) -> Self {
        let server = &*Box::leak(Box::new(Mutex::new(server)));
        let cluster = Cluster::on(server.lock().unwrap(), is_openshift);
        let labels = json!({"app": "web"});
        let pod = json!({"containers": [{"name": "web", "image": "registry.example/web:1"}]});
        let spec = json!({
            "replicas": 12,
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        let web = json!({"metadata": {"name": "web"}, "spec": spec});
        cluster.ok("POST", "/apis/apps/v1/namespaces/default/deployments", web);
        cluster.server.request(Request::SetUp);
        Self(cluster)
    }

    pub fn start() -> Self {
        Self::on(Self::servers(), false)
    }

    pub fn with_openshift_operators() -> Self {
        let mut masters = Self::on(Self::servers().with_openshift_crds(), true);
        masters.0.populate(&[Actor::VersionOperator], |setup| setup.pace = 0.002);
        masters
    }

    /// A drill that moves the API servers as a playbook would, by `upgrade.command`.
    pub fn api_server_upgrade(&self) -> String {
        let program = format!(
            "env, UPHEAVAL_LAB={}, {BINARY}, --lab-move",
            self.server.lab.folder.path().display()
        );
        format!(
            "name: kubernetes-upgrade
upgrade:
  command: {{run: [{program}, upgraded], undo: [{program}, original]}}
  track:
    - kind: Pod
      namespace: kube-system
      selector: component=kube-apiserver
      updated: self.spec.containers[0].image.endsWith(':v1.34.3')
  timeout: 10m
  settle: 10s
  settleTimeout: 90s
rollback: {{at: 60%}}
"
        )
    }

    /// For each member, etcdctl and the member's own flags.
    fn members(&self) -> [(Command, Vec<String>); 3] {
        MASTERS.map(|node| {
            let pod = self.get(&format!("/api/v1/namespaces/kube-system/pods/etcd-{node}"));
            let words =
                Vec::from_iter(items(&pod["spec"]["containers"][0]["command"]).iter().map(text));
            (
                Command::new(format!("{}ctl", words[0])),
                words.into_iter().map(str::to_owned).collect(),
            )
        })
    }

    pub fn save_snapshot(&self) {
        let [(mut etcdctl, _), ..] = self.members();
        etcdctl
            .current_dir(&self.server.dir)
            .arg("--endpoints")
            .arg(self.server.node_file(MASTERS[0], "etcd.url"));
        succeed(etcdctl.args("--cacert pki/ca.crt --cert pki/admin.crt --key pki/admin.key snapshot save saved.db".split(' ')));
    }

    /// Every write since the snapshot is lost.
    pub fn restore_snapshot(&self) {
        let members = self.members();
        let disable_all = |is_disabled| {
            for process in ControlPlaneProcess::ALL {
                MASTERS.iter().for_each(|node| self.server.disable(node, process, is_disabled));
            }
        };
        disable_all(true);
        for ((mut etcdctl, flags), node) in members.into_iter().zip(MASTERS) {
            fs::remove_dir_all(self.server.lab.folder.node(node).join("etcd")).unwrap();
            let is_identity = |flag: &&String| {
                ["--name", "--data-dir", "--initial-"].iter().any(|key| flag.starts_with(key))
            };
            etcdctl.current_dir(&self.server.dir).args(["snapshot", "restore", "saved.db"]);
            succeed(etcdctl.args(flags.iter().filter(is_identity)));
        }
        disable_all(false);
    }
}

impl Deref for Masters {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Drop for Masters {
    fn drop(&mut self) {
        self.0.server.lab.end();
    }
}
