//! Tests of src/faults/node_pod.rs.

use upheaval::faults::node_pod;

#[test]
fn each_kind_of_refusal_has_its_remedy() {
    for (refusal, remedy) in [
        ("violates PodSecurity \"baseline:latest\"", "namespace chaos pod-security"),
        ("unable to validate against any security context constraint", "add-scc-to-user"),
        ("User \"u\" cannot create resource \"pods\"", "create and delete pods in chaos"),
    ] {
        assert!(node_pod::remedy("reboots", "chaos", refusal).contains(remedy));
    }
}
