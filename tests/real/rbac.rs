//! What deploy/ grants, what the preflight demands and what drills use are one and the same.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::lab::*;

/// An empty namespace or name stands for any.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Access {
    verb: String,
    group: String,
    resource: String,
    namespace: String,
    name: String,
}

impl Access {
    fn new(verb: &Value, group: &Value, object: &Value) -> Self {
        let resource = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
        let [verb, group, namespace, name] =
            [verb, group, &object["namespace"], &object["name"]].map(|it| text(it).to_owned());
        Self { verb, group, resource: resource.trim_end_matches('/').into(), namespace, name }
    }

    fn covers(&self, other: &Self) -> bool {
        self.verb == other.verb
            && (self.resource == "*"
                || (&self.group, &self.resource) == (&other.group, &other.resource))
            && (self.namespace.is_empty() || self.namespace == other.namespace)
            && (self.name.is_empty() || self.name == other.name)
    }
}

fn granted(objects: &[Value]) -> Vec<Access> {
    let mut grants = Vec::new();
    for binding in objects.iter().filter(|it| it["roleRef"].is_object()) {
        let (wanted, namespace) = (&binding["roleRef"], &binding["metadata"]["namespace"]);
        let roles = objects.iter().filter(|role| {
            (&role["kind"], &role["metadata"]["name"]) == (&wanted["kind"], &wanted["name"])
                && (role["kind"] == "ClusterRole" || role["metadata"]["namespace"] == *namespace)
        });
        for rule in roles.flat_map(|role| items(&role["rules"])) {
            let names = rule["resourceNames"].as_array().cloned().unwrap_or(vec![Value::Null]);
            for (resource, name) in items(&rule["resources"])
                .iter()
                .flat_map(|it| names.iter().map(move |name| (it, name)))
            {
                let object = json!({"resource": resource, "namespace": namespace, "name": name});
                for group in items(&rule["apiGroups"]) {
                    grants.extend(
                        items(&rule["verbs"]).iter().map(|verb| Access::new(verb, group, &object)),
                    );
                }
            }
        }
    }
    grants
}

#[derive(Default)]
struct Tally {
    granted: BTreeSet<Access>,
    demanded: BTreeSet<Access>,
    used: BTreeSet<Access>,
}

impl Tally {
    /// Each drill's own preflight must have asked for all that it used.
    fn add(&mut self, cluster: &Cluster, deployed: &[Value]) {
        let (mut demanded, mut used) = (BTreeSet::new(), BTreeSet::new());
        for call in cluster.audit().iter().filter(|call| call["objectRef"].is_object()) {
            assert_eq!(call["user"]["username"], "system:serviceaccount:upheaval:upheaval");
            assert_ne!(call["responseStatus"]["code"], 403, "{call}");
            let (object, review) =
                (&call["objectRef"], &call["requestObject"]["spec"]["resourceAttributes"]);
            match review.is_object() {
                true => demanded.insert(Access::new(&review["verb"], &review["group"], review)),
                false => used.insert(Access::new(&call["verb"], &object["apiGroup"], object)),
            };
        }
        // The commands `pause`, `unpause` and `abort` are no part of a run.
        let of_run = |it: &&Access| !(it.verb == "patch" && it.name == "upheaval-control");
        let unasked: Vec<_> = used
            .iter()
            .filter(of_run)
            .filter(|it| !demanded.iter().any(|asked| asked.covers(it)))
            .collect();
        assert!(unasked.is_empty(), "the preflight did not ask for {unasked:#?}");
        self.granted.extend(granted(deployed));
        self.demanded.extend(demanded);
        self.used.extend(used);
    }

    fn unused<'a>(&self, offered: &'a BTreeSet<Access>) -> Vec<&'a Access> {
        offered.iter().filter(|it| !self.used.iter().any(|used| it.covers(used))).collect()
    }
}

const MONITORING: &str = "openshift-monitoring";

pub fn deploy_on_openshift(cluster: &Cluster) -> Vec<Value> {
    if !cluster.exists(&format!("/api/v1/namespaces/{MONITORING}")) {
        cluster.kubectl(&format!("create namespace {MONITORING}"));
    }
    cluster.deploy(&["openshift"])
}

fn openshift_drill_with_a_standby(tally: &mut Tally) {
    let cluster = Cluster::openshift();
    let mut deployed = deploy_on_openshift(&cluster);
    // Thanos asks the API about this right, so the audit log shows no use of it.
    let attributes = json!({
        "verb": "get", "group": "monitoring.coreos.com", "resource": "prometheuses", "subresource": "api",
        "namespace": MONITORING, "name": "k8s",
    });
    let review = json!({"spec": {"user": "system:serviceaccount:upheaval:upheaval", "resourceAttributes": attributes}});
    until("the account may query Prometheus", || {
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        cluster.ok("POST", reviews, review.clone())["status"]["allowed"] == true
    });
    deployed.retain(|object| object["metadata"]["namespace"] != MONITORING);
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT, "publishOperator: true\n"]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(&format!("{RUN} {AS_ACCOUNT}"));
    drill.records(1, "reboot ended");
    let mut standby = cluster.start(&format!("run drill.yaml --yes --out standby {AS_ACCOUNT}"));
    standby.until("it stands by", |it| it.said().contains("standing by"));
    cluster.gate.hold_past_half();
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    standby.exits(0);
    cluster.assert_went_there_and_back();
    tally.add(&cluster, &deployed);
}

fn aborted_workload_drill(tally: &mut Tally) {
    let cluster = Cluster::plain();
    // The namespace that deploy/ binds the role in.
    cluster.add_namespace("shop");
    let deployed = cluster.deploy(&["workloads"]);
    let workloads = [(Kind::Rolling, "api"), (Kind::DaemonSet, "agent"), (Kind::StatefulSet, "db")]
        .map(|(kind, name)| cluster.workload_in("shop", kind, name, json!({})));
    let crashing = format!("app: {CRASHING}");
    let entries =
        [workloads[0].entry(TO_NEW), workloads[1].entry(TO_NEW), workloads[2].entry(&crashing)];
    cluster.drill(&[WORKLOAD_DRILL, &entries.concat(), ONE_REBOOT]);
    let mut drill = cluster.start(&format!("{RUN} {AS_ACCOUNT}"));
    drill.records(1, "reboot ended");
    drill.until("the pod crashes", |it| it.said().contains("CrashLoopBackOff"));
    cluster.exits(0, &format!("abort {AS_ACCOUNT}"));
    drill.exits(4);
    cluster.assert_nothing_left();
    tally.add(&cluster, &deployed);
}

/// The second round overwrites the Secret with the old values.
fn patch_drill_of_two_rounds(tally: &mut Tally) {
    let cluster = Cluster::plain();
    cluster.add_namespace("shop");
    let deployed = cluster.deploy(&["workloads"]);
    cluster.workload_in("shop", Kind::Rolling, "api", json!({"replicas": 1}));
    cluster.drill(&["name: test
upgrade:
  patch:
    object: {kind: Deployment, namespace: shop, name: api}
    merge: {spec: {template: {metadata: {labels: {new: 'yes'}}}}}
  track: [{kind: Deployment, namespace: shop, name: api}]
  settle: 1s
rollback: {at: 100%}
repeat: {times: 2, pause: 0s}
"]);
    cluster.exits(0, &format!("{RUN} {AS_ACCOUNT}"));
    cluster.assert_nothing_left();
    tally.add(&cluster, &deployed);
}

#[test]
#[ignore = "needs a control plane"]
fn drills_run_as_the_service_account_and_use_all_that_it_is_granted() {
    let mut tally = Tally::default();
    openshift_drill_with_a_standby(&mut tally);
    aborted_workload_drill(&mut tally);
    patch_drill_of_two_rounds(&mut tally);
    let (granted, demanded) = (tally.unused(&tally.granted), tally.unused(&tally.demanded));
    assert!(
        granted.is_empty() && demanded.is_empty(),
        "never used, but granted: {granted:#?}\nnever used, but demanded: {demanded:#?}"
    );
}
