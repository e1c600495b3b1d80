//! The history of a soak, what is told of it, and the comparison with a baseline.

use serde_json::Value;
use sim_controls::Sim;
use upheaval::cli::simulation;
use upheaval::journal::checkpoint;
use upheaval::journal::{RoundSummary, Run, Verdict};
use upheaval::report::{BaselineComparison, BaselineResult, summary, webhook_bodies};
use upheaval::sim::setup::Scenario;

use crate::harness::{Bench, Memory, drill};
use crate::report_story::Story;
use crate::shorthand::*;

const SOAK: &str = "reboots: {delay: 0s, max: 1}\nrepeat: {times: 7, keep: 2}\n";

fn numbers(report: &Value) -> Vec<u64> {
    report["history"].as_array().unwrap().iter().map(|it| it["number"].as_u64().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn every_round_keeps_a_small_true_row_which_the_checkpoint_does_not_carry() {
    let (bench, folder) = (Bench::new(&[APP, HALF_WAY, SOAK].concat()).await, Memory::default());
    let process = bench.start(&folder);
    process.until(|run| run.totals().rounds_ended() == 5 && settling(run)).await;
    let (stored, _) = checkpoint::read(&admin(&bench.sim)).await.unwrap().unwrap();
    assert_eq!(stored.run().round_summaries(), []);
    drop(process);
    bench.start(&folder).run().await;

    let (report, truth) = (folder.report(), bench.sim.truth());
    assert_eq!((numbers(&report), report.get("historyNote")), (Vec::from_iter(1..=7), None));
    for (row, legs) in report["history"].as_array().unwrap().iter().zip(truth.requests.chunks(2)) {
        let upgrade = legs[1].at.duration_since(legs[0].at).as_secs_f64();
        assert!((row["upgradeSeconds"].as_f64().unwrap() - upgrade).abs() < 0.2, "{row}");
        assert!(
            row["faults"] == 1
                && row["rollbackSeconds"].is_f64()
                && row["rollbackPercent"].as_f64() >= Some(50.0),
            "{row}"
        );
    }
    let text = folder.text("report.json").unwrap();
    assert!(text.split_once("\"history\"").unwrap().1.len() < 7 * 300);
}

#[tokio::test(start_paused = true)]
async fn after_a_resume_from_the_checkpoint_the_history_begins_there_and_says_so() {
    let bench = Bench::new(&[APP, HALF_WAY, SOAK].concat()).await;
    let [first, second] = [(); 2].map(|()| Memory::default());
    for (folder, ended) in [(&first, 3), (&second, 5)] {
        let process = bench.start(folder);
        process.until(|run| run.totals().rounds_ended() == ended && settling(run)).await;
        process.stop.request("SIGTERM");
        process.run().await;
    }
    assert_eq!(numbers(&second.report()), [4, 5]);
    let note = "The history begins at round 4 and lacks 3 rounds";
    assert!(
        ["report.json", "report.html"].iter().all(|it| second.text(it).unwrap().contains(note))
    );

    let run = bench.start(&first).run().await;
    assert_eq!(numbers(&first.report()), [1, 2, 3, 6, 7]);
    assert!(summary(&run, upheaval::report::Detail::Brief).contains("lacks 2 rounds"));
    let metrics = upheaval::report::metrics::encode(Some(Run::clone(&run))).unwrap();
    for series in [
        "upgrade_seconds_count 7",
        "rollback_seconds_count 7",
        r#"checks_total{id="settled",result="pass"} 7"#,
    ] {
        assert!(metrics.contains(&format!("\nupheaval_{series}")), "{series} in {metrics}");
    }
}

#[test]
fn a_webhook_gets_the_events_that_it_asks_for_with_the_cluster_the_reason_and_the_report() {
    let mut story = Story::new(None);
    story
        .begin(50, false)
        .end_round(Verdict::Pass)
        .begin(50, false)
        .roll_back(17)
        .end_round(Verdict::Fail)
        .end();
    let posted = |keys: &str| {
        let drill = drill(&format!(
            "{QUICK}{HALF_WAY}repeat: {{times: 2}}\nnotify: [{{urlFrom: HOOK, {keys}}}]"
        ));
        let mut run = Run::default();
        let bodies = story.entries.iter().flat_map(|entry| {
            run.apply(entry);
            webhook_bodies(
                &drill.notify[0],
                &drill,
                &run,
                entry,
                "it ended",
                "host:/out/report.html",
            )
        });
        Vec::from_iter(bodies)
    };
    let events = |keys| {
        Vec::from_iter(posted(keys).iter().map(|it| it["event"].as_str().unwrap().to_owned()))
            .join(" ")
    };
    assert_eq!(events(""), "start round rollback round verdict");
    assert_eq!(events("on: [failure, verdict]"), "failure verdict");
    let (failure, run) = (posted("on: failure").remove(0), story.run());
    assert_eq!(
        [&failure["reason"], &failure["server"], &failure["report"]],
        [&run.verdict_reason(), &run.header.server, "host:/out/report.html"]
    );
    let slack = posted("on: failure, format: slack").remove(0)["text"].to_string();
    assert!(
        [&run.verdict_reason(), &run.header.cluster_id, "host:/out/report.html"]
            .iter()
            .all(|it| slack.contains(it)),
        "{slack}"
    );
}

fn rows(recoveries: impl IntoIterator<Item = u32>) -> Vec<RoundSummary> {
    let row = |seconds| RoundSummary {
        number: 1,
        verdict: Verdict::Pass,
        rollback_percent: None,
        upgrade_seconds: None,
        rollback_seconds: None,
        recovery_seconds: Some(f64::from(seconds)),
        outage_seconds: 0.0,
        faults: 1,
    };
    recoveries.into_iter().map(row).collect()
}

#[test]
fn a_regression_is_significant_large_and_for_the_worse() {
    use BaselineResult::*;
    let failing = Vec::from_iter(
        rows(100..120).into_iter().map(|it| RoundSummary { verdict: Verdict::Fail, ..it }),
    );
    for (baseline, run, expected) in [
        (rows(100..120), rows(150..170), Regression),
        (rows(100..120), failing, Regression),
        (rows([60; 19].into_iter().chain([600])), rows([90; 20]), Regression),
        (rows(150..170), rows(100..120), NoRegression),
        (rows([100; 20]), rows([100; 20]), NoRegression),
        (rows([100; 999]), rows([105; 999]), NoRegression),
        (rows(100..120), rows((100..119).chain([9000])), NoRegression),
        (rows(100..120), rows([900; 7]), TooFewRounds),
        (rows([]), rows([]), TooFewRounds),
    ] {
        let comparison = BaselineComparison::from_histories(&baseline, &run);
        assert_eq!(comparison.result, expected, "{}", comparison.text());
    }
    // U is 82 against an expected 50. With six ties of two, its variance is 174.21.
    let json: Value = serde_json::from_str(
        &BaselineComparison::from_histories(&rows(1..=10), &rows(5..=14)).json(),
    )
    .unwrap();
    assert_eq!(json["measures"][0]["score"], 2.39);
}

#[test]
fn the_exit_code_says_failed_or_too_few_rounds_and_never_passes_either() {
    use Verdict::{Fail, Inconclusive, Pass};
    let place = crate::place::Place::with("");
    let write = |folder: &str, verdicts: &[Verdict], has_ended: bool| {
        let mut story = Story::new(None);
        for verdict in verdicts {
            story.begin(50, false).end_round(*verdict);
        }
        if has_ended {
            story.end();
        }
        let lines = story.entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n");
        place.write(&format!("{folder}/journal.jsonl"), &String::from_iter(lines));
    };
    let good = vec![Pass; 20];
    let flaky = [&[Pass, Fail][..], &[Pass; 18]].concat();
    let stopped = [&[Pass; 15][..], &[Fail]].concat();
    for (baseline, run, has_ended, code) in [
        (&good, &good, true, 0),
        (&good, &vec![Fail], true, 1),
        (&good, &vec![Fail], false, 1),
        (&vec![Fail], &vec![Fail], true, 1),
        (&good, &stopped, true, 1),
        (&good, &flaky, true, 1),
        (&flaky, &stopped, true, 1),
        (&flaky, &flaky, true, 0),
        (&good, &vec![Pass; 7], true, 4),
        (&vec![Pass; 7], &good, true, 4),
        (&good, &vec![], false, 4),
        (&good, &vec![Inconclusive; 20], true, 4),
    ] {
        write("old", baseline, true);
        write("new", run, has_ended);
        let (exit, text, _) = place.run("report new --baseline old");
        assert_eq!(exit, code, "{baseline:?} then {run:?}: {text}");
    }
}

async fn twenty_rounds(scenario: Scenario, seed: u64) -> Vec<RoundSummary> {
    let reboots =
        "reboots: {mode: mixed, delay: 0s..5s, cooldown: 0s, max: 4}\nrepeat: {times: 20}";
    let drill = drill(&[&APP.replace("3m", "1h"), "rollback: {at: 100%}\n", reboots].concat());
    let mut setup = simulation::setup_for_drill(&drill, scenario, seed);
    (setup.pace, setup.pod_start) = (0.1, 100.0..200.0);
    let bench = Bench::on(drill, Sim::start_unrecorded(setup).await);
    bench.start_with(&Memory::default(), |it| it.drawn_seed = seed).run().await.round_summaries()
}

#[tokio::test(start_paused = true)]
#[ignore = "takes minutes"]
async fn slow_a_recovery_that_is_half_as_slow_again_is_caught_and_unchanged_runs_are_not_flagged() {
    let (mut unchanged, mut caught) = (Vec::new(), 0);
    for seed in 0..101 {
        unchanged.push(twenty_rounds(Scenario::Healthy, seed).await);
    }
    let flagged = unchanged.windows(2).filter(|it| {
        BaselineComparison::from_histories(&it[0], &it[1]).result != BaselineResult::NoRegression
    });
    let flagged = flagged.count();
    for (seed, baseline) in (1000..1020).zip(&unchanged) {
        let comparison = BaselineComparison::from_histories(
            baseline,
            &twenty_rounds(Scenario::SlowRecovery, seed).await,
        );
        caught += usize::from(
            comparison.text().lines().next().unwrap().contains("recoverySeconds")
                && comparison.result == BaselineResult::Regression,
        );
    }
    println!("{flagged} of 100 unchanged pairs flagged, and {caught} of 20 slower runs caught");
    assert!(flagged <= 5 && caught == 20);
}
