//! Journals written by hand, so that a report can be held against known facts.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use upheaval::config::{API_PROBE_NEW, API_PROBE_REUSED};
use upheaval::journal::{Release, *};
use upheaval::report;

/// Markup, a way out of every context, terminal escapes and characters that XML forbids.
pub const HOSTILE: &str = "</script><img src=x onerror=\"document.title='broken'\">]]><!-- &amp; \
    \x1b[2J\x1b]0;title\x07\u{9b}31m\0\r\n\u{202e}\u{ffff} last-word";

pub struct Story {
    pub entries: Vec<JournalEntry>,
    pub now: Timestamp,
    round: u64,
}

fn release(version: &str) -> Release {
    Release { version: version.into(), image: format!("example.com/release:{version}") }
}

pub fn operator(name: &str) -> ComponentStatus {
    ComponentStatus {
        name: name.into(),
        counted: true,
        version: Some("4.20.1".into()),
        available: Some(true),
        degraded: Some(false),
        progressing: Some(false),
        ..ComponentStatus::default()
    }
}

pub fn check(kind: CheckId, result: Verdict, message: &str) -> CheckResult {
    CheckResult::new(kind.clone(), &format!("{kind:?}"), result, message)
}

impl Story {
    pub fn new(simulated: Option<&str>) -> Self {
        let now = "2026-01-05T09:00:00Z".parse().unwrap();
        let mut story = Self { entries: Vec::new(), now, round: 0 };
        story.add(Event::RunStarted(Box::new(RunHeader {
            format: FORMAT,
            name: "story".into(),
            seed: 7,
            simulated: simulated.map(Into::into),
            command: "upheaval run story.yaml --seed 7".into(),
            probes: vec![API_PROBE_NEW.into(), API_PROBE_REUSED.into()],
            ..RunHeader::default()
        })));
        story
    }

    pub fn add(&mut self, event: Event) -> &mut Self {
        let seq = self.entries.len() as u64;
        self.entries.push(JournalEntry { seq, at: self.now, round: self.round, event });
        self
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.now += SignedDuration::from_millis((seconds * 1000.0).round() as i64);
        self
    }

    fn request(&mut self, step: LegNumber, rollback: Option<RollbackDetails>) -> &mut Self {
        self.add(Event::Requested(Box::new(RequestAnnotation {
            object_uid: String::new(),
            based_on: String::new(),
            format: FORMAT,
            run: "uid".into(),
            round: self.round,
            step,
            direction: if rollback.is_some() { Direction::Rollback } else { Direction::Upgrade },
            requested_at: self.now,
            from: release("4.20.1"),
            to: release("4.20.2"),
            target_state: <_>::default(),
            generation: None,

            rollback,
            refusal: None,
        })))
    }

    pub fn begin(&mut self, percent: u8, sweep: bool) -> &mut Self {
        self.round += 1;
        self.add(Event::RoundStarted(Box::new(RoundPlan {
            number: self.round,
            from: release("4.20.1"),
            to: release("4.20.2"),
            rollback_at: Some(RollbackTrigger::Percent(percent)),
            sweep,
            ..RoundPlan::default()
        })));
        self.request(LegNumber::UPGRADE, None).add(Event::Accepted { to: release("4.20.2") });
        self.add(Event::Component(operator("etcd"))).add(Event::Component(operator("dns")));
        self.node("master-0", "a", false).progress(0)
    }

    pub fn progress(&mut self, updated: u32) -> &mut Self {
        self.add(Event::Progress(Progress { updated, total: 33 }))
    }

    pub fn node(&mut self, name: &str, boot_id: &str, updating: bool) -> &mut Self {
        let (name, boot_id) = (name.into(), boot_id.into());
        let updater = if updating { "the machine-config operator" } else { "" }.into();
        self.add(Event::Node(NodeState { name, ready: true, updating, updater, boot_id }))
    }

    pub fn roll_back(&mut self, updated: u32) -> &mut Self {
        let (cause, progress) = (RollbackCause::Planned, Some(Progress { updated, total: 33 }));
        self.progress(updated);
        self.request(
            LegNumber::REVERSAL,
            Some(RollbackDetails {
                cause,
                progress,
                after_completion: false,
                failures: Vec::new(),
            }),
        );
        self.check(CheckId::RollbackPoint, Verdict::Pass, "on the point")
    }

    pub fn start_reboot(&mut self, boot_id: &str) -> &mut Self {
        let intent = FaultIntent {
            kind: "reboot".into(),
            node: "master-0".into(),
            mode: "force".into(),
            hits_control_plane: true,
            boot_id: boot_id.into(),
            ..FaultIntent::default()
        };
        self.add(Event::fault("reboot", FaultEvent::Requested(Box::new(intent))))
    }

    pub fn end_reboot(&mut self, outcome: FaultOutcome, boot_id: &str, detail: &str) -> &mut Self {
        let end = FaultEnd {
            leader: None,
            outcome,
            boot_id_after: Some(boot_id.into()),
            detail: detail.into(),
            observer: false,
        };
        self.node("master-0", boot_id, false).add(Event::fault("reboot", FaultEvent::Ended(end)))
    }

    pub fn outage(&mut self, seconds: f64, cause: OutageCause, error: &str) -> &mut Self {
        let probe = API_PROBE_NEW.to_owned();
        self.add(Event::OutageBegan {
            probe: probe.clone(),
            from: self.now,
            error: error.into(),
            observer: false,
        });
        let to = self.wait(seconds).now;
        self.add(Event::OutageEnded { probe, to, cause, otherwise: None })
    }

    pub fn check(&mut self, kind: CheckId, result: Verdict, message: &str) -> &mut Self {
        self.add(Event::Checked(check(kind, result, message)))
    }

    /// A whole round, short of its last check and its end.
    pub fn eventful_round(&mut self) -> &mut Self {
        self.begin(50, false).wait(60.0).start_reboot("a");
        self.outage(
            1.4,
            OutageCause::OurFault { name: "reboot".into(), node: "master-0".into() },
            "connection refused",
        );
        self.wait(88.6).end_reboot(FaultOutcome::Confirmed, "b", "");
        self.outage(3.0, OutageCause::OurSide, "no such host").wait(27.0);
        self.add(Event::Hold { reason: Some("etcd-budget".into()), message: "no budget".into() });
        self.wait(20.0).add(Event::Hold { reason: None, message: String::new() });
        self.add(Event::Component(ComponentStatus { degraded: Some(true), ..operator("etcd") }));
        self.wait(40.0).add(Event::Component(operator("etcd")));
        self.roll_back(17).wait(60.0).progress(30).wait(600.0).progress(0)
    }

    pub fn end_round(&mut self, completed: Verdict) -> &mut Self {
        self.check(CheckId::Completed, completed, "how it ended").add(Event::RoundEnded)
    }

    pub fn end(&mut self) -> Run {
        self.add(Event::RunEnded { check: None }).run()
    }

    pub fn run(&self) -> Run {
        Run::replay(&self.entries)
    }
}

/// A failed run with `HOSTILE` wherever a cluster's words can get to.
pub fn hostile() -> Story {
    let mut story = Story::new(None);
    story.eventful_round().add(Event::Notice { message: HOSTILE.into() });
    story
        .add(Event::Waiting { on: HOSTILE.into() })
        .add(Event::Readability { problem: Some(HOSTILE.into()), denied: false });
    story.add(Event::Hold { reason: Some("etcd-degraded".into()), message: HOSTILE.into() });
    story.wait(5.0).start_reboot(HOSTILE).outage(
        2.0,
        OutageCause::Updating(HOSTILE.into()),
        HOSTILE,
    );
    story.end_reboot(FaultOutcome::NotFired, HOSTILE, HOSTILE).node(HOSTILE, "x", true);
    let stuck = ComponentStatus {
        degraded: Some(true),
        pending: Some(PendingReason::Degraded),
        message: HOSTILE.into(),
        ..operator("etcd")
    };
    story.add(Event::Component(ComponentStatus {
        version: Some(HOSTILE.into()),
        ..operator(HOSTILE)
    }));
    story.add(Event::Component(stuck)).wait(600.0);
    story.check(CheckId::Completed, Verdict::Fail, HOSTILE).add(Event::RoundEnded).end();
    story
}

pub fn file(run: &Run, name: &str) -> String {
    report::render_files(run).into_iter().find(|(file, _)| *file == name).unwrap().1
}

pub fn json(run: &Run, name: &str) -> Value {
    serde_json::from_str(&file(run, name)).unwrap()
}

pub fn assert_inert(text: &str) {
    let steers = |c: &char| c.is_control() && *c != '\n' || ['\u{202e}', '\u{ffff}'].contains(c);
    assert_eq!(text.chars().find(steers), None, "in {text:?}");
}
