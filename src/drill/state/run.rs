//! The fold from journal entries to the state of a run.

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
    /// What showed that the cluster's state went backwards.
    pub went_backwards: Option<String>,
    /// Between rounds as well.
    pub gaps: Vec<Gap>,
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
            Verdict::Pass => {
                let inventory = self.rounds.last().and_then(|it| it.plan.inventory.as_ref());
                let caveat = inventory.and_then(Inventory::not_judged).map(|it| format!("; {it}"));
                format!(
                    "the cluster converged and every check passed{}",
                    caveat.unwrap_or_default()
                )
            }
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
            Event::Unobserved { .. } => self.resumed = at,
            Event::WentBackwards { evidence } => {
                self.went_backwards.get_or_insert_with(|| evidence.clone());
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
        self.gaps.extend(entry.event.gap(at));
        if let Some(round) = self.rounds.last_mut().filter(|round| round.ended.is_none()) {
            round.apply(at, &entry.event);
        }
    }
}
