//! Samples what the watches show, and records each period of trouble as an outage.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::time::sleep;

use super::Available;
use super::judge::{KeptPods, parse_baseline};
use crate::checks::built_in::budgets;
use crate::checks::{
    Baseline, Check, LiveRound, Observer, PreflightView, RoundHost, listed_result,
};
use crate::common::time::between;
use crate::config::Probe;
use crate::health::probes::outage;
use crate::health::probes::samples::ProbeSample;
use crate::journal::{CheckId, CheckResult, Event, OutageCause, Round, Verdict};

const INTERVAL: Duration = Duration::from_millis(200);
/// How long a watch that has resumed may take to bring what it missed.
const CATCH_UP: Duration = Duration::from_secs(1);

/// A time in which a watch was broken. It counts as unobserved if anything changed in it.
struct BrokenWatch {
    from: Timestamp,
    to: Timestamp,
    versions: Vec<String>,
}

impl BrokenWatch {
    fn outage_events(&self, id: &str) -> [Event; 2] {
        let error = "a watch was broken".to_owned();
        let cause = OutageCause::OurSide;
        [
            Event::OutageBegan { probe: id.to_owned(), from: self.from, error, observer: true },
            Event::OutageEnded { probe: id.to_owned(), to: self.to, cause, otherwise: None },
        ]
    }
}

impl Available {
    fn as_probe(&self, budget: Option<Duration>) -> Probe {
        // A probe without a URL would be taken for one of the API.
        Probe { name: self.name.clone(), url: Some(<_>::default()), budget, ..Probe::default() }
    }

    /// `None` if the check has failed already.
    fn judge_outages(&self, round: &Round, now: Timestamp) -> Option<CheckResult> {
        let id = &self.name;
        if round.failed(&CheckId::Listed(id.clone())) {
            return None;
        }
        let judged = budgets::judge_probe(&self.as_probe(Some(self.budget)), round, now)?;
        let first = round.outages_of(id).find(|outage| outage.is_counted());
        let first = first.map(|outage| format!("; at first, {}", outage.error));
        Some(listed_result(id, judged.result, judged.message + &first.unwrap_or_default()))
    }

    /// What one look at the watches adds to the journal.
    fn sample_watches(
        &self,
        live: LiveRound,
        kept: &mut KeptPods,
        broken: &mut Option<BrokenWatch>,
    ) -> Vec<Event> {
        let LiveRound { run, round, snapshot, now, .. } = live;
        let sources = self.sources(live.platform);
        let is_read = live.is_loaded && sources.iter().all(|source| snapshot.has_read(source));
        let sample = match &run.unreadable {
            Some(why) => ProbeSample::Unusable(why.clone()),
            None if !is_read => ProbeSample::Unusable("the cluster has not been read".to_owned()),
            None => self
                .update_and_find_problem(snapshot, kept)
                .map_or(ProbeSample::Good, ProbeSample::Bad),
        };
        let versions = || self.change_markers(snapshot, kept);
        if sources.iter().any(|source| snapshot.has_read_error(source)) {
            let began = || BrokenWatch { from: now, to: now, versions: versions() };
            broken.get_or_insert_with(began).to = now;
        }
        let is_good = sample == ProbeSample::Good;
        let mended = broken.take_if(|watch| !is_good || between(watch.to, now) > CATCH_UP);
        let unobserved = mended.filter(|watch| {
            round.open_outage(&self.name).is_none() && (!is_good || watch.versions != versions())
        });
        let mut events =
            Vec::from_iter(unobserved.iter().flat_map(|watch| watch.outage_events(&self.name)));
        events.extend(outage::events_for_sample(round, &self.as_probe(None), now, &sample));
        let breach = self.judge_outages(round, now).filter(|check| check.result == Verdict::Fail);
        events.extend(breach.map(Event::Checked));
        events
    }
}

#[async_trait]
impl Observer for Available {
    async fn preflight(&self, cluster: PreflightView<'_>) -> Result<(), String> {
        self.baseline(cluster.snapshot, cluster.plan).map(drop)
    }

    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        let baseline = host.read(|live| self.baseline(live.snapshot, &live.round.plan));
        baseline.ok_or("the round has ended")?
    }

    async fn during(&self, host: &dyn RoundHost, baseline: &[String]) {
        let mut broken = None;
        let mut kept = parse_baseline(baseline);
        while let Some(events) = host.read(|live| self.sample_watches(live, &mut kept, &mut broken))
        {
            host.record(events);
            sleep(INTERVAL).await;
        }
    }

    async fn at_stop(&self, host: &dyn RoundHost, _: &[String]) -> Vec<Event> {
        let result = host.read(|live| self.judge_outages(live.round, live.now)).flatten();
        Vec::from_iter(result.map(Event::Checked))
    }
}
