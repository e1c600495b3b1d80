//! Tests of src/platforms/etcd_leader.rs, and of how each platform's etcdctl is run.

use serde_json::{Value, json};
use upheaval::faults::node_of_host;
use upheaval::platforms;
use upheaval::platforms::etcd_leader::leader_among;

fn status(host: &str, member: u64, leader: u64, term: u64) -> Value {
    let header = json!({"member_id": u64::MAX - member, "raft_term": term});
    json!({"Endpoint": format!("https://{host}:2379"), "Status": {"header": header, "leader": u64::MAX - leader}})
}

#[test]
fn the_leader_is_the_member_that_claims_it_in_the_latest_term() {
    let pods = [("a", "10.0.0.1"), ("b", "fd00::2")]
        .map(|(node, ip)| json!({"spec": {"nodeName": node}, "status": {"podIP": ip}}));
    let leader =
        |answers: [Value; 2]| leader_among(&pods, &answers.map(|it| Ok(it.to_string()))).ok();
    let own = |member, leader, term| json!([status("127.0.0.1", member, leader, term)]);
    assert_eq!(leader([own(1, 1, 4), own(2, 1, 4)]).unwrap(), "a");
    assert_eq!(leader([own(1, 1, 4), own(2, 2, 5)]).unwrap(), "b");
    assert_eq!(leader([own(1, 1, 4), own(2, 3, 5)]), None);
    let all = json!([status("10.0.0.1", 1, 2, 4), status("[fd00::2]", 2, 2, 4)]);
    assert_eq!(leader([all, json!("no status")]).unwrap(), "b");
    assert!(leader_among(&[], &[]).unwrap_err().contains("`etcd.leader`"));
}

#[test]
fn etcdctl_gets_the_certificates_that_its_pod_shows() {
    let flags = |namespace: &str, args: Value| {
        let pod = json!({"metadata": {"namespace": namespace}, "spec": {"containers": [{"name": "etcd", "command": args}]}});
        platforms::etcdctl(&pod)
            .map(|(container, flags)| format!("{container}: {}", flags.join(" ")))
    };
    let kubeadm = json!([
        "etcd",
        "--advertise-client-urls=https://a:1,https://b:1",
        "--peer-cert-file=p",
        "--cert-file=c",
        "--key-file=k",
        "--trusted-ca-file=t"
    ]);
    assert_eq!(
        flags("kube-system", kubeadm).unwrap(),
        "etcd: --cacert=t --cert=c --key=k --endpoints=https://a:1"
    );
    let rke2 =
        flags("kube-system", json!(["etcd", "--config-file=/r/server/db/etcd/config"])).unwrap();
    assert!(rke2.starts_with("etcd: --cacert=/r/server/tls/etcd/server-ca.crt "), "{rke2}");
    assert_eq!(flags("openshift-etcd", json!(["/bin/sh"])).unwrap(), "etcdctl: ");
    assert_eq!(flags("kube-system", json!(["etcd"])), None);
}

#[test]
fn a_host_is_matched_to_one_node_or_to_none() {
    let nodes = ["m1.a.example", "m10", "m2.a.example", "m2.b.example"].map(String::from);
    let found = ["m1", "M10.example", "m2.b.example", "m2", "m", ""]
        .map(|it| node_of_host(it, &nodes).map(String::as_str));
    assert_eq!(found, [Some("m1.a.example"), Some("m10"), Some("m2.b.example"), None, None, None]);
}
