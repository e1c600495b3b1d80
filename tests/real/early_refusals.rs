//! What can never pass is refused before the upgrade, with nothing touched.

use serde_json::{Value, json};

use crate::lab::*;
use crate::patch::{DRILL, MAIN, with_database};

const AT_THE_END: &str = "rollback: {at: 100%}\n";

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmission";

/// An admission policy, which is in force until it is dropped.
pub struct Policy<'a> {
    cluster: &'a Cluster,
    path: String,
}

impl<'a> Policy<'a> {
    /// Refuses each update of the object at `path` for which `rule` is false.
    pub fn on(cluster: &'a Cluster, path: &str, rule: &str) -> Self {
        Self::saying(cluster, path, rule, "not on our list")
    }

    pub fn saying(cluster: &'a Cluster, path: &str, rule: &str, message: &str) -> Self {
        let mut parts = path.rsplit('/');
        let name = parts.next().unwrap();
        let resources = json!({
            "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"],
            "resources": [parts.next()], "resourceNames": [name],
        });
        let marker = "!has(object.metadata.labels) || !('trial' in object.metadata.labels)";
        let policy = json!({
            "matchConstraints": {"resourceRules": [resources]},
            "validations": [{"expression": marker, "message": "in force"}, {"expression": rule, "message": message}],
        });
        let binding = json!({"policyName": "listed", "validationActions": ["Deny"]});
        for (kind, spec) in [("policies", policy), ("policybindings", binding)] {
            let object = json!({"metadata": {"name": "listed"}, "spec": spec});
            cluster.ok("POST", &format!("{POLICIES}{kind}"), object);
        }
        until("the policy is in force", || is_in_force(cluster, path));
        Self { cluster, path: path.to_owned() }
    }
}

fn is_in_force(cluster: &Cluster, path: &str) -> bool {
    let trial = json!({"metadata": {"labels": {"trial": "yes"}}});
    let path = format!("{path}?dryRun=All");
    block_on(crate::api_checks::call(&cluster.client, crate::api_checks::MERGE, &path, trial)).0
        != 200
}

impl Drop for Policy<'_> {
    fn drop(&mut self) {
        for kind in ["policybindings", "policies"] {
            self.cluster.ok("DELETE", &format!("{POLICIES}{kind}/listed"), json!({}));
        }
        until("the policy is gone", || !is_in_force(self.cluster, &self.path));
    }
}

#[track_caller]
fn assert_untouched(cluster: &Cluster) {
    assert_eq!(each(&cluster.writes(), "/requestURI"), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn an_unknown_variable_behind_an_and_is_a_mistake_and_two_variable_macros_work() {
    let cluster = with_database();
    let updated = r#"updated: self.status.version == "16.4""#;
    cluster
        .drill(&[&DRILL.replace(updated, &format!("{updated} && metadata.name != ''")), AT_HALF]);
    assert_says(&cluster.exits(2, RUN), &["no variable `metadata`", "self.metadata"]);

    let healthy = |status| {
        let all = format!("self.status.conditions.all(i, e, i >= 0 && e.status == '{status}')");
        DRILL.replace(updated, &format!("{updated}\n      healthy: {all}"))
    };
    cluster.drill(&[&healthy("False")]);
    assert_says(&cluster.exits(3, RUN), &["Ready=True"]);
    assert_untouched(&cluster);
    cluster.drill(&[&healthy("True")]);
    let mut drill = cluster.start(RUN);
    crate::patch::reconcile(&cluster, "16.4", &crate::patch::MEMBERS);
    drill.exits(0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_patch_that_the_server_would_refuse_or_prune_is_found_by_a_dry_run() {
    let cluster = with_database();
    let before = cluster.get(MAIN);
    for (addition, words) in [
        ("spec: {mode: slow, ", "spec.mode: Unsupported value"),
        ("spec: {sise: 5, ", "unknown field \"spec.sise\""),
    ] {
        cluster
            .drill(&[&DRILL.replace("merge: {spec: {", &format!("merge: {{{addition}")), AT_HALF]);
        assert_says(&cluster.exits(3, RUN), &["Database/default/main", words]);
    }
    cluster.drill(&[DRILL, AT_HALF]);
    cluster.exits(0, DRY_RUN);
    assert_eq!(cluster.get(MAIN), before);

    let workload = cluster.workload(Kind::Rolling);
    let object = json!({"kind": "Deployment", "namespace": workload.namespace, "name": "app"});
    let exits = |code, spec: Value| {
        let patch = json!({"object": object, "merge": {"spec": spec}});
        cluster.drill(&[&format!(
            "name: test\nupgrade: {}\n",
            json!({"patch": patch, "track": [object]})
        )]);
        cluster.exits(code, DRY_RUN)
    };
    let tier = json!({"tier": "web"});
    let selector =
        json!({"selector": {"matchLabels": tier}, "template": {"metadata": {"labels": tier}}});
    assert_says(&exits(3, selector), &["field is immutable"]);
    let containers = |key: &str| json!({"template": {"spec": {"containers": [{"name": "app", "image": NEW, key: "Always"}]}}});
    assert_says(&exits(3, containers("imagePullPolcy")), &["containers[0].imagePullPolcy"]);
    let mut good = containers("imagePullPolicy");
    // The server stores nothing for this, and means the same.
    good["paused"] = false.into();
    exits(0, good);
    workload.assert_is_as_it_was();
    assert_untouched(&cluster);
}

#[test]
#[ignore = "needs a control plane"]
fn images_that_a_policy_refuses_are_found_in_any_stage_and_in_the_rollback() {
    let cluster = Cluster::plain();
    let first = cluster.workload_with(Kind::Rolling, "first", json!({}));
    let second = cluster.workload_with(Kind::Rolling, "second", json!({}));
    let entries = first.entry(TO_NEW) + &second.entry(TO_NEW);
    for (image, leg) in [(NEW, "upgrade"), (OLD, "rollback")] {
        let rule = format!("object.spec.template.spec.containers[1].image != '{image}'");
        let _policy = Policy::on(&cluster, &second.path, &rule);
        cluster.drill(&[WORKLOAD_DRILL, &entries, AT_THE_END]);
        let refusal = format!("refuse the {leg} of Deployment/{}/second", second.namespace);
        assert_says(&cluster.exits(3, RUN), &[&refusal, "not on our list"]);
        cluster.drill(&[WORKLOAD_DRILL, &entries]);
        cluster.exits(if image == NEW { 3 } else { 0 }, DRY_RUN);
    }
    assert_untouched(&cluster);
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_version_patch_that_a_policy_refuses_is_found() {
    let cluster = Cluster::openshift();
    let never_forced = "!has(object.spec.desiredUpdate) || !object.spec.desiredUpdate.force";
    let _policy = Policy::on(&cluster, CLUSTER_VERSION, never_forced);
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF]);
    assert_says(&cluster.exits(3, RUN), &["refuse the rollback of ClusterVersion/version"]);
    cluster.drill(&[PLAIN_UPGRADE]);
    cluster.exits(0, DRY_RUN);
    assert_untouched(&cluster);
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_the_server_would_refuse_is_found_with_helm_3_and_4() {
    for helm in ["helm@3.19", "helm"] {
        let cluster = Cluster::plain();
        let mut web = chart_workload("Deployment", "web", 1, OLD);
        let container = "/spec/template/spec/containers/0";
        web.pointer_mut(container).unwrap()["livenessProbe"] = json!({"tcpSocket": {"port": 80}});
        cluster.write_chart("v1", "1.0.0", &[web.clone()]);
        let release = cluster.install_chart(helm, "--wait");
        release.drill("chart: ./v2", AT_THE_END);
        let exits = |code, objects: &[Value]| {
            cluster.write_chart("v2", "2.0.0", objects);
            release.start(DRY_RUN).exits(code)
        };

        let mut moved = chart_workload("Deployment", "other", 1, NEW);
        moved["metadata"]["name"] = "web".into();
        assert_says(
            &exits(3, &[moved.clone()]),
            &["refuse the upgrade of Deployment", "field is immutable"],
        );
        // The hook may delete the Deployment.
        exits(0, &[moved, chart_hook("delete", "pre-upgrade")]);
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 70000}]}});
        assert_says(
            &exits(3, &[web.clone(), service]),
            &["Service", "must be between 1 and 65535"],
        );
        assert_says(&exits(3, &[json!({"kind": "{{ .Values.no.such }}"})]), &["nil pointer"]);

        // Each of these is valid only once what it replaces is gone.
        web.pointer_mut(container).unwrap()["livenessProbe"] =
            json!({"exec": {"command": ["true"]}});
        exits(0, &[web.clone()]);
        web["spec"]["strategy"] = json!({"type": "Recreate"});
        exits(if helm == "helm" { 3 } else { 0 }, &[web]);
        assert_eq!(release.history().len(), 1);
        assert_untouched(&cluster);
    }
}
