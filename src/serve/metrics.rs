//! Metrics, worked out from the run at each scrape, so that they survive a restart as it does.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text::encode_registry},
    metrics::MetricType::{self, Counter, Gauge, Histogram},
    registry::Registry,
};

use crate::{
    config::{API_PROBE_NEW, API_PROBE_REUSED, RebootMode},
    drill::{
        quorum::Hold,
        state::{Phase, RECOVERY_BUCKETS, Run, Totals, Verdict, latest},
        text::plain,
    },
    report::words,
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Series = (Vec<(&'static str, String)>, f64);

pub fn encode(run: Option<Run>) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape {
        leader: run.is_some(),
        run: run.unwrap_or_default(),
    }));
    let mut text = String::new();
    encode_registry(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct Scrape {
    leader: bool,
    run: Run,
}

/// A counter is declared under its full name and written like a gauge. That gives Prometheus's own
/// text format, which every scraper reads, where the crate would give OpenMetrics.
fn family(
    out: &mut DescriptorEncoder,
    (name, kind): (&str, MetricType),
    help: &str,
    series: impl IntoIterator<Item = Series>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, kind)?;
    series.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
        true => family.encode_gauge(&value),
        false => family.encode_family(&labels)?.encode_gauge(&value),
    })
}

fn number(count: Option<&u64>) -> f64 {
    count.copied().unwrap_or(0) as f64
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let totals = self.run.totals();
        self.gauges(&mut out)?;
        self.counters(&mut out, &totals)?;
        let bounds = RECOVERY_BUCKETS.map(f64::from).into_iter().chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(totals.recoveries).collect();
        let count = totals.recoveries.into_iter().fold(0, u64::saturating_add);
        let help =
            "Time from the request for a reboot until the node was Ready with a new boot ID.";
        out.encode_descriptor("upheaval_reboot_recovery_seconds", help, None, Histogram)?
            .encode_histogram::<NoLabelSet>(
                totals.recovery_millis as f64 / 1000.0,
                count,
                &buckets,
                None,
            )
    }
}

impl Scrape {
    fn gauges(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let Self { leader, run } = self;
        let progress = run.current().and_then(|round| latest(&round.progress));
        let ratio = progress.map_or(0.0, |it| f64::from(it.updated) / f64::from(it.total.max(1)));
        let simulated = run.header.simulated.is_some();
        for (name, help, value) in [
            ("upheaval_leader", "1 when this process runs the drill.", f64::from(*leader)),
            ("upheaval_simulated", "1 when the cluster is simulated.", f64::from(simulated)),
            ("upheaval_paused", "1 while the drill is paused.", f64::from(run.paused)),
            ("upheaval_progress_ratio", "Share that is on the current round's target.", ratio),
        ] {
            family(out, (name, Gauge), help, [(Vec::new(), value)])?;
        }
        let phases = Phase::ALL.map(|phase| {
            (vec![("phase", phase.to_string())], f64::from(*leader && phase == run.phase()))
        });
        family(out, ("upheaval_phase", Gauge), "1 for the phase that the drill is in.", phases)
    }

    fn counters(&self, out: &mut DescriptorEncoder, totals: &Totals) -> fmt::Result {
        let rounds = [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail]
            .map(|it| (vec![("verdict", it.to_string())], number(totals.rounds.get(&it))));
        family(out, ("upheaval_rounds_total", Counter), "Rounds that have ended.", rounds)?;

        let reboots = [RebootMode::Graceful, RebootMode::Force].into_iter().flat_map(|mode| {
            words::OUTCOMES.map(|outcome| {
                let labels =
                    vec![("mode", mode.to_string()), ("outcome", words::outcome(outcome).into())];
                (labels, number(totals.reboots.get(&mode).and_then(|it| it.get(&outcome))))
            })
        });
        family(out, ("upheaval_reboots_total", Counter), "Reboots that have an outcome.", reboots)?;

        let holds = labelled("reason", Hold::REASONS, &totals.holds, 1.0);
        family(out, ("upheaval_holds_total", Counter), "Times that reboots were held.", holds)?;

        let probes = self.run.header.probes.iter().map(String::as_str);
        let probes = probes.chain([API_PROBE_NEW, API_PROBE_REUSED]);
        let outages = labelled("probe", probes, &totals.outage_millis, 1000.0);
        let help = "Length of the counted outages that have ended.";
        family(out, ("upheaval_outage_seconds_total", Counter), help, outages)
    }
}

/// A series for each count, and one at zero for each `known` value that has none.
fn labelled<'a>(
    label: &'static str,
    known: impl IntoIterator<Item = &'a str>,
    counts: &'a BTreeMap<String, u64>,
    per_unit: f64,
) -> Vec<Series> {
    let values: BTreeSet<_> = known.into_iter().chain(counts.keys().map(String::as_str)).collect();
    let series = |value: &str| {
        // The crate writes a label's value as it is given.
        let quoted = plain(value).replace('\\', "\\\\").replace('"', "\\\"");
        (vec![(label, quoted)], number(counts.get(value)) / per_unit)
    };
    values.into_iter().map(series).collect()
}
