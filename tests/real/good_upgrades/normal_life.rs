//! What goes on in a cluster with or without an upgrade.

use std::time::Instant;

use super::*;

fn set_image(image: &str) -> String {
    format!("k set image deployment/app app={image}")
}

#[test]
#[ignore = "needs a control plane"]
fn a_neighbour_is_available_while_it_grows_and_not_once_it_has_lost_a_pod() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let namespace = &workload.namespace;
    let neighbour = cluster.workload_in(namespace, Kind::Rolling, "cart", json!({"replicas": 2}));
    let says_unavailable = || {
        let status = cluster.get(&neighbour.path)["status"].take();
        status["conditions"].to_string().contains("MinimumReplicasUnavailable")
    };
    let start = |out, image| {
        let run = format!("until [ -e go-{out} ]; do sleep 0.1; done; {}", set_image(image));
        let track =
            json!({"track": [{"kind": "Deployment", "namespace": namespace, "name": "app"}]});
        let available = format!("checks: [{{kind: available, namespaces: [{namespace}]}}]");
        command_drill(&cluster, namespace, [&run, "true"], track, &available);
        let mut drill = cluster.start(&run_into(out));
        drill.records(1, "programStarted");
        cluster.gate.hold_if(|_, pod| pod["metadata"]["labels"]["app"] == "cart" && is_ready(pod));
        drill
    };

    let mut drill = start("grows", NEW);
    neighbour.kubectl("scale", "--replicas 3");
    until("the neighbour says that it is unavailable", says_unavailable);
    cluster.write("go-grows", "");
    drill.records(1, "programEnded");
    cluster.gate.open();
    drill.exits(0);

    let mut drill = start("loses", OLD);
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let victim = cluster.list(&format!("{pods}?labelSelector=app%3Dcart")).remove(0);
    cluster.ok("DELETE", &format!("{pods}/{}", text(&victim["metadata"]["name"])), json!({}));
    drill.records(1, "outageBegan");
    cluster.write("go-loses", "");
    cluster.gate.open();
    drill.exits(1);
    assert_says(&drill.failures(), &["cart has only 2 of its 3 pods ready"]);
}

#[test]
#[ignore = "needs a control plane"]
fn objects_that_keep_coming_pass_unless_one_never_turns_healthy() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let namespace = &workload.namespace;
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let create = |name: &str, state: &str| {
        let metadata = json!({"name": name, "labels": {"order": "yes"}});
        cluster.ok("POST", &maps, json!({"metadata": metadata, "data": {"state": state}}));
    };
    create("first", "ready");
    let first = Instant::now();
    let orders = json!({"kind": "ConfigMap", "namespace": namespace, "selector": "order", "healthy": "self.data.state == 'ready'"});
    let track = json!([{"kind": "Deployment", "namespace": namespace}, orders]);
    let keys = json!({"track": track, "settle": "3s", "settleTimeout": "5s"});
    let programs = [set_image(NEW), set_image(OLD)];
    command_drill(&cluster, namespace, [&programs[0], &programs[1]], keys.clone(), AT_THE_END);
    until("a new object is not of the first batch", || first.elapsed() > Duration::from_secs(2));

    // At no time, the preflight's included, are all of them healthy.
    create("order-0", "starting");
    let mut made = 0;
    let operator = || {
        create(&format!("order-{}", made + 1), "starting");
        cluster.merge(&format!("{maps}/order-{made}"), json!({"data": {"state": "ready"}}));
        made += 1;
        thread::sleep(Duration::from_millis(500));
    };
    with_controller(operator, || {
        cluster.start(RUN).exits(0);

        command_drill(&cluster, namespace, [&programs[0], "true"], keys, "");
        let mut drill = cluster.start(&run_into("broken"));
        drill.records(1, "reached");
        create("stuck", "starting");
        drill.exits(1);
        assert_says(&drill.failures(), &["stuck is not `healthy`"]);
    });
}

/// Returns the path of its one object, `main`.
fn custom_resource(cluster: &Cluster, kind: &str, subresources: Value) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": subresources, "schema": schema});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.lagging.example")},
        "spec": {"group": "lagging.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    });
    cluster.ok("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
    let all = format!("/apis/lagging.example/v1/namespaces/default/{plural}");
    until("the kind is served", || {
        cluster.kubectl("api-resources --api-group lagging.example").contains(kind)
    });
    let object = json!({"apiVersion": "lagging.example/v1", "kind": kind, "metadata": {"name": "main"}, "spec": {"version": "1"}});
    cluster.ok("POST", &all, object);
    format!("{all}/main")
}

#[test]
#[ignore = "needs a control plane"]
fn healthy_outranks_an_observed_generation_that_never_catches_up_and_not_one_that_did() {
    let cluster = Cluster::plain();
    let drill_of = |kind: &str, updated: &str, healthy: Option<&str>, timeout: &str| {
        let object = json!({"apiVersion": "lagging.example/v1", "kind": kind, "namespace": "default", "name": "main"});
        let entry = merged(object.clone(), json!({"updated": updated, "healthy": healthy}));
        let patch = json!({"object": object, "merge": {"spec": {"version": "2"}}});
        let upgrade = json!({"patch": patch, "track": [entry], "settle": "1s", "timeout": timeout});
        cluster.drill(&[&format!("name: test\nupgrade: {upgrade}\n"), AT_THE_END]);
    };
    let status_for = |object: &Value| {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let generation = &object["metadata"]["generation"];
        json!({"status": {"version": object["spec"]["version"], "observedGeneration": generation, "conditions": conditions, "phase": "Running"}})
    };
    let running = Some("self.status.phase == 'Running'");

    let queue = custom_resource(&cluster, "Queue", json!({}));
    let operator = || {
        let object = cluster.get(&queue);
        if object["status"]["version"] != object["spec"]["version"] {
            cluster.merge(&queue, status_for(&object));
        }
    };
    operator();
    with_controller(operator, || {
        for (out, healthy) in [("by-expression", running), ("by-condition", None)] {
            drill_of("Queue", "self.status.version == '2'", healthy, "60s");
            cluster.start(&run_into(out)).exits(0);
        }
    });

    // Its operator kept up, and has died since.
    let cache = custom_resource(&cluster, "Cache", json!({"status": {}}));
    cluster.merge(&format!("{cache}/status"), status_for(&cluster.get(&cache)));
    drill_of("Cache", "self.spec.version == '2'", running, "2s");
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["has a status of generation 1"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_pod_that_was_stuck_before_the_drill_is_not_its_failure_and_one_that_it_leaves_stuck_is() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let namespace = &workload.namespace;
    let old_pod = workload.pods().remove(0);
    let evicted =
        format!("/api/v1/namespaces/{namespace}/pods/{}", text(&old_pod["metadata"]["name"]));
    let failed = json!({"status": {"phase": "Failed", "reason": "Evicted", "conditions": null}});
    cluster.merge(&format!("{evicted}/status"), failed);
    let terminating = add_stuck_copy(&cluster, &old_pod, "from-before");
    until("the evicted pod is replaced", || {
        let mut pods = workload.pods();
        pods.retain(|pod| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null());
        pods.len() == PODS && workload.kubectl_says_done()
    });

    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), "  timeout: 60s\n", AT_THE_END]);
    cluster.start(RUN).exits(0);
    let pods = json!({"kind": "Pod", "namespace": namespace, "updated": "self.spec.containers[1].image.endsWith(':2')"});
    let track = json!({"track": [{"kind": "Deployment", "namespace": namespace}, pods]});
    command_drill(&cluster, namespace, [&set_image(NEW), &set_image(OLD)], track, AT_THE_END);
    cluster.start(&run_into("tracked")).exits(0);

    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), "  timeout: 5s\n"]);
    workload.ration(NEW, 0);
    let mut drill = cluster.start(&run_into("broken"));
    cluster.gate.until_reached();
    let stuck = add_stuck_copy(&cluster, &old_pod, "from-the-drill");
    cluster.gate.open();
    drill.ends();
    [terminating, stuck].iter().for_each(|pod| remove_stuck_pod(&cluster, pod));
    drill.exits(1);
    assert_says(&drill.failures(), &["old pods still run"]);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn a_stage_starts_only_once_the_pods_of_the_last_have_been_ready_for_min_ready_seconds() {
        let cluster = Cluster::plain();
        let one_node = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "worker-0"}}});
        let stages = [
            (Kind::StatefulSet, json!({"replicas": 1, "minReadySeconds": 8})),
            (Kind::Recreate, json!({"replicas": 1, "minReadySeconds": 2})),
            (Kind::DaemonSet, json!({"template": one_node, "minReadySeconds": 2})),
            (Kind::Rolling, json!({"replicas": 1})),
        ];
        let stages = stages.map(|(kind, spec)| cluster.workload_with(kind, "app", spec));
        let is_available = |workload: &Workload| {
            let object = cluster.get(&workload.path);
            let status = &object["status"];
            status["observedGeneration"] == object["metadata"]["generation"]
                && (status["updatedReplicas"] == 1 && status["availableReplicas"] == 1
                    || status["updatedNumberScheduled"] == 1 && status["numberAvailable"] == 1)
        };
        until("all are available", || stages.iter().all(is_available));
        let entries = stages.iter().zip(1..).map(|(workload, stage)| {
            workload.entry(TO_NEW).replace("images:", &format!("stage: {stage}, images:"))
        });
        cluster.drill(&[WORKLOAD_DRILL, &String::from_iter(entries)]);
        let mut drill = cluster.start(RUN);
        for [earlier, next] in stages.array_windows() {
            drill.until("the next stage", |_| {
                cluster.get(&next.path)["spec"].to_string().contains(NEW)
            });
            assert!(is_available(earlier), "{} was not available yet", earlier.path);
        }
        drill.exits(0);
    }
}
