//! Trouble with our credentials, our limits and our process. None of it keeps a rollback back.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Resource, Rlimit, Signal, prlimit};
use serde_json::Value;

use crate::lab::*;

/// A drill that is held in mid-upgrade, short of its rollback.
fn held(cluster: &Cluster, start: impl FnOnce() -> Process) -> Process {
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = start();
    drill.records(1, "accepted");
    cluster.gate.until_reached();
    drill
}

/// Reads nothing from the drill's folder.
fn rolls_back(cluster: &Cluster) {
    cluster.gate.hold_past_half();
    until("the rollback goes out", || cluster.requests().len() == 2);
}

#[track_caller]
fn passes(cluster: &Cluster, drill: &mut Process) {
    cluster.gate.open();
    drill.exits(0);
    assert_eq!(drill.report()["verdict"], "pass");
    cluster.assert_went_there_and_back();
}

fn counted_outages(drill: &Process) -> Vec<Value> {
    items(&drill.round()["outages"]).iter().filter(|it| it["counted"] == true).cloned().collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_long_retry_after_holds_no_rollback_back_and_is_no_outage() {
    let cluster = Cluster::openshift();
    let relay = Relay::before_plain_http(&cluster);
    let mut drill = held(&cluster, || cluster.start(RELAYED));
    relay.set(Mode::Throttle);
    drill.until("it is throttled", |it| it.said().contains("status 429"));
    cluster.gate.hold_past_half();
    cluster.gate.until_reached();
    let returned = Timestamp::now();
    relay.set(Mode::Open);
    until("the rollback goes out", || cluster.requests().len() == 2);
    let sent: Timestamp = text(&cluster.requests()[1]["requestReceivedTimestamp"]).parse().unwrap();
    assert!(sent.duration_since(returned).as_secs() < 10);
    passes(&cluster, &mut drill);
    assert!(counted_outages(&drill).iter().all(|it| !text(&it["error"]).contains("429")));
}

#[test]
#[ignore = "needs a control plane"]
fn a_plugin_that_keeps_its_token_to_the_end_is_run_a_few_times() {
    let cluster = Cluster::openshift();
    let (config, expiry) = (cluster.server.read("kubeconfig"), Timestamp::now().as_second() + 22);
    let token = config.lines().find_map(|line| line.trim().strip_prefix("token: ")).unwrap();
    let script = format!(
        r#"echo run >>runs; end={expiry}; [ "$(date +%s)" -lt $end ] || end=$((end + 3600))
           printf '{{"status": {{"token": {token}, "expirationTimestamp": "%s"}}}}' "$(date -u -d @$end +%FT%TZ)""#
    );
    cluster.write("plugin", script);
    let exec = "exec: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [plugin]}";
    cluster.write("by-plugin", config.replace(&format!("token: {token}"), exec));
    let mut drill = held(&cluster, || cluster.start(&format!("{RUN} --kubeconfig by-plugin")));
    drill.until("the token has expired", |_| Timestamp::now().as_second() > expiry + 1);
    rolls_back(&cluster);
    passes(&cluster, &mut drill);
    let runs = drill.file("../runs").lines().count();
    assert!((2..=4).contains(&runs), "it ran {runs} times");
    assert_eq!(counted_outages(&drill), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_hang_up_stops_a_drill_as_sigterm_does_except_under_nohup() {
    let cluster = Cluster::openshift();
    let mut drill = held(&cluster, || cluster.start_through(&["env", "--default-signal=HUP"], RUN));
    drill.signal(Signal::HUP);
    drill.signal(Signal::HUP);
    drill.exits(129);
    assert_eq!((text(&drill.report()["verdict"]), cluster.requests().len()), ("interrupted", 1));

    let mut drill = cluster.start_through(&["nohup"], RUN);
    drill.records(1, "resumed");
    drill.signal(Signal::HUP);
    rolls_back(&cluster);
    passes(&cluster, &mut drill);
}

#[test]
#[ignore = "needs a control plane"]
fn a_file_size_limit_is_a_full_disk() {
    let cluster = Cluster::openshift();
    let mut drill = held(&cluster, || cluster.start(RUN));
    let limit = |current| {
        prlimit(Some(drill.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
    };
    limit(Some(drill.file("journal.jsonl").len() as u64));
    rolls_back(&cluster);
    limit(None);
    passes(&cluster, &mut drill);
    assert_says(&each(&drill.entries("notice"), "/message").concat(), &["File too large"]);
    assert_eq!(drill.entries("requested").len(), 2);
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_goes_out_while_writes_to_the_journal_and_to_stderr_hang() {
    let cluster = Cluster::openshift();
    succeed(Command::new("mkfifo").args(["stderr", "journal"]).current_dir(&cluster.folder));
    let pipe = fs::File::options()
        .read(true)
        .write(true)
        .open(cluster.folder.path().join("stderr"))
        .unwrap();
    let mut drill =
        held(&cluster, || cluster.start_through(&["sh", "-c", r#"exec "$@" 2>stderr"#, "sh"], RUN));
    // Nobody reads either pipe.
    std::thread::spawn(move || (&pipe).write_all(&vec![b'.'; 1 << 21]));
    fs::rename(cluster.folder.path().join("journal"), drill.out.join("journal.jsonl")).unwrap();
    rolls_back(&cluster);
    passes(&cluster, &mut drill);
}

#[test]
#[ignore = "needs a control plane"]
fn seconds_in_which_the_process_stood_still_are_no_proof_of_a_budget() {
    let cluster = Cluster::openshift();
    let budget = "probes: [{name: kube-api, budget: 1s}]\n";
    let mut drill = held(&cluster, || {
        cluster.drill(&[PLAIN_UPGRADE, AT_HALF, budget]);
        cluster.start(RUN)
    });
    drill.signal(Signal::STOP);
    sleep(Duration::from_secs(4));
    drill.signal(Signal::CONT);
    rolls_back(&cluster);
    cluster.gate.open();
    drill.exits(4);
    assert_says(text(&drill.report()["reason"]), &["did not observe"]);
    assert_eq!(counted_outages(&drill), [] as [Value; 0]);
}
