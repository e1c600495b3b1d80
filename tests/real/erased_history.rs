//! A Prometheus that loses its history in mid-round, and one that wants a token from a file.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::lab::*;
use crate::partial_answers::{finish, held};

/// Returns once the live answers have proved some more of the round.
fn await_proof(drill: &mut Process) {
    for _ in 0..2 {
        let proof =
            |drill: &Process| fs::read(drill.out.join(".checks/prometheus-errors.json")).ok();
        let before = proof(drill);
        drill.until("Prometheus is asked", |drill| proof(drill) != before);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn live_answers_prove_a_round_whose_history_is_erased_also_after_a_resume() {
    let cluster = Cluster::plain();
    let mut prometheus = Prometheus::start();
    let mut drill = held(&cluster, &prometheus.checks(), "out");
    await_proof(&mut drill);
    prometheus.restart_empty(true);
    await_proof(&mut drill);
    drill.signal(rustix::process::Signal::TERM);
    drill.ends();
    let mut drill = cluster.start(RUN);
    finish(&cluster);
    drill.exits(0);

    let checks = prometheus.checks();
    let mut drill = held(&cluster, checks.split("  - {kind: alerts").next().unwrap(), "breach");
    prometheus.break_target();
    drill.until("the breach is seen", |drill| drill.said().contains("errors is breached"));
    prometheus.restart_empty(false);
    finish(&cluster);
    drill.exits(1);
    assert_eq!(drill.checks_not_passed(), ["errors: fail"]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_token_file_is_read_again_as_it_rotates_and_what_can_never_be_asked_is_refused() {
    let cluster = Cluster::plain();
    let prometheus = Arc::new(Prometheus::start());
    let [first, second] = ["first0token4prometheus", "second0token4prometheus"];
    let valid = Arc::new(Mutex::new(first));
    let behind = Arc::downgrade(&prometheus);
    let wanted = valid.clone();
    let proxy = Site::start(None, move |visit| {
        let token = visit.head.split("Bearer ").nth(1).and_then(|rest| rest.lines().next());
        if token != Some(*wanted.lock().unwrap()) {
            return (401, format!("unknown: {}", token.unwrap_or_default()).leak());
        }
        let answer = behind.upgrade().unwrap().get(visit.head.split(' ').nth(1).unwrap());
        let code = answer.split(' ').nth(1).unwrap().parse().unwrap();
        (code, answer.split_once("\r\n\r\n").unwrap().1.to_owned().leak())
    });
    let checks = |query: &str| {
        let check = json!({"kind": "promql", "name": "errors", "query": query, "every": "1s"});
        format!("prometheus: {{url: \"{}\", tokenFile: token}}\nchecks: [{check}]\n", proxy.url)
    };
    cluster.write("token", format!("{first}\n"));
    let mut drill = held(&cluster, &checks("up == 0"), "out");
    await_proof(&mut drill);
    *valid.lock().unwrap() = second;
    cluster.write("token", second);
    await_proof(&mut drill);
    finish(&cluster);
    let mut said = drill.exits(0);

    cluster.merge("/api/v1/namespaces/default/configmaps/held", json!({"data": {"version": "1"}}));
    let text = fs::read_to_string(cluster.folder.path().join("drill.yaml")).unwrap();
    for (query, token, words) in [
        ("up ==", second, "parse error"),
        ("absent_metric[5m]", second, "for range query"),
        ("up == 0", first, "refuses our credentials"),
    ] {
        cluster.write("drill.yaml", text.replace("up == 0", query));
        cluster.write("token", token);
        let refusal = cluster.exits(3, "run drill.yaml --yes --out refused");
        assert_says(&refusal, &["check errors cannot pass", words]);
        said += &refusal;
    }
    cluster.assert_keeps_secret(&said, first);
    cluster.assert_keeps_secret(&said, second);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn a_prometheus_that_was_away_for_long_and_is_back_empty_proves_nothing() {
        let cluster = Cluster::plain();
        let mut prometheus = Prometheus::start();
        let mut drill = held(&cluster, &prometheus.checks(), "out");
        await_proof(&mut drill);
        prometheus.stop();
        std::thread::sleep(std::time::Duration::from_secs(15));
        prometheus.restart_empty(true);
        finish(&cluster);
        drill.exits(4);
        assert_eq!(drill.checks_not_passed(), ["alerts: inconclusive", "errors: inconclusive"]);
    }
}
