//! What a chart needs of a cluster, with nobody to help it.

use std::net::Ipv4Addr;

use super::*;

/// Every webhook, APIService and conversion here leads nowhere.
const CHART: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      initContainers: [{name: prepare, image: "db:1"}]
      containers: [{name: db, image: "db:{{ .Values.tag | default 1 }}"}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {type: LoadBalancer, selector: {app: db}, ports: [{port: 443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
{{- range $name, $config := dict "service" "service: {namespace: shop, name: db}" "url" "url: 'https://guard.invalid/'" }}
  - name: {{ $name }}.guard.example.com
    clientConfig: { {{ $config }} }
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: shop, name: db}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: orders.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Order, plural: orders}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: shop, name: db, path: /convert}}}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "post-install,pre-upgrade,pre-delete"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job, command: [touch, {{ .Values.canary }}]}]}}}
"#;

/// The addresses on which the lab's processes listen, or to which they are connected.
fn addresses(lab: &Started) -> Vec<String> {
    let links = |(pid, _)| fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let files = lab
        .processes()
        .into_iter()
        .flat_map(links)
        .filter_map(|link| fs::read_link(link.path()).ok());
    let files = Vec::from_iter(files.map(|file| file.display().to_string()));
    let tables =
        ["tcp", "tcp6", "udp", "udp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")));
    let tables = String::from_iter(tables.into_iter().flatten());
    let rows = tables.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let ours = rows.filter(|row| files.contains(&format!("socket:[{}]", row[9])));
    // A socket that listens has no other end.
    ours.flat_map(|row| row[1..if row[3] == "0A" { 2 } else { 3 }].to_vec())
        .map(str::to_owned)
        .collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_installs_upgrades_and_goes_with_nobody_behind_its_webhooks() {
    let desk = Desk::new();
    desk.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    desk.write("chart/values.yaml", format!("canary: {}", desk.path("canary").display()));
    desk.write("chart/templates/all.yaml", CHART);
    desk.write(
        "order.yaml",
        "{apiVersion: example.com/v2, kind: Order, metadata: {name: one, namespace: shop}}",
    );
    let setup = "[helm, install, shop, ./chart, -n, shop, --create-namespace, --wait]";
    let lab = Started::at(desk, &format!("  masters: 1\n  podStart: 0s\n  setup: [{setup}]\n"));

    assert_eq!(each(items(&lab.get("-n shop pvc")["items"]), "/status/phase"), ["Bound"; 2]);
    let address =
        lab.get("-n shop service db")["status"]["loadBalancer"]["ingress"][0]["ip"].take();
    assert!(text(&address).parse::<Ipv4Addr>().unwrap().is_loopback());
    lab.run("kubectl create -f order.yaml");
    lab.run("helm upgrade shop ./chart -n shop --set tag=2 --wait");
    assert_eq!(lab.get("-n shop pod db-0")["status"]["containerStatuses"][0]["image"], "db:2");
    assert_eq!(lab.get("-n shop orders.v2.example.com one")["apiVersion"], "example.com/v2");
    assert!(!lab.path("canary").exists());

    let addresses = addresses(&lab);
    // /proc has each address backwards, in hexadecimal.
    assert!(
        addresses.len() > 10 && addresses.iter().all(|address| &address[6..9] == "7F:"),
        "{addresses:?}"
    );

    lab.run("kubectl delete namespace shop --timeout 60s");
    until("the volumes are deleted", || items(&lab.get("pv")["items"]).is_empty());
    assert_says(&lab.start("lab stop --dir lab").exits(0), &["has ended"]);
    lab.assert_no_lab_is_left();
}
