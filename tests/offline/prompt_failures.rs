//! When a drill stops waiting, and whether its message keeps the cause.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use upheaval::common::cause::error_lines;
use upheaval::journal::{Phase, RepeatedError, Verdict};

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

const TRACK: &str = "track: [{kind: Deployment, namespace: default}]";
const LIMITS: &str = "timeout: 2m, settle: 1m";
const CHECKS: &str = "checks: [{kind: consistency}, {kind: restored, namespaces: [default]}]\n";
const FOR_GOOD: Duration = Duration::from_hours(100);

#[tokio::test(start_paused = true)]
async fn an_api_that_never_returns_ends_the_process_after_three_timeouts_in_any_phase() {
    let workloads =
        "workloads: [{kind: Deployment, namespace: shop, name: api, images: {api: 'api:2'}}]";
    let command = format!("command: {{run: [up], undo: [down]}}, {TRACK}");
    let helm = "helm: {release: shop, namespace: default, chart: shop}";
    for (target, has_undo) in [(workloads, false), (&command, true), (helm, true)] {
        for (phase, silent) in
            [(Phase::Upgrading, false), (Phase::RollingBack, true), (Phase::Settling, false)]
        {
            let bench =
                Bench::new(&format!("upgrade: {{{target}, {LIMITS}}}\n{HALF_WAY}{CHECKS}")).await;
            let process = bench.start(&Memory::default());
            process.until(|run| run.phase() == phase).await;
            bench.sim.outage(FOR_GOOD, silent);
            let began = Instant::now();
            let run = process.run().await;
            let reason = run.verdict_reason();
            assert_eq!(run.verdict(), Verdict::Fail, "{target} {phase:?}: {reason}");
            let all = format!("{:?}", run.rounds[0].checks);
            assert!(
                all.contains("has not answered") && all.contains("What last happened"),
                "{all}"
            );
            // An undo that has yet to run may be what brings the API back.
            let waits = if has_undo && phase == Phase::Upgrading { 2 } else { 1 };
            let took = began.elapsed();
            assert!(took < seconds(waits * 360 + 90), "{target} {phase:?}: {took:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn faults_alone_give_the_api_up_once_the_fault_in_flight_has_had_its_time() {
    let fault =
        "{kind: freeze, process: etcd, duration: 20s, delay: 0s, max: 1, recoveryTimeout: 1m}";
    let bench = Bench::new(&format!("duration: 8h\nfaults: [{fault}]\n")).await;
    let process = bench.start(&Memory::default());
    process.until(|run| run.current_round().is_some_and(|round| !round.faults.is_empty())).await;
    bench.sim.outage(FOR_GOOD, false);
    let began = Instant::now();
    let run = process.run().await;
    assert_ended(&run, Verdict::Fail, "has not answered");
    assert!((seconds(170)..seconds(240)).contains(&began.elapsed()), "{:?}", began.elapsed());
}

fn repeated(messages: &[&str]) -> RepeatedError {
    let add = |earlier, message: &&str| {
        Some(RepeatedError::after(earlier, message, Timestamp::UNIX_EPOCH))
    };
    messages.iter().fold(None, add).unwrap()
}

#[test]
fn an_error_is_final_only_if_it_repeats_unchanged_and_does_not_sound_passing() {
    let is_final = |messages: &[&str]| repeated(messages).is_final(seconds(30));
    assert!(is_final(&["10:00:01 a && b", "10:00:03.5 b && a", "10:00:07 a && b"]));
    assert!(!is_final(&["denied"; 2]));
    assert!(!is_final(&["3 pods are left", "2 pods are left", "1 pods are left"]));
    assert!(!repeated(&["denied"; 9]).is_final(seconds(10)));
    for passing in [
        "failed calling webhook: no endpoints available",
        "unable to create new content in namespace shop because it is being terminated",
        "ssh: connect to host master-1 port 22: No route to host",
        "The connection to the server master-1:6443 was refused",
        "persistentvolumeclaims \"data\" is forbidden: exceeded quota: storage",
    ] {
        assert!(!is_final(&[passing; 5]), "{passing}");
        assert!(repeated(&[passing; 5]).is_final(seconds(300)), "{passing}");
    }
}

#[test]
fn the_cause_is_kept_wherever_it_is_in_a_long_error() {
    let dump = "Name:\"é\", Ports:[]core.Port{{80}}, ".repeat(200);
    let words = "and so on ".repeat(200);
    for output in [
        format!("Error: cannot patch: Invalid value: core.Pod{{{dump}}}: field is immutable"),
        format!("level=WARN msg=\"{words}\"\nError: cannot patch: field is immutable: {{{dump}}}"),
        format!("Error: cannot patch: {{{{{dump}}}: field is immutable"),
        format!("Error: cannot patch: \"map[{dump}]\": field is immutable && {{{dump}}}"),
        format!("Error: cannot patch: field is immutable\n{}", "  key: value\n".repeat(50)),
        format!("Error: cannot patch: {{{dump}}}],\"A\":{{{dump}}}}}: field is immutable"),
        format!("Error: cannot patch: {{{dump}\"Token\":[redacted] field is immutable"),
        format!("Error: cannot patch: {words}field is immutable {words}"),
    ] {
        let shown = error_lines(&output);
        assert!(
            shown.starts_with("Error: cannot patch") && shown.contains("field is immutable"),
            "{shown}"
        );
        assert!(shown.len() < 1000, "{shown}");
    }
}
