//! Whether a rollback really turned the upgrade back near its point, and did so with no help.

use serde_json::Value;
use sim_controls::Moment;

use super::course::Leg;
use super::evidence::{Evidence, Span, items, merged, overlap, reported, seconds};
use super::incidents::Blow;
use super::verdict::{FAIL, Grounds, INCONCLUSIVE};

fn updated(moment: &Moment, upgrade: &Leg) -> usize {
    moment.versions.values().filter(|version| **version == upgrade.goal).count()
}

impl Evidence<'_> {
    pub fn weigh_the_way_back(&self, legs: &[Leg], report: &Value, grounds: &mut Grounds) {
        for pair in legs.windows(2).filter(|pair| pair[0].up && !pair[1].up) {
            let (upgrade, rollback) = (&pair[0], &pair[1]);
            if upgrade.turns_back && self.percent(upgrade, report) != Some(100) {
                self.weigh_the_lateness(upgrade, rollback.sent, report, grounds);
                self.weigh_the_turn(upgrade, rollback, grounds);
            }
            if self.case.setup.upgrader.is_some() {
                let span = rollback.sent..rollback.span.end.min(reported(&report["ended"]));
                self.weigh_the_help(span, grounds);
            }
        }
    }

    fn total(&self) -> usize {
        self.truth.moments.first().map_or(0, |first| first.versions.len())
    }

    fn weigh_the_lateness(&self, upgrade: &Leg, sent: f64, report: &Value, grounds: &mut Grounds) {
        let past = self.past_the_point(upgrade, report).unwrap_or_default();
        let Some((percent, crossed)) = self.percent(upgrade, report).zip(past.first()) else {
            return;
        };
        let counts = |span: Span| self.moments(span).map(|(_, moment)| updated(moment, upgrade));
        let total = self.total();
        let is_late = |count: usize, step: usize| count.saturating_sub(step) * 4 > total;
        // The request may rest on any state that a process could still have taken for the present.
        let known = sent - self.reaction() - self.staleness()..sent;

        let step = counts(crossed.start..crossed.start + self.reaction()).max().unwrap_or(0);
        let of_a_workload = percent == 0 && self.case.of_workloads();
        let certain = !self.case.noisy()
            && !of_a_workload
            && past.len() == 1
            && counts(known.clone()).min().is_some_and(|fewest| is_late(fewest, step));

        // Nobody knows at which step a component was done, if that was not watched.
        // The record of a patch does not tell the next process.
        let tells = self.case.drill["upgrade"]["patch"].is_null();
        let needed = upgrade.span.start..if tells { sent } else { sent + self.reaction() };
        let unwatched =
            self.case.noisy() || self.unreadable.iter().any(|span| overlap(span, &needed));
        let least_step = match percent {
            0 if unwatched => 0,
            0 => counts(crossed.start - 0.001..crossed.start).min().unwrap_or(0),
            percent => (percent * total).div_ceil(100),
        };
        let most = counts(known).max().unwrap_or(0);
        let possible = is_late(most, least_step) || least_step < total && most >= total;
        grounds.add(INCONCLUSIVE, "the rollback went out late", certain, possible);
    }

    fn weigh_the_turn(&self, upgrade: &Leg, rollback: &Leg, grounds: &mut Grounds) {
        // With `workloads` the request is itself the turn.
        let is_tracked = self.case.setup.upgrader.is_some();
        let mut since = self.moments(rollback.sent - self.reaction()..rollback.span.end);
        let ran_on = (is_tracked || !self.case.of_workloads())
            && since.any(|(_, moment)| updated(moment, upgrade) >= self.total());
        grounds.add(
            INCONCLUSIVE,
            "the upgrade completed before the rollback took effect",
            false,
            ran_on,
        );

        let resumes = self.reigns.iter().any(|reign| reign.start >= rollback.sent + 59.0);
        let jumps = self.case.incidents.iter().any(|(_, blow)| matches!(blow, Blow::MoveClock(_)));
        let watched =
            self.seen_by(rollback.sent) <= rollback.sent + self.reaction() && !self.case.noisy();
        let unseen = is_tracked && (resumes && !watched || jumps);
        grounds.add(INCONCLUSIVE, "nobody saw the rollback take hold", false, unseen);
    }

    fn weigh_the_help(&self, rollback: Span, grounds: &mut Grounds) {
        let sets = self.case.setup.workloads.iter().filter(|seed| seed.kind == "StatefulSet");
        let pods = sets.flat_map(|set| (0..set.replicas).map(move |n| format!("{}-{n}", set.name)));
        let deletes_pods =
            items(&self.case.drill["faults"]).iter().any(|fault| fault["kind"] == "delete-pod");
        let timeout = self.case.seconds("/upgrade/timeout").unwrap();
        for pod in pods {
            let deleted = self.truth.writes.iter().any(|write| {
                write.verb == "delete"
                    && write.path.ends_with(&format!("/pods/{pod}"))
                    && rollback.contains(&seconds(write.at))
            });
            // Help is recorded first, and the pod may recover before it is given.
            let moments = self.moments(rollback.clone());
            let unready = moments.filter(|(_, moment)| !moment.versions.contains_key(&pod));
            let blocked = merged(unready.map(|(span, _)| span), 0.0).iter().any(|span| {
                span.end - span.start >= (timeout / 4.0).min(30.0) - 1.0
                    || span.end >= rollback.start + timeout / 2.0
            });
            grounds.add(FAIL, "the rollback needed help", deleted && !deletes_pods, blocked);
        }
    }
}
