//! `upheaval rehearse`, from a lab that plays the user's cluster.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;

const SPREAD: &str = include_str!("../../../config/findings/objects/spread.yaml");
const PASSWORD: &str = "hunter2-of-the-source";

/// What a copy must leave out or change, and as many ConfigMaps as asked for.
fn source_objects(count: usize) -> String {
    let object = |version: &str, kind: &str, name: &str, rest: Value| {
        let metadata = json!({"name": name, "namespace": "shop"});
        crate::good_upgrades::merged(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata}),
            rest,
        )
    };
    let mut large = chart_workload("Deployment", "large", 6, OLD);
    large["metadata"]["namespace"] = "shop".into();
    large["spec"]["template"]["spec"]["nodeSelector"] = json!({"gpu": "yes"});
    let call = json!({
        "name": "all.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"name": "nobody", "namespace": "shop"}},
        "rules": [{"operations": ["*"], "apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["*"]}],
    });
    let mut objects = vec![
        large,
        object(
            "v1",
            "Secret",
            "db",
            json!({"metadata": {"annotations": {"copy": PASSWORD}}, "stringData": {"password": PASSWORD}}),
        ),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "large",
            json!({"spec": {"minAvailable": 6, "selector": {}}}),
        ),
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "all",
            json!({"webhooks": [call]}),
        ),
    ];
    objects.extend((0..count).map(|number| {
        let metadata = json!({"namespace": format!("team-{}", number % 20)});
        object(
            "v1",
            "ConfigMap",
            &format!("map-{number}"),
            json!({"metadata": metadata, "data": {"n": "1"}}),
        )
    }));
    Value::from(objects).to_string()
}

fn start_source(count: usize) -> Started {
    let desk = Desk::new();
    desk.write("objects.json", source_objects(count));
    desk.write("spread.yaml", SPREAD);
    Started::at(
        desk,
        "  masters: 1\n  workers: 1\n  bindUnschedulable: true\n  load: [objects.json, spread.yaml]\n",
    )
}

fn rehearse(source: &Started, out: &str, code: i32) -> (Process, String) {
    let mut process =
        source.start(&format!("rehearse --to 1.34.3 --kubeconfig lab/kubeconfig --out {out}"));
    for leg in 1..=3 {
        process.records(leg, "requested");
    }
    let said = process.exits(code);
    (process, said)
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn it_names_the_one_deployment_among_5000_objects_that_would_not_survive_and_passes_without_it()
    {
        let source = start_source(5000);
        let (process, said) = rehearse(&source, "first", 1);
        assert_eq!(process.checks_not_passed(), ["objects-are-writable: fail"]);
        assert_says(
            &process.failures(),
            &["after the rollback", "(of Deployment/default/web)", "matchLabelKeys"],
        );
        assert_says(
            &said,
            &[
                "emulate: true",
                "scaled down to 2 pods: Deployment/shop/large",
                "ValidatingWebhookConfiguration/all",
            ],
        );
        let round = process.round().to_string();
        assert_says(&round, &["a pod was replaced in 2 of 2 workloads"]);

        assert_eq!(fs::metadata(&process.out).unwrap().permissions().mode() & 0o777, 0o700);
        let files =
            fs::read_dir(process.out.join("copy")).unwrap().map(|entry| entry.unwrap().path());
        let copy = String::from_iter(files.map(|path| fs::read_to_string(path).unwrap()));
        let encoded = source.get("-n shop secret db")["data"]["password"].take();
        for absent in [PASSWORD, text(&encoded), "clientConfig", "\"kind\":\"Pod\""] {
            assert!(!copy.contains(absent), "{absent}");
        }
        assert_says(&copy, &["\"password\":", "\"gpu\":\"yes\"", "map-4999"]);

        source.run("kubectl delete deployment web");
        rehearse(&source, "second", 0);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn it_only_reads_its_source_and_refuses_bad_input_before_it_writes_a_file() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    let desk = Desk::new();
    desk.write("full/theirs.txt", "kept");
    let source = format!("--kubeconfig {}", cluster.server.dir.join("kubeconfig").display());
    for (words, code, expected) in [
        ("--to 1.34.3", 2, "would start from 1.34.3 too"),
        ("--to 1.34", 2, "write all three numbers"),
        ("--to 1.34.3 --from 1.31.4", 2, "in one step"),
        ("--to 1.34.3 --namespace kube-system", 2, "the platform's"),
        ("--to 1.33.4 --namespace nowhere", 3, "nothing was found in the namespace nowhere"),
        ("--to 1.34.3 --out full", 2, "is not empty"),
    ] {
        assert_says(&desk.start(&format!("rehearse {source} {words}")).exits(code), &[expected]);
    }
    assert!(!desk.path("upheaval-out").exists());

    let mut process = desk.start(&format!(
        "rehearse {source} --to 1.33.4 --namespace {} --out out",
        workload.namespace
    ));
    process.records(1, "roundStarted");
    process.signal(rustix::process::Signal::TERM);
    process.exits(143);
    assert_says(&process.file("drill.yaml"), &["kubernetes: \"1.34.3\""]);
    let verbs = std::collections::BTreeSet::from_iter(
        each(&cluster.audit(), "/verb").iter().map(ToString::to_string),
    );
    assert_eq!(Vec::from_iter(verbs).join(" ").replace('"', ""), "get list");
    desk.assert_no_lab_is_left();
}
