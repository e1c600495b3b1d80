//! The fold from journal entries to the state of a run.

use std::time::Duration;

use jiff::Timestamp;

use super::*;

#[derive(Debug, Clone, Default)]
pub struct Run {
    pub header: Header,
    pub started: Timestamp,
    pub last_entry: Timestamp,
    /// When the current process took the run up.
    pub resumed: Timestamp,
    pub ended: Option<Timestamp>,
    /// The check that ended the run between rounds.
    pub final_check: Option<Check>,
    /// The signal that stopped it, until it is resumed.
    pub interrupted: Option<String>,
    /// Who took the lease, until the run is resumed.
    pub superseded: Option<String>,
    /// Why the last process could not go on, until the run is resumed.
    pub gave_up: Option<String>,
    pub paused: bool,
    pub aborted: bool,
    pub idle: Option<Since<(IdleReason, String)>>,
    /// Why the cluster cannot be read.
    pub blind: Option<String>,
    pub notices: History<String>,
    /// The rounds that are kept, oldest first.
    pub rounds: Vec<Round>,
    pub pruned: Totals,
}

impl Run {
    pub fn replay<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut run = Self::default();
        entries.into_iter().for_each(|entry| run.apply(entry));
        run
    }

    /// The round that has started and not ended.
    pub fn current(&self) -> Option<&Round> {
        self.rounds.last().filter(|round| round.ended.is_none())
    }

    pub fn phase(&self) -> Phase {
        match self.ended {
            Some(_) => Phase::Finished,
            None => self.current().map_or(Phase::Idle, Round::phase),
        }
    }

    /// Of every round, kept or not.
    pub fn totals(&self) -> Totals {
        let mut totals = self.pruned.clone();
        self.rounds.iter().for_each(|round| totals.add(round));
        totals
    }

    pub fn verdict(&self) -> Verdict {
        if self.ended.is_none() {
            return if self.superseded.is_some() || self.gave_up.is_some() {
                Verdict::Inconclusive
            } else {
                Verdict::Interrupted
            };
        }
        let rounds = self.totals().rounds.into_keys();
        rounds
            .chain(self.final_check.as_ref().map(|check| check.result))
            .max()
            .unwrap_or(Verdict::Inconclusive)
    }

    /// One sentence for the verdict: the first check that decided it.
    pub fn reason(&self) -> String {
        if let Some(by) = &self.superseded {
            return format!("{by} took the lease, so this process does not know how the run ends");
        }
        if let Some(why) = &self.gave_up {
            return format!("{why}; the run is unfinished, and the same command resumes it");
        }
        let verdict = self.verdict();
        let checks = self.rounds.iter().flat_map(|round| &round.checks).chain(&self.final_check);
        let mut deciding = checks.filter(|check| check.result == verdict);
        match verdict {
            Verdict::Pass => "the cluster converged and every check passed".to_owned(),
            Verdict::Interrupted => match &self.interrupted {
                Some(signal) => format!("stopped by {signal} while {}", self.phase()),
                None => format!("the run has not ended; it was last seen {}", self.phase()),
            },
            Verdict::Fail | Verdict::Inconclusive => match deciding.next() {
                Some(check) => check.message.clone(),
                None => self
                    .pruned
                    .reasons
                    .get(&verdict)
                    .cloned()
                    .unwrap_or_else(|| "no round was made".to_owned()),
            },
        }
    }

    pub fn apply(&mut self, entry: &Entry) {
        let at = entry.at;
        self.last_entry = self.last_entry.max(at);
        match &entry.event {
            Event::RunStarted(header) => {
                (self.header, self.started, self.resumed) = ((**header).clone(), at, at)
            }
            Event::Pruned(totals) => self.pruned = (**totals).clone(),
            Event::Resumed { .. } => {
                (self.resumed, self.blind) = (at, None);
                (self.interrupted, self.superseded, self.gave_up) = (None, None, None);
            }
            Event::Interrupted { signal } => self.interrupted = Some(signal.clone()),
            Event::Notice { message } => self.notices.push(Since { at, value: message.clone() }),
            Event::Paused { paused } => self.paused = *paused,
            Event::Aborted => self.aborted = true,
            Event::GaveUp { why } => self.gave_up = Some(why.clone()),
            Event::Superseded { by } => {
                (self.superseded, self.ended, self.final_check) = (Some(by.clone()), None, None)
            }
            Event::Sight { problem } => self.blind.clone_from(problem),
            Event::Idle { reason, message } => {
                let since = self
                    .idle
                    .take()
                    .filter(|idle| idle.value.0 == *reason)
                    .map_or(at, |idle| idle.at);
                self.idle = Some(Since { at: since, value: (*reason, message.clone()) });
            }
            Event::RunEnded { check } => (self.ended, self.final_check) = (Some(at), check.clone()),
            Event::RoundStarted(plan) => {
                self.idle = None;
                self.rounds.push(Round::new((**plan).clone(), at));
            }
            _ => {}
        }
        if let Some(round) = self.rounds.last_mut().filter(|round| round.ended.is_none()) {
            apply_to_leg(round, at, &entry.event);
            apply_to_reboot(round, at, &entry.event);
            apply_to_round(round, at, &entry.event);
            let phase = round.phase();
            if latest(&round.phases) != Some(&phase) {
                round.phases.push(Since { at, value: phase });
            }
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
        Event::Health { problem } => {
            leg.seen_unhealthy |= problem.is_some();
            leg.health = Some(Since { at, value: problem.clone() });
        }
        Event::Resumed { .. } => (leg.health, leg.seen_unhealthy) = (None, false),
        _ => {}
    }
}

fn apply_to_reboot(round: &mut Round, at: Timestamp, event: &Event) {
    let Some(reboot) = round.reboots.last_mut() else { return };
    match event {
        Event::RebootContested => reboot.contested = true,
        Event::RebootSeenByEtcd => reboot.seen_by_etcd = true,
        Event::RebootWithdrawn { reason } => reboot.withdrawn = Some(reason.clone()),
        Event::CommandEnded { status, output } => {
            reboot.command = Some((status.clone(), output.clone()))
        }
        Event::RebootEnded(end) => {
            reboot.end = Some(Since { at, value: end.clone() });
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
        Event::Resumed { unobserved_since, .. } => {
            let from = (*unobserved_since).max(round.started).min(at);
            round.gaps.push(Gap { from, to: at });
            close_open_spans(round, from);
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
    round.legs.push(Leg {
        mark: mark.clone(),
        accepted: None,
        reached: None,
        pools_done: None,
        settled: None,
        rollback_due: None,
        refusal: None,
        health: None,
        seen_unhealthy: false,
    });
}

fn add_check(round: &mut Round, at: Timestamp, check: &Check) {
    if check.result == Verdict::Fail && check.kind.halts() {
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
