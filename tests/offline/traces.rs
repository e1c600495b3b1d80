//! Recordings of the real version operator, fed to the product's rules.

use std::time::Duration;
use std::{env, fs};

use jiff::Timestamp;
use serde_json::{Value, json};
use upheaval::cluster::effect::Write;
use upheaval::cluster::snapshot::Snapshot;
use upheaval::common::time::after;
use upheaval::drill::step::{Step, StepInputs};
use upheaval::drill::{Drill, observe, rounds};
use upheaval::journal::{
    CheckId, Direction, Event, JournalEntry, REQUEST_ANNOTATION, Round, Run, RunHeader, Verdict,
};
use upheaval::platforms::openshift::{CLUSTER_OPERATORS, CLUSTER_VERSION};

const OLD: &str = "registry.example/release@sha256:c4988c3b6cd2b68a3c9ef82152fe2cd2b8594f445ae6fd87430f11c1849be92c";
const NEW: &str = "registry.example/release@sha256:36a138e3d72c8194e1c233d62af638989da4c46612be07843a712a5604698c5a";

/// Plays the supervisor. The recorder wrote no annotation, so the product's latest one is put on each
/// recorded ClusterVersion from the moment that the recorder sent its own request.
struct Replay {
    drill: Drill,
    run: Run,
    snapshot: Snapshot,
    start: Timestamp,
    now: Timestamp,
    annotation: Option<Value>,
    /// Hands out resource versions that rise across recordings.
    lines: u64,
    /// Each `desiredUpdate` that the product wanted sent when the recorder sent one, and the recorder's.
    requests: Vec<(Value, Value)>,
    /// When the product first wanted to send what is still unsent.
    wanted: Option<(f64, Value)>,
}

impl Replay {
    fn new(settings: &str) -> Self {
        let drill = crate::harness::parse(&format!("name: trace\naudit: off\n{settings}")).unwrap();
        let mut replay = Self {
            drill,
            run: Run::default(),
            snapshot: Snapshot::default(),
            start: Timestamp::UNIX_EPOCH,
            now: Timestamp::UNIX_EPOCH,
            annotation: None,
            lines: 0,
            requests: Vec::new(),
            wanted: None,
        };
        replay.record([Event::RunStarted(Box::new(RunHeader {
            uid: "run".into(),
            ..RunHeader::default()
        }))]);
        replay
    }

    fn record(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| {
            self.run.apply(&JournalEntry { seq: 0, at: self.now, round: 0, event })
        });
    }

    fn round(&self) -> &Round {
        self.run.rounds.last().unwrap()
    }

    fn play(mut self, name: &str) -> Self {
        let data = env::var("UPHEAVAL_TEST_DATA").expect("UPHEAVAL_TEST_DATA is not set");
        self.start = self.now;
        // A recording opens with what an earlier one left, which is no part of a round under way.
        let opening = usize::from(!self.run.rounds.is_empty());
        for line in
            fs::read_to_string(format!("{data}/traces/{name}.jsonl")).unwrap().lines().skip(opening)
        {
            let line: Value = serde_json::from_str(line).unwrap();
            self.now = after(self.start, Duration::from_secs_f64(line["t"].as_f64().unwrap()));
            match line.get("request") {
                Some(recorded) => {
                    let (_, body) = self.wanted.take().expect("the product wanted no request here");
                    self.requests.push((body["spec"]["desiredUpdate"].clone(), recorded.clone()));
                    self.annotation =
                        Some(body["metadata"]["annotations"][REQUEST_ANNOTATION].clone());
                }
                None => {
                    self.load(&line);
                    self.think();
                }
            }
        }
        self
    }

    fn load(&mut self, line: &Value) {
        self.lines += 1;
        let (mut version, position) = (line["clusterVersion"].clone(), self.lines.to_string());
        version["metadata"]["resourceVersion"] = position.as_str().into();
        if let Some(annotation) = &self.annotation {
            version["metadata"]["annotations"] = json!({REQUEST_ANNOTATION: annotation});
        }
        let operators = line["operatorVersions"].as_object().unwrap().iter().map(|(name, version)| {
            let conditions = json!([{"type": "Available", "status": "True"}, {"type": "Degraded", "status": "False"}]);
            let status = json!({"versions": [{"name": "operator", "version": version}], "conditions": conditions});
            CLUSTER_OPERATORS.parse(&json!({"metadata": {"name": name}, "status": status}).to_string()).unwrap()
        });
        self.snapshot.replace(&CLUSTER_OPERATORS, operators.collect(), &position);
        self.snapshot.replace(
            &CLUSTER_VERSION,
            vec![CLUSTER_VERSION.parse(&version.to_string()).unwrap()],
            &position,
        );
        // Each line came from an unbroken watch. It is loaded as a list, which would mean a gap.
        self.snapshot.missed.clear();
    }

    fn think(&mut self) {
        self.snapshot.verified_at = Some(self.now);
        if self.run.rounds.is_empty() {
            let plan = rounds::plan_round(&self.drill, &self.snapshot, &self.run, 1);
            self.record([Event::RoundStarted(Box::new(plan))]);
        }
        while self.run.current_round().is_some() {
            self.record(observe::unrecorded_request_event(
                &self.drill,
                &self.run,
                &self.snapshot,
                self.now,
            ));
            let status = self.drill.target.as_ref().unwrap().status(
                &self.drill,
                &self.snapshot,
                self.round(),
            );
            self.record(observe::round_change_events(
                &self.drill,
                &self.run,
                self.round(),
                &self.snapshot,
                &status,
                &<_>::default(),
            ));
            let Self { drill, run, snapshot, now, .. } = &*self;
            let round = self.round();
            match (StepInputs {
                drill,
                run,
                round,
                snapshot,
                status: &status,
                blocked: None,
                now: *now,
            })
            .next_step()
            {
                Step::Record(events) => self.record(events),
                Step::BeginChecks => {
                    self.record([Event::ChecksBegan { baselines: <_>::default() }])
                }
                Step::EndChecks => self.record([Event::ChecksEnded]),
                Step::Begin(Write::Patch { body, .. })
                | Step::Reverse(Write::Patch { body, .. }) => {
                    let since =
                        self.wanted.take().map_or(
                            self.now.duration_since(self.start).as_secs_f64(),
                            |(since, _)| since,
                        );
                    self.wanted = Some((since, body));
                    return;
                }
                _ => return,
            }
        }
    }

    fn wait(mut self, seconds: u64) -> Self {
        self.now = after(self.now, Duration::from_secs(seconds));
        self.think();
        self
    }

    /// Of a withdrawal that the product wants to send: when, why, and what it puts back.
    fn withdrawal(&self) -> (f64, String, &Value) {
        let (since, body) = self.wanted.as_ref().expect("no request is wanted");
        let request: Value = serde_json::from_str(
            body["metadata"]["annotations"][REQUEST_ANNOTATION].as_str().unwrap(),
        )
        .unwrap();
        assert_eq!(request["direction"], "withdrawal");
        (*since, request["refusal"].as_str().unwrap().to_owned(), &body["spec"]["desiredUpdate"])
    }

    fn seconds_to(&self, milestone: Option<Timestamp>) -> f64 {
        milestone.unwrap().duration_since(self.start).as_secs_f64()
    }

    fn rolled_back(self) -> Self {
        let (ours, recorded) = self.requests.last().unwrap();
        assert_eq!(ours, recorded, "the rollback goes by image, with every key");
        let settled = self.wait(300);
        assert_eq!(
            settled.round().last_request_leg().unwrap().request.direction,
            Direction::Rollback
        );
        assert_eq!(settled.round().verdict(), Verdict::Pass, "{:#?}", settled.round().checks);
        settled
    }
}

fn forced(rollback: &str) -> Replay {
    Replay::new(&format!("upgrade: {{to: '{NEW}', force: true}}\n{rollback}"))
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn an_upgrade_is_reached_when_history_completes_and_not_when_the_last_operator_does() {
    let replay = forced("").play("upgrade");
    let leg = replay.round().last_request_leg().unwrap();
    assert_eq!((replay.seconds_to(leg.accepted()), replay.seconds_to(leg.reached())), (0.3, 45.5));
    assert_eq!(replay.requests[0].0, replay.requests[0].1);
    assert_eq!(replay.wait(300).round().verdict(), Verdict::Pass);
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn a_rollback_in_mid_upgrade_ignores_a_leftover_refusal_and_peaks_after_its_request() {
    let replay = forced("rollback: {at: 50%}").play("rollback-mid-upgrade").rolled_back();
    let (leg, facts) = replay.round().rollback().unwrap();
    assert_eq!(
        (facts.progress.unwrap().percent(), replay.round().peak_progress().unwrap().percent()),
        (50.0, 70.0)
    );
    assert_eq!(replay.seconds_to(leg.reached()), 50.0);
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn a_rollback_at_the_first_operator_is_not_reached_while_the_count_moves_both_ways() {
    for at in ["1%", "{operator: config-operator}"] {
        let replay = forced(&format!("rollback: {{at: {at}}}"))
            .play("rollback-at-first-operator")
            .rolled_back();
        let (leg, facts) = replay.round().rollback().unwrap();
        assert_eq!(
            (facts.progress.unwrap().updated, replay.round().peak_progress().unwrap().updated),
            (1, 3)
        );
        assert_eq!(replay.seconds_to(leg.reached()), 23.2);
    }
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn a_rollback_after_completion_waits_for_the_completed_entry() {
    let upgraded = forced("rollback: {at: 100%}").play("upgrade");
    assert_eq!(upgraded.wanted.as_ref().unwrap().0, 45.5);
    let replay = upgraded.play("rollback-after-completion").rolled_back();
    assert_eq!(replay.seconds_to(replay.round().last_request_leg().unwrap().reached()), 45.8);
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn a_rollback_by_version_only_is_never_taken_as_accepted_though_the_generation_catches_up() {
    let replay =
        forced("rollback: {at: 100%}").play("upgrade").play("ignored-version-only-rollback");
    assert_eq!(replay.requests[1].0["image"], OLD);
    assert_eq!(replay.round().last_request_leg().unwrap().accepted(), None);
    let replay = replay.wait(600);
    assert!(replay.wanted.is_none(), "a rollback is never withdrawn");
    assert!(
        replay
            .round()
            .check(&CheckId::Accepted)
            .unwrap()
            .message
            .contains("did not accept the rollback")
    );
    assert_eq!(replay.round().verdict(), Verdict::Fail);
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn an_unverified_release_is_refused_at_once_and_withdrawn() {
    let replay = Replay::new(&format!("upgrade: {{to: '{NEW}'}}")).play("refused-unverified");
    let (since, why, restored) = replay.withdrawal();
    assert!(why.ends_with("The update cannot be verified: verification is not possible"), "{why}");
    assert_eq!((since, restored), (0.1, &Value::Null));
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn a_version_mismatch_is_ours_and_the_leftover_about_the_same_image_is_not() {
    let replay = forced("").play("refused-version-mismatch");
    let (since, why, restored) = replay.withdrawal();
    assert!(why.contains("does not match the expected upstream version 4.20.9"), "{why}");
    assert_eq!(
        (since, restored),
        (0.4, &json!({"architecture": "", "version": "", "image": NEW, "force": false}))
    );
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn an_unknown_version_is_invalid_and_the_leftover_about_another_is_not_ours() {
    let replay = Replay::new("upgrade: {to: 4.20.7}").play("invalid-unknown-version");
    let (since, why, restored) = replay.withdrawal();
    assert!(why.ends_with("when image is empty the update must be an available update"), "{why}");
    assert_eq!((since, &restored["version"]), (0.3, &json!("4.20.9")));
}
