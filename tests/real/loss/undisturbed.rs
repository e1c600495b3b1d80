//! Needless restarts, and workloads that are scaled too low.

use super::*;

fn autoscaler(min: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": 8});
    object("autoscaling/v2", "HorizontalPodAutoscaler", "web", json!({"spec": spec}))
}

/// helm#12650.
#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_hands_its_replicas_to_an_autoscaler_loses_capacity_and_one_that_asks_for_fewer_does_not()
 {
    let without_replicas = merged(deployment("web", 0, NEW), json!({"spec": {"replicas": null}}));
    for (new, code) in
        [(vec![without_replicas, autoscaler(4)], 1), (vec![deployment("web", 1, NEW)], 0)]
    {
        let cluster = Cluster::plain();
        let release = install(&cluster, "helm", &[deployment("web", 4, OLD)], &new);
        release.drill("chart: ./v2", "");
        let mut drill = release.start(RUN);
        drill.exits(code);
        if code == 1 {
            assert_eq!(drill.checks_not_passed(), ["capacity-is-kept: fail"]);
            assert_says(
                &drill.failures(),
                &["/web from 4 replicas to 1, though its autoscaler wants at least 4"],
            );
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_script_may_not_scale_down_for_a_while_or_leave_fewer_replicas_after_its_undo() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    for name in ["dips", "stays", "autoscaled"] {
        cluster.workload_in(&operator.namespace, Kind::Rolling, name, json!({}));
    }
    let damage = r#"k scale deployment/dips --replicas=0
k scale deployment/dips --replicas=4
k scale deployment/stays --replicas=2
k patch deployment/autoscaled --subresource=scale --field-manager=kube-controller-manager --type=merge -p '{"spec":{"replicas":1}}'"#;
    operator_drill(&cluster, &operator, damage, AT_THE_END);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    let here = &operator.namespace;
    assert_eq!(
        drill.failures(),
        format!(
            "the upgrade scaled Deployment/{here}/dips from 4 replicas to 0, though it is meant to have 4; \
             the rollback left Deployment/{here}/stays with 2 of the 4 replicas that it had\n"
        )
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_new_revision_of_the_same_spec_fails_and_a_deleted_pod_or_a_restart_does_not() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let there = other_namespace(&cluster, &operator.namespace);
    let kinds = [
        (Kind::StatefulSet, "rehashed"),
        (Kind::StatefulSet, "db"),
        (Kind::DaemonSet, "agent"),
        (Kind::Recreate, "api"),
    ];
    for (kind, name) in kinds {
        cluster.workload_in(&there, kind, name, json!({}));
    }
    // Without its revision, and with another collision count, the controller gets a new hash for the same spec.
    let damage = format!(
        r#"k -n {there} patch statefulset/rehashed --subresource=status --type=merge -p '{{"status":{{"collisionCount":1}}}}'
k -n {there} delete controllerrevision -l app=rehashed
k -n {there} annotate statefulset/rehashed look=again
k -n {there} delete pod --wait=false -l 'app in (db,agent,api)'
k -n {there} rollout restart statefulset/db daemonset/agent deployment/api
k -n {there} rollout status statefulset,daemonset,deployment"#
    );
    operator_drill(&cluster, &operator, &damage, AT_THE_END);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), ["no-needless-restarts: fail"]);
    let failures = drill.failures();
    assert_says(&failures, &[&format!("the pods of StatefulSet/{there}/rehashed were replaced")]);
    assert_eq!(failures.matches("the pods of").count(), 1, "{failures}");
}
