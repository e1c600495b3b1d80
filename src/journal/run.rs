//! The state of a run, built by replaying its journal entries.

use jiff::Timestamp;

use super::{
    CheckResult, History, IdleReason, Inventory, JournalEntry, Phase, ProgramRun, Round,
    RoundSummary, RunHeader, RunTotals, Timestamped, UnobservedPeriod, Verdict, deciding_check,
};

#[derive(Debug, Clone, Default)]
pub struct Run {
    pub header: RunHeader,
    pub started: Timestamp,
    pub last_entry: Timestamp,
    /// When the current process started or resumed the run, or last came out of a gap.
    pub resumed: Timestamp,
    pub ended: Option<Timestamp>,
    /// The check that ended the run between rounds.
    pub final_check: Option<CheckResult>,
    /// The signal that stopped the run, until the run is resumed.
    pub interrupted: Option<String>,
    /// Who took the lease, until the run is resumed.
    pub superseded: Option<String>,
    /// Why the last process could not go on, until the run is resumed.
    pub gave_up: Option<String>,
    pub paused: bool,
    pub aborted: bool,
    pub idle: Option<Timestamped<(IdleReason, String)>>,
    /// Why the cluster cannot be read.
    pub unreadable: Option<String>,
    /// Whether the cluster is unreadable because the API answers 401 or 403.
    pub denied: bool,
    /// What showed that the cluster's state went backwards.
    pub went_backwards: Option<String>,
    /// Every gap, including those between rounds.
    pub gaps: Vec<UnobservedPeriod>,
    pub notices: History<String>,
    /// The rounds that are kept, oldest first.
    pub rounds: Vec<Round>,
    pub pruned: RunTotals,
    /// Of the rounds that are no longer kept.
    pub pruned_history: Vec<RoundSummary>,
}

impl Run {
    pub fn replay<'a>(entries: impl IntoIterator<Item = &'a JournalEntry>) -> Self {
        let mut run = Self::default();
        entries.into_iter().for_each(|entry| run.apply(entry));
        run
    }

    /// The round that has started and not ended.
    pub fn current_round(&self) -> Option<&Round> {
        self.rounds.last().filter(|round| round.ended.is_none())
    }

    pub fn phase(&self) -> Phase {
        match self.ended {
            Some(_) => Phase::Finished,
            None => self.current_round().map_or(Phase::Idle, Round::phase),
        }
    }

    /// The totals of all rounds, including pruned ones.
    pub fn totals(&self) -> RunTotals {
        let mut totals = self.pruned.clone();
        self.rounds.iter().for_each(|round| totals.add_round(round));
        totals
    }

    /// A row for each round that has ended, in order, but for `unsummarized_round_count`.
    pub fn round_summaries(&self) -> Vec<RoundSummary> {
        let kept = self.rounds.iter().filter_map(RoundSummary::of_ended_round);
        let mut rows = Vec::from_iter(self.pruned_history.iter().copied().chain(kept));
        rows.sort_by_key(|row| row.number);
        rows
    }

    /// How many rounds are known only from a checkpoint's totals, or were pruned by an earlier release.
    pub fn unsummarized_round_count(&self) -> u64 {
        self.pruned.rounds_ended().saturating_sub(self.pruned_history.len() as u64)
    }

    /// Whether a `reset` may have replaced the cluster, and no process has been admitted since it ended.
    pub fn may_reset_have_replaced_cluster(&self) -> bool {
        let is_unclaimed =
            |reset: &ProgramRun| reset.end.as_ref().is_none_or(|end| self.resumed <= end.at);
        self.ended.is_none() && self.latest_reset().is_some_and(is_unclaimed)
    }

    pub fn is_resetting(&self) -> bool {
        self.latest_reset().is_some_and(|reset| reset.end.is_none())
    }

    /// The `reset` that has begun since the latest round.
    pub fn latest_reset(&self) -> Option<&ProgramRun> {
        self.rounds.last()?.reset.as_ref()
    }

    /// Whether a simulation is still in the rounds that lead up to `--round`, which are not shown.
    pub fn precedes_chosen_round(&self) -> bool {
        let latest = self.rounds.last().map(|round| round.plan.number);
        self.ended.is_none()
            && latest.zip(self.header.only_round).is_some_and(|(number, only)| number < only)
    }

    pub fn verdict(&self) -> Verdict {
        if self.ended.is_none() {
            let abandoned = self.superseded.is_some() || self.gave_up.is_some();
            return if abandoned { Verdict::Inconclusive } else { Verdict::Interrupted };
        }
        let last = self.final_check.as_ref().map(|check| check.result);
        self.totals().rounds.into_keys().chain(last).max().unwrap_or(Verdict::Inconclusive)
    }

    /// Never `Interrupted`: a run that has not ended has failed already, or is inconclusive.
    pub fn verdict_so_far(&self) -> Verdict {
        match self.verdict() {
            _ if self.describe_first_failure().is_some() => Verdict::Fail,
            Verdict::Interrupted => Verdict::Inconclusive,
            verdict => verdict,
        }
    }

    /// Also of a run that has not ended.
    pub fn describe_first_failure(&self) -> Option<String> {
        let between_rounds =
            self.final_check.as_ref().filter(|check| check.result == Verdict::Fail);
        let other =
            between_rounds.map(|check| &check.message).or(self.pruned.reasons.get(&Verdict::Fail));
        let in_a_round = self.rounds.iter().find_map(Round::describe_failure);
        in_a_round.or_else(|| other.map(|why| format!("the run failed: {why}")))
    }

    /// One sentence that explains the verdict, such as the message of the first deciding check.
    pub fn verdict_reason(&self) -> String {
        if let Some(by) = &self.superseded {
            return format!("{by} took the lease, so this process does not know how the run ends");
        }
        if let Some(why) = &self.gave_up {
            return format!("{why}; the run is unfinished, and the same command resumes it");
        }
        let verdict = self.verdict();
        match verdict {
            Verdict::Pass => {
                let inventory = self.rounds.last().and_then(|round| round.plan.inventory.as_ref());
                let passed = "the cluster converged and every check passed";
                let caveat = inventory.and_then(Inventory::describe_unjudged);
                caveat.map_or_else(|| passed.to_owned(), |caveat| format!("{passed}; {caveat}"))
            }
            Verdict::Interrupted => match &self.interrupted {
                Some(signal) => format!("stopped by {signal} while {}", self.phase()),
                None => format!("the run has not ended; it was last seen {}", self.phase()),
            },
            Verdict::Fail | Verdict::Inconclusive => {
                let in_round =
                    self.rounds.iter().find_map(|round| deciding_check(&round.checks, verdict));
                let last = self.final_check.as_ref().filter(|check| check.result == verdict);
                let kept = in_round.or(last).map(|check| &check.message);
                let reason = kept.or(self.pruned.reasons.get(&verdict));
                reason.map_or("no round was made", String::as_str).to_owned()
            }
        }
    }
}
