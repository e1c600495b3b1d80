//! What each journal entry changes in the round under way.

use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::drill::time::between;

pub const INVENTORY_IS_LATE: &str = "an earlier release began this round without an inventory, so one \
    was taken on resuming, and checked against the counts and names that it had kept";
/// A probe that is blind for less leaves a reboot's recovery time good enough to give.
const BRIEF_BLINDNESS: Duration = Duration::from_secs(5);

impl Round {
    pub(super) fn apply(&mut self, at: Timestamp, event: &Event) {
        apply_to_leg(self, at, event);
        apply_to_reboot(self, at, event);
        apply_to_round(self, at, event);
        let phase = self.phase();
        if latest(&self.phases) != Some(&phase) {
            self.phases.push(Since { at, value: phase });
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
            round.faults_over |= leg.mark.step > 1 || round.plan.rollback_at.is_none();
        }
        Event::PoolsDone => leg.pools_done = Some(at),
        Event::Settled => leg.settled = Some(at),
        Event::RollbackDue { cause } => {
            leg.rollback_due = Some(Since { at, value: *cause });
            round.halted = None;
            round.faults_over |= *cause != RollbackCause::Planned;
        }
        Event::Refusal { words } => {
            let since = leg.refusal.take().map_or(at, |refusal| refusal.at);
            leg.refusal = words.clone().map(|value| Since { at: since, value });
        }
        Event::Health { problem, observer } => {
            let ended = leg.health.take().and_then(|health| health.value).filter(|_| !leg.unseen);
            if let Some(value) = ended {
                leg.last_problem = Some(Since { at, value });
            }
            (leg.health, leg.unseen) = (Some(Since { at, value: problem.clone() }), *observer);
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

fn apply_to_reboot(round: &mut Round, at: Timestamp, event: &Event) {
    let Some(reboot) = round.reboots.last_mut() else { return };
    match event {
        Event::RebootContested => reboot.contested = true,
        Event::RebootSeenByEtcd => reboot.seen_by_etcd = true,
        Event::RebootSeenInUpgrade => reboot.in_upgrade = true,
        Event::RebootWithdrawn { reason } => reboot.withdrawn = Some(reason.clone()),
        Event::CommandEnded { status, output } => {
            reboot.command = Some((status.clone(), output.clone()))
        }
        Event::RebootEnded(end) => {
            reboot.end = Some(Since { at, value: end.clone() });
            let blind = round.outages.iter().filter(|it| it.cause == Cause::Observer).any(|it| {
                between(it.from.max(reboot.requested), it.to.unwrap_or(at)) > BRIEF_BLINDNESS
            });
            reboot.partly_unobserved =
                blind || round.gaps.iter().any(|gap| gap.to > reboot.requested);
            round.faults_over |= end.outcome == Outcome::NotRecovered;
            let acted = !reboot.never_acted();
            settle_causes(round, acted);
        }
        Event::RebootCalledOff { .. } if reboot.end.is_none() => {
            round.reboots.pop();
            settle_causes(round, false);
        }
        _ => {}
    }
}

fn settle_causes(round: &mut Round, reboot_acted: bool) {
    for outage in &mut round.outages {
        if let Some(cause) = outage.otherwise.take().filter(|_| !reboot_acted) {
            outage.cause = cause;
        }
    }
}

fn apply_to_round(round: &mut Round, at: Timestamp, event: &Event) {
    match event {
        Event::Requested(mark) => begin_leg(round, mark),
        Event::Checked(check) => add_check(round, at, check),
        Event::Aborted => (round.aborted, round.faults_over) = (Some(at), true),
        Event::RoundEnded => {
            round.ended = Some(at);
            close_open_spans(round, at);
        }
        Event::Resumed { .. } | Event::Unobserved { .. } => {
            let Some(gap) = event.gap(at) else { return };
            let from = gap.from.max(round.started).min(at);
            round.gaps.push(Gap { from, ..gap });
            close_open_spans(round, from);
        }
        Event::WentBackwards { .. } => round.faults_over = true,
        Event::InventoryTaken(inventory) => {
            round.notes =
                [INVENTORY_IS_LATE.to_owned()].into_iter().chain(inventory.notes()).collect();
            round.plan.inventory = Some((**inventory).clone());
            // Format 1 does not say when a reboot took effect.
            round.reboots.iter_mut().for_each(|reboot| reboot.in_upgrade = true);
        }
        Event::Noted { message } => round.notes.push(message.clone()),
        Event::Recovered { key } => {
            if let Some(inventory) = &mut round.plan.inventory {
                inventory.earlier_problems.remove(key);
            }
        }
        Event::OperatorDropped { name } => drop(round.dropped_operators.insert(name.clone(), at)),
        Event::ServerClock { ahead_seconds } => {
            round.server_clock.push(Since { at, value: *ahead_seconds })
        }
        Event::ServingPods { workload, count } => {
            round.serving_pods.insert(workload.clone(), *count);
        }
        Event::Progress(progress) => round.progress.push(Since { at, value: *progress }),
        Event::Component(state) => {
            round
                .components
                .entry(state.name.clone())
                .or_default()
                .push(Since { at, value: state.clone() });
        }
        Event::Node(state) => {
            round
                .nodes
                .entry(state.name.clone())
                .or_default()
                .push(Since { at, value: state.clone() });
        }
        Event::PodMix { workload, mix } => {
            round.pod_mixes.entry(workload.clone()).or_default().push(Since { at, value: *mix });
        }
        Event::Waiting { on } => round.waiting = Some(Since { at, value: on.clone() }),
        Event::Window { open } => round.window_opened = open.then_some(at),
        Event::Hold { reason, message } => {
            end_hold(round, at);
            let begun = reason.clone().map(|reason| HoldSpan {
                from: at,
                to: None,
                reason,
                message: message.clone(),
            });
            round.holds.extend(begun);
        }
        Event::RebootRequested(intent) => {
            end_hold(round, at);
            round.reboots.push(Reboot {
                requested: at,
                intent: (**intent).clone(),
                contested: false,
                seen_by_etcd: false,
                in_upgrade: false,
                partly_unobserved: false,
                withdrawn: None,
                command: None,
                end: None,
            });
        }

        Event::OutageBegan { probe, from, error, observer } => {
            let cause = if *observer { Cause::Observer } else { Cause::Unknown };
            let (probe, error) = (probe.clone(), error.clone());
            round.outages.push(Outage {
                probe,
                from: *from,
                to: None,
                error,
                cause,
                otherwise: None,
            });
        }
        Event::OutageEnded { probe, to, cause, otherwise } => {
            if let Some(outage) =
                round.outages.iter_mut().rfind(|it| it.probe == *probe && it.to.is_none())
            {
                (outage.to, outage.cause, outage.otherwise) =
                    (Some(*to), cause.clone(), otherwise.clone());
            }
        }
        Event::OutagesOmitted { probe, millis } => {
            let omitted = round.omitted_outages.entry(probe.clone()).or_default();
            *omitted = omitted.saturating_add(Duration::from_millis(*millis));
        }
        _ => {}
    }
}

fn begin_leg(round: &mut Round, mark: &Mark) {
    for check in mark.rollback.iter().flat_map(|facts| &facts.failures) {
        if !round.failed(&check.kind) {
            add_check(round, mark.requested_at, check);
        }
    }
    let planned = mark.rollback.as_ref().is_some_and(|facts| facts.cause == RollbackCause::Planned);
    round.faults_over |= mark.step > 1 && !planned;
    round.halted = None;
    round.plan.to = mark.to.clone();
    round.serving_pods.clear();
    round.legs.push(Leg {
        mark: mark.clone(),
        accepted: None,
        reached: None,
        pools_done: None,
        settled: None,
        rollback_due: None,
        refusal: None,
        health: None,
        last_problem: None,
        unseen: false,
        pool_progress: None,
    });
}

fn add_check(round: &mut Round, at: Timestamp, check: &Check) {
    if check.halts() {
        (round.halted, round.faults_over) = (Some(at), true);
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
