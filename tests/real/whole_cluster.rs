//! The nodes and kube-system under the real controllers, a real drain, and the rules of `isolate`.

use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::lab::*;

const NODE: &str = "/api/v1/nodes/spare";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// A Ready node whose kubelet the test plays. Only pods that tolerate its taint are meant for it.
fn add_spare_node(cluster: &Cluster) {
    let status =
        json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": "b"}});
    let spec = json!({"taints": [{"key": "spare", "effect": "NoSchedule"}]});
    let metadata = json!({"name": "spare", "labels": {"spare": "yes"}});
    cluster.ok(
        "POST",
        "/api/v1/nodes",
        json!({"metadata": metadata, "spec": spec, "status": status}),
    );
}

/// Upgrades an application, and does `meanwhile` before that upgrade can complete.
fn drill_with(cluster: &Cluster, timeout: &str, meanwhile: impl FnOnce()) -> Process {
    let app = cluster.workload(Kind::Rolling);
    cluster.drill(&[WORKLOAD_DRILL, &app.entry(TO_NEW), &format!("  settleTimeout: {timeout}\n")]);
    app.ration(NEW, 1);
    let mut drill = cluster.start(RUN);
    drill.records(1, "requested");
    meanwhile();
    cluster.gate.open();
    drill
}

#[test]
#[ignore = "needs a control plane"]
fn coredns_that_no_longer_starts_fails_the_drill() {
    let cluster = Cluster::plain();
    let dns = cluster.workload_in("kube-system", Kind::Rolling, "coredns", json!({}));
    let mut drill = drill_with(&cluster, "4s", || {
        dns.kubectl("set image", &format!("app={CRASHING}"));
    });
    drill.exits(1);
    assert_says(&drill.failures(), &["Deployment coredns in kube-system", "CrashLoopBackOff"]);
}

#[test]
#[ignore = "needs a control plane"]
fn an_autoscaler_removes_a_node_and_resizes_coredns_and_a_daemon_set_follows() {
    let cluster = Cluster::plain();
    let dns = cluster.workload_in("kube-system", Kind::Rolling, "coredns", json!({}));
    let proxy = cluster.workload_in("kube-system", Kind::DaemonSet, "kube-proxy", json!({}));
    let mut drill = drill_with(&cluster, "2m", || {
        cluster.kubectl("taint node worker-3 ToBeDeletedByClusterAutoscaler=1:NoSchedule");
        cluster.ok("DELETE", "/api/v1/nodes/worker-3", Value::Null);
        // The pod garbage collector would take a minute.
        let stranded = "/api/v1/pods?fieldSelector=spec.nodeName%3Dworker-3";
        for pod in cluster.list(stranded) {
            let [namespace, name] = ["namespace", "name"].map(|key| text(&pod["metadata"][key]));
            cluster
                .kubectl(&format!("-n {namespace} delete pod {name} --force --ignore-not-found"));
        }
        dns.kubectl("scale", "--replicas=2");
    });
    drill.exits(0);
    assert_eq!(cluster.get(&proxy.path)["status"]["desiredNumberScheduled"], PODS - 1);
    assert_says(&drill.round()["notes"].to_string(), &["nodes: 1 scaled down"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_daemon_set_that_a_rollback_leaves_on_fewer_nodes_fails_the_drill() {
    let cluster = Cluster::plain();
    let proxy = cluster.workload_in("kube-system", Kind::DaemonSet, "kube-proxy", json!({}));
    let app = cluster.workload(Kind::Rolling);
    let rest = "  settleTimeout: 10s\nrollback: {at: 100%}\n";
    cluster.drill(&[WORKLOAD_DRILL, &app.entry(TO_NEW), rest]);
    app.ration(NEW, 1);
    let mut drill = cluster.start(RUN);
    drill.records(1, "requested");
    let field = json!({"key": "metadata.name", "operator": "NotIn", "values": ["worker-3"]});
    let terms = json!({"nodeSelectorTerms": [{"matchFields": [field]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    cluster.merge(&proxy.path, json!({"spec": {"template": {"spec": {"affinity": affinity}}}}));
    cluster.gate.open();
    drill.exits(1);
    assert_says(&drill.failures(), &["kube-proxy", "runs on 3 node(s), and ran on 4"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_drain_evicts_our_fault_pod_and_the_report_says_that_the_fault_ended_early() {
    let cluster = Cluster::plain();
    add_spare_node(&cluster);
    let fault = "{kind: freeze, process: kube-scheduler, target: {selector: spare}, duration: 10m, delay: 0s, max: 1}";
    cluster.drill(&[&format!("name: test\nduration: 10s\nsettle: 1s\nfaults: [{fault}]\n")]);
    let (pods, mut drill) = (format!("{HOME}/pods"), cluster.start(RUN));
    // The spare node has no kubelet to run the pod that looks.
    drill.until("a pod is to look", |_| !cluster.list(&pods).is_empty());
    let look = format!("{pods}/{}/status", text(&cluster.list(&pods)[0]["metadata"]["name"]));
    cluster.merge(&look, json!({"status": {"phase": "Succeeded"}}));
    let is_fault = |pod: &Value| pod["metadata"]["labels"]["upheaval.dev/look"].is_null();
    drill.until("its pod exists", |_| matches!(&cluster.list(&pods)[..], [pod] if is_fault(pod)));
    let mut twin = cluster.list(&pods).remove(0);
    let pod = format!("{pods}/{}", text(&twin["metadata"]["name"]));
    let acted = jiff::Timestamp::now().as_second();
    cluster.merge(&format!("{pod}/status"), json!({"status": {"phase": "Running"}}));
    assert_eq!(
        cluster.audit().iter().filter(|call| is_a_list_of_all_nodes(call)).count(),
        4,
        "the preflight, the watch, the round's start and the checks' listing read every node, and a fault's start must not"
    );

    // The garbage collector takes a later pod whose owner is another node, and leaves ours.
    let mut owners = twin["metadata"]["ownerReferences"].take();
    owners[0]["uid"] = "11111111-1111-1111-1111-111111111111".into();
    twin["spec"]["terminationGracePeriodSeconds"] = 0.into();
    let twin =
        json!({"metadata": {"name": "twin", "ownerReferences": owners}, "spec": twin["spec"]});
    cluster.ok("POST", &pods, twin);
    drill.until("the twin is collected", |_| cluster.list(&pods).len() == 1);
    assert!(cluster.get(&pod)["metadata"]["deletionTimestamp"].is_null());

    let mut drain = Command::new(cluster.server.dir.join("bin/kubectl"));
    drain.env_clear().env("HOME", &cluster.server.dir);
    drain.arg("--kubeconfig").arg(cluster.server.dir.join("admin.kubeconfig"));
    drain.args(["drain", "spare", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=2m"]);
    let drain = thread::spawn(move || succeed(&mut drain));
    until("the pod is evicted", || {
        drain.is_finished() || cluster.get(&pod)["metadata"]["deletionTimestamp"].is_string()
    });
    // The kubelet stops the script, reports its last words, and deletes the pod.
    let message =
        format!("over {acted} {} it was seen stopped", jiff::Timestamp::now().as_second());
    let state = json!({"terminated": {"exitCode": 0, "message": message}});
    let container = json!({"name": "freeze", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let status = json!({"phase": "Succeeded", "containerStatuses": [container]});
    cluster.merge(&format!("{pod}/status"), json!({"status": status}));
    cluster.ok("DELETE", &pod, json!({"gracePeriodSeconds": 0}));
    assert_says(&drain.join().unwrap(), &["node/spare drained"]);
    cluster.merge(NODE, json!({"spec": {"unschedulable": false}}));

    cluster.ok("POST", LEASES, json!({"metadata": {"name": "spare"}}));
    drill.until("the node has recovered", |drill| {
        let renewed = format!("{:.6}", jiff::Timestamp::now());
        cluster.merge(&format!("{LEASES}/spare"), json!({"spec": {"renewTime": renewed}}));
        !drill.entries("runEnded").is_empty()
    });
    drill.exits(0);
    let fault = &drill.round()["faults"][0];
    assert_eq!(fault["outcome"], "confirmed");
    assert_says(text(&fault["proof"]), &["it was seen stopped", "evicted"]);
    cluster.assert_nothing_left();
}

fn is_a_list_of_all_nodes(call: &Value) -> bool {
    let uri = text(&call["requestURI"]);
    call["verb"] == "list" && uri.starts_with("/api/v1/nodes?") && !uri.contains("Selector")
}

#[test]
#[ignore = "needs nftables and network namespaces"]
fn isolate_cuts_off_a_master_and_its_pods_and_lets_vrrp_pass() {
    let said = succeed(&mut Command::new(format!("{ROOT}/tests/lab/isolate.sh")));
    let not_passed = Vec::from_iter(said.lines().filter(|line| !line.ends_with(" passes")));
    let cut = [
        "master to peer",
        "peer to master",
        "pod to peer",
        "peer to pod",
        "pod to the peer's pod",
        "etcd's port to a worker",
        "pod to peer by IPv6",
    ];
    assert_eq!(not_passed, cut.map(|what| format!("after: {what} is dropped")));
    assert_says(
        &said,
        &["after: VRRP from peer by multicast passes", "after: pod to worker passes"],
    );
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn a_drill_of_kubernetes_itself_fails_if_its_workers_stop() {
        let lab = Masters::start();
        lab.drill(&[&lab.api_server_upgrade().replace("90s", "30s")]);
        let mut drill = lab.start(RUN);
        drill.records(2, "progress");
        for worker in ["worker-0", "worker-1"] {
            lab.server.request(upheaval::lab::Request::StopKubelet { node: worker.to_owned() });
        }
        drill.exits(1);
        assert_says(&drill.failures(), &["node worker-0", "node worker-1"]);
    }
}
