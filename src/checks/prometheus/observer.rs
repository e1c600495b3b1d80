//! Asks Prometheus. Its history covers the time in which it or this process was away, and its live
//! answers cover a history that has since been erased.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::IS_SCRAPING;
use super::alerts::Alerts;
use super::answer::SCRAPED_JOBS;
use super::client::{MAX_STEP, PrometheusClient, QueryRange};
use super::proof::LiveProof;
use super::prover::{NOT_SCRAPING, Prover, Unproved};
use crate::checks::{Baseline, Observer, PreflightView, RoundHost, UserTools, listed_result};
use crate::common::text::sanitize;
use crate::common::time::between;
use crate::journal::{CheckId, Event, Verdict};

/// How long the end of a round waits for the first scrape of a Prometheus that has just lost its history.
const MAX_WAIT_FOR_SCRAPE: Duration = Duration::from_secs(20);

/// Any result of its query is a breach.
pub struct QueryObserver {
    id: String,
    query: String,
    every: Duration,
    /// For a query of alerts, which has no result unless their rules are evaluated.
    alerts: Option<Arc<Alerts>>,
    partial_answers: Mutex<PartialAnswers>,
    /// Of the current round. `None` until this process has asked in it.
    proof: Mutex<Option<LiveProof>>,
}

/// Thanos warns of a store only until it gives that up. So after a partial answer, the answer at the
/// end counts as whole only if it has every job that was scraped before.
#[derive(Default)]
struct PartialAnswers {
    jobs_before: BTreeSet<String>,
    latest: Option<String>,
}

impl QueryObserver {
    pub fn new(id: &str, query: String, every: Duration, alerts: Option<Arc<Alerts>>) -> Self {
        Self {
            id: id.to_owned(),
            query,
            every,
            alerts,
            partial_answers: Mutex::default(),
            proof: Mutex::default(),
        }
    }

    fn breach_event(&self, breach: &str) -> Event {
        let id = &self.id;
        Event::Checked(listed_result(id, Verdict::Fail, format!("{id} is breached: {breach}")))
    }

    fn inconclusive_with(&self, why: &str) -> Event {
        let id = &self.id;
        Event::Checked(listed_result(id, Verdict::Inconclusive, format!("{id}: {why}")))
    }

    /// The baseline has the rules that are evaluated.
    async fn take_baseline(&self, tools: &dyn UserTools) -> Result<Baseline, String> {
        let prometheus = PrometheusClient::connect(tools)?;
        let answer = prometheus.ask(&self.query).await?;
        if let Some(breach) = answer.data.describe_found_series() {
            return Err(format!("the check fails before the drill: {breach}"));
        }
        // A store may be away only for a moment, and the question at the end covers this moment too.
        if let Err(partial) = answer.whole_data() {
            let effect = "the check will be inconclusive unless that is fixed";
            tracing::warn!("{}", sanitize(&format!("check {}: {partial}; {effect}", self.id)));
        }
        if prometheus.ask(IS_SCRAPING).await?.data.describe_found_series().is_none() {
            return Err(NOT_SCRAPING.to_owned());
        }
        // The verdict needs a range query, which not every query and not every proxy allows.
        let now =
            QueryRange::ending_at(prometheus.server_time().await?, Duration::ZERO, self.every);
        prometheus.ask_over(&self.query, now).await?;
        match &self.alerts {
            Some(alerts) => prometheus.baseline_rules(alerts).await,
            None => Ok(Vec::new()),
        }
    }

    fn prover<'a>(&'a self, prometheus: &'a PrometheusClient, rules: &[String]) -> Prover<'a> {
        let hides_rules = self.alerts.is_some() && rules.is_empty();
        Prover { prometheus, query: &self.query, every: self.every, hides_rules }
    }

    /// The proof is also stored, for a process that resumes the round.
    async fn ask_and_keep_proof(
        &self,
        host: &dyn RoundHost,
        prometheus: &PrometheusClient,
        rules: &[String],
    ) -> Result<(), Unproved> {
        let memory = host.memory(&format!("prometheus-{}", self.id));
        let mut known = *self.proof.lock();
        if known.is_none() {
            known = memory.load();
        }
        let began = host.read(|live| Some(live.round.check_baselines.as_ref()?.at)).flatten();
        let mut proof =
            known.or(began.map(LiveProof::until)).ok_or("the round is over".to_owned())?;
        let outcome = self.prover(prometheus, rules).extend_proof(&mut proof, || host.now()).await;
        if let Err(Unproved::Partial(partial)) = &outcome {
            self.partial_answers.lock().latest = Some(partial.clone());
        }
        *self.proof.lock() = Some(proof);
        memory.save(&proof);
        outcome
    }

    /// For a round whose history is missing in part.
    async fn prove_by_live_answers(
        &self,
        host: &dyn RoundHost,
        prometheus: &PrometheusClient,
        rules: &[String],
    ) -> Result<(), Unproved> {
        let began = Instant::now();
        loop {
            match self.ask_and_keep_proof(host, prometheus, rules).await {
                Err(Unproved::Idle) if began.elapsed() < MAX_WAIT_FOR_SCRAPE => {
                    sleep(Duration::from_secs(1)).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn judge_round(
        &self,
        host: &dyn RoundHost,
        rules: &[String],
    ) -> Result<Vec<Event>, String> {
        let round = host.read(|live| {
            let began = live.round.check_baselines.as_ref()?.at;
            let has_failed = live.round.failed(&CheckId::Listed(self.id.clone()));
            (!has_failed).then(|| (between(began, live.now), live.round.is_last_leg_an_upgrade()))
        });
        let Some((length, upgrade_stands)) = round.flatten() else { return Ok(Vec::new()) };
        let prometheus = PrometheusClient::connect(&*host.tools())?;
        let range = QueryRange::ending_at(prometheus.server_time().await?, length, self.every);
        let proved = match self.prover(&prometheus, rules).prove_by_history(range).await {
            Err(Unproved::Missing(_)) => self.prove_by_live_answers(host, &prometheus, rules).await,
            proved => proved,
        };
        match proved {
            Ok(()) => {}
            Err(Unproved::Breach(breach)) => return Ok(vec![self.breach_event(&breach)]),
            Err(Unproved::NoAnswer(why) | Unproved::Partial(why) | Unproved::Missing(why)) => {
                return Err(why);
            }
            Err(Unproved::Idle) => return Err(NOT_SCRAPING.to_owned()),
        }
        self.require_jobs_scraped(&prometheus, range).await?;
        let gone = match self.alerts.as_ref().filter(|_| !rules.is_empty()) {
            Some(alerts) => prometheus.verify_rules(alerts, rules).await?,
            None => None,
        };
        // An upgrade may remove a rule, and its rollback has to bring that back.
        let note = match gone {
            Some(gone) if !upgrade_stands => return Err(gone),
            gone => gone.map(|message| Event::Noted { message }),
        };
        let passed = "it had no result, while Prometheus was scraping";
        let passed = Event::Checked(listed_result(&self.id, Verdict::Pass, passed));
        Ok(note.into_iter().chain([passed]).collect())
    }

    async fn require_jobs_scraped(
        &self,
        prometheus: &PrometheusClient,
        range: QueryRange,
    ) -> Result<(), String> {
        let Some(partial) = self.partial_answers.lock().latest.clone() else { return Ok(()) };
        let samples =
            prometheus.ask_over(SCRAPED_JOBS, range).await?.whole_data()?.sample_counts_by_series();
        let known = self.partial_answers.lock();
        if known.jobs_before.is_empty() {
            return Err(format!("during the round, {partial}"));
        }
        known.jobs_before.iter().try_for_each(|job| {
            let lack = format!("during the round, {partial}, and it lacks {job}");
            range.require_sample_per_step(samples.get(job).copied().unwrap_or(0), &lack)
        })
    }
}

#[async_trait]
impl Observer for QueryObserver {
    async fn preflight(&self, cluster: PreflightView<'_>) -> Result<(), String> {
        self.take_baseline(cluster.tools).await.map(drop)
    }

    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        *self.partial_answers.lock() = PartialAnswers::default();
        *self.proof.lock() = None;
        self.take_baseline(&*host.tools()).await
    }

    /// Ends at the first breach.
    async fn during(&self, host: &dyn RoundHost, rules: &[String]) {
        let Ok(prometheus) = PrometheusClient::connect(&*host.tools()) else { return };
        if let Ok(jobs) = prometheus.ask(SCRAPED_JOBS).await {
            let jobs = jobs.data.sample_counts_by_series().into_keys();
            self.partial_answers.lock().jobs_before.extend(jobs);
        }
        let queries = async {
            loop {
                sleep(self.every).await;
                if let Err(Unproved::Breach(breach)) =
                    self.ask_and_keep_proof(host, &prometheus, rules).await
                {
                    return host.record(vec![self.breach_event(&breach)]);
                }
            }
        };
        let lapses = async {
            if let Some(alerts) = self.alerts.as_ref().filter(|_| !rules.is_empty()) {
                let lapse = wait_for_rules_to_stall(&prometheus, alerts, rules, self.every).await;
                host.record(vec![self.inconclusive_with(&format!("during the round, {lapse}"))]);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = queries => {}
            () = lapses => {}
        }
    }

    async fn at_stop(&self, host: &dyn RoundHost, rules: &[String]) -> Vec<Event> {
        self.judge_round(host, rules).await.unwrap_or_else(|why| vec![self.inconclusive_with(&why)])
    }
}

/// Returns once rules have been seen to miss two turns. A restart costs them less than one.
async fn wait_for_rules_to_stall(
    prometheus: &PrometheusClient,
    alerts: &Alerts,
    before: &[String],
    every: Duration,
) -> String {
    let mut interval = Duration::ZERO;
    let mut since = None;
    loop {
        if let Ok(states) = prometheus.rule_states(alerts).await {
            interval = interval.max(states.interval);
            let limit = interval.saturating_mul(2);
            match states.describe_unevaluated(alerts, before) {
                None => since = None,
                Some(why) if since.get_or_insert_with(Instant::now).elapsed() > limit => {
                    return why;
                }
                Some(_) => {}
            }
        }
        sleep(every.min(MAX_STEP)).await;
    }
}
