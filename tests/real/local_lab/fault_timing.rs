//! Faults that are tied to an upgrade's progress, on real controllers and with real Helm.

use serde_json::json;

use super::*;

/// The legs in which each of the round's faults held.
fn legs_hit(round: &Value) -> Value {
    items(&round["faults"]).iter().map(|fault| fault["heldIn"].clone()).collect()
}

/// Runs the drill that `init` writes for a Deployment of this many pods.
fn drill_from_init(lab: &Started, name: &str, pods: u32) {
    lab.run(&format!("kubectl create namespace {name}"));
    lab.run(&format!("kubectl -n {name} create deployment web --image web:1 --replicas {pods}"));
    lab.run(&format!("kubectl -n {name} rollout status deployment/web"));
    let written = lab.start(&format!("init -q --kubeconfig lab/kubeconfig -n {name}")).exits(0);
    assert_says(&written, &["hold: ", "# then: upgrade"]);
    let filled = written.replace("FILL-ME-IN", "2").replace("settle: 2m", "settle: 3s");
    let round = lab.drill(name, &filled.replace("name: first-drill\n", ""), 0).round();

    let legs = legs_hit(&round);
    let [up, back] = items(&legs) else { panic!("{legs}") };
    assert!(
        items(up).contains(&"upgrade".into()) && items(back).contains(&"rollback".into()),
        "{legs}"
    );
    let last = &round["faults"][1];
    assert!(text(&last["requested"]) < text(&round["rollback"]["requested"]));
    let server = lab.get(&format!("-n kube-system pod kube-apiserver-{}", text(&last["node"])));
    let ready = items(&server["status"]["conditions"]).iter().find(|it| it["type"] == "Ready");
    let time = |text: &Value| text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time(&ready.unwrap()["lastTransitionTime"]) <= time(&last["to"]), "{last}");
}

#[test]
#[ignore = "needs a control plane"]
fn the_drill_from_init_proves_a_reboot_in_each_leg_and_waits_for_the_api_server() {
    drill_from_init(&Started::at(Desk::new(), "  workers: 1\n"), "shop", 4);
}

#[test]
#[ignore = "needs a control plane"]
fn a_fault_that_is_over_while_a_hook_runs_is_no_proof_and_may_be_tried_again_in_the_hold() {
    let desk = Desk::new();
    desk.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let web = chart_workload("Deployment", "web", 2, "web:{{ .Values.tag }}");
    desk.write("chart/templates/web.yaml", format!("{web:#}"));
    let hook = format!("{:#}", chart_hook("migrate", "pre-upgrade"));
    desk.write("chart/templates/hook.yaml", hook.replace(OLD, "slow:1"));
    let lab = Started::at(
        desk,
        "  masters: 1\n  workers: 1\n  programs: {'slow:1': [sleep, '8']}\n  \
         setup: [[helm, install, shop, ./chart, --set, tag=1]]\n",
    );
    let drill = |timing: &str| {
        format!(
            "upgrade: {{helm: {{release: shop, namespace: default, chart: ./chart, set: {{tag: 2}}}}, settle: 1s}}
rollback: {{at: 100%, hold: 0s}}
faults: [{{kind: delete-pod, pods: {{namespace: default, selector: app=web}}, {timing}}}]"
        )
    };
    let missed = lab.drill("missed", &drill("during: upgrade, delay: 0s, max: 1"), 4);
    assert_eq!(missed.checks_not_passed(), ["fault-proven/delete-pod: inconclusive"]);
    assert_says(&missed.said(), &["was over before anything had changed"]);
    assert_eq!(missed.round()["faults"][0]["outcome"], "confirmed");

    let again = lab.drill("again", &drill("during: [upgrade, hold], at: 0%, max: 2"), 0);
    assert_eq!(legs_hit(&again.round()), json!([[], ["hold"]]));
    assert_says(&again.file("report.json"), &["1 of 2 were seen in the hold"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_workers_graceful_reboot_is_seen_in_time_to_count_in_each_leg() {
    let lab = Started::at(Desk::new(), "  masters: 1\n  workers: 2\n");
    lab.apply(&chart_workload("Deployment", "web", 4, "web:1"));
    lab.run("kubectl rollout status deployment/web");
    for (leg, at) in [("upgrade", "0%"), ("rollback", "100%")] {
        let drill = format!(
            "upgrade: {{workloads: [{{kind: Deployment, namespace: default, name: web, images: {{app: 'web:2'}}}}], settle: 1s}}
rollback: {{at: 100%, hold: 0s}}
faults: [{{kind: reboot, name: worker, selector: node-role.kubernetes.io/worker, during: {leg}, at: {at}, max: 1}}]"
        );
        let legs = legs_hit(&lab.drill(leg, &drill, 0).round());
        assert!(items(&legs[0]).contains(&leg.into()), "{legs}");
    }
}

/// As under Cluster API, `run` adds a master and `undo` deletes it.
#[test]
#[ignore = "needs a control plane"]
fn a_fault_may_hit_a_new_master_that_the_rollback_deletes() {
    let lab = Started::at(Desk::new(), "  masters: 1\n  workers: 1\n");
    lab.apply(&chart_workload("Deployment", "web", 1, "web:1"));
    lab.run("kubectl rollout status deployment/web");
    lab.run("kubectl label node worker-0 aim=here");
    let labels = json!({"aim": "here", "node-role.kubernetes.io/control-plane": ""});
    let status =
        json!({"nodeInfo": {"bootID": "1"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let taints = json!([{"key": "new", "effect": "NoSchedule"}]);
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "master-new", "labels": labels},
        "spec": {"taints": taints}, "status": status,
    });
    lab.write("node.json", node.to_string());
    lab.write("run", "kubectl label node worker-0 aim-; kubectl create -f node.json; kubectl set image deployment/web app=web:2");
    lab.write("undo", "kubectl set image deployment/web app=web:1; kubectl delete node master-new --ignore-not-found");
    let fault = "kind: command, target: {selector: aim=here}, allowQuorumLoss: true, at: 100%, max: 1, \
        inject: [touch, cut], proof: [test, -e, cut], heal: [rm, -f, cut]";
    let mut drill = lab.start_drill(
        "replace",
        &format!(
            "upgrade: {{command: {{run: [sh, run], undo: [sh, undo]}}, track: [{{kind: Deployment, namespace: default}}], settle: 1s}}
rollback: {{at: 100%, hold: 0s}}
faults:
  - {{{fault}, name: over-before, during: hold, duration: 1s}}
  - {{{fault}, name: still-holding, during: rollback, duration: 8s}}"
        ),
    );
    drill.until("the new master has been heard from after its fault", |drill| {
        let metadata = json!({"name": "master-new", "namespace": "kube-node-lease"});
        let spec = json!({"renewTime": format!("{:.6}", jiff::Timestamp::now())});
        lab.apply(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}));
        !drill.entries("faultGoesFirst").is_empty()
    });
    drill.exits(0);
    let round = drill.round();
    assert_eq!(each(items(&round["faults"]), "/node"), ["master-new"; 2]);
    assert_says(text(&round["faults"][1]["proof"]), &["the rollback removed it"]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn the_drill_from_init_passes_each_time_for_short_and_long_rollouts() {
        let lab = Started::at(Desk::new(), "  workers: 1\n");
        for (run, pods) in [1, 20, 1, 20].into_iter().enumerate() {
            drill_from_init(&lab, &format!("shop-{run}"), pods);
        }
    }
}
