//! `upgrade.patch` on a custom resource. The test plays its operator.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::lab::*;

pub const DATABASES: &str = "/apis/example.com/v1/namespaces/default/databases";
pub const MAIN: &str = "/apis/example.com/v1/namespaces/default/databases/main";
pub const DRILL: &str = r#"name: test
upgrade:
  patch:
    object: {apiVersion: example.com/v1, kind: Database, namespace: default, name: main}
    merge: {spec: {version: "16.4", tuning: {workers: 8}, legacy: null}}
  track:
    - apiVersion: example.com/v1
      kind: Database
      namespace: default
      selector: member
      updated: self.status.version == "16.4"
      failed: self.status.version == "corrupt"
  settle: 1s
"#;
pub const MEMBERS: [&str; 4] = ["m0", "m1", "m2", "m3"];
pub const MANIFEST: &str = "{apiVersion: example.com/v1, kind: Database, metadata: {name: main}, spec: {version: '16.3', legacy: true, size: 4}}";
pub const APPLY: &str = "apply --server-side --field-manager gitops -f main.yaml";

/// `main` is what is patched, and its four members are what is tracked.
pub fn with_database() -> Cluster {
    let cluster = Cluster::plain();
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let fields = json!({"version": {"type": "string"}, "legacy": {"type": "boolean"}, "size": {"type": "integer"}, "tuning": open, "mode": {"type": "string", "enum": ["fast"]}});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}, "status": open}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "databases.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Database", "plural": "databases"}, "versions": [version]},
    });
    cluster.write("crd.json", definition.to_string());
    cluster.kubectl("apply -f crd.json");
    until("the kind is served", || {
        cluster.kubectl("api-resources --api-group example.com").contains("Database")
    });
    cluster.ok("DELETE", DATABASES, json!({}));
    cluster.write("main.yaml", format!("---\n{MANIFEST}"));
    cluster.kubectl(APPLY);
    for name in MEMBERS {
        let metadata = json!({"name": name, "labels": {"member": name}});
        cluster.ok(
            "POST",
            DATABASES,
            json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata}),
        );
        report(
            &cluster,
            name,
            json!({"version": "16.3", "observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]}),
        );
    }
    cluster
}

fn report(cluster: &Cluster, member: &str, status: Value) {
    cluster.merge(&format!("{DATABASES}/{member}/status"), json!({"status": status}));
}

/// The operator: once `main` asks for this version, it gives that to these members.
pub fn reconcile(cluster: &Cluster, version: &str, members: &[&str]) {
    until("the version is asked for", || cluster.get(MAIN)["spec"]["version"] == version);
    members.iter().for_each(|member| report(cluster, member, json!({"version": version})));
}

/// The fields of each field manager.
pub fn owners(object: &Value) -> BTreeMap<&str, &Value> {
    let entries = items(&object["metadata"]["managedFields"]).iter();
    entries.map(|entry| (text(&entry["manager"]), &entry["fieldsV1"])).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_custom_resource_is_patched_rolled_back_at_half_and_handed_back_as_it_was() {
    let cluster = with_database();
    let before = cluster.get(MAIN);
    let resized =
        "checks: [{kind: restored, ignore: [{kind: Database, name: m1, fields: spec.size}]}]";
    cluster.drill(&[DRILL, AT_HALF, resized]);
    let mut drill = cluster.start(RUN);
    reconcile(&cluster, "16.4", &["m0"]);
    assert_eq!(
        cluster.get(MAIN)["spec"],
        json!({"version": "16.4", "size": 4, "tuning": {"workers": 8}})
    );

    // A status that lags is no progress, and neither is a member that goes.
    cluster.merge(&format!("{DATABASES}/m1"), json!({"spec": {"size": 2}}));
    report(&cluster, "m1", json!({"version": "16.4"}));
    cluster.merge(&format!("{DATABASES}/m3"), json!({"metadata": {"labels": null}}));
    drill.until("all that is seen", |it| {
        it.entries("component").iter().any(|it| text(&it["message"]).contains("only 3 of 4"))
    });
    let progress = drill.entries("progress").pop().unwrap();
    assert_eq!([&progress["updated"], &progress["total"]], [1, 4]);
    cluster.merge(&format!("{DATABASES}/m3"), json!({"metadata": {"labels": {"member": "m3"}}}));
    report(&cluster, "m1", json!({"observedGeneration": 2}));
    reconcile(&cluster, "16.3", &MEMBERS);
    drill.exits(0);

    assert_eq!(
        (drill.round()["rollback"]["actualPercent"].as_f64(), cluster.requests().len()),
        (Some(50.0), 2)
    );
    let after = cluster.get(MAIN);
    assert_eq!(
        (&after["spec"], &after["metadata"]["annotations"]),
        (&before["spec"], &Value::Null)
    );
    assert_eq!(owners(&after), owners(&before));
    cluster.write("main.yaml", format!("---\n{}", MANIFEST.replace("16.3", "17")));
    cluster.kubectl(APPLY);
}

#[test]
#[ignore = "needs a control plane"]
fn someone_elses_change_is_named_and_left_and_the_other_paths_are_restored() {
    let cluster = with_database();
    cluster.drill(&[DRILL, AT_HALF]);
    let mut drill = cluster.start(RUN);
    reconcile(&cluster, "16.4", &["m0"]);
    cluster.kubectl(r#"patch database main --type merge --field-manager dba -p {"spec":{"tuning":{"workers":2}}}"#);
    drill.exits(1);
    assert_says(
        &drill.failures(),
        &["field manager dba changed spec.tuning.workers of Database/default/main; it is left"],
    );
    assert_eq!(
        cluster.get(MAIN)["spec"],
        json!({"version": "16.3", "legacy": true, "size": 4, "tuning": {"workers": 2}})
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_object_a_pruned_field_and_an_unquoted_version_are_each_named() {
    let cluster = with_database();
    cluster.drill(&[&DRILL.replace("{version: \"16.4\"", "{version: 16.4")]);
    assert_says(&cluster.exits(3, RUN), &["spec.version of Database/default/main is a string"]);

    cluster.drill(&[&DRILL.replace("{version:", "{versoin:"), "  onFailure: rollback\n"]);
    assert_says(&cluster.exits(3, RUN), &["unknown field \"spec.versoin\""]);

    cluster.drill(&[DRILL, "  onFailure: rollback\n"]);
    let mut drill = cluster.start("run drill.yaml --yes --out failed");
    reconcile(&cluster, "16.4", &["m0"]);
    report(&cluster, "m1", json!({"version": "corrupt"}));
    reconcile(&cluster, "16.3", &MEMBERS);
    drill.exits(1);
    assert_says(
        &drill.failures(),
        &["Database m1 has `failed`", "self.status.version is \"corrupt\""],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn restored_names_a_deleted_custom_resource_and_a_changed_config_map() {
    let cluster = with_database();
    cluster.ok(
        "POST",
        DATABASES,
        json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "spare"}}),
    );
    cluster.kubectl("create configmap prices --from-literal tea=2");
    cluster.drill(&[DRILL, AT_HALF, "checks: [{kind: restored, namespaces: [default]}]"]);
    let mut drill = cluster.start(RUN);
    reconcile(&cluster, "16.4", &["m0"]);
    cluster.kubectl("delete database spare");
    cluster.merge("/api/v1/namespaces/default/configmaps/prices", json!({"data": {"tea": "3"}}));
    reconcile(&cluster, "16.4", &["m1"]);
    reconcile(&cluster, "16.3", &MEMBERS);
    drill.exits(1);
    assert_eq!(
        drill.failures(),
        "ConfigMap/default/prices differs in data.tea; Database/default/spare is lost\n"
    );
    assert!(!cluster.exists(&format!("{HOME}/secrets/upheaval-hash-key")));
}
