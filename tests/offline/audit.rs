//! The DaemonSet rule, and `upheaval audit --from`.

use serde_json::{Value, json};
use tempfile::tempdir;
use upheaval::checks::audit::{DaemonSet, audit_findings, platform_audit_scope};
use upheaval::cluster::snapshot::Snapshot;
use upheaval::platforms::AuditScope;
use upheaval::platforms::openshift::INFRASTRUCTURE;

use crate::place::{stdout, upheaval, write};
use crate::report_story::{HOSTILE, assert_inert};

fn set(id: &str, strategy: Value) -> Value {
    let (namespace, name) = id.split_once('/').unwrap();
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"namespace": namespace, "name": name}, "spec": {"updateStrategy": strategy}})
}

fn rolling(unavailable: Value, surge: Value) -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": surge}})
}

fn scope_with_topology(topology: &str) -> AuditScope {
    let mut snapshot = Snapshot::default();
    let infrastructure = json!({"status": {"controlPlaneTopology": topology}});
    crate::quorum::set(&mut snapshot, INFRASTRUCTURE.clone(), [infrastructure]);
    platform_audit_scope(&snapshot)
}

fn finding(set: Value, rules: &AuditScope) -> Option<String> {
    let set: DaemonSet = serde_json::from_value(set).unwrap();
    audit_findings(&[set], rules).pop().map(|finding| finding.message)
}

#[test]
fn a_finding_gives_the_value_found_and_the_values_allowed() {
    for (strategy, found) in [
        (rolling(json!("10%"), json!(0)), None),
        (rolling(json!("33%"), Value::Null), None),
        (rolling(json!(0), json!("10%")), None),
        (rolling(json!(10), json!(0)), Some("maxUnavailable 10, maxSurge 0")),
        (rolling(json!("100%"), Value::Null), Some("maxUnavailable 100%, maxSurge unset")),
        (rolling(json!(0), json!("33%")), Some("maxUnavailable 0, maxSurge 33%")),
        (
            json!({"type": "OnDelete", "rollingUpdate": {"maxSurge": "10%"}}),
            Some("the strategy OnDelete"),
        ),
        (json!({"type": "RollingUpdate"}), Some("no rollingUpdate")),
        (Value::Null, Some("no rollingUpdate")),
    ] {
        let allowed = "RollingUpdate with maxUnavailable 10% or 33%, or maxSurge 10%";
        assert_eq!(
            finding(set("openshift-dns/dns", strategy), &scope_with_topology("HighlyAvailable")),
            found.map(|found| format!("has {found}; allowed: {allowed}"))
        );
    }
}

#[test]
fn only_platform_daemon_sets_that_are_not_exempt_are_judged() {
    let external = scope_with_topology("External");
    for (id, usually, when_external) in [
        ("openshift-dns/dns", true, true),
        ("openshift/dns", false, false),
        ("kube-system/proxy", false, false),
        ("openshift-security/splunkforwarder-ds", false, false),
        ("openshift-validation-webhook/validation-webhook", false, false),
        ("openshift-multus/cni-sysctl-allowlist-ds", false, false),
        ("openshift-dns/cni-sysctl-allowlist-ds", true, true),
        ("openshift-multus/multus-admission-controller", true, false),
        ("openshift-sdn/sdn-controller", true, false),
    ] {
        assert_eq!(
            finding(set(id, Value::Null), &scope_with_topology("HighlyAvailable")).is_some(),
            usually,
            "{id}"
        );
        assert_eq!(finding(set(id, Value::Null), &external).is_some(), when_external, "{id}");
    }
    for (role, judged) in [("master", false), ("worker", true)] {
        let mut pinned = set("openshift-dns/dns", Value::Null);
        let selector = json!({format!("node-role.kubernetes.io/{role}"): ""});
        pinned["spec"]["template"] = json!({"spec": {"nodeSelector": selector}});
        assert_eq!(finding(pinned, &scope_with_topology("HighlyAvailable")).is_some(), judged);
    }
}

fn audit(objects: &[Value], arguments: &[&str]) -> std::process::Output {
    let folder = tempdir().unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let path = write(folder.path(), "sets.json", list.to_string());
    upheaval(&[&["audit", "--from", path.to_str().unwrap()], arguments].concat())
}

#[test]
fn the_exit_code_and_every_format_agree_on_the_findings() {
    let sets = [
        set("openshift-dns/dns", rolling(json!("10%"), json!(0))),
        set("openshift-sdn/sdn-controller", json!({"type": HOSTILE})),
        set("shop/agent", Value::Null),
    ];
    for (arguments, names) in [
        (&[][..], &["sdn-controller"][..]),
        (&["--exempt", "openshift-sdn/*"], &[]),
        (&["--namespace", "shop"], &["agent"]),
        (&["-n", "*"], &["sdn-controller", "agent"]),
    ] {
        let printed = ["text", "json", "junit"].map(|format| {
            let output = audit(&sets, &[arguments, &["-o", format]].concat());
            assert_eq!(output.status.code(), Some(i32::from(!names.is_empty())), "{output:?}");
            stdout(&output)
        });
        printed.iter().for_each(|text| assert_inert(text));
        let [text, json, junit] = printed;
        let json: Value = serde_json::from_str(&json).unwrap();
        let found: Vec<_> =
            json["findings"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert_eq!(found, names);
        assert_eq!(text.matches("allowed:").count(), names.len());
        assert_eq!(junit.matches("<failure").count(), names.len());
    }
    let external = json!({"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure",
        "metadata": {"name": "cluster"}, "status": {"controlPlaneTopology": "External"}});
    assert!(audit(&[&sets[..], &[external]].concat(), &[]).status.success());
}

#[test]
fn an_audit_of_nothing_is_not_a_pass() {
    let sets = [set("shop/agent", Value::Null)];
    for (sets, arguments, advice) in [
        (&[][..], &[][..], "oc get daemonsets"),
        (&sets, &[], "--namespace"),
        (&sets, &["--exempt", "agent"], "NAMESPACE/NAME"),
    ] {
        let output = audit(sets, arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice), "{output:?}");
    }
}

#[test]
fn a_file_that_may_hide_a_finding_is_not_a_pass() {
    let (good, bad) = (rolling(json!("10%"), json!(0)), rolling(json!(1), json!(0)));
    let [good, bad] = [good, bad].map(|strategy| set("openshift-dns/dns", strategy).to_string());
    let table = "NAME   DESIRED\ndns    3\n";
    for (other, code) in [("a: [", 2), (table, 2), (&bad, 2), (&good, 0), ("", 0), ("a: 1", 0)] {
        let folder = tempdir().unwrap();
        write(folder.path(), "a.yaml", other);
        write(folder.path(), "b.yaml", &good);
        let output = upheaval(&["audit", "-o", "junit", "--from", folder.path().to_str().unwrap()]);
        assert_eq!((output.status.code(), output.stdout.is_empty()), (Some(code), code == 2));
        assert!(code == 0 || String::from_utf8_lossy(&output.stderr).contains("a.yaml"));
    }
}

#[test]
fn an_empty_file_that_was_named_is_not_a_pass() {
    let good = set("openshift-dns/dns", rolling(json!("10%"), json!(0))).to_string();
    let folder = tempdir().unwrap();
    let files = [("a.yaml", ""), ("b.yaml", &good)].map(|(name, text)| {
        write(folder.path(), name, text);
        folder.path().join(name).display().to_string()
    });
    let output = upheaval(&["audit", "--from", &files[0], "--from", &files[1]]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("a.yaml is empty"), "{output:?}");
}
