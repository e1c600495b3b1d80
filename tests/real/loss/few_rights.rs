//! A default check looks where it may, and says where it did not.

use super::*;

#[test]
#[ignore = "needs a control plane"]
fn with_rights_in_one_namespace_a_loss_there_is_found_and_the_rest_is_named_as_not_checked() {
    let cluster = Cluster::plain();
    cluster.add_namespace("shop");
    cluster.deploy(&["workloads", "checks"]);
    cluster.kubectl("delete clusterrolebinding upheaval-default-checks");
    let may_list = format!("{AS_ACCOUNT} auth can-i --list -n default");
    until("the right is gone", || !cluster.kubectl(&may_list).contains("*.*"));
    let workload = cluster.workload_in("shop", Kind::Rolling, "api", json!({}));
    create(&cluster, "shop", &secret("doomed", json!({"key": "a"})));
    let entry = workload.entry(TO_NEW);
    cluster.drill(&[
        WORKLOAD_DRILL,
        &entry,
        "checks: [{kind: restored, namespaces: [shop, default]}]",
    ]);
    let refusal = cluster.exits(3, &format!("{DRY_RUN} {AS_ACCOUNT}"));
    assert_says(&refusal, &["we may not list", "in default"]);
    cluster.drill(&[WORKLOAD_DRILL, &entry, "checks: [{kind: restored, namespaces: [shop]}]"]);
    cluster.exits(0, &format!("{DRY_RUN} {AS_ACCOUNT}"));

    cluster.drill(&[WORKLOAD_DRILL, &entry, AT_THE_END, ALL_CHECKS]);
    workload.ration(NEW, 1);
    let mut drill = cluster.start(&format!("{RUN} {AS_ACCOUNT}"));
    drill.records(1, "accepted");
    cluster.kubectl("-n shop delete secret doomed");
    cluster.gate.open();
    let said = drill.exits(1);
    cluster.kubectl("-n shop delete rolebinding upheaval-namespace-state");
    assert_eq!(drill.failures(), "Secret/shop/doomed is lost\n");
    let words = [
        "outside shop, where we may not list them",
        "which we may not list",
        "wherever we may not patch them",
    ];
    assert_says(&lines_of(&drill, "notChecked"), &words);
    let first_lines = said.split_once("\nFAIL: ").unwrap().1.split("\n\n").next().unwrap();
    assert_says(first_lines, &["Not checked", "state-is-restored:"]);
    cluster.assert_nothing_left();
}
