//! The workloads and static pods of kube-system.

use super::Act::*;
use super::*;

const MASTERS: [&str; 3] = ["master-0", "master-1", "master-2"];
const SCHEDULERS: [&str; 3] =
    ["kube-scheduler-master-0", "kube-scheduler-master-1", "kube-scheduler-master-2"];

fn deployments() -> Collection {
    Collection::DEPLOYMENTS.within("kube-system")
}

fn pods() -> Collection {
    Collection::PODS.within("kube-system")
}

fn containers(image: &str) -> Value {
    json!([{"name": "main", "image": image}])
}

fn deployment(name: &str, app: &str, image: &str) -> Act {
    let labels = json!({"k8s-app": app, "name": name});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": containers(image)}});
    let strategy =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template, "strategy": strategy});
    Create(deployments(), json!({"metadata": {"name": name}, "spec": spec}))
}

fn change(name: &str, spec: Value) -> Act {
    Patch(format!("/apis/apps/v1/namespaces/kube-system/deployments/{name}"), json!({"spec": spec}))
}

fn set_image(name: &str, image: &str) -> Act {
    change(name, json!({"template": {"spec": {"containers": containers(image)}}}))
}

fn mirror_pod(component: &str, node: &str) -> Act {
    let annotations = json!({"kubernetes.io/config.mirror": "hash"});
    let metadata = json!({"name": format!("{component}-{node}"), "annotations": annotations});
    let spec = json!({"nodeName": node, "containers": containers("static:1")});
    Create(pods(), json!({"metadata": metadata, "spec": spec}))
}

fn pod_status(name: &str, status: Value) -> Act {
    Patch(format!("/api/v1/namespaces/kube-system/pods/{name}/status"), json!({"status": status}))
}

fn pod_ready(name: &str, ready: bool) -> Act {
    pod_status(name, json!({"conditions": [condition("Ready", ready)]}))
}

/// CoreDNS, an add-on, the control plane's static pods, and one that only the node `a` runs.
fn usual() -> Vec<Act> {
    let mut acts =
        vec![deployment("coredns", "kube-dns", "dns:1"), deployment("addon", "addon", "addon:1")];
    for component in ["kube-scheduler", "kube-controller-manager"] {
        acts.extend(MASTERS.map(|node| mirror_pod(component, node)));
    }
    acts.extend([mirror_pod("nginx-proxy", "a"), pod_ready("nginx-proxy-a", true)]);
    acts
}

#[tokio::test(start_paused = true)]
async fn a_part_of_kube_system_that_is_down_or_gone_fails_the_drill() {
    let managers = MASTERS.map(|node| pod_ready(&format!("kube-controller-manager-{node}"), false));
    for (acts, words) in [
        (
            managers.to_vec(),
            "static pod kube-controller-manager in kube-system has 0 of 3 pods ready",
        ),
        (
            vec![pod_ready(SCHEDULERS[1], false)],
            "has 2 of 3 pods ready (kube-scheduler-master-1 is not)",
        ),
        (
            SCHEDULERS.map(|name| Delete(pods(), name)).to_vec(),
            "static pod kube-scheduler in kube-system is gone",
        ),
        (vec![Delete(pods(), SCHEDULERS[0])], "kube-scheduler in kube-system is missing on 1 node"),
        (vec![set_image("coredns", "dns:crash")], "is in CrashLoopBackOff"),
        (
            vec![change("coredns", json!({"replicas": 0}))],
            "Deployment coredns in kube-system is scaled to zero",
        ),
        (vec![Delete(deployments(), "coredns")], "Deployment coredns in kube-system is gone"),
        (
            vec![deployment("dns-2", "kube-dns", "dns:missing"), Delete(deployments(), "coredns")],
            "Deployment dns-2",
        ),
        (
            vec![change("addon", json!({"template": {"spec": {"nodeSelector": {"no": "node"}}}}))],
            "which is not ready",
        ),
    ] {
        assert_ended(&*drill_with(UPGRADE, &usual(), upgrading, &acts).await, Verdict::Fail, words);
    }
}

#[tokio::test(start_paused = true)]
async fn resizes_rollouts_successors_and_jobs_are_normal_life() {
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "backup", "uid": "u"}]);
    let spec = json!({"nodeName": "a", "containers": containers("job:1")});
    let job = json!({"metadata": {"name": "backup-x", "ownerReferences": owner}, "spec": spec});
    for (acts, note) in [
        (vec![change("coredns", json!({"replicas": 5}))], ""),
        (vec![change("coredns", json!({"replicas": 1}))], ""),
        (vec![set_image("coredns", "dns:2")], ""),
        (vec![Delete(pods(), SCHEDULERS[0]), mirror_pod("kube-scheduler", MASTERS[0])], ""),
        (vec![Create(pods(), job), pod_status("backup-x", json!({"phase": "Failed"}))], ""),
        (
            vec![Taint("a", SCALE_DOWN), DeleteNode("a"), Delete(pods(), "nginx-proxy-a")],
            "1 scaled down",
        ),
        (
            vec![deployment("dns-2", "kube-dns", "dns:2"), Delete(deployments(), "coredns")],
            "Deployment dns-2 has replaced Deployment coredns",
        ),
    ] {
        assert_passed_with_note(
            &*drill_with(&there_and_back(), &usual(), settling, &acts).await,
            note,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_add_on_may_go_with_an_upgrade_that_stands_and_at_no_other_time() {
    let (drop, gone) =
        ([Delete(deployments(), "addon")], "Deployment addon in kube-system is gone");
    let run = drill_with(UPGRADE, &usual(), upgrading, &drop).await;
    assert_passed_with_note(&run, "the upgrade dropped Deployment addon");
    let images_only = APP.replace("settle: 5s", "settle: 5s, settleTimeout: 1m");
    for (body, when) in [
        (UPGRADE, settling as fn(&Run) -> bool),
        (&there_and_back(), upgrading),
        (&there_and_back(), rolling_back),
        (&images_only, upgrading),
    ] {
        assert_ended(&*drill_with(body, &usual(), when, &drop).await, Verdict::Fail, gone);
    }
}

#[tokio::test(start_paused = true)]
async fn trouble_in_kube_system_from_before_is_excused_until_it_ends_or_grows() {
    let (first, second) = (SCHEDULERS[0], SCHEDULERS[1]);
    let ended = json!({"startedAt": "2026-01-05T09:00:00Z", "finishedAt": "2026-01-05T09:00:05Z"});
    let crashed = json!([{"name": "main", "restartCount": 9, "lastState": {"terminated": ended}}]);
    let crashes = pod_status(first, json!({"containerStatuses": crashed}));
    let broken = [deployment("broken", "broken", "app:crash"), Wait(30), pod_ready(first, false)];
    let before = [usual(), broken.to_vec()].concat();
    for (acts, verdict) in [
        (vec![change("broken", json!({"replicas": 4}))], Verdict::Pass),
        (vec![crashes, pod_ready(first, true), pod_ready(first, false)], Verdict::Pass),
        (vec![pod_ready(first, true), pod_ready(first, false)], Verdict::Fail),
        (vec![pod_ready(second, false)], Verdict::Fail),
    ] {
        let run = drill_with(&there_and_back(), &before, upgrading, &acts).await;
        assert_ended(&run, verdict, if verdict == Verdict::Fail { "kube-scheduler" } else { "" });
        assert!(
            run.rounds[0].notes[0]
                .contains("Deployment broken in kube-system has 2 of 2 pods not ready")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_scheduler_that_is_no_pod_is_judged_by_its_lease() {
    let path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler";
    let lease =
        json!({"metadata": {"name": "kube-scheduler"}, "spec": {"leaseDurationSeconds": 15}});
    for (verdict, words) in [(Verdict::Pass, ""), (Verdict::Fail, "Lease kube-scheduler")] {
        let before = [Create(Collection::LEASES.within("kube-system"), lease.clone())];
        let bench = cluster(&UPGRADE.replace("30s", "1m"), &before).await;
        let process = bench.start(&Memory::default());
        let has_stopped =
            || verdict == Verdict::Fail && process.view.with_run(settling) == Some(true);
        while !process.has_exited() && !has_stopped() {
            let renewal = json!({"spec": {"renewTime": format!("{:.6}", bench.sim.now())}});
            act(&bench, &[Patch(path.to_owned(), renewal), Wait(2)]).await;
        }
        assert_ended(&*process.run().await, verdict, words);
    }
}
