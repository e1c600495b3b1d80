//! What holds for every program of the user's: its cluster, its folder, its limits and its children.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::lab::*;

/// Ignores SIGTERM, and notes its ID and the kubeconfig that it was given.
const STUBBORN_CHILD: &str =
    r#"(trap '' TERM; exec sleep 300) & echo $! >>children; echo "$KUBECONFIG" >>kubeconfigs"#;

fn read(cluster: &Cluster, name: &str) -> String {
    fs::read_to_string(cluster.folder.path().join(name)).unwrap_or_default()
}

fn children_are_gone(cluster: &Cluster, folder: &str) -> bool {
    let is_gone = |pid| {
        fs::read_to_string(format!("/proc/{pid}/stat"))
            .ok()
            .is_none_or(|stat| stat.contains(") Z "))
    };
    let children = read(cluster, &format!("{folder}children"));
    let kubeconfigs = read(cluster, &format!("{folder}kubeconfigs"));
    !children.is_empty()
        && children.lines().all(is_gone)
        && kubeconfigs.lines().all(|file| !fs::exists(file).unwrap())
}

/// A drill of one `command` fault, whose programs are shell scripts.
fn command_fault(cluster: &Cluster, [inject, proof, heal]: [&str; 3], keys: &str) {
    let [inject, proof, heal] = [inject, proof, heal].map(|script| json!(["sh", "-c", script]));
    let programs = format!("inject: {inject}, proof: {proof}, heal: {heal}");
    cluster.drill(&[
        "name: test\nduration: 2s\nsettle: 1s\n",
        &format!("faults: [{{kind: command, {programs}, delay: 0s, max: 1, {keys}}}]\n"),
    ]);
}

fn only_fault(drill: &Process) -> Value {
    let round = drill.round();
    let [fault] = items(&round["faults"]) else { panic!("{}", round["faults"]) };
    fault.clone()
}

#[test]
#[ignore = "needs a control plane"]
fn a_reboot_command_gets_the_drills_cluster_and_folder_and_ends_at_its_limit_with_the_drill_dead() {
    let cluster = Cluster::plain();
    // The user's current context is another cluster.
    let other = Site::start(None, |_| (200, "{}"));
    cluster.write("two", cluster.server.read("kubeconfig"));
    let context = cluster.kubectl("--kubeconfig two config current-context").trim().to_owned();
    cluster.kubectl(&format!("--kubeconfig two config set-cluster other --server {}", other.url));
    cluster.kubectl("--kubeconfig two config set-context other --cluster other");
    cluster.kubectl("--kubeconfig two config use-context other");

    // Some builds of kubectl ask a server for its version whatever they are told to do.
    let visits_before = other.visits().len();

    fs::create_dir(cluster.folder.path().join("drills")).unwrap();
    let kubectl = cluster.server.dir.join("bin/kubectl");
    let script = format!(
        "#!/bin/sh\nHOME=$PWD {} label node \"$1\" hit=yes\nyes | head -c 5000000\n{STUBBORN_CHILD}\nsleep 300\n",
        kubectl.display()
    );
    let script = cluster.write("drills/reboot", script);
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    let reboots = "reboots: {command: [./reboot, '{node}'], delay: 0s, max: 1, startTimeout: 5s}";
    cluster.write("drills/drill.yaml", format!("name: test\nduration: 1m\n{reboots}\n"));

    let two = cluster.folder.path().join("two");
    let words = format!("run drills/drill.yaml --yes --out out --context {context}");
    let mut drill = cluster.start_with(&words, &[("KUBECONFIG", two.to_str().unwrap())]);
    drill.until("the command has a child", |_| !read(&cluster, "drills/kubeconfigs").is_empty());
    drill.kill();
    assert_eq!(cluster.list("/api/v1/nodes?labelSelector=hit").len(), 1);
    assert_eq!(other.visits().len(), visits_before);
    until("the command is gone", || children_are_gone(&cluster, "drills/"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_heal_that_hangs_is_tried_again_and_a_proof_that_is_killed_has_not_said_no() {
    let cluster = Cluster::plain();
    // The first `proof` after the second `heal` is killed, and the next ends as ssh does when it cannot connect.
    let heal = format!(
        "echo >>heals; case $(wc -l <heals) in 1) {STUBBORN_CHILD}; sleep 300;; *) rm -f fault; touch healed;; esac"
    );
    let proof = "[ -e healed ] && echo >>proofs && case $(wc -l <proofs) in 1) kill -KILL $$;; 2) exit 255;; esac; test -e fault";
    command_fault(&cluster, ["touch fault", proof, &heal], "duration: 1s, startTimeout: 2s");
    let mut drill = cluster.start(RUN);
    assert_says(&drill.exits(0), &["did not end within 2s"]);
    assert_eq!(["heals", "proofs"].map(|runs| read(&cluster, runs).len()), [2, 3]);
    assert!(!cluster.folder.path().join("fault").exists() && children_are_gone(&cluster, ""));
    assert_eq!(only_fault(&drill)["outcome"], "confirmed");
}

#[test]
#[ignore = "needs a control plane"]
fn a_fault_that_is_over_by_itself_is_reported_for_as_long_as_it_was_seen() {
    let cluster = Cluster::plain();
    // True for the first two looks after `inject`.
    let proof = "test -e fault && echo >>looks && test $(wc -l <looks) -le 2";
    command_fault(&cluster, ["touch fault", proof, "touch healed"], "duration: 60s");
    let mut drill = cluster.start(RUN);
    let said = Vec::from_iter(drill.exits(0).split_whitespace()).join(" ");
    assert_says(&said, &["of the planned 1m", "the fault ended by itself"]);
    let fault = only_fault(&drill);
    let [from, to]: [jiff::Timestamp; 2] =
        ["from", "to"].map(|key| text(&fault[key]).parse().unwrap());
    let held = fault["heldSeconds"].as_f64().unwrap();
    let span = to.duration_since(from).as_secs_f64();
    assert!(0.0 < held && held < span && span < 60.0, "{fault}");
    assert!(cluster.folder.path().join("healed").exists());
}

#[test]
#[ignore = "needs a control plane"]
fn checks_leave_no_child_and_say_what_differs_and_one_that_is_stopped_is_inconclusive() {
    let cluster = Cluster::openshift();
    let check = |name, script: &str, keys| {
        format!(
            "  - {{kind: command, name: {name}, run: {}, {keys}}}\n",
            json!(["sh", "-c", script])
        )
    };
    let checks = [
        check("child", STUBBORN_CHILD, "when: [before, during, after], every: 1s"),
        check("names", "cat names", "sameOutput: true"),
        check("hangs", "test ! -e upgraded || sleep 300", "timeout: 2s"),
        check("killed", "test ! -e upgraded || kill -KILL $$", "timeout: 1m"),
        check(
            "killed-in-a-shell",
            "test ! -e upgraded || sh -c 'kill -KILL $$'; exit",
            "timeout: 1m",
        ),
    ];
    cluster.drill(&[PLAIN_UPGRADE, "checks:\n", &checks.concat()]);
    let latin_1 = |name: &[u8]| [b"Meier\n".repeat(100), name.to_vec()].concat();
    cluster.write("names", latin_1(b"M\xfcller"));

    let said = cluster.exits(0, DRY_RUN);
    assert!(!said.contains("Nothing was touched") && said.contains("it ran your programs: sh"));
    assert!(children_are_gone(&cluster, ""));

    cluster.gate.hold(&[AT_91_PERCENT]);
    let mut drill = cluster.start_through(&["sh", "-c", r#"umask 022; exec "$@""#, "sh"], RUN);
    drill.records(1, "accepted");
    cluster.write("names", latin_1(b"M\xf6ller"));
    cluster.write("upgraded", "");
    cluster.gate.open();
    drill.exits(1);
    assert!(children_are_gone(&cluster, ""));
    assert_eq!(
        drill.checks_not_passed(),
        [
            "hangs: inconclusive",
            "killed-in-a-shell: inconclusive",
            "killed: inconclusive",
            "names: fail"
        ]
    );
    assert_says(&drill.failures(), &["line 101", r"M\xfcller", r"M\xf6ller"]);
    let mode = |name| fs::metadata(drill.out.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["evidence", "evidence/round-1/failure.txt", "report.json"].map(mode),
        [0o700, 0o600, 0o644]
    );
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_leg_leaves_running_is_gone_at_the_end_and_its_arguments_cannot_be_guessed() {
    let cluster = Cluster::plain();
    cluster.add_namespace("legs");
    cluster.kubectl("-n legs delete configmap part --ignore-not-found");
    cluster.kubectl("-n legs create configmap part --from-literal=version=1");
    let drill_with = |password: &str| {
        let run = json!(["sh", "-c", STUBBORN_CHILD, password]);
        let track = r#"{kind: ConfigMap, namespace: legs, name: part, updated: self.data.version == "2", healthy: has(self.data)}"#;
        cluster.drill(&[&format!(
            "name: test\nupgrade:\n  command: {{run: {run}, stopGrace: 1s}}\n  track: [{track}]\n  settle: 1s\n"
        )]);
    };
    drill_with("hunter2");
    let mut drill = cluster.start(RUN);
    drill.records(1, "programEnded");
    drill.kill();

    // What is stored is the same whatever the password is, but for hashes under a key that is in a Secret.
    let header = drill.entries("runStarted").remove(0);
    assert_eq!(header["settings"]["upgrade.command.run"], "sh [hidden]");
    assert!(!cluster.get(&format!("{HOME}/configmaps")).to_string().contains("sha256:"));
    drill_with("hunter3");
    for out in ["out", "elsewhere"] {
        let said = cluster.exits(3, &format!("run drill.yaml --yes --out {out}"));
        assert_says(&said, &["upgrade.command.run has changed"]);
    }

    drill_with("hunter2");
    assert!(!children_are_gone(&cluster, ""));
    cluster.merge("/api/v1/namespaces/legs/configmaps/part", json!({"data": {"version": "2"}}));
    cluster.exits(0, RUN);
    assert!(children_are_gone(&cluster, ""));
    assert_eq!(cluster.list(&format!("{HOME}/secrets")).len(), 0);
}
