//! Charts that Helm can upgrade, though the server would refuse a careless dry run of them.

use super::*;
use crate::early_refusals::Policy;

/// Helm reads YAML 1.1, and prints a large number of the values with an exponent.
const OLD_DIALECT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: dialect}
spec:
  selector: {matchLabels: {app: dialect}}
  template:
    metadata: {labels: {app: dialect}}
    spec:
      securityContext: {runAsUser: 1.00066e+09}
      containers:
        - name: app
          image: registry.example/app:2
          volumeMounts: [{name: scripts, mountPath: /scripts, readOnly: yes}]
      volumes:
        - name: scripts
          configMap:
            name: scripts
            defaultMode: 0755
";

fn config_map(name: &str, level: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"level": level}})
}

fn web_with_volume(name: &str) -> Value {
    let pod = json!({"volumes": [{"name": name, "emptyDir": {}}]});
    merged(
        chart_workload("Deployment", "web", 1, OLD),
        json!({"spec": {"template": {"spec": pod}}}),
    )
}

fn bare_pod(image: &str) -> Value {
    let spec = json!({"containers": [{"name": "app", "image": image}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": spec})
}

#[test]
#[ignore = "needs a control plane"]
fn what_helm_3_and_4_can_send_is_not_refused() {
    for helm in ["helm@3.19", "helm"] {
        let cluster = Cluster::plain();
        cluster.write_chart("v1", "1.0.0", &[web_with_volume("old"), bare_pod(OLD)]);
        let release = cluster.install_chart(helm, "");
        let namespace = &release.namespace;
        let mounts = json!([{"name": "certificates", "mountPath": "/tls"}]);
        let sidecar = json!({"name": "proxy", "image": OLD, "volumeMounts": mounts});
        let pod =
            json!({"containers": [sidecar], "volumes": [{"name": "certificates", "emptyDir": {}}]});
        let patch = json!({"spec": {"template": {"spec": pod}}});
        cluster.kubectl(&format!("-n {namespace} patch deployment/web -p {patch}"));
        cluster.kubectl(&format!("-n {namespace} rollout status deployment/web"));

        let added = format!("{namespace}-added");
        let new = [
            web_with_volume("new"),
            bare_pod(NEW),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": added}}),
            merged(config_map("elsewhere", "one"), json!({"metadata": {"namespace": added}})),
        ];
        cluster.write_chart("v2", "2.0.0", &new);
        cluster.write("v2/templates/dialect.yaml", OLD_DIALECT);
        release.drill("chart: ./v2", AT_THE_END);
        release.start(DRY_RUN).exits(0);
        release.helm("upgrade shop v2");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_first_server_side_apply_may_remove_what_helm_had_patched() {
    let cluster = Cluster::plain();
    for (folder, version, probe) in [
        ("v1", "1.0.0", json!({"tcpSocket": {"port": 80}})),
        ("v2", "2.0.0", json!({"exec": {"command": ["true"]}})),
    ] {
        let mut web = chart_workload("Deployment", "web", 1, OLD);
        web["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] = probe;
        cluster.write_chart(folder, version, &[web]);
    }
    let release = cluster.install_chart("helm", "--server-side=false --wait");
    release.drill("chart: ./v2, args: [--server-side=true]", "");
    release.start(RUN).exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_refusal_that_an_earlier_step_of_the_upgrade_may_cure_is_left_to_it() {
    let cluster = Cluster::plain();
    let definition = |most: u32| {
        let size = json!({"type": "integer", "maximum": most});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"size": size}}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
        let names = json!({"kind": "Pool", "plural": "pools"});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "pools.cured.example"},
            "spec": {"group": "cured.example", "scope": "Namespaced", "names": names, "versions": [version]},
        })
    };
    let pool = |size: u32| json!({"apiVersion": "cured.example/v1", "kind": "Pool", "metadata": {"name": "main"}, "size": size});
    cluster.write_chart("v1", "1.0.0", &[pool(1), config_map("settings", "one")]);
    fs::create_dir(cluster.folder.path().join("v1/crds")).unwrap();
    cluster.write("v1/crds/pools.yaml", definition(1).to_string());
    let release = cluster.install_chart("helm", "");
    release.drill("chart: ./v2", AT_THE_END);
    let exits = |code, objects: &[Value]| {
        cluster.write_chart("v2", "2.0.0", objects);
        release.start(DRY_RUN).exits(code)
    };

    assert_says(&exits(3, &[pool(2)]), &["less than or equal to 1"]);
    exits(0, &[pool(2), chart_hook("upgrade-crds", "pre-upgrade")]);
    let as_hook = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}});
    exits(0, &[pool(2), merged(definition(2), as_hook)]);

    let path = release.path("/api/v1", "configmaps/settings");
    let rule = "object.data.level == 'one'";
    let _policy = Policy::saying(&cluster, &path, rule, "ConfigMap two not found");
    assert_says(&exits(3, &[config_map("settings", "two")]), &["two not found"]);
    exits(0, &[config_map("settings", "two"), config_map("two", "two")]);
}
