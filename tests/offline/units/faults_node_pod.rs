//! Tests of src/faults/node_pod.rs.

use crate::harness::drill;
use upheaval::cluster::effect::{Effect, Write};
use upheaval::faults::node_pod;
use upheaval::faults::node_pod::FaultStartOrder;
use upheaval::journal::FaultIntent;

#[test]
fn each_kind_of_refusal_has_its_remedy() {
    for (refusal, remedy) in [
        ("violates PodSecurity \"baseline:latest\"", "namespace chaos pod-security"),
        ("unable to validate against any security context constraint", "add-scc-to-user"),
        ("User \"u\" cannot create resource \"pods\"", "create and delete pods in chaos"),
    ] {
        assert!(node_pod::describe_admission_fix("chaos", refusal).contains(remedy));
    }
}

#[test]
fn every_script_begins_with_the_guards_and_has_nothing_that_the_kubelet_would_expand() {
    let faults = "[{kind: freeze, process: etcd}, {kind: kill, process: etcd}, {kind: isolate}, \
        {kind: kill, name: pod, pods: {namespace: shop, selector: app}}, {kind: stop-kubelet}]";
    for fault in drill(&format!("duration: 1m\nreboots: {{}}\nfaults: {faults}")).faults {
        let intent = &FaultIntent { boot_id: "1".to_owned(), ..<_>::default() };
        let snapshot = &<_>::default();
        let order = FaultStartOrder {
            intent,
            image: "",
            expires: <_>::default(),
            schedule: &fault.schedule,
            snapshot,
        };
        let Effect::Write(write) = fault.action.start_effect(order) else { panic!("no pod") };
        let Write::Create { body, .. } = *write else { panic!("no pod") };
        let container = &body["spec"]["containers"][0];
        let script = container["command"][2].as_str().unwrap();
        assert!(script.starts_with(include_str!("../../../src/faults/guards.sh")));
        assert!(!script.contains("$$") && !script.contains("$(UPHEAVAL"));
        for used in script.split("UPHEAVAL_").skip(1) {
            let name = used.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap();
            let is_set = container["env"].to_string().contains(&format!("\"UPHEAVAL_{name}\""));
            assert!(is_set, "{} lacks {name}", fault.name);
        }
    }
}
