//! Whole drills under faults that a seed picks, judged by the simulated world's own truth.

mod bite;
mod case;
mod checks;
mod conductor;
mod course;
mod dice;
mod evidence;
mod faults;
mod incidents;
mod outages;
mod safety;
mod tracked;
mod verdict;
mod way_back;

use std::ops::Range;
use std::time::Duration;

use sim_controls::{Sim, Truth, Write};
use upheaval::journal::storage;

use self::case::Case;
use self::conductor::{Conductor, Tampering};
use self::evidence::{Evidence, Findings, Log, is_ours, items};
use crate::harness::Bench;

/// Long enough for a write that the network held up to arrive, and for its pod to fire.
const AFTERMATH: Duration = Duration::from_secs(90);

fn play(case: &Case, tampering: Tampering) -> (Truth, Log) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let drill = crate::harness::parse(&case.drill.to_string())
            .unwrap_or_else(|error| panic!("{error}"));
        let bench = Bench::on(drill, Sim::start(case.setup.clone()).await);
        if case.pins_images {
            bench.sim.pin_images();
        }
        if case.loss.is_some() {
            checks::plant_objects(&bench.sim).await;
        }
        let log = Conductor::play(case, &bench, tampering).await;
        tokio::time::sleep(AFTERMATH.max(Duration::from_secs(300).mul_f64(case.setup.pace))).await;
        assert_eq!(bench.sim.refused_writes(), [""; 0], "the simulator is at fault in {case:?}");
        (bench.sim.truth(), log)
    })
}

fn judge(case: &Case, truth: &Truth, log: &Log) -> Findings {
    let (evidence, mut found) = (Evidence::new(case, truth, log), Findings::default());
    evidence.check_safety(&mut found);
    let legs = evidence.legs(&mut found);
    evidence.check_evictions(&legs, &mut found);
    found.count("drills with a hold", case.drill["rollback"]["hold"].is_object().into());
    found.count("drills with a retry", case.retries().into());
    for report in &log.reports {
        evidence.check_verdict(&legs, report, &mut found);
        let agree = report["verdict"] == log.reports[0]["verdict"];
        found.require("verdict", agree, || "the standby gave another".to_owned());
    }
    // A standby that never took over has the verdict, and no rounds.
    if let Some(report) = log.reports.iter().max_by_key(|it| items(&it["rounds"]).len()) {
        evidence.check_reboots(report, &mut found);
        evidence.check_faults(report, &mut found);
        evidence.check_rollbacks(&legs, report, &mut found);
        evidence.check_outages(report, &mut found);
        evidence.check_alarms(report, &mut found);
        evidence.check_loss(report, &mut found);
    }
    let unfit = evidence.reigns.is_empty() && !truth.state.nodes_down.is_empty();
    let gone = truth.quorum_losses.last().is_some_and(|loss| loss.to.is_none());
    let ended = log.reports.len() == 1 + usize::from(case.standby);
    let cannot_fire = case.has_a_fault_that_cannot_fire() && truth.requests.is_empty();
    found.count("drills refused for a fault that cannot fire", (cannot_fire && !ended).into());
    found.require("end", ended || unfit || gone || cannot_fire, || {
        format!("no verdict: {:?}", log.refusals.last())
    });

    let verdict = log.reports.first().and_then(|it| it["verdict"].as_str()).unwrap_or("refused");
    found.count(format!("verdict {verdict}"), 1);
    let mut targets = ["to", "workloads", "helm", "patch", "command"].into_iter();
    found.count(
        format!("drills by {}", targets.find(|it| !case.drill["upgrade"][it].is_null()).unwrap()),
        1,
    );
    found.count("reboots", truth.reboots.iter().filter(|it| is_ours(it.cause)).count() as u64);
    found.count("mishaps", truth.mishaps.len() as u64);
    found.count("restarts", log.restarts);
    found.count("restarts without the folder", log.folders_lost);
    found.count("exits with 2 or 3, tried again", log.refusals.len() as u64);
    found
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("UPHEAVAL_SWEEP") else { return 0..4 };
    let range =
        text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range
        .filter(|range| !range.is_empty())
        .expect("UPHEAVAL_SWEEP must be FROM..TO, such as 0..200")
}

/// All that there is to know about one seed.
fn narrate(case: &Case, truth: &Truth, log: &Log) {
    println!("the case, for tests/samples/sweep-cases.jsonl:\n{}", serde_json::json!(case));
    println!("{:?}, at the end: {:?}", truth.mishaps, truth.state);
    let Log { lives, refusals, isolations, disk_troubles, .. } = log;

    println!("{lives:?}\n{refusals:?}\ncut off: {isolations:?}\nno disk: {disk_troubles:?}");
    let requests = truth.requests.iter().map(|it| (it.at, format!("{it:?}")));
    let orders = truth.reboot_requests.iter().map(|it| (it.at, format!("{it:?}")));
    let reboots = truth.reboots.iter().map(|it| (it.began, format!("{it:?}")));
    let faults = truth.faults.iter().map(|it| (it.began, format!("{it:?}")));
    let outages = truth.api_outages.iter().map(|it| (it.from, format!("{it:?}")));
    let writes = truth.writes.iter().map(|Write { at, origin, verb, path, .. }| {
        (
            *at,
            format!("{}: {verb} {path}, sent at {:.2}", origin.by, evidence::seconds(origin.sent)),
        )
    });
    let entries = log.journals.iter().enumerate().flat_map(|(slot, journal)| {
        let entries = storage::parse(journal.as_bytes()).unwrap().into_iter();
        entries.map(move |it| (it.at, format!("folder {slot}: {:?}", it.event)))
    });
    let changes = truth.moments.chunk_by(|a, b| a.converged == b.converged);
    let changes = changes.map(|it| (it[0].at, format!("converged: {}", it[0].converged)));
    let mut lines: Vec<_> = requests
        .chain(changes)
        .chain(orders)
        .chain(reboots)
        .chain(faults)
        .chain(outages)
        .chain(writes)
        .chain(entries)
        .collect();
    lines.sort_by(|a, b| evidence::seconds(a.0).total_cmp(&evidence::seconds(b.0)));
    for (at, line) in lines {
        println!("{:8.2} {line}", evidence::seconds(at));
    }
}

#[test]
fn every_seed_keeps_every_rule() {
    let (mut total, mut failed) = (Findings::default(), Vec::new());
    for seed in seeds() {
        let case = Case::of(seed);
        let played = std::panic::catch_unwind(|| play(&case, &|_, _| ()));
        let mut found = Findings::default();
        found.require("panic", played.is_ok(), || "see above".to_owned());
        if let Ok((truth, log)) = &played {
            found = judge(&case, truth, log);
            if seeds().count() == 1 {
                narrate(&case, truth, log);
            }
        }
        for (rule, detail) in &found.violations {
            println!("seed {seed} breaks the rule `{rule}`: {detail}");
        }
        if (seed + 1) % 500 == 0 {
            println!("up to seed {seed}, {} failed", failed.len());
        }
        failed.extend(found.violations.first().map(|_| seed));
        found.counts.into_iter().for_each(|(what, count)| total.count(what, count));
    }
    println!("seeds {:?}", seeds());
    for (what, count) in &total.counts {
        println!("{count:>8}  {what}");
    }
    if let Some(seed) = failed.first() {
        let replay =
            format!("UPHEAVAL_SWEEP={seed}..{} cargo test --test offline every_seed", seed + 1);
        panic!(
            "{} seeds failed: {failed:?}\nTo replay the first, with its story: {replay}",
            failed.len()
        );
    }
}

/// Each once found a fault. They are stored whole, since what a seed stands for changes with the sweep.
#[test]
#[ignore = "needs a release build"]
fn cases_that_found_faults_keep_every_rule() {
    for line in include_str!("../../samples/sweep-cases.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let (truth, log) = play(&case, &|_, _| ());
        assert_eq!(judge(&case, &truth, &log).violations, [], "{line}");
    }
}

#[test]
fn a_seed_repeats_its_history() {
    let case =
        (0..).map(Case::of).find(|it| it.of_workloads() && it.noisy() && it.standby).unwrap();
    let [first, second] = [(); 2].map(|()| play(&case, &|_, _| ()));
    assert!(
        first.0 == second.0 && first.1.reports == second.1.reports && !first.1.reports.is_empty()
    );
}
