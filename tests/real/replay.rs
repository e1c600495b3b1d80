//! Replay, `shrink` and `reset` on real servers.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::lab::*;

const SHRINK: &str = "shrink drill.yaml --from out --out small --tries 1 --yes";

fn read(lab: &Cluster, file: &str) -> String {
    fs::read_to_string(lab.folder.path().join(file)).unwrap_or_default()
}

/// Each fault of a schedule, without the keys that say when.
fn faults(lab: &Cluster, folder: &str) -> Vec<String> {
    let outline = |line: &str| {
        let keys = line.strip_prefix("  - {")?;
        Some(keys.split(", during").next()?.split(", after").next()?.to_owned())
    };
    read(lab, &format!("{folder}/schedule.yaml")).lines().filter_map(outline).collect()
}

fn kubectl(lab: &Cluster) -> String {
    format!("{}/bin/kubectl --cache-dir cache", lab.server.dir.display())
}

/// The stand-in database has its data in its pod, so a new pod has lost it.
#[test]
#[ignore = "needs a control plane"]
fn a_replay_fails_the_same_check_and_a_shrink_that_is_interrupted_still_names_the_fault() {
    let cluster = Cluster::plain();
    cluster.add_namespace("shop");
    let mut drill = "name: test\nduration: 5s\nsettle: 0s\nfaults:\n".to_owned();
    for app in ["api", "db", "web"] {
        cluster.workload_in("shop", Kind::Rolling, app, json!({"replicas": 1}));
        drill += &format!(
            "  - {{kind: delete-pod, name: {app}, pods: {{namespace: shop, selector: app={app}}}, delay: 0s, max: 1}}\n"
        );
    }
    cluster.write("data", format!("{} -n shop get pods -l app=db -o name", kubectl(&cluster)));
    let check = "checks: [{kind: command, name: data, run: [sh, data], sameOutput: true}]\n";
    cluster.drill(&[&drill, check, "reset: {run: [sh, -c, 'echo reset >>resets']}\n"]);
    assert_says(
        &cluster.exits(1, RUN),
        &["upheaval shrink drill.yaml --from out --out out-shrink"],
    );

    let mut replay = cluster.start("run drill.yaml --yes --schedule out/schedule.yaml --out again");
    replay.exits(1);
    assert_eq!(replay.checks_not_passed(), ["data: fail"]);
    assert_eq!(
        (faults(&cluster, "again").len(), faults(&cluster, "again")),
        (3, faults(&cluster, "out"))
    );

    assert_says(&cluster.exits(2, &SHRINK.replace(" --yes", "")), &["give --yes"]);
    let mut shrink = cluster.start(SHRINK);
    shrink.until("the second try", |_| {
        read(&cluster, "small/tries/2/journal.jsonl").contains("\"faultsBegan\"")
    });
    shrink.signal(Signal::TERM);
    assert_says(&shrink.exits(143), &["The smallest so far: all 3 faults"]);
    let said = cluster.exits(0, SHRINK);
    assert_says(
        &said,
        &[
            "resumed test from its journal",
            "The smallest: 1 of 3 faults, which failed the check `data` in 1 of 1 tries",
        ],
    );
    assert_eq!(faults(&cluster, "small"), ["name: db"]);
    let tries = fs::read_dir(cluster.folder.path().join("small/tries")).unwrap().count();
    assert_eq!(read(&cluster, "resets").lines().count(), 2 + tries);
    cluster.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_soak_follows_reset_to_another_cluster_unless_its_id_is_pinned() {
    let (old, new) = (Cluster::plain(), Cluster::openshift());
    let kubeconfig = |it: &Cluster| it.server.read("kubeconfig");
    old.write("next", kubeconfig(&new));
    // The output changes within a round, until the cluster has been rebuilt.
    old.write("check", "cmp -s current next || date +%N");
    let soak = "name: test\nduration: 1s\nsettle: 0s\nrepeat: {times: 2, stopOnFailure: false}\n\
                checks: [{kind: command, name: own, run: [sh, check], sameOutput: true}]\n";
    let run = |keys: &str, out: &str| {
        old.ok("DELETE", &format!("{HOME}/configmaps"), json!({}));
        old.ok("DELETE", "/apis/coordination.k8s.io/v1/namespaces/upheaval/leases", json!({}));
        old.write("current", kubeconfig(&old));
        old.drill(&[soak, keys]);
        let mut drill =
            old.start(&format!("run drill.yaml --yes --kubeconfig current --out {out}"));
        let (said, report) = (drill.exits(1), drill.report());
        (said, each(items(&report["history"]), "/verdict").join(" "), report["clusterId"].clone())
    };
    let (id, reset) = (
        old.get("/api/v1/namespaces/kube-system")["metadata"]["uid"].clone(),
        "reset: {run: [cp, next, current]}\n",
    );

    let (said, verdicts, _) = run(&format!("{reset}cluster: {{id: {id}}}"), "pinned");
    assert_says(&said, &["after `reset`", "and `cluster.id` is"]);
    assert_eq!((&*verdicts, new.writes().len()), ("fail", 0));

    let (said, verdicts, ended_on) =
        run("reset: {run: [sh, -c, 'echo no quota; exit 7']}", "failed");
    assert_says(&said, &["`reset` ended with exit status: 7 (no quota)"]);
    assert_eq!((&*verdicts, ended_on), ("fail", id));

    let (said, verdicts, ended_on) = run(reset, "followed");
    assert_says(&said, &["`reset` has replaced cluster"]);
    assert_eq!(
        (&*verdicts, ended_on),
        ("fail pass", new.get(CLUSTER_VERSION)["spec"]["clusterID"].clone())
    );
    new.assert_nothing_left();
}

#[test]
#[ignore = "needs a control plane"]
fn a_reset_outlives_a_kill_and_is_not_started_again_and_status_says_that_the_holder_is_dead() {
    let cluster = Cluster::plain();
    cluster.write("rebuild", "echo started >>resets; until [ -e go-on ]; do sleep 0.1; done");
    cluster.drill(&[
        "name: test\nduration: 1s\nsettle: 0s\nreset: {run: [sh, rebuild]}\n",
        "checks: [{kind: command, name: own, run: [date, +%N], sameOutput: true}]\n",
    ]);
    let mut drill = cluster.start(RUN);
    drill.until("the reset", |_| !read(&cluster, "resets").is_empty());
    let said = cluster.exits(0, "status");
    assert!(said.contains("rounds so far: 1 fail") && !said.contains("DEAD"), "{said}");
    drill.kill();
    let lease = "/apis/coordination.k8s.io/v1/namespaces/upheaval/leases/upheaval";
    cluster.merge(lease, json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));
    assert_says(&cluster.exits(0, "status"), &["ITS PROCESS IS DEAD"]);
    assert_says(&cluster.exits(0, "status -o json"), &["\"holderAlive\": false"]);

    let mut drill = cluster.start(RUN);
    drill.until("it waits", |it| it.said().contains("waiting for the `reset` that an earlier"));
    cluster.write("go-on", "");
    drill.exits(1);
    assert_eq!(read(&cluster, "resets"), "started\n");
    assert_eq!(drill.entries("resetEnded")[0]["end"]["outcome"], "succeeded");
    cluster.assert_nothing_left();
}

mod slow {
    use super::*;

    /// The stand-in application loses its orders for good when worker-1 is unplugged.
    #[test]
    #[ignore = "needs a control plane"]
    fn on_three_masters_a_replay_fails_the_same_check_and_shrink_with_reset_names_the_fault() {
        let lab = Masters::start();
        let orders = |verb: &str| format!("{} -n default {verb} configmap orders", kubectl(&lab));
        lab.write(
            "unplug",
            format!("touch \"unplugged-$1\"; [ \"$1\" != worker-1 ] || {}", orders("delete")),
        );
        lab.write("count", orders("get"));
        lab.write("rebuild", format!("{} || {}", orders("get"), orders("create")));
        lab.kubectl("-n default create configmap orders");
        lab.drill(&[
            WEB_UPGRADE,
            // A master that is slow to come back would leave the second unplug no time.
            &TWO_REBOOTS.replace("max: 2", "max: 1, during: rollback"),
            "\nfaults:\n  - {kind: command, name: unplug, inject: [sh, unplug, '{node}'], proof: [test, -e, 'unplugged-{node}'], \
             heal: [rm, -f, 'unplugged-{node}'], target: {selector: '!node-role.kubernetes.io/control-plane'}, \
             duration: 1s, delay: 0s, cooldown: 0s, max: 2}\n",
            "checks: [{kind: command, name: orders, run: [sh, count]}]\nreset: {run: [sh, rebuild]}\n",
        ]);
        for (words, folder) in [
            (RUN, "out"),
            ("run drill.yaml --yes --schedule out/schedule.yaml --out again", "again"),
        ] {
            let mut drill = lab.start(words);
            drill.records(2, "requested");
            drill.exits(1);
            assert_eq!(drill.checks_not_passed(), ["orders: fail", "state-is-restored: fail"]);
            assert_eq!(
                (faults(&lab, folder).len(), faults(&lab, folder)),
                (3, faults(&lab, "out"))
            );
        }

        let mut shrink = lab.start(SHRINK);
        for number in 2.. {
            shrink.until("the next try", |it| {
                it.said().contains(&format!("try {number}:")) || it.said().contains("The smallest")
            });
            if shrink.said().contains("The smallest") {
                break;
            }
        }
        println!("{}", shrink.exits(0).rsplit_once("The smallest").unwrap().1);
        assert_eq!(faults(&lab, "small"), ["name: unplug, node: worker-1"]);
        lab.assert_nothing_left();
    }
}
