//! Nothing outlives a lab, however it ends.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// Its pod's program leaves a child in its group, and another in a session of its own.
fn drill_with_a_program(desk: &Desk) {
    desk.write("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: idle}, spec: {containers: [{name: c, image: idle}]}}");
    desk.write(
        "drill.yaml",
        "name: long\nduration: 1h\nreboots: {delay: 50m, allowQuorumLoss: true}\n\
         lab: {masters: 1, workers: 0, load: pod.yaml, programs: {idle: [sh, -c, 'sleep 7001 & setsid sleep 7002 & wait']}}\n",
    );
}

#[test]
#[ignore = "needs a control plane"]
fn two_labs_run_at_once_and_neither_survives_its_signal() {
    let desks = [Desk::new(), Desk::new()];
    let mut drills = desks.each_ref().map(|desk| {
        drill_with_a_program(desk);
        desk.start("run drill.yaml --out out")
    });
    for (desk, drill) in desks.iter().zip(&mut drills) {
        drill.records(1, "roundStarted");
        until("the program runs", || {
            desk.processes().iter().any(|(_, line)| line == "sleep 7002 ")
        });
    }
    drills[0].signal(Signal::INT);
    assert_says(&drills[0].exits(130), &["starts the drill again"]);
    desks[0].assert_no_lab_is_left();

    assert!(desks[1].processes().iter().any(|(_, line)| line.contains("kube-apiserver")));
    drills[1].kill();
    until("the lab has ended", || desks[1].processes().is_empty());
    desks[1].assert_no_lab_is_left();
}

#[test]
#[ignore = "needs a control plane"]
fn the_servers_die_with_the_labs_own_process() {
    let lab = Started::at(Desk::new(), "  masters: 1\n  workers: 0\n");
    assert_says(&lab.start("lab start --dir lab").exits(2), &["a lab is running", "lab stop"]);
    let (daemon, _) =
        lab.processes().into_iter().find(|(_, line)| line.contains("--lab-daemon")).unwrap();
    kill_process(Pid::from_raw(daemon).unwrap(), Signal::KILL).unwrap();
    until("the servers have ended", || lab.processes().is_empty());
    assert_says(&lab.start("lab stop --dir lab").exits(0), &["was not running"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_setup_that_fails_is_quoted_and_the_logs_are_kept() {
    let desk = Desk::new();
    let lab = "lab: {masters: 1, workers: 0, setup: [[helm, install, shop, ./missing]]}";
    desk.write(
        "drill.yaml",
        format!("name: test\nupgrade: {{kubernetes: {{to: 1.34.3}}}}\n{lab}\n"),
    );
    let said = desk.start("run drill.yaml --out out").exits(3);
    assert_says(&said, &["`lab.setup[0]` (helm) exited with 1", "./missing", "out/evidence/lab"]);
    assert_says(&file_names(&desk.path("out/evidence/lab")), &["master-0_etcd.log", "setup_0.log"]);
    desk.assert_no_lab_is_left();
}
