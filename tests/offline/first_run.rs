//! What a new user sees, and what a job that called `openshift-tests` gets.

use std::fs;
use std::time::Duration;

use serde_json::Value;
use upheaval::common::time::format_duration;

use crate::place::{Place, SHORT};
use crate::shorthand::{APP, HALF_WAY};

#[test]
fn with_no_file_a_simulation_runs_the_example_in_under_sixty_lines() {
    let (code, summary, log) = Place::with("").run("run --simulate");
    assert!(code == 0 && summary.starts_with("PASS: rollback-at-half"), "{summary}{log}");
    assert!(
        summary.lines().count() <= 19 && (summary.clone() + &log).lines().count() < 60,
        "{summary}{log}"
    );
    assert!(
        ["requested the rollback", "rebooting master-"].iter().all(|it| log.contains(it))
            && !log.contains("DEBUG"),
        "{log}"
    );
}

#[test]
fn a_scenario_may_follow_its_flag_and_a_slip_or_a_flag_that_would_be_ignored_is_refused() {
    let place = Place::with("");
    let (code, summary, _) = place.run("run --simulate flaky-api");
    assert!(code == 0 && summary.contains("scenario flaky-api"), "{summary}");
    let (code, _, log) = place.run("run --simulate flaky_api");
    assert!(code == 2 && log.contains("flaky-api, single-node"), "{log}");
    assert_eq!(place.run("run --simulate --timeout 10m").0, 2);
}

#[test]
fn a_simulation_says_that_it_ran_no_program_of_a_check() {
    for (check, is_outside) in
        [("kind: command, name: orders, run: [./count-orders]", true), ("kind: consistency", false)]
    {
        let place = Place::with(&format!("{SHORT}checks: [{{{check}}}]"));
        let (code, summary, log) = place.run("run drill.yaml --simulate");
        let says_so = summary.replace('\n', " ").contains("programs and queries were not run");
        assert_eq!((code, says_so), (0, is_outside), "{summary}{log}");
    }
}

#[test]
fn status_in_a_rollback_calls_the_earlier_release_old() {
    let place = Place::with(&SHORT.replace("at: 1%", "at: {operator: kube-apiserver}"));
    assert_eq!(place.run("run drill.yaml --simulate stuck-rollback --out out").0, 1);
    let (_, text, _) = place.run("status --from out/snapshot");
    let words = ["4.20.1 (old)", "4.20.2 (new)", "of 33 rolled back"];
    assert!(words.iter().all(|it| text.contains(it)), "{text}");
}

#[test]
fn a_daemon_set_with_no_namespace_is_audited_in_the_one_given() {
    let place = Place::with(
        "{kind: DaemonSet, apiVersion: apps/v1, metadata: {name: agent}, spec: {updateStrategy: {type: OnDelete}}}",
    );
    let (code, _, log) = place.run("audit --from drill.yaml");
    assert!(code == 2 && log.contains("agent has no namespace"), "{log}");
    let (code, text, log) = place.run("audit --from drill.yaml --namespace shop");
    assert!(code == 1 && text.contains("shop/agent"), "{text}{log}");
}

#[test]
fn flags_and_rust_log_choose_how_much_is_said() {
    let place = Place::with(&format!("name: a\nseed: 1\n{APP}rollback: {{at: 100%}}"));
    let said = |flags: &str, filter: &str| {
        let output = place
            .command(&format!("run drill.yaml --simulate{flags}"))
            .env("RUST_LOG", filter)
            .output()
            .unwrap();
        [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap())
    };
    let ([brief, usual], [full, verbose]) = (said("", ""), said(" -v", "error"));
    assert!(usual.contains(" INFO ") && !usual.contains("DEBUG") && verbose.contains("DEBUG"));
    assert!(
        brief.contains("app:original to api:2")
            && !brief.contains("VERSION")
            && full.contains("VERSION"),
        "{brief}"
    );
    assert!(
        ![&full, &verbose].iter().any(|it| it.contains("pool") || it.contains("(old)")),
        "{full}{verbose}"
    );
    assert_eq!(
        (said(" -q", "debug"), said("", "warn")),
        ([brief.clone(), String::new()], [brief, String::new()])
    );
    assert_eq!((&said("", "upheaval=debug")[1], &said("", "other=trace")[1]), (&verbose, &usual));
    assert!(said("", "a=b=c")[1].starts_with("warning: RUST_LOG is ignored"));
    place.write("empty.yaml", "");
    let warns =
        |flag: &str| place.run(&format!("{flag}status --from empty.yaml")).2.contains("warning");
    assert_eq!((warns(""), warns("-q ")), (true, false));
}

#[test]
fn one_stuck_operator_is_one_failed_operator_and_its_reason_is_given_once() {
    let place = Place::with(&SHORT.replace("at: 1%", "at: 50%"));
    let (code, summary, log) = place.run("run drill.yaml --simulate stuck-rollback --out out");
    assert!(
        code == 1
            && summary.contains("Stuck       kube-apiserver")
            && summary.lines().count() <= 31,
        "{summary}"
    );
    let junit = place.text("out/junit.xml");
    let cases = |result: &str| {
        junit
            .split("<testcase ")
            .filter(|it| it.starts_with("name=\"Operator upgrade") && it.contains(result))
            .count()
    };
    assert!(cases("<failure") == 1 && cases("<skipped") > 10, "{junit}");
    assert_eq!(
        [&summary, &log].map(|it| it.matches("did not complete").count()),
        [1, 1],
        "{summary}{log}"
    );

    place.write("out/.undelivered", "");
    let (code, again, _) = place.run("run drill.yaml --simulate=stuck-rollback --out out");
    assert!(
        code == 1
            && again.lines().nth(1).unwrap().starts_with("NOTHING WAS RUN NOW")
            && !summary.contains("NOTHING"),
        "{again}"
    );
}

#[test]
fn a_job_keeps_its_flags_and_gets_what_sippy_and_prow_read() {
    let place = Place::with("");
    let (code, summary, log) = place.run(
        "run-upgrade all --to-image registry.example/release:next --options abort-at=98 --timeout 10m --count 1 -f tests.txt --provider {\"type\":\"aws\"} \
         -o e2e.log --junit-dir junit --max-parallel-tests 9 --include-success --simulate --seed 1",
    );
    assert_eq!((code, place.text("e2e.log")), (4, log.clone() + &summary));
    let warned = log.find("98% is not reached before all 33 are updated").unwrap();
    assert!(warned < log.find("requested the upgrade").unwrap() && log.contains("96% or less"));

    let file = |start: &str, end: &str| {
        let mut names = fs::read_dir(place.0.path().join("junit"))
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap());
        place.text(&format!(
            "junit/{}",
            names.find(|it| it.starts_with(start) && it.ends_with(end)).unwrap()
        ))
    };
    let sippy = file("junit_upgrade_", ".xml");
    assert!(
        sippy.contains("<testsuite name=\"Cluster upgrade\"")
            && sippy.contains("[sig-cluster-lifecycle] Cluster completes upgrade")
    );
    assert_eq!(
        (
            sippy.matches("<failure").count(),
            sippy.contains("<error"),
            file("junit_upheaval", "").contains("<error")
        ),
        (2, false, true)
    );
    let timeline: Value = serde_json::from_str(&file("e2e-timelines_spyglass_", ".json")).unwrap();
    let own = timeline["items"].as_array().unwrap().iter().filter(|it| {
        it["source"] == "KubeEvent" && it["locator"]["keys"]["clusterversion"] == "cluster"
    });
    assert_eq!(
        Vec::from_iter(own.map(|it| &it["message"]["reason"])),
        ["UpgradeStarted", "UpgradeRollback", "UpgradeComplete"]
    );
    assert!(
        file("e2e-timelines_spyglass_", ".html").contains("<html")
            && file("backend-disruption_", ".json").contains("kube-api-new-connections")
    );
}

#[test]
fn a_refusal_leaves_a_report_but_never_over_that_of_a_run() {
    let place = Place::with(SHORT);
    assert_eq!(place.run("run drill.yaml --simulate=single-node --out out --junit-dir ci").0, 3);
    let refused = place.report("out");
    assert!(
        refused["verdict"] == "inconclusive"
            && refused["reason"].as_str().unwrap().contains("allowQuorumLoss")
    );
    assert!(place.text("ci/junit_upheaval.xml").contains("The preflight passes"));
    assert_eq!(place.run("run drill.yaml --simulate --out out").0, 0);
    assert_eq!(place.run("run drill.yaml --yes --out out").0, 3);
    assert_eq!(place.report("out")["verdict"], "pass");
}

#[test]
fn the_plan_says_what_may_be_hit_what_is_checked_and_how_long_it_may_take() {
    let place = Place::with(&format!(
        "name: a\n{APP}{HALF_WAY}reboots: {{}}\nrepeat: {{times: 99}}\naudit: no"
    ));
    let (code, plan, error) = place.run("run drill.yaml --simulate --dry-run");
    assert_eq!(code, 0, "{error}");
    for words in [
        "may hit   master-0, master-1, master-2 (reboot)",
        "check     each fault is proven",
        "at worst  ",
        "(56m for each round)",
        "owner  ",
    ] {
        assert!(plan.contains(words), "{words}: {plan}");
    }
    let (code, _, error) = place.run("run drill.yaml --simulate --round 100");
    assert!(code == 2 && error.contains("past the drill's last round, 99"), "{error}");
    place.write("drill.yaml", "name: a\nupgrade:\n  command: [./upgrade]\n");
    let (code, _, error) = place.run("run drill.yaml --simulate");
    assert!(code == 2 && error.contains("run, ") && !error.contains("reboots"), "{error}");
}

#[test]
fn a_chart_with_a_repeated_label_is_read_and_an_insights_archive_is_named_as_skipped() {
    let place = Place::with("name: a\nname: b\n");
    let set = "apiVersion: apps/v1\nkind: DaemonSet\nmetadata:\n  name: a\n  namespace: shop\n  labels: {app: a, app: b}\n\
               spec:\n  updateStrategy: {type: OnDelete}\n  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 1}}\n";
    place.write("chart.yaml", set);
    let (code, found, error) = place.run("audit --from chart.yaml -n shop");
    assert!(code == 1 && found.contains("shop/a"), "{found}{error}");
    assert!(place.run("run drill.yaml --simulate").2.contains("the key `name` is repeated"));
    place.write(
        "insights/config/clusteroperator/etcd.json",
        r#"{"metadata": {"name": "etcd"}, "status": {}}"#,
    );
    let (code, _, error) = place.run("status --from insights");
    assert!(
        code == 2 && error.contains("Insights archive: insights/config/clusteroperator/etcd.json"),
        "{error}"
    );
}

#[test]
fn tokens_are_hidden_and_days_are_short() {
    let said = "denied sha256~Zm9v-_9 and sha256~x, but not sha256~ or @sha256:ab";
    let hidden = "denied [redacted] and [redacted], but not sha256~ or @sha256:ab";
    assert_eq!(upheaval::common::redact::Redacted::new(said), hidden);
    assert_eq!(
        [84, 24, 24 * 400].map(|hours| format_duration(Duration::from_hours(hours))),
        ["3d 12h", "1d", "400d"]
    );
}
