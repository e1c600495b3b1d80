//! Whether a run's rounds are worse than a baseline's, by a one-sided Mann-Whitney test of each measure.

use std::collections::BTreeSet;

use serde::Serialize;

use super::layout::{self, TextLayout};
use super::wording;
use crate::config::without_digests;
use crate::state::{RoundSummary, Run, Verdict};
use crate::text::join_first;

/// With fewer, the normal approximation is poor, and only a huge change would show.
const MIN_ROUNDS: usize = 8;
/// Chance alone gives a higher score one time in a hundred.
const CRITICAL_SCORE: f64 = 2.326;
/// With many rounds any change is significant. One below this is not worth a failed pipeline.
const MIN_RATIO: f64 = 1.1;

type Measure = (&'static str, fn(&RoundSummary) -> Option<f64>);

const MEASURES: [Measure; 5] = [
    ("upgradeSeconds", |it| it.upgrade_seconds),
    ("rollbackSeconds", |it| it.rollback_seconds),
    ("recoverySeconds", |it| it.recovery_seconds),
    ("outageSeconds", |it| Some(it.outage_seconds)),
    ("failedPercent", |it| Some(if it.verdict == Verdict::Fail { 100.0 } else { 0.0 })),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BaselineResult {
    NoRegression,
    TooFewRounds,
    Regression,
}

#[derive(Serialize)]
struct Sample {
    rounds: usize,
    mean: Option<f64>,
}

#[derive(Serialize)]
struct MeasureComparison {
    measure: &'static str,
    baseline: Sample,
    run: Sample,
    score: Option<f64>,
    result: BaselineResult,
}

#[derive(Serialize)]
pub struct BaselineComparison {
    pub result: BaselineResult,
    measures: Vec<MeasureComparison>,
    notes: Vec<String>,
}

/// How many standard deviations `new` ranks above what chance would give. Ties share their ranks.
fn rank_score(old: &[f64], new: &[f64]) -> f64 {
    let mut all =
        Vec::from_iter(old.iter().map(|it| (*it, false)).chain(new.iter().map(|it| (*it, true))));
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut below, mut rank_sum, mut ties) = (0.0, 0.0, 0.0);
    for equal in all.chunk_by(|a, b| a.0 == b.0) {
        let count = equal.len() as f64;
        rank_sum += (below + (count + 1.0) / 2.0) * equal.iter().filter(|it| it.1).count() as f64;
        (below, ties) = (below + count, ties + count.powi(3) - count);
    }
    let (old, new, all) = (old.len() as f64, new.len() as f64, below);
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
fn comparable(baseline: &Run, run: &Run) -> [Vec<RoundSummary>; 2] {
    let mut histories = [baseline.history(), run.history()];
    if [baseline, run].iter().any(|it| it.rounds.iter().any(|round| round.plan.sweep)) {
        let [old, new] =
            histories.each_ref().map(|rows| BTreeSet::from_iter(rows.iter().map(|it| it.number)));
        histories.iter_mut().for_each(|rows| {
            rows.retain(|it| old.contains(&it.number) && new.contains(&it.number))
        });
    }
    histories
}

fn compare(measure: &'static str, old: &[f64], new: &[f64]) -> MeasureComparison {
    let mean = |it: &[f64]| (!it.is_empty()).then(|| it.iter().sum::<f64>() / it.len() as f64);
    let score = (old.len().min(new.len()) >= MIN_ROUNDS).then(|| rank_score(old, new));
    // One odd round can swamp a mean, and a median can be zero on both sides.
    let is_much_more = [(mean(old), mean(new)), (median(old), median(new))]
        .iter()
        .any(|(old, new)| *new > old.map(|it| it * MIN_RATIO));
    let result = match score {
        None => BaselineResult::TooFewRounds,
        Some(score) if score > CRITICAL_SCORE && is_much_more => BaselineResult::Regression,
        Some(_) => BaselineResult::NoRegression,
    };
    let rounded = |value: f64| (value * 100.0).round() / 100.0 + 0.0;
    let sample = |it: &[f64]| Sample { rounds: it.len(), mean: mean(it).map(rounded) };
    MeasureComparison {
        measure,
        baseline: sample(old),
        run: sample(new),
        score: score.map(rounded),
        result,
    }
}

impl BaselineComparison {
    pub fn of_histories(baseline: &[RoundSummary], run: &[RoundSummary]) -> Self {
        let measures = MEASURES.iter().filter_map(|(name, value)| {
            let [old, new] =
                [baseline, run].map(|rows| Vec::from_iter(rows.iter().filter_map(value)));
            // A drill without a rollback, or without faults, has no such measure.
            (!old.is_empty() || !new.is_empty()).then(|| compare(name, &old, &new))
        });
        let measures = Vec::from_iter(measures);
        let result =
            measures.iter().map(|it| it.result).max().unwrap_or(BaselineResult::TooFewRounds);
        Self { result, measures, notes: Vec::new() }
    }

    pub fn new(baseline: &Run, run: &Run) -> Self {
        let (old, new) = (&baseline.header, &run.header);
        let keys = BTreeSet::from_iter(old.settings.keys().chain(new.settings.keys()));
        let differs = |key: &&String| {
            let [old, new] =
                [old, new].map(|run| run.settings.get(*key).map(|value| without_digests(value)));
            old != new && !key.starts_with("repeat.")
        };
        let changed = Vec::from_iter(keys.into_iter().filter(differs).cloned());
        let notes = [
            (!changed.is_empty())
                .then(|| format!("The drills differ in {}.", join_first(&changed, 6, ", "))),
            wording::simulation(baseline).map(|it| format!("Baseline: {it}")),
            wording::simulation(run),
            wording::missing_history(baseline).map(|it| format!("Baseline: {it}")),
            wording::missing_history(run),
        ];
        let notes = notes.into_iter().flatten().collect();
        let [old, new] = comparable(baseline, run);
        Self { notes, ..Self::of_histories(&old, &new) }
    }

    pub fn json(&self) -> String {
        layout::json(self)
    }

    pub fn text(&self) -> String {
        let decisive = self.measures.iter().filter(|it| it.result == self.result);
        let names = Vec::from_iter(decisive.map(|it| it.measure)).join(", ");
        let mut text = TextLayout::default();
        text.paragraph(&match self.result {
            BaselineResult::Regression => format!("REGRESSION in {names}"),
            BaselineResult::NoRegression => "No regression".to_owned(),
            BaselineResult::TooFewRounds => {
                format!(
                    "Too few rounds to tell: each run needs {MIN_ROUNDS} rounds that have {}",
                    if names.is_empty() { "ended" } else { &names }
                )
            }
        });
        let cell = |Sample { rounds, mean }: &Sample| {
            mean.map_or("-".to_owned(), |mean| {
                format!("{mean:.1} ({})", wording::count(*rounds, "round"))
            })
        };
        let row = |it: &MeasureComparison| {
            let result = match it.result {
                BaselineResult::Regression => "REGRESSION",
                BaselineResult::NoRegression => "no regression",
                BaselineResult::TooFewRounds => "too few rounds",
            };
            let score = it.score.map_or("-".to_owned(), |it| format!("{it:.1}"));
            (
                vec![
                    it.measure.to_owned(),
                    cell(&it.baseline),
                    cell(&it.run),
                    score,
                    result.to_owned(),
                ],
                String::new(),
            )
        };
        text.blank();
        text.table(
            &["MEAN OF", "BASELINE", "THIS RUN", "Z", "RESULT"],
            self.measures.iter().map(row).collect(),
        );
        text.blank();
        text.paragraph(
            "A regression ranks above the baseline by a one-sided Mann-Whitney test at 1% (z over 2.33), and has a mean or a median over 10% higher.",
        );
        self.notes.iter().for_each(|note| text.paragraph(note));
        text.finish()
    }
}
