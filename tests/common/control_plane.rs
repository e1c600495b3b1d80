//! The product's lab, with users and an audit log for tests and benchmarks. It ends with this process.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use upheaval::config::BuildChoice;
use upheaval::config::ControlPlaneProcess::{Etcd, KubeApiserver, KubeControllerManager};
use upheaval::lab::binaries::{Project, find_or_install};
use upheaval::lab::{Build, Lab, LabFolder, LabSpec, MasterRelease};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const BINARY: &str = env!("CARGO_BIN_EXE_upheaval");
const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/tools.sh");
/// Each user, and the file that logs in as that user. `drill` is for the program under test.
const USERS: [(&str, &str); 2] = [("drill", "kubeconfig"), ("admin", "admin.kubeconfig")];

/// A folder with kubectl and these, as tools.sh names them.
pub fn tools(names: &[&str]) -> Result<PathBuf> {
    let output = Command::new(TOOLS).args(names).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

pub async fn build(project: Project, version: &str) -> Result<Build> {
    Ok(find_or_install(project, &BuildChoice::Version(version.parse()?)).await?)
}

pub async fn release(kubernetes: &str) -> Result<MasterRelease> {
    let kubernetes = build(Project::Kubernetes, kubernetes).await?;
    Ok(MasterRelease {
        kubernetes,
        etcd: build(Project::Etcd, "3.4.16").await?,
        flags: BTreeMap::new(),
    })
}

/// One etcd member and one API server. The nodes and pods are left to the caller.
pub async fn bare_servers(with_controller_manager: bool) -> Result<LabSpec> {
    let mut release = release("1.34.3").await?;
    // These plug-ins leave work for controllers that are not running.
    let accounts = if with_controller_manager { "" } else { ",ServiceAccount" };
    let plugins = format!("--disable-admission-plugins=TaintNodesByCondition{accounts}");
    release.flags.insert(KubeApiserver, vec![plugins]);
    // It outlives the API server, and does not mark silent nodes NotReady.
    let flags = ["--leader-elect=false", "--controllers=*,-node-lifecycle-controller"];
    release.flags.insert(KubeControllerManager, flags.map(str::to_owned).into());
    let processes = [Etcd, KubeApiserver, KubeControllerManager];
    Ok(LabSpec::servers_only(release, &processes[..2 + usize::from(with_controller_manager)]))
}

pub struct ControlPlane {
    /// Holds the users' kubeconfigs, `url`, `audit.log`, `tokens.csv`, `pki/` and `bin/kubectl`.
    pub dir: PathBuf,
    pub lab: Lab,
}

/// Each write is logged with its body. Reads and leases are logged at the level `reads`.
fn audit_policy(reads: &str) -> String {
    let rules = json!([
        {"level": "None", "users": ["system:apiserver", "lab"]},
        {"level": reads, "verbs": ["get", "list", "watch"]},
        {"level": reads, "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}]},
        {"level": "Metadata", "resources": [{"group": "apiextensions.k8s.io"}]},
        {"level": "Request"},
    ]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
        .to_string()
}

impl ControlPlane {
    pub async fn start(mut spec: LabSpec, audits_reads: bool) -> Result<Self> {
        let folder = LabFolder::temporary()?;
        let dir = folder.path().join("test");
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let lab = Lab::spawn(Path::new(BINARY), folder.clone())?;

        let tokens = USERS.map(|_| format!("{:032x}", rand::random::<u128>()));
        let users = || USERS.iter().zip(&tokens);
        let lines =
            users().map(|((user, _), token)| format!("{token},{user},{user},system:masters\n"));
        let mut flags = vec!["--audit-log-maxsize=10000".to_owned()];
        for (flag, name, content) in [
            ("token-auth-file", "tokens.csv", lines.collect()),
            (
                "audit-policy-file",
                "audit-policy.json",
                audit_policy(if audits_reads { "Metadata" } else { "None" }),
            ),
            // The servers append to a log that is there, and would each replace one that is not.
            ("audit-log-path", "audit.log", String::new()),
        ] {
            fs::write(dir.join(name), content)?;
            flags.push(format!("--{flag}={}", dir.join(name).display()));
        }
        let upgraded = spec.upgrade.iter_mut().map(|upgrade| &mut upgrade.release);
        for release in upgraded.chain([&mut spec.release]) {
            release.flags.entry(KubeApiserver).or_default().extend(flags.clone());
        }
        let is_alone = spec.masters == 1;
        lab.start(spec).await?;

        // Without the balancer, a server that is down refuses connections.
        let url = match is_alone {
            true => fs::read_to_string(folder.node("master-0").join("kube-apiserver.url"))?,
            false => kube::config::Kubeconfig::read_from(folder.kubeconfig())?
                .clusters
                .into_iter()
                .find_map(|named| named.cluster?.server)
                .ok_or("the lab's kubeconfig names no server")?,
        };
        let url = url.trim();
        fs::write(dir.join("url"), url)?;
        symlink(folder.pki(""), dir.join("pki"))?;
        symlink(tools(&[])?, dir.join("bin"))?;
        let authority = BASE64_STANDARD.encode(fs::read(folder.pki("ca.crt"))?);
        for ((user, file), token) in users() {
            let text = format!(
                "apiVersion: v1\nkind: Config\ncurrent-context: lab\nclusters:\n  - name: lab\n    cluster:\n      \
                 server: {url}\n      certificate-authority-data: {authority}\nusers:\n  - name: \"{user}\"\n    user:\n      \
                 token: \"{token}\"\ncontexts:\n  - name: lab\n    context:\n      cluster: lab\n      user: \"{user}\"\n"
            );
            fs::write(dir.join(file), text)?;
        }
        Ok(Self { dir, lab })
    }

    /// The real ones from `UPHEAVAL_TEST_DATA` if that is set, and otherwise ones with open schemas.
    pub async fn load_openshift_crds(&self) -> Result {
        let open = |(group, kind): (&str, &str)| {
            let plural = kind.to_lowercase() + "s";
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
            let crd = json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{group}")},
                "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [version]},
            });
            ("CustomResourceDefinition".to_owned(), crd.to_string().into())
        };
        let crds = match std::env::var_os("UPHEAVAL_TEST_DATA") {
            Some(data) => {
                upheaval::cli::dump::read(&[Path::new(&data).join("crds")], |_| true)?.objects
            }
            None => Vec::from(
                [
                    ("config.openshift.io", "ClusterVersion"),
                    ("config.openshift.io", "ClusterOperator"),
                    ("config.openshift.io", "Infrastructure"),
                    ("operator.openshift.io", "Etcd"),
                    ("machineconfiguration.openshift.io", "MachineConfigPool"),
                ]
                .map(open),
            ),
        };
        upheaval::lab::load(&self.lab.folder, &crds, false).await?;
        let mut wait = Command::new(self.dir.join("bin/kubectl"));
        wait.env_clear()
            .env("HOME", &self.dir)
            .env("KUBECONFIG", self.dir.join("admin.kubeconfig"));
        wait.args("wait --for condition=Established crd --all".split(' '));
        // kubectl gives up at once on a CRD that has no conditions yet.
        while !wait.output()?.status.success() {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Ok(())
    }
}
