//! Metrics are computed from the run's state at each scrape, so they survive a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use super::reboots::is_reboot;
use crate::common::text::sanitize;
use crate::config::{API_PROBE_NEW, API_PROBE_REUSED};
use crate::faults::{FAULTS, reboot};
use crate::health::hold::Hold;
use crate::journal::{
    FaultOutcome, LEG_BUCKETS, Phase, RECOVERY_BUCKETS, Run, RunTotals, Verdict, latest,
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const VERDICTS: [Verdict; 3] = [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail];

type Series = (Vec<(&'static str, String)>, f64);

pub fn encode(run: Option<Run>) -> Result<String, fmt::Error> {
    let metrics = RunMetrics { leader: run.is_some(), run: run.unwrap_or_default() };
    let mut registry = Registry::default();
    registry.register_collector(Box::new(metrics));
    let mut text = String::new();
    encode_registry(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct RunMetrics {
    leader: bool,
    run: Run,
}

/// Writes a counter if `name` ends in `_total`, and otherwise a gauge. Both are encoded as gauges,
/// which gives Prometheus's text format. The crate's counters would give OpenMetrics.
fn family(out: &mut DescriptorEncoder, name: &str, help: &str, series: &[Series]) -> fmt::Result {
    let kind = if name.ends_with("_total") { Counter } else { Gauge };
    let mut family = out.encode_descriptor(name, help, None, kind)?;
    series.iter().try_for_each(|(labels, value)| {
        if labels.is_empty() {
            family.encode_gauge(value)
        } else {
            family.encode_family(labels)?.encode_gauge(value)
        }
    })
}

fn count_or_zero(count: Option<&u64>) -> f64 {
    count.copied().unwrap_or(0) as f64
}

impl Collector for RunMetrics {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let totals = self.run.totals();
        self.encode_gauges(&mut out)?;
        self.encode_counters(&mut out, &totals)?;
        encode_reboots(&mut out, &totals)?;
        encode_other_faults(&mut out, &totals)?;
        encode_leg_durations(&mut out, &totals)?;
        encode_check_results(&mut out, &totals)
    }
}

fn encode_histogram(
    mut out: MetricEncoder,
    bounds: [u32; 8],
    counts: [u64; 9],
    millis: u64,
) -> fmt::Result {
    let bounds = bounds.map(f64::from).into_iter().chain([f64::INFINITY]);
    let buckets = Vec::from_iter(bounds.zip(counts));
    let count = counts.into_iter().fold(0, u64::saturating_add);
    out.encode_histogram::<NoLabelSet>(millis as f64 / 1000.0, count, &buckets, None)
}

fn encode_leg_durations(out: &mut DescriptorEncoder, totals: &RunTotals) -> fmt::Result {
    let help = "Time from the request until the upgrade completed or was turned back.";
    let upgrades = out.encode_descriptor("upheaval_upgrade_seconds", help, None, Histogram)?;
    encode_histogram(upgrades, LEG_BUCKETS, totals.upgrades.counts, totals.upgrades.millis)?;
    let help = "Time from the request until the rollback completed.";
    let rollbacks = out.encode_descriptor("upheaval_rollback_seconds", help, None, Histogram)?;
    encode_histogram(rollbacks, LEG_BUCKETS, totals.rollbacks.counts, totals.rollbacks.millis)
}

/// A check has series once it has had a result.
fn encode_check_results(out: &mut DescriptorEncoder, totals: &RunTotals) -> fmt::Result {
    let series = totals.checks.iter().flat_map(|(id, results)| {
        VERDICTS.map(|verdict| {
            let labels = vec![("id", escape_label_value(id)), ("result", verdict.to_string())];
            (labels, count_or_zero(results.get(&verdict)))
        })
    });
    let help = "Results of checks, in the rounds that have ended.";
    family(out, "upheaval_checks_total", help, &Vec::from_iter(series))
}

/// The crate does not escape these.
fn escape_label_value(text: &str) -> String {
    sanitize(text).replace('\\', "\\\\").replace('"', "\\\"")
}

fn encode_other_faults(out: &mut DescriptorEncoder, totals: &RunTotals) -> fmt::Result {
    let kinds = || FAULTS.iter().filter(|kind| !is_reboot(kind.name));
    let name = "upheaval_fault_recovery_seconds";
    let help = "Time until what a listed fault hit was back.";
    let mut recoveries = out.encode_descriptor(name, help, None, Histogram)?;
    for kind in kinds() {
        let labels = [("kind", kind.name)];
        let of_kind = totals.faults.get(kind.name).cloned().unwrap_or_default();
        let series = recoveries.encode_family(&labels)?;
        encode_histogram(series, RECOVERY_BUCKETS, of_kind.recoveries, of_kind.recovery_millis)?;
    }
    let series = kinds().flat_map(|kind| {
        totals.fault_outcome_counts(|name| name == kind.name).map(|(outcome, count)| {
            (vec![("kind", kind.name.to_owned()), ("outcome", outcome.to_string())], count as f64)
        })
    });
    let help = "Listed faults that have an outcome.";
    family(out, "upheaval_faults_total", help, &Vec::from_iter(series))
}

fn encode_reboots(out: &mut DescriptorEncoder, totals: &RunTotals) -> fmt::Result {
    let totals = totals.faults.get(reboot::KIND.name).cloned().unwrap_or_default();
    let series = reboot::KIND.modes.iter().flat_map(|mode| {
        FaultOutcome::ALL.map(|outcome| {
            let labels = vec![("mode", (*mode).to_owned()), ("outcome", outcome.to_string())];
            let count = totals.outcomes.get(*mode).and_then(|counts| counts.get(&outcome));
            (labels, count_or_zero(count))
        })
    });
    let help = "Reboots that have an outcome.";
    family(out, "upheaval_reboots_total", help, &Vec::from_iter(series))?;
    let help = "Time from the request for a reboot until a Ready node with a new boot ID.";
    let out = out.encode_descriptor("upheaval_reboot_recovery_seconds", help, None, Histogram)?;
    encode_histogram(out, RECOVERY_BUCKETS, totals.recoveries, totals.recovery_millis)
}

impl RunMetrics {
    fn encode_gauges(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let Self { leader, run } = self;
        let progress = run.current_round().and_then(|round| latest(&round.progress));
        let ratio = progress
            .map_or(0.0, |progress| f64::from(progress.updated) / f64::from(progress.total.max(1)));
        let simulated = run.header.simulated.is_some();
        for (name, help, value) in [
            ("upheaval_leader", "1 when this process runs the drill.", f64::from(*leader)),
            ("upheaval_simulated", "1 when the cluster is simulated.", f64::from(simulated)),
            ("upheaval_lab", "1 when the cluster is a lab.", f64::from(run.header.lab.is_some())),
            ("upheaval_paused", "1 while the drill is paused.", f64::from(run.paused)),
            ("upheaval_progress_ratio", "Share that is on the current round's target.", ratio),
        ] {
            family(out, name, help, &[(Vec::new(), value)])?;
        }
        let phases = Phase::iter().map(|phase| {
            (vec![("phase", phase.to_string())], f64::from(*leader && phase == run.phase()))
        });
        let help = "1 for the phase that the drill is in.";
        family(out, "upheaval_phase", help, &Vec::from_iter(phases))
    }

    fn encode_counters(&self, out: &mut DescriptorEncoder, totals: &RunTotals) -> fmt::Result {
        let rounds = VERDICTS.map(|verdict| {
            (vec![("verdict", verdict.to_string())], count_or_zero(totals.rounds.get(&verdict)))
        });
        family(out, "upheaval_rounds_total", "Rounds that have ended.", &rounds)?;

        let holds = series_by_label("reason", Hold::REASONS, &totals.holds, 1.0);
        family(out, "upheaval_holds_total", "Times that faults were held.", &holds)?;

        let probes = self.run.header.probes.iter().map(String::as_str);
        let probes = probes.chain([API_PROBE_NEW, API_PROBE_REUSED]);
        let outages = series_by_label("probe", probes, &totals.outage_millis, 1000.0);
        let help = "Length of the counted outages that have ended.";
        family(out, "upheaval_outage_seconds_total", help, &outages)
    }
}

/// A series for each count, and one at zero for each `known` value that has none.
fn series_by_label<'a>(
    label: &'static str,
    known: impl IntoIterator<Item = &'a str>,
    counts: &'a BTreeMap<String, u64>,
    per_unit: f64,
) -> Vec<Series> {
    let values: BTreeSet<_> = known.into_iter().chain(counts.keys().map(String::as_str)).collect();
    let series = |value: &str| {
        (vec![(label, escape_label_value(value))], count_or_zero(counts.get(value)) / per_unit)
    };
    values.into_iter().map(series).collect()
}
