//! Asks Prometheus. The question at the end covers the whole round, so a sample that was missed
//! while Prometheus or this process was away leaves no hole.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::checks::prometheus::{
    Answer, HAS_ALERTS, IS_SCRAPING, QueryResult, RuleGroups, RuleStates, SCRAPED_JOBS,
};
use crate::checks::{AlertFilter, QueryCheck, listed_result};
use crate::cluster::{Api, ApiRequest, retry_for};
use crate::common::text::sanitize;
use crate::common::time::between;
use crate::journal::{CheckId, Event, Verdict};
use crate::supervisor::context::RunContext;
use crate::supervisor::session::Session;

const RETRY_LIMIT: Duration = Duration::from_secs(10);
/// Prometheus refuses a range of more than 11,000 steps.
const MAX_STEPS: u64 = 10_000;
/// A long `every` must not thin out the question at the end.
const MAX_STEP: Duration = Duration::from_secs(15);
/// How long rules that have just been loaded are given for their first turn.
const MAX_WAIT_FOR_RULES: Duration = Duration::from_secs(120);
/// In `prometheus.url`, these would change what is asked.
const OUR_PARAMETERS: [&str; 6] = ["query", "time", "start", "end", "step", "type"];
const NOT_SCRAPING: &str = "Prometheus has no fresh samples of `up`";

/// The moments of a range query, in seconds.
#[derive(Clone, Copy)]
struct Range {
    end: i64,
    step: u64,
    steps: u64,
}

impl Range {
    /// An error unless a series with this many samples has one at each moment.
    fn require(self, samples: usize, lack: &str) -> Result<(), String> {
        match (self.steps + 1).saturating_sub(samples as u64) {
            0 => Ok(()),
            missing => {
                Err(format!("{lack} at {missing} of {} moments of the round", self.steps + 1))
            }
        }
    }
}

struct Prometheus {
    api: Api,
    path: String,
    /// Those of `prometheus.url`, as they were written, each with an `&` after it.
    parameters: String,
}

impl Prometheus {
    fn of(context: &RunContext) -> Result<Self, String> {
        let settings = context.drill.prometheus.as_ref().ok_or("no Prometheus is named")?;
        let endpoint = context.world.prometheus(&settings.as_site(&context.drill.folder))?;
        let (path, parameters) = endpoint.path.split_once('?').unwrap_or((&endpoint.path, ""));
        let parameters = parameters.split('&').filter(|pair| {
            !pair.is_empty()
                && !OUR_PARAMETERS.contains(&pair.split('=').next().unwrap_or_default())
        });
        Ok(Self {
            path: path.trim_end_matches('/').to_owned(),
            parameters: parameters.map(|pair| format!("{pair}&")).collect(),
            api: Api::new(endpoint.connector),
        })
    }

    async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: &[(&str, String)],
    ) -> Result<Answer<T>, String> {
        let ours = serde_urlencoded::to_string(parameters).unwrap_or_default();
        let call =
            ApiRequest::get(format!("{}/api/v1/{route}?{}{ours}", self.path, self.parameters));
        let answer = retry_for(RETRY_LIMIT, || self.api.call(call.clone())).await;
        answer.map_err(|error| format!("Prometheus gave no answer ({error})"))
    }

    async fn ask(&self, query: &str) -> Result<Answer<QueryResult>, String> {
        self.get("query", &[("query", query.to_owned())]).await
    }

    async fn ask_over(&self, query: &str, range: Range) -> Result<Answer<QueryResult>, String> {
        let start = range.end.saturating_sub_unsigned(range.steps * range.step);
        let parameters = [
            ("query", query.to_owned()),
            ("start", start.to_string()),
            ("end", range.end.to_string()),
            ("step", range.step.to_string()),
        ];
        self.get("query_range", &parameters).await
    }

    async fn time(&self) -> Result<i64, String> {
        let time = self.ask("time()").await?.data.time();
        time.ok_or_else(|| "Prometheus did not tell its time".to_owned())
    }

    async fn rule_groups(&self) -> Result<Answer<RuleGroups>, String> {
        self.get("rules", &[("type", "alert".to_owned())]).await
    }

    async fn rule_states(&self, alerts: AlertFilter<'_>) -> Result<RuleStates, String> {
        let now = self.time().await?;
        Ok(self.rule_groups().await?.whole()?.states(alerts, now))
    }

    /// The rules that are evaluated. It is empty for a server that shows no rules and has alerts, as
    /// Thanos may. Then an alert that always fires has to prove that rules are evaluated.
    async fn rules_before(&self, alerts: AlertFilter<'_>) -> Result<Vec<String>, String> {
        let began = Instant::now();
        loop {
            let now = self.time().await?;
            let groups = match self.rule_groups().await {
                Ok(answer) if !answer.data.is_empty() => answer.data,
                _ if self.ask(HAS_ALERTS).await?.data.breach().is_some() => return Ok(Vec::new()),
                Ok(answer) => answer.data,
                Err(why) => {
                    return Err(format!("it is not known whether any rule is evaluated: {why}"));
                }
            };
            let states = groups.states(alerts, now);
            let Some(problem) = states.problem(alerts, &[]) else {
                return Ok(Vec::from_iter(states.evaluated));
            };
            if !is_worth_waiting(&states, began).await {
                return Err(format!("{problem}: load its rules, or correct `severity`"));
            }
        }
    }

    /// An error if an alert could have gone unseen. Otherwise it names any rule that is gone.
    async fn rules_after(
        &self,
        alerts: AlertFilter<'_>,
        before: &[String],
        range: Range,
    ) -> Result<Option<String>, String> {
        if before.is_empty() {
            let samples = self.ask_over(HAS_ALERTS, range).await?.whole()?.samples();
            return range
                .require(samples, "Prometheus shows no rules, and had no alert at all")
                .map(|()| None);
        }
        let began = Instant::now();
        loop {
            let states = self.rule_states(alerts).await?;
            match states.problem(alerts, before) {
                None => return Ok(states.gone(before)),
                Some(_) if is_worth_waiting(&states, began).await => {}
                Some(problem) => return Err(problem),
            }
        }
    }
}

/// Pauses, if rules are loaded that may only not have had their turn since `began`.
async fn is_worth_waiting(states: &RuleStates, began: Instant) -> bool {
    let limit = states.interval.saturating_mul(2).min(MAX_WAIT_FOR_RULES);
    let is_worth_it = !states.idle.is_empty() && began.elapsed() < limit;
    if is_worth_it {
        sleep(states.interval.clamp(Duration::from_secs(1), Duration::from_secs(5))).await;
    }
    is_worth_it
}

/// Returns the check's baseline: the rules that are evaluated.
pub async fn before(context: &RunContext, check: &QueryCheck<'_>) -> Result<Vec<String>, String> {
    let prometheus = Prometheus::of(context)?;
    let answer = prometheus.ask(&check.query).await?;
    if let Some(breach) = answer.data.breach() {
        return Err(format!("it is breached already: {breach}"));
    }
    // A store may be away only for a moment, and the question at the end covers this moment too.
    if let Err(partial) = answer.whole() {
        let effect = "it is inconclusive unless that mends";
        tracing::warn!("{}", sanitize(&format!("check {}: {partial}; {effect}", check.id)));
    }
    if prometheus.ask(IS_SCRAPING).await?.data.breach().is_none() {
        return Err(NOT_SCRAPING.to_owned());
    }
    match check.alerts {
        Some(alerts) => prometheus.rules_before(alerts).await,
        None => Ok(Vec::new()),
    }
}

fn breached(id: &str, breach: &str) -> Event {
    Event::Checked(listed_result(id, Verdict::Fail, format!("{id} is breached: {breach}")))
}

fn inconclusive(id: &str, why: &str) -> Event {
    Event::Checked(listed_result(id, Verdict::Inconclusive, format!("{id}: {why}")))
}

/// Thanos warns of a store only until it gives that up. So after a partial answer, the answer at the
/// end counts as whole only if it has every job that was scraped before.
#[derive(Default)]
struct PartialAnswers {
    round: u64,
    jobs_before: BTreeSet<String>,
    latest: Option<String>,
}

#[derive(Default)]
pub struct QueryObserver(Mutex<PartialAnswers>);

impl QueryObserver {
    fn partial_answers(&self, round: u64) -> MutexGuard<'_, PartialAnswers> {
        let mut known = self.0.lock();
        if known.round != round {
            *known = PartialAnswers { round, ..PartialAnswers::default() };
        }
        known
    }

    /// Ends at the first breach.
    pub async fn during(&self, session: &Session, check: &QueryCheck<'_>, rules: &[String]) {
        let Ok(prometheus) = Prometheus::of(&session.context) else { return };
        let round = session.round_number();
        if let Ok(jobs) = prometheus.ask(SCRAPED_JOBS).await {
            self.partial_answers(round)
                .jobs_before
                .extend(jobs.data.samples_by_series().into_keys());
        }
        let queries = async {
            loop {
                sleep(check.every).await;
                let Ok(answer) = prometheus.ask(&check.query).await else { continue };
                if let Some(breach) = answer.data.breach() {
                    return session.record([breached(check.id, &breach)]);
                }
                if let Err(partial) = answer.whole() {
                    self.partial_answers(round).latest = Some(partial);
                }
            }
        };
        let lapses = async {
            if let Some(alerts) = check.alerts.filter(|_| !rules.is_empty()) {
                let lapse = until_rules_lapse(&prometheus, alerts, rules, check.every).await;
                session.record([inconclusive(check.id, &format!("during the round, {lapse}"))]);
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = queries => {}
            () = lapses => {}
        }
    }

    pub async fn after(
        &self,
        session: &Session,
        check: &QueryCheck<'_>,
        rules: &[String],
    ) -> Vec<Event> {
        let kind = CheckId::Listed(check.id.to_owned());
        let round = session.read(|state| {
            let round = state.run().current().filter(|round| !round.failed(&kind))?;
            Some((round.check_baselines.as_ref()?.at, round.upgrade_stands()))
        });
        let Some((began, upgrade_stands)) = round else { return Vec::new() };
        let judged = async {
            let prometheus = Prometheus::of(&session.context)?;
            let seconds = between(began, session.now()).as_secs();
            let step = check.every.min(MAX_STEP).as_secs().max(seconds.div_ceil(MAX_STEPS)).max(1);
            let range = Range { end: prometheus.time().await?, step, steps: seconds / step };
            let answer = prometheus.ask_over(&check.query, range).await?;
            if let Some(breach) = answer.data.breach() {
                return Ok(vec![breached(check.id, &breach)]);
            }
            answer.whole()?;
            range.require(
                prometheus.ask_over(IS_SCRAPING, range).await?.whole()?.samples(),
                NOT_SCRAPING,
            )?;
            self.require_every_job(&prometheus, session.round_number(), range).await?;
            let gone = match check.alerts {
                Some(alerts) => prometheus.rules_after(alerts, rules, range).await?,
                None => None,
            };
            // An upgrade may remove a rule, and its rollback has to bring that back.
            let note = match gone {
                Some(gone) if !upgrade_stands => return Err(gone),
                gone => gone.map(|message| Event::Noted { message }),
            };
            let passed = "it had no result, while Prometheus was scraping";
            let passed = Event::Checked(listed_result(check.id, Verdict::Pass, passed));
            Ok(note.into_iter().chain([passed]).collect())
        };
        judged.await.unwrap_or_else(|why: String| vec![inconclusive(check.id, &why)])
    }

    async fn require_every_job(
        &self,
        prometheus: &Prometheus,
        round: u64,
        range: Range,
    ) -> Result<(), String> {
        let Some(partial) = self.partial_answers(round).latest.clone() else { return Ok(()) };
        let samples = prometheus.ask_over(SCRAPED_JOBS, range).await?.whole()?.samples_by_series();
        let known = self.partial_answers(round);
        if known.jobs_before.is_empty() {
            return Err(format!("during the round, {partial}"));
        }
        known.jobs_before.iter().try_for_each(|job| {
            let lack = format!("during the round, {partial}, and it lacks {job}");
            range.require(samples.get(job).copied().unwrap_or(0), &lack)
        })
    }
}

/// Returns once rules have been seen to miss two turns. A restart costs them less than one.
async fn until_rules_lapse(
    prometheus: &Prometheus,
    alerts: AlertFilter<'_>,
    before: &[String],
    every: Duration,
) -> String {
    let mut interval = Duration::ZERO;
    let mut since = None;
    loop {
        if let Ok(states) = prometheus.rule_states(alerts).await {
            interval = interval.max(states.interval);
            match states.problem(alerts, before) {
                Some(problem)
                    if since.get_or_insert_with(Instant::now).elapsed()
                        > interval.saturating_mul(2) =>
                {
                    return problem;
                }
                Some(_) => {}
                None => since = None,
            }
        }
        sleep(every.min(MAX_STEP)).await;
    }
}
