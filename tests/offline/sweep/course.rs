//! The requests that were made, beside those that the drill calls for.

use serde_json::Value;
use sim_controls::{Direction, Moment, Request};
use upheaval::sim::setup::WorkloadSeed;

use super::evidence::{Evidence, Findings, Span, first_clear, items, merged, reported, seconds};

const NEW_IMAGE: &str = "registry.example/app:new";

/// One way up or down, with all the requests that it took.
#[derive(Debug)]
pub struct Leg {
    pub up: bool,
    pub round: usize,
    /// A version, or an image.
    pub goal: String,
    /// From its first request to the next leg's.
    pub span: Span,
    pub sent: f64,
    /// The drill wants this upgrade turned back.
    pub turns_back: bool,
}

impl Leg {
    pub fn is_reached(&self, moment: &Moment) -> bool {
        match &moment.completed {
            Some(release) => *release == self.goal,
            None => moment.converged && moment.versions.values().all(|image| *image == self.goal),
        }
    }
}

impl Evidence<'_> {
    fn version(&self, hop: usize) -> String {
        match (self.case.of_workloads(), hop) {
            (true, 0) => WorkloadSeed::FIRST_IMAGE.to_owned(),
            (true, _) => NEW_IMAGE.to_owned(),
            (false, _) => format!("4.20.{}", hop + 1),
        }
    }

    /// For each leg of a drill that goes well: its round, its hop from 1, and whether it goes up.
    pub fn planned_legs(&self) -> Vec<(usize, usize, bool)> {
        let (drill, hops) = (&self.case.drill, self.case.setup.releases.len());
        let rolls_back = !drill["rollback"]["at"].is_null();
        let rounds = hops * drill["repeat"]["times"].as_u64().unwrap_or(1) as usize;
        let of_round = |round: usize| {
            let hop = round % hops + 1;
            let legs = if !rolls_back {
                1
            } else if hop < hops || self.case.retries() {
                3
            } else {
                2
            };
            (0..legs).map(move |leg| (round + 1, hop, leg != 1))
        };
        (0..rounds).flat_map(of_round).collect()
    }

    /// Each request was made once, and in its turn. Only a way back may come unplanned, and it is the last.
    pub fn legs(&self, found: &mut Findings) -> Vec<Leg> {
        let (plan, requests) = (self.planned_legs(), &self.requests_without_repeated_undos(found));
        let up = |request: &Request| request.direction == Direction::Upgrade;
        let groups: Vec<_> =
            requests.chunk_by(|a, b| up(a) == up(b) && self.case.of_workloads()).collect();
        let mut legs: Vec<Leg> = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            let repeats = |(nth, it): (usize, &Request)| {
                it.direction == Direction::Repeat
                    || group[..nth].iter().any(|earlier| earlier.subject == it.subject)
            };
            found.require("once", !group.iter().enumerate().any(repeats), || {
                format!("repeated: {group:?}")
            });
            let first = &group[0];
            let planned = plan.get(index).filter(|(.., planned_up)| *planned_up == up(first));
            let turned = index.checked_sub(1).and_then(|last| plan.get(last));
            let turned =
                turned.filter(|(.., was_up)| *was_up && !up(first) && index + 1 == groups.len());
            let Some(&(round, hop, _)) = planned.or(turned) else {
                found.require("once", false, || format!("out of turn: {first:?}"));
                break;
            };
            legs.push(Leg {
                up: up(first),
                round,
                goal: self.version(hop - usize::from(!up(first))),
                span: seconds(first.at)
                    ..groups.get(index + 1).map_or(f64::INFINITY, |next| seconds(next[0].at)),
                sent: seconds(first.origin.sent),
                turns_back: plan.get(index + 1).is_some_and(|(.., next_up)| !next_up),
            });
        }
        if let Some(meddled) = self.log.meddled {
            let state = &self.truth.state;
            let kept = format!("{:?} {:?}", state.desired_update, state.images).contains("theirs");
            found.require("once", kept, || {
                format!("the change made at {meddled:.1} was overwritten")
            });
        }
        legs
    }

    pub fn reached(&self, leg: &Leg) -> Option<f64> {
        // Just after the request, the cluster has not yet left where it was.
        let mut moments = self.moments(leg.span.start + 0.001..leg.span.end);
        moments.find(|(_, moment)| leg.is_reached(moment)).map(|(span, _)| span.start)
    }

    /// When the cluster converged after a fault that held until this time. A later fault proves nothing.
    pub fn converged_after(&self, round: &[Leg], held_until: f64) -> Option<f64> {
        let retry = round.get(2).filter(|retry| self.case.retries() && retry.sent <= held_until);
        let last = retry.or(round.get(1)).unwrap_or(&round[0]);
        self.reached(last).filter(|_| !last.turns_back)
    }

    /// From when the drill must have seen that something had moved, until the last thing had.
    fn seen_in_mid_change(&self, leg: &Leg) -> Span {
        let at_goal =
            |moment: &Moment| moment.versions.values().filter(|it| **it == leg.goal).count();
        let moments = || self.moments(leg.span.clone());
        let at_start = moments().next().map_or(0, |(_, moment)| at_goal(moment));
        let first = |holds: &dyn Fn(&Moment) -> bool| {
            moments().find(|(_, moment)| holds(moment)).map_or(leg.span.end, |(span, _)| span.start)
        };
        // Where the drill patches the workloads itself, the request is the first change.
        let is_direct = self.case.of_workloads() && self.case.setup.upgrader.is_none();
        let moved = first(&|moment| is_direct || at_goal(moment) > at_start);
        let done = first(&|moment| at_goal(moment) > 0 && at_goal(moment) == moment.versions.len());
        self.seen_by(moved + self.staleness())..done
    }

    /// Whether all of this time was in mid-change, in a leg that the fault with these keys is meant for.
    pub fn surely_counts(&self, round: &[Leg], keys: &Value, time: Span) -> bool {
        round.iter().zip(["upgrade", "rollback", "retry"]).any(|(leg, name)| {
            let changing = self.seen_in_mid_change(leg);
            keys["during"].as_str().is_none_or(|during| during == name)
                && changing.start < time.start
                && time.end < changing.end
        })
    }

    /// No hold evicts two pods of one workload.
    pub fn check_evictions(&self, legs: &[Leg], found: &mut Findings) {
        for leg in legs {
            let writes =
                self.truth.writes.iter().filter(|write| leg.span.contains(&seconds(write.at)));
            let pods =
                writes.filter_map(|write| write.path.strip_suffix("/eviction")?.rsplit('/').next());
            let pods = std::collections::BTreeSet::from_iter(pods);
            let workloads =
                std::collections::BTreeSet::from_iter(pods.iter().map(|pod| pod.split('-').next()));
            found.require("once", workloads.len() == pods.len(), || format!("evicted {pods:?}"));
            found.count("evictions", pods.len() as u64);
        }
    }

    /// The rollback point of this leg's round, if that is known. It is 0 for a component.
    pub fn percent(&self, leg: &Leg, report: &Value) -> Option<usize> {
        let drawn = items(&report["rounds"]).iter().find(|round| round["number"] == leg.round);
        match self.case.drill["rollback"]["at"].as_str() {
            Some("random") => Some(drawn?["rollback"]["requestedPercent"].as_u64()? as usize),
            Some(percent) => percent.trim_end_matches('%').parse().ok(),
            None => Some(0),
        }
    }

    /// The spans in which the upgrade was at or past its rollback point, if that is known.
    pub fn past_the_point(&self, leg: &Leg, report: &Value) -> Option<Vec<Span>> {
        let at = &self.case.drill["rollback"]["at"];
        let percent = self.percent(leg, report)?;
        let named = |part: &&String| {
            at["operator"].as_str().is_none_or(|name| {
                *part == name || self.case.of_workloads() && part.starts_with(name)
            })
        };
        let total = self.truth.moments.first()?.versions.keys().filter(named).count();
        let met = |moment: &Moment| {
            let updated =
                moment.versions.iter().filter(|(part, it)| named(part) && **it == leg.goal).count();
            match percent {
                100 => leg.is_reached(moment) && !moment.versions.is_empty(),
                0 => updated >= total,
                percent => updated * 100 >= percent * total,
            }
        };
        Some(merged(
            self.moments(leg.span.clone()).filter(|(_, it)| met(it)).map(|(span, _)| span),
            0.0,
        ))
    }

    /// A rollback goes out no sooner than its point, and as soon after it as the API allows.
    pub fn check_rollbacks(&self, legs: &[Leg], report: &Value, found: &mut Findings) {
        let hold = self.case.seconds("/rollback/hold/duration");
        let by_workload = self.case.of_workloads() && self.case.drill["rollback"]["at"].is_object();
        for (index, leg) in legs.iter().enumerate().filter(|(_, leg)| leg.up && leg.turns_back) {
            let Some(past) = self.past_the_point(leg, report) else { continue };
            let sent = legs.get(index + 1).map_or(f64::INFINITY, |next| next.sent);
            if report["verdict"] == "pass" {
                let early = past.first().is_none_or(|span| sent < span.start + hold.unwrap_or(0.0));
                found.require("rollback", !early, || {
                    format!("sent at {sent:.1}, before its point: {past:?}")
                });
            }
            let over = reported(&report["ended"]).min(self.log.meddled.unwrap_or(f64::INFINITY));
            for span in past.iter().filter(|_| !by_workload && hold.is_none()) {
                let due = first_clear(&self.unreadable, span.start, self.reaction());
                found.require("rollback", sent.min(over).min(span.end) <= due, || {
                    format!("due at {:.1}, owed by {due:.1}, and sent at {sent:.1}", span.start)
                });
                let outages = &self.truth.api_outages;
                let in_an_outage =
                    outages.iter().any(|it| super::evidence::span_of(it).contains(&span.start));
                found.count("rollbacks that fell due in an outage", in_an_outage.into());
            }
        }
    }
}
