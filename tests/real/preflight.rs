//! What the API server's own authorization and admission tell the preflight, and `reboots.command`.

use std::fs;

use serde_json::json;
use upheaval::sim::hooks::RebootCause;

use crate::lab::*;

#[test]
#[ignore = "needs a control plane"]
fn a_pod_that_pod_security_would_refuse_is_reported_with_a_remedy_that_works() {
    let cluster = Cluster::openshift();
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    cluster.ok(
        "POST",
        "/api/v1/namespaces",
        json!({"metadata": {"name": "strict", "labels": labels}}),
    );
    cluster.drill(&[PLAIN_UPGRADE, "reboots: {namespace: strict}\n"]);
    let said = cluster.exits(3, RUN);
    assert_says(&said, &["violates PodSecurity"]);
    assert_eq!(each(&cluster.writes(), "/requestURI"), [""; 0]);
    let remedy = said.split('`').find_map(|part| part.strip_prefix("kubectl "));
    cluster.kubectl(remedy.unwrap());
    cluster.exits(0, DRY_RUN);
}

#[test]
#[ignore = "needs a control plane"]
fn every_missing_permission_is_reported_at_once() {
    let cluster = Cluster::openshift();
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    cluster.kubectl("create serviceaccount nobody");
    cluster.log_in("default", "nobody");
    let missing = [
        "list, watch, patch clusterversions.config.openshift.io",
        "list, watch nodes",
        "create, delete pods in namespace upheaval",
        "leases.coordination.k8s.io in namespace upheaval",
        "poddisruptionbudgets.policy named etcd-guard-pdb in namespace openshift-etcd",
    ];
    let said = cluster.exits(3, &format!("{RUN} {AS_ACCOUNT}"));
    assert_says(&said, &missing);
    assert!(said.lines().skip(1).all(|line| line.contains("RBAC")), "{said}");

    crate::rbac::deploy_on_openshift(&cluster);
    let no_pods = r#"[{"op":"replace","path":"/rules/2/verbs","value":["list","watch"]}]"#;
    cluster.kubectl(&format!("-n upheaval patch role upheaval --type=json -p {no_pods}"));
    let remedies = [
        "create, delete pods in namespace upheaval",
        "the reboot pod would be refused",
        "let the drill create",
    ];
    assert_says(&cluster.exits(3, &format!("{RUN} {AS_ACCOUNT}")), &remedies);
    assert_eq!(each(&cluster.writes(), "/requestURI"), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_command_reboots_in_place_of_the_pod_and_never_in_a_dry_run() {
    let cluster = Cluster::openshift();
    cluster.write("bmc", "echo \"$1 $2\" >order.new && mv order.new order && echo \"reset $1\"\n");
    let reboots =
        "reboots: {mode: force, delay: 0s, max: 1, command: [sh, bmc, '{node}', '{mode}']}\n";
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, reboots]);
    let order = cluster.folder.path().join("order");
    cluster.exits(0, DRY_RUN);
    assert!(!order.exists());

    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(RUN);
    let ended = drill.records(1, "reboot commandEnded");
    let order = fs::read_to_string(order).unwrap();
    let node = order.strip_suffix(" force\n").unwrap();
    assert_says(text(&ended["status"]), &[&format!("reset {node}")]);
    assert!(drill.entries("reboot ended").is_empty(), "a command's success proves nothing");
    block_on(async { cluster.actors().power_cycle(node, false) });
    assert_eq!(drill.records(1, "reboot ended")["outcome"], "confirmed");
    cluster.gate.hold_past_half();
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    let causes: Vec<_> = cluster.actors().reboots().iter().map(|it| it.cause).collect();
    assert_eq!(causes, [RebootCause::Command]);
    assert!(!each(&cluster.writes(), "/objectRef/resource").contains(&"pods"));
    cluster.assert_went_there_and_back();
}
