//! Objects that can no longer be written, and refusals that say nothing of the object.

use super::*;

fn policy_with_binding(name: &str, namespace: &str, resource: &str, expression: &str) -> String {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": [resource]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": expression, "message": "no"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let objects =
        [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)];
    let objects = objects.map(|(kind, spec)| {
        object("admissionregistration.k8s.io/v1", kind, name, json!({"spec": spec}))
    });
    format!("{}\n{}\n", objects[0], objects[1])
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_rollback_leaves_unwritable_fails_in_the_servers_words_and_a_policy_against_us_does_not() {
    let cluster = Cluster::plain();
    let operator = operator(&cluster);
    let here = &operator.namespace;
    let widgets = CustomKind::installed(&cluster, "Widget", "Namespaced");
    create(&cluster, here, &config_map("settings", json!({"key": "a"})));
    create(&cluster, here, &secret("guarded", json!({"key": "a"})));
    let policies = [
        policy_with_binding(
            &format!("{here}-object"),
            here,
            "configmaps",
            "object.metadata.name != 'settings'",
        ),
        policy_with_binding(
            &format!("{here}-caller"),
            here,
            "secrets",
            "request.userInfo.username == 'argocd'",
        ),
    ];
    cluster.write("policies.json", policies.concat());
    cluster.write("widget.json", widgets.object("young").to_string());
    // The object is made during the drill. A rule that also looks at the old value is not ratcheted.
    let rule = json!([{"rule": "oldSelf.size < 3", "message": "size is too large"}]);
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-validations";
    let tighten = json!([{"op": "add", "path": path, "value": rule}]);
    let damage = format!(
        "k create -f policies.json -f widget.json\nk patch crd {} --type=json -p '{tighten}'",
        widgets.name()
    );
    operator_drill(&cluster, &operator, &damage, &format!("{AT_THE_END}{ALL_CHECKS}"));
    let mut drill = cluster.start(RUN);
    drill.ends();
    cluster.kubectl("delete -f policies.json");
    cluster.kubectl(&format!("delete crd {}", widgets.name()));
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), ["objects-are-writable: fail"]);
    let failures = drill.failures();
    assert_says(
        &failures,
        &[
            &format!("Widget/{here}/young can no longer be written: 422"),
            "size is too large",
            &format!("ConfigMap/{here}/settings can no longer be written"),
        ],
    );
    assert!(!failures.contains("guarded"), "{failures}");
    assert_says(
        &lines_of(&drill, "notChecked"),
        &[&format!("Secret/{here}/guarded may not be written with the drill's credentials")],
    );
}
