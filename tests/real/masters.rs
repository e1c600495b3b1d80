//! Drills on three real masters, whose etcd members and API servers really end.

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::lab::*;

const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";

/// Connects to each etcd member itself, twenty times a second.
struct Sampler(Arc<AtomicBool>, JoinHandle<Vec<usize>>);

impl Sampler {
    fn start(lab: &Cluster) -> Self {
        let members =
            MASTERS.map(|node| lab.server.node_file(node, "etcd.url").replace("https://", ""));
        let answers = |address: &&String| TcpStream::connect(address).is_ok();
        let over = Arc::new(AtomicBool::new(false));
        let sample = {
            let over = over.clone();
            move || {
                let mut counts = Vec::new();
                while !over.load(Ordering::SeqCst) {
                    counts.push(members.iter().filter(answers).count());
                    thread::sleep(Duration::from_millis(50));
                }
                counts
            }
        };
        Self(over, thread::spawn(sample))
    }

    /// How many members were up, with each change.
    fn stop(self) -> Vec<usize> {
        self.0.store(true, Ordering::SeqCst);
        let mut counts = self.1.join().unwrap();
        counts.dedup();
        counts
    }
}

#[track_caller]
fn assert_rolled_back(lab: &Cluster) {
    assert_eq!(
        lab.get(WEB)["spec"]["template"]["spec"]["containers"][0]["image"],
        "registry.example/web:1"
    );
    lab.assert_nothing_left();
}

/// One clean and one forced, each of which its etcd member's log bears out.
#[track_caller]
fn assert_two_real_reboots(lab: &Cluster, round: &Value) {
    let reboots = items(&round["reboots"]);
    assert_eq!(each(reboots, "/outcome"), ["confirmed"; 2]);
    assert_ne!(reboots[0]["mode"], reboots[1]["mode"]);
    for reboot in reboots {
        let node = text(&reboot["node"]);
        let log = lab.server.log(node, "etcd");
        assert_eq!(log.contains("received terminated signal"), reboot["mode"] == "graceful");
        let status = &lab.get(&format!("/api/v1/nodes/{node}"))["status"];
        assert_eq!(status["nodeInfo"]["bootID"], reboot["bootIdAfter"]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_drill_reboots_real_masters_cleanly_and_by_force_rolls_back_at_half_and_passes() {
    let lab = Masters::start();
    lab.drill(&[WEB_UPGRADE, TWO_REBOOTS]);
    let (sampler, mut drill) = (Sampler::start(&lab), lab.start(RUN));
    drill.records(2, "requested");
    drill.exits(0);
    assert_eq!(sampler.stop(), [3, 2, 3, 2, 3]);
    assert!(!drill.said().contains("already down"));
    let round = drill.round();
    assert_two_real_reboots(&lab, &round);
    assert_eq!(round["rollback"]["actualPercent"], 50.0);
    assert_eq!(lab.requests().len(), 2);
    assert_rolled_back(&lab);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs a control plane"]
    fn kubernetes_itself_is_upgraded_by_command_and_rolled_back_with_two_of_three_upgraded() {
        let (lab, prometheus) = (Masters::start(), Prometheus::start());
        // A watch may hang on the master that is reset, and the budget must have room for that unseen time.
        let own = "  - {kind: available, namespaces: [default], budget: 1m}\n  - {kind: command, name: same, run: [echo, same], sameOutput: true}\n";
        let reboot = "reboots: {mode: force, delay: 3s, max: 1, recoveryTimeout: 3m}\n";
        let whole = "  - kind: consistency\n  - {kind: restored, namespaces: [default]}\n";
        lab.drill(&[&lab.api_server_upgrade(), reboot, &prometheus.checks(), own, whole]);
        let version_of = |node: &str| {
            let server = lab.server.node_file(node, "kube-apiserver.url");
            let version: Value = serde_json::from_str(
                &lab.kubectl(&format!("--server {server} get --raw /version")),
            )
            .unwrap();
            text(&version["minor"]).to_owned()
        };
        assert_eq!(MASTERS.map(version_of), ["33"; 3]);
        let (sampler, mut drill) = (Sampler::start(&lab), lab.start(RUN));
        drill.records(1, "reboot ended");
        drill.records(2, "requested");
        drill.exits(0);

        assert_eq!(sampler.stop(), [3, 2, 3]);
        assert_eq!(MASTERS.map(version_of), ["33"; 3]);
        let ran_new = |node: &str| lab.server.log(node, "kube-apiserver").contains("v1.34.");
        assert_eq!(MASTERS.map(ran_new), [true, true, false]);
        let round = drill.round();
        assert_eq!(
            [&round["rollback"]["actualPercent"], &round["rollback"]["peakPercent"]],
            [66.7, 66.7]
        );
        assert_eq!(each(items(&round["reboots"]), "/outcome"), ["confirmed"]);
        let is_downtime = |it: &Value| it["probe"] == "available" && it["counted"] == true;
        assert!(!items(&round["outages"]).iter().any(is_downtime), "{}", round["outages"]);
        let passed = each(items(&round["checks"]), "/id").join(" ");
        assert_says(
            &passed,
            &[
                "writes-survive reads-are-fresh watches-are-complete state-is-restored",
                "errors alerts available same",
            ],
        );

        assert_says(
            &drill.file("restored.txt"),
            &["added: ClusterRole/", "changed: ClusterRole/system:node (rules, which now allow"],
        );
        assert_says(
            &each(items(&round["holds"]), "/message").join("\n"),
            &["master-0 is being updated by the upgrade"],
        );
        assert_says(
            &drill.file("programs.log"),
            &["moving kube-apiserver on master-1 to 1.34", "all masters are at 1.33"],
        );
        lab.assert_nothing_left();
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_member_that_stays_down_fails_the_drill_and_no_other_is_rebooted() {
        let lab = Masters::start();
        lab.drill(&[WEB_UPGRADE, TWO_REBOOTS]);
        let (sampler, mut drill) = (Sampler::start(&lab), lab.start(RUN));
        let node = drill.records(1, "reboot requested")["node"].take();
        let url = lab.server.node_file(text(&node), "etcd.url").replace("https://", "");
        drill.until("the member is down", |_| TcpStream::connect(&url).is_err());
        lab.server.disable(text(&node), upheaval::config::ControlPlaneProcess::Etcd, true);
        drill.records(1, "poolsDone");
        drill.exits(1);
        assert_eq!(sampler.stop(), [3, 2]);
        let round = drill.round();
        let [reboot] = items(&round["reboots"]) else { panic!("{}", round["reboots"]) };
        let node = text(&reboot["node"]);
        assert_says(
            &drill.failures(),
            &[&format!("{node} did not come back"), "etcd pod that is not ready"],
        );
        assert_eq!(reboot["outcome"], "not-recovered");
        assert_rolled_back(&lab);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_member_that_hangs_fails_a_drill_without_reboots() {
        let lab = Masters::start();
        lab.drill(&[&WEB_UPGRADE.replace("90s", "15s").replace("50%", "10%")]);
        let mut drill = lab.start(RUN);
        drill.records(2, "requested");
        succeed(
            std::process::Command::new("sh")
                .arg("-c")
                .arg(format!("kill -STOP {}", lab.server.node_file("master-1", "etcd.pid"))),
        );
        drill.exits(1);
        assert_says(&drill.failures(), &["master-1 has an etcd pod that is not ready"]);
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn a_restore_of_etcd_is_named_and_the_rollback_still_goes_out() {
        for snapshot_at in ["requested", "the start"] {
            let lab = Masters::start();
            lab.drill(&[WEB_UPGRADE, "checks: [{kind: consistency}]"]);
            if snapshot_at == "the start" {
                lab.save_snapshot();
            }
            let mut drill = lab.start(RUN);
            drill.records(1, "requested");
            if snapshot_at == "requested" {
                lab.save_snapshot();
            }
            drill.records(3, "progress");
            lab.restore_snapshot();
            drill.exits(1);
            assert_says(
                &drill.failures(),
                &["went backwards", "restored", "an acknowledged write was lost"],
            );
            assert_eq!(lab.requests().len(), if snapshot_at == "requested" { 2 } else { 1 });
            assert_rolled_back(&lab);
        }
    }

    #[test]
    #[ignore = "needs a control plane"]
    fn an_openshift_drill_with_stand_in_operators_passes_on_real_masters() {
        let lab = Masters::with_openshift_operators();
        let upgrade = PLAIN_UPGRADE.replace("1s", "10s");
        lab.drill(&[&upgrade, AT_HALF, TWO_REBOOTS]);
        lab.gate.hold(&[AT_24_PERCENT]);
        let (sampler, mut drill) = (Sampler::start(&lab), lab.start(RUN));
        drill.records(2, "reboot ended");
        lab.gate.hold_past_half();
        drill.records(2, "requested");
        lab.gate.open();
        drill.exits(0);
        assert_eq!(sampler.stop(), [3, 2, 3, 2, 3]);
        assert_two_real_reboots(&lab, &drill.round());
        lab.assert_went_there_and_back();
    }
}
