//! Whole drills of an OpenShift upgrade.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};
use upheaval::sim::hooks::RebootCause;
use upheaval::sim::setup::Payloads;

use crate::api_checks;
use crate::lab::*;

fn announced(cluster: &Cluster) -> Vec<String> {
    let events = cluster.list("/api/v1/namespaces/openshift-cluster-version/events");
    let mut reasons: Vec<_> = each(&events, "/reason").into_iter().map(str::to_owned).collect();
    reasons.sort();
    reasons
}

#[test]
#[ignore = "needs a control plane"]
fn the_real_server_passes_the_checks_that_the_simulated_one_passes() {
    block_on(api_checks::all(&Cluster::empty().client));
}

#[test]
#[ignore = "needs a control plane"]
fn a_drill_reboots_masters_rolls_back_at_half_and_leaves_only_its_reports() {
    let cluster = Cluster::openshift_with(|setup| setup.pace = 0.002);
    let reboots = "reboots: {mode: mixed, delay: 0s, cooldown: 0s, max: 2}\n";
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, reboots]);
    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(&format!("{RUN} --junit-dir junit"));
    drill.records(2, "reboot ended");
    cluster.gate.hold_past_half();
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    cluster.assert_went_there_and_back();

    let (report, round) = (drill.report(), drill.round());
    assert_eq!([&report["verdict"], &report["simulated"]], [&json!("pass"), &json!(false)]);
    assert_eq!([&round["from"], &round["to"]], ["4.20.1", "4.20.2"]);
    let percent = |name: &str| round["rollback"][format!("{name}Percent")].as_f64().unwrap();
    assert!([percent("requested"), percent("actual"), percent("peak"), 97.0].is_sorted());
    assert_eq!(percent("requested"), 50.0);

    let (reported, real) = (items(&round["reboots"]), cluster.actors().reboots());
    assert_eq!((reported.len(), real.len()), (2, 2));
    assert!(!each(items(&round["holds"]), "/reason").contains(&"unreadable"), "{}", round["holds"]);
    assert!(real[0].node != real[1].node && real[0].graceful != real[1].graceful);
    for (reported, real) in reported.iter().zip(real) {
        let mode = if real.graceful { "graceful" } else { "force" };
        assert_eq!(
            ["node", "mode", "outcome", "bootIdBefore", "bootIdAfter"]
                .map(|it| text(&reported[it])),
            [&real.node, mode, "confirmed", &real.boot_id_before, &real.boot_id_after.unwrap()]
        );
    }

    let junit = drill.file("junit.xml");
    assert_says(&junit, &["Cluster completes upgrade", "Operator upgrade etcd"]);
    assert!(!junit.contains("<failure"), "{junit}");
    assert_eq!(drill.file("../junit/junit_upheaval.xml"), junit);
    let status = cluster.exits(0, "status --from out/snapshot -o json -q");
    let status: Value = serde_json::from_str(&status).unwrap();
    assert_eq!(status["progress"], json!({"updated": 33, "total": 33}));
    assert_eq!(each(items(&status["operators"]), "/version"), ["4.20.1"; 33]);
    let milestones = ["UpgradeComplete", "UpgradeRollback", "UpgradeStarted", "UpgradeVersion"];
    assert_eq!(announced(&cluster), [&["NodeReboot"; 2], &milestones[..]].concat());
}

#[test]
#[ignore = "needs a control plane"]
fn a_plain_upgrade_makes_one_request_and_its_folder_takes_no_second_run() {
    let cluster = Cluster::openshift();
    cluster.drill(&[PLAIN_UPGRADE]);
    let mut drill = cluster.start(RUN);
    drill.exits(0);
    let state = cluster.actors().state();
    assert_eq!((state.release.as_deref(), state.converged), (Some("4.20.2"), true));
    assert_eq!([&drill.round()["rollback"], &drill.round()["reboots"]], [&json!(null), &json!([])]);
    assert!(cluster.actors().reboots().iter().all(|it| it.cause == RebootCause::Upgrade));
    assert_eq!(cluster.requests().len(), 1);
    cluster.assert_nothing_left();

    let writes = cluster.writes().len();
    assert_says(&cluster.exits(3, RUN), &["nothing was run now"]);
    assert_eq!(cluster.writes().len(), writes);
}

#[test]
#[ignore = "needs a control plane"]
fn a_refused_upgrade_fails_in_the_clusters_words_and_is_withdrawn() {
    let cluster = Cluster::openshift_with(|setup| setup.payloads = Payloads::Unsigned);
    let before = cluster.get(CLUSTER_VERSION)["spec"].take();
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    let mut drill = cluster.start(RUN);
    drill.exits(1);
    assert_says(&drill.failures(), &["refused", "verified", "withdrawn"]);
    assert_says(&drill.file("junit.xml"), &["<failure"]);
    assert_eq!(drill.report()["verdict"], "fail");
    assert_eq!(cluster.get(CLUSTER_VERSION)["spec"], before);
    assert_eq!((cluster.requests().len(), cluster.actors().reboots().len()), (2, 0));
    assert_eq!(announced(&cluster), ["UpgradeFailed", "UpgradeStarted"]);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_signal_disarms_the_reboot_and_writes_reports_and_the_same_command_resumes() {
    let cluster = Cluster::openshift();
    let pods = || cluster.list(&format!("{HOME}/pods")).len();
    let interrupt = |drill: &mut Process, signal, code| {
        let sent = Instant::now();
        drill.signal(signal);
        drill.exits(code);
        assert!(sent.elapsed() < Duration::from_secs(3), "it took {:?}", sent.elapsed());
        assert_eq!((pods(), text(&drill.report()["verdict"])), (0, "interrupted"));
        assert_says(&drill.file("junit.xml"), &["interrupted"]);
    };
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    cluster.gate.hold(&[AT_24_PERCENT, NODES]);
    let mut drill = cluster.start(RUN);
    drill.until("the node reboots", |_| !cluster.actors().reboots().is_empty());
    assert_eq!(pods(), 1);
    interrupt(&mut drill, Signal::INT, 130);

    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = cluster.start(RUN);
    assert_eq!(drill.records(1, "reboot ended")["outcome"], "confirmed");
    drill.until("no pod is left", |_| pods() == 0);
    interrupt(&mut drill, Signal::TERM, 143);

    cluster.gate.hold_past_half();
    let mut drill = cluster.start(RUN);
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);
    cluster.assert_went_there_and_back();
}

#[test]
#[ignore = "needs a control plane"]
fn a_dry_run_prints_the_plan_and_writes_nothing_anywhere() {
    let cluster = Cluster::openshift();
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT, "publishOperator: true\n"]);
    let untested = "the reboot pod went untested, as namespace upheaval does not exist yet";
    assert_says(&cluster.exits(0, DRY_RUN), &["4.20.1", "4.20.2", "50%", untested]);

    cluster.kubectl("create namespace upheaval");
    assert!(!cluster.exits(0, DRY_RUN).contains("untested"));
    let rehearsed = |call: &Value| text(&call["requestURI"]).contains("/pods?&dryRun=All");
    assert!(cluster.audit().iter().any(rehearsed));
    assert_eq!(each(&cluster.writes(), "/requestURI"), [""; 0]);
    assert!(!cluster.folder.path().join("out").exists());
}
