//! Listed faults on real servers. Commands signal the lab's own processes, and no node script runs.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::*;

const CONSISTENCY: &str = "checks: [{kind: consistency}]\n";
const PROMISES: [&str; 3] = ["writes-survive", "reads-are-fresh", "watches-are-complete"];

/// A `command` that freezes the etcd member of a master, with these keys added.
fn freeze(lab: &Masters, keys: &str) -> String {
    let nodes = lab.server.lab.folder.node("");
    let script = format!(
        r#"pid=$(cat "{}/$2/etcd.pid")
        case $1 in
        freeze) kill -STOP "$pid" ;;
        thaw) kill -CONT "$pid" ;;
        *) grep -q '^State:.T' "/proc/$pid/status" ;;
        esac"#,
        nodes.display()
    );
    lab.write("member", script);
    let [inject, proof, heal] =
        ["freeze", "is-frozen", "thaw"].map(|verb| format!("[sh, member, {verb}, '{{node}}']"));
    format!(
        "faults:\n  - {{kind: command, name: hang, inject: {inject}, proof: {proof}, heal: {heal}, max: 1, {keys}}}\n"
    )
}

fn is_frozen(lab: &Masters, node: &str) -> bool {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", lab.server.node_file(node, "etcd.pid")));
    status.unwrap().contains("State:\tT")
}

/// Waits for this step of a listed fault.
#[track_caller]
fn step(drill: &mut Process, step: &str) -> Value {
    let found = |it: &Process| it.entries("fault").into_iter().find(|it| it["step"] == step);
    drill.until(step, |it| found(it).is_some());
    found(drill).unwrap()
}

#[track_caller]
fn assert_promises_kept(round: &Value) {
    let passed = items(&round["checks"]).iter().filter(|it| it["result"] == "pass");
    assert_says(&Vec::from_iter(passed.map(|it| text(&it["id"]))).join(" "), &PROMISES);
}

/// The simulator's kubelet plays the script, so this shows that the server takes its pod and its early end.
#[test]
#[ignore = "needs a control plane"]
fn the_roles_in_deploy_are_enough_for_faults_and_a_pause_ends_one_early() {
    let cluster = Cluster::plain();
    cluster.add_namespace("shop");
    cluster.deploy(&["faults", "etcd-leader"]);
    cluster.workload_in("shop", Kind::Rolling, "api", json!({}));
    let lease =
        json!({"metadata": {"generateName": "held-"}, "spec": {"holderIdentity": "master-1_9f"}});
    let lease =
        cluster.ok("POST", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", lease);
    let head = "name: test\nduration: 5s\nsettle: 1s\nfaults:\n";

    // No kubelet answers an exec here, so this gets as far as it can.
    cluster.drill(&[head, "  - {kind: isolate, target: etcd-leader}\n"]);
    let said = cluster.exits(3, &format!("{DRY_RUN} {AS_ACCOUNT}"));
    assert!(said.contains("no etcd member could be asked") && !said.contains("orbidden"), "{said}");

    let target = format!("{{lease: kube-system/{}}}", text(&lease["metadata"]["name"]));
    cluster.drill(&[
        head,
        "  - {kind: delete-pod, pods: {namespace: shop, selector: app=api}, delay: 0s, max: 1}\n",
        &format!("  - {{kind: freeze, process: kube-scheduler, target: {target}, delay: 1s, duration: 1h}}\n"),
    ]);
    let mut drill = cluster.start(&format!("{RUN} {AS_ACCOUNT}"));
    let runs = || each(&cluster.list(&format!("{HOME}/pods")), "/status/phase") == ["Running"];
    drill.until("the script runs", |_| runs());
    assert_says(
        &cluster.exits(0, &format!("pause {AS_ACCOUNT}")),
        &["fault freeze on master-1", "expires by"],
    );
    drill.exits(0);
    assert_eq!(each(items(&drill.round()["faults"]), "/outcome"), ["confirmed"; 2]);
    cluster.assert_nothing_left();
}

mod slow {
    use super::*;

    const ALONE: &str = "name: test\nduration: 10s\nsettle: 5s\n";

    #[test]
    #[ignore = "needs a control plane"]
    fn the_real_leader_is_frozen_in_mid_upgrade_another_is_elected_and_the_drill_passes() {
        let lab = Masters::start();
        let fault = freeze(&lab, "target: etcd-leader, delay: 6s, duration: 15s, during: upgrade");
        lab.drill(&[WEB_UPGRADE, &fault, CONSISTENCY]);
        let terms =
            |node: &str| lab.server.log(node, "etcd").matches("became leader at term").count();
        let (before, mut drill) = (MASTERS.map(terms), lab.start(RUN));
        let node = text(&step(&mut drill, "requested")["node"]).to_owned();
        step(&mut drill, "acted");
        assert!(is_frozen(&lab, &node));
        let elected = |(it, before): (&&'static str, usize)| (terms(it) > before).then_some(*it);
        drill.until("another member is elected", |_| {
            MASTERS.iter().zip(before).any(|it| elected(it).is_some_and(|it| it != node))
        });
        drill.exits(0);

        let round = drill.round();
        let [fault] = items(&round["faults"]) else { panic!("{}", round["faults"]) };
        assert_eq!(
            [&fault["outcome"], &fault["node"], &fault["leaderBefore"]],
            ["confirmed", &node, &node]
        );
        assert!(
            MASTERS.iter().zip(before).filter_map(elected).any(|it| fault["leaderAfter"] == it),
            "{fault}"
        );
        assert!(
            text(&fault["from"]) < text(&round["rollback"]["requested"]) && !is_frozen(&lab, &node)
        );
        assert!(
            each(items(&round["outages"]), "/cause")
                .contains(&&*format!("our fault hang on {node}"))
        );
        assert_promises_kept(&round);
        lab.assert_nothing_left();
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn faults_alone_pass_and_a_command_that_does_nothing_is_inconclusive() {
        let lab = Masters::start();
        let pods =
            || each(&lab.list("/api/v1/namespaces/default/pods"), "/metadata/name").join(" ");
        let delete = "  - {kind: delete-pod, pods: {namespace: default, selector: app=web}, delay: 0s, max: 1}\n";
        let (before, alone) = (pods(), ALONE.replace("10s", "20s"));
        lab.drill(&[
            &alone,
            &freeze(&lab, "target: etcd-follower, delay: 1s, duration: 5s"),
            delete,
            CONSISTENCY,
        ]);
        let mut drill = lab.start(RUN);
        drill.exits(0);
        let round = drill.round();
        let [deleted, frozen] = items(&round["faults"]) else { panic!("{}", round["faults"]) };
        assert_eq!([&deleted["outcome"], &frozen["outcome"]], ["confirmed"; 2]);
        assert_ne!(frozen["node"], frozen["leaderBefore"]);
        let (gone, new) = (
            &text(&deleted["pod"])["default/".len()..],
            text(&deleted["proof"]).rsplit(' ').nth(2).unwrap(),
        );
        assert_eq!(
            [gone, new].map(|it| (before.contains(it), pods().contains(it))),
            [(true, false), (false, true)]
        );
        assert_promises_kept(&round);
        assert_eq!(lab.requests().len(), 0);

        let idle =
            freeze(&lab, "delay: 0s, startTimeout: 5s").replace("[sh, member, freeze", "['true'");
        lab.drill(&[ALONE, &idle, CONSISTENCY]);
        let mut drill = lab.start("run drill.yaml --yes --out idle");
        assert_says(&drill.exits(4), &["`proof` never became true"]);
        assert_eq!(drill.checks_not_passed(), ["fault-proven/hang: inconclusive"]);
        lab.assert_nothing_left();
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_fault_is_healed_by_whoever_resumes_and_on_a_signal_but_not_by_cleanup() {
        let lab = Masters::start();
        lab.drill(&[
            ALONE,
            &freeze(&lab, "target: etcd-follower, delay: 0s, duration: 1h"),
            CONSISTENCY,
        ]);
        let frozen = |out: &str| {
            let mut drill = lab.start(&format!("run drill.yaml --yes --out {out}"));
            let node = text(&step(&mut drill, "requested")["node"]).to_owned();
            step(&mut drill, "acted");
            // Until the balancer has dropped that master's API server, and the checkpoint has the proof.
            std::thread::sleep(std::time::Duration::from_secs(12));
            (drill, node)
        };

        let (mut drill, node) = frozen("out");
        drill.kill();
        assert!(is_frozen(&lab, &node));
        let mut drill = lab.start(RUN);
        drill.exits(0);
        assert!(!is_frozen(&lab, &node));
        assert_eq!(each(items(&drill.round()["faults"]), "/outcome"), ["confirmed"]);
        assert_promises_kept(&drill.round());

        let (mut drill, node) = frozen("signalled");
        drill.signal(Signal::TERM);
        drill.exits(143);
        assert!(!is_frozen(&lab, &node));
        lab.exits(0, "run drill.yaml --yes --out signalled");

        let (mut drill, node) = frozen("abandoned");
        drill.kill();
        assert_says(
            &lab.exits(0, "cleanup"),
            &[&format!("fault hang on {node} cannot expire"), "sh) is still owed"],
        );
        assert!(is_frozen(&lab, &node));
    }
}
