//! `kill` and `delete-pod` on an operator's pods, with its resources tracked beside `workloads`.

use serde_json::json;

use super::*;

/// Version $1 of an operator, which writes its version to a ConfigMap. It counts its starts.
const OPERATOR: &str = r#"echo "$1" >>"$2"
sleep 1
kubectl patch configmap widget -p "{\"data\": {\"by\": \"$1\"}}"
exec sleep 7004
"#;

#[test]
#[ignore = "needs a control plane"]
fn the_new_pod_of_an_operator_is_hit_and_a_primary_is_followed_by_its_owner() {
    let desk = Desk::new();
    desk.write("operator", OPERATOR);
    desk.write("starts", "");
    let programs =
        "{'operator:1': [sh, operator, '1', starts], 'operator:2': [sh, operator, '2', starts]}";
    let lab = Started::at(desk, &format!("  masters: 1\n  workers: 1\n  programs: {programs}\n"));
    lab.run("kubectl create rolebinding edit --clusterrole edit --serviceaccount default:default");
    lab.run("kubectl create configmap widget --from-literal by=0");
    lab.apply(&chart_workload("Deployment", "operator", 1, "operator:1"));
    lab.apply(&chart_workload("StatefulSet", "db", 2, OLD));
    lab.run("kubectl rollout status statefulset/db");
    until("the operator has run", || lab.get("configmap widget")["data"]["by"] == "1");
    let upgrade = |image: &str| {
        format!(
            "upgrade:
  workloads: [{{kind: Deployment, namespace: default, name: operator, images: {{app: '{image}'}}}}]
  track:
    - {{kind: ConfigMap, apiVersion: v1, namespace: default, name: widget, healthy: has(self.data), updated: 'self.data.by == \"2\"'}}
    - {{kind: StatefulSet, namespace: default}}
  timeout: 30s
  settle: 1s
rollback: {{at: 100%, hold: 0s}}\n"
        )
    };

    let old = text(&lab.get("pods -l app=operator")["items"][0]["metadata"]["name"]).to_owned();
    let pods = "pods: {namespace: default, selector: app=operator, updated: true}, max: 1";
    let faults = format!(
        "faults: [{{kind: delete-pod, {pods}, during: upgrade, delay: 0s}}, {{kind: kill, {pods}, during: hold, at: 100%}}]"
    );
    let drill = lab.drill("crash", &(upgrade("operator:2") + &faults), 0);
    assert!(!drill.said().contains("can fire on"), "its pod could not look");
    let round = drill.round();
    let [deleted, killed] = items(&round["faults"]) else { panic!("{}", round["faults"]) };
    let revision = |pod: &str| pod.rsplit('-').nth(1).unwrap().to_owned();
    assert_ne!(revision(text(&deleted["pod"])), revision(&old));
    // The replacement is the one that was killed later.
    assert_says(text(&deleted["proof"]), &[&text(&killed["pod"])["default/".len()..]]);
    assert_says(text(&killed["proof"]), &["was killed", "ready with a new container"]);
    assert!(fs::read_to_string(lab.path("starts")).unwrap().ends_with("2\n2\n1\n"));
    assert_eq!(drill.entries("progress")[0]["total"], 2);

    // Its pod turns ready, and only what is tracked shows that it does nothing.
    let idle = lab.drill("idle", &upgrade("operator:idle").replace("30s", "10s"), 1);
    assert_says(&idle.failures(), &["did not complete", "widget"]);

    let other =
        "faults: [{kind: kill, pods: {namespace: default, selector: app=db, updated: true}}]";
    let refused = lab.drill("refused", &(upgrade("operator:2") + other), 3);
    assert_says(&refused.said(), &["no pod of a workload that the drill upgrades"]);

    lab.run("kubectl label pod db-0 role=primary");
    let delete = json!({"kind": "delete-pod", "pods": {"namespace": "default", "selector": "role=primary"}, "delay": "0s", "max": 1});
    let mut drill =
        lab.start_drill("primary", &format!("duration: 3s\nsettle: 1s\nfaults: [{delete}]"));
    drill.records(2, "fault");
    lab.run("kubectl label pod db-1 role=primary");
    drill.exits(0);
    assert_says(text(&drill.round()["faults"][0]["proof"]), &["db-0 is ready"]);
}
