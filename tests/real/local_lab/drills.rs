//! Whole drills, each in a lab of its own.

use super::*;

#[test]
#[ignore = "needs a control plane"]
fn the_first_command_upgrades_real_masters_resets_one_and_rolls_back_half_way() {
    let desk = Desk::new();
    let mut drill = desk.start("run --lab --out out");
    let said = drill.exits(0);
    desk.assert_no_lab_is_left();

    let round = drill.round();
    assert_eq!(each(items(&round["reboots"]), "/outcome"), ["confirmed"]);
    assert_eq!(round["rollback"]["peakPercent"], 55.6);
    let log = drill.file("programs.log");
    let moves = log.lines().filter_map(|line| line.strip_prefix("moving kube-"));
    let moves = Vec::from_iter(moves.map(|step| step.replace("-manager and kube-scheduler", "s")));
    // No controller is ever newer than an API server.
    let expected = [
        "apiserver on master-0 to 1.34.3",
        "apiserver on master-1 to 1.34.3",
        "apiserver on master-2 to 1.34.3",
        "controllers on master-0 to 1.34.3",
        "controllers on master-0 to 1.33.4",
        "apiserver on master-2 to 1.33.4",
        "apiserver on master-1 to 1.33.4",
        "apiserver on master-0 to 1.33.4",
    ];
    assert_eq!(moves, expected);
    // Only a real 1.34 makes this role.
    assert_says(
        &said,
        &["1.33.4 to 1.34.3", "system:controller:volumeattributesclass-protection-controller"],
    );
    for report in ["report.json", "report.html", "junit.xml"].map(|name| drill.file(name)) {
        assert_says(
            &report,
            &["3 real masters with Kubernetes 1.33.4", "Stand-ins take the place"],
        );
    }
    assert_says(
        &drill.file("junit.xml"),
        &[
            "kube-apiserver: before v1.33.4; at the peak v1.34.3; after v1.33.4",
            "not upgraded: etcd",
        ],
    );
    assert_says(&drill.file("restored.txt"), &["rules, which now allow", "resource.k8s.io"]);
    assert!(!drill.out.join("evidence").exists());
    assert_says(
        &desk.start("run --lab --out out").exits(3),
        &["holds a run that ended", "another --out"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn each_kind_of_fault_is_confirmed_and_a_lost_leader_is_replaced() {
    let lab = Started::at(Desk::new(), "  workers: 1\n");
    let elections = || {
        let log = |node| fs::read_to_string(lab.path(&format!("lab/cluster/logs/{node}_etcd.log")));
        MASTERS.map(|node| log(node).unwrap()).concat().matches("became leader at term").count()
    };
    // Each has a drill of its own, since the guard may wait for a minute between two faults on etcd.
    for (kind, keys) in [
        ("freeze", "process: etcd, target: etcd-leader, duration: 8s"),
        ("kill", "process: etcd, target: etcd-leader"),
        ("isolate", "target: etcd-leader, duration: 8s"),
        ("stop-kubelet", "target: {selector: node-role.kubernetes.io/worker}, duration: 30s"),
    ] {
        let before = elections();
        let fault = format!("{{kind: {kind}, {keys}, delay: 0s, max: 1}}");
        let round =
            lab.drill(kind, &format!("duration: 10s\nsettle: 2s\nfaults: [{fault}]"), 0).round();
        let [fault] = items(&round["faults"]) else { panic!("{}", round["faults"]) };
        assert_eq!(fault["outcome"], "confirmed");
        if kind != "stop-kubelet" {
            assert_eq!(fault["node"], fault["leaderBefore"]);
            // A member that is killed can be back in time to win the election itself.
            assert!(kind == "kill" || fault["leaderAfter"] != fault["node"], "{fault}");
            assert!(elections() > before);
        }
    }
}

/// The manual's example, with the operator as this profile builds it.
fn operator_drill(desk: &Desk, edit: impl Fn(String) -> String) {
    let mut build = Command::new(env!("CARGO"));
    // Cargo sets these for the test. A build script that watches them would have everything built again.
    let is_ours = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|start| name.starts_with(start))
    };
    for (name, _) in std::env::vars().filter(|(name, _)| is_ours(name)) {
        build.env_remove(name);
    }
    build.current_dir(ROOT).args(["build", "--example", "operator"]);
    succeed(build.args((!cfg!(debug_assertions)).then_some("--release")));
    let built = Path::new(BINARY).with_file_name("examples");
    let drill = include_str!("../../../examples/operator/drill.yaml");
    desk.write(
        "drill.yaml",
        edit(drill.replace("../../target/debug/examples", built.to_str().unwrap())),
    );
    std::os::unix::fs::symlink(format!("{ROOT}/examples/operator/chart"), desk.path("chart"))
        .unwrap();
}

#[test]
#[ignore = "needs a control plane"]
fn a_real_operator_with_a_conversion_webhook_is_upgraded_and_rolled_back() {
    let desk = Desk::new();
    // Only the real webhook can make a port out of an address.
    let ports = "kubectl -n widgets get widgets.v2.example.com -o jsonpath={..port} | grep -x '443 443 443'";
    let check =
        format!("checks:\n  - {{kind: command, name: converted, run: [sh, -c, \"{ports}\"]}}\n");
    operator_drill(&desk, |drill| drill + &check);
    let mut drill = desk.start("run drill.yaml --out out");
    assert_says(&drill.exits(0), &["example.com/operator:2"]);
    assert_eq!(drill.round()["rollback"]["peakPercent"], 100.0);
    desk.assert_no_lab_is_left();
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn an_operator_that_crashes_fails_the_drill_and_its_log_is_kept() {
        let desk = Desk::new();
        let crash =
            "    \"example.com/operator:2\": [sh, -c, 'echo no such field; exit 7']\n    unused:";
        operator_drill(&desk, |drill| {
            drill.replace("    \"example.com/operator:2\":", crash).replace("3m", "30s")
        });
        let mut drill = desk.start("run drill.yaml --out out");
        assert_says(&drill.exits(1), &["CrashLoopBackOff"]);
        let logs = succeed(
            Command::new("grep").args(["-r", "no such field"]).arg(drill.out.join("evidence/lab")),
        );
        assert_says(&logs, &["widgets_operator-"]);
        desk.assert_no_lab_is_left();
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn new_binaries_can_emulate_the_old_version() {
        let desk = Desk::new();
        let version =
            "kubectl get --raw /version | tr -d ' \\\\n' | grep 'minor...34.*emulationMinor...33'";
        desk.write(
            "drill.yaml",
            format!(
                "name: emulated\nlab: {{masters: 1, workers: 0}}\n\
                 upgrade: {{kubernetes: {{to: 1.34.3, emulate: true}}, settle: 2s}}\n\
                 checks: [{{kind: command, name: version, when: after, run: [sh, -c, \"{version}\"]}}]\n"
            ),
        );
        assert_says(
            &desk.start("run drill.yaml --out out").exits(0),
            &["1.33.4 to 1.34.3 emulating 1.33"],
        );
    }
}
