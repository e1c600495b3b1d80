//! The hold, the retry and canaries, on real controllers and with real Helm.

use super::*;

const ALL_LEGS: &str =
    "rollback: {at: 100%, hold: {duration: 3s, rewrite: true, replacePods: true}, then: upgrade}\n";

#[test]
#[ignore = "needs a control plane"]
fn a_chart_goes_through_all_four_legs_beside_the_built_in_canaries_and_a_budget_is_heeded() {
    let desk = Desk::new();
    succeed(
        Command::new("cp")
            .arg("-r")
            .arg(format!("{ROOT}/config/findings/chart"))
            .arg(desk.path("chart")),
    );
    // The upgrade drops `old`.
    let old = chart_workload("Deployment", "old", 1, OLD);
    desk.write(
        "chart/templates/old.yaml",
        format!("{{{{ if not .Values.upgraded }}}}\n{old:#}\n{{{{ end }}}}"),
    );
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, \
        spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}";
    desk.write(
        "db.yaml",
        format!("---\n{}\n---\n{budget}\n", chart_workload("StatefulSet", "db", 2, OLD)),
    );
    let is_new = "[sh, -c, 'kubectl get deployment web -o yaml | grep web:2']";
    desk.write(
        "drill.yaml",
        format!(
            "name: legs\nlab: {{masters: 1, workers: 1, podStart: 0s, load: [db.yaml], setup: [[helm, install, shop, ./chart]]}}\n\
             upgrade: {{helm: {{release: shop, namespace: default, chart: ./chart, set: {{upgraded: true}}}}, settle: 2s}}\n\
             {ALL_LEGS}checks: [{{kind: canaries}}, {{kind: command, name: new, when: upgraded, run: {is_new}}}]\n"
        ),
    );
    let mut drill = desk.start("run drill.yaml --out out");
    drill.records(2, "requested");
    let said = drill.exits(0);
    assert_says(
        &said,
        &[
            "ONE POD OF EACH WORKLOAD IS EVICTED",
            "STAYS on",
            "Check new: it succeeded on the new version",
        ],
    );
    assert_says(
        &drill.round()["notChecked"].to_string(),
        &["StatefulSet/default/db, as its disruption budget"],
    );
    assert_eq!(drill.entries("checksEnded").len(), 3);
    assert_eq!(drill.file("programs.log").matches("has been upgraded").count(), 2);
}
