//! Workloads for the real controller manager to roll out.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{Cluster, each, items, until};

pub const OLD: &str = "registry.example/app:1";
pub const NEW: &str = "registry.example/app:2";
/// The actors' kubelet cannot pull this one, and the next keeps crashing.
pub const MISSING: &str = "registry.example/app:missing";
pub const CRASHING: &str = "registry.example/app:crash";
/// Of every workload. A DaemonSet has one on each worker.
pub const PODS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Rolling,
    Recreate,
    StatefulSet,
    DaemonSet,
}

pub struct Workload<'a> {
    cluster: &'a Cluster,
    kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub path: String,
    /// Its spec as the server stored it.
    original: Value,
}

impl Cluster {
    /// One that an earlier test made has been emptied.
    pub fn add_namespace(&self, name: &str) {
        if !self.exists(&format!("/api/v1/namespaces/{name}")) {
            self.ok("POST", "/api/v1/namespaces", json!({"metadata": {"name": name}}));
        }
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        until("pods may be made", || self.exists(&account));
    }

    pub fn workload(&self, kind: Kind) -> Workload<'_> {
        self.workload_with(kind, "app", json!({}))
    }

    /// In a namespace of its own.
    pub fn workload_with(&self, kind: Kind, name: &str, changes: Value) -> Workload<'_> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let namespace = format!("shop-{}", MADE.fetch_add(1, Ordering::Relaxed));
        self.add_namespace(&namespace);
        self.workload_in(&namespace, kind, name, changes)
    }

    /// With `changes` merged into its spec, and rolled out.
    pub fn workload_in(
        &self,
        namespace: &str,
        kind: Kind,
        name: &str,
        changes: Value,
    ) -> Workload<'_> {
        let container =
            |name| json!({"name": name, "image": OLD, "env": [{"name": "A", "value": "b"}]});
        let pod = json!({
            "initContainers": [container("prepare")],
            "containers": [container("sidecar"), container("app")],
        });
        let mut spec = json!({
            "replicas": PODS,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        });
        let (kind, particulars) = match kind {
            Kind::Rolling => ("Deployment", json!({})),
            Kind::Recreate => ("Deployment", json!({"strategy": {"type": "Recreate"}})),
            Kind::StatefulSet => ("StatefulSet", json!({"serviceName": name})),
            Kind::DaemonSet => ("DaemonSet", json!({"replicas": null})),
        };
        json_patch::merge(&mut spec, &particulars);
        json_patch::merge(&mut spec, &changes);
        let namespace = namespace.to_owned();
        let collection = format!("/apis/apps/v1/namespaces/{namespace}/{}s", kind.to_lowercase());
        let mut stored =
            self.ok("POST", &collection, json!({"metadata": {"name": name}, "spec": spec}));
        let (path, original) = (format!("{collection}/{name}"), stored["spec"].take());
        let workload =
            Workload { cluster: self, kind, namespace, name: name.into(), path, original };
        until("the workload is rolled out", || workload.kubectl_says_done());
        workload
    }
}

impl Workload<'_> {
    /// For the list in a drill file.
    pub fn entry(&self, images: &str) -> String {
        let Self { kind, namespace, name, .. } = self;
        format!(
            "    - {{kind: {kind}, namespace: {namespace}, name: {name}, images: {{{images}}}}}\n"
        )
    }

    pub fn kubectl(&self, before: &str, after: &str) -> String {
        let Self { kind, namespace, name, .. } = self;
        self.cluster.kubectl(&format!("-n {namespace} {before} {kind}/{name} {after}"))
    }

    pub fn kubectl_says_done(&self) -> bool {
        !self.kubectl("rollout status", "--watch=false").contains("Waiting")
    }

    pub fn pods(&self) -> Vec<Value> {
        self.cluster.list(&format!("/api/v1/namespaces/{}/pods", self.namespace))
    }

    /// Lets `most` of its pods with this image become ready, and holds the kubelets at the next.
    pub fn ration(&self, image: &'static str, most: usize) {
        let (namespace, mut ready) = (self.namespace.clone(), BTreeSet::new());
        self.cluster.gate.hold_if(move |_, pod| {
            let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
            let counts = pod["metadata"]["namespace"] == namespace
                && pod["spec"]["containers"][1]["image"] == image
                && items(&pod["status"]["conditions"]).iter().any(is_ready);
            let uid = pod["metadata"]["uid"].to_string();
            if counts && ready.len() < most {
                ready.insert(uid.clone());
            }
            counts && !ready.contains(&uid)
        });
    }

    #[track_caller]
    pub fn assert_runs(&self, image: &str, pods: usize) {
        assert_eq!(each(&self.pods(), "/spec/containers/1/image"), vec![image; pods]);
        assert!(self.kubectl_says_done());
    }

    #[track_caller]
    pub fn assert_is_as_it_was(&self) {
        assert_eq!(self.cluster.get(&self.path)["spec"], self.original);
        self.assert_runs(OLD, PODS);
    }
}

/// The start of a drill file. Entries follow, and then any other keys of `upgrade`.
pub const WORKLOAD_DRILL: &str = "name: test\nupgrade:\n  settle: 1s\n  workloads:\n";
pub const TO_NEW: &str = "app: registry.example/app:2";
