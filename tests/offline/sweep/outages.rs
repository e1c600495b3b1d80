//! The outages in the report, and their causes, beside the true ones.

use serde_json::Value;
use sim_controls::{NodeFault, Outage, Reboot, RebootRequest, Write};
use upheaval::sim::hooks::{OutageCause, RebootCause};

use super::case::{API_PROBES, SITE_PROBE};
use super::evidence::{
    Evidence, Findings, Span, downtime, is_ours, items, merged, overlap, reported, seconds, span_of,
};

/// How closely an end of an outage is measured during a reboot, and at other times.
const CLOSELY: f64 = 0.25;
const ROUGHLY: f64 = 1.1;
/// A sample that hangs is known to be bad only this much later.
const SAMPLE_DEADLINE: f64 = 5.0;

fn measured(outage: &Value) -> Span {
    reported(&outage["from"])..reported(&outage["to"])
}

impl Evidence<'_> {
    /// Whether the report claims to have seen all of this time, and had the time to record it.
    pub fn was_watched(&self, span: &Span, report: &Value) -> bool {
        let needed = span.start - ROUGHLY..span.end + SAMPLE_DEADLINE + ROUGHLY;
        let stored = needed.start..self.seen_by(needed.end);
        let covers = |round: &Value| {
            reported(&round["started"]) < needed.start && needed.end < reported(&round["ended"])
        };
        items(&report["rounds"]).iter().any(covers)
            && !items(&report["unobserved"]).iter().any(|gap| overlap(&measured(gap), &stored))
            && !self.log.isolations.iter().any(|(_, cut)| overlap(cut, &needed))
    }

    pub fn check_outages(&self, report: &Value, found: &mut Findings) {
        let rounds = items(&report["rounds"]);
        let of_probe = |probe: &str| -> Vec<&Value> {
            let outages = rounds.iter().flat_map(|round| items(&round["outages"]));
            outages.filter(|it| it["probe"] == probe).collect()
        };
        let (api, site) = (&self.truth.api_outages, &self.truth.site_outages);
        self.none_is_missed(api, &of_probe(API_PROBES[0]), report, found);
        if items(&self.case.drill["probes"]).iter().any(|probe| probe["name"] == SITE_PROBE) {
            self.none_is_missed(site, &of_probe(SITE_PROBE), report, found);
        }
        // A kept connection that died in silence stays dead until a sample has timed out on it.
        let probes = [
            (API_PROBES[0], api, 0.0),
            (API_PROBES[1], api, SAMPLE_DEADLINE + ROUGHLY),
            (SITE_PROBE, site, 0.0),
        ];
        for (probe, truth, lingering) in probes {
            let cuts = self.log.isolations.iter().map(|(_, span)| span.clone());
            let spans = truth.iter().map(span_of).chain(cuts);
            let spans =
                merged(spans.map(|it| it.start - CLOSELY..it.end + ROUGHLY + lingering), 0.0);
            for outage in of_probe(probe).into_iter().filter(|it| it["counted"] == true) {
                let span = measured(outage);
                let true_until = spans.iter().find(|it| it.contains(&span.start)).map(|it| it.end);
                let cut_short =
                    items(&report["unobserved"]).iter().any(|gap| gap["from"] == outage["to"]);
                match true_until {
                    Some(end) if span.end <= end => {}
                    Some(end) if cut_short && span.end <= self.seen_by(end) => {
                        found.allow("a process died before it could record the end of an outage");
                    }
                    _ => found
                        .require("outage", false, || format!("{outage} at {span:.1?} is not true")),
                }
            }
        }
        for pair in self.reigns.windows(2).filter(|pair| pair[1].start - pair[0].end > 1.0) {
            let middle = f64::midpoint(pair[0].end, pair[1].start);
            let in_a_round = rounds.iter().any(|it| {
                reported(&it["started"]) < pair[0].end && middle < reported(&it["ended"])
            });
            let marked =
                items(&report["unobserved"]).iter().any(|gap| measured(gap).contains(&middle));
            found.require("gap", marked || !in_a_round, || {
                format!("nobody was there at {middle:.1}")
            });
        }
    }

    fn none_is_missed(
        &self,
        truth: &[Outage],
        claims: &[&Value],
        report: &Value,
        found: &mut Findings,
    ) {
        for outage in truth {
            let span = span_of(outage);
            let neighbours = span.start - 2.0 * ROUGHLY..span.end + 2.0 * ROUGHLY;
            let alone = truth.iter().filter(|it| overlap(&span_of(it), &neighbours)).count() == 1;
            let (error, cause) = self.expectation(outage);
            if span.end - span.start <= error || !self.was_watched(&span, report) {
                continue;
            }
            let near = |claim: &&&Value| overlap(&measured(claim), &span);
            let Some(claim) = claims
                .iter()
                .find(|it| it["counted"] == true && near(it))
                .or(claims.iter().find(near))
            else {
                found.require("outage", false, || format!("missed at {span:.2?}: {outage:?}"));
                continue;
            };
            if claim["counted"] != true {
                found.require("outage", self.credentials_expire(), || {
                    format!("not counted: {claim}")
                });
                continue;
            }
            if alone {
                let seen = measured(claim);
                let close = (seen.start - span.start).abs() <= error
                    && (seen.end - span.end).abs() <= error;
                found.require("outage", close, || {
                    format!("{span:.2?} was measured as {seen:.2?}: {outage:?}")
                });
                found.count("outages measured and matched", 1);
            }
            if let Some(cause) = cause.filter(|_| alone) {
                self.check_cause(outage, &cause, claim["cause"].as_str().unwrap(), report, found);
            }
        }
    }

    /// How closely it must be measured, and the cause to give if the drill can know it.
    fn expectation(&self, outage: &Outage) -> (f64, Option<String>) {
        match &outage.cause {
            OutageCause::Reboot { node, cause } if is_ours(*cause) => {
                (CLOSELY, Some(format!("our reboot of {node}")))
            }
            OutageCause::Reboot { node, cause: RebootCause::Upgrade } => {
                let close = !node.starts_with("worker")
                    && self.seen_by(seconds(outage.from) - self.reaction()) <= seconds(outage.from)
                    && !self.case.noisy();
                (
                    if close { CLOSELY } else { ROUGHLY },
                    Some(format!("the upgrade's reboot of {node}")),
                )
            }
            OutageCause::Fault { node } => (CLOSELY, Some(format!("our fault on {node}"))),
            OutageCause::Rollout => (ROUGHLY, Some("the update of".to_owned())),
            OutageCause::Reboot { .. } | OutageCause::Injected => (ROUGHLY, None),
        }
    }

    fn check_cause(
        &self,
        outage: &Outage,
        cause: &str,
        claimed: &str,
        report: &Value,
        found: &mut Findings,
    ) {
        let from = seconds(outage.from);
        let in_flight = |request: &RebootRequest| {
            let fired = self.truth.reboots.iter().find(|it| it.boot_id_before == request.boot_id);
            let timeout = self.case.seconds("/reboots/recoveryTimeout").unwrap();
            let over = fired
                .and_then(|it| it.up)
                .map_or(f64::INFINITY, seconds)
                .min(seconds(request.at) + timeout);
            claimed == format!("our reboot of {}", request.node)
                && (seconds(request.at) - 10.0..self.seen_by(over)).contains(&from)
        };
        let contested = |ours: &Reboot| {
            is_ours(ours.cause)
                && claimed == format!("the upgrade's reboot of {}", ours.node)
                && downtime(ours).contains(&from)
                && self.was_contested(ours)
        };
        let died_unreported = |fault: &NodeFault| {
            let ends_it = |it: &Reboot| {
                it.node == fault.node
                    && it.cause == RebootCause::Accident
                    && Some(it.began) == fault.ended
            };
            fault.began == outage.from && self.truth.reboots.iter().any(ends_it)
        };
        // The truth does not know the drill's name for a fault.
        let unnamed = claimed
            .strip_prefix("our fault ")
            .and_then(|it| Some(format!("our fault {}", it.split_once(' ')?.1)));
        // The truth blames any machine that is down, even if the site was up until we deleted a pod.
        let deleted_then = |write: &Write| {
            let pod = claimed.rsplit_once('/').map(|(_, name)| format!("/pods/{name}"));
            write.verb == "delete"
                && pod.is_some_and(|pod| write.path.ends_with(&pod))
                && (seconds(write.at) - from).abs() < 0.1
        };
        if unnamed.as_deref().unwrap_or(claimed).starts_with(cause)
            || self.truth.writes.iter().any(deleted_then)
        {
            found.count("causes matched", 1);
        } else if self.truth.reboots.iter().any(contested) {
            found.allow(
                "an outage was laid to the upgrade, which took the node that we were rebooting",
            );
        } else if cause.starts_with("the upgrade's reboot of worker") && !claimed.starts_with("our")
        {
            found.allow(
                "an outage of the site came from the upgrade of a worker, which is not watched",
            );
        } else if !claimed.contains("reboot") && self.seen_by(from - self.reaction()) > from {
            found.allow("an outage began before a process had caught up with the nodes");
        } else if unnamed.is_some()
            && !cause.starts_with("our")
            && self.had_a_fault_in_flight(from, report)
        {
            found.allow(
                "an outage was laid to a listed fault, which was in flight beside its true cause",
            );
        } else if self.truth.faults.iter().any(died_unreported) {
            found.allow("an outage came from a fault whose node crashed before it could report");
        } else if self.truth.reboot_requests.iter().any(in_flight) {
            found.allow(
                "an outage was laid to our reboot, which was in flight beside its true cause",
            );
        } else {
            found.require("cause", false, || {
                format!("at {from:.1} it was {cause}, and not {claimed}")
            });
        }
    }
}
