//! The files and the text that follow from a journal.

use std::collections::BTreeSet;

use serde_json::json;
use upheaval::journal::{CheckResult, *};
use upheaval::report;

use crate::report_story::*;

fn passing() -> Run {
    Story::new(None).eventful_round().end_round(Verdict::Pass).end()
}

/// The XML of the test case with this name.
fn case(run: &Run, name: &str) -> String {
    let junit = report::junit(run);
    let found =
        junit.split("<testcase ").find(|case| case.starts_with(&format!("name=\"{name}\"")));
    found.unwrap_or_else(|| panic!("no {name} in {junit}")).to_owned()
}

fn without_first_round(story: &mut Story) -> Run {
    Run::replay(&without_rounds(&story.end(), &story.entries, &BTreeSet::from([1])))
}

#[test]
fn report_json_gives_the_rollback_reboots_holds_and_outages() {
    let report = json(&passing(), "report.json");
    let round = &report["rounds"][0];
    let at = |pointer: &str| round.pointer(pointer).unwrap().clone();
    assert_eq!([&report["schema"], &report["seed"], &round["number"]], [1, 7, 1]);
    assert_eq!([&report["simulated"], &report["finished"]], [false, true]);
    assert_eq!([&round["from"], &round["to"]], ["4.20.1", "4.20.2"]);
    let points = ["requested", "actual", "peak"].map(|it| at(&format!("/rollback/{it}Percent")));
    assert_eq!(points, [50.0, 51.5, 90.9]);
    assert_eq!(
        round["reboots"],
        json!([{"node": "master-0", "mode": "force", "requested": "2026-01-05T09:01:00Z",
            "outcome": "confirmed", "bootIdBefore": "a", "bootIdAfter": "b",
            "recoverySeconds": 90.0, "detail": ""}])
    );
    assert_eq!(
        round["outages"][0],
        json!({"probe": "kube-api-new-connections", "from": "2026-01-05T09:01:00Z",
            "to": "2026-01-05T09:01:01.4Z", "seconds": 1.4, "cause": "our reboot of master-0",
            "counted": true, "error": "connection refused"})
    );
    assert_eq!(at("/outages/1/counted"), false);
    assert_eq!(report["totals"]["outageSeconds"]["kube-api-new-connections"], 1.4);
    assert_eq!(at("/holds/0/to"), "2026-01-05T09:03:20Z");
    assert_eq!(at("/operators/1/degradedSeconds"), 40.0);
}

#[test]
fn what_has_not_happened_is_absent_from_report_json() {
    let report = json(&Story::new(None).begin(50, false).start_reboot("a").run(), "report.json");
    assert_eq!(report["finished"], false);
    assert_eq!(report["rounds"][0].get("rollback"), None);
    assert_eq!(report["rounds"][0]["reboots"][0]["node"], "master-0");
    assert_eq!(report["rounds"][0]["reboots"][0].get("outcome"), None);
}

#[test]
fn every_output_gives_the_same_verdict_however_the_run_ends() {
    let round = |result| {
        let mut story = Story::new(None);
        story.eventful_round().end_round(result);
        story
    };
    let unfit =
        |result| Event::RunEnded { check: Some(check(CheckId::FitForRound, result, "unfit")) };
    let then_passing =
        |result| without_first_round(round(result).eventful_round().end_round(Verdict::Pass));
    let endings = [
        ("pass", passing()),
        ("fail", round(Verdict::Fail).end()),
        ("inconclusive", round(Verdict::Inconclusive).end()),
        ("inconclusive", Story::new(None).end()),
        ("interrupted", round(Verdict::Pass).run()),
        ("interrupted", Story::new(None).eventful_round().run()),
        ("interrupted", Run::default()),
        ("fail", round(Verdict::Pass).add(unfit(Verdict::Fail)).run()),
        ("inconclusive", round(Verdict::Pass).add(unfit(Verdict::Inconclusive)).run()),
        ("fail", then_passing(Verdict::Fail)),
        ("inconclusive", then_passing(Verdict::Inconclusive)),
        ("pass", then_passing(Verdict::Pass)),
    ];
    for (verdict, run) in endings {
        let (junit, loud) = (file(&run, "junit.xml"), verdict.to_uppercase());
        assert_eq!(json(&run, "report.json")["verdict"], verdict);
        assert_eq!(junit.contains("<failure"), verdict == "fail", "{junit}");
        assert_eq!(junit.contains("<error"), verdict.starts_with("in"), "{junit}");
        assert!(file(&run, "report.html").contains(&format!("id=\"verdict\">{loud}<")));
        assert!(report::summary(&run, report::Detail::Full).starts_with(&format!("{loud}: ")));
    }
}

#[test]
fn a_lagging_operator_fails_only_in_a_round_that_did_not_converge() {
    let ending = |kind, result| {
        let lagging =
            ComponentStatus { pending: Some(PendingReason::NotReported), ..operator("dns") };
        let vendor = ComponentStatus { name: "vendor".into(), counted: false, ..lagging.clone() };
        let mut story = Story::new(None);
        story.eventful_round().add(Event::Component(lagging)).add(Event::Component(vendor));
        story.check(kind, result, "").add(Event::RoundEnded).end()
    };
    for (kind, result, element) in [
        (CheckId::Completed, Verdict::Fail, "<failure"),
        (CheckId::Settled, Verdict::Fail, "<failure"),
        (CheckId::Accepted, Verdict::Fail, "<skipped"),
        (CheckId::Completed, Verdict::Pass, "<skipped"),
    ] {
        let run = ending(kind, result);
        assert!(case(&run, "Operator upgrade dns").contains(element));
        let etcd = case(&run, "Operator upgrade etcd");
        assert!(etcd.contains("degraded for 40s") && !etcd.contains(element), "{etcd}");
        assert!(!report::junit(&run).contains("vendor"));
    }
}

#[test]
fn the_files_for_openshift_ci_count_only_the_clusters_own_outages() {
    let run = passing();
    let backends = &json(&run, "backend-disruption.json")["BackendDisruptions"];
    let (new, reused) =
        (&backends["kube-api-new-connections"], &backends["kube-api-reused-connections"]);
    assert_eq!([&new["DisruptedDuration"], &new["ConnectionType"]], ["1.4s", "New"]);
    assert_eq!([&reused["DisruptedDuration"], &reused["ConnectionType"]], ["0s", "Reused"]);
    assert_eq!(new["DisruptionMessages"].as_array().unwrap().len(), 1);

    let events = json(&run, "e2e-events.json");
    let items = events["items"].as_array().unwrap();
    assert!(items.is_sorted_by_key(|item| item["from"].as_str()));
    let began: Vec<_> =
        items.iter().filter(|it| it["message"]["reason"] == "DisruptionBegan").collect();
    let [outage] = began[..] else { panic!("{began:?}") };
    assert_eq!([&outage["from"], &outage["to"]], ["2026-01-05T09:01:00Z", "2026-01-05T09:01:01Z"]);
    assert_eq!(
        outage["locator"],
        json!({"type": "Disruption",
            "keys": {"backend-disruption-name": "kube-api-new-connections", "connection": "new"}})
    );
    let types: BTreeSet<_> =
        items.iter().map(|it| it["locator"]["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["ClusterOperator", "ClusterVersion", "Disruption", "Node"].into());
}

#[test]
fn a_new_boot_id_is_ours_the_upgrades_or_unexplained() {
    let mut story = Story::new(None);
    story.eventful_round().node("master-0", "b", true).node("master-0", "c", true);
    story.node("master-0", "c", false).wait(9.0).node("master-0", "", false);
    story.start_reboot("c").end_reboot(FaultOutcome::NotFired, "d", "refused");
    let page = file(&story.run(), "report.html");
    let by = |ids| {
        page.lines().filter(|it| it.starts_with("<tr") && it.contains(ids)).collect::<String>()
    };
    assert!(by("a → b").contains("us, reboot (force)") && !by("a → b").contains("new boot ID"));
    assert!(by("b → c").contains("the upgrade"));
    assert!(by("c → d").contains("unexplained"));
}

#[test]
fn unobserved_time_is_marked_and_is_nobodys_spell() {
    let mut story = Story::new(None);
    story
        .begin(50, false)
        .add(Event::Component(ComponentStatus { degraded: Some(true), ..operator("dns") }));
    let unobserved_since = story.wait(10.0).now;
    story.wait(300.0).add(Event::Resumed { unobserved_since, from_checkpoint: true });
    let run = story.wait(5.0).end_round(Verdict::Pass).end();
    let report = json(&run, "report.json");
    let gap = json!({"from": "2026-01-05T09:00:10Z", "to": "2026-01-05T09:05:10Z"});
    assert_eq!(report["unobserved"], json!([gap]));
    assert_eq!(report["rounds"][0]["operators"][0]["degradedSeconds"], 15.0);
    assert!(
        report::summary(&run, report::Detail::Full)
            .contains("Unobserved  5m from 2026-01-05T09:00:10Z")
    );
    assert!(file(&run, "report.html").contains("[\"unobserved\",10000,310000,"));
}

#[test]
fn the_summary_of_a_sweep_says_from_where_the_cluster_came_back() {
    let mut story = Story::new(None);
    for (percent, result) in [(3, Verdict::Pass), (6, Verdict::Fail), (9, Verdict::Pass)] {
        story.begin(percent, true).roll_back(u32::from(percent) / 3).end_round(result);
    }
    let run = without_first_round(&mut story);
    let summary = report::summary(&run, report::Detail::Full);
    assert!(summary.contains("Came back   3%, 9%\n  Did not     6%\n"), "{summary}");
    assert!(summary.contains("Round 2, 4.20.1 to 4.20.2: fail"), "{summary}");
    let totals = &json(&run, "report.json")["totals"];
    assert_eq!([&totals["prunedRounds"], &totals["rounds"]["pass"]], [1, 2]);
    assert_eq!(totals["sweep"][1], json!({"percent": 6, "cameBack": 0, "didNot": 1, "missed": 0}));
}

#[test]
fn a_long_soak_keeps_timelines_for_its_failure_and_its_latest_rounds() {
    let mut story = Story::new(None);
    for number in 1..=100 {
        story.eventful_round().end_round(if number == 2 { Verdict::Fail } else { Verdict::Pass });
    }
    let page = file(&story.end(), "report.html");
    let has_timeline = |number: &u32| page.contains(&format!("<section data-round=\"{number}\""));
    let detailed: Vec<_> = (1..=100).filter(has_timeline).collect();
    assert_eq!(detailed, [2].into_iter().chain(82..=100).collect::<Vec<_>>());
    assert!(page.contains("<body data-round=\"2\"") && page.contains("<td>Round 1<"));
}

#[test]
fn every_output_says_whether_the_run_was_simulated() {
    for scenario in [Some("healthy"), None] {
        let run = Story::new(scenario).eventful_round().end_round(Verdict::Pass).end();
        let texts = [
            ("summary", report::summary(&run, report::Detail::Full)),
            ("markdown", report::markdown(&run)),
            ("live", report::live_status_lines(&run, run.last_entry).concat()),
        ];
        for (name, text) in report::render_files(&run).into_iter().chain(texts) {
            let says = text.contains("\"simulated\": true") || text.contains("(simulated)");
            assert_eq!(says, scenario.is_some(), "{name}");
        }
    }
}

#[test]
fn a_hostile_message_stays_plain_text_in_every_file_and_on_the_terminal() {
    let story = hostile();
    let mut run = Run::default();
    for entry in &story.entries {
        run.apply(entry);
        for line in report::live_status_lines(&run, run.last_entry)
            .into_iter()
            .chain([report::log_line(entry, &run).1])
        {
            assert_inert(&line);
            assert!(!line.is_empty() && !line.contains('\n'), "{entry:?}");
        }
    }
    let compared = report::comparison_table(&[(HOSTILE.into(), run.clone())]);
    let texts =
        [("summary", report::summary(&run, report::Detail::Full)), ("comparison", compared)];
    for (name, text) in report::render_files(&run).into_iter().chain(texts) {
        assert_inert(&text);
        // A schedule has no messages.
        assert_eq!(text.contains("last-word"), name != report::SCHEDULE_FILE, "{name}");
        if name.ends_with("ml") {
            assert!(["<img", "]]>", "<!--"].iter().all(|raw| !text.contains(raw)), "{name}");
        }
    }
    assert_eq!(json(&run, "report.json")["reason"], HOSTILE);
}

#[test]
fn markdown_keeps_a_clusters_words_from_becoming_markup_or_mentions() {
    let mut story = Story::new(None);
    let words = "@ops see #12 | <b>[x](https://a.example) `c`\n# d";
    let check = CheckResult::new(CheckId::Completed, "completes", Verdict::Fail, words);
    let run = story.begin(50, false).add(Event::Checked(check)).add(Event::RoundEnded).end();
    let escaped = r"\@<!-- -->ops see \#<!-- -->12 \| \<b\>\[x\](https:<!-- -->//a.example) \`c\`";
    for text in [report::markdown(&run), report::markdown_of_runs(&[("east".into(), run.clone())])]
    {
        assert!(text.contains(escaped) && !text.contains("\n# d"), "{text}");
    }
}

#[test]
fn every_report_of_a_failure_names_its_check_its_moment_the_nearest_fault_and_the_evidence() {
    let mut story = Story::new(None);
    let files = vec!["evidence/round-1/pods.yaml".into(), "evidence/round-1/failure.txt".into()];
    story.eventful_round().add(Event::EvidenceKept { files });
    let run = story.end_round(Verdict::Fail).end();
    let summary = report::summary(&run, report::Detail::Brief);
    let page = file(&run, "report.html");
    let header = page.split_once("<header").unwrap().1.split_once("</header>").unwrap().0;
    for text in [&summary, &report::markdown(&run), header] {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        let check = run.rounds[0].deciding_check().unwrap().kind.id();
        for part in [
            &check,
            "into round 1, in the rollback",
            "ur reboot of master-",
            "had ended",
            "evidence/round-1/failure.txt",
        ] {
            assert!(text.contains(part), "{part} in {text}");
        }
    }
}

#[test]
fn times_at_the_ends_of_the_calendar_break_no_report() {
    let mut story = hostile();
    for (index, entry) in story.entries.iter_mut().enumerate() {
        entry.at = [jiff::Timestamp::MAX, jiff::Timestamp::MIN, entry.at][index % 3];
    }
    let run = story.run();
    assert!(
        report::render_files(&run)
            .iter()
            .all(|(_, text)| ["kube-api", "etcd", "faults:"].iter().any(|it| text.contains(it)))
    );
    assert!(report::summary(&run, report::Detail::Full).starts_with("FAIL"));
}

#[test]
fn the_progress_display_shows_the_fault_in_flight_or_else_the_hold() {
    let mut story = Story::new(None);
    story.begin(50, false).progress(11).add(Event::Waiting { on: "etcd".into() });
    story.add(Event::Hold { reason: Some("paused".into()), message: "the drill is paused".into() });
    assert_eq!(
        report::live_status_lines(&story.run(), story.run().last_entry)[1..],
        [
            "[#######-----------------] 11 of 33 updated (33.3%), rollback at 50%",
            "waiting for etcd",
            "faults on hold: the drill is paused"
        ]
    );
    let run = story.start_reboot("a").run();
    let lines =
        report::live_status_lines(&run, run.last_entry + jiff::SignedDuration::from_secs(7));
    assert_eq!(lines.last().unwrap(), "rebooting master-0 (force), 7s ago");
}

#[test]
fn a_failure_opens_with_what_is_stuck_why_and_since_when() {
    let lagging = |name| ComponentStatus {
        pending: Some(PendingReason::Behind(vec!["operator".into()])),
        ..operator(name)
    };
    let stuck =
        ComponentStatus { degraded: Some(true), message: "no quorum".into(), ..lagging("etcd") };
    let reason = format!("the rollback did not complete: {stuck}; {}", lagging("dns"));
    let mut story = Story::new(None);
    story.eventful_round().add(Event::Component(stuck)).add(Event::Component(lagging("dns")));
    let check = CheckResult {
        headline: Some("the rollback did not complete".to_owned()),
        ..CheckResult::new(CheckId::Completed, "completes", Verdict::Fail, reason)
    };
    story.wait(600.0).add(Event::Checked(check)).add(Event::RoundEnded);
    assert_eq!(
        report::summary(&story.end(), report::Detail::Full).lines().take(4).collect::<Vec<_>>(),
        [
            "FAIL: story, seed 7, after 25m",
            "The rollback did not complete",
            "  Stuck       etcd has been degraded since 2026-01-05T09:15:00Z (10m): no quorum",
            "              not done yet: dns",
        ]
    );
}
