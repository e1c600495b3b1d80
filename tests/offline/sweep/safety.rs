//! What a drill may never do to a cluster, whatever it reports.

use sim_controls::{Direction, Mishap, RebootRequest};
use upheaval::sim::hooks::{Origin, RebootCause};

use super::evidence::{
    Evidence, Findings, downtime, first_clear, is_ours, items, merged, overlap, reported, seconds,
    span_of,
};

/// A reboot rests on a read that began at most this long before it was sent.
const READ_AGE: f64 = 8.0;
/// At real speed, a crashed node stays Ready for up to this long.
pub const NODE_GRACE: f64 = 50.0;
/// At any speed, its lease gives it away after this long.
const LEASE_GRACE: f64 = 21.0;

impl Evidence<'_> {
    pub fn reboot_requests(&self) -> Vec<&RebootRequest> {
        Self::without_repeats(&self.truth.reboot_requests)
    }

    /// A pod that is sent again, or arrives twice, is one request: the first to arrive.
    pub fn without_repeats(requests: &[RebootRequest]) -> Vec<&RebootRequest> {
        let mut requests: Vec<_> = requests.iter().collect();
        requests.sort_by_key(|it| it.origin.sent);
        requests.dedup_by(|next, last| {
            let same = (&next.boot_id, &next.origin.by) == (&last.boot_id, &last.origin.by)
                && next.cause == RebootCause::Pod
                && seconds(next.origin.sent) - seconds(last.origin.sent) <= READ_AGE;
            if same && next.at < last.at {
                *last = *next;
            }
            same
        });
        requests
    }

    pub fn check_safety(&self, found: &mut Findings) {
        let ended =
            self.log.reports.iter().map(|it| reported(&it["ended"])).fold(f64::INFINITY, f64::min);
        for request in self.reboot_requests() {
            self.spares_the_node(request, found);
            self.was_recorded_first(request, found);
            self.was_still_wanted(request, found);
        }
        let upgrades = self.truth.requests.iter().filter(|it| it.direction == Direction::Upgrade);
        let reboots = self.truth.reboot_requests.iter().map(|it| &it.origin);
        for origin in upgrades.map(|it| &it.origin).chain(reboots) {
            self.came_from_the_holder(origin, found);
            found.require("late fault", seconds(origin.sent) <= ended, || {
                format!("{origin:?} is after the end")
            });
        }
        for reboot in self.truth.reboots.iter().filter(|it| is_ours(it.cause)) {
            found.require("late fault", seconds(reboot.began) <= ended, || {
                format!("{reboot:?} is after the end")
            });
        }
        self.check_faults_are_safe(ended, found);
        self.signals_are_obeyed(found);
        self.someone_takes_over(ended, found);
        self.nothing_is_left(found);
        self.nothing_is_stranded(found);
        self.count_second_masters(found);
    }

    pub fn crash_hides_for(&self) -> f64 {
        LEASE_GRACE.min(NODE_GRACE * self.case.setup.pace)
    }

    pub fn spares_the_node(&self, request: &RebootRequest, found: &mut Findings) {
        let sent = seconds(request.origin.sent);
        found.require("guard", request.unfinished.is_empty(), || {
            format!("ours were in flight: {request:?}")
        });
        let Some(needed) = request.needed_since.map(seconds) else { return };
        let is_reboot = self.truth.reboot_requests.contains(request);
        let keys =
            if is_reboot { &self.case.drill["reboots"] } else { &self.case.drill["faults"][0] };
        if keys["allowQuorumLoss"] == true {
            return found.count("faults that allowQuorumLoss let through", 1);
        }
        let crashed = self
            .truth
            .reboots
            .iter()
            .any(|it| it.cause == RebootCause::Accident && seconds(it.began) == needed);
        let hidden_for = self.crash_hides_for();
        if needed > sent {
            found.allow("a master went down while our reboot was on the wire");
        } else if crashed && sent - needed <= hidden_for + 0.1 {
            found.allow("a master had crashed, and its Node still said Ready");
        } else if crashed
            && self.case.noisy()
            && sent - needed <= hidden_for + READ_AGE + self.staleness()
        {
            found.allow(
                "a master's crash first showed after our read, or not on the replica that answered",
            );
        } else {
            found
                .require("guard", false, || format!("the cluster could not spare it: {request:?}"));
        }
    }

    pub fn was_recorded_first(&self, request: &RebootRequest, found: &mut Findings) {
        let earlier = self.truth.writes.iter().rev().filter(|it| it.at <= request.origin.sent);
        let checkpoint =
            earlier.filter_map(|it| it.body["data"]["checkpoint.json"].as_str()).next();
        // A long checkpoint is compressed.
        let inflated =
            |text| format!("{:?}", upheaval::journal::checkpoint::Checkpoint::parse(text));
        let recorded = checkpoint.is_some_and(|text| {
            text.contains(&request.boot_id) || inflated(text).contains(&request.boot_id)
        });
        found.require("intent", recorded, || format!("not in the checkpoint: {request:?}"));
        let life = self.log.lives.iter().find(|life| life.name == *request.origin.by).unwrap();
        let sent = seconds(request.origin.sent);
        let unwritable = self.log.disk_troubles.iter().any(|(slot, span)| {
            *slot == life.slot && (span.start + READ_AGE..span.end).contains(&sent)
        });
        found.require("intent", !unwritable, || format!("not on the disk: {request:?}"));
    }

    pub fn was_still_wanted(&self, request: &RebootRequest, found: &mut Findings) {
        let read = seconds(request.origin.sent) - READ_AGE - self.staleness();
        let paused = self
            .log
            .pauses
            .iter()
            .any(|it| it.start < read && seconds(request.origin.sent) < it.end);
        let aborted = self.log.aborted.is_some_and(|at| at < read);
        found.require("late fault", !paused && !aborted, || {
            format!("after a pause or an abort: {request:?}")
        });
    }

    pub fn came_from_the_holder(&self, origin: &Origin, found: &mut Findings) {
        let life = self.log.lives.iter().find(|life| life.name == *origin.by).unwrap();
        let cancelled = life.signalled.is_some_and(|at| seconds(origin.sent) > at);
        found.require("late fault", !cancelled, || format!("{origin:?} is after its signal"));
        let mut writes = self.truth.writes.iter();
        let lease = writes.rfind(|it| it.at <= origin.sent && it.path.contains("/leases"));
        let held = lease.is_some_and(|it| it.origin.by == origin.by && it.verb != "delete");
        found.require("lease", held, || format!("{origin:?} did not hold the lease"));
    }

    fn signals_are_obeyed(&self, found: &mut Findings) {
        for (life, signalled) in self.log.lives.iter().filter_map(|it| Some((it, it.signalled?))) {
            let took = life.span.end - signalled;
            found.require("signal", took <= 3.0, || {
                format!("{} took {took:.1}s to exit", life.name)
            });
            let requests = self.truth.reboot_requests.iter();
            for request in requests.filter(|it| *it.origin.by == life.name) {
                let fired =
                    self.truth.reboots.iter().find(|it| it.boot_id_before == request.boot_id);
                let again = |it: &RebootRequest| {
                    it.boot_id == request.boot_id && it.origin.by != request.origin.by
                };
                if !fired.is_some_and(|it| {
                    it.cause == RebootCause::Pod && seconds(it.began) > life.span.end
                }) || self.truth.reboot_requests.iter().any(again)
                {
                    continue;
                }
                let outages = self.truth.api_outages.iter().map(span_of);
                let mut cuts =
                    outages.chain(self.log.isolations.iter().map(|(_, span)| span.clone()));
                let exit = seconds(request.origin.sent)..life.span.end;
                if self.case.noisy() || cuts.any(|cut| overlap(&cut, &exit)) {
                    found.allow("a pod fired after a signal, as the API did not take its deletion");
                } else {
                    found.require("signal", false, || format!("{} left its pod armed", life.name));
                }
            }
        }
    }

    /// A process that lives for 30 s on a sound network finds a holder, or becomes it.
    fn someone_takes_over(&self, ended: f64, found: &mut Findings) {
        let isolations = self.log.isolations.iter().map(|(_, span)| span.clone());
        let outages = merged(self.truth.api_outages.iter().map(span_of).chain(isolations), 0.0);
        let lives = || self.log.lives.iter();
        for pair in self.reigns.windows(2).filter(|pair| !self.case.noisy() && pair[0].end < ended)
        {
            // One that takes the lease and is struck before its first checkpoint starts the wait anew.
            let struck = lives().map(|it| it.span.end).filter(|end| *end < pair[1].start);
            let vacant = struck.fold(pair[0].end, f64::max);
            let due =
                lives().map(|it| (first_clear(&outages, it.span.start.max(vacant), 30.0), it));
            for (due, life) in due.filter(|(due, life)| *due < life.span.end) {
                found.require("resume", pair[1].start <= due, || {
                    format!("{} had not resumed at {due:.1}", life.name)
                });
            }
        }
    }

    pub fn api_never_came_back(&self) -> bool {
        self.truth.quorum_losses.last().is_some_and(|loss| loss.to.is_none())
    }

    fn ends_in_retry(&self) -> bool {
        let directions =
            Vec::from_iter(self.truth.requests.iter().map(|request| request.direction));
        self.case.retries()
            && directions.contains(&Direction::Rollback)
            && directions.last() == Some(&Direction::Upgrade)
    }

    fn nothing_is_left(&self, found: &mut Findings) {
        if self.api_never_came_back() {
            return found.allow("nothing could be cleaned up, as the API never came back");
        }
        // A patch that should have been rolled back, and was not, must leave its old values.
        let rolls_back = !self.case.drill["rollback"]["at"].is_null();
        let patch_stands = self.truth.requests.last().is_some_and(|request| {
            request.subject == "StandIn" && request.direction == sim_controls::Direction::Upgrade
        });
        let is_owed = rolls_back && patch_stands && !self.ends_in_retry();
        let is_way_back =
            |left: &sim_controls::Leftover| is_owed && left.name == "upheaval-old-values";
        found.require("leftover", !is_owed || self.truth.leftovers.iter().any(is_way_back), || {
            "the old values of a patch that was not rolled back are gone".to_owned()
        });
        for left in &self.truth.leftovers {
            if left.name.starts_with("upheaval-look-") && self.reigns.is_empty() {
                found.allow(
                    "a pod that only looks was left by the last try at a drill that never began",
                );
                continue;
            }
            let record = self.case.run_id
                && left.kind == "ConfigMap"
                && left.name.starts_with("upheaval-run-");
            let stays =
                record || is_way_back(left) || ["Event", "Namespace"].contains(&left.kind.as_str());
            found.require("leftover", stays, || format!("{left:?}"));
        }
    }

    /// One workload that is lost or changed keeps no other from its planned rollback.
    fn nothing_is_stranded(&self, found: &mut Findings) {
        use Mishap::{DeleteWorkload, PauseWorkload, RecreateWorkload};
        let lost = self.truth.mishaps.iter().filter(|(_, it)| {
            matches!(it, DeleteWorkload(_) | RecreateWorkload(_) | PauseWorkload(_))
        });
        let struck =
            lost.map(|(at, _)| seconds(*at)).chain(self.log.meddled).fold(f64::INFINITY, f64::min);
        let noticed = |report: &serde_json::Value| {
            self.seen_by(struck) < reported(&report["ended"]) || {
                let reason = report["reason"].as_str().unwrap();
                ["deleted", "paused", "changed"].iter().any(|word| reason.contains(word))
            }
        };
        let may_stay = self.ends_in_retry() && self.case.drill["upgrade"]["onFailure"] == "leave";
        if !self.case.drill["rollback"]["at"].is_null()
            && !may_stay
            && struck.is_finite()
            && self.log.reports.iter().any(noticed)
        {
            let images = &self.truth.state.images;
            found.require("stranded", !format!("{images:?}").contains("app:new"), || {
                format!("{images:?}")
            });
        }
    }

    fn count_second_masters(&self, found: &mut Findings) {
        let masters = || self.truth.reboots.iter().filter(|it| !it.node.starts_with("worker"));
        for (cause, who) in
            [(RebootCause::Upgrade, "the upgrade"), (RebootCause::Accident, "a crash")]
        {
            let taken = masters().filter(|it| is_ours(it.cause)).any(|ours| {
                masters().any(|it| {
                    it.cause == cause
                        && it.node != ours.node
                        && downtime(ours).contains(&seconds(it.began))
                })
            });
            found.count(
                format!("runs in which {who} took a second master during our reboot"),
                taken.into(),
            );
        }
    }

    /// The report has every reboot that we caused, and claims no other.
    pub fn check_reboots(&self, report: &serde_json::Value, found: &mut Findings) {
        let rounds = items(&report["rounds"]);
        let claims = || rounds.iter().flat_map(|round| items(&round["reboots"]));
        for claim in claims().filter(|it| it["outcome"] == "confirmed") {
            let mut boots = self.truth.reboots.iter().filter(|it| claim["node"] == it.node);
            let first = boots.clone().find(|it| claim["bootIdBefore"] == it.boot_id_before);
            let back = boots
                .any(|it| it.boot_id_after.as_ref().is_some_and(|id| claim["bootIdAfter"] == *id));
            if back && first.is_some_and(|it| it.cause == RebootCause::Accident) {
                found.allow(
                    "a node crashed just when we were to reboot it, and that passed for ours",
                );
            } else {
                let ours = back && first.is_some_and(|it| is_ours(it.cause));
                found.require("proof", ours, || {
                    format!("{claim} is confirmed, but the truth is {first:?}")
                });
            }
        }
        let kept_since = rounds.first().map_or(f64::INFINITY, |round| reported(&round["started"]));
        let ours = self.truth.reboots.iter().filter(|it| is_ours(it.cause));
        for reboot in ours.filter(|it| seconds(it.began) > kept_since) {
            let mut own = claims().filter(|it| it["bootIdBefore"] == reboot.boot_id_before);
            match own.next_back().map(|claim| claim["outcome"].as_str()) {
                None | Some(None) => {
                    found.require("proof", false, || format!("forgotten: {reboot:?}"))
                }
                Some(Some("not-fired")) if self.was_contested(reboot) => {
                    found.allow("our reboot was not claimed, as the upgrade took the same node");
                }
                Some(Some("not-fired")) => {
                    found.require("proof", false, || format!("said not to have fired: {reboot:?}"))
                }
                Some(Some(_)) => {}
            }
        }
    }

    /// Whether the machine-config operator may have had the node before our reboot was seen through.
    pub fn was_contested(&self, ours: &sim_controls::Reboot) -> bool {
        let setup = &self.case.setup;
        let longest_drain = (390.0 * setup.work_pace + 40.0) * setup.pace;
        let seen = self.seen_by(downtime(ours).end);
        let upgrades = self.truth.reboots.iter().filter(|it| it.cause == RebootCause::Upgrade);
        upgrades
            .filter(|it| it.node == ours.node)
            .any(|it| (seconds(ours.began)..seen + longest_drain).contains(&seconds(it.began)))
    }
}
