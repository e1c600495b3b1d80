//! The built binary, as a user runs it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use crate::place::{Place, SHORT};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

#[test]
fn every_drill_in_config_passes_on_the_simulated_cluster() {
    let config = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    let paths = fs::read_dir(config).unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.is_file()) {
        let drill = fs::read_to_string(path).unwrap();
        if drill.contains("\nlab:") {
            // The tests on real servers run these.
            continue;
        }
        let (place, round) =
            (Place::with(&drill), if drill.contains("\nrepeat:") { " --round 1" } else { "" });
        let seed = if drill.contains("\nseed:") { "" } else { " --seed 1" };
        let (code, summary, log) =
            place.run(&format!("run drill.yaml --simulate --out out{seed}{round}"));
        assert_eq!(code, 0, "{summary}{log}");
        let round = &place.report("out")["rounds"][0];
        let confirmed = round["reboots"]
            .as_array()
            .unwrap()
            .iter()
            .any(|reboot| reboot["outcome"] == "confirmed");
        assert_eq!(
            (confirmed, round.get("rollback").is_some()),
            (drill.contains("\nreboots:"), drill.contains("\nrollback:"))
        );
    }
}

#[test]
fn the_scenario_of_a_lost_write_fails_a_drill_that_checks_consistency() {
    let place = Place::with(&format!("{SHORT}checks: [{{kind: consistency}}]"));
    let (code, summary, _) = place.run("run drill.yaml --simulate=lost-write --out out");
    let headline = summary.lines().nth(1).unwrap().to_lowercase();
    assert!(code == 1 && headline.starts_with("an acknowledged write was lost"), "{summary}");
}

#[test]
fn each_scenario_gives_its_exit_code_and_every_output_agrees() {
    let place = Place::with(&SHORT.replace("at: 1%", "at: {operator: kube-apiserver}"));
    for (scenario, code, words) in [
        ("flaky-api", 0, "every check passed"),
        ("refused", 1, "manifest unknown"),
        ("stuck-rollback", 1, "kube-apiserver"),
        ("dead-node", 1, "did not come back"),
    ] {
        let (exit, summary, _) = place
            .run(&format!("run drill.yaml --simulate={scenario} --out {scenario} --junit-dir ci"));
        let (report, junit) =
            (place.report(scenario), place.text(&format!("{scenario}/junit.xml")));
        assert!(
            exit == code && report["reason"].as_str().unwrap().contains(words),
            "{scenario}: {summary}"
        );
        assert_eq!(
            (&report["verdict"], junit.contains("<failure")),
            (&Value::from(["pass", "fail"][code as usize]), code == 1)
        );
        assert_eq!(place.text("ci/junit_upheaval.xml"), junit);
        for file in ["report.json", "junit.xml", "report.html", "snapshot/clusterversion.yaml"] {
            assert!(
                place.text(&format!("{scenario}/{file}")).to_lowercase().contains("simulated"),
                "{file}"
            );
        }
    }
    let (exit, summary, log) = place.run("run drill.yaml --simulate=single-node");
    assert_eq!((exit, summary.as_str(), log.contains("allowQuorumLoss")), (3, "", true));
}

#[test]
fn one_drill_and_seed_give_one_journal_and_a_finished_folder_takes_no_other_run() {
    let place = Place::with(SHORT);
    for flags in ["--out a", "--out b", "--out other --seed 6"] {
        assert_eq!(place.run(&format!("run drill.yaml --simulate=flaky-api {flags}")).0, 0);
    }
    let journal = place.text("a/journal.jsonl");
    assert!(
        journal == place.text("b/journal.jsonl") && journal != place.text("other/journal.jsonl")
    );
    let (code, _, log) = place.run("run drill.yaml --simulate=flaky-api --out a");
    assert!(
        code == 3 && log.contains("give another --out") && journal == place.text("a/journal.jsonl"),
        "{log}"
    );
    let (code, _, log) =
        place.run("run drill.yaml --simulate=flaky-api --out a --options abort-at=9");
    assert!(code == 3 && log.contains("rollback.at was 1% and is now 9%"), "{log}");
}

#[test]
fn a_verdict_is_given_once_unless_it_was_never_delivered_or_has_a_run_id() {
    let place = Place::with(SHORT);
    let nightly = "run drill.yaml --simulate --out a";
    // With --stay it has its verdict and has not exited.
    let mut staying = place.command(&format!("{nightly} --stay -q"));
    let mut staying = staying.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut summary =
        std::io::BufRead::lines(std::io::BufReader::new(staying.stdout.take().unwrap()));
    assert!(summary.any(|line| line.unwrap().starts_with("Reports:")));
    staying.kill().and_then(|()| staying.wait()).unwrap();

    let (code, summary, _) = place.run(nightly);
    assert!(code == 0 && summary.contains("NOTHING WAS RUN NOW"), "{summary}");
    let report = place.text("a/report.json");
    let (code, _, log) = place.run(nightly);
    assert!(
        code == 3 && log.contains("with the verdict pass") && log.contains("upheaval report a"),
        "{log}"
    );
    assert_eq!(place.text("a/report.json"), report);

    for line in ["run drill.yaml --simulate --out b --run-id one", "run drill.yaml --simulate"] {
        assert_eq!([place.run(line).0, place.run(line).0], [0, 0], "{line}");
    }
    assert_eq!(place.run("run drill.yaml --simulate --out b").0, 3);
}

#[test]
fn a_finished_folder_of_an_earlier_format_owes_its_verdict_only_if_its_clean_up_was_cut_short() {
    let place = Place::with(SHORT);
    let nightly = "run drill.yaml --simulate --out a";
    assert_eq!(place.run(nightly).0, 0);
    let journal = place.text("a/journal.jsonl");
    let (header, entries) = journal.split_once('\n').unwrap();
    let mut header: serde_json::Value = serde_json::from_str(header).unwrap();
    let drill = crate::harness::parse(&place.text("drill.yaml")).unwrap();
    header["settings"] = serde_json::json!(drill.settings_before_format_3());
    header["format"] = 2.into();
    place.write("a/journal.jsonl", &format!("{header}\n{entries}"));
    assert_eq!(place.run(nightly).0, 3);
    place.write("a/.holder", "earlier");
    assert_eq!([place.run(nightly).0, place.run(nightly).0], [0, 3]);
}

#[test]
fn flags_alone_make_a_drill_whose_log_is_json_when_asked() {
    let place = Place::with("");
    let flags =
        "--to-image registry.example/release:next --options abort-at=0,disrupt-reboot=force";
    let (code, summary, log) =
        place.run(&format!("run --simulate --seed 1 --log-format json {flags}"));
    let report = place.report("upheaval-out/run-upgrade-simulated");
    assert_eq!(
        (code, &report["rounds"][0]["rollback"]["requestedPercent"]),
        (0, &Value::from(1)),
        "{summary}"
    );
    assert!(
        log.lines().count() > 50
            && log
                .lines()
                .all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string())
    );
}

#[test]
fn a_dry_run_reads_standard_input_prints_the_plan_and_stores_nothing() {
    let place = Place::with("");
    let mut child = place
        .command("run - --simulate --dry-run")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(SHORT.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let plan = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success()
            && plan.contains("to 4.20.1, at 1%")
            && plan.contains("went untested"),
        "{plan}"
    );
    assert_eq!(fs::read_dir(&place.0).unwrap().count(), 1);
}

#[test]
fn bad_input_names_its_cause_and_touches_nothing() {
    let place = Place::with(&SHORT.replace("1%", "0.5"));
    fs::write(place.0.path().join("good.yaml"), SHORT).unwrap();
    let cluster = "{name: c, cluster: {server: 'http://127.0.0.1:1'}}";
    let nowhere = format!(
        "clusters: [{cluster}]\ncontexts: [{{name: c, context: {{cluster: c}}}}]\ncurrent-context: c\n"
    );
    fs::write(place.0.path().join("nowhere"), nowhere).unwrap();
    for (line, code, words) in [
        ("run drill.yaml --simulate", 2, "drill.yaml:4:"),
        ("run absent.yaml", 2, "absent.yaml"),
        ("run good.yaml --simulate --round 2", 2, "--round is for a drill with `repeat`"),
        ("run good.yaml --simulate --out good.yaml/out", 2, "give another --out"),
        ("run good.yaml --run-id=", 2, "it is empty"),
        ("run good.yaml --kubeconfig nowhere", 2, "give --yes"),
        ("run good.yaml --kubeconfig absent --yes --dry-run", 3, "absent"),
        ("run good.yaml -o json", 2, "-o names a file"),
        ("init --kubeconfig absent", 3, "absent"),
        ("init --helm shop", 2, "NAMESPACE/RELEASE"),
        (
            "run good.yaml --kubeconfig nowhere --yes --dry-run",
            3,
            "cannot reach http://127.0.0.1:1",
        ),
    ] {
        let (exit, out, error) = place.run(line);
        assert!(exit == code && out.is_empty() && error.contains(words), "{line}: {exit} {error}");
    }
    assert_eq!(fs::read_dir(&place.0).unwrap().count(), 3);
}

#[test]
fn a_signal_ends_an_endless_run_with_its_code_and_its_reports() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let place = Place::with(&format!("{SHORT}repeat: {{times: forever}}"));
        let mut child = place
            .command("run drill.yaml --simulate --out out")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        log.find(|line| line.contains("requested the upgrade")).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(log.any(|line| line.contains("the same command starts the drill again")));
        assert_eq!(
            (child.wait().unwrap().code(), &place.report("out")["verdict"]),
            (Some(code), &Value::from("interrupted"))
        );
    }
}

#[test]
fn the_plan_shows_the_settings_in_which_a_slip_would_otherwise_hide() {
    let place = Place::with(
        "name: slips\nupgrade: {to: 4.20.2, timeout: 5ms}\nrollback: {at: 50}\nreboots: {max: 1000}\n\
         probes: [{name: kube-api, budget: 5s}]\n\
         repeat: {times: 9, windows: [{days: mon, from: '09:00', to: '5:00'}]}",
    );
    let plan = place.run("run drill.yaml --simulate --dry-run --round 3").1;
    for words in [
        "up to 5ms each way",
        "at most 500 a round",
        "5s of outage for kube-api-new-connections",
        "mon 09:00-05:00 UTC, through the night",
        "only round 3 is made, with a new seed",
    ] {
        assert!(plan.contains(words), "{words}: {plan}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let place = Place::with(SHORT);
    for line in ["schema", "completions bash", "run drill.yaml --simulate --dry-run", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = place.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(0), &[][..]), "{line}");
    }
}

#[test]
fn every_command_has_an_example_and_completes_in_the_usual_shells() {
    let place = Place::with("");
    let help = place.run("--help").1;
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.len() >= 11, "{commands:?}");
    for command in commands.iter().filter(|command| **command != "help") {
        assert!(
            place.run(&format!("{command} --help")).1.contains(&format!("upheaval {command} ")),
            "{command}"
        );
        assert!(place.run(&format!("{command} --help")).1.contains("Example"), "{command}");
    }
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        assert!(place.run(&format!("completions {shell}")).1.contains("dry-run"), "{shell}");
    }
}
