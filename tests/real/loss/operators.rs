//! `restored`, and what a new operator does. A script plays the operator.

use super::*;

#[test]
#[ignore = "needs a control plane"]
fn each_thing_that_a_new_operator_destroys_is_named() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let here = &operator.namespace;
    let elsewhere = other_namespace(&cluster, here);
    let widgets = CustomKind::installed(&cluster, "Widget", "Namespaced");
    let issuers = CustomKind::installed(&cluster, "Issuer", "Cluster");
    let owner = create(&cluster, here, &widgets.object("db"));
    let data = json!({"key": "a"});
    for object in [
        claim("beside"),
        secret("beside", data.clone()),
        config_map("beside", data.clone()),
        owned_by(claim("own"), &owner, true),
        owned_by(secret("own", data.clone()), &owner, true),
        owned_by(config_map("own", data), &owner, true),
        issuers.object("main"),
    ] {
        create(&cluster, here, &object);
    }
    create(&cluster, &elsewhere, &widgets.object("theirs"));
    cluster.kubectl(&format!("create clusterrole {here} --verb=get --resource=pods"));
    let (widget, issuer) = (widgets.name(), issuers.name());
    let damage = format!(
        r#"k delete pvc,secret,configmap beside own
k delete {issuer}/main clusterrole/{here}
k patch crd {widget} --type=merge -p '{{"spec":{{"names":{{"shortNames":["{here}"]}}}}}}'
k -n {elsewhere} patch {widget} theirs --type=merge -p '{{"spec":{{"size":null,"tier":"tin"}}}}'"#
    );
    let ignore = "checks: [{kind: restored, ignore: [{kind: Widget, fields: [spec.tier]}]}]\n";
    operator_drill(&cluster, &operator, &damage, &format!("{AT_THE_END}{ignore}"));
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), [RESTORED]);
    let found = drill.file("restored.txt");
    let failures = Vec::from_iter(found.lines().filter_map(|line| line.strip_prefix("fails: ")));
    assert_eq!(
        failures,
        [
            format!("PersistentVolumeClaim/{here}/beside is lost"),
            format!("PersistentVolumeClaim/{here}/own is lost"),
            format!("ClusterRole/{here} is lost"),
            format!("ConfigMap/{here}/beside is lost"),
            "Issuer/main is lost".to_owned(),
            format!("Secret/{here}/beside is lost"),
            format!("Secret/{here}/own is lost"),
            format!("Widget/{elsewhere}/theirs differs in spec.size"),
        ]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_resume_without_the_folder_still_finds_a_loss() {
    let cluster = Cluster::plain();
    let workload = cluster.workload(Kind::Rolling);
    create(&cluster, &workload.namespace, &claim("data"));
    cluster.drill(&[WORKLOAD_DRILL, &workload.entry(TO_NEW), AT_THE_END, ALL_CHECKS]);
    workload.ration(NEW, 1);
    let mut first = cluster.start(RUN);
    first.records(1, "accepted");
    first.signal(rustix::process::Signal::TERM);
    first.ends();
    cluster.kubectl(&format!("-n {} delete pvc data", workload.namespace));
    let mut second = cluster.start(&run_into("elsewhere"));
    second.records(1, "resumed");
    cluster.gate.open();
    second.exits(1);
    assert_eq!(second.checks_not_passed(), [RESTORED]);
    assert_says(&second.failures(), &["/data is lost"]);
    assert_says(
        &passed_ids(&second),
        &["writes-survive", "objects-are-writable", "capacity-is-kept"],
    );
    assert_says(
        &lines_of(&second, "notChecked"),
        &["consistency: the last writes", "that upheaval did not observe"],
    );
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn objects_whose_kind_is_no_longer_served_are_lost() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let widgets = CustomKind::installed(&cluster, "Widget", "Namespaced");
    create(&cluster, &other_namespace(&cluster, &operator.namespace), &widgets.object("theirs"));
    let stop_serving = r#"[{"op":"replace","path":"/spec/versions/0/served","value":false}]"#;
    operator_drill(
        &cluster,
        &operator,
        &format!("k patch crd {} --type=json -p '{stop_serving}'", widgets.name()),
        AT_THE_END,
    );
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["/theirs is lost, as its kind is no longer served"]);
}

#[test]
#[ignore = "needs a control plane"]
fn swapped_init_containers_fail_and_a_claim_that_was_going_anyway_does_not() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let here = &operator.namespace;
    let inits = |names: [&str; 2]| json!({"template": {"spec": {"initContainers": names.map(|name| json!({"name": name, "image": OLD}))}}});
    create(
        &cluster,
        here,
        &merged(deployment("idle", 0, OLD), json!({"spec": inits(["restore", "migrate"])})),
    );
    // The StatefulSet is paused by a service account that is missing, so the claims are made here.
    let policy = json!({"spec": {
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}, "volumeClaimTemplates": [claim("data")],
        "template": {"spec": {"serviceAccountName": "missing"}},
    }});
    let there = other_namespace(&cluster, here);
    for name in ["data-db-0", "data-db-1"] {
        create(&cluster, &there, &claim(name));
    }
    create(&cluster, &there, &merged(chart_workload("StatefulSet", "db", 2, OLD), policy));
    let held = create(
        &cluster,
        &there,
        &merged(claim("held"), json!({"metadata": {"finalizers": ["example.com/keep"]}})),
    );
    let volume = json!({"spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": "example.com", "volumeHandle": "a"},
        "claimRef": {"namespace": there, "name": "held", "uid": held["metadata"]["uid"]},
    }});
    create(&cluster, &there, &object("v1", "PersistentVolume", here, volume));
    cluster.kubectl(&format!("-n {there} delete pvc held --wait=false"));
    let damage = format!(
        r#"k patch deployment idle --type=merge -p '{}'
k -n {there} scale statefulset db --replicas=1
k -n {there} patch pvc held --type=merge -p '{{"metadata":{{"finalizers":null}}}}'
k -n {there} delete --wait=false pvc/data-db-1 pv/{here}"#,
        json!({"spec": inits(["migrate", "restore"])})
    );
    operator_drill(&cluster, &operator, &damage, AT_THE_END);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_eq!(
        drill.failures(),
        format!("Deployment/{here}/idle differs in the order of initContainers or env\n")
    );
}
