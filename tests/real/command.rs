//! `upgrade.command`, with real programs. They move four ConfigMaps from version 1 to version 2.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::lab::*;

const PARTS: &str = "/api/v1/namespaces/default/configmaps";
const DRILL: &str = r#"name: test
upgrade:
  command: {run: [./run, "--set=a=1,db.password=battery-staple", battery-staple], undo: [./undo], stopGrace: 1s}
  track:
    - kind: ConfigMap
      namespace: default
      selector: part
      updated: self.data.version == "2"
      healthy: self.data.version != "broken"
  settle: 1s
"#;
const UNDO: &str = "echo undo >>calls; move 1 a b c d";
const RUN_HALF_WAY: &str =
    "echo run >>calls; move 2 a b; while sleep 0.1; do echo still here; done";

fn with_programs(run: &str, undo: &str, rest: &str) -> Cluster {
    let cluster = Cluster::plain();
    cluster.ok("DELETE", &format!("{PARTS}?labelSelector=part"), json!({}));
    for name in ["a", "b", "c", "d"] {
        let metadata = json!({"name": name, "labels": {"part": name}});
        cluster.ok("POST", PARTS, json!({"metadata": metadata, "data": {"version": "1"}}));
    }
    let kubectl = cluster.server.dir.join("bin/kubectl");
    let start = format!(
        r#"#!/bin/bash
kubectl() {{ HOME=$PWD {} "$@"; }}
move() {{ for name in "${{@:2}}"; do kubectl -n default patch cm $name -p '{{"data":{{"version":"'$1'"}}}}' || exit; done; }}
"#,
        kubectl.display()
    );
    for (name, script) in [("run", run), ("undo", undo)] {
        let path = cluster.write(name, format!("{start}{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    cluster.drill(&[DRILL, rest]);
    cluster
}

fn calls(cluster: &Cluster) -> String {
    fs::read_to_string(cluster.folder.path().join("calls")).unwrap_or_default().replace('\n', " ")
}

fn versions(cluster: &Cluster) -> String {
    each(&cluster.list(&format!("{PARTS}?labelSelector=part")), "/data/version").concat()
}

fn is_gone(process: &Value) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", process["group"]))
        .ok()
        .is_none_or(|it| it.contains(") Z "))
}

#[test]
#[ignore = "needs a control plane"]
fn a_run_that_ignores_sigterm_is_killed_before_the_undo_which_is_repeated_until_it_holds() {
    let run = r#"echo $$ >pid; trap 'echo term >>calls' TERM; echo run >>calls
echo "round $UPHEAVAL_ROUND in $UPHEAVAL_OUT with $(kubectl config get-contexts -o name | xargs)"
echo "$KUBECONFIG" >given; cat "$KUBECONFIG"; echo "it is $DB_PASSWORD"; echo "and $2"
timeout 100 sleep 100 & echo $! >child; move 2 a b; while :; do sleep 0.1; done"#;
    let undo = r#"grep -qs ') [^Z]' /proc/$(<pid)/stat /proc/$(<child)/stat && echo raced >>calls
echo undo >>calls; [ -e tried ] || { touch tried; yes | head -c 5000000; echo not yet; exit 1; }; move 1 a b c d"#;
    let cluster = with_programs(run, undo, AT_HALF);
    // The user's current context is another cluster.
    let original = cluster.server.read("kubeconfig");
    cluster.write("two", &original);
    let context = cluster.kubectl("--kubeconfig two config current-context").trim().to_owned();
    cluster.kubectl("--kubeconfig two config set-cluster other --server https://127.0.0.1:1");
    cluster.kubectl("--kubeconfig two config set-context other --cluster other");
    cluster.kubectl("--kubeconfig two config use-context other");
    let token =
        cluster.kubectl("--kubeconfig two config view --raw -o jsonpath={.users[0].user.token}");

    let words = format!("{RUN} --kubeconfig two --context {context}");
    let mut drill = cluster.start_with(&words, &[("DB_PASSWORD", "correct-horse")]);
    let said = drill.exits(0);
    assert_eq!(
        (calls(&cluster), versions(&cluster)),
        ("run term undo undo ".into(), "1111".into())
    );
    let log = drill.file("programs.log");
    assert_says(
        &log,
        &[
            &format!("round 1 in {} with {context}\n", drill.out.display()),
            "it is [redacted]",
            "not yet",
        ],
    );
    assert!(log.len() < 100_000);
    let mode = fs::metadata(drill.out.join("programs.log")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    for secret in ["correct-horse", "battery-staple", token.trim()] {
        cluster.assert_keeps_secret(&said, secret);
    }
    let given = fs::read_to_string(cluster.folder.path().join("given")).unwrap();
    assert!(!fs::exists(given.trim()).unwrap(), "the program's kubeconfig is left");
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_run_that_fails_fails_the_drill_in_its_own_words_and_a_missing_one_touches_nothing() {
    let cluster = with_programs("move 2 a; echo disk full on b >&2; exit 7", UNDO, AT_HALF);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["./run", "exit status: 7", "disk full on b"]);
    assert_eq!(versions(&cluster), "1111");

    // One that is killed has neither failed nor finished, even with all that is tracked upgraded.
    cluster.drill(&[DRILL]);
    let run = fs::read_to_string(cluster.folder.path().join("run")).unwrap();
    cluster.write("run", run.replace("move 2 a;", "move 2 a b c d; kill -KILL $$;"));
    assert_says(&cluster.exits(4, "run drill.yaml --yes --out killed"), &["was killed", "SIGKILL"]);
    assert_eq!(versions(&cluster), "1111");

    let writes = cluster.writes().len();
    let dry_run = |from: &str, to: &str| {
        cluster.drill(&[&DRILL.replace(from, to)]);
        cluster.exits(3, "run drill.yaml --yes --out refused")
    };
    assert_says(&dry_run("./undo", "./absent"), &["`upgrade.command.undo` needs ./absent"]);
    for (script, words) in
        [("#!/bin/sh\r\ntrue\r\n", "Windows"), ("true\n", "#!/bin/sh"), ("#!/no/sh\n", "/no/sh")]
    {
        fs::set_permissions(cluster.write("broken", script), fs::Permissions::from_mode(0o755))
            .unwrap();
        assert_says(&dry_run("./undo", "./broken"), &["needs ./broken", words]);
    }
    cluster.drill(&[DRILL]);
    let mut refused =
        cluster.start_with("run drill.yaml --yes --out refused", &[("TMPDIR", "/no/such")]);
    assert_says(&refused.exits(3), &["set TMPDIR"]);
    assert_says(&dry_run("selector: part", "selector: other"), &["matches nothing"]);
    assert_says(
        &dry_run("== \"2\"", "== \"1\""),
        &["a is already `updated`", "self.data.version is \"1\""],
    );
    assert_says(&dry_run("\"broken\"", "\"1\""), &["a is not `healthy`"]);
    assert_says(
        &dry_run("self.data.version ==", "self.spec.version =="),
        &["cannot be judged", "self.spec is absent"],
    );
    assert_says(&dry_run("ConfigMap", "Configmap"), &["did you mean `ConfigMap`?"]);
    assert_says(&dry_run("      namespace: default\n", ""), &["add `namespace`"]);
    assert_eq!(cluster.writes().len(), writes);
}

#[test]
#[ignore = "needs a control plane"]
fn a_run_outlives_a_killed_drill_and_is_ended_by_the_next_before_the_undo() {
    let undo = format!("grep -qs ') [^Z]' /proc/$(<pid)/stat && echo raced >>calls; {UNDO}");
    let run =
        format!("echo $$ >pid; until [ -e go ]; do echo waiting; sleep 0.1; done; {RUN_HALF_WAY}");
    let cluster = with_programs(&run, &undo, AT_HALF);
    let mut drill = cluster.start(RUN);
    let process = drill.records(1, "programStarted")["process"].take();
    until("the program runs", || cluster.folder.path().join("pid").exists());
    drill.kill();
    cluster.write("go", "");
    until("the program has gone on alone", || versions(&cluster) == "2211");

    // From the checkpoint alone.
    cluster.exits(0, "run drill.yaml --yes --out elsewhere");
    assert!(is_gone(&process));
    assert_eq!((calls(&cluster), versions(&cluster)), ("run undo ".into(), "1111".into()));
}

#[test]
#[ignore = "needs a control plane"]
fn a_failure_that_no_drill_watched_still_fails_the_resumed_one() {
    let cluster = with_programs(
        "touch began; until [ -e go ]; do sleep 0.1; done; move 2 a b c d; exit 3",
        UNDO,
        "",
    );
    let mut drill = cluster.start(RUN);
    let process = drill.records(1, "programStarted")["process"].take();
    until("the program runs", || cluster.folder.path().join("began").exists());
    drill.kill();
    cluster.write("go", "");
    until("the program has ended", || is_gone(&process));
    assert_says(&cluster.exits(1, RUN), &["exit status: 3"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_run_that_a_signal_cuts_short_is_undone_and_the_drill_is_inconclusive() {
    let cluster = with_programs(RUN_HALF_WAY, UNDO, "  timeout: 20s\nrollback: {at: 75%}\n");
    let mut drill = cluster.start(RUN);
    let process = drill.records(1, "programStarted")["process"].take();
    until("the upgrade is half-way", || versions(&cluster) == "2211");
    drill.signal(Signal::TERM);
    drill.exits(143);
    until("the program has ended", || is_gone(&process));

    assert_says(&cluster.exits(4, RUN), &["went no further"]);
    assert_eq!((calls(&cluster), versions(&cluster)), ("run undo ".into(), "1111".into()));
}

#[test]
#[ignore = "needs a control plane"]
fn an_undo_is_repeated_through_an_outage_of_the_api() {
    let undo = "echo undo >>calls; until [ -e go ]; do sleep 0.1; done; move 1 a b c d";
    let cluster = with_programs("move 2 a b", undo, AT_HALF);
    let mut drill = cluster.start(RUN);
    until("the undo runs", || calls(&cluster) == "undo ");
    cluster.server.kill_api_server();
    cluster.write("go", "");
    drill.until("the undo fails", |it| {
        it.entries("programEnded").iter().any(|it| it["end"]["outcome"] == "failed")
    });
    cluster.server.start_api_server();
    drill.exits(0);
    assert_eq!(versions(&cluster), "1111");
}

#[test]
#[ignore = "needs a control plane"]
fn an_undo_that_hangs_is_stopped_and_repeated_and_one_that_keeps_moving_is_not() {
    let undo = r#"echo undo >>calls; [ -e tried ] || { touch tried; while sleep 0.1; do echo waiting; done; }
for name in a b c d; do move 1 $name; sleep 1; done"#;
    let cluster = with_programs("move 2 a b c d", undo, "");
    let drill = DRILL.replace("stopGrace: 1s", "stopGrace: 1s, undoTimeout: 3s");
    cluster.drill(&[&drill, "rollback: {at: 100%}\n"]);
    let mut drill = cluster.start(RUN);
    drill.exits(0);
    assert_eq!((calls(&cluster), versions(&cluster)), ("undo undo ".into(), "1111".into()));
    let first_try = &drill.entries("programEnded")[1]["end"];
    assert_eq!(first_try["detail"], "was stopped, as nothing had moved for 3s");
}
