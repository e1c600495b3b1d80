//! Asks Prometheus. The question at the end covers the whole round, so a sample that was missed
//! while Prometheus or this process was away leaves no hole.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::sleep;

use crate::checks::listed_result;
use crate::checks::prometheus::{IS_SCRAPING, QueryResult};
use crate::cluster::{Api, ApiError, ApiRequest, retry_for};
use crate::state::{Event, Verdict};
use crate::supervisor::context::RunContext;
use crate::supervisor::session::Session;
use crate::time::between;

const RETRY_LIMIT: Duration = Duration::from_secs(10);
/// Prometheus refuses a range of more than 11,000 steps.
const MAX_STEPS: u64 = 10_000;
const NOT_SCRAPING: &str = "Prometheus has no fresh samples of `up`";

struct Prometheus {
    api: Api,
    path: String,
}

impl Prometheus {
    fn of(context: &RunContext) -> Result<Self, String> {
        let settings = context.drill.prometheus.as_ref().ok_or("no Prometheus is named")?;
        let endpoint = context.world.prometheus(&settings.as_site(&context.drill.folder))?;
        let path =
            endpoint.path.split('?').next().unwrap_or_default().trim_end_matches('/').to_owned();
        Ok(Self { api: Api::new(endpoint.connector), path })
    }

    /// `range` is the start, the end and the step, in seconds.
    async fn ask(&self, query: &str, range: Option<[i64; 3]>) -> Result<QueryResult, String> {
        #[derive(Deserialize)]
        struct Answer {
            data: QueryResult,
        }
        let mut parameters = vec![("query", query.to_owned())];
        parameters.extend(
            ["start", "end", "step"]
                .into_iter()
                .zip(range.into_iter().flatten().map(|it| it.to_string())),
        );
        let (kind, parameters) = (
            if range.is_some() { "query_range" } else { "query" },
            serde_urlencoded::to_string(parameters),
        );
        let call = ApiRequest::get(format!(
            "{}/api/v1/{kind}?{}",
            self.path,
            parameters.unwrap_or_default()
        ));
        let answer: Result<Answer, ApiError> =
            retry_for(RETRY_LIMIT, || self.api.call(call.clone())).await;
        answer.map(|it| it.data).map_err(|error| format!("Prometheus gave no answer ({error})"))
    }

    async fn judge_range(
        &self,
        query: &str,
        length: Duration,
        every: Duration,
    ) -> Result<Option<String>, String> {
        let end =
            self.ask("time()", None).await?.time().ok_or("Prometheus did not tell its time")?;
        let step = every.as_secs().max(length.as_secs().div_ceil(MAX_STEPS)).max(1);
        let steps = length.as_secs() / step;
        let [span, step] = [steps * step, step].map(|it| i64::try_from(it).unwrap_or(i64::MAX));
        let range = Some([end.saturating_sub(span), end, step]);
        if let Some(breach) = self.ask(query, range).await?.breach() {
            return Ok(Some(breach));
        }
        match self.ask(IS_SCRAPING, range).await?.samples() as u64 {
            scraping if scraping > steps => Ok(None),
            scraping => Err(format!(
                "{NOT_SCRAPING} at {} of {} moments of the round",
                steps + 1 - scraping,
                steps + 1
            )),
        }
    }
}

pub async fn before(context: &RunContext, query: &str) -> Result<(), String> {
    let prometheus = Prometheus::of(context)?;
    if let Some(breach) = prometheus.ask(query, None).await?.breach() {
        return Err(format!("it is breached already: {breach}"));
    }
    prometheus
        .ask(IS_SCRAPING, None)
        .await?
        .breach()
        .map(drop)
        .ok_or_else(|| NOT_SCRAPING.to_owned())
}

fn breached(id: &str, breach: &str) -> Event {
    Event::Checked(listed_result(id, Verdict::Fail, format!("{id} is breached: {breach}")))
}

/// Ends at the first breach.
pub async fn during(session: &Session, id: &str, query: &str, every: Duration) {
    let Ok(prometheus) = Prometheus::of(&session.context) else { return };
    loop {
        sleep(every).await;
        if let Some(breach) = prometheus.ask(query, None).await.ok().and_then(|it| it.breach()) {
            return session.record([breached(id, &breach)]);
        }
    }
}

pub async fn after(session: &Session, id: &str, query: &str, every: Duration) -> Vec<Event> {
    let kind = crate::state::CheckId::Listed(id.to_owned());
    let began = session.read(|state| {
        Some(state.run().current().filter(|it| !it.failed(&kind))?.check_baselines.as_ref()?.at)
    });
    let Some(began) = began else { return Vec::new() };
    let judged = async {
        Prometheus::of(&session.context)?
            .judge_range(query, between(began, session.now()), every)
            .await
    };
    vec![match judged.await {
        Ok(Some(breach)) => breached(id, &breach),
        Ok(None) => Event::Checked(listed_result(
            id,
            Verdict::Pass,
            "it had no result, while Prometheus was scraping",
        )),
        Err(why) => {
            Event::Checked(listed_result(id, Verdict::Inconclusive, format!("{id}: {why}")))
        }
    }]
}
