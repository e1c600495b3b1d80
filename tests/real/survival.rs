//! Drills that are killed, or lose their API server, and `upheaval cleanup`.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use crate::lab::*;

/// Holds a drill in each phase in turn, and there kills it and starts it again.
fn killed_in_each_phase(keeps_its_folder: bool) {
    let cluster = Cluster::openshift();
    let (gate, mut starts) = (&cluster.gate, 0);
    let mut start = || {
        starts += 1;
        let folder = if keeps_its_folder { 0 } else { starts };
        cluster.start(&format!("run drill.yaml --yes --run-id one --out out-{folder}"))
    };
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    gate.hold(&[VERSION, AT_0_PERCENT]);
    let mut drill = start();
    let mut restart = |drill: &mut Process| {
        drill.kill();
        let (killed, since) = (Instant::now(), Timestamp::now());
        *drill = start();
        let is_new = |it: &serde_json::Value| text(&it["at"]).parse::<Timestamp>().unwrap() > since;
        drill.until("it resumes", |it| it.entries("resumed").iter().any(is_new));
        // With its folder it does not wait for the lease to run out.
        let limit = Duration::from_secs(if keeps_its_folder { 15 } else { 30 });
        assert!(killed.elapsed() < limit, "it resumed after {:?}", killed.elapsed());
    };

    drill.records(1, "requested");
    restart(&mut drill);

    gate.hold(&[AT_24_PERCENT, NODES]);
    drill.until("the node reboots", |_| !cluster.actors().reboots().is_empty());
    restart(&mut drill);
    gate.hold(&[AT_24_PERCENT]);
    drill.records(1, "reboot ended");

    gate.hold(&[AT_27_PERCENT]);
    gate.until_reached();
    gate.hold(&[VERSION]);
    drill.records(2, "requested");
    restart(&mut drill);

    gate.hold(&[AT_0_PERCENT]);
    drill.records(2, "accepted");
    restart(&mut drill);

    // A pool without a status is not done.
    cluster.ok(
        "POST",
        POOLS,
        json!({
            "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool",
            "metadata": {"name": "infra"}, "spec": {},
        }),
    );
    gate.open();
    drill.records(1, "reached");
    restart(&mut drill);

    let console = format!("{OPERATORS}/console/status");
    let healthy = cluster.get(&console)["status"].take();
    let mut degraded = healthy.clone();
    degraded["conditions"][1]["status"] = "True".into();
    assert_eq!(degraded["conditions"][1]["type"], "Degraded");
    cluster.merge(&console, json!({"status": degraded}));
    drill.until("it sees that", |it| it.said().contains("console is degraded"));
    cluster.ok("DELETE", &format!("{POOLS}/infra"), json!({}));
    drill.records(1, "poolsDone");
    restart(&mut drill);
    cluster.merge(&console, json!({"status": healthy}));

    // Somewhere in its clean-up.
    drill.records(1, "runEnded");
    drill.kill();
    let mut drill = start();
    drill.exits(0);
    assert_eq!(drill.report()["verdict"], "pass");
    assert_eq!(cluster.actors().reboots().len(), 1);
    if keeps_its_folder {
        assert_eq!(each(items(&drill.round()["reboots"]), "/outcome"), ["confirmed"]);
        assert_eq!(items(&drill.report()["unobserved"]).len(), 6);
    }
    cluster.assert_went_there_and_back();
}

#[test]
#[ignore = "needs a control plane"]
fn a_drill_killed_in_each_phase_resumes_from_its_folder() {
    killed_in_each_phase(true);
}

#[test]
#[ignore = "needs a control plane"]
fn a_drill_killed_in_each_phase_resumes_from_the_cluster_alone() {
    killed_in_each_phase(false);
}

#[test]
#[ignore = "needs a control plane"]
fn a_drill_outlives_its_api_server_in_each_direction() {
    let cluster = Cluster::openshift();
    let restart_server = |drill: &mut Process, meanwhile: &dyn Fn()| {
        let outages = drill.entries("outageBegan").len();
        cluster.server.kill_api_server();
        drill.records(outages + 2, "outageBegan");
        meanwhile();
        cluster.server.start_api_server();
    };
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    cluster.gate.hold(&[AT_24_PERCENT, NODES]);
    let mut drill = cluster.start(RUN);
    drill.until("the node reboots", |_| !cluster.actors().reboots().is_empty());
    drill.until("it is at 24%", |it| it.entries("progress").iter().any(|it| it["updated"] == 8));
    // The actors go on the moment that it is back, whether or not the drill has noticed.
    restart_server(&mut drill, &|| cluster.gate.hold_past_half_and(&[AT_0_PERCENT]));
    drill.records(2, "accepted");
    restart_server(&mut drill, &|| ());
    cluster.gate.open();
    drill.exits(0);
    assert_eq!(each(items(&drill.round()["reboots"]), "/outcome"), ["confirmed"]);
    cluster.assert_went_there_and_back();
}

#[test]
#[ignore = "needs a control plane"]
fn a_rollback_that_falls_due_behind_silent_connections_goes_out_when_the_api_returns() {
    let cluster = Cluster::openshift();
    let relay = Relay::before(&cluster);
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(RELAYED);
    drill.records(1, "accepted");
    relay.set(Mode::Swallow);
    cluster.gate.hold_past_half();
    cluster.gate.until_reached();
    drill.records(2, "outageBegan");
    assert_eq!(cluster.requests().len(), 1);

    let returned = Timestamp::now();
    relay.set(Mode::Open);
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    cluster.assert_went_there_and_back();
    let sent: Timestamp = text(&cluster.requests()[1]["requestReceivedTimestamp"]).parse().unwrap();
    let late = sent.duration_since(returned);
    println!("the rollback went out {late:#} after the API's return");
    assert!(late.as_secs() < 10);
}

#[test]
#[ignore = "needs a control plane"]
fn cleanup_spares_a_live_drill_and_lists_what_it_removes_of_a_dead_one() {
    let cluster = Cluster::openshift();
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT, "publishOperator: true\n"]);
    cluster.gate.hold(&[AT_24_PERCENT, NODES]);
    let mut drill = cluster.start(RUN);
    drill.until("the node reboots", |_| !cluster.actors().reboots().is_empty());
    assert_says(&cluster.exits(3, "cleanup"), &["a drill is alive"]);
    let writes = cluster.writes();
    let mut deletes = writes.iter().filter(|call| call["verb"] == "delete");
    assert!(deletes.all(|call| text(&call["requestURI"]).contains("/pods/upheaval-look-")));

    cluster.write("other.yaml", PLAIN_UPGRADE.replace("test", "other"));
    assert_says(&cluster.exits(3, "run other.yaml --yes"), &["drill test", "has not finished"]);
    drill.kill();
    cluster.exits(0, "pause");
    let removed = [
        "removed pods/upheaval-",
        "removed annotation upheaval.dev/",
        "removed clusteroperators/upheaval",
        "removed configmaps/upheaval-checkpoint",
        "removed configmaps/upheaval-control",
        "removed leases/upheaval",
        "nothing was rolled back",
    ];
    assert_says(&cluster.exits(0, "cleanup"), &removed);
    cluster.assert_nothing_left();
    assert_eq!(cluster.exits(0, "cleanup -q"), "nothing to remove\n");
    assert_eq!(cluster.requests().len(), 1);
}
