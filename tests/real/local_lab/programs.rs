//! What a pod's program gets, and when it runs.

use super::*;

const OBJECTS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {colour: blue, "app.ini": "size=3"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: clerk, namespace: shop}
---
apiVersion: v1
kind: Service
metadata: {name: clerk, namespace: shop}
spec: {selector: {app: clerk}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: clerk, namespace: shop}
spec:
  selector: {matchLabels: {app: clerk}}
  template:
    metadata: {labels: {app: clerk}}
    spec:
      serviceAccountName: clerk
      containers:
        - name: clerk
          image: clerk:1
          args: [--config=/etc/clerk/app.ini, "$(COLOUR)", "$$(COLOUR)"]
          env:
            - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
            - {name: SPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          volumeMounts: [{name: settings, mountPath: /etc/clerk}]
      volumes: [{name: settings, configMap: {name: settings}}]
"#;

const CLERK: &str = r#"
echo "file $(cat "${1#--config=}"), words $2 $3, space $SPACE, address $POD_IP, inherited ${RUST_LOG-nothing}"
kubectl auth whoami
echo "may read Secrets: $(kubectl auth can-i get secrets)"
exec sleep 7003
"#;

const WEBHOOK: &str = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: clerk},
  webhooks: [{name: clerk.example.com, clientConfig: {service: {namespace: shop, name: clerk}}, sideEffects: None,
  admissionReviewVersions: [v1], rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}]}";

#[test]
#[ignore = "needs a control plane"]
fn a_program_has_its_pods_environment_rights_and_life() {
    let desk = Desk::new();
    desk.write("objects.yaml", OBJECTS);
    desk.write("clerk.sh", CLERK);
    desk.write("webhook.yaml", WEBHOOK);
    let lab = Started::at(
        desk,
        "  masters: 1\n  load: [objects.yaml]\n  programs: {'clerk:1': [sh, clerk.sh]}\n",
    );
    let pod = || lab.get("-n shop pods")["items"][0].take();
    let running =
        || lab.processes().into_iter().find(|(_, line)| line == "sleep 7003 ").map(|(pid, _)| pid);
    until("the program has spoken", || running().is_some());
    let address = format!("address {},", text(&pod()["status"]["podIP"]));
    assert!(address.starts_with("address 127."));
    assert_says(
        &lab.run("kubectl -n shop logs deployment/clerk"),
        &[
            "file size=3, words blue $(COLOUR), space shop,",
            &address,
            "inherited nothing",
            "system:serviceaccount:shop:clerk",
            "may read Secrets: no",
        ],
    );
    assert!(!Path::new("/etc/clerk").exists());

    // The program is behind this webhook and does not listen, which must not be hidden.
    lab.run("kubectl create -f webhook.yaml");
    let refused = || {
        let attempt =
            lab.command("kubectl create secret generic one --dry-run=server").output().unwrap();
        String::from_utf8_lossy(&attempt.stderr).contains("failed calling webhook")
    };
    until("the webhook is called", refused);

    let first = running().unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(first).unwrap(),
        rustix::process::Signal::KILL,
    )
    .unwrap();
    until("it has restarted", || {
        pod()["status"]["containerStatuses"][0]["restartCount"] == 1
            && running().is_some_and(|pid| pid != first)
    });
    assert_eq!(pod()["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"], 137);
    lab.run("kubectl -n shop delete deployment clerk --cascade=foreground");
    assert_eq!(running(), None);
    assert!(refused());
}
