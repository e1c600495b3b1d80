//! What each journal entry changes in the run. `Round::apply` names every kind of entry, so that a
//! new one cannot go unfolded.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::fold_faults::apply_fault_step;
use super::{
    CheckResult, Event, Health, History, HoldPeriod, JournalEntry, Outage, OutageCause, PlannedLeg,
    ProgramRun, Round, Run, SettleState, Timestamped, UnobservedPeriod, Verdict, VersionsRecord,
    format2, latest,
};

pub const INVENTORY_IS_LATE: &str = "an earlier release began this round without an inventory, so one \
    was taken on resuming, and checked against the counts and names that it had kept";

impl Run {
    pub fn apply(&mut self, entry: &JournalEntry) {
        let at = entry.at;
        self.last_entry = self.last_entry.max(at);
        self.apply_to_run(at, &entry.event);
        self.gaps.extend(entry.event.unobserved_period(at));
        let Some(round) = self.rounds.last_mut().filter(|round| round.ended.is_none()) else {
            return;
        };
        if let Some(event) = format2::as_current_event(&round.plan, &entry.event) {
            round.apply(at, event);
            // Formats 1 and 2 do not say when the change began.
            if self.header.began_before_format_3() && matches!(event, Event::Accepted { .. }) {
                round.mark_change_began(at);
            }
        }
        let phase = round.phase();
        if latest(&round.phases) != Some(&phase) {
            round.phases.push(Timestamped { at, value: phase });
        }
    }

    /// Also takes what concerns the latest round after its end.
    fn apply_to_run(&mut self, at: Timestamp, event: &Event) {
        match (event, self.rounds.last_mut()) {
            (Event::RunStarted(header), _) => {
                self.header = (**header).clone();
                self.started = at;
                self.resumed = at;
            }
            (Event::Pruned(totals), _) => self.pruned = (**totals).clone(),
            (Event::History { rounds }, _) => self.pruned_history.clone_from(rounds),
            (Event::ResetStarted { process, context }, Some(round)) => {
                round.reset = Some(ProgramRun::new(1, at, process));
                round.reset_context.clone_from(context);
            }
            (Event::ResetEnded { end }, round) => {
                self.went_backwards = None;
                if let Some(reset) = round.and_then(|round| round.reset.as_mut()) {
                    reset.end = Some(Timestamped { at, value: end.clone() });
                }
            }
            (Event::Resumed { .. }, _) => {
                self.resumed = at;
                self.unreadable = None;
                self.interrupted = None;
                self.superseded = None;
                self.gave_up = None;
            }
            (Event::Unobserved { .. }, _) => self.resumed = at,
            (Event::WentBackwards { evidence }, _) => {
                self.went_backwards.get_or_insert_with(|| evidence.clone());
            }
            (Event::Interrupted { signal }, _) => self.interrupted = Some(signal.clone()),
            (Event::Notice { message }, _) => {
                self.notices.push(Timestamped { at, value: message.clone() })
            }
            (Event::Paused { paused }, _) => self.paused = *paused,
            (Event::Aborted, _) => self.aborted = true,
            // The round may have ended while its evidence was being fetched.
            (Event::EvidenceKept { files }, Some(round)) => round.evidence.clone_from(files),
            // Nodes come and go between rounds too.
            (Event::InventoryChanged { changes }, Some(round)) => {
                if let Some(inventory) = &mut round.plan.inventory {
                    changes.iter().for_each(|change| inventory.apply(change));
                }
            }
            (Event::GaveUp { why }, _) => self.gave_up = Some(why.clone()),
            (Event::Superseded { by }, _) => {
                self.superseded = Some(by.clone());
                self.ended = None;
                self.final_check = None;
            }
            (Event::Readability { problem, denied }, _) => {
                self.unreadable.clone_from(problem);
                self.denied = *denied;
            }
            (Event::Idle { reason, message }, _) => {
                let unchanged = self.idle.take().filter(|idle| idle.value.0 == *reason);
                let since = unchanged.map_or(at, |idle| idle.at);
                self.idle = Some(Timestamped { at: since, value: (*reason, message.clone()) });
            }
            (Event::RunEnded { check }, _) => {
                self.ended = Some(at);
                self.final_check.clone_from(check);
            }
            (Event::RoundStarted(plan), _) => {
                self.idle = None;
                // A run goes on after that only through a `reset`, whose round may have been pruned.
                self.went_backwards = None;
                self.rounds.push(Round::new((**plan).clone(), at));
            }
            // `Round::apply` names each of the others.
            _ => {}
        }
    }
}

impl Round {
    fn apply(&mut self, at: Timestamp, event: &Event) {
        match event {
            Event::FaultGoesFirst { leg } => {
                self.fault_goes_first = Some(Timestamped { at, value: *leg })
            }
            Event::ChangeBegan => self.mark_change_began(at),
            Event::ChangeEnded => self.mark_change_ended(at),
            Event::Requested(request) => self.begin_request_leg(request),
            Event::Refusal { words } => self.set_refusal(at, words.as_ref()),
            Event::Accepted { to } => self.mark_request_accepted(at, to),
            Event::Reached => self.mark_target_reached(at),
            Event::PoolNodesLeft { count } => self.set_pool_nodes_left(at, *count),
            Event::PoolsDone => self.mark_pools_done(at),
            Event::RollbackDue { cause } => self.set_rollback_due(at, *cause),
            Event::FaultsBegan => self.begin_faults_alone(at),
            Event::FaultsEnded => self.end_faults_alone(at),
            Event::HoldBegan => self.begin_hold(at),
            Event::HoldEnded => self.end_hold_leg(at),
            Event::ProgramStarted { leg, attempt, process } => {
                if let Some(leg) = self.request_leg_mut(*leg) {
                    leg.program = Some(ProgramRun::new(*attempt, at, process));
                }
            }
            Event::ProgramEnded { leg, attempt, end } => self.note_end(at, *leg, *attempt, end),
            Event::Health { problem, observer } => {
                let health = match problem.clone() {
                    None => Health::Healthy,
                    Some(why) if *observer => Health::Unknown(why),
                    Some(why) => Health::Unhealthy(why),
                };
                if let Some(period) = self.settle_period_mut() {
                    period.set_health(at, health);
                }
            }
            Event::Settled => {
                if let Some(period) = self.settle_period_mut() {
                    period.state = SettleState::Settled(at);
                }
            }
            Event::Checked(check) => self.add_check_result(at, check),
            Event::ChecksBegan { baselines } => {
                self.check_baselines = Some(Timestamped { at, value: baselines.clone() })
            }
            Event::ChecksEnded => self.checks_ended = true,
            Event::Aborted => {
                self.aborted = Some(at);
                self.faults_over = true;
            }
            Event::RoundEnded => {
                self.ended = Some(at);
                self.end_open_holds_and_outages(at);
            }
            Event::Resumed { .. } | Event::Unobserved { .. } => self.add_gap(at, event),
            Event::WentBackwards { .. } => self.faults_over = true,
            Event::InventoryTaken(inventory) => {
                self.notes = [vec![INVENTORY_IS_LATE.to_owned()], inventory.notes()].concat();
                self.plan.inventory = Some((**inventory).clone());
                // Format 1 does not say when a fault took effect.
                for fault in &mut self.faults {
                    fault.seen_in.insert(PlannedLeg::Upgrade);
                }
            }
            Event::Noted { message } => {
                // Each stop on one version finds much the same.
                if !self.notes.contains(message) {
                    self.notes.push(message.clone());
                }
            }
            Event::NotChecked { what } => {
                if !self.not_checked.contains(what) {
                    self.not_checked.push(what.clone());
                }
            }
            Event::Recovered { key } => {
                if let Some(inventory) = &mut self.plan.inventory {
                    inventory.earlier_problems.remove(key);
                }
            }
            Event::ComponentDropped { name } => {
                self.dropped_components.insert(name.clone(), at);
            }
            Event::ServerClock { ahead_seconds } => {
                self.server_clock.push(Timestamped { at, value: *ahead_seconds })
            }
            Event::ServingPods { workload, count } => {
                self.serving_pods.insert(workload.clone(), *count);
            }
            Event::Progress(progress) => self.progress.push(Timestamped { at, value: *progress }),
            Event::Component(state) => {
                add_to_history(&mut self.components, &state.name, at, state.clone())
            }
            Event::Node(state) => add_to_history(&mut self.nodes, &state.name, at, state.clone()),
            Event::Versions { moment, running } => {
                let record = VersionsRecord {
                    running: running.clone(),
                    phases: self.phases.len(),
                    is_after_rollback_request: self.rollback().is_some(),
                };
                self.versions.insert(*moment, record);
            }
            Event::PodMix { workload, mix } => {
                add_to_history(&mut self.pod_mixes, workload, at, *mix)
            }
            Event::Waiting { on } => self.waiting = Some(Timestamped { at, value: on.clone() }),
            Event::Fault { name, step } => apply_fault_step(self, at, name, step),
            Event::Hold { reason, message } => {
                self.end_hold(at);
                if let Some(reason) = reason.clone() {
                    let message = message.clone();
                    self.holds.push(HoldPeriod { reason, message, from: at, to: None });
                }
            }
            Event::OutageBegan { probe, from, error, observer } => {
                let cause = if *observer { OutageCause::OurSide } else { OutageCause::Unknown };
                self.outages.push(Outage {
                    probe: probe.clone(),
                    from: *from,
                    to: None,
                    error: error.clone(),
                    cause,
                    otherwise: None,
                });
            }
            Event::OutageEnded { probe, to, cause, otherwise } => {
                let is_open = |outage: &&mut Outage| outage.probe == *probe && outage.to.is_none();
                let Some(outage) = self.outages.iter_mut().rfind(is_open) else { return };
                outage.to = Some(*to);
                outage.cause = cause.clone();
                outage.otherwise = otherwise.clone();
            }
            Event::OutagesOmitted { probe, millis } => {
                let omitted = self.omitted_outages.entry(probe.clone()).or_default();
                *omitted = omitted.saturating_add(Duration::from_millis(*millis));
            }
            // `Run::apply_to_run` has taken these.
            Event::RunStarted(_)
            | Event::Pruned(_)
            | Event::History { .. }
            | Event::Interrupted { .. }
            | Event::Notice { .. }
            | Event::Paused { .. }
            | Event::GaveUp { .. }
            | Event::Superseded { .. }
            | Event::Idle { .. }
            | Event::RunEnded { .. }
            | Event::RoundStarted(_)
            | Event::InventoryChanged { .. }
            | Event::EvidenceKept { .. }
            | Event::ResetStarted { .. }
            | Event::ResetEnded { .. }
            | Event::Readability { .. }
            | Event::Unknown => {}
        }
    }

    /// In a round that is judged more than once, a failure says where it was found.
    pub fn name_the_leg(&self, event: &mut Event) {
        if let Event::Checked(check @ CheckResult { result: Verdict::Fail, .. }) = event
            && let Some(leg) = self.legs.last().filter(|_| self.plan.holds || self.plan.retries)
        {
            let when = if leg.completed_at().is_some() { "after" } else { "in" };
            check.message = format!("{when} the {}: {}", leg.role(), check.message);
        }
    }

    fn add_gap(&mut self, at: Timestamp, event: &Event) {
        let Some(gap) = event.unobserved_period(at) else { return };
        if let Some(period) = self.settle_period_mut() {
            period.forget_health();
        }
        self.left_its_folder |= self.check_baselines.is_some()
            && matches!(event, Event::Resumed { from_checkpoint: true, .. });
        let from = gap.from.max(self.started).min(at);
        self.gaps.push(UnobservedPeriod { from, ..gap });
        self.end_open_holds_and_outages(from);
    }

    pub(super) fn add_check_result(&mut self, at: Timestamp, check: &CheckResult) {
        if !self.checks_of_leg.contains(&check.kind) {
            self.checks_of_leg.push(check.kind.clone());
        }
        if check.halts_leg() {
            self.halted = Some(at);
            self.faults_over = true;
        }
        if self.check(&check.kind).is_none_or(|earlier| check.result > earlier.result) {
            self.check_times.insert(check.kind.id(), at);
        }
        match self.checks.iter_mut().find(|earlier| earlier.kind == check.kind) {
            None => self.checks.push(check.clone()),
            Some(earlier) if check.result > earlier.result => *earlier = check.clone(),
            Some(earlier) if check.result == earlier.result && check.message != earlier.message => {
                earlier.message = format!("{}; {}", earlier.message, check.message);
            }
            Some(_) => {}
        }
    }

    pub(super) fn end_hold(&mut self, at: Timestamp) {
        if let Some(hold) = self.holds.last_mut() {
            hold.to.get_or_insert(at.max(hold.from));
        }
    }

    fn end_open_holds_and_outages(&mut self, at: Timestamp) {
        self.end_hold(at);
        for outage in &mut self.outages {
            outage.to.get_or_insert(at.max(outage.from));
        }
    }
}

fn add_to_history<T>(
    histories: &mut BTreeMap<String, History<T>>,
    name: &str,
    at: Timestamp,
    value: T,
) {
    histories.entry(name.to_owned()).or_default().push(Timestamped { at, value });
}
