//! `upheaval status` beside `oc adm upgrade status`, on the dump of a cluster in mid-upgrade.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use upheaval::cluster::ApiRequest;

use crate::lab::{self, BINARY, Lab, Result, percentile};

const RUNS: usize = 21;

const DUMP: &str = "4.16.0-compact";

/// oc also reads the nodes' MachineConfigs and their operator's Deployment, which the dump lacks.
async fn add_machine_configs(lab: &Lab) -> Result {
    let group = "machineconfiguration.openshift.io";
    let post = |path: String, body: Value| {
        lab.admin.call::<Value>(ApiRequest::with_body(
            Method::POST,
            &path,
            "application/json",
            &body,
        ))
    };
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": group, "scope": "Cluster", "names": {"kind": "MachineConfig", "plural": "machineconfigs"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let definition = json!({"metadata": {"name": format!("machineconfigs.{group}")}, "spec": spec});
    post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions".to_owned(), definition).await?;
    let (home, name) = ("openshift-machine-config-operator", "machine-config-operator");
    post("/api/v1/namespaces".to_owned(), json!({"metadata": {"name": home}})).await?;
    let containers = json!([{"name": name, "image": "registry.example/operator"}]);
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    post(
        format!("/apis/apps/v1/namespaces/{home}/deployments"),
        json!({"metadata": {"name": name}, "spec": spec}),
    )
    .await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let objects = lab::dump(DUMP)?;
    let annotations =
        objects.iter().filter_map(|(_, it)| it["metadata"]["annotations"].as_object()).flatten();
    let names = annotations
        .filter_map(|(_, value)| value.as_str())
        .filter(|it| it.starts_with("rendered-"));
    for name in names.collect::<BTreeSet<_>>() {
        let config = json!({"apiVersion": format!("{group}/v1"), "kind": "MachineConfig", "metadata": {"name": name}});
        post(format!("/apis/{group}/v1/machineconfigs"), config).await?;
    }
    Ok(())
}

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    lab.load_dump(DUMP).await?;
    add_machine_configs(&lab).await?;
    let contenders: [(PathBuf, &[&str], &str); 2] = [
        (BINARY.into(), &["status"], "30 of 33"),
        (lab::tool("oc")?, &["adm", "upgrade", "status"], "Operator"),
    ];
    let mut figures = [(Vec::new(), Vec::new()), (Vec::new(), Vec::new())];
    for _ in 0..RUNS {
        for ((program, arguments, expected), (millis, peaks)) in contenders.iter().zip(&mut figures)
        {
            let usage = lab.measure(program, arguments).await?;
            if !usage.output.contains(expected) {
                return Err(format!(
                    "{} did not print {expected}:\n{}",
                    program.display(),
                    usage.output
                )
                .into());
            }
            millis.push(usage.seconds * 1000.0);
            peaks.push(usage.peak_mebibytes);
        }
    }
    for (name, (mut millis, mut peaks)) in ["upheaval", "oc"].into_iter().zip(figures) {
        println!(
            "{name}: {:.0} ms, {:.1} MiB, medians of {RUNS}",
            percentile(&mut millis, 50),
            percentile(&mut peaks, 50)
        );
    }
    Ok(())
}
