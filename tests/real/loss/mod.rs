//! What a drill that lists no check finds, each beside a healthy cluster in which it finds nothing.

mod canaries;
mod charts;
mod few_rights;
mod healthy;
mod operators;
mod undisturbed;
mod writable;

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::good_upgrades::charts::{deployment, install};
use crate::good_upgrades::{AT_THE_END, command_drill, merged, run_into};
use crate::lab::*;

const RESTORED: &str = "state-is-restored: fail";

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn secret(name: &str, data: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": data}))
}

fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

fn owned_by(owned: Value, owner: &Value, is_controller: bool) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"],
        "uid": metadata["uid"], "controller": is_controller,
    });
    merged(owned, json!({"metadata": {"ownerReferences": [reference]}}))
}

/// A kind in a group of its own, since the tests share a server.
struct CustomKind {
    group: String,
    kind: &'static str,
    definition: Value,
}

impl CustomKind {
    fn new(kind: &'static str, scope: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let group = format!("g{}.example.com", MADE.fetch_add(1, Ordering::Relaxed));
        let plural = format!("{}s", kind.to_lowercase());
        let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}, "tier": {"type": "string"}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let spec = json!({
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let name = format!("{plural}.{group}");
        let definition = object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &name,
            json!({"spec": spec}),
        );
        Self { group, kind, definition }
    }

    fn installed(cluster: &Cluster, kind: &'static str, scope: &str) -> Self {
        let custom = Self::new(kind, scope);
        create(cluster, "default", &custom.definition);
        custom.wait_until_served(cluster);
        custom
    }

    fn wait_until_served(&self, cluster: &Cluster) {
        let list = format!("/apis/{}/v1/{}s", self.group, self.kind.to_lowercase());
        until("the kind is served", || {
            cluster.exists(&list) && cluster.exists(&format!("/apis/{}/v1", self.group))
        });
    }

    /// For kubectl.
    fn name(&self) -> &str {
        text(&self.definition["metadata"]["name"])
    }

    fn object(&self, name: &str) -> Value {
        object(
            &format!("{}/v1", self.group),
            self.kind,
            name,
            json!({"spec": {"size": 3, "tier": "gold"}}),
        )
    }
}

/// Returns it as stored.
fn create(cluster: &Cluster, namespace: &str, object: &Value) -> Value {
    cluster.write("object.json", object.to_string());
    serde_json::from_str(&cluster.kubectl(&format!("-n {namespace} create -f object.json -o json")))
        .unwrap()
}

fn other_namespace(cluster: &Cluster, beside: &str) -> String {
    let name = format!("{beside}-other");
    cluster.add_namespace(&name);
    name
}

/// An operator of one pod, and a drill that changes its image. `damage` follows the upgrade's rollout.
fn operator_drill(cluster: &Cluster, operator: &Workload, damage: &str, rest: &str) {
    let set = |image| {
        format!(
            "k set image deployment/{0} app={image}\nk rollout status deployment/{0}",
            operator.name
        )
    };
    let track = json!({"track": [{"kind": "Deployment", "namespace": operator.namespace, "name": operator.name}]});
    command_drill(
        cluster,
        &operator.namespace,
        [&format!("{}\n{damage}", set(NEW)), &set(OLD)],
        track,
        rest,
    );
}

fn operator(cluster: &Cluster) -> Workload<'_> {
    cluster.workload_with(Kind::Rolling, "operator", json!({"replicas": 1}))
}

fn lines_of(drill: &Process, field: &str) -> String {
    Vec::from_iter(items(&drill.round()[field]).iter().map(text)).join("\n")
}

fn passed_ids(drill: &Process) -> String {
    let round = drill.round();
    let passed = items(&round["checks"]).iter().filter(|check| check["result"] == "pass");
    Vec::from_iter(passed.map(|check| text(&check["id"]))).join(" ")
}
