//! The checks that can only be made once a round is over.

use std::time::Duration;

use super::{Situation, Step};
use crate::{
    config::{AuditMode, Probe},
    drill::{
        state::{Cause, CheckKind, Event, History, PodMix, RollbackCause, Trigger, Verdict},
        time::{between, human},
    },
};

type Finding = (CheckKind, Verdict, String);

impl Situation<'_> {
    pub(super) fn conclude(&self) -> Step {
        let round = self.round;
        if round.reboot_in_flight().is_some() {
            return Step::Wait(None);
        }
        let settled = round.leg().is_some_and(|leg| leg.settled.is_some());
        let audited = self.drill.audit == AuditMode::Off || self.snapshot.version().is_none();
        if settled && !audited && round.check(&CheckKind::Audit).is_none() {
            return Step::Audit;
        }
        let mut findings = Vec::new();
        if self.run.aborted {
            findings.push((
                CheckKind::NotAborted,
                Verdict::Inconclusive,
                "the drill was aborted".to_owned(),
            ));
        }
        // A round whose upgrade never began has one thing to say, and has said it.
        if round.legs.iter().any(|leg| leg.accepted.is_some()) {
            findings.extend(self.rollback_point());
            findings.extend(self.reboots());
            findings.extend(self.timely());
            findings.extend(self.drill.probes.iter().filter_map(|probe| self.budget(probe)));
            findings.extend(
                round.pod_mixes.iter().map(|(workload, mixes)| self.recreate(workload, mixes)),
            );
        }
        let checks =
            findings.into_iter().map(|(kind, result, message)| self.check(kind, result, message));
        Step::Record(checks.chain([Event::RoundEnded]).collect())
    }

    fn rollback_point(&self) -> Option<Finding> {
        let trigger = self.round.plan.rollback_at.as_ref()?;
        let point = match trigger {
            Trigger::Percent(percent) => format!("at {percent}%"),
            Trigger::Component(name) => format!("once {name} was updated"),
        };
        let missed =
            |why: &str| (Verdict::Inconclusive, format!("the rollback was due {point}, but {why}"));
        let (result, message) = match self.round.rollback().map(|(_, facts)| facts) {
            None => missed("it was never requested"),
            Some(facts) => match facts.cause {
                RollbackCause::Failure => missed("a failure brought it on first"),
                RollbackCause::Budget => missed("an exceeded budget brought it on first"),
                RollbackCause::Abort => missed("an abort brought it on first"),
                RollbackCause::Planned
                    if facts.after_completion && *trigger != Trigger::Percent(100) =>
                {
                    missed("the upgrade had completed before it could be requested")
                }
                RollbackCause::Planned => {
                    let actual = facts
                        .progress
                        .map(|it| format!(" with {} of {} updated", it.updated, it.total));
                    (
                        Verdict::Pass,
                        format!("due {point}, and requested{}", actual.unwrap_or_default()),
                    )
                }
            },
        };
        Some((CheckKind::RollbackPoint, result, message))
    }

    fn reboots(&self) -> Vec<Finding> {
        let Some(settings) = &self.drill.reboots else { return Vec::new() };
        let round = self.round;
        let Some(last_confirmed) = round.reboots.iter().rfind(|it| it.is_confirmed()) else {
            let why = match (
                round.reboots.last().and_then(|reboot| reboot.end.as_ref()),
                round.holds.last(),
            ) {
                (Some(end), _) => end.value.detail.clone(),
                (None, Some(hold)) => format!("the last hold was: {}", hold.message),
                (None, None) if settings.during.is_empty() => {
                    "the target was reached before `delay` ran out".to_owned()
                }
                (None, None) => {
                    "none of `during` was seen updating for as long as `delay`".to_owned()
                }
            };
            return vec![(
                CheckKind::RebootsProven,
                Verdict::Inconclusive,
                format!("no reboot was proven: {why}"),
            )];
        };
        let proven = match round
            .reboots
            .iter()
            .filter(|it| it.is_confirmed() && it.in_upgrade)
            .count()
        {
            0 => (
                CheckKind::RebootsProven,
                Verdict::Inconclusive,
                format!(
                    "no reboot was proven in mid-upgrade: {} was not seen to go down before the last \
                     leg had converged",
                    last_confirmed.intent.node
                ),
            ),
            proven => (
                CheckKind::RebootsProven,
                Verdict::Pass,
                format!(
                    "{proven} of {} were seen in mid-upgrade, and proven by a Ready node with a new boot ID",
                    round.reboots.len()
                ),
            ),
        };
        let slowest = match round.reboots.iter().filter_map(|reboot| reboot.recovery()).max() {
            Some(slowest) => format!("the slowest took {}", human(slowest)),
            None => "they came back, and nobody saw how soon".to_owned(),
        };
        let returned =
            round.lost_node().is_none().then_some((CheckKind::NodesReturn, Verdict::Pass, slowest));
        [proven].into_iter().chain(returned).collect()
    }

    fn timely(&self) -> Option<Finding> {
        let expected = self.drill.upgrade.expect_within?;
        let legs = &self.round.legs;
        let superseded = legs.iter().skip(1).map(|leg| leg.mark.requested_at).chain([self.now]);
        // One that was seen done only after the expected time was judged then.
        let spans = legs.iter().zip(superseded).filter_map(|(leg, next)| {
            let took = self.run.elapsed(leg.mark.requested_at, leg.reached.unwrap_or(next));
            (leg.reached.is_none() || took <= expected).then_some(took)
        });
        let longest = spans.max()?;
        let result = if longest > expected { Verdict::Fail } else { Verdict::Pass };
        let message = format!(
            "the slowest direction took {}; {} was expected at most",
            human(longest),
            human(expected)
        );
        Some((CheckKind::Timely, result, message))
    }

    fn unobserved(&self) -> Duration {
        self.round
            .gaps
            .iter()
            .map(|gap| between(gap.from, gap.to))
            .fold(Duration::ZERO, Duration::saturating_add)
    }

    fn budget(&self, probe: &Probe) -> Option<Finding> {
        let (budget, down) = (probe.budget?, self.round.downtime(&probe.name, self.now));
        let blind = self
            .round
            .outages
            .iter()
            .filter(|it| it.probe == probe.name && it.cause == Cause::Observer);
        let unobserved = blind
            .map(|it| between(it.from, it.to.unwrap_or(self.now)))
            .fold(self.unobserved(), Duration::saturating_add);
        let measured = format!(
            "{} was down for {} in all, with a budget of {}",
            probe.name,
            human(down),
            human(budget)
        );
        let (result, message) = if down > budget {
            (Verdict::Fail, measured)
        } else if down.saturating_add(unobserved) > budget {
            (
                Verdict::Inconclusive,
                format!("{measured}, but nobody observed {} of the round", human(unobserved)),
            )
        } else {
            (Verdict::Pass, measured)
        };
        Some((CheckKind::Budget(probe.name.clone()), result, message))
    }

    fn recreate(&self, workload: &str, mixes: &History<PodMix>) -> Finding {
        let kind = CheckKind::Recreate(workload.to_owned());
        if let Some(both) = mixes.iter().find(|mix| mix.value.original && mix.value.updated) {
            return (
                kind,
                Verdict::Fail,
                format!("old and new pods of {workload} ran together at {}", both.at),
            );
        }
        // A watched switch passes through a moment with no pod. A round begins with only old ones.
        let (mut old, mut new) = (true, false);
        for mix in mixes {
            if old && mix.value.updated || new && mix.value.original {
                let message = format!("nobody saw the pods of {workload} switch before {}", mix.at);
                return (kind, Verdict::Inconclusive, message);
            }
            (old, new) = (mix.value.original, mix.value.updated);
        }
        let longest = |wanted: fn(&PodMix) -> bool| {
            let starts = mixes.iter().enumerate().filter(|(_, mix)| wanted(&mix.value));
            let spans = starts.map(|(index, start)| {
                let end = mixes.iter().skip(index).find(|mix| !wanted(&mix.value));
                self.run.observed(start.at, end.map_or(self.now, |end| end.at))
            });
            spans.max().unwrap_or_default().as_secs_f64()
        };
        let (empty, unready) =
            (longest(|mix| !mix.original && !mix.updated), longest(|mix| !mix.any_ready));
        let mut message = format!(
            "the longest gap was {empty:.1}s with no pod, and {unready:.1}s with none ready"
        );
        if !self.unobserved().is_zero() {
            message
                .push_str(&format!("; nobody observed {} of the round", human(self.unobserved())));
        }
        (kind, Verdict::Pass, message)
    }
}
