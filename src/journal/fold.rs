//! What each journal entry changes in the round under way.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::annotation::{LegNumber, RequestAnnotation, RollbackCause};
use super::check::CheckResult;
use super::event::Event;
use super::fault::{FaultEvent, FaultOutcome, FaultRecord};
use super::history::{History, Timestamped, UnobservedPeriod, latest};
use super::observation::OutageCause;
use super::program::{ProgramOutcome, ProgramRun};
use super::round::{HoldPeriod, Outage, PoolProgress, Round, UpgradeLeg};
use crate::common::time::between;

pub const INVENTORY_IS_LATE: &str = "an earlier release began this round without an inventory, so one \
    was taken on resuming, and checked against the counts and names that it had kept";
/// If a probe could not measure for longer than this, a fault's recovery time is not reported.
const MAX_UNMEASURED: Duration = Duration::from_secs(5);

impl Round {
    pub(super) fn apply(&mut self, at: Timestamp, event: &Event) {
        apply_to_leg(self, at, event);

        apply_to_program(self, at, event);
        apply_to_round(self, at, event);
        let phase = self.phase();
        if latest(&self.phases) != Some(&phase) {
            self.phases.push(Timestamped { at, value: phase });
        }
    }
}

fn apply_to_leg(round: &mut Round, at: Timestamp, event: &Event) {
    let Some(leg) = round.legs.last_mut() else { return };
    match event {
        Event::Accepted { to } => {
            (leg.accepted, leg.refusal, round.plan.to) = (Some(at), None, to.clone())
        }
        Event::Reached => {
            leg.reached = Some(at);
            round.faults_over |=
                leg.request.step > LegNumber::UPGRADE || round.plan.rollback_at.is_none();
        }
        Event::PoolsDone => leg.pools_done = Some(at),
        Event::Settled => leg.settled = Some(at),
        Event::RollbackDue { cause } => {
            leg.rollback_due = Some(Timestamped { at, value: *cause });
            round.halted = None;
            round.faults_over |= *cause != RollbackCause::Planned;
        }
        Event::Refusal { words } => {
            let since = leg.refusal.take().map_or(at, |refusal| refusal.at);
            leg.refusal = words.clone().map(|value| Timestamped { at: since, value });
        }
        Event::Health { problem, observer } => {
            let ended = leg.health.take().and_then(|health| health.value).filter(|_| !leg.unseen);
            if let Some(value) = ended {
                leg.last_problem = Some(Timestamped { at, value });
            }
            (leg.health, leg.unseen) =
                (Some(Timestamped { at, value: problem.clone() }), *observer);
        }
        Event::Resumed { .. } | Event::Unobserved { .. } => {
            (leg.health, leg.last_problem) = (None, None)
        }
        &Event::PoolNodesLeft { count } => {
            let first = PoolProgress { left: count, most: count, fewest: count, moved: at };
            leg.pool_progress = Some(match leg.pool_progress {
                Some(it) if count > it.most => PoolProgress { moved: it.moved, ..first },
                Some(it) if count >= it.fewest => PoolProgress { left: count, ..it },
                Some(it) => PoolProgress { most: it.most, ..first },
                None => first,
            });
        }
        _ => {}
    }
}

/// An upgrade's program may end after the next leg has begun, so these entries name their leg.
fn apply_to_program(round: &mut Round, at: Timestamp, event: &Event) {
    let (Event::ProgramStarted { leg, attempt, .. } | Event::ProgramEnded { leg, attempt, .. }) =
        event
    else {
        return;
    };
    let Some(leg) = round.legs.iter_mut().find(|it| it.request.step == *leg) else { return };
    if let Event::ProgramEnded { end, .. } = event
        && end.outcome == ProgramOutcome::Failed
    {
        leg.program_failure = Some(Timestamped { at, value: end.detail.clone() });
    }
    match (event, &mut leg.program) {
        (Event::ProgramStarted { process, .. }, program) => {
            let (attempt, process) = (*attempt, process.clone());

            *program = Some(ProgramRun { attempt, started: at, process, end: None });
        }
        (Event::ProgramEnded { end, .. }, Some(program)) if program.attempt == *attempt => {
            program.end = Some(Timestamped { at, value: end.clone() });
        }
        _ => {}
    }
}

fn apply_to_fault(round: &mut Round, at: Timestamp, name: &str, step: &FaultEvent) {
    let converged =
        round.legs.iter().find(|leg| round.is_last_leg(leg)).and_then(|leg| leg.reached);
    match (step, round.faults.last_mut()) {
        (FaultEvent::Window { open: true }, _) => {
            _ = round.open_windows.insert(name.to_owned(), at)
        }
        (FaultEvent::Window { open: false }, _) => _ = round.open_windows.remove(name),
        (FaultEvent::Requested(intent), _) => {
            end_hold(round, at);
            let (name, intent, requested) = (name.to_owned(), (**intent).clone(), at);
            round.faults.push(FaultRecord { name, requested, intent, ..FaultRecord::default() });
        }
        (FaultEvent::Contested, Some(fault)) => fault.contested = true,
        (FaultEvent::SeenByEtcd, Some(fault)) => fault.seen_by_etcd = true,
        (FaultEvent::SeenInUpgrade, Some(fault)) => fault.in_upgrade = true,
        (FaultEvent::Withdrawn { reason }, Some(fault)) => fault.withdrawn = Some(reason.clone()),
        (FaultEvent::CommandEnded { status, .. }, Some(fault)) => {
            fault.command_status = Some(status.clone())
        }
        (&FaultEvent::Acted { time }, Some(fault)) => {
            fault.acted = Some(time);
            fault.in_upgrade = round.plan.faults_alone || converged.is_none_or(|it| time <= it);
        }
        (&FaultEvent::LeaseStoodStill { seconds }, Some(fault)) => {
            fault.lease_stood_still = Some(seconds)
        }
        (FaultEvent::Healed(healing), Some(fault)) => {
            fault.healed = Some(Timestamped { at, value: healing.clone() })
        }
        (FaultEvent::Heartbeat, Some(fault)) => fault.heartbeat = Some(at),
        (FaultEvent::Ended(end), Some(fault)) => {
            fault.end = Some(Timestamped { at, value: end.clone() });
            let overlap = |it: &Outage| between(it.from.max(fault.requested), it.to.unwrap_or(at));
            fault.partly_unobserved = round.gaps.iter().any(|gap| gap.to > fault.requested)
                || round.outages.iter().any(|it| !it.is_counted() && overlap(it) > MAX_UNMEASURED);
            round.faults_over |= end.outcome == FaultOutcome::NotRecovered;
            let acted = !fault.never_acted();
            finalize_outage_causes(round, acted);
        }
        (FaultEvent::CalledOff { .. }, Some(fault)) if fault.end.is_none() => {
            round.faults.pop();
            finalize_outage_causes(round, false);
        }
        _ => {}
    }
}

/// If the fault never acted, each outage that was blamed on it gets its alternative cause.
fn finalize_outage_causes(round: &mut Round, fault_acted: bool) {
    for outage in &mut round.outages {
        if let Some(cause) = outage.otherwise.take().filter(|_| !fault_acted) {
            outage.cause = cause;
        }
    }
}

fn apply_to_round(round: &mut Round, at: Timestamp, event: &Event) {
    match event {
        Event::Requested(request) => begin_leg(round, request),
        Event::Checked(check) => add_check(round, at, check),
        Event::ChecksBegan { baselines } => {
            round.check_baselines = Some(Timestamped { at, value: baselines.clone() })
        }
        Event::ChecksEnded => round.checks_ended = true,
        Event::Aborted => (round.aborted, round.faults_over) = (Some(at), true),
        Event::RoundEnded => {
            round.ended = Some(at);
            close_open_spans(round, at);
        }
        Event::Resumed { .. } | Event::Unobserved { .. } => {
            round.left_its_folder |= round.check_baselines.is_some()
                && matches!(event, Event::Resumed { from_checkpoint: true, .. });
            let Some(gap) = event.gap(at) else { return };
            let from = gap.from.max(round.started).min(at);
            round.gaps.push(UnobservedPeriod { from, ..gap });
            close_open_spans(round, from);
        }
        Event::WentBackwards { .. } => round.faults_over = true,
        Event::InventoryTaken(inventory) => {
            round.notes = [vec![INVENTORY_IS_LATE.to_owned()], inventory.notes()].concat();
            round.plan.inventory = Some((**inventory).clone());
            // Format 1 does not say when a fault took effect.
            round.faults.iter_mut().for_each(|fault| fault.in_upgrade = true);
        }
        Event::Noted { message } => round.notes.push(message.clone()),
        Event::Recovered { key } => {
            if let Some(inventory) = &mut round.plan.inventory {
                inventory.earlier_problems.remove(key);
            }
        }
        Event::ComponentDropped { name } => drop(round.dropped_components.insert(name.clone(), at)),
        Event::ServerClock { ahead_seconds } => {
            round.server_clock.push(Timestamped { at, value: *ahead_seconds })
        }
        Event::ServingPods { workload, count } => {
            round.serving_pods.insert(workload.clone(), *count);
        }
        Event::Progress(progress) => round.progress.push(Timestamped { at, value: *progress }),
        Event::Component(state) => record(&mut round.components, &state.name, at, state.clone()),
        Event::Node(state) => record(&mut round.nodes, &state.name, at, state.clone()),
        Event::PodMix { workload, mix } => record(&mut round.pod_mixes, workload, at, *mix),
        Event::Waiting { on } => round.waiting = Some(Timestamped { at, value: on.clone() }),
        Event::Fault { name, step } => apply_to_fault(round, at, name, step),
        Event::Hold { reason, message } => {
            end_hold(round, at);
            if let Some(reason) = reason.clone() {
                let message = message.clone();
                round.holds.push(HoldPeriod { reason, message, from: at, to: None });
            }
        }

        Event::OutageBegan { probe, from, error, observer } => {
            let cause = if *observer { OutageCause::Observer } else { OutageCause::Unknown };
            let (probe, from, error) = (probe.clone(), *from, error.clone());
            round.outages.push(Outage { probe, from, to: None, error, cause, otherwise: None });
        }
        Event::OutageEnded { probe, to, cause, otherwise } => {
            let open = round.outages.iter_mut().rfind(|it| it.probe == *probe && it.to.is_none());
            let Some(outage) = open else { return };
            outage.to = Some(*to);
            (outage.cause, outage.otherwise) = (cause.clone(), otherwise.clone());
        }
        Event::OutagesOmitted { probe, millis } => {
            let omitted = round.omitted_outages.entry(probe.clone()).or_default();
            *omitted = omitted.saturating_add(Duration::from_millis(*millis));
        }
        _ => {}
    }
}

fn record<T>(histories: &mut BTreeMap<String, History<T>>, name: &str, at: Timestamp, value: T) {
    histories.entry(name.to_owned()).or_default().push(Timestamped { at, value });
}

fn begin_leg(round: &mut Round, request: &RequestAnnotation) {
    for check in request.rollback.iter().flat_map(|facts| &facts.failures) {
        if !round.failed(&check.kind) {
            add_check(round, request.requested_at, check);
        }
    }
    let planned = request.rollback.as_ref().is_some_and(|it| it.cause == RollbackCause::Planned);
    round.faults_over |= request.step > LegNumber::UPGRADE && !planned;
    (round.halted, round.checks_ended) = (None, false);
    round.plan.to = request.to.clone();
    round.serving_pods.clear();
    if let Some(inventory) = &mut round.plan.inventory
        && request.rollback.is_some()
    {
        inventory.require_dropped_components();
    }
    round.legs.push(UpgradeLeg { request: request.clone(), ..UpgradeLeg::default() });
}

fn add_check(round: &mut Round, at: Timestamp, check: &CheckResult) {
    if check.halts() {
        (round.halted, round.faults_over) = (Some(at), true);
    }
    if round.check(&check.kind).is_none_or(|earlier| check.result > earlier.result) {
        round.check_times.insert(check.kind.id(), at);
    }
    match round.checks.iter_mut().find(|earlier| earlier.kind == check.kind) {
        None => round.checks.push(check.clone()),
        Some(earlier) if check.result > earlier.result => *earlier = check.clone(),
        Some(earlier) if check.result == earlier.result && check.message != earlier.message => {
            earlier.message = format!("{}; {}", earlier.message, check.message);
        }
        Some(_) => {}
    }
}

fn end_hold(round: &mut Round, at: Timestamp) {
    if let Some(hold) = round.holds.last_mut() {
        hold.to.get_or_insert(at.max(hold.from));
    }
}

fn close_open_spans(round: &mut Round, at: Timestamp) {
    end_hold(round, at);
    for outage in &mut round.outages {
        outage.to.get_or_insert(at.max(outage.from));
    }
}
