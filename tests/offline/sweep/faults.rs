//! Cases that list faults, and the rules that those keep beside the reboots.

use serde_json::{Value, json};
use sim_controls::{NodeFault, RebootRequest};
use upheaval::sim::hooks::Impaired;
use upheaval::sim::setup::Flavour;

use super::case::Case;
use super::course::Leg;
use super::dice::Dice;
use super::evidence::{
    Evidence, Findings, Span, downtime, is_ours, items, overlap, reported, seconds, span_of, until,
};

impl Case {
    pub fn add_faults(&mut self, dice: &mut Dice) {
        let mut kinds =
            vec!["freeze", "freeze", "kill", "isolate", "stop-kubelet", "command", "command"];
        kinds.extend(self.of_workloads().then_some(["delete-pod"; 2]).into_iter().flatten());
        let faults = (0..dice.pick(&[1, 1, 2, 3])).map(|number| {
            let kind = dice.pick(&kinds);
            self.fault(dice, kind, format!("{kind}-{number}"))
        });
        self.drill["faults"] = Vec::from_iter(faults).into();
        if self.setup.flavour == Flavour::K3s || dice.chance(0.3) {
            self.drill["etcd"] = json!({"leader": ["who-leads"]});
        }
        self.setup.leases = vec![("kube-system".into(), "kube-scheduler".into())];
        self.setup.shows_etcd_pods = true;
    }

    fn fault(&self, dice: &mut Dice, kind: &str, name: String) -> Value {
        let pace = self.setup.pace;
        let mut fault = json!({
            "kind": kind,
            "name": name,
            "delay": format!("0s..{}s", dice.pick(&[0, 5, 20])),
            "cooldown": dice.pick(&["0s..30s", "20s..90s"]),
            "max": dice.pick(&[1, 2, 3]),
            "startTimeout": format!("{}s", (15.0 + 45.0 * pace).ceil()),
            "recoveryTimeout": format!("{}s", (60.0 + 400.0 * pace).ceil()),
        });
        let lease = json!({"lease": "kube-system/kube-scheduler"});
        let mut targets = vec![json!({"selector": "kubernetes.io/os=linux"})];
        if self.setup.flavour != Flavour::Managed {
            targets.extend([
                json!("master"),
                json!("etcd-leader"),
                json!("etcd-leader"),
                json!("etcd-follower"),
                lease,
            ]);
        }
        let (target, duration) = (dice.pick(&targets), dice.pick(&["1s..5s", "5s..40s"]));
        let process = dice.pick(&[
            "etcd",
            "etcd",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ]);
        let own = match kind {
            "freeze" => json!({"target": target, "process": process, "duration": duration}),
            "kill" => json!({"target": target, "process": process}),
            "isolate" => json!({"target": target, "duration": duration}),
            "stop-kubelet" => json!({"target": target, "duration": "30s..45s"}),
            "command" => {
                json!({"target": target, "duration": duration, "inject": ["a"], "proof": ["b"], "heal": ["c"]})
            }
            _ => {
                json!({"pods": {"namespace": "default", "selector": format!("app={}", dice.pick(&self.setup.workloads).name)}})
            }
        };
        json_patch::merge(&mut fault, &own);
        if self.setup.topology.masters == 1 {
            fault["allowQuorumLoss"] = true.into();
            // Nothing could record that the one API server is back.
            fault["target"] = "master".into();
        }
        if !self.drill["rollback"]["at"].is_null() && dice.chance(0.25) {
            fault["during"] = dice.pick(&["upgrade", "rollback"]).into();
        }
        fault
    }

    /// Ties some of the faults to progress, and lets some go first.
    pub fn place_faults(&mut self, dice: &mut Dice) {
        let mut points = vec![("upgrade", "0%"), ("upgrade", "0%")];
        if !self.drill["rollback"]["at"].is_null() {
            points.extend([("rollback", "100%"), ("rollback", "40%")]);
        }
        points.extend(self.retries().then_some(("retry", "0%")));
        let mut place = |fault: &mut Value| {
            if dice.chance(0.25) {
                let (during, at) = dice.pick(&points);
                json_patch::merge(fault, &json!({"during": during, "at": at, "delay": null}));
            }
        };
        self.drill.get_mut("reboots").into_iter().for_each(&mut place);
        let listed = self.drill.get_mut("faults").and_then(Value::as_array_mut);
        listed.into_iter().flatten().for_each(place);
    }

    /// Whether a listed fault needs what none of the nodes that it is aimed at has.
    pub fn has_a_fault_that_cannot_fire(&self) -> bool {
        items(&self.drill["faults"]).iter().any(|fault| {
            let needs_process = !fault["process"].is_null();
            match self.setup.flavour {
                Flavour::K3s => needs_process || fault["kind"] == "stop-kubelet",
                flavour => flavour == Flavour::Managed && needs_process,
            }
        })
    }

    fn fault_named(&self, name: &Value) -> &Value {
        items(&self.drill["faults"]).iter().find(|it| it["name"] == *name).unwrap()
    }
}

/// The longest that a key such as `5s..40s` allows.
fn longest(span: &Value) -> f64 {
    span.as_str()
        .map_or(0.0, |it| it.rsplit("..").next().unwrap().trim_end_matches('s').parse().unwrap())
}

fn lasting(fault: &NodeFault) -> Span {
    seconds(fault.began)..until(fault.ended)
}

/// Every listed fault in the report.
fn claims(report: &Value) -> impl Iterator<Item = &Value> {
    items(&report["rounds"]).iter().flat_map(|round| items(&round["faults"]))
}

fn is_of(claim: &Value, fault: &NodeFault) -> bool {
    let by_command = fault.part == Impaired::Everything;
    claim["node"] == fault.node
        && (claim["kind"] == "command") == by_command
        && claim["kind"] != "delete-pod"
        && (reported(&claim["requested"]) - 1.5..reported(&claim["to"]) + 1.5)
            .contains(&seconds(fault.began))
}

impl Evidence<'_> {
    pub fn check_faults_are_safe(&self, ended: f64, found: &mut Findings) {
        for request in self.fault_requests() {
            self.came_from_the_holder(&request.origin, found);
            self.was_recorded_first(request, found);
            self.was_still_wanted(request, found);
            self.spares_the_node(request, found);
        }
        for fault in &self.truth.faults {
            let span = lasting(fault);
            found.count(format!("faults that took {:?}", fault.part), 1);
            found.require("expiry", span.end <= ended || self.api_never_came_back(), || {
                format!("{fault:?} outlived the run")
            });
            // Two of ours at once is the only way in which they could cost a quorum that each alone spares.
            let others = self.truth.faults.iter().filter(|it| *it != fault).map(lasting);
            let reboots = self.truth.reboots.iter().filter(|it| is_ours(it.cause)).map(downtime);
            let mut ours = others.chain(reboots);
            found.require(
                "quorum",
                !ours.any(|it| it.start < span.end && span.start < it.end),
                || format!("{fault:?} was not alone"),
            );
        }
    }

    fn fault_requests(&self) -> Vec<&RebootRequest> {
        Self::without_repeats(&self.truth.fault_requests)
    }

    /// The report has every fault that took hold, and confirms no other. Each ended in time.
    pub fn check_faults(&self, report: &Value, found: &mut Findings) {
        for claim in claims(report) {
            found.count(
                format!(
                    "{} faults that were {}",
                    claim["kind"].as_str().unwrap(),
                    claim["outcome"].as_str().unwrap()
                ),
                1,
            );
            let deleted = |path: &str| {
                claim["pod"].as_str().is_some_and(|pod| path.ends_with(&pod.replace('/', "/pods/")))
            };
            let is_true = self.truth.faults.iter().any(|it| is_of(claim, it))
                || self.truth.writes.iter().any(|it| it.verb == "delete" && deleted(&it.path));
            found.require("proof", is_true || claim["outcome"] != "confirmed", || {
                format!("{claim} never took hold")
            });
        }
        let kept_since = items(&report["rounds"])
            .first()
            .map_or(f64::INFINITY, |round| reported(&round["started"]));
        for fault in self.truth.faults.iter().filter(|it| seconds(it.began) > kept_since) {
            let Some(claim) = claims(report).filter(|it| is_of(it, fault)).last() else {
                found.require("proof", false, || format!("forgotten: {fault:?}"));
                continue;
            };
            let (keys, span) = (self.case.fault_named(&claim["name"]), lasting(fault));
            let planned = span.start + longest(&keys["duration"]) + 0.5;
            let in_time =
                span.start <= reported(&claim["requested"]) + longest(&keys["startTimeout"]) + 2.0;
            let owed = match keys["kind"].as_str() {
                Some("kill") => f64::INFINITY,
                // Only a process in charge heals it.
                Some("command")
                    if !self
                        .reigns
                        .iter()
                        .any(|it| it.start <= span.start && planned + 1.0 < it.end) =>
                {
                    self.seen_by(planned)
                }
                _ => planned,
            };
            found.require("expiry", in_time && span.end <= owed, || {
                format!("{fault:?} for {keys}, as {claim}")
            });
            let is_unproven = claim["outcome"] == "not-fired" && !self.was_disturbed(fault);
            found.require("proof", !is_unproven, || {
                format!("{claim}, although nothing hid {fault:?}")
            });
        }
    }

    /// Whether anything could have kept its proof from the drill.
    fn was_disturbed(&self, fault: &NodeFault) -> bool {
        let span = lasting(fault);
        let span = span.start - 1.0..span.end + 1.0;
        let mut reboots = self.truth.reboots.iter().filter(|it| it.node == fault.node);
        let was_cut_short =
            fault.limit.is_none_or(|limit| span.end - span.start < limit.as_secs_f64());
        let needs_watching = matches!(fault.part, Impaired::Kubelet | Impaired::Everything);
        // What a process saw in an outage reaches a successor only once the API has taken it.
        let stored = self.seen_by(span.end);
        let is_hidden = self.case.noisy() && fault.part == Impaired::Kubelet
            || self.unreadable.iter().any(|it| {
                overlap(it, &span)
                    && (fault.part == Impaired::Kubelet
                        || !self
                            .reigns
                            .iter()
                            .any(|it| it.contains(&span.start) && it.contains(&stored)))
            });
        reboots.any(|it| overlap(&downtime(it), &(span.start..self.seen_by(span.end))))
            || needs_watching && is_hidden
            || was_cut_short && fault.part == Impaired::Kubelet
            || !self.truth.mishaps.is_empty()
    }

    /// Whether some listed fault never took hold in a round, and whether one may have gone unproven.
    pub fn lacks_a_proof(&self, legs: &[Leg], report: &Value) -> (bool, bool) {
        let (mut certain, mut possible) = (false, false);
        for legs in legs.chunk_by(|a, b| a.round == b.round) {
            // After a resume from the checkpoint alone, the report lacks the earlier rounds.
            let Some(round) =
                items(&report["rounds"]).iter().find(|it| it["number"] == legs[0].round)
            else {
                continue;
            };
            let converged = |fault: &Value| {
                self.converged_after(legs, reported(&fault["to"])).unwrap_or(f64::INFINITY)
            };
            for keys in items(&self.case.drill["faults"]) {
                let own = || {
                    items(&round["faults"])
                        .iter()
                        .filter(|it| it["name"] == keys["name"] && it["outcome"] == "confirmed")
                };
                // `check_faults` ties each claim to the truth.
                certain |=
                    own().all(|it| reported(&it["from"]) > self.seen_by(converged(it)) + 1.0);
                possible |= !own().any(|claim| {
                    let from = reported(&claim["from"]);
                    self.surely_counts(legs, keys, from - 1.0..from + 1.0)
                });
            }
        }
        let has_faults = self.case.drill["faults"].is_array();
        (
            certain,
            possible
                || has_faults
                    && items(&report["rounds"]).len()
                        != legs.chunk_by(|a, b| a.round == b.round).count(),
        )
    }

    /// Whether what a fault hit was really away when its time ran out, whatever kept it so.
    pub fn was_away_at_a_faults_limit(&self, report: &Value) -> bool {
        claims(report).filter(|it| it["outcome"] == "not-recovered").any(|claim| {
            let keys = self.case.fault_named(&claim["name"]);
            let judged = reported(&claim["requested"]) + longest(&keys["recoveryTimeout"]) - 10.0
                ..reported(&report["ended"]);
            let reboots = self
                .truth
                .reboots
                .iter()
                .filter(|it| claim["node"] == it.node || claim["kind"] == "delete-pod");
            // etcd and the API server come up after the kubelet.
            let reboots =
                reboots.map(downtime).map(|it| it.start..it.end + 40.0 * self.case.setup.pace);
            let mut away = reboots.chain(self.truth.quorum_losses.iter().map(span_of));
            away.any(|it| overlap(&it, &judged))
                || !self.truth.mishaps.is_empty()
                || claim["kind"] == "delete-pod"
                    && (self.case.doom.is_some() || self.log.meddled.is_some())
        })
    }

    /// Whether the report had a fault in flight at this time, by its own account.
    pub fn had_a_fault_in_flight(&self, time: f64, report: &Value) -> bool {
        // It stays in flight until its node has been heard from, or its pod has had its time to report.
        let until = |it: &Value| {
            let keys = self.case.fault_named(&it["name"]);
            self.seen_by(reported(&it["to"]) + 60.0 + longest(&keys["recoveryTimeout"]))
        };
        claims(report).any(|it| (reported(&it["requested"]) - 10.0..until(it)).contains(&time))
    }
}
