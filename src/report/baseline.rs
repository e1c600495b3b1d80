//! Whether a run's rounds are worse than a baseline's, by a one-sided Mann-Whitney test of each measure.

use std::collections::BTreeSet;

use serde::Serialize;

use super::layout::TextLayout;
use super::{layout, wording};
use crate::common::text::{join_first, sanitize};
use crate::config::without_digests;
use crate::journal::format2;
use crate::journal::{RoundSummary, Run, RunTotals, Verdict};

/// With fewer, the normal approximation is poor, and only a huge change would show.
const MIN_ROUNDS: usize = 8;
/// Chance alone gives a higher score one time in a hundred.
const CRITICAL_SCORE: f64 = 2.326;
/// With many rounds any change is significant. One below this is not worth a failed pipeline.
const MIN_RATIO: f64 = 1.1;

const FAILED_PERCENT: &str = "failedPercent";

type Measure = (&'static str, fn(&RoundSummary) -> Option<f64>);

const MEASURES: [Measure; 5] = [
    ("upgradeSeconds", |row| row.upgrade_seconds),
    ("rollbackSeconds", |row| row.rollback_seconds),
    ("recoverySeconds", |row| row.recovery_seconds),
    ("outageSeconds", |row| Some(row.outage_seconds)),
    (FAILED_PERCENT, |round| match round.verdict {
        Verdict::Fail => Some(100.0),
        Verdict::Pass => Some(0.0),
        // Such a round does not show that nothing would have failed.
        Verdict::Inconclusive | Verdict::Interrupted => None,
    }),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BaselineResult {
    NoRegression,
    TooFewRounds,
    Regression,
}

impl BaselineResult {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::NoRegression => Verdict::Pass,
            Self::Regression => Verdict::Fail,
            Self::TooFewRounds => Verdict::Inconclusive,
        }
    }
}

#[derive(Serialize)]
struct MeasureMean {
    rounds: usize,
    mean: Option<f64>,
}

#[derive(Serialize)]
struct MeasureComparison {
    measure: &'static str,
    baseline: MeasureMean,
    run: MeasureMean,
    score: Option<f64>,
    result: BaselineResult,
}

#[derive(Serialize)]
pub struct BaselineComparison {
    pub result: BaselineResult,
    /// A failure of the run that is a regression whatever the measures say.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
    measures: Vec<MeasureComparison>,
    notes: Vec<String>,
}

/// How many standard deviations `new` ranks above what chance would give. Ties share their ranks.
fn mann_whitney_score(old: &[f64], new: &[f64]) -> f64 {
    let mut all = Vec::from_iter(
        old.iter().map(|value| (*value, false)).chain(new.iter().map(|value| (*value, true))),
    );
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut below = 0.0;
    let mut rank_sum = 0.0;
    let mut ties = 0.0;
    for equal in all.chunk_by(|a, b| a.0 == b.0) {
        let count = equal.len() as f64;
        rank_sum +=
            (below + (count + 1.0) / 2.0) * equal.iter().filter(|entry| entry.1).count() as f64;
        below += count;
        ties = ties + count.powi(3) - count;
    }
    let old = old.len() as f64;
    let new = new.len() as f64;
    let all = old + new;
    let variance = old * new / 12.0 * (all + 1.0 - ties / (all * (all - 1.0)));
    let excess = rank_sum - new * (all + 1.0) / 2.0;
    // Half a rank is taken off, since ranks are whole and the normal curve is not.
    if variance > 1e-9 {
        (excess.abs() - 0.5).max(0.0).copysign(excess) / variance.sqrt()
    } else {
        0.0
    }
}

fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

/// A sweep's points rise with its rounds, and its times with them. So the longer run is cut to the other's rounds.
fn comparable_histories(baselines: &[&Run], runs: &[&Run]) -> [Vec<RoundSummary>; 2] {
    let mut histories = [baselines, runs]
        .map(|side| Vec::from_iter(side.iter().flat_map(|run| run.round_summaries())));
    if baselines.iter().chain(runs).any(|run| run.rounds.iter().any(|round| round.plan.sweep)) {
        let [old, new] =
            histories.each_ref().map(|rows| BTreeSet::from_iter(rows.iter().map(|row| row.number)));
        for rows in &mut histories {
            rows.retain(|row| old.contains(&row.number) && new.contains(&row.number));
        }
    }
    histories
}

fn compare_measure(measure: &'static str, old: &[f64], new: &[f64]) -> MeasureComparison {
    let mean = |values: &[f64]| {
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    };
    let score = (old.len().min(new.len()) >= MIN_ROUNDS).then(|| mann_whitney_score(old, new));
    // One odd round can swamp a mean, and a median can be zero on both sides.
    let is_much_more = [(mean(old), mean(new)), (median(old), median(new))]
        .iter()
        .any(|(old, new)| *new > old.map(|old| old * MIN_RATIO));
    let result = match score {
        None => BaselineResult::TooFewRounds,
        Some(score) if score > CRITICAL_SCORE && is_much_more => BaselineResult::Regression,
        Some(_) => BaselineResult::NoRegression,
    };
    let rounded = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
    let sample =
        |values: &[f64]| MeasureMean { rounds: values.len(), mean: mean(values).map(rounded) };
    let score = score.map(rounded);
    MeasureComparison { measure, baseline: sample(old), run: sample(new), score, result }
}

/// The keys of the drill file that are not the same in every run.
fn differing_keys(all: &[&Run]) -> Vec<String> {
    // A refused run has no settings.
    let all = Vec::from_iter(all.iter().filter(|run| !run.header.settings.is_empty()));
    let oldest = all.iter().map(|run| run.header.format).min().unwrap_or_default();
    let settings =
        Vec::from_iter(all.iter().map(|Run { header, .. }| match (oldest, header.format) {
            (..3, 3..) => format2::settings_in_old_format(header.settings.clone()),
            _ => header.settings.clone(),
        }));
    let keys = BTreeSet::from_iter(settings.iter().flat_map(|settings| settings.keys()));
    let differs = |key: &&String| {
        let values = settings.iter().map(|all| all.get(*key).map(|value| without_digests(value)));
        BTreeSet::from_iter(values).len() > 1 && !key.starts_with("repeat.")
    };
    keys.into_iter().filter(differs).cloned().collect()
}

fn notes(baselines: &[&Run], runs: &[&Run]) -> Vec<String> {
    let changed = differing_keys(&[baselines, runs].concat());
    let mut notes = Vec::from_iter(
        (!changed.is_empty())
            .then(|| format!("The drills differ in {}.", join_first(&changed, 6, ", "))),
    );
    if baselines.len() + runs.len() > 2 {
        let [old, new] = [baselines, runs].map(|side| wording::pluralize(side.len(), "run"));
        notes
            .push(format!("The rounds of {new} are compared with those of {old} in the baseline."));
    }
    for note in [wording::stand_in_note, wording::missing_history_note] {
        for (lead, side) in [("Baseline: ", baselines), ("", runs)] {
            let sentences = BTreeSet::from_iter(side.iter().filter_map(|run| note(run)));
            notes.extend(sentences.into_iter().map(|sentence| format!("{lead}{sentence}")));
        }
    }
    notes
}

impl BaselineComparison {
    pub fn from_histories(baseline: &[RoundSummary], run: &[RoundSummary]) -> Self {
        let measures = MEASURES.iter().filter_map(|(name, value)| {
            let [old, new] =
                [baseline, run].map(|rows| Vec::from_iter(rows.iter().filter_map(value)));
            // A drill without a rollback, or without faults, has no such measure.
            (!old.is_empty() || !new.is_empty() || *name == FAILED_PERCENT)
                .then(|| compare_measure(name, &old, &new))
        });
        let measures = Vec::from_iter(measures);
        let worst = measures.iter().map(|measure| measure.result).max();
        let result = worst.unwrap_or(BaselineResult::TooFewRounds);
        Self { result, failure: None, measures, notes: Vec::new() }
    }

    /// The rounds of the runs on each side are pooled. Each run comes with its name.
    pub fn new(baselines: &[(String, Run)], named_runs: &[(String, Run)]) -> Self {
        let [baselines, runs] =
            &[baselines, named_runs].map(|side| Vec::from_iter(side.iter().map(|(_, run)| run)));
        let [old, new] = comparable_histories(baselines, runs);
        let notes = notes(baselines, runs);
        let mut comparison = Self { notes, ..Self::from_histories(&old, &new) };
        let totals = Vec::from_iter(baselines.iter().map(|baseline| baseline.totals()));
        let has_failed = totals.iter().any(|totals| totals.rounds.contains_key(&Verdict::Fail));
        let most_rounds = totals.iter().map(RunTotals::rounds_ended).max().unwrap_or_default();
        let is_excused = |run| has_failed && comparison.can_compare_its_failures(run, most_rounds);
        let mut unexcused = runs.iter().filter(|run| !is_excused(run));
        comparison.failure = unexcused.find_map(|run| run.describe_first_failure());
        if comparison.failure.is_some() {
            comparison.result = BaselineResult::Regression;
        }
        comparison.account_for_runs_without_rounds(named_runs);
        comparison
    }

    /// Only a share of failed rounds can be compared. A run that stopped at its failure has none.
    fn can_compare_its_failures(&self, run: &Run, baseline_rounds: u64) -> bool {
        let has_shares = self.measures.iter().any(|measure| {
            measure.measure == FAILED_PERCENT && measure.result != BaselineResult::TooFewRounds
        });
        let failed_between_rounds =
            run.final_check.iter().any(|check| check.result == Verdict::Fail);
        let stopped_early = run.totals().rounds_ended() < baseline_rounds
            && run.rounds.last().is_some_and(|round| round.describe_failure().is_some());
        has_shares && !failed_between_rounds && !stopped_early
    }

    /// A run that was refused or cut short adds no round, so the others would pass in its place.
    fn account_for_runs_without_rounds(&mut self, runs: &[(String, Run)]) {
        let empty = runs.iter().filter(|(_, run)| run.totals().rounds_ended() == 0);
        let empty = empty.map(|(name, run)| format!("{name} ({})", run.verdict_reason()));
        let empty = Vec::from_iter(empty);
        if !empty.is_empty() {
            self.result = self.result.max(BaselineResult::TooFewRounds);
            let names = sanitize(&join_first(&empty, 5, ", "));
            self.notes.insert(0, format!("No round has finished in {names}."));
        }
    }

    pub fn json(&self) -> String {
        layout::json(self)
    }

    pub fn text(&self) -> String {
        let decisive = self.measures.iter().filter(|measure| measure.result == self.result);
        let names = Vec::from_iter(decisive.map(|measure| measure.measure)).join(", ");
        let mut text = TextLayout::default();
        text.paragraph(&match self.result {
            _ if let Some(failure) = &self.failure => format!("REGRESSION: {}", sanitize(failure)),
            BaselineResult::Regression => format!("REGRESSION in {names}"),
            BaselineResult::NoRegression => "No regression".to_owned(),
            BaselineResult::TooFewRounds if names.is_empty() => {
                "Too few rounds to tell: a run has no finished round".to_owned()
            }
            BaselineResult::TooFewRounds => {
                let names = names.replace(FAILED_PERCENT, "a pass or a fail");
                format!(
                    "Too few rounds to tell: each side needs {MIN_ROUNDS} rounds that have {names}"
                )
            }
        });
        let cell = |MeasureMean { rounds, mean }: &MeasureMean| match mean {
            Some(mean) => format!("{mean:.1} ({})", wording::pluralize(*rounds, "round")),
            None => "-".to_owned(),
        };
        let rows = self.measures.iter().map(|comparison| {
            let MeasureComparison { measure, baseline, run, score, result } = comparison;
            let result = match result {
                BaselineResult::Regression => "REGRESSION",
                BaselineResult::NoRegression => "no regression",
                BaselineResult::TooFewRounds => "too few rounds",
            };
            let score = score.map_or("-".to_owned(), |score| format!("{score:.1}"));
            vec![(*measure).to_owned(), cell(baseline), cell(run), score, result.to_owned()]
        });
        text.table(&["MEAN OF", "BASELINE", "THIS RUN", "Z", "RESULT"], rows);
        text.section(
            "A regression ranks above the baseline by a one-sided Mann-Whitney test at 1% (z over 2.33), and has a mean or a median over 10% higher.",
        );
        self.notes.iter().for_each(|note| text.paragraph(note));
        text.finish()
    }
}
