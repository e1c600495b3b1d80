//! What a Kubernetes API must do, checked in the same way on a real server and the simulated one.
//! Each works in a namespace of its own, so it can run once on a cluster. One needs OpenShift's CRDs.

use futures::{AsyncBufReadExt, TryStreamExt};
use http::{Request, header};
use kube::Client;
use serde_json::{Value, json};

pub const MERGE: &str = "MERGE";
pub const STRATEGIC: &str = "STRATEGIC";

/// Sends one request. `MERGE` and `STRATEGIC` stand for the two kinds of PATCH.
pub async fn call(client: &Client, method: &str, path: &str, body: Value) -> (u16, Value) {
    let (method, content_type) = match method {
        MERGE => ("PATCH", "application/merge-patch+json"),
        STRATEGIC => ("PATCH", "application/strategic-merge-patch+json"),
        other => (other, "application/json"),
    };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(path);
    let request = request.header(header::CONTENT_TYPE, content_type).body(body.into()).unwrap();
    let (head, body) = client.send(request).await.unwrap().into_parts();
    assert!(head.headers[header::DATE].to_str().unwrap().ends_with(" GMT"));
    let body = serde_json::from_slice(&body.collect_bytes().await.unwrap());
    // A path that nothing serves is answered in plain text.
    (
        head.status.as_u16(),
        if head.status == 404 { body.unwrap_or_default() } else { body.unwrap() },
    )
}

pub async fn ok(client: &Client, method: &str, path: &str, body: Value) -> Value {
    let (code, reply) = call(client, method, path, body).await;
    assert!(code < 300, "{method} {path}: {reply}");
    reply
}

pub async fn get(client: &Client, path: &str) -> Value {
    ok(client, "GET", path, Value::Null).await
}

async fn refusal(client: &Client, method: &str, path: &str, body: Value) -> String {
    let (code, status) = call(client, method, path, body).await;
    assert_eq!((&status["kind"], &status["code"]), (&json!("Status"), &json!(code)), "{status}");
    format!("{code} {}", status["reason"].as_str().unwrap())
}

/// Makes a namespace, and returns the path of its ConfigMaps.
async fn config_maps(client: &Client, namespace: &str) -> String {
    ok(client, "POST", "/api/v1/namespaces", named(namespace)).await;
    format!("/api/v1/namespaces/{namespace}/configmaps")
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn labelled(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "labels": labels}})
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn names(list: &Value) -> String {
    list["items"].as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(" ")
}

async fn watch(client: &Client, path: &str, query: &str) -> Vec<Value> {
    let request = Request::get(format!("{path}?watch=true&timeoutSeconds=1&{query}"));
    let lines = client.request_stream(request.body(vec![]).unwrap()).await.unwrap().lines();
    lines.map_ok(|line| serde_json::from_str(&line).unwrap()).try_collect().await.unwrap()
}

/// Each event's type, with its object's name or its error's message.
fn changes(events: &[Value]) -> Vec<(&str, &str)> {
    let subjects = events.iter().map(|event| &event["object"]);
    let subjects = subjects.map(|it| it["message"].as_str().unwrap_or_else(|| name(it)));
    events.iter().map(|event| event["type"].as_str().unwrap()).zip(subjects).collect()
}

/// Makes a paused Deployment, which no controller rolls out, and returns its path.
async fn deployment(client: &Client, namespace: &str) -> String {
    config_maps(client, namespace).await;
    let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
    let labels = json!({"app": "web"});
    let pod = json!({
        "initContainers": [{"name": "init", "image": "init:1"}],
        "containers": [{"name": "a", "image": "a:1", "args": ["x"]}, {"name": "b", "image": "b:1"}],
    });
    let spec = json!({
        "replicas": 0, "paused": true, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    ok(client, "POST", &path, json!({"metadata": {"name": "web"}, "spec": spec})).await;
    format!("{path}/web")
}

pub async fn a_watch_resumes_from_a_version_and_follows_its_selector(client: &Client) {
    let maps = config_maps(client, "check-watch").await;
    let first = ok(client, "POST", &maps, labelled("a", json!({"seen": "yes"}))).await;
    ok(client, "POST", &maps, named("b")).await;
    let label = |value: Value| json!({"metadata": {"labels": {"seen": value}}});
    ok(client, MERGE, &format!("{maps}/a"), json!({"data": {"k": "v"}})).await;
    ok(client, MERGE, &format!("{maps}/b"), label(json!("yes"))).await;
    ok(client, MERGE, &format!("{maps}/a"), label(Value::Null)).await;
    ok(client, "DELETE", &format!("{maps}/b"), Value::Null).await;

    let query = format!("labelSelector=seen&resourceVersion={}", version(&first));
    let events = watch(client, &maps, &query).await;
    let seen = changes(&events);
    assert_eq!(seen, [("MODIFIED", "a"), ("ADDED", "b"), ("DELETED", "a"), ("DELETED", "b")]);
    assert!(events.is_sorted_by(|a, b| version(&a["object"]) < version(&b["object"])));

    // With no version at all, a server waits for its cache of this kind to reach etcd's newest write.
    // On an etcd that cannot report progress, any write of another kind then ends the watch with 504.
    ok(client, "POST", "/api/v1/namespaces", named("check-watch-another-kind")).await;
    let present = watch(client, &maps, "fieldSelector=metadata.name%3Da&resourceVersion=0").await;
    assert_eq!(changes(&present), [("ADDED", "a")]);
}

pub async fn a_watch_from_too_far_back_gets_410_in_the_stream(client: &Client) {
    // A new server remembers built-in kinds from the very start, but a custom one only from its CRD.
    let operators = "/apis/config.openshift.io/v1/clusteroperators";
    get(client, operators).await;
    let events = watch(client, operators, "resourceVersion=1").await;
    assert_eq!(events.len(), 1, "{events:?}");
    assert_eq!((&events[0]["type"], &events[0]["object"]["code"]), (&json!("ERROR"), &json!(410)));
}

pub async fn a_write_on_an_old_version_conflicts(client: &Client) {
    let maps = config_maps(client, "check-conflict").await;
    let path = format!("{maps}/a");
    let old = ok(client, "POST", &maps, named("a")).await;
    assert_eq!(refusal(client, "POST", &maps, named("a")).await, "409 AlreadyExists");
    let new = ok(client, MERGE, &path, json!({"data": {"k": "v"}})).await;

    let stale = json!({"resourceVersion": old["metadata"]["resourceVersion"]});
    for (method, body) in [
        ("PUT", old),
        (MERGE, json!({"metadata": stale, "data": {"k": "w"}})),
        (STRATEGIC, json!({"metadata": stale, "data": {"k": "w"}})),
        ("DELETE", json!({"preconditions": stale})),
        ("DELETE", json!({"preconditions": {"uid": "another"}})),
    ] {
        assert_eq!(refusal(client, method, &path, body).await, "409 Conflict", "{method}");
    }
    assert_eq!(get(client, &path).await, new);
    ok(client, "DELETE", &path, json!({"preconditions": {"uid": new["metadata"]["uid"]}})).await;
    assert_eq!(refusal(client, "GET", &path, Value::Null).await, "404 NotFound");
}

pub async fn a_deleted_lease_cannot_be_renewed(client: &Client) {
    config_maps(client, "check-lease").await;
    let leases = "/apis/coordination.k8s.io/v1/namespaces/check-lease/leases";
    let (lease, path) = (ok(client, "POST", leases, named("a")).await, format!("{leases}/a"));
    assert_eq!(refusal(client, "PUT", &path, named("a")).await, "422 Invalid");
    ok(client, "DELETE", &path, Value::Null).await;
    assert_eq!(refusal(client, "PUT", &path, lease).await, "409 Conflict");
}

pub async fn a_merge_patch_keeps_what_it_omits_and_removes_nulls(client: &Client) {
    let maps = config_maps(client, "check-merge").await;
    let path = format!("{maps}/a");
    ok(client, "POST", &maps, json!({"metadata": {"name": "a"}, "data": {"a": "1", "b": "2"}}))
        .await;
    let patch = json!({"data": {"b": null, "c": "3"}});
    let patched = ok(client, MERGE, &path, patch.clone()).await;
    assert_eq!(patched["data"], json!({"a": "1", "c": "3"}));
    assert_eq!(version(&ok(client, MERGE, &path, patch).await), version(&patched));
}

pub async fn a_strategic_merge_finds_containers_by_name(client: &Client) {
    let path = deployment(client, "check-strategic").await;
    let pod = json!({
        "containers": [{"name": "a", "image": "a:2"}],
        "initContainers": [{"name": "init", "image": "init:2"}],
    });
    let patch = json!({"spec": {"template": {"spec": pod}}});
    let patched = ok(client, STRATEGIC, &format!("{path}?fieldManager=gitops"), patch).await;
    let pod = &patched["spec"]["template"]["spec"];
    let (a, b) = (&pod["containers"][0], &pod["containers"][1]);
    let found = json!([a["image"], a["args"], b["image"], pod["initContainers"][0]["image"]]);
    assert_eq!(found, json!(["a:2", ["x"], "b:1", "init:2"]));

    let image = r#"/fieldsV1/f:spec/f:template/f:spec/f:containers/k:{"name":"a"}/f:image"#;
    let managers = patched["metadata"]["managedFields"].as_array().unwrap().iter();
    let owners: Vec<_> =
        managers.filter(|m| m.pointer(image).is_some()).map(|m| &m["manager"]).collect();
    assert_eq!(owners, ["gitops"]);
}

pub async fn generation_follows_the_spec_and_a_deployments_annotations(client: &Client) {
    let path = deployment(client, "check-generation").await;
    for (part, patch, generation) in [
        ("", json!({"metadata": {"labels": {"a": "b"}}}), 1),
        ("/status", json!({"status": {"collisionCount": 3}, "spec": {"minReadySeconds": 9}}), 1),
        ("", json!({"status": {"collisionCount": 7}}), 1),
        ("", json!({"spec": {"revisionHistoryLimit": 4}}), 2),
        ("", json!({"metadata": {"annotations": {"a": "b"}}}), 3),
    ] {
        let patched = ok(client, MERGE, &format!("{path}{part}"), patch.clone()).await;
        assert_eq!(patched["metadata"]["generation"], generation, "{patch}");
    }
    let last = get(client, &path).await;
    assert_eq!(
        json!([last["status"]["collisionCount"], last["spec"]["minReadySeconds"]]),
        json!([3, null])
    );
}

pub async fn selectors_choose_by_label_and_field(client: &Client) {
    let maps = config_maps(client, "check-selectors").await;
    ok(client, "POST", &maps, labelled("a", json!({"t": "", "x.io/tier": "web", "n": "1"}))).await;
    ok(client, "POST", &maps, labelled("b", json!({"t": "", "x.io/tier": "db", "n": "5"}))).await;
    ok(client, "POST", &maps, labelled("c", json!({"t": ""}))).await;
    let query =
        |pair: (&str, &str)| format!("{maps}?{}", serde_urlencoded::to_string([pair]).unwrap());
    for (selector, chosen) in [
        ("t=", "a b c"),
        ("x.io/tier", "a b"),
        ("t,!x.io/tier", "c"),
        ("x.io/tier==web", "a"),
        ("t, x.io/tier != web", "b c"),
        ("x.io/tier in (web, db),n>1", "b"),
        ("x.io/tier notin (web,db),t", "c"),
        ("n<5", "a"),
    ] {
        assert_eq!(
            names(&get(client, &query(("labelSelector", selector))).await),
            chosen,
            "{selector}"
        );
    }
    assert_eq!(names(&get(client, &query(("fieldSelector", "metadata.name=b"))).await), "b");
    for bad in [("labelSelector", "a b"), ("labelSelector", "a in (b"), ("fieldSelector", "data=b")]
    {
        assert_eq!(refusal(client, "GET", &query(bad), Value::Null).await, "400 BadRequest");
    }
}

pub async fn pages_show_one_moment(client: &Client) {
    let maps = config_maps(client, "check-paging").await;
    for name in ["a", "b", "c"] {
        ok(client, "POST", &maps, labelled(name, json!({"paged": ""}))).await;
    }
    let query = format!("{maps}?labelSelector=paged&limit=2");
    let first = get(client, &query).await;
    ok(client, "DELETE", &format!("{maps}/c"), Value::Null).await;
    ok(client, "POST", &maps, labelled("d", json!({"paged": ""}))).await;
    let token = first["metadata"]["continue"].as_str().unwrap();
    let second = get(client, &format!("{query}&continue={token}")).await;
    assert_eq!([names(&first), names(&second)], ["a b", "c"]);
    assert_eq!(version(&first), version(&second));
    assert!(second["metadata"]["continue"].is_null());
    assert!(first["items"][0]["kind"].is_null(), "the items of a built-in list name no kind");
}

pub async fn a_dry_run_checks_but_stores_nothing(client: &Client) {
    let maps = config_maps(client, "check-dry-run").await;
    let dry = format!("{maps}?dryRun=All");
    assert_eq!(call(client, "POST", &dry, named("a")).await.0, 201);
    assert_eq!(refusal(client, "GET", &format!("{maps}/a"), Value::Null).await, "404 NotFound");
    assert_eq!(refusal(client, "POST", &dry, named("Not_A_Name")).await, "422 Invalid");
    let nowhere = "/api/v1/namespaces/nowhere/configmaps?dryRun=All";
    assert_eq!(refusal(client, "POST", nowhere, named("a")).await, "404 NotFound");
}

pub async fn all(client: &Client) {
    a_watch_resumes_from_a_version_and_follows_its_selector(client).await;
    a_watch_from_too_far_back_gets_410_in_the_stream(client).await;
    a_write_on_an_old_version_conflicts(client).await;
    a_deleted_lease_cannot_be_renewed(client).await;
    a_merge_patch_keeps_what_it_omits_and_removes_nulls(client).await;
    a_strategic_merge_finds_containers_by_name(client).await;
    generation_follows_the_spec_and_a_deployments_annotations(client).await;
    selectors_choose_by_label_and_field(client).await;
    pages_show_one_moment(client).await;
    a_dry_run_checks_but_stores_nothing(client).await;
}
