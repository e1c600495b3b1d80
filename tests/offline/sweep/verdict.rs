//! The verdicts that what really happened allows.

use serde_json::Value;
use sim_controls::{Mishap, Moment, Reboot};
use upheaval::sim::hooks::RebootCause;
use upheaval::sim::setup::WorkloadSeed;

use super::case::{API_PROBES, Doom};
use super::course::Leg;
use super::evidence::{
    Evidence, Findings, Span, downtime, first_clear, is_ours, items, merged, overlap, reported,
    seconds, span_of, until,
};
use super::safety::NODE_GRACE;

const VERDICTS: [&str; 3] = ["pass", "inconclusive", "fail"];
pub const INCONCLUSIVE: usize = 1;
pub const FAIL: usize = 2;
/// For this long after an outage, what a watch brings may have happened during it.
const NEWS_MAY_BE_OLD: f64 = 15.0;

/// What speaks for each verdict other than a pass.
#[derive(Debug, Default)]
pub struct Grounds {
    /// The verdict is at least this bad.
    certain: Vec<(usize, &'static str)>,
    /// It is too close to call, or turns on what was seen.
    possible: Vec<(usize, &'static str)>,
}

impl Grounds {
    pub fn add(&mut self, verdict: usize, why: &'static str, certain: bool, possible: bool) {
        self.certain.extend(certain.then_some((verdict, why)));
        self.possible.extend((certain || possible).then_some((verdict, why)));
    }
}

impl Evidence<'_> {
    pub fn check_verdict(&self, legs: &[Leg], report: &Value, found: &mut Findings) {
        let (mut grounds, ended) = (Grounds::default(), reported(&report["ended"]));
        self.weigh_the_end(legs, ended, &mut grounds);
        self.weigh_the_final_truth(legs, ended, &mut grounds);
        self.weigh_the_time(legs, ended, &mut grounds);
        self.weigh_the_reboots(legs, report, &mut grounds);
        self.weigh_the_rollbacks(legs, &mut grounds);
        self.weigh_the_way_back(legs, report, &mut grounds);
        let (certain, possible) = self.lacks_a_proof(legs, report);
        grounds.add(
            INCONCLUSIVE,
            "a listed fault was not proven in mid-upgrade",
            certain,
            possible,
        );
        grounds.add(
            FAIL,
            "what a fault hit was away at its time limit",
            false,
            self.was_away_at_a_faults_limit(report),
        );
        self.weigh_the_budget(legs, report, &mut grounds);
        let verdict = VERDICTS.iter().position(|it| report["verdict"] == *it).unwrap();
        let reason = &report["reason"];
        found.require(
            "verdict",
            grounds.certain.iter().all(|(least, _)| verdict >= *least),
            || format!("{} ({reason}) in spite of {:?}", VERDICTS[verdict], grounds.certain),
        );
        let founded = verdict == 0 || grounds.possible.iter().any(|(it, _)| *it == verdict);
        found.require("verdict", founded, || {
            format!("{} ({reason}), with only {:?}", VERDICTS[verdict], grounds.possible)
        });
    }

    fn weigh_the_end(&self, legs: &[Leg], ended: f64, grounds: &mut Grounds) {
        let (doom, log) = (self.case.doom, self.log);
        let settle = self.case.seconds("/upgrade/settle").unwrap();
        let settled = legs.last().is_none_or(|leg| {
            let moments = self.moments(leg.span.start..ended);
            let healthy = moments.filter(|(_, it)| it.converged && leg.is_reached(it));
            merged(healthy.map(|(span, _)| span).chain(self.scaling(leg, ended)), 0.0)
                .iter()
                .any(|it| it.end - it.start >= settle - 0.1)
        });
        // A failure must have a cause of its own, so this one is not among the possible.
        grounds
            .certain
            .extend((!settled).then_some((FAIL, "the cluster never settled at its goal")));
        let whole = legs.len() == self.planned_legs().len();
        grounds.certain.extend((!whole).then_some((INCONCLUSIVE, "not every leg was made")));
        grounds.add(FAIL, "the target cannot be fetched", false, doom == Some(Doom::Refused));
        let stuck = doom == Some(Doom::StuckRollback) && legs.iter().any(|leg| !leg.up);
        grounds.add(FAIL, "there is no way back", false, stuck);
        let dead = self.truth.reboots.iter().any(|it| it.up.is_none() && seconds(it.began) < ended);
        grounds.add(FAIL, "a node is dead", false, dead);
        let meddled = log.meddled.unwrap_or(f64::INFINITY);
        grounds.add(
            FAIL,
            "someone changed the target",
            self.seen_by(meddled) < ended,
            meddled < ended,
        );
        grounds.add(
            INCONCLUSIVE,
            "the program was cut short",
            false,
            self.may_have_cut_a_program_short(),
        );
        grounds.add(INCONCLUSIVE, "a check could not look", false, self.may_have_blinded_a_check());
        grounds.add(FAIL, "something was lost", false, self.has_planted_loss());
        let aborted = log.aborted.unwrap_or(f64::INFINITY);
        grounds.add(INCONCLUSIVE, "an abort", self.seen_by(aborted) < ended, aborted < ended);
        grounds.add(
            FAIL,
            "a controller gave up",
            false,
            self.moments(0.0..ended).any(|(_, it)| it.gave_up),
        );
        let limits =
            ["/upgrade/poolTimeout", "/upgrade/settleTimeout"].map(|it| self.case.seconds(it));
        let waited =
            legs.iter().filter_map(|leg| Some(leg.span.end.min(ended) - self.reached(leg)?));
        let limit = limits.into_iter().flatten().fold(1800.0, f64::min);
        let long = waited.fold(0.0, f64::max) >= limit;
        let leaves_no_time = |it: Span| it.end.min(ended) - it.start + 2.0 * settle >= limit;
        let api_was_away = self.truth.api_outages.iter().map(span_of).any(leaves_no_time);
        grounds.add(
            FAIL,
            "the API was away for the time to settle in",
            false,
            long && api_was_away,
        );
        grounds.add(FAIL, "pools or health took too long", false, long && !settled);
    }

    /// On the way to a new size that it does reach, with no fewer pods available than before or after.
    fn scaling(&self, leg: &Leg, ended: f64) -> Vec<Span> {
        let Some((at, Mishap::Scale(_, 1..))) = self.truth.mishaps.first() else { return vec![] };
        let mut converged = self.truth.moments.iter().filter(|it| it.converged);
        let (Some(before), Some(after)) = (converged.next(), converged.find(|it| it.at >= *at))
        else {
            return vec![];
        };
        let pods = |moment: &Moment, of: &WorkloadSeed| {
            moment.versions.keys().filter(|it| it.starts_with(&format!("{}-", of.name))).count()
        };
        let serves = |now: &Moment| {
            let enough = |it| pods(now, it) >= pods(before, it).min(pods(after, it));
            now.versions.values().all(|image| *image == leg.goal)
                && self.case.setup.workloads.iter().all(enough)
        };
        let moments = self.moments(seconds(*at)..seconds(after.at).min(ended));
        moments.filter(|(_, it)| serves(it)).map(|(span, _)| span).collect()
    }

    /// What was broken in the drill, and is broken still when all is over, has not come back.
    fn weigh_the_final_truth(&self, legs: &[Leg], ended: f64, grounds: &mut Grounds) {
        // A drill goes on to its end also when its upgrade was recorded and never reached the cluster.
        let began = legs.first().map_or(f64::INFINITY, |first| first.span.start);
        for flaw in &self.truth.state.flaws {
            let intact =
                self.moments(0.0..f64::INFINITY).filter(|(_, it)| !it.flaws.contains(flaw));
            let since = intact.last().map_or(0.0, |(span, _)| span.end);
            let shown = self.seen_by(since + self.crash_hides_for() + self.staleness());
            // An abort may end a drill before anything is judged.
            let judged = began < since && shown < ended && self.log.aborted.is_none();
            grounds.add(FAIL, "something has not come back", judged, since < ended + 0.001);
        }
        let recreates = self.case.setup.workloads.iter().any(|it| it.strategy == "Recreate");
        let unseen = legs.iter().any(|leg| {
            let switch =
                leg.sent - self.reaction()..self.reached(leg).unwrap_or(leg.span.end).min(ended);
            self.case.noisy()
                || self.unreadable.iter().any(|unreadable| overlap(unreadable, &switch))
        });
        grounds.add(INCONCLUSIVE, "a Recreate switch went unseen", false, recreates && unseen);
    }

    fn weigh_the_time(&self, legs: &[Leg], ended: f64, grounds: &mut Grounds) {
        let limits = ["/upgrade/timeout", "/upgrade/expectWithin"].map(|it| self.case.seconds(it));
        for (limit, leg) in
            limits.into_iter().flatten().flat_map(|it| legs.iter().map(move |leg| (it, leg)))
        {
            let done = self.reached(leg).unwrap_or(leg.span.end.min(ended));
            let limit = leg.sent + limit;
            // A ClusterVersion says when it completed, to the second. A workload does not, and a
            // reboot can unsettle it again.
            let doubt = if self.case.of_workloads() { NEWS_MAY_BE_OLD } else { 0.0 };
            let late = done > first_clear(&self.unreadable, limit, self.reaction() + doubt);
            let again = self.case.of_workloads()
                && self
                    .moments(done..self.seen_by(limit).min(leg.span.end).min(ended))
                    .any(|(span, it)| span.end >= limit && !it.converged)
                && self.seen_by(done)
                    > self
                        .moments(done..ended)
                        .find(|(_, it)| !it.converged)
                        .map_or(ended, |(span, _)| span.start);
            grounds.add(FAIL, "a leg was slow", late, done > limit - 1.0 || again);
            let unseen = self.case.of_workloads() && self.seen_by(done) > limit;
            grounds.add(INCONCLUSIVE, "nobody saw when a leg was done", false, unseen);
            grounds.certain.extend(
                (done > limit + 1.0 && done < leg.span.end.min(ended))
                    .then_some((INCONCLUSIVE, "a leg was done late")),
            );
        }
    }

    fn weigh_the_reboots(&self, legs: &[Leg], report: &Value, grounds: &mut Grounds) {
        let ended = reported(&report["ended"]);
        let Some(timeout) = self.case.seconds("/reboots/recoveryTimeout") else { return };
        let reboots = &self.truth.reboots;
        for round in legs.chunk_by(|a, b| a.round == b.round) {
            // A reboot at 0% comes before the round's first request.
            let keys = &self.case.drill["reboots"];
            let first = round[0].span.start;
            let goes_first = keys["at"] == "0%" && keys["during"] == "upgrade";
            let requests = self.truth.reboot_requests.iter().map(|request| seconds(request.at));
            let began = requests.rev().find(|at| goes_first && *at < first).unwrap_or(first);
            let span = began..round[round.len() - 1].span.end.min(ended);
            // An upgrade's program may be let go a moment after a reboot's command, as both await the checkpoint.
            let is_within = |it: &Reboot| {
                span.contains(&seconds(it.began))
                    || is_ours(it.cause) && span.contains(&until(it.down))
            };
            let within = || reboots.iter().filter(|it| is_within(it));
            // A crash just before the round shows no sooner than a reboot of ours would.
            let mut touching = reboots.iter().filter(|it| {
                is_within(it)
                    || it.cause == RebootCause::Accident && downtime(it).contains(&span.start)
            });
            let none = touching.all(|it| it.cause == RebootCause::Upgrade);
            let unproven = within().filter(|it| is_ours(it.cause)).all(|it| self.was_contested(it));
            grounds.add(INCONCLUSIVE, "no reboot was proven", none, unproven);
            let converged =
                |it: &Reboot| self.converged_after(round, downtime(it).end).unwrap_or(ended);
            let ours = || within().filter(|it| is_ours(it.cause) && !self.was_contested(it));
            let shows =
                |down| self.seen_by(down + NODE_GRACE * self.case.setup.pace + self.staleness());
            let unseen = !ours().any(|reboot| {
                self.surely_counts(round, keys, seconds(reboot.began)..shows(until(reboot.down)))
            });
            let mut causes = within().filter(|it| it.cause != RebootCause::Upgrade);
            let late = causes.all(|it| seconds(it.began) > self.seen_by(converged(it)));
            let crashed = reboots.iter().any(|it| it.cause == RebootCause::Accident);
            grounds.add(
                INCONCLUSIVE,
                "no reboot was seen in mid-upgrade",
                late && !crashed,
                unseen,
            );
        }
        let lost = |it: &sim_controls::Reboot| {
            is_ours(it.cause) && it.up.is_none() && !self.was_contested(it)
        };
        grounds.add(FAIL, "a node that we rebooted is dead", reboots.iter().any(lost), false);
        // Whatever took the node down again, or kept its kubelet from reporting, it was not back in time.
        // A request that was recorded and then lost on the way is awaited like any other.
        let sent = self.truth.reboot_requests.iter().map(|it| (&*it.node, seconds(it.origin.sent)));
        let claims = items(&report["rounds"]).iter().flat_map(|round| items(&round["reboots"]));
        let recorded = claims.map(|it| (it["node"].as_str().unwrap(), reported(&it["requested"])));
        for (node, requested) in sent.chain(recorded) {
            let limit = requested + timeout;
            let judged = limit - 10.0..self.seen_by(limit);
            // etcd and the API server come up after the kubelet.
            let own = reboots.iter().filter(|it| it.node == node).map(downtime);
            let own = own.map(|it| it.start..it.end + 40.0 * self.case.setup.pace);
            let mut away = own.chain(self.truth.quorum_losses.iter().map(span_of));
            grounds.add(
                FAIL,
                "a node was away at its time limit",
                false,
                away.any(|it| overlap(&it, &judged)),
            );
        }
    }

    fn weigh_the_rollbacks(&self, legs: &[Leg], grounds: &mut Grounds) {
        let at = &self.case.drill["rollback"]["at"];
        for pair in legs.windows(2).filter(|pair| pair[0].turns_back && at != "100%") {
            let (upgrade, sent) = (&pair[0], pair[1].sent);
            // The request lands only on the ClusterVersion that was read. A workload's last old pod
            // can go without a change to the workload.
            let margin = if self.case.of_workloads() { self.reaction() } else { 0.0 };
            let complete = self.moments(sent - margin..sent).all(|(_, it)| upgrade.is_reached(it));
            let certain = complete && at != "random";
            grounds.add(
                INCONCLUSIVE,
                "the upgrade completed first",
                certain,
                self.reached(upgrade).is_some(),
            );
        }
    }

    fn weigh_the_budget(&self, legs: &[Leg], report: &Value, grounds: &mut Grounds) {
        let Some(budget) = self.case.budget(API_PROBES[0]) else { return };
        let run = reported(&report["started"])..reported(&report["ended"]);
        let outages = merged(self.truth.api_outages.iter().map(span_of), 0.0);
        let within = |spans: &[Span], round: &Span, error: f64| -> f64 {
            let shared = spans.iter().filter(|it| overlap(it, round));
            shared
                .map(|it| (it.end.min(round.end) - it.start.max(round.start) + error).max(0.0))
                .sum()
        };
        for round in legs.chunk_by(|a, b| a.round == b.round) {
            let whole = legs.last().is_some_and(|last| last.round == 1);
            let span = round[0].span.start..if whole {
                run.end
            } else {
                round[round.len() - 1].span.start
            };
            let over = within(&outages, &span, -1.1) > budget;
            grounds.certain.extend(over.then_some((INCONCLUSIVE, "the budget was exceeded")));
            let seen: Vec<_> =
                outages.iter().filter(|it| self.was_watched(it, report)).cloned().collect();
            grounds.add(
                FAIL,
                "the budget was seen exceeded",
                within(&seen, &span, -1.1) > budget,
                false,
            );
        }
        // A process that is cut off cannot tell that from an outage.
        let cuts: Vec<_> = self.log.isolations.iter().map(|(_, span)| span.clone()).collect();
        let overrun = |it: &&Span| {
            self.reigns.iter().any(|reign| (it.end..it.end + self.reaction()).contains(&reign.end))
        };
        let unrecorded =
            outages.iter().chain(&cuts).filter(overrun).count() as f64 * self.reaction();
        let down = within(&outages, &run, 1.1) + within(&cuts, &run, 1.1) + unrecorded;
        grounds.add(FAIL, "the budget was exceeded", false, down > budget);
        let resumed = self.reigns.len() > 1 || !items(&report["unobserved"]).is_empty();
        let unseen = resumed || self.credentials_expire();
        grounds.add(INCONCLUSIVE, "the budget may have been exceeded unseen", false, unseen);
    }
}
