//! One test's turn on a shared API server, emptied and then filled by new actors.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use sim_controls::Actors;
use tempfile::TempDir;
use upheaval::sim::actors::world::Actor;
use upheaval::sim::setup::{Flavour, Scenario, Setup};

use super::{ControlPlane, Gate, block_on, each, items, json_lines, succeed, text};
use crate::api_checks;

static OPENSHIFT: LazyLock<Mutex<ControlPlane>> =
    LazyLock::new(|| ControlPlane::bare(false).with_openshift_crds().into());
static PLAIN: LazyLock<Mutex<ControlPlane>> = LazyLock::new(|| ControlPlane::bare(true).into());

pub const CLUSTER_VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";
pub const OPERATORS: &str = "/apis/config.openshift.io/v1/clusteroperators";
pub const POOLS: &str = "/apis/machineconfiguration.openshift.io/v1/machineconfigpools";
pub const HOME: &str = "/api/v1/namespaces/upheaval";
const OPENSHIFT_KINDS: [&str; 5] = [
    "/apis/config.openshift.io/v1/clusterversions",
    OPERATORS,
    "/apis/config.openshift.io/v1/infrastructures",
    "/apis/operator.openshift.io/v1/etcds",
    POOLS,
];
/// Owners before what they own.
const WORKLOAD_KINDS: [(&str, &str); 7] = [
    ("/apis/policy/v1", "poddisruptionbudgets"),
    ("/apis/apps/v1", "deployments"),
    ("/apis/apps/v1", "replicasets"),
    ("/apis/apps/v1", "statefulsets"),
    ("/apis/apps/v1", "daemonsets"),
    ("/apis/apps/v1", "controllerrevisions"),
    ("/api/v1", "pods"),
];
const OURS: &str = "labelSelector=app.kubernetes.io/managed-by%3Dupheaval";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/upheaval/leases";

pub struct Cluster {
    actors: Option<Actors>,
    pub gate: Gate,
    pub client: kube::Client,
    pub folder: TempDir,
    openshift: bool,
    audit_from: u64,
    pub server: MutexGuard<'static, ControlPlane>,
}

impl Cluster {
    /// Has OpenShift's CRDs, and no objects or actors.
    pub fn empty() -> Self {
        Self::take(&OPENSHIFT, true)
    }

    pub fn openshift() -> Self {
        Self::openshift_with(|_| ())
    }

    pub fn openshift_with(change: impl FnOnce(&mut Setup)) -> Self {
        let mut cluster = Self::empty();
        cluster.populate(&Actor::ALL, change);
        cluster
    }

    /// As kubeadm makes it, with the real controller manager.
    pub fn plain() -> Self {
        let kubeadm = |setup: &mut Setup| {
            setup.flavour = Flavour::Kubeadm;
            setup.topology.workers = 4;
        };
        let mut cluster = Self::take(&PLAIN, false);
        cluster.populate(&[Actor::Kubelet], kubeadm);
        cluster
    }

    fn take(shared: &'static Mutex<ControlPlane>, openshift: bool) -> Self {
        let server = shared.lock().unwrap_or_else(PoisonError::into_inner);
        // An earlier test may have failed while it was down.
        if TcpStream::connect(server.read("url").replace("https://", "")).is_err() {
            server.start_api_server();
        }
        let cluster = Self::on(server, openshift);
        cluster.clear();
        cluster
    }

    pub(super) fn on(server: MutexGuard<'static, ControlPlane>, openshift: bool) -> Self {
        let file = Kubeconfig::read_from(server.dir.join("admin.kubeconfig")).unwrap();
        let client = block_on(async {
            let options = KubeConfigOptions::default();
            let mut config = kube::Config::from_custom_kubeconfig(file, &options).await.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        let audit_from = fs::metadata(server.dir.join("audit.log")).unwrap().len();
        let (gate, folder) = (Gate::default(), TempDir::new().unwrap());
        Self { actors: None, gate, client, folder, openshift, audit_from, server }
    }

    fn clear(&self) {
        let delete = |path: &str| self.ok("DELETE", path, json!({"gracePeriodSeconds": 0}));
        let (configs, events) = (format!("{HOME}/configmaps"), format!("{HOME}/events"));
        let announced = "/api/v1/namespaces/openshift-cluster-version/events";
        let secrets = format!("{HOME}/secrets?{OURS}");
        let custom = OPENSHIFT_KINDS.into_iter().filter(|_| self.openshift);
        for path in custom.chain([LEASES, &configs, &secrets, &events, announced, "/api/v1/nodes"])
        {
            delete(path);
        }
        for (root, kind) in WORKLOAD_KINDS {
            let objects = self.list(&format!("{root}/{kind}"));
            for namespace in BTreeSet::from_iter(each(&objects, "/metadata/namespace")) {
                delete(&format!("{root}/namespaces/{namespace}/{kind}"));
            }
        }
        // No controller is there to finish the deletion.
        if self.openshift && self.exists(HOME) {
            let mut namespace = delete(HOME);
            namespace["spec"] = json!({});
            self.ok("PUT", &format!("{HOME}/finalize"), namespace);
        }
    }

    pub(super) fn populate(&mut self, cast: &[Actor], change: impl FnOnce(&mut Setup)) {
        let mut setup = Setup::new(Scenario::Healthy, 1);
        (setup.start, setup.pace) = (jiff::Timestamp::now(), 0.001);
        change(&mut setup);
        let start =
            async { Actors::start(self.gate.before(self.client.clone()), setup, cast).await };
        let actors = block_on(start);
        assert_eq!(actors.refused_writes(), [""; 0]);
        self.actors = Some(actors);
    }

    pub fn actors(&self) -> &Actors {
        self.actors.as_ref().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let (code, reply) = block_on(api_checks::call(&self.client, method, path, body));
        assert!(code < 300, "{method} {path}: {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    #[track_caller]
    pub fn merge(&self, path: &str, patch: Value) -> Value {
        self.ok(api_checks::MERGE, path, patch)
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    pub fn exists(&self, path: &str) -> bool {
        let (code, reply) = block_on(api_checks::call(&self.client, "GET", path, Value::Null));
        assert!(matches!(code, 200 | 404), "{path}: {reply}");
        code == 200
    }

    /// Its words are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        let mut kubectl = Command::new(self.server.dir.join("bin/kubectl"));
        kubectl.env_clear().env("KUBECONFIG", self.server.dir.join("admin.kubeconfig"));
        succeed(
            kubectl.env("HOME", &self.server.dir).current_dir(&self.folder).args(words.split(' ')),
        )
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// What the built binary has asked of the server in this test, by the audit log.
    pub fn audit(&self) -> Vec<Value> {
        let (mut log, mut bytes) = (File::open(self.server.dir.join("audit.log")).unwrap(), vec![]);
        log.seek(SeekFrom::Start(self.audit_from)).unwrap();
        log.read_to_end(&mut bytes).unwrap();
        let log = String::from_utf8_lossy(&bytes);
        let ours = log.split_inclusive('\n').filter(|line| line.contains(r#"Agent":"upheaval/"#));
        json_lines(ours.collect::<String>().as_bytes())
    }

    /// The writes that stored something.
    pub fn writes(&self) -> Vec<Value> {
        let mut calls = self.audit();
        calls.retain(|call| {
            let uri = text(&call["requestURI"]);
            !matches!(text(&call["verb"]), "get" | "list" | "watch")
                && call["responseStatus"]["code"].as_u64() < Some(300)
                && !uri.contains("dryRun=All")
                && !uri.contains("/selfsubjectaccessreviews")
        });
        calls
    }

    /// The writes that asked for a release or for images. A withdrawal counts, as it has a record. The
    /// clean-up's removal of `desiredUpdate` has none.
    pub fn requests(&self) -> Vec<Value> {
        let mut writes = self.writes();
        writes.retain(|call| {
            let body = &call["requestObject"];
            body["spec"] != json!({"desiredUpdate": null})
                || body["metadata"]["annotations"].is_object()
        });
        writes.retain(|call| call["verb"] == "patch" && call["requestObject"]["spec"].is_object());
        writes
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        let mut left = self.list(&format!("/api/v1/pods?{OURS}"));
        left.extend(self.list(&format!("/api/v1/configmaps?{OURS}")));
        left.extend(self.list(&format!("/api/v1/secrets?{OURS}")));
        left.retain(|it| !text(&it["metadata"]["name"]).starts_with("upheaval-run-"));
        left.extend(self.list(LEASES));
        let workloads = WORKLOAD_KINDS.map(|(root, kind)| format!("{root}/{kind}"));
        let custom = OPENSHIFT_KINDS.into_iter().filter(|_| self.openshift).map(str::to_owned);
        let marked = |it: &Value| {
            it["metadata"]["name"] == "upheaval"
                || it["metadata"]["annotations"].to_string().contains("upheaval.dev/")
                || each(items(&it["metadata"]["managedFields"]), "/manager")
                    .iter()
                    .any(|manager| manager.starts_with("upheaval"))
        };
        left.extend(custom.chain(workloads).flat_map(|path| self.list(&path)).filter(marked));
        assert_eq!(each(&left, "/metadata/name"), [""; 0], "left behind");
        assert_eq!(
            self.actors.iter().flat_map(Actors::refused_writes).collect::<Vec<_>>(),
            [""; 0]
        );
    }

    /// It is in no output, no file of the run and no request to the cluster.
    #[track_caller]
    pub fn assert_keeps_secret(&self, said: &str, secret: &str) {
        let files = succeed(Command::new("grep").args(["-r", "", "out"]).current_dir(&self.folder));
        for place in [said, &files, &Value::from(self.audit()).to_string()] {
            assert_eq!(place.lines().find(|line| line.contains(secret)), None);
        }
    }

    /// The cluster is back where it began, by exactly one upgrade and one rollback.
    #[track_caller]
    pub fn assert_went_there_and_back(&self) {
        let requests = self.requests();
        let asked = |field| each(&requests, &format!("/requestObject/spec/desiredUpdate/{field}"));
        assert_eq!(requests.len(), 2, "{requests:#?}");
        assert_eq!(asked("version")[0], "4.20.2");
        let status = &self.get(CLUSTER_VERSION)["status"];
        let history = items(&status["history"]);
        assert_eq!(each(history, "/version"), ["4.20.1", "4.20.2", "4.20.1"]);
        assert_eq!(each(history, "/state"), ["Completed", "Partial", "Completed"]);
        assert_eq!(asked("image")[1], history[2]["image"]);
        assert_eq!(self.get(CLUSTER_VERSION)["spec"]["desiredUpdate"], Value::Null);
        assert!(self.actors().state().converged);
        self.assert_nothing_left();
    }
}
